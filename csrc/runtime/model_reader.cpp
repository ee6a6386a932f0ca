// From a file that nobody has vouched for to a graph. This checks the file's structure and limits,
// and leaves the rest to the shape rules, through which it emits every node.
#include <charconv>
#include <cmath>

#include "core/json.h"
#include "core/thread_choice.h"
#include "ir/builtin.h"
#include "runtime/model_file.h"
#include "runtime/package.h"

namespace alnico {
namespace {

constexpr size_t kMaxGraphBytes = 64 << 20;
constexpr int kMaxRegionDepth = 32;
constexpr size_t kMaxItems = 1 << 16;  // Of any list but that of nodes.
constexpr size_t kMaxNodes = 1 << 20;
constexpr size_t kMaxTerms = 1024, kMaxFactors = 64;
constexpr int kMaxSizeDepth = 1024, kMaxSymbols = 4096;

// Their shape rules check their bodies. Any other would pass one on unseen.
constexpr std::string_view kHaveBodies[] = {"dynamic_cond", "dynamic_loop", "cond",
                                            "while_loop",   "for_loop",     "pullback",
                                            "batched",      "checkpoint",   "custom_vjp"};

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(ErrorKind::value, parts...);
}

// A JSON value, and the name by which errors refer to it.
class Field {
 public:
  Field(const Json& json, std::string_view name) : json_(json), name_(name) {}

  const Json* operator->() const { return &json_; }
  bool has(const char* key) const { return json_.contains(key); }

  Field operator[](const char* key) const {
    expect(json_.is_object(), "an object");
    const auto found = json_.find(key);
    if (found == json_.end()) refuse("'", name_, "' has no '", key, "'");
    return {*found, key};
  }

  std::vector<Field> items(size_t most = kMaxItems) const {
    expect(json_.is_array(), "a list");
    if (json_.size() > most)
      refuse("'", name_, "' has ", json_.size(), " items, and the limit is ", most);
    std::vector<Field> fields;
    for (const Json& item : json_) fields.emplace_back(item, name_);
    return fields;
  }
  std::vector<Field> exactly(size_t count) const {
    if (items().size() != count)
      refuse("expected ", count, " items in '", name_, "', got ", json_.size());
    return items();
  }

  const std::string& text() const {
    expect(json_.is_string(), "text");
    return json_.get_ref<const std::string&>();
  }
  Metadata texts_by_name() const {
    expect(json_.is_object(), "an object");
    Metadata texts;
    for (const auto& [key, value] : json_.items()) texts[key] = Field(value, name_).text();
    return texts;
  }
  DType dtype() const { return parse_dtype(text()); }

  bool flag() const {
    expect(json_.is_boolean(), "a bool");
    return json_.get<bool>();
  }

  int64_t integer() const {
    expect(
        json_.is_number_unsigned() ? json_.get<uint64_t>() <= INT64_MAX : json_.is_number_integer(),
        "a 64-bit integer");
    return json_.get<int64_t>();
  }
  size_t index(size_t count) const {
    if (integer() < 0 || std::cmp_greater_equal(integer(), count)) {
      refuse("'", name_, "' refers to item ", integer(), " of only ", count);
    }
    return integer();
  }

  double real() const {
    if (json_.is_number()) return json_.get<double>();
    expect(json_ == "nan" || json_ == "inf" || json_ == "-inf", "a number");
    return json_ == "nan" ? NAN : json_ == "inf" ? INFINITY : -INFINITY;
  }

  void expect(bool holds, const char* what) const {
    if (!holds) refuse("expected ", what, " for '", name_, "'");
  }

 private:
  const Json& json_;
  std::string_view name_;
};

class Reader {
 public:
  explicit Reader(const std::map<std::string, Tensor>& tensors) : tensors_(tensors) {}

  Model read(const Field& root) {
    for (const Field& entry : root["sizes"].items()) define_size(entry);
    Model model;
    for (const Field& name : root["output_names"].items())
      model.output_names.push_back(name.text());
    if (root.has("metadata")) model.metadata = root["metadata"].texts_by_name();

    Function& function = model.function;
    std::vector<Type> state;
    for (const Field& entry : root["variables"].items()) {
      const Tensor value = read_tensor(entry["value"]);
      function.variables.push_back(std::make_shared<Variable>(entry["name"].text(), value));
      state.push_back(function.variables.back()->type());
    }
    const std::shared_ptr<Graph> graph = read_graph(root["main"], {}, 0, state);

    size_t output = model.output_names.size();
    const auto assigned = root["assigned"].items();
    root["main"]["outputs"].exactly(output + assigned.size());
    std::vector<bool> is_assigned(state.size());
    for (const Field& item : assigned) {
      const size_t index = item.index(state.size());
      const Type& type = graph->type(graph->outputs[output++]);
      if (is_assigned[index]) refuse("variable ", index, " is assigned twice");
      if (type != state[index])
        refuse("a ", type, " is assigned to a variable of type ", state[index]);
      is_assigned[index] = true;
      function.assigned.push_back(static_cast<int>(index));
    }

    Values inputs, outputs;
    for (ValueId id : graph->inputs) inputs.emplace_back(graph, id);
    for (ValueId id : graph->outputs) outputs.emplace_back(graph, id);
    function.graph =
        extract(*graph, inputs, outputs).graph;  // It checks that each size has a source.
    return model;
  }

 private:
  struct Size {
    Dim dim;
    int depth = 0;
    bool is_sum = false;
  };

  Size find_size(const Field& field) const {
    return field->is_object() ? sizes_[field["size"].index(sizes_.size())] : Size{field.integer()};
  }

  // Each entry refers only to earlier ones. A sum's factors are never sums, so nothing multiplies
  // out.
  void define_size(const Field& entry) {
    Size size{0, 0, entry.has("sum")};
    const auto operand = [&](const Field& field) {
      const Size part = find_size(field);
      if (part.is_sum && size.is_sum) refuse("a factor of a size is itself a sum");
      if (part.depth >= kMaxSizeDepth)
        refuse("a size is nested more than ", kMaxSizeDepth, " deep");
      size.depth = std::max(size.depth, part.depth + 1);
      return part.dim;
    };
    const auto* function =
        std::ranges::find_if(model_file::kFunctions, [&](auto name) { return entry.has(name); });
    if (size.is_sum) {
      for (const Field& term : entry["sum"].items(kMaxTerms)) {
        Dims factors;
        for (const Field& factor : term.items(kMaxFactors)) factors.push_back(operand(factor));
        size.dim = size.dim + product(factors);
      }
    } else if (function != std::end(model_file::kFunctions)) {
      constexpr Dim (*kApply[])(const Dim&, const Dim&) = {floor_div, min, max, broadcast};
      const auto pair = entry[*function].exactly(2);
      size.dim = kApply[function - model_file::kFunctions](operand(pair[0]), operand(pair[1]));
    } else {
      if (++symbols_ > kMaxSymbols) refuse("it has more than ", kMaxSymbols, " unknown sizes");
      size.dim = Dim::named(entry["symbol"].text());
    }
    sizes_.push_back(size);
  }

  Dims read_dims(const Field& field, size_t most = kMaxItems) const {
    Dims dims;
    for (const Field& item : field.items(most)) dims.push_back(find_size(item).dim);
    return dims;
  }

  Tensor read_tensor(const Field& field) const {
    const std::string& name = field["tensor"].text();
    const auto found = tensors_.find(name);
    if (found == tensors_.end()) refuse("the tensor '", name, "' is missing");
    const Tensor& stored = found->second;
    const DType dtype = field["dtype"].dtype();
    const Shape shape = to_shape(read_dims(field["shape"], kMaxRank));

    Layout layout = stored.layout();
    if (dtype == DType::complex128 && stored.dtype() == DType::float64 && stored.rank() > 0 &&
        stored.shape().back() % 2 == 0) {
      Shape halved = stored.shape();
      halved.back() /= 2;
      layout = Layout::contiguous(dtype, shape.empty() && halved == Shape{1} ? shape : halved);
    }
    const auto fits = [&](int64_t has, int64_t wanted) {
      return has == wanted || (has == 1 && wanted > 0);
    };
    if (layout.dtype != dtype || !std::ranges::equal(layout.shape, shape, fits)) {
      refuse("the tensor '", name, "' is ", Value(stored).type(), ", but the graph needs ",
             Type{dtype, to_dims(shape)});
    }
    layout = layout.broadcast_to(shape);
    layout.bytes();  // Refuses a size that overflows.
    Access& access = stored.storage()->access;
    if (access != Access::frozen) access = Access::frozen;
    return stored.with(layout);
  }

  Attr read_attribute(const AttrSpec& spec, const Field& field) const {
    if (field->is_null()) return {};
    switch (spec.kind) {
      case Attr::Kind::flag: return field.flag();
      case Attr::Kind::integer: return find_size(field).dim;
      case Attr::Kind::integers: return read_dims(field);
      case Attr::Kind::real: return field.real();
      case Attr::Kind::text:
      case Attr::Kind::enumeration: return field.text();
      case Attr::Kind::dtype: return field.dtype();
      default: return read_tensor(field);
    }
  }

  // `found` takes the file's symbols for sizes that depend on data to those of the new nodes.
  std::shared_ptr<Graph> read_graph(const Field& field, Bindings found, int depth,
                                    const std::vector<Type>& state = {}) {
    if (depth > kMaxRegionDepth) refuse("bodies are nested more than ", kMaxRegionDepth, " deep");
    const auto graph = std::make_shared<Graph>();
    const Scope inside(*graph);
    std::vector<Value> values;
    for (const Field& input : field["inputs"].items()) {
      const Dims shape = read_dims(input["shape"], depth == 0 ? kMaxRank : 2 * kMaxRank);
      values.push_back(graph->placeholder({input["dtype"].dtype(), found.substitute(shape)},
                                          input["name"].text()));
    }
    for (const Type& type : state) values.push_back(graph->placeholder(type));
    for (const Value& input : values) graph->inputs.push_back(input.id());

    const auto nodes = field["nodes"].items(kMaxNodes);
    for (size_t i = 0; i < nodes.size(); ++i) {
      try {
        read_node(nodes[i], values, found, depth);
      } catch (Error& error) {
        error.add_context(cat("node ", i));
        throw;
      }
    }
    for (const Field& item : field["outputs"].items())
      graph->outputs.push_back(values[item.index(values.size())].id());
    return graph;
  }

  void read_node(const Field& node, std::vector<Value>& values, Bindings& found, int depth) {
    const Op& op = find_op(node["op"].text());
    if (!op.infer || &op == &ops::placeholder) refuse(op.name, " cannot be a node");
    Call call{&op, {}};
    for (const Field& item : node["inputs"].items())
      call.inputs.push_back(values[item.index(values.size())]);
    if (node.has("attributes")) {
      const Field attributes = node["attributes"];
      attributes.expect(attributes->is_object(), "an object");
      for (const auto& [name, value] : attributes->items()) {
        const AttrSpec& spec = op.attribute(name);
        call.attrs.set(spec.name, read_attribute(spec, {value, spec.name}));
      }
      call.attrs.substitute(found);
    }
    if (node.has("regions")) {
      if (std::ranges::count(kHaveBodies, op.name) == 0) refuse(op.name, " takes no bodies");
      for (const Field& region : node["regions"].items())
        call.regions.push_back(read_graph(region, found, depth + 1));
    }

    const Values results = emit(std::move(call));
    const Value* result = results.begin();
    for (const Field& number : node["results"].exactly(results.size())) {
      if (std::cmp_not_equal(number.integer(), values.size())) {
        refuse("expected the result number ", values.size(), ", got ", number.integer());
      }
      values.push_back(*result++);
    }
    if (!op.dynamic) return;
    const auto shapes = node["shapes"].exactly(results.size());
    for (int i = 0; i < results.size(); ++i) {
      const Dim* actual = results[i].shape().begin();
      for (const Field& size : shapes[i].exactly(results[i].rank())) {
        if (const Dim symbol = find_size(size).dim; symbol.is_symbol()) found.bind(symbol, *actual);
        ++actual;
      }
    }
  }

  const std::map<std::string, Tensor>& tensors_;
  std::vector<Size> sizes_;
  int symbols_ = 0;
};

const std::string& graph_text(const std::map<std::string, std::string>& metadata) {
  const auto entry = [&](const char* key) -> const std::string& {
    if (!metadata.contains(key))
      refuse("it is a safetensors file, but its metadata have no '", key, "'");
    return metadata.at(key);
  };
  if (entry("format") != "alnico")
    refuse("it is a safetensors file of the format '", entry("format"), "'");
  const std::string& digits = entry("version");
  int version = 0;
  const char* end = std::from_chars(digits.data(), digits.data() + digits.size(), version).ptr;
  if (version < 1 || end != digits.data() + digits.size())
    refuse("its version, '", digits, "', is not valid");
  if (version > model_file::kVersion) {
    refuse("its format version, ", version, ", is newer than this library's, ",
           model_file::kVersion);
  }
  if (entry("graph").size() > kMaxGraphBytes)
    refuse("its graph exceeds ", kMaxGraphBytes, " bytes");
  return entry("graph");
}

std::shared_ptr<Executable> load(FunctionRef<Safetensors()> read, std::string_view name,
                                 const CompileOptions& options) {
  const ThreadChoice threads(validated(options).threads);
  Model model = decode(read(), name);
  const auto executable = std::make_shared<Executable>(std::move(model.function), options,
                                                       std::move(model.output_names));
  executable->set_metadata(std::move(model.metadata));
  return executable;
}

}  // namespace

Model decode(const Safetensors& contents, std::string_view name) try {
  // Each level of regions takes four of JSON.
  const Json root =
      JsonOutline("its graph", 4 * kMaxRegionDepth + 16).parse(graph_text(contents.metadata));
  Model model = Reader(contents.tensors).read({root, "graph"});
  // Last, because any other reason says more.
  const auto checksum = contents.metadata.find("checksum");
  if (checksum != contents.metadata.end() && checksum->second != model_file::checksum(contents)) {
    refuse("it is corrupt: its checksum does not match its contents");
  }
  return model;
} catch (const Error& error) {
  fail(error.kind() == ErrorKind::memory ? error.kind() : ErrorKind::value, "cannot load ", name,
       " as an executable: ", error.what());
}

std::shared_ptr<Executable> load_file(const std::string& path, const CompileOptions& options,
                                      bool map) {
  if (is_package(path)) return load_package(path, {}, options);
  const auto read = [&] {
    Safetensors contents = load_safetensors(path, map);
    if (map) contents.metadata.erase("checksum");  // Checking it would read every page.
    return contents;
  };
  return load(read, cat("'", path, "'"), options);
}

std::shared_ptr<Executable> load_bytes(std::string_view bytes, const CompileOptions& options) {
  return load([&] { return parse_safetensors(bytes); }, "the data", options);
}

}  // namespace alnico
