// The libFuzzer target: loads a file and runs what loads. docs/file-format.md has the commands.
#include <chrono>
#include <cmath>
#include <random>

#include "core/interrupt.h"
#include "core/json.h"
#include "core/threads.h"
#include "ir/registry.h"
#include "runtime/model_file.h"

using namespace alnico;

namespace {

// A valid file may describe any amount of work, which is no fault but would stall the fuzzer.
constexpr int64_t kMaxElements = 1 << 14;
constexpr auto kMaxTime = std::chrono::milliseconds(300);

bool is_small(const Graph& graph, Bindings& sizes, int unknown) {
  for (ValueId id = 0; id < graph.value_count(); ++id) {
    double elements = 1;
    for (const Dim& size : graph.type(id).shape) {
      size.for_each_symbol([&](const Dim& symbol) {
        if (!sizes.find(symbol)) sizes.bind(symbol, unknown);
      });
      elements *= std::max<int64_t>(sizes.substitute(size).value(), 1);
    }
    if (elements > kMaxElements) return false;
  }
  return std::ranges::all_of(graph.nodes(), [&](const Node& node) {
    return std::ranges::all_of(
        node.regions, [&](const GraphPtr& body) { return is_small(*body, sizes, unknown); });
  });
}

// `choice` picks the level, the unknown sizes and the inputs' values.
void run(const Model& model, size_t choice) {
  Bindings sizes;
  if (!is_small(*model.function.graph, sizes, choice % 6)) return;
  const CompileOptions options{.device = {}, .optimization_level = choice % 5 != 0};
  const Executable executable(model.function, options, model.output_names);
  constexpr double kOdd[] = {-1, 1e9, NAN, -INFINITY, 1e300, 0.5, 0};
  Tensors inputs;
  for (const auto& [name, type] : executable.inputs()) {
    const Tensor values = Tensor::empty(DType::float64, to_shape(sizes.substitute(type.shape)));
    for (int64_t i = 0; i < values.size(); ++i)
      values.data<double>()[i] =
          choice % 7 == 0 ? kOdd[(i + choice / 7) % std::size(kOdd)] : (i + 1) % 3;
    inputs.push_back(cast(values, type.dtype).tensor());
  }
  executable.run(inputs);
}

std::string_view text_of(const uint8_t* data, size_t size) {
  return {reinterpret_cast<const char*>(data), size};
}

// With `valued`, only attributes and the types of inputs, whose changes keep the graph connected.
void collect(Json& json, std::vector<Json*>& places, bool valued) {
  if (!valued) places.push_back(&json);
  if (!json.is_structured() || (valued && json.contains("tensor"))) return;
  for (auto item = json.begin(); item != json.end(); ++item) {
    const bool is_attributes =
        json.is_object() && item.key() == "attributes" && !item->contains("value");
    const bool is_type = json.is_object() && (item.key() == "shape" || item.key() == "dtype");
    if (valued && is_attributes) {
      for (Json& value : *item) collect(value, places, false);
    } else {
      collect(*item, places, valued && !is_type);
    }
  }
}

// One change that leaves the text JSON.
void mutate(Json& root, std::minstd_rand& random) {
  constexpr int64_t kEdges[] = {0,
                                1,
                                -1,
                                2,
                                3,
                                4,
                                7,
                                16,
                                17,
                                33,
                                1000,
                                1 << 20,
                                INT32_MAX,
                                int64_t{1} << 32,
                                int64_t{1} << 62,
                                INT64_MAX,
                                INT64_MIN};
  static const std::vector<const Op*> ops = public_ops();
  std::vector<Json*> places;
  collect(root, places, random() % 4 != 0);
  if (places.empty()) return;
  const auto pick = [&](const auto& items) { return items[random() % std::size(items)]; };
  Json &place = *pick(places), other = *pick(places), before = place;
  if (random() % 16 == 0) {
    place = other;
  } else if (place.is_number_integer() || place.is_null()) {
    const int64_t near = place.is_null() ? 0 : place.get<int64_t>() % 1000;
    const Json choices[] = {pick(kEdges), pick(kEdges), near + 1,
                            near - 1,     random() % 8, {{"size", random() % 4}}};
    place = pick(choices);
  } else if (place.is_number()) {
    const Json choices[] = {pick(kEdges), -1e300, 1e-300, 0.5, "nan", "inf"};
    place = pick(choices);
  } else if (place.is_boolean()) {
    place = !place.get<bool>();
  } else if (place.is_string()) {
    place = other.is_string() && random() % 4 == 0
                ? other
                : Json(to_string(static_cast<DType>(random() % kDTypeCount)));
  } else if (place.contains("op")) {
    const Op& op = *pick(ops);
    place["op"] = op.name;
    Json attributes = Json::object();
    for (const auto& [name, kind, fallback, values] : op.attributes) {
      if (kind == Attr::Kind::enumeration) {
        attributes[std::string(name)] = pick(values).name;
        continue;
      }
      const Json samples[] = {nullptr, true, random() % 3, {random() % 3, random() % 3},
                              0.5,     "",   "float32",    nullptr};
      if (!fallback) attributes[std::string(name)] = samples[static_cast<int>(kind)];
    }
    place["attributes"] = attributes;
  } else if (place.is_array() && (place.empty() || random() % 2)) {
    place.push_back(place.empty() ? Json(1) : Json(pick(place)));
  } else if (!place.empty()) {
    place.erase(std::next(place.begin(), random() % place.size()));
  }
  // Sizes and types must mostly agree, so some changes are made everywhere.
  if (before.is_structured() || place.is_structured() || random() % 3 != 0) return;
  const Json after = place;
  places.clear();
  collect(root, places, true);
  for (Json* same : places) {
    if (*same == before) *same = after;
  }
}

}  // namespace

// `is_small` cannot see sizes that data decide, so a vast tensor fails as it would under a cap.
extern "C" const char* __asan_default_options() {
  return "allocator_may_return_null=1:max_allocation_size_mb=256";
}

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

// Changes to bytes seldom get past two layers of JSON, so most changes are made to the graph.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (random() % 8 == 0) return LLVMFuzzerMutate(data, size, most);
  try {
    Safetensors contents = parse_safetensors(text_of(data, size));
    Json graph = JsonOutline("graph", 200).parse(contents.metadata["graph"]);
    do mutate(graph, random);
    while (random() % 3 == 0);
    contents.metadata["graph"] = graph.dump();
    for (auto& [name, tensor] : contents.tensors) {
      if (tensor.size() > 0 && random() % 16 == 0)
        tensor.data<uint8_t>()[random() % tensor.layout().bytes()] = random();
    }
    const std::string bytes = format_safetensors(contents);
    if (bytes.size() > most) return size;
    return std::ranges::copy(bytes, data).out - data;
  } catch (const Error&) {
    return LLVMFuzzerMutate(data, size, most);
  }
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  set_thread_count(1);
  const auto deadline = std::chrono::steady_clock::now() + kMaxTime;
  const auto check = [&] {
    if (std::chrono::steady_clock::now() > deadline) fail(ErrorKind::runtime, "out of time");
  };
  const InterruptScope scope(check);
  try {
    Safetensors contents = parse_safetensors(text_of(data, size));
    if (contents.metadata.contains("graph")) model_file::checksum(contents);
    contents.metadata.erase("checksum");  // As a forger would.
    const Model model = decode(contents, "the input");
    run(model, std::hash<std::string_view>()(text_of(data, size)));
  } catch (const Error&) {
  }
  return 0;
}
