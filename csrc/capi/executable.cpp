// Options, and compiling, saving, loading, describing and running executables.
#include "capi/handles.h"
#include "runtime/model_file.h"

using namespace alnico;
using namespace alnico::capi;

namespace {

const Executable& need_executable(const alnico_executable* handle) {
  return *need(handle, "executable").executable;
}

alnico_options chosen(const alnico_options* options) {
  return options ? *options : alnico_options();
}

// Makes a change to the options, if they are valid with it.
alnico_status change(alnico_options* options, FunctionRef<void(CompileOptions&)> edit,
                     const char* where = __builtin_FUNCTION()) {
  const auto run = [&] {
    CompileOptions changed = need(options, "options").compile;
    edit(changed);
    options->compile = validated(changed);
  };
  return guard(run, where);
}

void require_index(size_t index, size_t count) {
  if (index >= count)
    fail(ErrorKind::index, "index ", index, " is out of range for ", count, " items");
}

const Port& port_at(const std::vector<Port>& ports, size_t index) {
  require_index(index, ports.size());
  return ports[index];
}

void describe_port(const Port& port, const char** name, alnico_spec* spec) {
  if (spec) *spec = to_spec(port.type);
  if (name) *name = port.name.c_str();
}

// The tensors of handles that all hold their elements in place, without allocating.
bool find_direct(Handles handles, size_t count, TensorRefs& tensors) {
  if (!handles) return count == 0;
  for (size_t i = 0; i < count; ++i) {
    if (!handles[i] || !tensors.emplace_back(handles[i]->direct())) return false;
  }
  return true;
}

}  // namespace

std::function<alnico_executable()> capi::plan_compile(alnico_graph* graph, Handles inputs,
                                                      size_t input_count, Handles outputs,
                                                      const char* const* output_names,
                                                      size_t output_count,
                                                      const alnico_options* options) {
  const Function function =
      extract(*need(graph, "graph").graph, to_values(inputs, input_count, "inputs"),
              to_values(outputs, output_count, "outputs"));
  std::vector<std::string> names;
  for (const char* name : std::span(output_names, output_names ? output_count : 0))
    names.push_back(name ? name : "");
  return [=, settings = chosen(options).compile] {
    return alnico_executable{std::make_shared<Executable>(function, settings, names)};
  };
}

void capi::run_into(const Executable& executable, const Values& inputs,
                    std::span<alnico_tensor> outputs) {
  Tensors targets;
  for (const alnico_tensor& output : outputs) {
    const Tensor* own = output.direct();
    targets.push_back(own ? *own : Tensor::empty(output.type().dtype, output.read().shape()));
  }
  executable.call_into(inputs, targets);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].direct()) outputs[i].write(targets[i]);
  }
}

alnico_status alnico_options_create(alnico_options** result) {
  return give(result, [] { return alnico_options(); });
}

alnico_status alnico_options_set_device(alnico_options* options, const char* device) {
  return change(options, [&](auto& self) { self.device = usable_device(device); });
}

alnico_status alnico_options_set_threads(alnico_options* options, int count) {
  return change(options, [&](auto& self) { self.threads = count; });
}

alnico_status alnico_options_set_precision(alnico_options* options, const char* precision) {
  return change(options, [&](auto& self) {
    self.precision = parse_precision(need_text(precision, "precision"));
  });
}

alnico_status alnico_options_set_optimization_level(alnico_options* options, int level) {
  return change(options, [&](auto& self) { self.optimization_level = level; });
}

alnico_status alnico_options_set_profile(alnico_options* options, const char* profile) {
  return change(
      options, [&](auto& self) { self.efficiency = is_efficiency(need_text(profile, "profile")); });
}

alnico_status alnico_options_set_verbose(alnico_options* options, bool verbose) {
  return change(options, [&](auto& self) { self.verbose = verbose; });
}

alnico_status alnico_options_set_mmap(alnico_options* options, bool mmap) {
  return guard([&] { need(options, "options").mmap = mmap; });
}

void alnico_options_release(alnico_options* options) { delete options; }

alnico_status alnico_compile(alnico_graph* graph, Handles inputs, size_t input_count,
                             Handles outputs, const char* const* output_names, size_t output_count,
                             const alnico_options* options, alnico_executable** result) {
  return give(result, [&] {
    return plan_compile(graph, inputs, input_count, outputs, output_names, output_count, options)();
  });
}

alnico_status alnico_save(const alnico_executable* executable, const char* path, bool freeze) {
  return guard([&] {
    const Executable& self = need_executable(executable);
    save_file(&need(path, "path"), self, freeze ? SavedState::frozen : SavedState::values,
              self.metadata());
  });
}

alnico_status alnico_load(const char* path, const alnico_options* options,
                          alnico_executable** result) {
  return give(result, [&] {
    return alnico_executable{
        load_file(&need(path, "path"), chosen(options).compile, chosen(options).mmap)};
  });
}

alnico_status alnico_load_memory(const void* data, size_t bytes, const alnico_options* options,
                                 alnico_executable** result) {
  return give(result, [&] {
    const auto memory = need_array(static_cast<const char*>(data), bytes, "data", PTRDIFF_MAX);
    return alnico_executable{load_bytes({memory.data(), memory.size()}, chosen(options).compile)};
  });
}

void alnico_executable_release(alnico_executable* executable) { delete executable; }

size_t alnico_input_count(const alnico_executable* executable) {
  return guard_or<size_t>(0, [&] { return need_executable(executable).inputs().size(); });
}

size_t alnico_output_count(const alnico_executable* executable) {
  return guard_or<size_t>(0, [&] { return need_executable(executable).outputs().size(); });
}

size_t alnico_variable_count(const alnico_executable* executable) {
  return guard_or<size_t>(0, [&] { return need_executable(executable).variables().size(); });
}

alnico_status alnico_input(const alnico_executable* executable, size_t index, const char** name,
                           alnico_spec* spec) {
  return guard(
      [&] { describe_port(port_at(need_executable(executable).inputs(), index), name, spec); });
}

alnico_status alnico_output(const alnico_executable* executable, size_t index, const char** name,
                            alnico_spec* spec) {
  return guard(
      [&] { describe_port(port_at(need_executable(executable).outputs(), index), name, spec); });
}

alnico_status alnico_variable_at(const alnico_executable* executable, size_t index,
                                 const char** name, alnico_tensor** result) {
  return give(result, [&] {
    describe_port(port_at(need_executable(executable).variables(), index), name, nullptr);
    return executable->executable->function().variables[index];
  });
}

size_t alnico_metadata_count(const alnico_executable* executable) {
  return guard_or<size_t>(0, [&] { return need_executable(executable).metadata().size(); });
}

alnico_status alnico_metadata_key(const alnico_executable* executable, size_t index,
                                  const char** key) {
  return guard([&] {
    const Metadata& metadata = need_executable(executable).metadata();
    require_index(index, metadata.size());
    need(key, "key") = std::next(metadata.begin(), index)->first.c_str();
  });
}

alnico_status alnico_metadata(const alnico_executable* executable, const char* key,
                              const char** value, size_t* bytes) {
  return guard([&] {
    const Metadata& metadata = need_executable(executable).metadata();
    const auto found = metadata.find(need_text(key, "key"));
    if (found == metadata.end()) fail(ErrorKind::value, "the metadata have no key '", key, "'");
    need(value, "value") = found->second.c_str();
    if (bytes) *bytes = found->second.size();
  });
}

alnico_status alnico_specialize(const alnico_executable* executable, const alnico_spec* inputs,
                                size_t input_count, alnico_spec* outputs, size_t output_count) {
  return guard([&] {
    const std::vector<Shape> shapes = to_shapes(inputs, input_count);
    const std::vector<Type> types = need_executable(executable).specialize(shapes);
    require_room(types.size(), output_count);
    std::ranges::transform(types, need_array(outputs, output_count, "outputs").begin(), to_spec);
  });
}

alnico_status alnico_run(const alnico_executable* executable, Handles inputs, size_t input_count,
                         alnico_tensor** outputs, size_t output_count) {
  return guard([&] {
    const Results results(outputs, output_count, inputs, input_count);
    const Executable& self = need_executable(executable);
    require_room(self.outputs().size(), output_count);  // Before any variable changes.
    results.set(self.call(to_values(inputs, input_count, "inputs")));
  });
}

alnico_status alnico_run_into(const alnico_executable* executable, Handles inputs,
                              size_t input_count, Handles outputs, size_t output_count) {
  return guard([&] {
    const Executable& self = need_executable(executable);
    require_room(self.outputs().size(), output_count);
    TensorRefs sources, targets;
    if (input_count == self.inputs().size() && find_direct(inputs, input_count, sources) &&
        find_direct(outputs, output_count, targets)) {
      return self.run_into(sources, targets);
    }
    std::vector<alnico_tensor> handles = copy_handles(outputs, output_count, "outputs");
    run_into(self, to_values(inputs, input_count, "inputs"), handles);
  });
}
