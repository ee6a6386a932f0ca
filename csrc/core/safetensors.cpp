#include "core/safetensors.h"

#include <bit>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "core/file.h"

namespace alnico {
namespace {

static_assert(std::endian::native == std::endian::little, "The format is little-endian.");

using Json = nlohmann::json;

constexpr int64_t kPrefixBytes = sizeof(uint64_t);
constexpr char kMetadataKey[] = "__metadata__";

// In the order of DType. The format has no complex128.
constexpr std::string_view kTypeNames[kDTypeCount - 1] = {"BOOL", "I8",  "I16", "I32", "I64",
                                                          "U8",   "U16", "U32", "U64", "F16",
                                                          "BF16", "F32", "F64", "C64"};

struct Entry {
  std::string name;
  Layout layout;
  int64_t begin, end;  // In the data that follow the header.
};

// Checks the header's outline as it streams by, so that no tree is built for a hostile one.
class Outline final : public nlohmann::json_sax<Json> {
 public:
  bool start_object(size_t) override {
    if (depth_ == 1) fields_.clear();
    return enter(2);
  }
  bool start_array(size_t) override { return enter(3); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string& name) override {
    if (!(depth_ == 1 ? names_ : fields_).insert(name).second) {
      fail(ErrorKind::value, "its header names '", name, "' twice");
    }
    return true;
  }

  bool null() override { return scalar(); }
  bool boolean(bool) override { return scalar(); }
  bool number_integer(int64_t) override { return scalar(); }
  bool number_unsigned(uint64_t) override { return scalar(); }
  bool number_float(double, const std::string&) override { return scalar(); }
  bool string(std::string&) override { return scalar(); }
  bool binary(binary_t&) override { return scalar(); }

  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    fail(ErrorKind::value, "its header is not valid JSON at byte ", position);
  }

 private:
  bool enter(int deepest) {
    if (++depth_ > deepest) fail(ErrorKind::value, "its header is nested too deeply");
    items_ = 0;
    return true;
  }
  bool leave() {
    --depth_;
    return true;
  }
  bool scalar() {
    if (depth_ == 3 && ++items_ > kMaxRank) {
      fail(ErrorKind::value, "its header has a list of more than ", kMaxRank, " numbers");
    }
    return true;
  }

  int depth_ = 0, items_ = 0;
  std::set<std::string> names_, fields_;
};

std::string read_header(const InputFile& file) {
  uint64_t length = 0;
  if (file.size() < kPrefixBytes) fail(ErrorKind::value, "it has only ", file.size(), " bytes");
  file.read(0, &length, kPrefixBytes);
  const uint64_t room = std::min(file.size() - kPrefixBytes, kMaxSafetensorsHeader);
  if (length > room) {
    fail(ErrorKind::value, "it declares a header of ", length, " bytes, and at most ", room,
         " are possible");
  }
  std::string text(length, '\0');
  file.read(kPrefixBytes, text.data(), length);
  if (!text.starts_with('{')) fail(ErrorKind::value, "its header is not a JSON object");
  return text;
}

Shape parse_sizes(const Json& entry, const char* field) {
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    fail(ErrorKind::value, "expected a list of sizes for '", field, "'");
  }
  Shape sizes;
  for (const Json& item : *list) sizes.push_back(item.get<int64_t>());
  return sizes;
}

DType parse_type(const Json& entry) {
  const auto field = entry.find("dtype");
  if (field == entry.end() || !field->is_string()) fail(ErrorKind::value, "it has no 'dtype'");
  const auto& name = field->get_ref<const std::string&>();
  const auto found = std::ranges::find(kTypeNames, name);
  if (found == std::end(kTypeNames)) fail(ErrorKind::value, "its type ", name, " is not supported");
  return static_cast<DType>(found - kTypeNames);
}

Entry parse_entry(const std::string& name, const Json& entry) try {
  const DType dtype = parse_type(entry);
  const Shape shape = parse_sizes(entry, "shape"), range = parse_sizes(entry, "data_offsets");
  const Layout layout = Layout::contiguous(dtype, shape);
  if (range.size() != 2 || range[1] - range[0] != layout.bytes()) {
    fail(ErrorKind::value, dtype, " of shape ", shape, " needs ", layout.bytes(),
         " bytes, but its offsets are ", range);
  }
  return {name, layout, range[0], range[1]};
} catch (Error& error) {
  error.add_context(cat("tensor '", name, "'"));
  throw;
}

std::map<std::string, std::string> parse_metadata(const Json& fields) {
  const auto is_text = [](const Json& value) { return value.is_string(); };
  if (fields.is_null()) return {};
  if (!fields.is_object() || !std::all_of(fields.begin(), fields.end(), is_text)) {
    fail(ErrorKind::value, "its metadata do not map text to text");
  }
  return fields.get<std::map<std::string, std::string>>();
}

// Sorts the entries, which must cover the data exactly.
void check_coverage(std::vector<Entry>& entries, int64_t bytes) {
  std::ranges::sort(entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  int64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      fail(ErrorKind::value, "tensor '", entry.name, "' starts at offset ", entry.begin,
           ", but the data before it end at ", covered);
    }
    covered = entry.end;
  }
  if (covered != bytes) {
    fail(ErrorKind::value, "its tensors need ", covered, " bytes, but it holds ", bytes);
  }
}

Tensor read_tensor(const InputFile& file, int64_t start, const Entry& entry) {
  Tensor tensor = Tensor::empty(entry.layout);
  file.read(start + entry.begin, tensor.data(), entry.end - entry.begin);
  if (tensor.dtype() == DType::bool_) {  // Kernels rely on a bool being 0 or 1.
    uint8_t* flags = tensor.data<uint8_t>();
    std::transform(flags, flags + tensor.size(), flags, [](uint8_t flag) { return flag != 0; });
  }
  return tensor;
}

std::string format_header(const std::vector<Entry>& entries, const Safetensors& contents) try {
  Json header = Json::object();
  if (!contents.metadata.empty()) header[kMetadataKey] = contents.metadata;
  for (const auto& [name, layout, begin, end] : entries) {
    header[name] = {{"dtype", kTypeNames[static_cast<int>(layout.dtype)]},
                    {"shape", std::vector(layout.shape.begin(), layout.shape.end())},
                    {"data_offsets", {begin, end}}};
  }
  std::string text = header.dump();
  text.resize(round_up(text.size(), kPrefixBytes), ' ');
  if (std::ssize(text) > kMaxSafetensorsHeader) {
    fail(ErrorKind::value, "a header of ", text.size(), " bytes exceeds the limit of ",
         kMaxSafetensorsHeader);
  }
  return text;
} catch (const Json::type_error&) {
  fail(ErrorKind::value, "names and metadata must be valid UTF-8");
}

}  // namespace

Safetensors load_safetensors(const std::string& path) {
  const InputFile file(path);
  Safetensors contents;
  std::vector<Entry> entries;
  int64_t start = kPrefixBytes;
  try {
    const std::string text = read_header(file);
    start += text.size();
    Outline outline;
    Json::sax_parse(text, &outline);
    const Json header = Json::parse(text);
    for (const auto& [name, value] : header.items()) {
      if (name == kMetadataKey) {
        contents.metadata = parse_metadata(value);
      } else {
        entries.push_back(parse_entry(name, value));
      }
    }
    check_coverage(entries, file.size() - start);
  } catch (Error& error) {
    if (error.kind() != ErrorKind::io)
      error.add_context(cat("cannot load '", path, "' as safetensors"));
    throw;
  }
  for (const Entry& entry : entries) contents.tensors[entry.name] = read_tensor(file, start, entry);
  return contents;
}

void save_safetensors(const std::string& path, const Safetensors& contents) {
  // The format allows no gaps, so wider elements go first to keep every tensor aligned.
  std::vector<Entry> entries;
  int64_t offset = 0;
  for (int width : {16, 8, 4, 2, 1}) {
    for (const auto& [name, tensor] : contents.tensors) {
      if (size_of(tensor.dtype()) != width) continue;
      if (name == kMetadataKey) fail(ErrorKind::value, "the tensor name '", name, "' is reserved");
      if (tensor.dtype() == DType::complex128) {
        fail(ErrorKind::type, "tensor '", name, "': safetensors cannot hold complex128");
      }
      entries.push_back(
          {name, tensor.layout(), offset, checked_add(offset, tensor.layout().bytes())});
      offset = entries.back().end;
    }
  }
  const std::string header = format_header(entries, contents);
  const uint64_t length = header.size();

  AtomicFile file(path);
  file.write(&length, kPrefixBytes);
  file.write(header.data(), length);
  for (const Entry& entry : entries) {
    file.write(contents.tensors.at(entry.name).contiguous().data(), entry.end - entry.begin);
  }
  file.commit();
}

}  // namespace alnico
