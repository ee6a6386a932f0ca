// Branches, loops and variables.
#include "ops/control.h"

#include "bindings/arguments.h"
#include "bindings/bodies.h"
#include "core/interrupt.h"

namespace alnico::python {
namespace {

// Outside a trace a loop runs at once. It keeps the GIL, which tracing needs, and heeds Ctrl-C.
py::tuple loop_results(FunctionRef<Values()> loop) {
  const auto check = [] {
    if (PyGILState_Check() && PyErr_CheckSignals() < 0) throw py::error_already_set();
  };
  const InterruptScope scope(check);
  return to_tuple(loop(), wrap);
}

template <bool dynamic>
py::tuple cond(py::handle predicate, py::handle if_true, py::handle if_false) {
  return to_tuple(ops::branch(
                      Arguments().operand(predicate), [&] { return as_body(if_true)({}); },
                      [&] { return as_body(if_false)({}); }, dynamic),
                  wrap);
}

py::tuple dynamic_loop(py::handle body, const py::iterable& initial) {
  return loop_results([&] { return ops::loop_dynamic(as_body(body), to_values(initial)); });
}

py::tuple while_loop(py::handle condition, py::handle body, const py::iterable& initial) {
  return loop_results(
      [&] { return ops::loop_while(as_body(condition), as_body(body), to_values(initial)); });
}

py::tuple for_loop(py::handle start, py::handle stop, py::handle step, py::handle body,
                   const py::iterable& initial) {
  Arguments bounds;
  const Value first = bounds.operand(start), last = bounds.operand(stop),
              stride = bounds.operand(step);
  std::optional<Scope> scope;
  if (bounds.graph()) scope.emplace(*bounds.graph());
  return loop_results(
      [&] { return ops::loop_for(first, last, stride, as_body(body), to_values(initial)); });
}

py::tuple scan(py::handle body, const py::iterable& initial, const py::iterable& sequences,
               bool reverse) {
  return loop_results([&] {
    return ops::loop_over(as_body(body), to_values(initial), to_values(sequences), reverse);
  });
}

py::tuple in_order(const py::iterable& operands, py::handle body) {
  auto* graph = dynamic_cast<Graph*>(current_scope());
  const Values values = to_values(operands);
  if (std::ranges::any_of(values, &Value::is_traced))
    graph = dynamic_cast<Graph*>(&builder_for(values));
  if (!graph) return py::tuple(body());
  py::tuple given;
  Values before;
  const Values after = graph->in_order([&] {
    const OpenGraph open(graph);
    return before = to_values(given = py::tuple(body()));
  });
  // A result that gained no dependency stays the view that it was.
  py::list results;
  for (int i = 0; i < after.size(); ++i) {
    const bool is_same =
        !after[i].is_traced() || (before[i].is_traced() && before[i].id() == after[i].id());
    results.append(is_same ? py::object(given[i]) : wrap(after[i]));
  }
  return py::tuple(results);
}

const std::shared_ptr<Variable>& variable_of(py::handle object) {
  const Value& value = value_of(object);
  if (!value.variable()) fail(ErrorKind::type, "expected a variable, got a plain tensor");
  return value.variable();
}

Variables variables_of(const py::iterable& objects) {
  Variables variables;
  for (py::handle object : objects) variables.push_back(variable_of(object));
  return variables;
}

void write_together(const Variables& variables, std::vector<Tensor> values) {
  std::vector<int> all;
  for (const auto& variable : variables) {
    Tensor& value = values.at(all.size());
    variable->require_fit(Value(value).type());
    value = value.clone();
    all.push_back(static_cast<int>(all.size()));
  }
  Transaction(variables, all).commit(values);
}

void bind_variable(py::module_& module) {
  module.def("new_variable", [](py::handle type, py::handle initial, std::string name) {
    const Value value = Arguments().operand(initial);
    const Tensor tensor = concrete(cast(value, value.dtype()), "start a variable from it");
    return wrap_as(type, std::make_shared<Variable>(std::move(name), tensor));
  });
  module.def("variable_name", [](py::handle x) { return variable_of(x)->name; });
  module.def("rename_variable",
             [](py::handle x, std::string name) { variable_of(x)->name = name; });
  module.def("set_home",
             [](py::handle x, std::shared_ptr<Graph> home) { variable_of(x)->home = home; });
  module.def("assign", [](py::handle x, py::handle source) {
    const auto variable = variable_of(x);
    Arguments arguments;
    const Value value = arguments.operand(source);
    return wrap(arguments.run([&] { return assign(variable, value); }));
  });
  // These take effect at one moment, so that no run comes between two variables.
  module.def("read_variables", [](const py::iterable& objects) {
    return to_tuple(Transaction(variables_of(objects)).values(), wrap);
  });
  module.def("write_variables", [](const py::iterable& objects, const py::iterable& sources) {
    std::vector<Tensor> values;
    for (py::handle source : sources) values.push_back(concrete(value_of(source), "store it"));
    write_together(variables_of(objects), values);
  });
  set_blocking_wrapper([](FunctionRef<void()> wait) {
    std::optional<WithoutGil> release;
    if (Py_IsInitialized() && PyGILState_Check()) release.emplace();
    wait();
  });
}

}  // namespace

void bind_control(py::module_& module) {
  module.def("cond", cond<false>);
  module.def("dynamic_cond", cond<true>);
  module.def("dynamic_loop", dynamic_loop);
  module.def("while_loop", while_loop);
  module.def("for_loop", for_loop);
  module.def("scan", scan);
  module.def("in_order", in_order);
  module.def("untraced", [](py::handle body) {
    const OpenGraph none(nullptr);
    return body();
  });
  bind_variable(module);
}

}  // namespace alnico::python
