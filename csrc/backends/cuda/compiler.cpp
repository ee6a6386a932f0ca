#include "backends/cuda/compiler.h"

#include <filesystem>

#include "backends/cuda/libraries.h"
#include "backends/cuda/prelude.h"
#include "core/error.h"
#include "core/file.h"
#include "core/threads.h"

namespace alnico::cuda {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kLargestEntry = 64 << 20;

// FNV-1a, in a fixed width.
std::string digest(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
  char text[17];
  std::snprintf(text, sizeof text, "%016llx", static_cast<unsigned long long>(hash));
  return text;
}

// Empty if there is none.
fs::path cache_folder() {
  if (const char* own = std::getenv("ALNICO_CACHE_DIR")) return own;
  if (const char* shared = std::getenv("XDG_CACHE_HOME"); shared && *shared)
    return fs::path(shared) / "alnico";
  const char* home = std::getenv("HOME");
  return home ? fs::path(home) / ".cache" / "alnico" : "";
}

std::string read_entry(const fs::path& path, const std::string& key) try {
  const InputFile file(path);
  const size_t start = key.size() + digest("").size();
  if (std::cmp_less_equal(file.size(), start) || file.size() > kLargestEntry) return {};
  std::string entry(file.size(), 0);
  file.read(0, entry.data(), file.size());
  std::string image = entry.substr(start);
  return entry.starts_with(key + digest(image)) ? image : "";
} catch (const Error&) {
  return {};
}

// A cache that cannot be written only costs time.
void write_entry(const fs::path& path, const std::string& key, const std::string& image) try {
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);
  const std::string entry = key + digest(image) + image;
  AtomicFile file(path);
  file.write(entry.data(), entry.size());
  file.commit();
} catch (const Error&) {
}

std::string run_nvrtc(const std::string& source, const std::vector<std::string>& flags) {
  const Nvrtc& rtc = nvrtc();
  Handle program;
  rtc.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr);
  const std::shared_ptr<void> owner(program,
                                    [&](Handle held) { rtc.nvrtcDestroyProgram.unchecked(&held); });
  std::vector<const char*> options;
  for (const std::string& flag : flags) options.push_back(flag.c_str());
  const bool failed = rtc.nvrtcCompileProgram.unchecked(program, options.size(), options.data());
  size_t size;
  (failed ? rtc.nvrtcGetProgramLogSize : rtc.nvrtcGetCUBINSize)(program, &size);
  std::string result(size, 0);
  (failed ? rtc.nvrtcGetProgramLog : rtc.nvrtcGetCUBIN)(program, result.data());
  if (failed) fail(ErrorKind::runtime, "NVRTC refused a kernel: ", result.c_str());
  return result;
}

}  // namespace

std::vector<std::string> compile_kernels(const std::vector<std::string>& sources,
                                         int architecture) {
  const std::vector<std::string> flags = {cat("--gpu-architecture=sm_", architecture),
                                          "--std=c++17", "--fmad=false",
                                          "--device-as-default-execution-space", "--minimal"};
  const fs::path folder = cache_folder();
  std::vector<std::string> images(sources.size());
  parallel_tasks(std::ssize(sources), [&](int64_t i) {
    const std::string key = cat("// ", join(flags, " "), "\n", kPrelude, sources[i]);
    const fs::path path = folder / (digest(key) + ".kernel");
    if (!folder.empty() && !(images[i] = read_entry(path, key)).empty()) return;
    images[i] = run_nvrtc(key, flags);
    if (!folder.empty()) write_entry(path, key, images[i]);
  });
  return images;
}

}  // namespace alnico::cuda
