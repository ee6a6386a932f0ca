// The records of branches and loops. Their gradients are in passes/differentiate_control.cpp.
#include "ops/control.h"

#include "ops/shape.h"
#include "ops/tracer.h"

namespace alnico::ops {

using enum Attr::Kind;

namespace {

Types types_in(const Graph& graph, const std::vector<ValueId>& ids) {
  Types types;
  for (ValueId id : ids) types.push_back(graph.type(id));
  return types;
}

const Graph& region_of(const Call& call, size_t region, size_t region_count) {
  if (call.regions.size() != region_count)
    fail(ErrorKind::type, "expected ", region_count, " bodies, got ", call.regions.size());
  return *call.regions[region];
}

// Whether only a run of a region tells a size. So it is for the symbols in `own`.
bool is_inner(const Dim& size, const Graph& graph, const Dims& own = {}) {
  bool found = false;
  size.for_each_symbol([&](const Dim& symbol) {
    const auto has_it = [&](ValueId id) { return graph.type(id).shape.contains(symbol); };
    found =
        found || own.contains(symbol) || std::ranges::any_of(graph.nodes(), [&](const Node& node) {
          return node.op->dynamic && std::ranges::any_of(node.results, has_it) &&
                 std::ranges::none_of(node.inputs, has_it);
        });
  });
  return found;
}

// The same types, with any sizes.
Types loosened(Types types) {
  for (Type& type : types) std::ranges::generate(type.shape, Dim::fresh);
  return types;
}

void require_scalar(std::string_view what, const Type& type, Kinds kinds) {
  require_kind(what, type.dtype, kinds);
  if (product(type.shape) != 1)
    fail(ErrorKind::value, "expected ", what, " with one element, got shape ", type.shape);
}

Types infer_cond(Call& call) {
  require_scalar("a predicate", call[0].type(), kBool);
  const Types captures = types_of(call.inputs.slice(1, call.inputs.size()));
  const Types results = region_results(call, 0, 2, captures);
  require_types("result", region_results(call, 1, 2, captures), results);
  return results;
}

Types infer_dynamic_cond(Call& call) {
  require_scalar("a predicate", call[0].type(), kBool);
  for (size_t region : {0, 1})
    region_results(call, region, 2, types_of(call.inputs.slice(1, call.inputs.size())));
  return merged_results(*call.regions[0], *call.regions[1]);
}

Types infer_dynamic_loop(Call& call) {
  const Types operands = types_of(call.inputs);
  Types results = region_results(call, 0, 1, operands);
  const int64_t carried = call.attr("carried").integer();
  if (carried < 1 || carried > std::min(operands.size(), results.size()))
    fail(ErrorKind::value, "the body does not take and give ", carried, " carried values");
  require_scalar("a condition", operands[0], kBool);

  const Graph& body = *call.regions[0];
  const Types arguments = types_in(body, body.inputs).slice(0, carried);
  Types next = arguments;  // What the body must give.
  Dims own;
  for (int i = 0; i < carried; ++i) {
    results[i] = arguments[i];
    for (int axis = 0; axis < arguments[i].rank(); ++axis) {
      const Dim& size = arguments[i].shape[axis];
      if (!size.is_symbol() || size == operands[i].shape[axis]) continue;
      own.push_back(size);
      next[i].shape[axis] = Dim::fresh();
    }
  }
  require_types("carried value", types_in(body, body.outputs).slice(0, carried), next);
  for (int i = 0; i < results.size(); ++i) {
    for (Dim& size : results[i].shape) {
      if (is_inner(size, body, own)) size = Dim::fresh();
    }
    if (i >= carried) results[i].shape.insert(0, Dim::fresh());
  }
  return results;
}

Types infer_while_loop(Call& call) {
  const Types arguments = types_of(call.inputs);
  const Types verdict = region_results(call, 0, 2, arguments),
              next = region_results(call, 1, 2, arguments);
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
  Types results = region_results(call, 0, 1, arguments);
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

Types region_results(const Call& call, size_t region, size_t region_count, const Types& arguments) {
  const Graph& graph = region_of(call, region, region_count);
  require_types("argument", arguments, types_in(graph, graph.inputs));
  const Types results = types_in(graph, graph.outputs);
  for (const Type& result : results) {
    if (!call.op->dynamic &&
        std::ranges::any_of(result.shape, [&](const Dim& size) { return is_inner(size, graph); }))
      fail(ErrorKind::value, "the shape of a body's result must not depend on its data");
  }
  return results;
}

Types merged_results(const Graph& if_true, const Graph& if_false) {
  Types results = types_in(if_true, if_true.outputs);
  const Types others = types_in(if_false, if_false.outputs);
  for (int i = 0; i < std::min(results.size(), others.size()); ++i) {
    if (results[i].rank() != others[i].rank())
      fail(ErrorKind::value, "result ", i, ": the branches give different ranks, ", results[i],
           " and ", others[i]);
  }
  require_types("result", others, loosened(results));
  for (int i = 0; i < results.size(); ++i) {
    for (int axis = 0; axis < results[i].rank(); ++axis) {
      Dim& size = results[i].shape[axis];
      if (size != others[i].shape[axis] || is_inner(size, if_true)) size = Dim::fresh();
    }
  }
  return results;
}

const Op dynamic_cond({.name = "dynamic_cond",
                       .inputs = {1, Op::kAnyCount},
                       .infer = infer_dynamic_cond,
                       .dynamic = true,
                       .is_public = true});

const Op dynamic_loop({
    .name = "dynamic_loop",
    .inputs = {1, Op::kAnyCount},
    .attributes = {{"carried", integer}},
    .infer = infer_dynamic_loop,
    .dynamic = true,
    .is_public = true,
});

const Op assume({
    .name = "assume",
    .inputs = {1},
    .attributes = {{"condition", integer}, {"message", text}},
    .infer = [](Call& call) -> Types {
      if (call.attr("condition").dim() == 0) fail(ErrorKind::value, call.attr("message").text());
      return {call[0].type()};
    },
    .view = [](const Layout& x, const Attrs&, const Shape&) { return std::optional(x); },
    .gradient = [](const Backward& b) { return b.cotangents; },
    .is_public = true,
});

const Op cond(
    {.name = "cond", .inputs = {1, Op::kAnyCount}, .infer = infer_cond, .is_public = true});

const Op while_loop({.name = "while_loop",
                     .inputs = {0, Op::kAnyCount},
                     .infer = infer_while_loop,
                     .is_public = true});

const Op for_loop({
    .name = "for_loop",
    .inputs = {0, Op::kAnyCount},
    .attributes = {{"count", integer, Attr()},
                   {"carried", integer},
                   {"sequences", integer, 0},
                   {"reverse", flag, false}},
    .infer = infer_for_loop,
    .is_public = true,
});

}  // namespace alnico::ops
