#include "backends/cpu/backend.h"

#include "backends/cpu/int8_products.h"
#include "backends/cpu/kernel.h"
#include "backends/cpu/kernels/bf16.h"
#include "backends/cpu/packing.h"
#include "backends/cpu/program.h"
#include "backends/cpu/requantization.h"
#include "core/arrangement.h"
#include "ops/decoding.h"
#include "ops/quantized_matrix.h"
#include "passes/rewriter.h"

namespace alnico::cpu {
namespace {

SmallVector<View, 3> views_of(const Call& call) {
  SmallVector<View, 3> views;
  for (const Value& input : call.inputs)
    views.emplace_back(input.tensor().layout(), input.tensor().storage()->data);
  return views;
}

void launch(const Kernel& kernel, Views inputs, Views outputs, const Attrs& attrs) {
  if (std::ranges::all_of(outputs, [](const View& view) { return view.shape.contains(0); })) return;
  if (kernel.run) return kernel.run({inputs, outputs, attrs, {}});
  Formula formula;
  SmallVector<int, Formula::kMaxOperands> operands;
  for (const View& input : inputs) operands.push_back(formula.add_input(input.dtype));
  if (kernel.reducer) {
    return reduce(kernel.reducer(inputs[0].dtype), formula, inputs, inputs[0].shape,
                  attrs["axes"].integers(), outputs[0]);
  }
  formula.add_instruction(kernel.tile(inputs.back().dtype, attrs), outputs[0].dtype, operands);
  map(formula, inputs, outputs[0]);
}

bool may_round(const CompileOptions& options) {
  return options.precision == Precision::fast && bf16_is_worthwhile();
}

class CpuBackend final : public Backend {
 public:
  bool supports(const Call& call) const override {
    const Kernel* kernel = find_kernel(*call.op);
    return kernel && kernel->supports(call);
  }

  Tensors evaluate(const Call& call, const Types& results) const override {
    const Kernel& kernel = *find_kernel(*call.op);
    const auto inputs = views_of(call);
    if (kernel.run_dynamic) return kernel.run_dynamic(inputs, call.attrs);

    Tensors tensors;
    SmallVector<View, 1> outputs;
    for (const Type& type : results) {
      const Tensor& tensor =
          tensors.emplace_back(Tensor::empty(kernel.result_layout(inputs, call.attrs, type)));
      outputs.emplace_back(tensor.layout(), tensor.storage()->data);
    }
    launch(kernel, inputs, outputs, call.attrs);
    return tensors;
  }

  bool evaluate_in_place(const Call& call, const Tensor& target) const override {
    if (!supports(call)) return false;
    const Kernel& kernel = *find_kernel(*call.op);
    const View out = target.view();
    const bool fits = kernel.tile ? is_dense(out) : kernel.save != nullptr;
    if (fits) launch(kernel, views_of(call), {&out, 1}, call.attrs);
    return fits;
  }

  GraphPtr prepare(const Graph& graph, const CompileOptions& options) const override {
    // Half types are widened now, so that the packing of weights sees through the casts.
    const auto widens = [&](const Node& node) {
      const auto is_narrow = [&](ValueId id) { return is_half(graph.type(id).dtype); };
      return !node.op->view && std::ranges::any_of(node.inputs, is_narrow) &&
             find_kernel(*node.op) && !supports(graph.call(node));
    };
    const auto rule = [&](Rewriter& rewriter, const Node& node) -> Values {
      if (!widens(node)) return {};
      if (!node.is(ops::quantized_matmul) && !node.is(ops::cached_attention))
        return expand(rewriter, node);
      // Their kernels read weights and caches of half types as they are.
      Call call = rewriter.translate(node);
      if (!is_half(call[0].dtype())) return {};
      call.inputs[0] = cast(call[0], DType::float32);
      return {cast(emit(std::move(call))[0], graph.type(node.result()).dtype)};
    };
    const GraphPtr widened = std::ranges::any_of(graph.nodes(), widens) ? rewrite(graph, rule)
                                                                        : graph.shared_from_this();
    return pack_weights(*fuse_requantization(*pack_int8_products(*widened)), may_round(options));
  }

  GraphPtr store_weights(GraphPtr graph, const CompileOptions& options) const override {
    // A half precision rounds each weight first, and level 0 packs none.
    const bool packs_as_given =
        options.optimization_level > 0 && options.precision <= Precision::fast;
    if (!packs_as_given) return graph;
    return cpu::store_weights(*store_int8_weights(*graph), may_round(options));
  }

  std::unique_ptr<Program> compile(GraphPtr graph, const CompileOptions& options) const override {
    return compile_program(std::move(graph), options);
  }
};

}  // namespace

const Backend& backend() {
  static const Backend& instance = *new CpuBackend;
  return instance;
}

}  // namespace alnico::cpu
