#include "backends/cuda/kernel_cache.h"

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/os/file.h"

namespace alnico::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestEntry = 64 << 20, kDefaultCacheBytes = 256 << 20;
constexpr const char* kExtension = ".kernel";

// Empty if there is none.
fs::path cache_folder() {
  if (const char* own = std::getenv("ALNICO_CACHE_DIR")) return own;
  if (const char* shared = std::getenv("XDG_CACHE_HOME"); shared && *shared)
    return fs::path(shared) / "alnico";
  const char* home = std::getenv("HOME");
  return home ? fs::path(home) / ".cache" / "alnico" : "";
}

}  // namespace

// FNV-1a, in a fixed width.
std::string digest(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  char text[17];
  std::snprintf(text, sizeof text, "%016llx", static_cast<unsigned long long>(hash));
  return text;
}

std::string read_cached(const std::string& key) try {
  const fs::path path = cache_folder() / (digest(key) + kExtension);
  if (!path.has_parent_path()) return {};
  const InputFile file(path);
  const size_t start = key.size() + digest("").size();
  if (std::cmp_less_equal(file.size(), start) || file.size() > kLargestEntry) return {};
  std::string entry(file.size(), 0);
  file.read(0, entry.data(), file.size());
  std::string code = entry.substr(start);
  if (!entry.starts_with(key + digest(code))) return {};
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);  // For `evict_cached`.
  return code;
} catch (const Error&) {
  return {};
}

void write_cached(const std::string& key, const std::string& code) try {
  const fs::path folder = cache_folder();
  if (folder.empty()) return;
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  const std::string entry = key + digest(code) + code;
  AtomicFile file(folder / (digest(key) + kExtension));
  file.write(entry.data(), entry.size());
  file.commit();
} catch (const Error&) {
}

void evict_cached() try {
  const char* setting = std::getenv("ALNICO_CACHE_BYTES");
  int64_t room = setting ? std::atoll(setting) : kDefaultCacheBytes;
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (const fs::directory_entry& entry : fs::directory_iterator(cache_folder())) {
    if (entry.path().extension() == kExtension)
      entries.emplace_back(entry.last_write_time(), entry.path());
  }
  std::ranges::sort(entries, std::greater());
  for (const auto& [used, path] : entries) {
    room -= fs::file_size(path);
    if (room < 0) fs::remove(path);
  }
} catch (const fs::filesystem_error&) {  // Such as when another process is evicting too.
}

}  // namespace alnico::cuda
