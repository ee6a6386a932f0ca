// Branches and loops whose bodies MPSGraph can run whole. The host drives the others.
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

bool accepts_control(const Call& call) {
  if (std::ranges::any_of(call.regions, depends_on_data)) return false;
  if (has_unknown_sizes(call)) return true;  // It is asked again once they are known.
  Types operands;
  for (const Value& input : call.inputs) operands.push_back(input.type());
  const Graph &first = *call.regions[0], &last = *call.regions.back();
  const Types results = types_of(last, last.outputs);
  if (call.op == &ops::cond) {
    operands.erase(0);
    return runs_whole(first, operands, results) && runs_whole(last, operands, results);
  }
  if (call.op == &ops::while_loop) {
    return runs_whole(first, operands, {{DType::bool_, {}}}) &&
           runs_whole(last, operands, operands.slice(0, results.size()));
  }
  // Stacking results would copy the whole stack at every step.
  const Attr& count = call.attr("count");
  if (count.is_none() || count.integer() < 1 || count.integer() > INT32_MAX) return false;
  const ops::LoopOperands parts(call.attrs);
  const Types carried = operands.slice(0, parts.sequences);
  for (int i = parts.sequences; i < parts.captures; ++i) {
    if (operands[i].shape[0] != count.dim() || !refusal(operands[i]).empty()) return false;
    operands[i].shape.erase(0);
  }
  operands.insert(0, {DType::int64, {}});
  return runs_whole(last, operands, carried);
}

// Builds the blocks of one node. They pass on its results, and the fault with them.
class Blocks {
 public:
  explicit Blocks(const Site& site) : site_(site), lowering_(site.lowering) {}

  Array pack(Terms terms) const {
    NSMutableArray<MPSGraphTensor*>* tensors = [NSMutableArray array];
    terms.push_back(lowering_.fault());
    for (const Term& term : terms) [tensors addObject:identity(term).tensor];
    return tensors;
  }

  Terms unpack(Array tensors) const {
    Terms terms;
    for (const Term& type : site_.results)
      terms.push_back(type.with([tensors objectAtIndex:terms.size()]));
    lowering_.set_fault(
        Term{lowering_.graph()}.with([tensors lastObject], DType::int64, Shape(1, 2)));
    return terms;
  }

  // Applies a region to `arguments`, followed by the node's operands from `captures` on.
  Terms apply(int region, Terms arguments, int captures) const {
    arguments.append(site_.inputs.slice(captures, site_.inputs.size()));
    const GraphPtr body = with_host_constants(*site_.call.regions[region]);
    return lowering_.lower_region(*specialize(*body, {}, backend(), lowering_.options()),
                                  arguments);
  }

  // No exception may leave a block, so after one it gives zeros, and `finish` throws.
  Array guarded(FunctionRef<Terms()> body) {
    try {
      return pack(body());
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
    Terms zeros;
    for (const Term& x : site_.results)
      zeros.push_back(broadcast(scalar(x.graph, x.dtype, 0), x.shape));
    lowering_.set_fault({});
    return pack(zeros);
  }

  Terms finish(Array results) const {
    if (failure_) std::rethrow_exception(failure_);
    return unpack(results);
  }

 private:
  const Site& site_;
  Lowering& lowering_;
  std::exception_ptr failure_;
};

Terms lower_cond(const Site& site) {
  Blocks blocks(site);
  const Term fault = site.lowering.fault();
  const auto branch = [&](int region) {
    site.lowering.set_fault(fault);
    return blocks.guarded([&] { return blocks.apply(region, {}, 1); });
  };
  return blocks.finish([site.lowering.graph() ifWithPredicateTensor:site[0].tensor
      thenBlock:^{
        return branch(0);
      }
      elseBlock:^{
        return branch(1);
      }
      name:nil]);
}

Terms lower_while(const Site& site) {
  Blocks blocks(site);
  const int carried = site.results.size();
  const auto test = [&](Array given, NSMutableArray<MPSGraphTensor*>* passed_on) {
    Term goes_on = scalar(site.lowering.graph(), DType::bool_, false);
    [passed_on addObjectsFromArray:blocks.guarded([&] {
      const Terms state = blocks.unpack(given);
      const Term holds = blocks.apply(0, state, carried)[0];
      // After a bad index the state is meaningless, and might never end the loop.
      goes_on = holds & (slice(site.lowering.fault(), 0, 1, 1) < 0);
      return state;
    })];
    return goes_on.tensor;
  };
  const auto step = [&](Array given) {
    return blocks.guarded([&] { return blocks.apply(1, blocks.unpack(given), carried); });
  };
  return blocks.finish([site.lowering.graph()
      whileWithInitialInputs:blocks.pack(site.inputs.slice(0, carried))
      before:^(Array given, NSMutableArray<MPSGraphTensor*>* passed_on) {
        return test(given, passed_on);
      }
      after:^(Array given) {
        return step(given);
      }
      name:nil]);
}

Terms lower_for(const Site& site) {
  Blocks blocks(site);
  MPSGraph* graph = site.lowering.graph();
  const ops::LoopOperands parts(site.call.attrs);
  const Term count = scalar(graph, DType::int32, site.attr("count").integer());
  const auto step = [&](MPSGraphTensor* counter, Array given) {
    return blocks.guarded([&] {
      Term index = count.with([graph reshapeTensor:counter withShape:to_mps(Shape()) name:nil]);
      if (site.attr("reverse").flag()) index = count - 1 - index;
      Terms arguments = {cast(index, DType::int64)};
      arguments.append(blocks.unpack(given));
      for (int i = parts.sequences; i < parts.captures; ++i)
        arguments.push_back(gather(site[i], 0, index));
      return blocks.apply(0, arguments, parts.captures);
    });
  };
  return blocks.finish([graph
      forLoopWithNumberOfIterations:count.tensor
               initialBodyArguments:blocks.pack(site.inputs.slice(0, parts.sequences))
                               body:^(MPSGraphTensor* counter, Array given) {
                                 return step(counter, given);
                               }
                               name:nil]);
}

const Registration registration = {
    {ops::cond, {.lower = lower_cond, .takes_halves = true, .accepts = accepts_control}},
    {ops::while_loop, {.lower = lower_while, .takes_halves = true, .accepts = accepts_control}},
    {ops::for_loop, {.lower = lower_for, .takes_halves = true, .accepts = accepts_control}},
};

}  // namespace
}  // namespace alnico::metal
