// Python functions of lists of tensors, as the bodies of nodes.
#pragma once

#include "bindings/arguments.h"
#include "bindings/tensor.h"

namespace alnico::python {

// None gives a null value.
inline Values to_values(const py::iterable& objects) {
  Values values;
  for (py::handle object : objects) {
    Arguments arguments;
    const Value value = object.is_none() ? Value() : arguments.operand(object);
    const bool is_size = value && value.is_literal() && !value.tensor();
    values.push_back(is_size ? arguments.run([&] { return cast(value, DType::int64); }) : value);
  }
  return values;
}

// Calls a function inside the graph that is being written.
inline py::object call_in_scope(py::handle function, const Values& arguments) {
  const OpenGraph open(dynamic_cast<Graph*>(current_scope()));
  return function(*to_tuple(arguments, wrap));
}

inline auto as_body(py::handle function) {
  return
      [function](const Values& arguments) { return to_values(call_in_scope(function, arguments)); };
}

}  // namespace alnico::python
