// Unknown sizes as Python objects. Known ones are plain ints.
#include <pybind11/stl.h>

#include "bindings/arguments.h"

namespace alnico::python {
namespace {

using SizeRule = Dim (*)(const Dim&, const Dim&);

bool is_size(py::handle object) {
  return py::isinstance<Size>(object) || (PyIndex_Check(object.ptr()) && !is_array(object));
}

py::object combine(SizeRule rule, py::handle a, py::handle b) {
  Arguments arguments;
  const Dim first = arguments.size(a), second = arguments.size(b);
  return to_python(rule(first, second), arguments.graph());
}

// With anything but another size, a size acts as a number, and the result is a traced tensor.
void define_operator(py::class_<Size>& type, std::string_view name, std::string_view op,
                     SizeRule rule = nullptr) {
  const auto apply = [op, rule](py::handle a, py::handle b) {
    return rule && is_size(a) && is_size(b) ? combine(rule, a, b)
                                            : apply_operator(find_op(op), a, b);
  };
  type.def(cat("__", name, "__").c_str(), apply);
  type.def(cat("__r", name, "__").c_str(),
           [apply](py::handle a, py::handle b) { return apply(b, a); });
}

[[noreturn]] void fail_unknown_size(const Dim& dim) {
  fail(ErrorKind::type, "the size ", dim, " is unknown until the graph runs, so Python cannot ",
       "use its value; pass it to alnico's functions, or branch with al.cond or al.where");
}

// Whether a < b + slack, which must hold or fail for every value of the unknown sizes.
py::object is_below(py::handle a, py::handle b, int slack) {
  if (!is_size(a) || !is_size(b)) return not_implemented();
  Arguments arguments;
  const Dim gap = arguments.size(b) + slack - arguments.size(a);
  if (!surely_less(0, gap) && !surely_less(gap, 1)) {
    fail_unknown_size((py::isinstance<Size>(a) ? a : b).cast<const Size&>().dim);
  }
  return py::bool_(surely_less(0, gap));
}

bool same_size(py::handle a, py::handle b) {
  Arguments arguments;
  return is_size(a) && is_size(b) && arguments.size(a) == arguments.size(b);
}

}  // namespace

py::object to_python(const Dim& dim, const std::shared_ptr<Graph>& graph) {
  return dim.known() ? py::int_(dim.value()) : py::cast(Size{dim, graph});
}

void bind_size(py::module_& module) {
  py::class_<Size> type(module, "Size", py::is_final(), without_constructor(),
                        "A size that is unknown until the graph runs. It works in arithmetic and\n"
                        "wherever a size or a number is expected.");
  type.attr("__module__") = "alnico";
  define_operator(type, "add", "add", operator+);
  define_operator(type, "sub", "subtract", operator-);
  define_operator(type, "mul", "multiply", operator*);
  define_operator(type, "floordiv", "floor_divide", floor_div);
  define_operator(type, "mod", "remainder", operator%);
  define_operator(type, "truediv", "divide");
  define_operator(type, "pow", "pow");
  for (const char* name : {"__index__", "__float__"}) {
    type.def(name, [](const Size& self) { fail_unknown_size(self.dim); });
  }
  type.def("__neg__", [](const Size& self) { return to_python(0 - self.dim, self.graph); })
      .def("__bool__",
           [](const Size& self) {
             if (!surely_differ(self.dim, 0)) fail_unknown_size(self.dim);
             return true;
           })
      .def("__lt__", [](py::handle a, py::handle b) { return is_below(a, b, 0); })
      .def("__le__", [](py::handle a, py::handle b) { return is_below(a, b, 1); })
      .def("__gt__", [](py::handle a, py::handle b) { return is_below(b, a, 0); })
      .def("__ge__", [](py::handle a, py::handle b) { return is_below(b, a, 1); })
      .def("__eq__",
           [](py::handle a, py::handle b) {
             return is_size(b) ? py::bool_(same_size(a, b)) : not_implemented();
           })
      .def("__hash__", [](const Size& self) { return self.dim.hash(); })
      .def("__repr__", [](const Size& self) { return to_string(self.dim); })
      .def_property_readonly(
          "name", [](const Size& self) { return self.dim.name(); },
          "The name that a placeholder gave this size, if any.");

  module.def("size_at", [](py::handle object, int64_t value) {
    const Dim size = Arguments().size(object);
    Bindings all;
    size.for_each_symbol([&](const Dim& symbol) { all.bind(symbol, value); });
    return all.substitute(size).value();
  });
  module.def("same_size", same_size);
  module.def("size_min", [](py::handle a, py::handle b) { return combine(min, a, b); });
  module.def("size_max", [](py::handle a, py::handle b) { return combine(max, a, b); });
  module.def("size_broadcast", [](py::handle a, py::handle b) { return combine(broadcast, a, b); });
  module.def("broadcast_shapes", [](py::handle a, py::handle b) {
    Arguments arguments;
    const Dims first = arguments.sizes(a), second = arguments.sizes(b);
    return to_tuple(broadcast_shapes(first, second),
                    [&](const Dim& dim) { return to_python(dim, arguments.graph()); });
  });
}

}  // namespace alnico::python
