#include "passes/linearize.h"

#include "ops/arrange.h"
#include "ops/creation.h"
#include "ops/gradient.h"
#include "ops/manipulation.h"
#include "passes/batch.h"
#include "passes/differentiate.h"
#include "passes/rewriter.h"
#include "passes/tangents.h"

namespace alnico {
namespace {

// Lets `derive` add its nodes for stand-ins of these types, and moves them to a graph of their own.
LinearMap detached(Graph& graph, const Types& vectors, ops::Body derive) {
  const Scope inside(graph);
  Values stand_ins;
  for (const Type& type : vectors) stand_ins.push_back(ops::copy({ops::zeros(type)}));
  const ValueId first_new = graph.value_count();
  std::vector<ValueId> wanted;
  for (const Value& result : derive(stand_ins)) wanted.push_back(graph.adopt(result).id());

  const auto body = std::make_shared<Graph>();
  Rewriter rewriter(graph, *body);
  const auto add_input = [&](ValueId id) {
    body->inputs.push_back((rewriter[id] = body->placeholder(graph.type(id))).id());
  };
  for (const Value& stand_in : stand_ins) add_input(stand_in.id());
  LinearMap map{body, {}};
  const std::vector<int> uses =
      graph.use_counts(wanted, [&](ValueId id) { return id < first_new; });
  for (ValueId id = 0; id < first_new; ++id) {
    if (uses[id] == 0 || rewriter[id] || graph.constant(id)) continue;
    add_input(id);
    map.residuals.emplace_back(graph.shared_from_this(), id);
  }
  for (const Value& result : rewriter.run(wanted))
    body->outputs.push_back(body->adopt(result).id());
  return map;
}

Values adopted(Graph& graph, Values values) {
  for (Value& value : values) value = graph.adopt(value);
  return values;
}

// The map's results for each unit vector of a type, along a new first axis.
Values on_basis(const LinearMap& map, const Type& type) {
  const Dim count = product(type.shape);
  const Value basis = ops::eye({}, {{"rows", count}, {"columns", count}, {"dtype", type.dtype}});
  const Batch vectors =
      mapped_batch({ops::with_shape(basis, ops::joined({count}, type.shape))}, count);
  const Batch residuals{map.residuals, Flags(map.residuals.size(), false), count};
  return batch_graph(*map.graph, chained(vectors, residuals)).all_mapped();
}

}  // namespace

LinearMap pullback_of(const Values& outputs, const Values& wrt) {
  Graph& graph = graph_to_differentiate(outputs, wrt);
  const Values targets = adopted(graph, outputs), sources = adopted(graph, wrt);
  return detached(graph, ops::types_of(targets), [&](const Values& cotangents) {
    return gradients(targets, cotangents, sources);
  });
}

Values apply_pullback(const Graph& graph, const Values& cotangents, const Values& residuals) {
  Values inputs = chained(cotangents, residuals);
  if (inputs.size() != std::ssize(graph.inputs))
    fail(ErrorKind::value, "expected ", graph.inputs.size(), " tensors, got ", inputs.size());
  // Sizes that depended on data are known once the function has run.
  Bindings sizes;
  for (int i = cotangents.size(); i < inputs.size(); ++i) {
    const Dims& declared = graph.type(graph.inputs[i]).shape;
    for (int axis = 0; axis < std::min(declared.size(), inputs[i].rank()); ++axis) {
      if (declared[axis].is_symbol() && declared[axis] != inputs[i].size(axis))
        sizes.bind(declared[axis], inputs[i].size(axis));
    }
  }
  for (int i = 0; i < inputs.size(); ++i) {
    const auto& [dtype, shape] = graph.type(graph.inputs[i]);
    inputs[i] = seed_for({dtype, sizes.substitute(shape)}, inputs[i], "cotangent");
  }
  return replay(graph, inputs, *current_scope(), sizes);
}

Values forward_jacobians(const Values& outputs, const Value& source) {
  Graph& graph = graph_to_differentiate(outputs, {source});
  const Scope inside(graph);
  const Values targets = adopted(graph, outputs), sources = adopted(graph, {source});
  const LinearMap map = detached(graph, {source.type()}, [&](const Values& seeds) {
    return tangents(targets, sources, seeds);
  });
  Values jacobians = on_basis(map, source.type());
  for (int i = 0; i < jacobians.size(); ++i) {
    const Value columns = ops::moveaxis({jacobians[i]}, {{"source", 0}, {"destination", -1}});
    jacobians[i] = ops::with_shape(columns, ops::joined(targets[i].shape(), source.shape()));
  }
  return jacobians;
}

Values reverse_jacobians(const Value& output, const Values& sources) {
  const Scope inside(graph_to_differentiate({output}, sources));
  Values jacobians = on_basis(pullback_of({output}, sources), output.type());
  for (int i = 0; i < jacobians.size(); ++i)
    jacobians[i] = ops::with_shape(jacobians[i], ops::joined(output.shape(), sources[i].shape()));
  return jacobians;
}

}  // namespace alnico
