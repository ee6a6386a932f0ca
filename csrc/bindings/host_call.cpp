// Python functions that graphs call.
#include "ops/host_call.h"

#include "bindings/arguments.h"
#include "bindings/tensor.h"
#include "ir/builder.h"

namespace alnico::python {

void bind_host_calls(py::module_& module) {
  module.def("add_host_function", [](py::function given) {
    return ops::add_host_function([function = given.release()](std::span<const Tensor> tensors) {
      const py::gil_scoped_acquire gil;
      function(*to_tuple(tensors, [](const Tensor& tensor) { return wrap(tensor); }));
    });
  });
  module.def("host_call", [](int64_t function, bool takes_cuda, const py::args& operands) {
    Arguments arguments;
    Call call{&ops::host_call, {}, {{"function", function}, {"takes_cuda", takes_cuda}}};
    for (py::handle operand : operands) call.inputs.push_back(arguments.operand(operand));
    return to_tuple(arguments.run([&] { return emit(std::move(call)); }),
                    [](const Value& result) { return wrap(result); });
  });
}

}  // namespace alnico::python
