#include "backends/cuda/schedule.h"

#include <cmath>
#include <cstring>

#include "backends/cuda/loops/batching.h"
#include "backends/cuda/loops/code.h"
#include "backends/cuda/loops/fusion.h"
#include "core/device_memory.h"
#include "ir/builtin.h"
#include "ops/attention.h"
#include "passes/in_place.h"

namespace alnico::cuda {
namespace {

using Kind = BufferInfo::Kind;

auto& registry() {
  static std::unordered_map<const Op*, Implementation> implementations;
  return implementations;
}

constexpr FusionRules kFusion = {
    .is_elementwise =
        [](const Op& op) { return find_implementation(op) && find_implementation(op)->expression; },
    .is_reduction =
        [](const Op& op) { return find_implementation(op) && find_implementation(op)->reduce; },
    .bias_axis =
        [](const Graph& graph, const Node& node) {
          const Implementation* own = find_implementation(*node.op);
          return own && own->bias_axis ? own->bias_axis(graph.call(node)) : std::nullopt;
        },
    .writes_slices = nullptr,
    .max_registers = 64,
    .has_activations = false,
};

}  // namespace

Lowering::Lowering(Precision of_products) : Scheduler(kFusion), precision(of_products) {}

Schedule Lowering::lower_graph(const Graph& graph, const CompileOptions& options) {
  fuses_loops_ = options.optimization_level > 0;
  differentiates_attention =
      std::ranges::count(graph.nodes(), &ops::attention_gradient, &Node::op) > 0;
  return schedule_graph(graph, options);
}

Schedule Lowering::lower_call(const Call& call, const Types& results) {
  Operands inputs;
  for (const Value& input : call.inputs) inputs.push_back(add_tensor(input.tensor()));
  return schedule_call(call, std::move(inputs), results);
}

Schedule Lowering::lower_copy(const Tensor& target, const Tensor& source) {
  const Operand from = add_tensor(source);
  add_copy(add_tensor(target), from);
  return finish({});
}

Operand Lowering::add_tensor(const Tensor& tensor) {
  const Storage& storage = *tensor.storage();
  if (is_host(tensor))
    return add_buffer(tensor.layout(), {Kind::constant, storage.bytes, 0, &storage});
  Layout layout = tensor.layout();
  const int64_t slack = slack_bytes(tensor);
  layout.offset += slack / size_of(layout.dtype);
  return add_buffer(layout, {Kind::input, storage.bytes + slack, input_count_++});
}

Step Lowering::lower_map(Chain chain, const Operand& target, bool) {
  Step step = map_step(*this, chain, target);
  step.kind = Step::Kind::elementwise;
  if (fuses_loops_ && !chain.instructions.empty()) loop_results_.insert(target.buffer);
  const bool is_cast = chain.instructions.size() == 1 && chain.instructions[0].op == &ops::astype;
  if (fuses_loops_ && is_cast && !step.inputs.empty() && is_half(step.inputs[0].layout.dtype) &&
      step.inputs[0].layout.has_strides_of(target.layout)) {
    cast_sources_[target.buffer] = step.inputs[0];
    step.is_optional = true;
  }
  return step;
}

Operand Lowering::lower_reduction(const Site& site, const Chain& terms, const Shape& shape) {
  Loop loop(shape);
  const int term = add_chain(*this, loop, terms);
  const Operand out = add_reduction(
      *this, std::move(loop), term, *find_implementation(site.op)->reduce,
      site.attrs["axes"].integers(), leading_order(terms.inputs, shape, &Operand::layout));
  return out.with(*out.layout.reshaped(site.results[0].shape));
}

Operands Lowering::lower_kernel(Site& site) {
  if (site.low && (*site.low != 0 || std::signbit(*site.low))) site.low.reset();
  site.high.reset();
  return find_implementation(site.op)->lower(*this, site);
}

void Lowering::finish_steps(Schedule& schedule) {
  const auto update_loops = [&] {
    for (Step& step : schedule.steps) {
      if (loop_of(step)) step.work = std::make_shared<Loop>(current_loop(step));
    }
  };
  update_loops();
  if (fuses_loops_) {
    recompute_cheap_results(schedule);
    merge_loops(schedule);
    offer_dying_operands(schedule);
    donate_buffers(schedule);
    update_loops();
  }
  rewrite_phases(schedule, [&](std::vector<Step> steps) {
    return with_loops_written(*this, std::move(steps));
  });
  if (fuses_loops_) batch_launches(schedule);
}

Operand Lowering::before_cast(const Operand& x) const {
  const auto found = cast_sources_.find(x.buffer);
  if (found == cast_sources_.end()) return x;
  const Layout& source = found->second.layout;
  return found->second.with(
      {source.dtype, x.layout.shape, x.layout.strides, source.offset + x.layout.offset});
}

Operand Lowering::dense(const Operand& x, const Shape& order) {
  const Layout wanted = Layout::dense(x.layout.dtype, x.layout.shape, order);
  const bool fits = x.layout.has_strides_of(wanted) &&
                    x.layout.offset * size_of(wanted.dtype) % kBufferAlignment == 0;
  if (fits) return x.with({wanted.dtype, wanted.shape, wanted.strides, x.layout.offset});
  auto& earlier = dense_copies_[x.buffer];
  for (const auto& [source, copy] : earlier) {
    if (source == x.layout && copy.layout == wanted) return copy;
  }
  return earlier.emplace_back(x.layout, copied(x, wanted)).second;
}

std::optional<int64_t> Lowering::immediate(const Operand& x) const {
  const Storage* storage = buffer_of(x).storage;
  const int size = size_of(x.layout.dtype);
  if (!storage || storage->device != Device() || size > 8 ||
      x.layout.without_repeats().size() != 1 || x.layout.size() == 0)
    return {};
  int64_t word = 0;
  std::memcpy(&word, storage->data + x.layout.offset * size, size);
  return word;
}

Operand Lowering::zeros(DType dtype, const Shape& shape) {
  constexpr double kZero[2] = {};
  static const Tensor& zero = *new Tensor(Tensor::from_host(DType::complex128, {}, kZero));
  return add_buffer({dtype, shape, Shape(shape.size(), 0)},
                    {Kind::constant, sizeof kZero, 0, zero.storage().get()});
}

Registration::Registration(std::initializer_list<std::pair<const Op&, Implementation>> entries) {
  for (const auto& [op, implementation] : entries) registry().emplace(&op, implementation);
}

const Implementation* find_implementation(const Op& op) {
  const auto found = registry().find(&op);
  return found == registry().end() ? nullptr : &found->second;
}

bool is_implemented(const Call& call) {
  const Implementation* own = find_implementation(*call.op);
  if (!own || (own->accepts && !own->accepts(call))) return false;
  return !own->expression || !own->expression(call.inputs.back().dtype(), call.attrs).empty();
}

void split_axis(Operand& x, int axis, int64_t inner) {
  Layout& layout = x.layout;
  layout.shape[axis] /= inner;
  layout.shape.insert(axis + 1, inner);
  layout.strides.insert(axis + 1, layout.strides[axis]);
  layout.strides[axis] *= inner;
}

int64_t slack_bytes(const Tensor& tensor) {
  const int size = size_of(tensor.dtype());
  return address(tensor.storage()->data) % kBufferAlignment / size * size;
}

std::vector<const std::string*> kernel_sources(const Schedule& schedule) {
  std::vector<const std::string*> sources;
  for (const Step& step : schedule.steps) {
    const KernelLaunch* kernel = kernel_of(step);
    if (kernel) sources.push_back(&kernel->source);
    if (kernel && kernel->may_fault) sources.push_back(&kPublishFaultKernel);
    if (step.undo) sources.push_back(&kernel_of(*step.undo)->source);
  }
  return sources;
}

}  // namespace alnico::cuda
