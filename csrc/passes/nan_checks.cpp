#include "passes/nan_checks.h"

#include "ir/observer.h"
#include "ir/origin.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

// What the operands of an operation held, as bool scalars. Null stands for false.
struct Findings {
  Value nan, infinity;

  void add(const Findings& other) {
    const auto either = [](const Value& a, const Value& b) {
      return a && b ? ops::bitwise_or({a, b}) : a ? a : b;
    };
    *this = {either(nan, other.nan), either(infinity, other.infinity)};
  }
};

Findings inspect(const Value& x) {
  if (!is_kind(x.dtype(), kInexact)) return {};
  return {ops::any({ops::isnan({x})}), ops::any({ops::isinf({x})})};
}

Value checked(const Value& result, const Findings& given, std::string_view operation) {
  if (!is_kind(result.dtype(), kInexact)) return result;
  const auto [nan, infinity] = inspect(result);
  const Value is_new = given.infinity ? ops::less({given.infinity, infinity}) : infinity;
  return ops::debug_nans({result, nan, given.nan ? given.nan : Value(false), is_new},
                         {{"operation", std::string(operation)}});
}

void check_eagerly(const Call& call, const Values& results) {
  const Scope inside(eager_builder());
  Findings given;
  for (const Value& input : call.inputs) given.add(inspect(input));
  for (const Value& result : results) {
    const bool is_view = !call.inputs.empty() && call[0].tensor() &&
                         call[0].tensor().storage() == result.tensor().storage();
    if (!is_view) checked(result, given, call.op->name);
  }
}

}  // namespace

const Op ops::debug_nans({
    .name = "debug_nans",
    .inputs = {4},
    .attributes = {{"operation", Attr::Kind::text}},
    .infer = [](Call& call) -> Types { return {call[0].type()}; },
});

void set_nan_checks(bool are_on) { set_eager_observer(are_on ? check_eagerly : nullptr); }
bool are_nan_checks_on() { return eager_observer() == check_eagerly; }

// The nodes of one origin make up one operation, whose results are the values that others read.
GraphPtr add_nan_checks(const Graph& graph) {
  std::vector<bool> is_result(graph.value_count()), is_computed(graph.value_count());
  for (ValueId id : graph.outputs) is_result[id] = true;
  for (const Node& node : graph.nodes()) {
    for (ValueId id : node.inputs) {
      if (graph.producer(id).origin != node.origin) is_result[id] = true;
    }
  }
  std::vector<Findings> of_operands(graph.value_count());
  return rewrite(graph, [&](Rewriter& rewriter, const Node& node) -> Values {
    if (node.inputs.empty()) return {};
    Findings given;
    bool computes = !node.op->view;
    for (ValueId id : node.inputs) {
      const bool is_own = is_computed[id] && graph.producer(id).origin == node.origin;
      given.add(is_own ? of_operands[id] : inspect(rewriter[id]));
      computes |= is_own;
    }
    Values results = emit(rewriter.translate(node));
    for (int i = 0; computes && i < results.size(); ++i) {
      const ValueId id = node.results[i];
      is_computed[id] = true;
      of_operands[id] = given;
      if (is_result[id]) results[i] = checked(results[i], given, node.origin->operation);
    }
    return results;
  });
}

}  // namespace alnico
