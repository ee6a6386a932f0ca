#include "passes/rewriter.h"

#include "ir/builtin.h"
#include "ir/origin.h"

namespace alnico {

Rewriter::Rewriter(const Graph& source, Builder& target, Bindings sizes)
    : source_(source), target_(target), sizes_(std::move(sizes)), values_(source.value_count()) {}

Call Rewriter::translate(const Node& node) {
  Call call{node.op, {}, node.attrs, node.regions};
  for (ValueId id : node.inputs) call.inputs.push_back(values_[id]);
  call.attrs.substitute(sizes_);
  if (sizes_.empty()) return call;
  for (GraphPtr& region : call.regions) region = substitute(*region, sizes_);
  return call;
}

void Rewriter::define(const Node& node, const Values& results) {
  for (int i = 0; i < results.size(); ++i) {
    if (!values_[node.results[i]]) values_[node.results[i]] = results[i];
    if (!node.op->dynamic) continue;
    const Dims& shape = source_.type(node.results[i]).shape;
    for (int axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].is_symbol()) sizes_.bind(shape[axis], results[i].size(axis));
    }
  }
}

Values Rewriter::run(const std::vector<ValueId>& wanted, RewriteRule rule) {
  const Scope inside(target_);
  const auto is_set = [&](ValueId id) { return static_cast<bool>(values_[id]); };
  uses_ = source_.use_counts(wanted, is_set);
  for (const Node& node : source_.nodes()) {
    if (std::ranges::none_of(node.results,
                             [&](ValueId id) { return uses_[id] > 0 && !is_set(id); }))
      continue;
    const OriginScope from(*node.origin);
    try {
      const Values replacement = rule(*this, node);
      define(node, replacement.empty() ? emit(translate(node)) : replacement);
    } catch (Error& error) {
      add_place(error, *node.origin);
      throw;
    }
  }
  Values results;
  for (ValueId id : wanted) results.push_back(values_[id]);
  return results;
}

Values Rewriter::run(const std::vector<ValueId>& wanted) {
  return run(wanted, [](Rewriter&, const Node&) { return Values(); });
}

Values expand(Rewriter& rewriter, const Node& node) {
  Types types;
  for (ValueId id : node.results) types.push_back(rewriter.source().type(id));
  try {
    Values values = expand(rewriter.translate(node), types);
    for (Value& value : values) value = as_node(value);
    return values;
  } catch (Error& error) {
    error.add_context(node.op->name);
    throw;
  }
}

Value as_node(const Value& value) {
  return value.is_traced() ? value : ops::constant({}, {{"value", value.tensor()}});
}

GraphPtr rewrite(const Graph& source, RewriteRule rule, Bindings sizes) {
  const auto target = std::make_shared<Graph>();
  target->reserve_like(source);
  Rewriter rewriter(source, *target, std::move(sizes));
  const Scope inside(*target);
  for (ValueId id : source.inputs) {
    const OriginScope from(*source.producer(id).origin);
    rewriter[id] = emit(rewriter.translate(source.producer(id)))[0];
    target->inputs.push_back(rewriter[id].id());
  }
  for (const Value& output : rewriter.run(source.outputs, rule)) {
    target->outputs.push_back(target->adopt(output).id());
  }
  target->overwrites = source.overwrites;
  return target;
}

GraphPtr substitute(const Graph& source, Bindings sizes) {
  return rewrite(source, [](Rewriter&, const Node&) { return Values(); }, std::move(sizes));
}

Values replay(const Graph& graph, const Values& inputs, Builder& target, Bindings sizes) {
  Rewriter rewriter(graph, target, std::move(sizes));
  for (int i = 0; i < inputs.size(); ++i) rewriter[graph.inputs[i]] = inputs[i];
  return rewriter.run(graph.outputs);
}

}  // namespace alnico
