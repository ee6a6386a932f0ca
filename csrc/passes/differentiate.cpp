#include "passes/differentiate.h"

#include "ir/origin.h"
#include "ops/arrange.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/shape.h"
#include "passes/differentiate_indexing.h"
#include "passes/hoist_picks.h"
#include "passes/regions.h"
#include "passes/rewriter.h"

namespace alnico {
namespace {

Values replay_region(const Call& call, const Values& inputs) {
  return replay(*call.regions[0], inputs, *current_scope(), {});
}

// operands..., cotangents...; wanted, reached: positions among the region's inputs and outputs.
// The gradient of a composite whose decomposition must wait until its sizes are known.
const Op pullback({
    .name = "pullback",
    .inputs = {1, Op::kAnyCount},
    .attributes = {{"wanted", Attr::Kind::integers}, {"reached", Attr::Kind::integers}},
    .infer = [](Call& call) -> Types {
      const Shape wanted = call.attr("wanted").integers(),
                  reached = call.attr("reached").integers();
      const int64_t count = call.inputs.size() - reached.size();
      const auto are_below = [](const Shape& positions, int64_t end) {
        return std::ranges::all_of(positions, [&](int64_t i) { return i >= 0 && i < end; });
      };
      if (call.regions.size() != 1 || std::ssize(call.regions[0]->inputs) != count ||
          !are_below(wanted, count) || !are_below(reached, call.regions[0]->outputs.size()))
        fail(ErrorKind::value, "the operands do not fit the body");
      Types results;
      for (int64_t i : wanted) results.push_back(call[i].type());
      return results;
    },
    .decompose = [](const Call& call) -> Values {
      const Shape wanted = call.attr("wanted").integers(),
                  reached = call.attr("reached").integers();
      const int count = call.inputs.size() - reached.size();
      Backward b{
          {call.op, call.inputs.slice(0, count)}, {}, Values(call.regions[0]->outputs.size()), {}};
      for (int i = 0; i < reached.size(); ++i) b.cotangents[reached[i]] = call[count + i];
      for (int i = 0; i < count; ++i) b.wanted.push_back(wanted.contains(i));
      const auto function = [&](const Values& inputs) { return replay_region(call, inputs); };
      return select(or_zeros(pull_back(function, b), b), wanted);
    },
    .is_public = true,
});

Values defer(const Backward& b) {
  const GraphPtr region = make_region(ops::types_of(b.inputs), [&](const Values& inputs) {
    return emit({b.op, inputs, b.attrs, b.regions});
  });

  Shape wanted, reached;
  Values operands = b.inputs, cotangents(b.inputs.size());
  for (int i = 0; i < b.inputs.size(); ++i) {
    if (b.wanted[i]) wanted.push_back(i);
  }
  for (int i = 0; i < b.results.size(); ++i) {
    if (!b.cotangents[i]) continue;
    reached.push_back(i);
    operands.push_back(b.cotangents[i]);
  }
  const Values results =
      emit({&pullback, operands, {{"wanted", wanted}, {"reached", reached}}, {region}});
  for (int i = 0; i < wanted.size(); ++i) cotangents[wanted[i]] = results[i];
  return cotangents;
}

Values apply_rule(const Node& node, const Backward& b) {
  if (b.op->gradient) return b.op->gradient(b);
  if (node.is_control()) return differentiate_control(b);
  if (!b.op->decompose) fail(ErrorKind::type, "this operation has no gradient");

  if (!has_known_sizes(b)) return defer(b);
  const Types types = ops::types_of(b.results);
  return pull_back(
      [&](const Values& inputs) { return expand({b.op, inputs, b.attrs, b.regions}, types); }, b);
}

// Undoes what broadcasting and promotion did to a value of this type.
Value conform(Value cotangent, const Type& type) {
  if (is_kind(cotangent.dtype(), kComplex) && !is_kind(type.dtype, kComplex))
    cotangent = ops::real_part({cotangent});
  return cast(ops::sum_to_shape(cotangent, type.shape), type.dtype);
}

// One sweep backwards over the nodes between some values of a graph and others.
class Sweep {
 public:
  Sweep(Graph& graph, const Values& wrt)
      : graph_(graph),
        first_(std::ranges::min(wrt, {}, &Value::id).id()),
        last_node_(static_cast<int>(graph.nodes().size()) - 1),
        varies_(graph.value_count() - first_),
        cotangents_(varies_.size()) {
    for (const Value& value : wrt) varies_[value.id() - first_] = true;
    for (int i = graph.producer_index(first_) + 1; i <= last_node_; ++i) {
      const Node& node = graph.nodes()[i];
      if (node.is(ops::stop_gradient) ||
          std::ranges::none_of(node.inputs, [&](ValueId id) { return varies(id); }))
        continue;
      for (ValueId id : node.results)
        varies_[id - first_] |= is_kind(graph.type(id).dtype, kInexact);
    }
  }

  void add(ValueId id, const Value& cotangent) {
    if (!varies(id)) return;
    cotangents_[id - first_].add(conform(graph_.adopt(cotangent), Type(graph_.type(id))));
  }

  void run() {
    for (int i = last_node_; i > graph_.producer_index(first_); --i) {
      const Node node = graph_.nodes()[i];  // A copy, since the graph grows.
      const auto is_reached = [&](ValueId id) { return varies(id) && !!cotangents_[id - first_]; };
      if (node.is(ops::stop_gradient) || std::ranges::none_of(node.results, is_reached) ||
          std::ranges::none_of(node.inputs, [&](ValueId id) { return varies(id); }))
        continue;
      const OriginScope from(derived_origin("gradient", *node.origin));
      try {
        pass_back(node);
      } catch (Error& error) {
        error.add_context(cat("gradient of ", node.op->name));
        add_place(error, *node.origin);
        throw;
      }
    }
  }

  // Null if no output depends on the value.
  Value total(ValueId id) { return cotangents_[id - first_].total(Type(graph_.type(id))); }

 private:
  void pass_back(const Node& node) {
    Backward b{graph_.call(node), {}, {}, {}};
    // A copy, since the result's own total may be asked for too.
    if (const Cotangent& own = cotangents_[node.result() - first_]; own.can_pass(*node.op))
      return cotangents_[node.inputs[0] - first_].add_through(b, own);
    for (ValueId id : node.inputs) b.wanted.push_back(varies(id));
    for (ValueId id : node.results) {
      b.results.emplace_back(graph_.shared_from_this(), id);
      b.cotangents.push_back(total(id));
    }
    const Values terms = apply_rule(node, b);
    for (int k = 0; k < std::min(terms.size(), node.inputs.size()); ++k) {
      if (!terms[k] || !b.wanted[k]) continue;
      if (k == 0 && cotangents_[node.inputs[0] - first_].add_lookup(b, terms[0])) continue;
      add(node.inputs[k], terms[k]);
    }
  }

  bool varies(ValueId id) const {
    return id >= first_ && id - first_ < std::ssize(varies_) && varies_[id - first_];
  }

  Graph& graph_;
  ValueId first_;
  int last_node_;
  std::vector<uint8_t> varies_;
  std::vector<Cotangent> cotangents_;
};

}  // namespace

Graph& graph_to_differentiate(const Values& outputs, const Values& wrt) {
  auto* graph = dynamic_cast<Graph*>(&builder_for(chained(outputs, wrt)));
  if (!graph) fail(ErrorKind::type, "only traced tensors have gradients; use al.grad or al.jit");
  for (const Value& value : wrt) {
    require_kind("a tensor to differentiate by", value.dtype(), kInexact);
    if (!value.variable() && value.graph().get() != graph)
      fail(ErrorKind::value, "cannot differentiate by a tensor that is not part of the graph");
  }
  return *graph;
}

Value seed_for(const Type& type, const Value& seed, std::string_view role) {
  if (ops::shapes_differ(seed.shape(), type.shape))
    fail(ErrorKind::value, "expected a ", role, " of shape ", type.shape, ", got ", seed.shape());
  return ops::expecting(as_node(cast(resolve(seed), type.dtype)), type.shape);
}

Values operand_cotangents(const Node& node, const Backward& b) {
  const Values terms = apply_rule(node, b);
  Values cotangents(b.inputs.size());
  for (int i = 0; i < std::min(terms.size(), cotangents.size()); ++i) {
    if (terms[i] && b.wanted[i]) cotangents[i] = conform(as_node(terms[i]), b[i].type());
  }
  return cotangents;
}

Values reached_gradients(const Values& outputs, const Values& cotangents, const Values& wrt) {
  if (cotangents.size() != outputs.size())
    fail(ErrorKind::value, "expected ", outputs.size(), " cotangents, got ", cotangents.size());
  if (wrt.empty()) return {};
  Graph& graph = graph_to_differentiate(outputs, wrt);
  const Scope inside(graph);
  Values sources, targets;
  for (const Value& value : wrt) sources.push_back(graph.adopt(value));
  for (const Value& output : outputs) targets.push_back(graph.adopt(output));
  targets = hoist_picks(graph, targets, sources);
  Sweep sweep(graph, sources);
  for (int i = 0; i < targets.size(); ++i) {
    const Value& target = targets[i];
    const Value seed = cast(cotangents[i] ? cotangents[i] : Value(1), target.dtype());
    sweep.add(target.id(), ops::spread_to(as_node(resolve(seed)), target.shape()));
  }
  sweep.run();
  for (Value& source : sources) source = sweep.total(source.id());
  return sources;
}

Values gradients(const Values& outputs, const Values& cotangents, const Values& wrt) {
  Values found = reached_gradients(outputs, cotangents, wrt), all = outputs;
  if (found.empty()) return found;
  all.append(wrt);
  const Scope inside(builder_for(all));
  for (int i = 0; i < found.size(); ++i) {
    if (!found[i]) found[i] = ops::zeros_like(wrt[i]);
  }
  return found;
}

Values pull_back(FunctionRef<Values(const Values&)> function, const Backward& b) {
  Values inputs = b.inputs, wrt;
  // Copies tell apart inputs that are one value, and uses of them elsewhere.
  for (int i = 0; i < inputs.size(); ++i) {
    if (b.wanted[i]) wrt.push_back(inputs[i] = ops::copy({as_node(inputs[i])}));
  }
  const Values results = function(inputs);
  Values outputs, seeds;
  for (int i = 0; i < results.size(); ++i) {
    if (!b.cotangents[i]) continue;
    outputs.push_back(results[i]);
    seeds.push_back(b.cotangents[i]);
  }
  const Values found = reached_gradients(outputs, seeds, wrt);
  Values cotangents(inputs.size());
  for (int i = 0, next = 0; i < inputs.size(); ++i) {
    if (b.wanted[i]) cotangents[i] = found[next++];
  }
  return cotangents;
}

Values or_zeros(Values cotangents, const Backward& b) {
  for (int i = 0; i < cotangents.size(); ++i) {
    if (b.wanted[i] && !cotangents[i]) cotangents[i] = ops::zeros_like(b[i]);
  }
  return cotangents;
}

}  // namespace alnico
