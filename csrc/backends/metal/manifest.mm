#include "backends/metal/manifest.h"

#include "core/json.h"
#include "core/os/file.h"

namespace alnico::metal {
namespace {

constexpr const char* kFileName = "alnico.json";
constexpr int kVersion = 1, kMaxBytes = 16 << 20;

Json describe(const std::vector<Manifest::Port>& ports) {
  Json list = Json::array();
  for (const auto& [name, type] : ports) {
    const Shape shape = to_shape(type.shape);
    list.push_back({{"name", name},
                    {"dtype", to_string(type.dtype)},
                    {"shape", std::vector(shape.begin(), shape.end())}});
  }
  return list;
}

Json positions(const std::vector<Slot>& slots) {
  Json list = Json::array();
  for (const Slot& slot : slots) list.push_back(slot.position);
  return list;
}

std::vector<Manifest::Port> read_ports(const Json& list) {
  std::vector<Manifest::Port> ports;
  for (const Json& port : list) {
    const auto sizes = port.at("shape").get<std::vector<int64_t>>();
    const Type type = {parse_dtype(port.at("dtype").get<std::string>()),
                       to_dims({sizes.begin(), sizes.end()})};
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < 1; }) || !refusal(type).empty())
      fail(ErrorKind::value, "MPSGraph cannot hold a ", type);
    ports.push_back({port.at("name").get<std::string>(), type});
  }
  return ports;
}

std::vector<Slot> read_slots(const Json& list, const std::vector<Manifest::Port>& ports,
                             int least) {
  std::vector<Slot> slots;
  for (const int64_t position : list.get<std::vector<int64_t>>()) {
    if (position < least || std::cmp_greater_equal(position, ports.size()) ||
        std::ranges::count(slots, position, &Slot::position) > 0)
      fail(ErrorKind::value, "position ", position, " is repeated or out of range");
    const Type type = position == Slot::kFault ? Type{DType::int64, {2}} : ports[position].type;
    slots.push_back({static_cast<int>(position), type.dtype, to_shape(type.shape)});
  }
  return slots;
}

}  // namespace

void write_manifest(const std::filesystem::path& package, const Manifest& manifest) try {
  const std::string text = Json({{"version", kVersion},
                                 {"inputs", describe(manifest.inputs)},
                                 {"outputs", describe(manifest.outputs)},
                                 {"feeds", positions(manifest.signature.feeds)},
                                 {"results", positions(manifest.signature.targets)}})
                               .dump(1);
  AtomicFile file(package / kFileName);
  file.write(text.data(), text.size());
  file.commit();
} catch (const Json::type_error&) {
  fail(ErrorKind::value, "the names are not valid UTF-8");
}

std::optional<Manifest> read_manifest(const std::filesystem::path& package) try {
  if (!exists(package / kFileName)) return {};
  const InputFile file(package / kFileName);
  if (file.size() > kMaxBytes) fail(ErrorKind::value, kFileName, " exceeds ", kMaxBytes, " bytes");
  std::string text(file.size(), 0);
  file.read(0, text.data(), file.size());
  const Json root = JsonOutline(kFileName, 4).parse(text);
  if (root.at("version") != kVersion) fail(ErrorKind::value, "a newer alnico wrote it");
  Manifest manifest = {read_ports(root.at("inputs")), read_ports(root.at("outputs")), {}};
  manifest.signature = {read_slots(root.at("feeds"), manifest.inputs, 0),
                        read_slots(root.at("results"), manifest.outputs, Slot::kFault)};
  return manifest;
} catch (const Json::exception& error) {
  fail(ErrorKind::value, kFileName, " is damaged: ", error.what());
}

}  // namespace alnico::metal
