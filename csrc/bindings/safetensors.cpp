// Weight files, and replacing any file atomically.
#include "core/safetensors.h"

#include <pybind11/stl.h>

#include "bindings/tensor.h"
#include "core/os/file.h"

namespace alnico::python {

void bind_safetensors(py::module_& module) {
  module.def("load_safetensors", [](const std::string& path, bool map,
                                    const std::optional<std::set<std::string>>& names) {
    Safetensors contents;
    {
      const WithoutGil release;
      contents = load_safetensors(path, map, names ? &*names : nullptr);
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
  // Calls `produce` with a function that appends bytes, and then commits the file.
  module.def("write_atomically", [](const std::string& path, py::handle produce) {
    const auto file = std::make_shared<AtomicFile>(path);
    produce(py::cpp_function([borrowed = std::weak_ptr(file)](std::string_view bytes) {
      if (const auto open = borrowed.lock()) open->write(bytes.data(), bytes.size());
    }));
    file->commit();
  });
}

}  // namespace alnico::python
