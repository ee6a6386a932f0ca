// NVIDIA's libraries, each opened at its first use. That fails, saying what is missing.
#pragma once

#include <string>
#include <vector>

#include "nvidia.h"

namespace alnico::cuda {

using namespace nvidia;

inline Address address(const void* pointer) { return reinterpret_cast<Address>(pointer); }

[[noreturn]] void fail_call(const char* name, int status);

// Calling it throws unless it succeeds.
template <class... Arguments>
struct Entry {
  const char* name;
  int (*unchecked)(Arguments...);

  void operator()(Arguments... arguments) const {
    if (const int status = unchecked(arguments...)) fail_call(name, status);
  }
};

#define ALNICO_ENTRY(name, ...) Entry<__VA_ARGS__> name;
struct Driver {
  ALNICO_DRIVER_FUNCTIONS(ALNICO_ENTRY)
};
struct Nvml {
  ALNICO_NVML_FUNCTIONS(ALNICO_ENTRY)
};
struct Nvrtc {
  ALNICO_NVRTC_FUNCTIONS(ALNICO_ENTRY)
};
struct CublasLt {
  ALNICO_CUBLASLT_FUNCTIONS(ALNICO_ENTRY)
};
struct Cufft {
  ALNICO_CUFFT_FUNCTIONS(ALNICO_ENTRY)
};
struct Cudnn {
  ALNICO_CUDNN_FUNCTIONS(ALNICO_ENTRY)
};
#undef ALNICO_ENTRY

const Driver& driver();
const Nvml& nvml();
const Nvrtc& nvrtc();
const CublasLt& cublas();
const Cufft& cufft();
const Cudnn& cudnn();

// Folders that may hold NVIDIA's Python packages. They are tried before the system's libraries.
void set_package_folders(std::vector<std::string> folders);

// A handle that is destroyed with this.
class Owned {
 public:
  explicit Owned(const Entry<Handle>& destroy) : destroy_(destroy.unchecked) {}
  Owned(const Owned&) = delete;
  ~Owned() {
    if (handle_) destroy_(handle_);
  }

  Handle* out() { return &handle_; }
  operator Handle() const { return handle_; }

 private:
  int (*destroy_)(Handle);
  Handle handle_ = nullptr;
};

}  // namespace alnico::cuda
