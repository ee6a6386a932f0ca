// Compiling, loading and running executables. The Python class of the same name wraps this one.
#include <pybind11/stl.h>

#include "bindings/arguments.h"
#include "bindings/exchange.h"
#include "bindings/interrupt.h"
#include "bindings/jobs.h"
#include "bindings/tensor.h"
#include "core/device_memory.h"
#include "runtime/dry_run.h"
#include "runtime/model_file.h"
#include "runtime/package.h"

namespace alnico::python {
namespace {

using Names = std::vector<std::string>;
using Targets = std::optional<py::sequence>;

CompileOptions make_options(std::string_view device, int level, std::string_view profile,
                            std::string_view precision, int threads, bool verbose) {
  return validated({parse_device(device), level, is_efficiency(profile), verbose,
                    parse_precision(precision), threads});
}

// The arguments of `make_options`.
py::tuple describe(const CompileOptions& options) {
  return py::make_tuple(to_string(options.device), options.optimization_level,
                        options.efficiency ? "efficiency" : "performance",
                        to_string(options.precision), options.threads, options.verbose);
}

std::shared_ptr<Executable> compile(const Function& function, const Names& names,
                                    const CompileOptions& options) {
  return interruptibly([&] { return std::make_shared<Executable>(function, options, names); });
}

py::object compile_async(const Function& function, const Names& names,
                         const CompileOptions& options, py::handle listener) {
  const auto made = std::make_shared<std::shared_ptr<Executable>>();
  return start_job(
      listener, nullptr,
      [=] {
        *made = std::make_shared<Executable>(function, options, names);
        plan_ahead(**made);
      },
      [=] { return py::cast(*made); });
}

// An unknown size is its name or formula, or None if it has neither.
py::tuple describe(const Type& type) {
  const auto size = [](const Dim& dim) -> py::object {
    if (dim.known()) return py::int_(dim.value());
    return dim.is_symbol() ? py::cast(dim.name()) : py::str(to_string(dim));
  };
  return py::make_tuple(to_tuple(type.shape, size), to_python(type.dtype));
}

py::tuple describe_all(const std::vector<Type>& types) {
  return to_tuple(types, [](const Type& type) { return describe(type); });
}

py::tuple describe(const std::vector<Port>& ports) {
  return to_tuple(ports,
                  [](const Port& port) { return py::make_tuple(port.name, describe(port.type)); });
}

py::tuple describe(const Report& report) {
  const auto step = [](const StepReport& s) {
    return py::make_tuple(s.name, to_string(s.device), describe_all(s.inputs),
                          describe_all(s.results), s.flops, s.seconds, s.note);
  };
  return py::make_tuple(to_tuple(report.steps, step), report.arena_bytes, report.complete);
}

// The arguments of a call, in the order of the executable's inputs.
Values arrange(const Executable& executable, const py::tuple& positional, const py::dict& named) {
  const std::vector<Port>& ports = executable.inputs();
  if (positional.size() > ports.size()) {
    fail(ErrorKind::type, "expected ", ports.size(), " inputs, got ", positional.size());
  }
  Values values(ports.size());
  const auto set = [&](size_t index, py::handle object) {
    const Port& port = ports[index];
    try {
      if (values[index]) fail(ErrorKind::type, "given twice");
      Arguments arguments;
      Value& value = values[index] = arguments.operand(object);
      if (!value.is_literal()) return;
      value = arguments.run(
          [&] { return cast(value, promote_literal(port.type.dtype, value.dtype())); });
    } catch (Error& error) {
      error.add_context(cat("input '", port.name, "'"));
      throw;
    }
  };
  for (size_t i = 0; i < positional.size(); ++i) set(i, positional[i]);
  for (const auto [name, object] : named)
    set(executable.input_index(name.cast<std::string>()), object);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!values[i])
      fail(ErrorKind::type, "missing input '", ports[i].name, "' of type ", ports[i].type);
  }
  return values;
}

std::optional<Tensors> to_targets(const Targets& objects) {
  if (!objects) return {};
  Tensors targets;
  for (py::object object : *objects) targets.push_back(as_target(object));
  return targets;
}

Values run(const Executable& executable, const Values& inputs,
           const std::optional<Tensors>& targets) {
  if (!targets) return executable.call(inputs);
  executable.call_into(inputs, *targets);
  return {targets->begin(), targets->end()};
}

bool assigns(const Executable& executable) { return !executable.function().assigned.empty(); }

py::tuple call(const Executable& executable, const py::tuple& positional, const py::dict& named,
               const Targets& out) {
  const Values inputs = arrange(executable, positional, named);
  const auto targets = to_targets(out);
  const auto body = [&] { return run(executable, inputs, targets); };
  // Graphs are built with the GIL.
  const bool may_inline =
      std::ranges::any_of(inputs, &Value::is_traced) ||
      (current_scope() && (!executable.variables().empty() ||
                           std::ranges::any_of(inputs, [](auto& x) { return !x.tensor(); })));
  return to_tuple(may_inline ? body() : interruptibly(body, assigns(executable)), wrap);
}

py::object call_async(std::shared_ptr<Executable> executable, const py::tuple& positional,
                      const py::dict& named, const Targets& out, bool borrow, py::handle listener) {
  Values inputs = arrange(*executable, positional, named);
  for (Value& input : inputs) input = for_later(input, borrow);
  const auto results = std::make_shared<Values>();
  return start_job(
      listener, executable.get(),
      [=, targets = to_targets(out)] {
        run_on_own_stream(executable->options().device,
                          [&] { *results = run(*executable, inputs, targets); });
      },
      [=] { return to_tuple(*results, wrap); });
}

void write_variable(const Executable& executable, size_t index, py::handle object) {
  Variable& variable = *executable.function().variables.at(index);
  const Scope now(eager_builder());
  Value value = Arguments().operand(object);
  if (value.is_literal())
    value = cast(value, promote_literal(variable.type().dtype, value.dtype()));
  variable.write(concrete(value, "store it"));
}

py::tuple profile(const Executable& executable, const py::tuple& positional, const py::dict& named,
                  int repeats) {
  Tensors inputs;
  for (const Value& input : arrange(executable, positional, named))
    inputs.push_back(concrete(input, "profile with it"));
  return describe(interruptibly([&] { return executable.profile(inputs, repeats); }));
}

std::vector<Shape> to_shapes(const py::iterable& objects) {
  std::vector<Shape> shapes;
  for (py::handle object : objects) shapes.push_back(to_shape(Arguments().sizes(object)));
  return shapes;
}

}  // namespace

void bind_executable(py::module_& module) {
  module.def("dry_run_on_cuda", [](const Executable& executable, int architecture) {
    return describe(dry_run_on_cuda(executable, architecture));
  });
  py::class_<CompileOptions>(module, "Options").def(py::init(&make_options));
  py::class_<Executable, std::shared_ptr<Executable>>(module, "Executable", without_constructor())
      .def("inputs", [](const Executable& self) { return describe(self.inputs()); })
      .def("outputs", [](const Executable& self) { return describe(self.outputs()); })
      .def("variables", [](const Executable& self) { return describe(self.variables()); })
      .def("options", [](const Executable& self) { return describe(self.options()); })
      .def("metadata", &Executable::metadata)
      .def("read_variable",
           [](const Executable& self, size_t index) {
             return wrap(self.function().variables.at(index)->read());
           })
      .def("write_variable", write_variable)
      .def("call", call)
      .def("call_async", call_async)
      .def("profile", profile)
      .def("specialize",
           [](const Executable& self, const py::iterable& objects) {
             const std::vector<Shape> shapes = to_shapes(objects);
             return describe_all(without_gil([&] { return self.specialize(shapes); }));
           })
      .def("explain",
           [](const Executable& self, const py::iterable& objects) {
             const std::vector<Shape> shapes = to_shapes(objects);
             return describe(without_gil([&] { return self.explain(shapes); }));
           })
      .def("save",
           [](const Executable& self, const std::string& path, bool freeze, bool zero_variables,
              const Metadata& metadata) {
             SavedState state = SavedState::values;
             if (freeze) state = SavedState::frozen;
             if (zero_variables) state = SavedState::zeros;
             run_interruptibly([&] { save_file(path, self, state, metadata); });
           })
      .def("export_package",
           [](const Executable& self, const py::iterable& objects, const std::string& path,
              std::string platform, std::string version, bool append) {
             const std::vector<Shape> shapes = to_shapes(objects);
             run_interruptibly(
                 [&] { export_package(self, shapes, path, {platform, version, append}); });
           })
      .def("to_bytes", [](const Executable& self, const Metadata& metadata) {
        return py::bytes(interruptibly(
            [&] { return format_safetensors(encode(self, SavedState::values, metadata)); }));
      });
  module.def("compile", compile);
  module.def("compile_async", compile_async);
  module.def("load", [](const std::string& path, const CompileOptions& options, bool map) {
    return interruptibly([&] { return load_file(path, options, map); });
  });
  module.def("load_package", [](const std::string& path, const py::iterable& specs,
                                const CompileOptions& options) {
    std::vector<Type> types;
    for (py::handle spec : specs)
      types.push_back({to_dtype(spec.attr("dtype")), Arguments().sizes(spec.attr("shape"))});
    return interruptibly([&] { return load_package(path, types, options); });
  });
  module.def("load_bytes", [](std::string_view bytes, const CompileOptions& options) {
    return interruptibly([&] { return load_bytes(bytes, options); });
  });
}

}  // namespace alnico::python
