#include "runtime/package.h"

#include "core/os/file.h"
#include "passes/passes.h"
#include "runtime/devices.h"
#include "runtime/model_file.h"

namespace alnico {
namespace {

// A shell completes the name of a folder with a slash.
std::string folder_name(const std::string& path) {
  return path.substr(0, path.find_last_not_of('/') + 1);
}

GraphPtr with_shapes(const Executable& executable, std::span<const Shape> shapes) {
  const Function function = executable.original();
  if (!function.assigned.empty())
    fail(ErrorKind::unsupported, "the executable assigns variables, and a package has no state");
  const std::vector<Port>& ports = executable.inputs();
  if (shapes.size() != ports.size())
    fail(ErrorKind::type, "expected ", ports.size(), " shapes, got ", shapes.size());
  std::vector<Tensor> values = Transaction(function.variables).values();
  for (Tensor& value : values) value = to_host(value);
  const Executable frozen({with_constants(function, values)},
                          {.device = {}, .optimization_level = 0});

  const auto graph = std::make_shared<Graph>();
  const Scope inside(*graph);
  Values inputs;
  for (const auto& [name, type] : ports) {
    inputs.push_back(graph->placeholder({type.dtype, to_dims(shapes[inputs.size()])}, name));
    graph->inputs.push_back(inputs.back().id());
  }
  for (const Value& output : frozen.call(inputs))
    graph->outputs.push_back(graph->adopt(output).id());
  return graph;
}

void require_one_program(const Graph& graph, const Backend& backend,
                         const CompileOptions& options) {
  const std::vector<int> uses = graph.use_counts();
  for (const Node& node : graph.nodes()) {
    if (!is_live(node, uses) || !interrupts_program(graph, node, backend, options)) continue;
    fail(ErrorKind::unsupported, "a package cannot hold '", node.op->name,
         "': ", node.is_control() ? "the host has to drive it" : why_foreign(graph, node, backend));
  }
}

}  // namespace

bool is_package(const std::string& path) {
  const std::string extension = extension_of(folder_name(path));
  return extension == ".mpsgraphpackage" || extension == ".mlpackage";
}

void export_package(const Executable& executable, std::span<const Shape> shapes,
                    const std::string& path, const metal::Deployment& deployment) try {
  const Backend& backend = backend_for(metal::kDevice);
  CompileOptions options = executable.options();
  options.device = metal::kDevice;
  metal::Packaged contents = {optimize(with_shapes(executable, shapes), backend, options), {}};
  require_one_program(*contents.graph, backend, options);  // Before any size is left to data.
  contents.graph = specialize(*contents.graph, {}, backend, options);
  require_one_program(*contents.graph, backend, options);
  for (const Port& port : executable.outputs()) contents.output_names.push_back(port.name);
  metal::backend().export_package(contents, options, folder_name(path), deployment);
} catch (Error& error) {
  error.add_context(cat("cannot export '", path, "'"));
  throw;
}

std::shared_ptr<Executable> load_package(const std::string& path, const std::vector<Type>& inputs,
                                         CompileOptions options) try {
  options.device = metal::kDevice;
  validated(options);
  if (!is_package(path)) fail(ErrorKind::value, "expected an .mpsgraphpackage or an .mlpackage");
  auto [graph, names] = metal::backend().load_package(folder_name(path), inputs, options);
  return std::make_shared<Executable>(Function{graph}, options, std::move(names));
} catch (Error& error) {
  error.add_context(cat("cannot load '", path, "'"));
  throw;
}

}  // namespace alnico
