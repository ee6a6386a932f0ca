// The module `alnico._core`: errors, process-wide settings, and the other parts.
#include <pybind11/stl.h>

#include <cstring>

#include "bindings/bindings.h"
#include "core/numeric_errors.h"
#include "core/threads.h"
#include "runtime/devices.h"
#include "runtime/executable.h"

namespace alnico::python {
namespace {

PyObject* exception_type(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::value: return PyExc_ValueError;
    case ErrorKind::type: return PyExc_TypeError;
    case ErrorKind::index: return PyExc_IndexError;
    case ErrorKind::overflow: return PyExc_OverflowError;
    case ErrorKind::memory: return PyExc_MemoryError;
    case ErrorKind::io: return PyExc_OSError;
    case ErrorKind::unsupported: return PyExc_NotImplementedError;
    case ErrorKind::runtime: break;
  }
  return PyExc_RuntimeError;
}

void set_python_error(py::handle type, const Error& error) {
  // A message may quote a name from a file, which need not be UTF-8.
  const char* text = error.what();
  py::set_error(type, checked(PyUnicode_DecodeUTF8(text, std::strlen(text), "backslashreplace")));
}

void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const LinAlgError& error) {
    set_python_error(py::module_::import("numpy.linalg").attr("LinAlgError"), error);
  } catch (const FloatingPointError& error) {
    set_python_error(PyExc_FloatingPointError, error);
  } catch (const Error& error) {
    set_python_error(exception_type(error.kind()), error);
  }
}

void bind_settings(py::module_& module) {
  module.def("set_thread_count", set_thread_count);
  module.def("thread_count", thread_count);
  module.def("set_cache_limit", limit_caches);
  module.def("trim_cache", trim_devices);
  module.def("cpu_instruction_set", cpu_instruction_set);
  module.def("cpu_instruction_sets", cpu_instruction_sets);
  module.def("devices", [] {
    return to_tuple(usable_devices(), [](Device device) { return to_string(device); });
  });
  module.def("require_device",
             [](py::handle name) { backend_for(parse_device(py::str(name).cast<std::string>())); });
  module.def("set_package_folders", set_package_folders);
  module.attr("MAX_RANK") = kMaxRank;
  module.attr("VERSION") = ALNICO_VERSION;
}

}  // namespace

PYBIND11_MODULE(_core, module) {
  py::register_local_exception_translator(translate);
  bind_dtype(module);
  bind_size(module);
  bind_tensor(module);
  bind_exchange(module);
  bind_host_calls(module);
  bind_apply(module);
  bind_graph(module);
  bind_control(module);
  bind_transforms(module);
  bind_preview(module);
  bind_safetensors(module);
  bind_formats(module);
  bind_executable(module);
  bind_outline(module);
  bind_jit(module);
  bind_jobs(module);
  bind_settings(module);
}

}  // namespace alnico::python
