#include "passes/scheduler.h"

#include <ranges>

#include "core/arrangement.h"
#include "ops/shape.h"
#include "passes/in_place.h"

namespace alnico {
namespace {

using Kind = BufferInfo::Kind;

constexpr ValueId kNoValue = -1;
constexpr int kChannelAxis = 1;

Layout row_major_layout(const Type& type) {
  return Layout::contiguous(type.dtype, to_shape(type.shape));
}

// The order nearest to a layout's own in which it can be reshaped: the axes that the reshape
// merges become row-major, and each such run keeps its place. A channel shuffle stays
// channels-last.
Shape order_for_reshape(const Layout& layout, const Shape& target) {
  Shape run_of(layout.rank()), finest_stride(layout.rank(), INT64_MAX);
  int64_t before = 1, target_before = 1;  // The elements that the axes so far span.
  for (int axis = 0, run = 0, next = 0; axis < layout.rank(); before *= layout.shape[axis++]) {
    while (target_before < before && next < target.size()) target_before *= target[next++];
    if (target_before == before) run = axis;
    run_of[axis] = run;
    if (layout.shape[axis] > 1 && layout.strides[axis] != 0)
      finest_stride[run] = std::min(finest_stride[run], std::abs(layout.strides[axis]));
  }
  Shape order = axis_range(0, layout.rank());
  std::ranges::sort(order, {},
                    [&](int64_t axis) { return std::pair(-finest_stride[run_of[axis]], axis); });
  return order;
}

// Whether a concatenation finds all its parts already written in `whole`.
bool is_assembled(const Operands& parts, const Operand& whole) {
  int64_t offset = whole.layout.offset;
  for (const Operand& part : parts) {
    if (part.buffer != whole.buffer || part.layout.offset != offset) return false;
    offset += part.layout.shape[kChannelAxis];
  }
  return true;
}

void drop_unread_steps(Schedule& schedule) {
  std::vector<bool> is_read(schedule.buffers.size());
  for (const Operand& output : schedule.outputs) is_read[output.buffer] = true;
  for (const Step& step : schedule.steps) {
    for (const Operand& input : step.inputs) is_read[input.buffer] = true;
  }
  std::erase_if(schedule.steps, [&](const Step& step) {
    return step.is_optional && !is_read[step.outputs[0].buffer];
  });
}

}  // namespace

Scheduler::~Scheduler() = default;

Operand Scheduler::add_buffer(const Layout& layout, const BufferInfo& info) {
  schedule_.buffers.push_back(info);
  may_be_input_.push_back(false);
  return {layout, static_cast<int>(schedule_.buffers.size()) - 1};
}

Operand Scheduler::temporary(const Layout& layout) {
  return add_buffer(layout, {Kind::temporary, layout.bytes()});
}

Operand Scheduler::copied(const Operand& source, const Layout& layout) {
  const Operand target = temporary(layout);
  may_be_input_[target.buffer] = may_be_input_[source.buffer] && source.layout == layout;
  const size_t first_step = schedule_.steps.size();
  add_copy(target, source);
  name_steps(first_step, "copy");
  return target;
}

Operand Scheduler::row_major_copy(const Operand& source) {
  return copied(source, Layout::contiguous(source.layout.dtype, source.layout.shape));
}

void Scheduler::add(Step step) { schedule_.steps.push_back(std::move(step)); }

void Scheduler::add_copy(const Operand& target, const Operand& source) {
  if (target.layout.size() == 0) return;
  Step step = lower_map({{source}}, target, false);
  step.kind = Step::Kind::copy;
  // A back end may take a single number as an argument, and then has no input to donate.
  if (!step.inputs.empty()) step.donor = 0;
  add(std::move(step));
}

void Scheduler::add_map(Chain chain, const Operand& target) {
  if (target.layout.size() > 0) add(lower_map(std::move(chain), target, false));
}

Schedule Scheduler::schedule_graph(const Graph& graph, const CompileOptions& options) {
  graph_ = &graph;
  is_transactional_ = options.transactional;
  operands_.resize(graph.value_count());
  replaces_input_.resize(graph.value_count());
  last_reader_.resize(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (ValueId id : node.inputs) last_reader_[id] = &node;
  }
  for (int i = 0; i < std::ssize(graph.inputs); ++i) {
    const Layout layout = row_major_layout(graph.type(graph.inputs[i]));
    operands_[graph.inputs[i]] = add_buffer(layout, {Kind::input, layout.bytes(), i});
  }
  for (const auto& [output, input] : graph.overwrites) {
    replaces_input_[graph.outputs[output]] = true;
    may_be_input_[input] = options.transactional;
  }

  const bool fuses = options.optimization_level > 0;
  if (fuses && rules_.writes_slices) find_homes();
  for (const Group& group : group_nodes(graph, rules_, fuses)) {
    if (!group.head || rules_.is_reduction(*group.head->op)) {
      schedule_chain(group.chain, group.head);
    } else if (group.head->op->view) {
      schedule_view(*group.head);
    } else {
      const size_t first_step = schedule_.steps.size();
      schedule_kernel(group);
      for (Step& step : std::span(schedule_.steps).subspan(first_step))
        step.origin = group.head->origin;
    }
  }
  return finish(place_outputs(), graph.overwrites);
}

Schedule Scheduler::schedule_call(const Call& call, Operands inputs, const Types& types) {
  Site site{*call.op, call.attrs, std::move(inputs), {}};
  for (const Type& type : types) site.results.push_back(row_major_layout(type));
  Operands results;
  if (rules_.is_elementwise(*call.op)) {
    const Shape registers = axis_range(0, call.inputs.size());
    const Chain::Instruction only = {
        call.op, &call.attrs, types[0].dtype, {registers.begin(), registers.end()}};
    results = {mapped({site.inputs, {only}}, site.results[0].shape, false)};
  } else if (rules_.is_reduction(*call.op) && site.results[0].size() > 0) {
    results = {lower_reduction(site, {site.inputs}, site.inputs[0].layout.shape)};
  } else {
    results = lowered(site);
  }
  name_steps(0, std::string(call.op->label));
  for (int i = 0; i < std::ssize(results); ++i)
    schedule_.buffers[results[i].buffer] = {Kind::output, results[i].layout.bytes(), i};
  return finish(std::move(results));
}

Schedule Scheduler::finish(Operands outputs, const std::map<int, int>& overwrites) {
  schedule_.outputs = std::move(outputs);
  drop_unread_steps(schedule_);
  join_steps(schedule_);
  schedule_.commit_step = schedule_.steps.size();
  update_in_place(schedule_, overwrites, is_transactional_);
  donate_buffers(schedule_);
  finish_steps(schedule_);
  return std::move(schedule_);
}

// Constants get their buffers when they are first read.
const Operand& Scheduler::operand(ValueId id) {
  if (operands_[id].buffer < 0) {
    const Tensor& tensor = *graph_->constant(id);
    const Storage& storage = *tensor.storage();
    operands_[id] = add_buffer(tensor.layout(), {Kind::constant, storage.bytes, 0, &storage});
  }
  return operands_[id];
}

// `first_input`, unless it is `kNoValue`, gets register 0.
Chain Scheduler::make_chain(const Nodes& nodes, ValueId first_input) {
  ValueIds registers, results;
  for (const Node* node : nodes) results.push_back(node->result());
  Chain chain;
  const auto read = [&](ValueId id) {
    if (results.contains(id) || registers.contains(id)) return;
    registers.push_back(id);
    chain.inputs.push_back(operand(id));
  };
  if (first_input != kNoValue) read(first_input);
  for (const Node* node : nodes) std::ranges::for_each(node->inputs, read);

  registers.append(results);
  for (const Node* node : nodes) {
    Chain::Instruction instruction{node->op, &node->attrs, graph_->type(node->result()).dtype, {}};
    for (ValueId id : node->inputs)
      instruction.operands.push_back(std::ranges::find(registers, id) - registers.begin());
    chain.instructions.push_back(std::move(instruction));
  }
  return chain;
}

// The result lies as the largest operand does, or as the input that it is to replace.
Operand Scheduler::mapped(Chain chain, const Shape& shape, bool replaces_input) {
  const Shape order = replaces_input ? axis_range(0, shape.size())
                                     : leading_order(chain.inputs, shape, &Operand::layout);
  const Operand result = temporary(Layout::dense(chain.dtype(), shape, order));
  if (result.layout.size() == 0) return result;
  const double flops = 1.0 * result.layout.size() * chain.instructions.size();
  Step step = lower_map(std::move(chain), result, replaces_input);
  step.flops = flops;
  add(std::move(step));
  return result;
}

Operands Scheduler::lowered(Site& site) {
  if (std::ranges::any_of(site.results, &Layout::size)) return lower_kernel(site);
  Operands empty;
  for (const Layout& layout : site.results) empty.push_back(temporary(layout));
  return empty;
}

// Copies that a back end made on the way already have their name.
void Scheduler::name_steps(size_t first_step, const std::string& name) {
  for (Step& step : std::span(schedule_.steps).subspan(first_step)) {
    if (step.name.empty()) step.name = name;
  }
}

std::string Scheduler::joined_labels(const Nodes& nodes) const {
  std::vector<std::string> labels;
  for (const Node* node : nodes) labels.push_back(label(*node));
  return join(labels, "+");
}

// A view costs nothing, unless no strides over its base describe it.
void Scheduler::schedule_view(const Node& node) {
  const Shape shape = to_shape(graph_->type(node.result()).shape);
  const auto view_of = [&](const Layout& layout) {
    return node.op->view(layout, node.attrs, shape);
  };
  Operand base = operand(node.inputs[0]);
  if (!view_of(base.layout)) {
    const Layout nearby =
        Layout::dense(base.layout.dtype, base.layout.shape, order_for_reshape(base.layout, shape));
    base = view_of(nearby) ? copied(base, nearby) : row_major_copy(base);
  }
  operands_[node.result()] = base.with(*view_of(base.layout));
}

void Scheduler::schedule_chain(const Nodes& nodes, const Node* reduction) {
  const size_t first_step = schedule_.steps.size();
  const ValueId last = reduction ? reduction->inputs[0] : nodes.back()->result();
  const Shape shape = to_shape(graph_->type(last).shape);
  Chain chain = make_chain(nodes, nodes.empty() ? last : kNoValue);
  Nodes fused = nodes;
  if (reduction) {
    const Site site{*reduction->op,
                    reduction->attrs,
                    {},
                    {row_major_layout(graph_->type(reduction->result()))}};
    operands_[reduction->result()] = site.results[0].size() > 0
                                         ? lower_reduction(site, chain, shape)
                                         : temporary(site.results[0]);
    fused.push_back(reduction);
  } else {
    operands_[last] = mapped(std::move(chain), shape, replaces_input_[last]);
  }
  name_steps(first_step, joined_labels(fused));
}

void Scheduler::schedule_kernel(const Group& group) {
  const Node& head = *group.head;
  Site site{*head.op, head.attrs, {}, {}};
  for (ValueId id : head.inputs) site.inputs.push_back(operand(id));
  for (ValueId id : head.results) site.results.push_back(row_major_layout(graph_->type(id)));
  if (group.bias) site.bias = operand(*group.bias);
  if (group.residual) site.residual = operand(*group.residual);
  site.low = group.low;
  site.high = group.high;
  if (!group.chain.empty()) {
    const ValueId product = (group.epilogue.empty() ? &head : group.epilogue.back())->result();
    operands_[product] = temporary(site.results[0]);  // No step touches it: it only has a type.
    site.activation = make_chain(group.chain, product);
  }
  site.destination = place_in_concat(group, site.results[0]);
  if (site.destination && head.is(ops::concat) && is_assembled(site.inputs, *site.destination)) {
    operands_[head.result()] = *site.destination;
    return;
  }
  if (!site.destination) site.destination = place_for_reshape(head, site.results[0]);

  const size_t first_step = schedule_.steps.size();
  const Operands results = lowered(site);
  const Nodes nodes = group.nodes();
  const auto rest = nodes.begin() + 1 + site.bias.has_value() + site.residual.has_value() +
                    site.low.has_value() + site.high.has_value() +
                    (site.activation ? group.chain.size() : 0);
  const Nodes applied(nodes.begin(), rest);
  name_steps(first_step, joined_labels(applied));
  for (size_t i = 0; i < results.size(); ++i) operands_[applied.back()->results[i]] = results[i];
  if (rest != nodes.end()) schedule_chain({rest, nodes.end()}, nullptr);
}

// Each output is row-major, and has a buffer to itself.
Operands Scheduler::place_outputs() {
  Operands outputs;
  for (ValueId id : graph_->outputs) {
    Operand result = operand(id);
    const bool fills_temporary = buffer_of(result).kind == Kind::temporary &&
                                 result.layout.is_contiguous() && result.layout.offset == 0 &&
                                 result.layout.bytes() == buffer_of(result).bytes;
    if (!fills_temporary) result = row_major_copy(result);
    BufferInfo& buffer = schedule_.buffers[result.buffer];
    buffer.kind = Kind::output;
    buffer.index = static_cast<int>(outputs.size());
    outputs.push_back(result.with(Layout::contiguous(result.layout.dtype, result.layout.shape)));
  }
  return outputs;
}

// A part of a concatenation of channels can be written straight to its place in the outermost
// one. Only another concatenation may have further readers, since those must then step over gaps.
void Scheduler::find_homes() {
  const std::vector<int> uses = graph_->use_counts();
  for (const Node& node : graph_->nodes() | std::views::reverse) {
    if (!node.is(ops::concat) || !is_live(node, uses) ||
        node.attrs["axis"].integer() != kChannelAxis)
      continue;
    Home home = homes_.try_emplace(node.result(), Home{node.result(), 0}).first->second;
    for (ValueId id : node.inputs) {
      if (uses[id] == 1 || graph_->producer(id).is(ops::concat)) homes_.emplace(id, home);
      home.first_channel += graph_->type(id).shape[kChannelAxis].value();
    }
  }
}

std::optional<Operand> Scheduler::place_in_concat(const Group& group, const Layout& result) {
  const auto found = homes_.find(group.nodes().back()->result());
  if (found == homes_.end() || result.size() == 0) return {};
  const Home& home = found->second;
  Operand& whole = operands_[home.whole];
  // A residual has the strides of a result that stands alone.
  const bool writes_slices = rules_.writes_slices(*group.head->op) && !group.residual;
  // A concatenation follows its parts there, but does not choose that layout by itself.
  const bool follows_parts = group.head->is(ops::concat) && whole.buffer >= 0;
  if (!writes_slices && !follows_parts) return {};
  if (whole.buffer < 0) {
    const Shape shape = to_shape(graph_->type(home.whole).shape);
    whole = temporary(Layout::dense(result.dtype, shape, channels_last(shape.size())));
  }
  return whole.with(
      whole.layout.sliced(kChannelAxis, home.first_channel, result.shape[kChannelAxis]));
}

// `interleave` only copies, so it can write in any order. If its result is permuted and then
// reshaped, as the gradient of a projection into heads is, it takes the order that makes that a
// view.
std::optional<Operand> Scheduler::place_for_reshape(const Node& node, const Layout& result) {
  const Node* permute = node.is(ops::interleave) ? last_reader_[node.result()] : nullptr;
  if (!permute || !permute->is(ops::permute_dims)) return {};
  const Node* reshape = last_reader_[permute->result()];
  if (!reshape || !reshape->is(ops::reshape)) return {};
  return temporary(Layout::dense(result.dtype, result.shape, permute->attrs["axes"].integers()));
}

}  // namespace alnico
