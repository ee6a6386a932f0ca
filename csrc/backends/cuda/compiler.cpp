#include "backends/cuda/compiler.h"

#include <algorithm>
#include <atomic>
#include <memory>

#include "backends/cuda/kernel_cache.h"
#include "backends/cuda/kernel_headers.h"
#include "backends/cuda/libraries.h"
#include "core/error.h"
#include "core/threads.h"

namespace alnico::cuda {
namespace {

class Compiler {
 public:
  explicit Compiler(int architecture) {
    int count, major, minor;
    rtc_.nvrtcGetNumSupportedArchs(&count);
    std::vector<int> known(count);
    rtc_.nvrtcGetSupportedArchs(known.data());
    // For a GPU that it does not know, NVRTC gives PTX of an earlier one, which the driver
    // finishes.
    std::erase_if(known, [&](int other) { return other > architecture; });
    const int target = known.empty() ? architecture : std::ranges::max(known);
    gives_ptx_ = target != architecture;
    // Hopper's quickest instructions need code that is for it alone.
    const char* const suffix = target == 90 && !gives_ptx_ ? "a" : "";
    flags_ = {cat("--gpu-architecture=", gives_ptx_ ? "compute_" : "sm_", target, suffix),
              "--std=c++17", "--fmad=false", "--device-as-default-execution-space", "--minimal"};

    static const std::string headers = [] {
      std::string all;
      for (const auto& [name, text] : kernel_headers()) all += cat(name, text);
      return digest(all);
    }();
    rtc_.nvrtcVersion(&major, &minor);
    identity_ = cat("// NVRTC ", major, ".", minor, " ", join(flags_, " "), " ", headers, "\n");
  }

  // With the source, this is all that the code depends on.
  const std::string& identity() const { return identity_; }

  std::string compile(const std::string& source) const {
    std::vector<const char*> names, texts, options;
    for (const auto& [name, text] : kernel_headers()) {
      names.push_back(name);
      texts.push_back(text);
    }
    for (const std::string& flag : flags_) options.push_back(flag.c_str());
    Handle program;
    rtc_.nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", names.size(), texts.data(),
                            names.data());
    const std::shared_ptr<void> owner(
        program, [&](Handle held) { rtc_.nvrtcDestroyProgram.unchecked(&held); });
    const auto read = [&](const auto& get_size, const auto& get) {
      size_t size;
      get_size(program, &size);
      std::string result(size, 0);
      get(program, result.data());
      return result;
    };
    if (rtc_.nvrtcCompileProgram.unchecked(program, options.size(), options.data()))
      fail(ErrorKind::runtime, "NVRTC refused a kernel: ",
           read(rtc_.nvrtcGetProgramLogSize, rtc_.nvrtcGetProgramLog).c_str());
    return gives_ptx_ ? read(rtc_.nvrtcGetPTXSize, rtc_.nvrtcGetPTX)
                      : read(rtc_.nvrtcGetCUBINSize, rtc_.nvrtcGetCUBIN);
  }

 private:
  const Nvrtc& rtc_ = nvrtc();
  bool gives_ptx_;
  std::vector<std::string> flags_;
  std::string identity_;
};

}  // namespace

std::vector<std::string> compile_kernels(const std::vector<std::string>& sources,
                                         int architecture) {
  const Compiler compiler(architecture);
  std::vector<std::string> images(sources.size());
  std::atomic<bool> cache_grew = false;
  parallel_tasks(std::ssize(sources), [&](int64_t i) {
    const std::string key = compiler.identity() + sources[i];
    images[i] = read_cached(key);
    if (!images[i].empty()) return;
    images[i] = compiler.compile(sources[i]);
    write_cached(key, images[i]);
    cache_grew = true;
  });
  // Listing the cache can take as long as compiling a kernel, so a process does it only now and
  // then.
  constexpr int kWritesPerEviction = 64;
  static std::atomic<int> writes = 0;
  if (cache_grew && writes++ % kWritesPerEviction == 0) evict_cached();
  return images;
}

}  // namespace alnico::cuda
