#include "backends/cpu/schedule.h"

#include <cmath>

#include "backends/cpu/bands.h"
#include "core/arrangement.h"
#include "passes/scheduler.h"

namespace alnico::cpu {
namespace {

constexpr FusionRules kFusion = {
    .is_elementwise = [](const Op& op) { return find_kernel(op) && find_kernel(op)->tile; },
    .is_reduction = [](const Op& op) { return find_kernel(op) && find_kernel(op)->reducer; },
    .bias_axis =
        [](const Graph& graph, const Node& node) {
          const Kernel* kernel = find_kernel(*node.op);
          return kernel && kernel->bias_axis ? kernel->bias_axis(graph.call(node)) : std::nullopt;
        },
    .writes_slices = [](const Op& op) { return find_kernel(op)->writes_slices; },
    .max_registers = Formula::kMaxRegisters,
    .has_activations = true,
};

Step make_step(Operands inputs, Operands outputs, StepFunction::Function run,
               std::optional<Banding> banding = {}) {
  return {std::move(inputs), std::move(outputs),
          std::make_shared<StepFunction>(std::move(run), std::move(banding))};
}

Formula formula_of(const Chain& chain) {
  Formula formula;
  for (const Operand& input : chain.inputs) formula.add_input(input.layout.dtype);
  for (const auto& [op, attrs, dtype, operands] : chain.instructions) {
    const TileFunction tile = find_kernel(*op)->tile(chain.register_dtype(operands.back()), *attrs);
    formula.add_instruction(tile, dtype, operands);
  }
  return formula;
}

// The step's inputs are the operation's, the bias, the residual, and the activation's scalars.
auto with_epilogue(const Kernel& kernel, const Site& site) {
  std::optional<Formula> activation;
  if (site.activation) activation = formula_of(*site.activation);
  return [&kernel, &given = site.attrs, own_inputs = site.inputs.size(), activation,
          has_bias = site.bias.has_value(), has_residual = site.residual.has_value(),
          low = site.low.value_or(-INFINITY), high = site.high.value_or(INFINITY)](
             Views inputs, Views outputs, const Attrs* attrs = nullptr) {
    const View* extra = inputs.data() + own_inputs;
    Epilogue epilogue{{nullptr, nullptr, low, high}};
    if (has_bias) epilogue.finish.bias = (extra++)->data<float>();
    if (has_residual) epilogue.finish.residual = (extra++)->data<float>();
    std::optional<Sources> scalars;
    if (activation) {
      SmallVector<View, 4> sources = {outputs[0]};
      sources.append({extra, inputs.data() + inputs.size()});
      epilogue.activation = &*activation;
      epilogue.scalars = &scalars.emplace(sources, outputs[0].shape, outputs[0].memory_order());
    }
    kernel.run({inputs.first(own_inputs), outputs, attrs ? *attrs : given, epilogue});
  };
}

std::optional<Banding> banding_of(const Kernel& kernel, const Site& site) {
  if (!kernel.suits_bands || !kernel.suits_bands(site.attrs)) return {};
  const Shape pads = site.attrs["pads"].integers();
  const int64_t extent =
      (site.attrs["shape"].integers()[2] - 1) * site.attrs["dilations"].integers()[0] + 1;
  if (std::max(pads[0], pads[2]) >= extent) return {};  // A band could have no input.
  const auto run = [whole = with_epilogue(kernel, site), &attrs = site.attrs, pads](
                       Views in, Views out, int64_t before) {
    if (before == pads[0]) return whole(in, out);
    Attrs own = attrs;
    own.set("pads", Shape{before, pads[1], pads[2], pads[3]});
    whole(in, out, &own);
  };
  Banding banding = {{extent, site.attrs["strides"].integers()[0], pads[0]}, {0}, run};
  if (site.residual) banding.images.push_back(site.inputs.size() + site.bias.has_value());
  return banding;
}

class CpuScheduler final : Scheduler {
 public:
  explicit CpuScheduler(bool fuses) : Scheduler(kFusion), fuses_(fuses) {}
  using Scheduler::schedule_graph;

 private:
  Step lower_map(Chain chain, const Operand& target, bool replaces_input) override {
    if (chain.instructions.empty())
      return make_step(chain.inputs, {target}, [](Views in, Views out) { copy(out[0], in[0]); });
    // Reading a transposed input allocates a copy of it, and that could fail.
    bool allocates = false;
    for (Operand& input : chain.inputs) {
      if (!Sources::transposes(input.layout, target.layout.shape, target.layout.memory_order()))
        continue;
      if (replaces_input) input = row_major_copy(input);
      allocates = !replaces_input;
    }
    const auto run = [formula = formula_of(chain)](Views in, Views out, int64_t = 0) {
      map(formula, in, out[0]);
    };
    std::optional<Banding> banding;
    if (target.layout.rank() == 4 && !allocates && !replaces_input) {
      const Shape all = axis_range(0, chain.inputs.size());
      banding = {{}, {all.begin(), all.end()}, run};
    }
    Step step = make_step(chain.inputs, {target}, run, banding);
    if (!allocates) step.kind = Step::Kind::elementwise;
    return step;
  }

  Operand lower_reduction(const Site& site, const Chain& terms, const Shape& shape) override {
    const Shape order =
        reduced_order(leading_order(terms.inputs, shape, &Operand::layout), site.attrs);
    const Operand result = temporary(Layout::dense(terms.dtype(), site.results[0].shape, order));
    const auto run = [formula = formula_of(terms), shape, axes = site.attrs["axes"].integers(),
                      reducer = find_kernel(site.op)->reducer(terms.dtype())](Views in, Views out) {
      reduce(reducer, formula, in, shape, axes, out[0]);
    };
    Step step = make_step(terms.inputs, {result}, run);
    step.flops = 1.0 * element_count(shape) * (terms.instructions.size() + 1);
    add(std::move(step));
    return result;
  }

  Operands lower_kernel(Site& site) override {
    const Kernel& kernel = *find_kernel(site.op);
    if (kernel.save) return {lower_update(kernel, site)};
    std::vector<View> views;
    for (const Operand& input : site.inputs) views.emplace_back(input.layout, nullptr);
    Operands results;
    for (const Layout& result : site.results) {
      const Type type = {result.dtype, to_dims(result.shape)};
      results.push_back(site.destination
                            ? *site.destination
                            : temporary(kernel.result_layout(views, site.attrs, type)));
    }
    const Layout& layout = results[0].layout;

    Step step =
        make_step(site.inputs, results, with_epilogue(kernel, site), banding_of(kernel, site));
    if (kernel.flops) step.flops = kernel.flops(views, site.attrs) * layout.size();
    if (const auto& bias = site.bias)
      step.inputs.push_back(bias->layout.is_contiguous() ? *bias : row_major_copy(*bias));
    if (const auto& residual = site.residual) {
      step.donor = static_cast<int>(step.inputs.size());
      step.inputs.push_back(residual->layout.has_strides_of(layout) ? *residual
                                                                    : copied(*residual, layout));
    }
    if (const auto& activation = site.activation)
      step.inputs.insert(step.inputs.end(), activation->inputs.begin() + 1,
                         activation->inputs.end());
    add(std::move(step));
    return results;
  }

  // A scatter, which writes its last input into a copy of its first.
  Operand lower_update(const Kernel& kernel, Site& site) {
    const Operand target = site.inputs[0] = copied(site.inputs[0], site.results[0]);
    const Attrs& attrs = site.attrs;
    if (!needs_undo(target)) {
      add(make_step(site.inputs, {target}, with_epilogue(kernel, site)));
      return target;
    }
    const Layout& values = site.inputs.back().layout;
    const Operand saved = temporary(Layout::contiguous(values.dtype, values.shape));
    Step step = make_step(site.inputs, {target, saved}, [&](Views in, Views out) {
      kernel.save({in, out.last(1), attrs, {}});
      kernel.run({in, out.first(1), attrs, {}});
    });
    site.inputs.back() = saved;
    step.undo = std::make_shared<Step>(make_step(
        site.inputs, {target}, [&](Views in, Views out) { kernel.restore({in, out, attrs, {}}); }));
    add(std::move(step));
    return target;
  }

  void join_steps(Schedule& schedule) override {
    if (fuses_) join_in_bands(schedule);
  }

  std::string label(const Node& node) const override {
    const Kernel& kernel = *find_kernel(*node.op);
    const char* method = kernel.method ? kernel.method(node.attrs) : nullptr;
    return method ? cat(node.op->label, "[", method, "]") : cat(node.op->label);
  }

  bool fuses_;
};

}  // namespace

Schedule make_schedule(const Graph& graph, const CompileOptions& options) {
  return CpuScheduler(options.optimization_level > 0).schedule_graph(graph, options);
}

}  // namespace alnico::cpu
