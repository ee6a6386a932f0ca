// Weight files.
#include "core/safetensors.h"

#include <pybind11/stl.h>

#include "bindings/tensor.h"

namespace alnico::python {

void bind_safetensors(py::module_& module) {
  module.def("load_safetensors", [](const std::string& path) {
    Safetensors contents;
    {
      const WithoutGil release;
      contents = load_safetensors(path);
    }
    py::dict tensors;
    for (const auto& [name, tensor] : contents.tensors) tensors[py::str(name)] = wrap(tensor);
    return py::make_tuple(tensors, contents.metadata);
  });
  module.def("save_safetensors", [](const std::string& path, const py::dict& tensors,
                                    std::map<std::string, std::string> metadata) {
    Safetensors contents{{}, std::move(metadata)};
    for (const auto& [name, tensor] : tensors) {
      contents.tensors[py::str(name)] = concrete(value_of(tensor), "save it");
    }
    const WithoutGil release;
    save_safetensors(path, contents);
  });
}

}  // namespace alnico::python
