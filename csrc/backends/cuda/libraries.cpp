#include "backends/cuda/libraries.h"

#include <dlfcn.h>

#include "core/error.h"

namespace alnico::cuda {
namespace {

std::vector<std::string>& package_folders() {
  static std::vector<std::string> folders;
  return folders;
}

constexpr const char* kExtra = "install the 'cuda' extra, or CUDA 13 with cuDNN 9";

void* open(const char* package, const char* file, const char* advice) {
  // Another copy in the process, such as PyTorch's, is the one to share.
  if (void* library = dlopen(file, RTLD_NOW | RTLD_NOLOAD)) return library;
  for (const std::string& folder : package_folders()) {
    if (void* library = dlopen(cat(folder, "/nvidia/", package, "/lib/", file).c_str(), RTLD_NOW))
      return library;
  }
  if (void* library = dlopen(file, RTLD_NOW)) return library;
  fail(ErrorKind::runtime, file, " was not found; ", advice);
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

}  // namespace

void fail_call(const char* name, int status) {
  const bool is_driver = name[2] >= 'A' && name[2] <= 'Z';
  if (!is_driver) fail(ErrorKind::runtime, name, " failed with status ", status);
  const char* reason = nullptr;
  driver().cuGetErrorString.unchecked(status, &reason);
  fail(status == CUDA_ERROR_OUT_OF_MEMORY ? ErrorKind::memory : ErrorKind::runtime, name,
       " failed: ", reason ? reason : "unknown error");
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

ALNICO_LIBRARY(Driver, driver, ALNICO_DRIVER_FUNCTIONS,
               open("", "libcuda.so.1", "install NVIDIA's driver"))
ALNICO_LIBRARY(Nvrtc, nvrtc, ALNICO_NVRTC_FUNCTIONS, open_nvrtc())
ALNICO_LIBRARY(CublasLt, cublas, ALNICO_CUBLASLT_FUNCTIONS,
               open("cu13", "libcublasLt.so.13", kExtra))
ALNICO_LIBRARY(Cufft, cufft, ALNICO_CUFFT_FUNCTIONS, open("cu13", "libcufft.so.12", kExtra))
ALNICO_LIBRARY(Cudnn, cudnn, ALNICO_CUDNN_FUNCTIONS, open("cudnn", "libcudnn.so.9", kExtra))

}  // namespace alnico::cuda
