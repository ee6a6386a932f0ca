#include "backends/cuda/libraries.h"

#include <dlfcn.h>

#include <filesystem>

#include "core/error.h"

namespace alnico::cuda {
namespace {

std::vector<std::string>& package_folders() {
  static std::vector<std::string> folders;
  return folders;
}

constexpr const char* kDriver = "install NVIDIA's driver";
constexpr const char* kExtra = "install the 'cuda' extra, or CUDA 13 with cuDNN 9";

void* open(const char* package, const char* file, const char* advice) {
  // Another copy in the process, such as PyTorch's, is the one to share.
  if (void* library = dlopen(file, RTLD_NOW | RTLD_NOLOAD)) return library;
  std::string reason;
  const auto attempt = [&](const std::string& path) {
    void* library = dlopen(path.c_str(), RTLD_NOW);
    if (!library && reason.empty()) reason = dlerror();
    return library;
  };
  for (const std::string& folder : package_folders()) {
    const std::string path = cat(folder, "/nvidia/", package, "/lib/", file);
    std::error_code unreadable;
    if (!std::filesystem::exists(path, unreadable)) continue;
    if (void* library = attempt(path)) return library;
  }
  if (void* library = attempt(file)) return library;
  fail(ErrorKind::runtime, file, " cannot be loaded (", reason, "); ", advice);
}

// The version comes first, since an old driver lacks some of the functions.
void* open_driver() {
  constexpr int kLeastVersion = 13000;
  void* library = open("", "libcuda.so.1", kDriver);
  int version = 0;
  if (void* function = dlsym(library, "cuDriverGetVersion"))
    reinterpret_cast<int (*)(int*)>(function)(&version);
  if (version < kLeastVersion)
    fail(ErrorKind::runtime, "the driver is for CUDA ", version / 1000, ", and ",
         kLeastVersion / 1000, " is needed");
  return library;
}

// NVRTC asks the system for its other half, and so would not find that in a Python package.
void* open_nvrtc() {
  void* library = open("cu13", "libnvrtc.so.13", kExtra);
  int major = 0, minor = 0;
  reinterpret_cast<int (*)(int*, int*)>(dlsym(library, "nvrtcVersion"))(&major, &minor);
  open("cu13", cat("libnvrtc-builtins.so.", major, ".", minor).c_str(), kExtra);
  return library;
}

template <class... Arguments>
void find(Entry<Arguments...>& entry, void* library, const char* name) {
  entry = {name, reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))};
  if (!entry.unchecked) fail(ErrorKind::runtime, "NVIDIA's library is too old: it has no ", name);
}

bool lacks_memory(std::string_view function, int status) {
  if (function.starts_with("cublas")) return status == CUBLAS_STATUS_ALLOC_FAILED;
  if (function.starts_with("cufft")) return status == CUFFT_ALLOC_FAILED;
  if (function.starts_with("nvrtc")) return status == NVRTC_ERROR_OUT_OF_MEMORY;
  if (function.starts_with("cudnn"))
    return status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
           status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  return function.starts_with("cu") && status == CUDA_ERROR_OUT_OF_MEMORY;
}

// After such a status, every call of the driver in this process gives it again.
bool is_sticky(int status) {
  return status == CUDA_ERROR_ILLEGAL_ADDRESS || status == CUDA_ERROR_LAUNCH_TIMEOUT ||
         status == CUDA_ERROR_ASSERT ||
         (status >= CUDA_ERROR_HARDWARE_STACK_ERROR && status <= CUDA_ERROR_LAUNCH_FAILED);
}

}  // namespace

void fail_call(const char* name, int status) {
  if (lacks_memory(name, status)) fail(ErrorKind::memory, name, " ran out of memory");
  const bool is_driver = std::isupper(name[2]);  // As in cuInit, and not in cublasLtCreate.
  if (!is_driver) fail(ErrorKind::runtime, name, " failed with status ", status);
  const char* reason = nullptr;
  driver().cuGetErrorString.unchecked(status, &reason);
  fail(ErrorKind::runtime, name, " failed: ", reason ? reason : "unknown error",
       is_sticky(status) ? "; the GPU cannot be used again until the process restarts" : "");
}

void set_package_folders(std::vector<std::string> folders) {
  package_folders() = std::move(folders);
}

#define ALNICO_FIND(name, ...) find(table.name, library, #name);
#define ALNICO_LIBRARY(Table, getter, FUNCTIONS, opened) \
  const Table& getter() {                                \
    static const Table instance = [] {                   \
      Table table;                                       \
      void* library = opened;                            \
      FUNCTIONS(ALNICO_FIND)                             \
      return table;                                      \
    }();                                                 \
    return instance;                                     \
  }

ALNICO_LIBRARY(Driver, driver, ALNICO_DRIVER_FUNCTIONS, open_driver())
ALNICO_LIBRARY(Nvml, nvml, ALNICO_NVML_FUNCTIONS, open("", "libnvidia-ml.so.1", kDriver))
ALNICO_LIBRARY(Nvrtc, nvrtc, ALNICO_NVRTC_FUNCTIONS, open_nvrtc())
ALNICO_LIBRARY(CublasLt, cublas, ALNICO_CUBLASLT_FUNCTIONS,
               open("cu13", "libcublasLt.so.13", kExtra))
ALNICO_LIBRARY(Cufft, cufft, ALNICO_CUFFT_FUNCTIONS, open("cu13", "libcufft.so.12", kExtra))
ALNICO_LIBRARY(Cudnn, cudnn, ALNICO_CUDNN_FUNCTIONS, open("cudnn", "libcudnn.so.9", kExtra))

}  // namespace alnico::cuda
