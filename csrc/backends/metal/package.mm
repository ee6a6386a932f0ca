#include "backends/metal/package.h"

#include <unistd.h>

#include <cstring>
#include <regex>

#include "backends/metal/manifest.h"
#include "backends/metal/storage.h"
#include "core/os/file.h"
#include "core/os/paths.h"

namespace alnico::metal {
namespace {

namespace fs = std::filesystem;

// An attribute can hold a tensor, so a package poses as the storage of an empty one.
struct Loaded : Storage {
  Loaded(Manifest described, Compiled opened)
      : manifest(std::move(described)), compiled(std::move(opened)) {}

  Manifest manifest;
  Compiled compiled;
};

const Loaded& loaded(const Call& call) {
  return static_cast<const Loaded&>(*call.attr("package").tensor().storage());
}

NSURL* to_url(const fs::path& path) {
  NSString* text = [NSString stringWithUTF8String:absolute(path).c_str()];
  if (!text) fail(ErrorKind::value, "the path is not valid UTF-8");
  return [NSURL fileURLWithPath:text];
}

// MPSGraph aborts on a folder that is no package.
bool is_graph_package(const fs::path& path) { return is_regular_file(path / "manifest.plist"); }

MPSGraphExecutableSerializationDescriptor* serialization_descriptor(const Deployment& deployment) {
  std::map<std::string, MPSGraphDeploymentPlatform> platforms = {
      {"macos", MPSGraphDeploymentPlatformMacOS},
      {"ios", MPSGraphDeploymentPlatformIOS},
      {"tvos", MPSGraphDeploymentPlatformTvOS}};
  if (@available(macOS 14.4, *)) platforms["visionos"] = MPSGraphDeploymentPlatformVisionOS;
  const auto& [platform, version, append] = deployment;
  if (!platforms.contains(platform))
    fail(ErrorKind::value, "expected platform 'macos', 'ios', 'tvos' or 'visionos', got '",
         platform, "'");
  auto* descriptor = [[MPSGraphExecutableSerializationDescriptor new] autorelease];
  descriptor.deploymentPlatform = platforms.at(platform);
  descriptor.append = append;
  if (version.empty()) return descriptor;
  // Packages, and some operations that lowering uses, came with these versions.
  const int first = platform == "macos" ? 14 : platform == "visionos" ? 1 : 17;
  if (!std::regex_match(version, std::regex(R"(\d{1,3}(\.\d{1,3}){1,2})")) ||
      std::stoi(version) < first)
    fail(ErrorKind::value, "expected a minimum version such as '", first, ".0' or later, got '",
         version, "'");
  descriptor.minimumDeploymentTarget = [NSString stringWithUTF8String:version.c_str()];
  return descriptor;
}

// Lets `write` fill a new folder, or a copy of the old one, and only then puts it in place.
void replace_folder(const fs::path& path, bool keeps_contents,
                    FunctionRef<void(const fs::path&)> write) {
  std::string name = cat(path.string(), ".XXXXXX");
  if (!mkdtemp(name.data())) fail(ErrorKind::io, "cannot write beside it: ", std::strerror(errno));
  const fs::path scratch = name, fresh = scratch / path.filename();
  const std::shared_ptr<void> cleaner(nullptr, [&](void*) {
    std::error_code ignored;
    remove_all(scratch, ignored);
  });
  if (keeps_contents) fs::copy(path, fresh, fs::copy_options::recursive);
  write(fresh);
  if (!exists(path)) return fs::rename(fresh, path);
  os::exchange_paths(fresh, path);
}

MPSGraphExecutable* open_package(const fs::path& path, MPSGraphCompilationDescriptor* descriptor) {
  if (extension_of(path) == ".mpsgraphpackage") {
    if (!is_graph_package(path)) fail(ErrorKind::value, "it has no manifest.plist");
    return [[[MPSGraphExecutable alloc] initWithMPSGraphPackageAtURL:to_url(path)
                                               compilationDescriptor:descriptor] autorelease];
  }
  if (!is_regular_file(path / "Manifest.json")) fail(ErrorKind::value, "it has no Manifest.json");
#if ALNICO_HAS_SDK(15)
  if (@available(macOS 15.0, *)) {
    if ([MPSGraphExecutable
            instancesRespondToSelector:@selector(
                                           initWithCoreMLPackageAtURL:compilationDescriptor:)])
      return [[[MPSGraphExecutable alloc] initWithCoreMLPackageAtURL:to_url(path)
                                               compilationDescriptor:descriptor] autorelease];
  }
#endif
  fail(ErrorKind::unsupported, "Core ML packages need macOS 15");
}

Type to_type(MPSShape* sizes, MPSDataType dtype) {
  Type type = {to_dtype(dtype), {}};
  for (NSNumber* size in sizes) type.shape.push_back([size longLongValue]);
  return type;
}

void add_port(const Type& type, std::vector<Manifest::Port>& ports, std::vector<Slot>& slots) {
  const Shape shape = to_shape(type.shape);
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 1; }) || !refusal(type).empty())
    fail(ErrorKind::value, "expected tensors of known sizes that MPSGraph can hold, got a ", type);
  slots.push_back({static_cast<int>(ports.size()), type.dtype, shape});
  ports.push_back({"", type});
}

// For a package of another origin, whose tensors keep their order.
Manifest discover(MPSGraphExecutable* executable, std::vector<Type> inputs,
                  MPSGraphCompilationDescriptor* descriptor) {
  std::vector<Type> listed;
  for (MPSGraphTensor* feed in executable.feedTensors)
    listed.push_back(to_type(feed.shape, feed.dataType));
  if (inputs.empty()) inputs = listed;
  if (inputs.empty()) fail(ErrorKind::value, "it does not list its inputs, so give their types");
  const auto fits = [](const Type& given, const Type& own) {
    const auto is_open = [](const Dim& size, const Dim& wanted) {
      return wanted == size || wanted == -1;
    };
    return given.dtype == own.dtype && std::ranges::equal(given.shape, own.shape, is_open);
  };
  if (!listed.empty() && !std::ranges::equal(inputs, listed, fits))
    fail(ErrorKind::value, "its inputs are ", join(listed), ", not ", join(inputs));

  Manifest manifest;
  NSMutableArray<MPSGraphType*>* types = [NSMutableArray array];
  for (const Type& type : inputs) {
    add_port(type, manifest.inputs, manifest.signature.feeds);
    [types addObject:shaped_type(manifest.signature.feeds.back())];
  }
  for (MPSGraphShapedType* type in [executable getOutputTypesWithDevice:graph_device()
                                                             inputTypes:types
                                                  compilationDescriptor:descriptor])
    add_port(to_type(type.shape, type.dataType), manifest.outputs, manifest.signature.targets);
  if (manifest.outputs.empty()) fail(ErrorKind::value, "it gives nothing for ", join(inputs));
  return manifest;
}

}  // namespace

const Op package_op({
    .name = "package",
    .inputs = {1, Op::kAnyCount},
    .attributes = {{"package", Attr::Kind::tensor}},
    .infer =
        [](Call& call) {
          Types types;
          for (const Manifest::Port& port : loaded(call).manifest.outputs)
            types.push_back(port.type);
          return types;
        },
});

namespace {

const Registration package_operations = {{package_op, {.takes_halves = true}}};

}  // namespace

Tensors run_package(const Call& call, const Types& results) {
  Tensors inputs, outputs;
  for (const Value& input : call.inputs) {
    const Tensor x = to_device(input.tensor(), kDevice).contiguous();
    inputs.push_back(is_feedable(x.layout()) ? x : x.clone());
  }
  for (const auto& [dtype, shape] : results)
    outputs.push_back(allocate(Layout::contiguous(dtype, to_shape(shape)), Writer::gpu));
  loaded(call).compiled.run(inputs, outputs, false);
  return outputs;
}

void export_package(const Packaged& contents, const CompileOptions& options,
                    const std::string& given_path, const Deployment& deployment) try {
  const fs::path path = given_path;
  if (extension_of(path) != ".mpsgraphpackage")
    fail(ErrorKind::value, "its name must end in .mpsgraphpackage");
  if (exists(path) && !is_graph_package(path)) fail(ErrorKind::io, "something else is there");
  MPSGraphExecutableSerializationDescriptor* descriptor = serialization_descriptor(deployment);

  const Graph& graph = *contents.graph;
  Manifest manifest;
  const auto port = [&](std::string name, ValueId value) -> Manifest::Port {
    const Type& type = graph.type(value);
    if (type.shape.contains(0) || !refusal(type).empty())
      fail(ErrorKind::unsupported, "MPSGraph cannot hold '", name, "', a ", type);
    return {std::move(name), type};
  };
  for (ValueId value : graph.inputs) manifest.inputs.push_back(port(graph.name(value), value));
  for (ValueId value : graph.outputs)
    manifest.outputs.push_back(port(contents.output_names[manifest.outputs.size()], value));
  if (manifest.inputs.empty() || manifest.outputs.empty())
    fail(ErrorKind::unsupported, "a package needs an input and an output");

  Lowering lowering(options, graph.inputs.size(), true);
  const Compiled compiled(lowering, lowering.lower(graph, graph.outputs));
  manifest.signature = compiled.signature();
  const bool appends = deployment.append && exists(path);
  if (appends && read_manifest(path) != manifest)
    fail(ErrorKind::value,
         "the package that is there takes other tensors, or has them in another order");
  replace_folder(path, appends, [&](const fs::path& folder) {
    [compiled.executable() serializeToMPSGraphPackageAtURL:to_url(folder) descriptor:descriptor];
    if (!is_graph_package(folder)) fail(ErrorKind::io, "MPSGraph wrote nothing");
    write_manifest(folder, manifest);
  });
} catch (const fs::filesystem_error& error) {
  fail(ErrorKind::io, error.code().message());
}

Packaged load_package(const std::string& path, const std::vector<Type>& inputs,
                      const CompileOptions& options) try {
  if (!fs::is_directory(path)) fail(ErrorKind::io, "there is no such folder");
  std::optional<Manifest> manifest = read_manifest(path);
  MPSGraphExecutable* executable;
  with_descriptor(options, [&](MPSGraphCompilationDescriptor* descriptor) {
    executable = open_package(path, descriptor);
    if (!executable) fail(ErrorKind::value, "MPSGraph cannot read it");
    if (!manifest) manifest = discover(executable, inputs, descriptor);
  });
  const auto storage =
      std::make_shared<Loaded>(*manifest, Compiled(executable, manifest->signature, options));

  const auto graph = std::make_shared<Graph>();
  Call call = {
      &package_op, {}, {{"package", Tensor(storage, Layout::contiguous(DType::uint8, {0}))}}};
  for (const auto& [name, type] : manifest->inputs)
    graph->inputs.push_back(call.inputs.emplace_back(graph->placeholder(type, name)).id());
  const Scope inside(*graph);
  for (const Value& result : emit(std::move(call))) graph->outputs.push_back(result.id());
  Packaged contents = {graph, {}};
  for (const Manifest::Port& port : manifest->outputs) contents.output_names.push_back(port.name);
  return contents;
} catch (const fs::filesystem_error& error) {
  fail(ErrorKind::io, error.code().message());
}

}  // namespace alnico::metal
