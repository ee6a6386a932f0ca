// Graphs, variables, gradients and control flow.
#include "capi/handles.h"
#include "ops/control.h"
#include "passes/differentiate.h"

using namespace alnico;
using namespace alnico::capi;

namespace {

// A C callback as a body that gives `count` values.
struct Callback {
  alnico_body function;
  void* context;
  size_t count;

  Values operator()(const Values& arguments = {}) const {
    if (!function) fail(ErrorKind::value, "a body is NULL");
    std::vector<alnico_tensor> borrowed(arguments.begin(), arguments.end());
    std::vector<alnico_tensor*> handles;
    for (alnico_tensor& argument : borrowed) handles.push_back(&argument);

    struct Owned : std::vector<alnico_tensor*> {
      ~Owned() { std::ranges::for_each(*this, alnico_tensor_release); }
    } results;
    results.resize(count);
    const alnico_status status = function(context, handles.data(), results.data());
    const bool returns_argument = std::ranges::find_first_of(results, handles) != results.end();
    std::erase_if(results, [&](auto* handle) { return std::ranges::count(handles, handle) > 0; });
    if (status != ALNICO_OK) throw StatusError(status, cat("a body failed: ", alnico_last_error()));
    if (returns_argument)
      fail(ErrorKind::value, "a body gave back a borrowed handle; use alnico_tensor_share");
    return to_values(results.data(), count, "results");
  }
};

// Runs the body of a function that gives `count` tensors of a graph, from as many `inputs` or none.
alnico_status build(alnico_graph* graph, alnico_tensor** results, size_t count, Handles inputs,
                    FunctionRef<Values()> body, const char* where = __builtin_FUNCTION()) {
  const auto run = [&] {
    const Results handles(results, count, inputs, count);
    const InGraph scope(graph);
    handles.set(body());
  };
  return guard(run, where);
}

}  // namespace

alnico_status alnico_graph_create(alnico_graph** result) {
  return give(result, [] { return alnico_graph{std::make_shared<Graph>()}; });
}

void alnico_graph_release(alnico_graph* graph) { delete graph; }

alnico_status alnico_placeholder(alnico_graph* graph, const char* name, alnico_dtype dtype,
                                 const int64_t* shape, const char* const* size_names, size_t rank,
                                 alnico_tensor** result) {
  return give(result, [&] {
    Type type{to_dtype(dtype), {}};
    for (int64_t size : need_array(shape, rank, "shape", kMaxRank)) {
      const char* size_name = size_names ? size_names[type.rank()] : nullptr;
      type.shape.push_back(size == ALNICO_UNKNOWN ? Dim::named(size_name ? size_name : "") : size);
    }
    return need(graph, "graph").graph->placeholder(type, name ? name : "");
  });
}

alnico_status alnico_constant(alnico_graph* graph, const alnico_tensor* value,
                              alnico_tensor** result) {
  return give(result,
              [&] { return need(graph, "graph").graph->adopt(need(value, "value").value()); });
}

alnico_status alnico_variable(const char* name, const alnico_tensor* initial,
                              alnico_tensor** result) {
  return give(result, [&] {
    return std::make_shared<Variable>(name ? name : "", need(initial, "initial").read());
  });
}

alnico_status alnico_assign(alnico_graph* graph, const alnico_tensor* variable,
                            const alnico_tensor* value, alnico_tensor** result) {
  return build(graph, result, 1, nullptr, [&]() -> Values {
    const Value target = need(variable, "variable").value();
    if (!target.variable()) fail(ErrorKind::type, "expected a variable, got a ", target.type());
    return {assign(target.variable(), need(value, "value").value())};
  });
}

alnico_status alnico_gradients(const alnico_tensor* output, Handles inputs, size_t count,
                               alnico_tensor** results) {
  return build(nullptr, results, count, inputs, [&] {
    return gradients({need(output, "output").value()}, {Value()},
                     to_values(inputs, count, "inputs"));
  });
}

alnico_status alnico_cond(alnico_graph* graph, const alnico_tensor* condition, alnico_body if_true,
                          alnico_body if_false, void* context, alnico_tensor** results,
                          size_t count) {
  return build(graph, results, count, nullptr, [&] {
    return ops::branch(need(condition, "condition").value(), Callback{if_true, context, count},
                       Callback{if_false, context, count});
  });
}

alnico_status alnico_while(alnico_graph* graph, alnico_body condition, alnico_body body,
                           void* context, Handles state, size_t count, alnico_tensor** results) {
  return build(graph, results, count, state, [&] {
    return ops::loop_while(Callback{condition, context, 1}, Callback{body, context, count},
                           to_values(state, count, "state"));
  });
}

alnico_status alnico_for(alnico_graph* graph, const alnico_tensor* start, const alnico_tensor* stop,
                         alnico_body body, void* context, Handles state, size_t count,
                         alnico_tensor** results) {
  return build(graph, results, count, state, [&] {
    return ops::loop_for(need(start, "start").value(), need(stop, "stop").value(), 1,
                         Callback{body, context, count}, to_values(state, count, "state"));
  });
}
