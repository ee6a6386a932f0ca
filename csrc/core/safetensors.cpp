#include "core/safetensors.h"

#include <bit>
#include <cctype>
#include <cstring>
#include <set>
#include <vector>

#include "core/device_memory.h"
#include "core/json.h"
#include "core/os/file.h"
#include "core/threads.h"

namespace alnico {
namespace {

static_assert(std::endian::native == std::endian::little, "The format is little-endian.");

constexpr int64_t kPrefixBytes = sizeof(uint64_t);
constexpr int64_t kChunkBytes = 2 << 20;
constexpr char kMetadataKey[] = "__metadata__";

// In the order of DType. The format has no complex128.
constexpr std::string_view kTypeNames[kDTypeCount - 1] = {"BOOL", "I8",  "I16", "I32", "I64",
                                                          "U8",   "U16", "U32", "U64", "F16",
                                                          "BF16", "F32", "F64", "C64"};

struct Entry {
  std::string name;
  Layout layout;
  int64_t begin, end;  // In the data that follow the header.
  bool is_wanted = true;
};

// The bytes of a file or of memory.
struct Source {
  int64_t size;
  FunctionRef<void(int64_t offset, void* target, int64_t bytes)> read;
  const InputFile* to_map = nullptr;
  const std::set<std::string>* names = nullptr;  // Of the tensors to read, if not all.
};

// Objects of objects of short lists, without repeated names.
class Outline final : public JsonOutline {
 public:
  Outline() : JsonOutline("its header", 3) {}

  bool start_object(size_t) override {
    if (depth_ == 1) fields_.clear();
    return enter(2);
  }
  bool key(std::string& name) override {
    items_ = 0;
    if (!(depth_ == 1 ? names_ : fields_).insert(name).second) {
      fail(ErrorKind::value, "its header names '", name, "' twice");
    }
    return true;
  }

 private:
  bool scalar() override {
    if (depth_ == 3 && ++items_ > kMaxRank) {
      fail(ErrorKind::value, "its header has a list of more than ", kMaxRank, " numbers");
    }
    return true;
  }

  int items_ = 0;
  std::set<std::string> names_, fields_;
};

// Fails with advice if the first bytes are those of a file that is often mistaken for this kind.
void refuse_other_formats(const Source& file) {
  constexpr int64_t kSniffedBytes = 256;
  std::string start(std::min(file.size, kSniffedBytes), '\0');
  file.read(0, start.data(), start.size());
  const auto refuse = [](const char* what) { fail(ErrorKind::value, "it seems to be ", what); };
  if (start.starts_with("version https://git-lfs"))
    refuse("a Git LFS pointer; fetch the file itself with 'git lfs pull'");
  if (start.starts_with("PK\x03\x04"))
    refuse("a zip archive, such as a PyTorch or .npz file; export it as ONNX or safetensors");
  if (start.starts_with("GGUF")) refuse("a GGUF file, which this function does not read");
  if (start.starts_with("\x93NUMPY")) refuse("a NumPy array; read it with numpy.load");
  // Field 1 of a protocol buffer with a small number, the IR version, and then a later field.
  constexpr std::string_view kOnnxFields = "\x12\x1a\x22\x28\x32\x3a\x42";
  if (start.size() > 2 && start[0] == '\x08' && start[1] > 0 && start[1] < 32 &&
      kOnnxFields.find(start[2]) != kOnnxFields.npos)
    refuse("an ONNX model; read it with alnico.onnx.load, or convert it with 'alnico convert'");
  start.erase(0, start.find_first_not_of(" \t\r\n\xef\xbb\xbf"));  // Also a byte-order mark.
  for (char& letter : start) letter = std::tolower(static_cast<unsigned char>(letter));
  if (start.starts_with("<!") || start.starts_with("<html") || start.starts_with("<?xml"))
    refuse("an HTML page; download the file itself, and not the page that shows it");
}

std::string read_header(const Source& file) {
  uint64_t length = 0;
  if (file.size < kPrefixBytes) fail(ErrorKind::value, "it has only ", file.size, " bytes");
  file.read(0, &length, kPrefixBytes);
  const uint64_t room = std::min(file.size - kPrefixBytes, kMaxSafetensorsHeader);
  if (length > room) {
    refuse_other_formats(file);
    fail(ErrorKind::value, "it declares a header of ", length, " bytes, and at most ", room,
         " are possible");
  }
  std::string text(length, '\0');
  file.read(kPrefixBytes, text.data(), length);
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == text.npos || text[first] != '{')
    fail(ErrorKind::value, "its header is not a JSON object");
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

Entry parse_entry(const std::string& name, const Json& entry, bool is_wanted) try {
  if (!is_wanted) {
    const Shape range = parse_sizes(entry, "data_offsets");
    if (range.size() != 2 || range[1] < range[0]) fail(ErrorKind::value, "its offsets are ", range);
    return {name, {}, range[0], range[1], false};
  }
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

std::map<std::string, Tensor> read_tensors(const Source& file, int64_t start,
                                           const std::vector<Entry>& entries) {
  struct Chunk {
    int64_t offset;
    uint8_t* target;
    int64_t bytes;
    bool is_bool;
  };
  const std::shared_ptr<void> mapping = file.to_map ? file.to_map->map() : nullptr;
  std::map<std::string, Tensor> tensors;
  std::vector<Chunk> chunks;
  for (const auto& [name, layout, begin, end, is_wanted] : entries) {
    if (!is_wanted) continue;
    const bool is_bool = layout.dtype == DType::bool_;
    if (mapping && !is_bool && (start + begin) % size_of(layout.dtype) == 0) {
      tensors[name] = Tensor::borrow(static_cast<char*>(mapping.get()) + start + begin, layout,
                                     Access::read_only, mapping);
      continue;
    }
    uint8_t* target = (tensors[name] = Tensor::empty(layout)).data<uint8_t>();
    for (int64_t at = begin; at < end; at += kChunkBytes)
      chunks.push_back(
          {start + at, target + (at - begin), std::min(kChunkBytes, end - at), is_bool});
  }
  // Most of the time goes into faulting in fresh pages, which threads can share.
  parallel_for(chunks.size(), file.size / (chunks.size() + 1), [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const auto [offset, target, bytes, is_bool] = chunks[i];
      file.read(offset, target, bytes);
      if (is_bool) {  // Kernels rely on a bool being 0 or 1.
        std::transform(target, target + bytes, target, [](uint8_t flag) { return flag != 0; });
      }
    }
  });
  return tensors;
}

std::string format_header(const std::vector<Entry>& entries, const Safetensors& contents) try {
  Json header = Json::object();
  if (!contents.metadata.empty()) header[kMetadataKey] = contents.metadata;
  for (const auto& [name, layout, begin, end, is_wanted] : entries) {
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

Safetensors read_contents(const Source& file, std::string_view name) {
  Safetensors contents;
  std::vector<Entry> entries;
  int64_t start = kPrefixBytes;
  try {
    const std::string text = read_header(file);
    start += text.size();
    const Json header = Outline().parse(text);
    for (const auto& [key, value] : header.items()) {
      if (key == kMetadataKey) {
        contents.metadata = parse_metadata(value);
      } else {
        entries.push_back(parse_entry(key, value, !file.names || file.names->contains(key)));
      }
    }
    check_coverage(entries, file.size - start);
  } catch (Error& error) {
    if (error.kind() != ErrorKind::io)
      error.add_context(cat("cannot load ", name, " as safetensors"));
    throw;
  }
  contents.tensors = read_tensors(file, start, entries);
  return contents;
}

void write_contents(const Safetensors& contents, FunctionRef<void(const void*, int64_t)> write) {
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
  write(&length, kPrefixBytes);
  write(header.data(), length);
  for (const Entry& entry : entries) {
    write(to_host(contents.tensors.at(entry.name)).contiguous().data(), entry.end - entry.begin);
  }
}

}  // namespace

Safetensors load_safetensors(const std::string& path, bool map,
                             const std::set<std::string>* names) {
  const InputFile file(path);
  const auto read = [&](int64_t offset, void* target, int64_t bytes) {
    file.read(offset, target, bytes);
  };
  return read_contents({file.size(), read, map ? &file : nullptr, names}, cat("'", path, "'"));
}

Safetensors parse_safetensors(std::string_view bytes) {
  const auto read = [&](int64_t offset, void* target, int64_t count) {
    std::memcpy(target, bytes.data() + offset, count);
  };
  return read_contents({std::ssize(bytes), read}, "the data");
}

void save_safetensors(const std::string& path, const Safetensors& contents) {
  AtomicFile file(path);
  write_contents(contents, [&](const void* source, int64_t bytes) { file.write(source, bytes); });
  file.commit();
}

std::string format_safetensors(const Safetensors& contents) {
  std::string result;
  write_contents(contents, [&](const void* source, int64_t bytes) {
    result.append(static_cast<const char*>(source), bytes);
  });
  return result;
}

}  // namespace alnico
