// The records of branches and loops. Their gradients are in passes/differentiate_control.cpp.
#include "ops/control.h"

#include "ir/graph.h"
#include "ops/shape.h"

namespace alnico::ops {

using enum Attr::Kind;

namespace {

Types types_of(const Values& values) {
  Types types;
  for (const Value& value : values) types.push_back(value.type());
  return types;
}

Types types_of(const Graph& graph, const std::vector<ValueId>& ids) {
  Types types;
  for (ValueId id : ids) types.push_back(graph.type(id));
  return types;
}

void require_types(std::string_view what, const Types& given, const Types& wanted) {
  if (given.size() != wanted.size())
    fail(ErrorKind::type, "expected ", wanted.size(), " ", what, "s, got ", given.size());
  for (int i = 0; i < given.size(); ++i) {
    const bool same_dtype = given[i].dtype == wanted[i].dtype;
    if (same_dtype && !shapes_differ(given[i].shape, wanted[i].shape)) continue;
    fail(same_dtype ? ErrorKind::value : ErrorKind::type, what, " ", i, ": expected ", wanted[i],
         ", got ", given[i]);
  }
}

// Checks that a region takes `arguments`, and returns what it gives.
Types apply(const Call& call, size_t region, size_t region_count, const Types& arguments) {
  if (call.regions.size() != region_count)
    fail(ErrorKind::type, "expected ", region_count, " bodies, got ", call.regions.size());
  const Graph& graph = *call.regions[region];
  require_types("argument", arguments, types_of(graph, graph.inputs));
  const Types results = types_of(graph, graph.outputs);
  for (const Node& node : graph.nodes()) {
    if (!node.op->dynamic) continue;
    const auto refuse_inner = [&](const Dim& symbol) {
      const auto has_it = [&](ValueId id) { return graph.type(id).shape.contains(symbol); };
      if (std::ranges::any_of(node.results, has_it) && std::ranges::none_of(node.inputs, has_it))
        fail(ErrorKind::value, "the shape of a body's result must not depend on its data");
    };
    for (const Type& result : results) {
      for (const Dim& size : result.shape) size.for_each_symbol(refuse_inner);
    }
  }
  return results;
}

void require_scalar(std::string_view what, const Type& type, Kinds kinds) {
  require_kind(what, type.dtype, kinds);
  if (product(type.shape) != 1)
    fail(ErrorKind::value, "expected ", what, " with one element, got shape ", type.shape);
}

Types infer_cond(Call& call) {
  require_scalar("a predicate", call[0].type(), kBool);
  const Types captures = types_of(call.inputs.slice(1, call.inputs.size()));
  const Types results = apply(call, 0, 2, captures);
  require_types("result", apply(call, 1, 2, captures), results);
  return results;
}

Types infer_while_loop(Call& call) {
  const Types arguments = types_of(call.inputs);
  const Types verdict = apply(call, 0, 2, arguments), next = apply(call, 1, 2, arguments);
  if (verdict.size() != 1)
    fail(ErrorKind::type, "expected one value from the condition, got ", verdict.size());
  require_scalar("a condition", verdict[0], kBool);
  const Types carried = arguments.slice(0, std::min(next.size(), arguments.size()));
  require_types("carried value", next, carried);
  return carried;
}

Types infer_for_loop(Call& call) {
  const int64_t total = call.inputs.size();
  for (const char* name : {"carried", "sequences"}) {
    const int64_t count = call.attr(name).integer();
    if (count < 0 || count > total)
      fail(ErrorKind::value, "expected 0 to ", total, " for '", name, "', got ", count);
  }
  const LoopOperands parts(call.attrs);
  if (parts.captures > total)
    fail(ErrorKind::type, "expected at least ", parts.captures, " tensors, got ", total);
  const Attr& count = call.attr("count");
  if (count.is_none()) {
    require_scalar("a count", call[0].type(), kInteger);
    call.inputs[0] = cast(call[0], DType::int64);
  }

  Types arguments = {{DType::int64, {}}};
  for (int i = parts.carried; i < total; ++i) {
    Dims& shape = arguments.emplace_back(call[i].type()).shape;
    if (i < parts.sequences || i >= parts.captures) continue;
    if (count.is_none() || shape.empty() || surely_differ(shape[0], count.dim()))
      fail(ErrorKind::value, "expected sequences of one length, got shape ", shape);
    shape.erase(0);
  }
  Types results = apply(call, 0, 1, arguments);
  const int carried = parts.carried_count();
  require_types("carried value",
                count.is_none() ? results : results.slice(0, std::min(carried, results.size())),
                arguments.slice(1, 1 + carried));
  for (int i = 0; i < results.size(); ++i) {
    if (i < carried) {
      results[i] = arguments[1 + i];
    } else {
      results[i].shape.insert(0, count.dim());
    }
  }
  return results;
}

}  // namespace

const Op cond({.name = "cond", .inputs = {1, Op::kAnyCount}, .infer = infer_cond});

const Op while_loop({.name = "while_loop",
                     .inputs = {0, Op::kAnyCount},
                     .infer = infer_while_loop});

const Op for_loop({
    .name = "for_loop",
    .inputs = {0, Op::kAnyCount},
    .attributes = {{"count", integer, Attr()},
                   {"carried", integer},
                   {"sequences", integer, 0},
                   {"reverse", flag, false}},
    .infer = infer_for_loop,
});

}  // namespace alnico::ops
