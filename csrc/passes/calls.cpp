#include "passes/calls.h"

#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "passes/differentiate.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

Values inline_body(const Call& call) { return inline_region(*call.regions[0], call.inputs); }

Values differentiate_checkpoint(const Backward& b) {
  const auto again = [&](Values inputs) {
    for (Value& input : inputs) input = ops::recomputed({input});
    return inline_region(*b.regions[0], inputs);
  };
  return pull_back(again, b);
}

Types infer_custom_vjp(Call& call) {
  const Types operands = ops::types_of(call.inputs);
  const Types given = ops::region_results(call, 0, 2, operands);
  const int64_t arguments = call.attr("arguments").integer();
  const int64_t results = call.attr("results").integer();
  if (arguments < 0 || arguments > operands.size() || results < 0 || results > given.size())
    fail(ErrorKind::value, "the counts of arguments and results do not fit the bodies");
  const Types captures = operands.slice(arguments, operands.size());
  ops::require_types("cotangent", ops::region_results(call, 1, 2, chained(given, captures)),
                     operands.slice(0, arguments));
  return given;
}

// Residuals have cotangents only in a gradient of the gradient. Those go through the forward body,
// unless the residual is one of the results.
Values differentiate_custom_vjp(const Backward& b) {
  const int arguments = b.attr("arguments").integer(), count = b.attr("results").integer();
  if (flags_between(b.wanted, arguments, b.wanted.size()).contains(true)) {
    fail(ErrorKind::type, "the function uses a tensor that is being differentiated by, but is not ",
         "among its arguments, so its rule gives no cotangent for it");
  }
  const std::vector<ValueId>& outputs = b.regions[0]->outputs;
  Values of_results(count);
  Backward of_residuals = b;
  for (int i = 0; i < b.results.size(); ++i) {
    const int twin = static_cast<int>(std::ranges::find(outputs, outputs[i]) - outputs.begin());
    const int home = i < count ? i : twin;
    if (!b.cotangents[i] || home >= count) continue;
    of_results[home] = of_results[home] ? of_results[home] + b.cotangents[i] : b.cotangents[i];
    of_residuals.cotangents[i] = {};
  }

  Values cotangents(b.inputs.size());
  if (are_present(of_residuals.cotangents).contains(true)) {
    cotangents =
        pull_back([&](const Values& x) { return inline_region(*b.regions[0], x); }, of_residuals);
  }
  if (!are_present(of_results).contains(true)) return cotangents;
  for (int i = 0; i < count; ++i) {
    if (!of_results[i]) of_results[i] = ops::zeros_like(b.results[i]);
  }
  const Values by_rule =
      inline_region(*b.regions[1], chained(of_results, b.results.slice(count, b.results.size()),
                                           b.inputs.slice(arguments, b.inputs.size())));
  for (int i = 0; i < arguments; ++i)
    cotangents[i] = cotangents[i] ? cotangents[i] + by_rule[i] : by_rule[i];
  return cotangents;
}

bool is_call(const Node& node) { return node.is(ops::checkpoint) || node.is(ops::custom_vjp); }

Values inline_if_call(Rewriter& rewriter, const Node& node) {
  if (!is_call(node)) return {};
  const Call call = rewriter.translate(node);
  const Graph& body = *call.regions[0];
  Rewriter inner(body, *current_scope());
  for (int i = 0; i < call.inputs.size(); ++i) inner[body.inputs[i]] = call[i];
  return inner.run(body.outputs, &inline_if_call);
}

}  // namespace

const Op ops::checkpoint({
    .name = "checkpoint",
    .inputs = {0, Op::kAnyCount},
    .infer = [](Call& call) { return region_results(call, 0, 1, types_of(call.inputs)); },
    .decompose = inline_body,
    .gradient = differentiate_checkpoint,
    .is_public = true,
});

const Op ops::recomputed({
    .name = "recomputed",
    .inputs = {1},
    .infer = [](Call& call) -> Types { return {call[0].type()}; },
    .view = [](const Layout& x, const Attrs&, const Shape&) { return std::optional(x); },
    .gradient = [](const Backward& b) { return b.cotangents; },
    .is_public = true,
});

const Op ops::custom_vjp({
    .name = "custom_vjp",
    .inputs = {0, Op::kAnyCount},
    .attributes = {{"arguments", Attr::Kind::integer}, {"results", Attr::Kind::integer}},
    .infer = infer_custom_vjp,
    .decompose = inline_body,
    .gradient = differentiate_custom_vjp,
    .is_public = true,
});

Values checkpointed(FunctionRef<Values()> body) {
  ops::Tracer tracer;
  tracer.trace({}, [&](const Values&) { return body(); });
  return tracer.emit({&ops::checkpoint, {}});
}

Values with_custom_vjp(const Values& arguments, FunctionRef<Forward(const Values&)> forward,
                       ops::Body backward) {
  ops::Tracer tracer;
  int result_count = 0;
  tracer.trace(ops::types_of(arguments), [&](const Values& inputs) {
    Forward given = forward(inputs);
    result_count = given.result_count;
    for (Value& value : given.values) value = cast(value, value.dtype());
    return given.values;
  });
  tracer.trace(ops::types_of(tracer.results(0)), backward, arguments);
  if (const Variable* variable = tracer.first_assigned())
    fail(ErrorKind::value, "custom_vjp: the rules must not assign to variable '", variable->name,
         "'");
  const Attrs attrs = {{"arguments", arguments.size()}, {"results", result_count}};
  return tracer.emit({&ops::custom_vjp, arguments, attrs});
}

GraphPtr inline_calls(const Graph& graph) {
  return std::ranges::any_of(graph.nodes(), is_call) ? rewrite(graph, &inline_if_call)
                                                     : graph.shared_from_this();
}

}  // namespace alnico
