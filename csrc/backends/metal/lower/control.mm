// Branches whose bodies MPSGraph can run whole. The host drives the others, and every loop:
// MPSGraph has crashed on complex loop bodies, and nothing could interrupt a loop on the GPU.
#include "ops/control.h"

#include "backends/metal/lowering.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace alnico::metal {
namespace {

using Array = NSArray<MPSGraphTensor*>*;

// A body's constants are folded on the CPU, where an index out of range leaves the node alone, and
// so fails only if the body runs.
GraphPtr with_host_constants(const Graph& region) {
  return rewrite(region, [&](Rewriter&, const Node& node) -> Values {
    const Tensor* tensor = region.constant(node.result());
    return tensor && !is_host(*tensor) ? Values{as_node(to_host(*tensor))} : Values();
  });
}

Types types_of(const Graph& graph, const std::vector<ValueId>& values) {
  Types types;
  for (ValueId value : values) types.push_back(graph.type(value));
  return types;
}

bool runs_whole(const Graph& region, const Types& inputs, const Types& outputs) {
  const CompileOptions options = {kDevice};
  GraphPtr body = with_host_constants(region);
  try {
    body = specialize(*body, {}, backend(), options);
  } catch (const Error&) {  // A body that these sizes do not suit fails only if it runs.
    return false;
  }
  const std::vector<int> uses = body->use_counts();
  const auto interrupts = [&](const Node& node) {
    return is_live(node, uses) && interrupts_program(*body, node, backend(), options);
  };
  const auto is_lacking = [](const Type& x) { return x.shape.contains(0) || !refusal(x).empty(); };
  return types_of(*body, body->inputs) == inputs && types_of(*body, body->outputs) == outputs &&
         std::ranges::none_of(inputs, is_lacking) && std::ranges::none_of(outputs, is_lacking) &&
         std::ranges::none_of(body->nodes(), interrupts);
}

bool depends_on_data(const GraphPtr& region) {
  return std::ranges::any_of(region->nodes(), [](const Node& node) {
    return node.op->dynamic || std::ranges::any_of(node.regions, depends_on_data);
  });
}

bool has_unknown_sizes(const Call& call) {
  bool found = false;
  const auto note = [&](const Dim&) { found = true; };
  call.attrs.for_each_symbol(note);
  for (const GraphPtr& region : call.regions) {
    for (const Node& node : region->nodes()) node.for_each_symbol(note);
  }
  return found || !std::ranges::all_of(call.inputs, all_known, &Value::shape);
}

bool accepts_cond(const Call& call) {
  if (std::ranges::any_of(call.regions, depends_on_data)) return false;
  if (has_unknown_sizes(call)) return true;  // It is asked again once they are known.
  Types operands;
  for (const Value& input : call.inputs) operands.push_back(input.type());
  operands.erase(0);  // The predicate.
  const Graph &then = *call.regions[0], &otherwise = *call.regions[1];
  const Types results = types_of(then, then.outputs);
  return runs_whole(then, operands, results) && runs_whole(otherwise, operands, results);
}

// Builds the two blocks of a branch. They give its results, and then the fault.
class Branch {
 public:
  explicit Branch(const Site& site)
      : site_(site), lowering_(site.lowering), earlier_fault_(lowering_.fault()) {}

  // No exception may leave a block, so after one it gives zeros, and `finish` throws.
  Array block(int region) {
    try {
      lowering_.set_fault(earlier_fault_);
      const GraphPtr body = specialize(*with_host_constants(*site_.call.regions[region]), {},
                                       backend(), lowering_.options());
      return pack(lowering_.lower_region(*body, site_.inputs.slice(1, site_.inputs.size())));
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    Terms zeros;
    for (const Term& x : site_.results)
      zeros.push_back(broadcast(scalar(x.graph, x.dtype, 0), x.shape));
    lowering_.set_fault({});
    return pack(zeros);
  }

  Terms finish(Array tensors) const {
    if (failure_) std::rethrow_exception(failure_);
    Terms terms;
    for (const Term& type : site_.results)
      terms.push_back(type.with([tensors objectAtIndex:terms.size()]));
    lowering_.set_fault(earlier_fault_.with([tensors lastObject]));
    return terms;
  }

 private:
  Array pack(Terms terms) const {
    NSMutableArray<MPSGraphTensor*>* tensors = [NSMutableArray array];
    terms.push_back(lowering_.fault());
    for (const Term& term : terms) [tensors addObject:identity(term).tensor];
    return tensors;
  }

  const Site& site_;
  Lowering& lowering_;
  Term earlier_fault_;
  std::exception_ptr failure_;
};

Terms lower_cond(const Site& site) {
  Branch branch(site);
  const auto block = [&](int region) { return branch.block(region); };  // A block would copy it.
  return branch.finish([site.lowering.graph() ifWithPredicateTensor:site[0].tensor
      thenBlock:^{
        return block(0);
      }
      elseBlock:^{
        return block(1);
      }
      name:nil]);
}

const Registration control_operations = {
    {ops::cond, {.lower = lower_cond, .takes_halves = true, .accepts = accepts_cond}},
};

}  // namespace
}  // namespace alnico::metal
