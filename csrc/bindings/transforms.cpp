// Derivatives, batching, and the calls that have gradients of their own.
#include "bindings/bodies.h"
#include "passes/batch.h"
#include "passes/calls.h"
#include "passes/differentiate.h"
#include "passes/linearize.h"
#include "passes/nan_checks.h"
#include "passes/tangents.h"

namespace alnico::python {
namespace {

// Python holds the graph of a linear map without looking into it.
struct Pullback {
  GraphPtr graph;
};

void bind_derivatives(py::module_& module) {
  using List = const py::iterable&;
  module.def("gradients", [](List outputs, List cotangents, List wrt) {
    return to_tuple(gradients(to_values(outputs), to_values(cotangents), to_values(wrt)), wrap);
  });
  module.def("reached_gradients", [](py::handle loss, List wrt) {
    const Values found = reached_gradients({value_of(loss)}, {Value()}, to_values(wrt));
    return to_tuple(found, [](const Value& x) { return x ? wrap(x) : py::none(); });
  });
  module.def("tangents", [](List outputs, List wrt, List seeds) {
    return to_tuple(tangents(to_values(outputs), to_values(wrt), to_values(seeds)), wrap);
  });
  py::class_<Pullback>(module, "Pullback", without_constructor());
  module.def("pullback_of", [](List outputs, List wrt) {
    const LinearMap map = pullback_of(to_values(outputs), to_values(wrt));
    return py::make_tuple(Pullback{map.graph}, to_tuple(map.residuals, wrap));
  });
  module.def("apply_pullback", [](const Pullback& map, List cotangents, List residuals) {
    return to_tuple(apply_pullback(*map.graph, to_values(cotangents), to_values(residuals)), wrap);
  });
  module.def("forward_jacobians", [](List outputs, py::handle source) {
    return to_tuple(forward_jacobians(to_values(outputs), value_of(source)), wrap);
  });
  module.def("reverse_jacobians", [](py::handle output, List sources) {
    return to_tuple(reverse_jacobians(value_of(output), to_values(sources)), wrap);
  });
}

py::tuple call_vmap(py::handle body, const py::iterable& operands, py::handle size) {
  return to_tuple(map_over(as_body(body), to_values(operands), Arguments().size(size)), wrap);
}

py::tuple call_checkpoint(py::handle body) {
  return to_tuple(checkpointed([&] { return as_body(body)({}); }), wrap);
}

// `forward` gives its values, and how many of them are results.
py::tuple call_custom_vjp(const py::iterable& arguments, py::handle forward, py::handle backward) {
  const auto traced = [&](const Values& inputs) {
    const py::tuple given = call_in_scope(forward, inputs);
    return Forward{to_values(py::object(given[0])), given[1].cast<int>()};
  };
  return to_tuple(with_custom_vjp(to_values(arguments), traced, as_body(backward)), wrap);
}

}  // namespace

void bind_transforms(py::module_& module) {
  bind_derivatives(module);
  module.def("vmap", call_vmap);
  module.def("checkpoint", call_checkpoint);
  module.def("custom_vjp", call_custom_vjp);
  module.def("set_nan_checks", set_nan_checks);
}

}  // namespace alnico::python
