// An executable's graph as JSON, and its tensors by name.
#include <cmath>

#include "core/device_memory.h"
#include "core/json.h"
#include "core/os/file.h"
#include "ir/dim_parts.h"
#include "passes/rewriter.h"
#include "runtime/model_file.h"

namespace alnico {
namespace {

// safetensors has no complex128, so the last axis holds pairs of float64.
Tensor storable(const Tensor& tensor) {
  if (tensor.dtype() != DType::complex128) return tensor.contiguous();
  const Tensor dense = tensor.clone();
  Shape shape = dense.rank() == 0 ? Shape{1} : dense.shape();
  shape.back() *= 2;

  return dense.with(Layout::contiguous(DType::float64, shape));
}

// A zero that broadcasts to the shape of `like`.
Tensor one_zero(const Tensor& like) {
  const Tensor zero = Tensor::empty(like.dtype(), Shape(like.rank(), 1));
  std::fill_n(zero.data(), zero.layout().bytes(), std::byte());
  return zero;
}

class Writer {
 public:
  Json sizes = Json::array();
  std::map<std::string, Tensor> tensors;

  // Stores a tensor under a name like `wanted`. `shape` is what it broadcasts to.
  Json store(const std::string& wanted, const Tensor& tensor, const Shape& shape) {
    require_rank("a tensor to save", tensor, 0);
    std::string name = wanted;
    while (tensors.contains(name) || name == "__metadata__") name += '_';
    tensors[name] = storable(to_host(tensor));
    return {
        {"tensor", name}, {"dtype", to_string(tensor.dtype())}, {"shape", write(to_dims(shape))}};
  }

  // The last `unlisted` inputs are described elsewhere.
  Json write(const Graph& graph, size_t unlisted = 0) {
    Json inputs = Json::array(), nodes = Json::array();
    std::vector<int> numbers(graph.value_count(), -1);
    int count = 0;
    for (ValueId id : graph.inputs) {
      numbers[id] = count++;
      if (inputs.size() + unlisted == graph.inputs.size()) continue;
      const auto& [dtype, shape] = graph.type(id);
      inputs.push_back(
          {{"name", graph.name(id)}, {"dtype", to_string(dtype)}, {"shape", write(shape)}});
    }
    const auto number = [&](std::span<const ValueId> ids) {
      Json list = Json::array();
      for (ValueId id : ids) list.push_back(numbers[id]);
      return list;
    };
    const std::vector<int> uses = graph.use_counts();
    for (const Node& node : graph.nodes()) {
      if (!is_live(node, uses) || numbers[node.result()] >= 0) continue;
      if (!node.op->is_public)
        fail(ErrorKind::unsupported, "the operation ", node.op->name, " cannot be saved");
      for (ValueId id : node.results) numbers[id] = count++;
      Json entry = {{"op", node.op->name},
                    {"inputs", number(node.inputs)},
                    {"results", number(node.results)}};
      for (const auto& [name, value] : node.attrs) {
        // Left out, an option that is not in use does not trouble a library that is older than it.
        if (!value.is_none()) entry["attributes"][std::string(name)] = write(value);
      }
      for (const GraphPtr& region : node.regions) entry["regions"].push_back(write(*region));
      if (node.op->dynamic) {
        for (ValueId id : node.results) entry["shapes"].push_back(write(graph.type(id).shape));
      }
      nodes.push_back(std::move(entry));
    }
    return {{"inputs", std::move(inputs)},
            {"nodes", std::move(nodes)},
            {"outputs", number(graph.outputs)}};
  }

 private:
  Json write(const Attr& attr) {
    switch (attr.kind()) {
      case Attr::Kind::none: break;
      case Attr::Kind::flag: return attr.flag();
      case Attr::Kind::integer: return write(attr.dim());
      case Attr::Kind::integers: return write(attr.dims());
      case Attr::Kind::real:
        if (std::isfinite(attr.real())) return attr.real();
        return std::isnan(attr.real()) ? "nan" : attr.real() > 0 ? "inf" : "-inf";
      case Attr::Kind::text: return attr.text();
      case Attr::Kind::enumeration: return attr.enumeration().name;
      case Attr::Kind::dtype: return to_string(attr.dtype());
      case Attr::Kind::tensor: return constant(attr.tensor());
    }
    return nullptr;
  }

  // Regions may share a weight, which is then stored once.
  Json constant(const Tensor& tensor) {
    const auto [first, last] = constants_.equal_range(tensor.data());
    for (auto known = first; known != last; ++known) {
      if (known->second.first == tensor) return known->second.second;
    }
    const Tensor compact =
        tensor.size() == 0 ? tensor : tensor.with(tensor.layout().without_repeats());
    const Json reference = store(cat("constant.", constants_.size()), compact, tensor.shape());
    constants_.insert({tensor.data(), {tensor, reference}});
    return reference;
  }

  Json write(const Dims& dims) {
    Json list = Json::array();
    for (const Dim& dim : dims) list.push_back(write(dim));
    return list;
  }

  Json write(const Dim& dim) {
    if (dim.known()) return dim.value();
    return {{"size", define(dim)}};
  }

  size_t define(const Dim& dim) {
    if (const auto known = defined_.find(dim); known != defined_.end()) return known->second;
    Json entry;
    if (dim.is_symbol()) {
      entry["symbol"] = dim.name().value_or("");
    } else if (const auto function = function_of(dim)) {
      entry[model_file::kFunctions[static_cast<int>(function->kind)]] =
          write(Dims{function->a, function->b});
    } else {
      for (const auto& [coefficient, factors] : terms_of(dim)) {
        Json term = Json::array({coefficient});
        for (const Dim& factor : factors) term.push_back(write(factor));
        entry["sum"].push_back(std::move(term));
      }
    }
    sizes.push_back(std::move(entry));
    return defined_[dim] = sizes.size() - 1;
  }

  std::unordered_map<Dim, size_t, DimHash> defined_;
  std::multimap<const std::byte*, std::pair<Tensor, Json>> constants_;
};

}  // namespace

GraphPtr with_constants(const Function& function, const std::vector<Tensor>& values) {
  const Graph& source = *function.graph;
  const auto target = std::make_shared<Graph>();
  Values inputs;
  for (ValueId id : std::span(source.inputs).first(function.input_count())) {
    target->inputs.push_back(
        inputs.emplace_back(target->placeholder(source.type(id), source.name(id))).id());
  }
  for (const Tensor& value : values) inputs.push_back(target->adopt(value));
  for (const Value& output : replay(source, inputs, *target, {}).slice(0, function.output_count()))
    target->outputs.push_back(target->adopt(output).id());
  return target;
}

Safetensors encode(const Executable& executable, SavedState state, const Metadata& metadata) try {
  const Function function = executable.original();
  const std::vector<Tensor> values = Transaction(function.variables).values();
  Writer writer;
  Json model = {
      {"variables", Json::array()}, {"assigned", Json::array()}, {"output_names", Json::array()}};
  for (const Port& port : executable.outputs()) model["output_names"].push_back(port.name);
  if (state == SavedState::frozen) {
    model["main"] = writer.write(*with_constants(function, values));
  } else {
    for (size_t i = 0; i < values.size(); ++i) {
      const std::string& name = executable.variables()[i].name;
      const Tensor& value = values[i];
      const bool as_zeros = state == SavedState::zeros && value.size() > 0;
      const Tensor stored = as_zeros ? one_zero(value) : value;
      model["variables"].push_back(
          {{"name", name}, {"value", writer.store(name, stored, value.shape())}});
    }
    model["assigned"] = function.assigned;
    model["main"] = writer.write(*function.graph, values.size());
  }
  model["sizes"] = std::move(writer.sizes);
  // Here the checksum covers it, and a library that does not know of it passes over it.
  if (!metadata.empty()) model["metadata"] = metadata;

  Safetensors contents{
      std::move(writer.tensors),
      {{"format", "alnico"}, {"version", cat(model_file::kVersion)}, {"graph", model.dump()}}};
  decode(contents, "what would be saved");  // So that nothing is written that exceeds a limit.
  contents.metadata["checksum"] = model_file::checksum(contents);
  return contents;
} catch (const Json::type_error&) {
  fail(ErrorKind::value, "cannot save names or metadata that are not valid UTF-8");
}

void save_file(const std::string& path, const Executable& executable, SavedState state,
               const Metadata& metadata) {
  constexpr std::string_view kForeignExtensions[] = {
      ".onnx", ".ort", ".pt",      ".pth",       ".pt2", ".gguf", ".tflite",         ".pb",
      ".mnn",  ".h5",  ".mlmodel", ".mlpackage", ".npy", ".npz",  ".mpsgraphpackage"};
  const std::string extension = extension_of(path);
  if (std::ranges::count(kForeignExtensions, extension) > 0) {
    fail(ErrorKind::value, "cannot save '", path, "': alnico does not write the ", extension,
         " format here; name the file *.alnico");
  }
  save_safetensors(path, encode(executable, state, metadata));
}

}  // namespace alnico
