// One GPU: its memory, its stream and its kernels.
#pragma once

#include <atomic>
#include <mutex>
#include <span>
#include <unordered_map>

#include "backends/cuda/libraries.h"
#include "core/tensor.h"

namespace alnico::cuda {

// All work goes to the legacy default stream. Other libraries use it too unless told otherwise, so
// tensors pass between them and alnico without a wait, and either may free one at any time.
inline constexpr Handle kStream = nullptr;

// Where a kernel reports the first index that is out of range. It is host memory.
struct Fault {
  int64_t is_set, index, size;
};

class Context {
 public:
  // Makes the context current on this thread while it exists.
  class Active {
   public:
    explicit Active(const Context& context);
    Active(const Active&) = delete;
    ~Active();
  };

  // The GPUs that the driver has. This and `of` fail, saying what is missing.
  static int count();
  static Context& of(int index);
  // Returns the unused memory of every GPU in use to the system.
  static void trim_all();

  Device device() const { return {Device::Kind::cuda, index_}; }
  // Such as 90.
  int architecture() const { return architecture_; }

  // Uninitialised memory, from a pool that reuses it in the order of the stream.
  std::shared_ptr<Storage> allocate(int64_t bytes) const;

  // Between any two kinds of memory, in the order of the stream.
  void copy(void* target, const void* source, int64_t bytes) const;

  // Waits for the stream, and raises what it met.
  void synchronize();
  Fault* fault() const { return fault_; }
  // Whether work that could set the fault has been launched since the last wait.
  std::atomic<bool> may_fault = false;

  // The kernel of each source. Those that are new are compiled side by side.
  std::vector<Handle> kernels(std::span<const std::string* const> sources);

  // The rest is for whoever holds this lock, which keeps the launches of one run together.
  std::mutex launching;
  // One block that all programs use for their intermediates. It moves when it has to grow.
  std::byte* arena(int64_t bytes);
  static constexpr int64_t kWorkspaceBytes = 32 << 20;
  void* workspace();
  Handle blas();
  Handle dnn();
  Handle capture_stream();

 private:
  explicit Context(int index);
  void trim() const;

  int index_, architecture_;
  Handle context_, pool_;
  Fault* fault_;
  std::mutex loading_;
  std::unordered_map<std::string, Handle> kernels_;
  std::shared_ptr<Storage> arena_, workspace_;
  Handle blas_ = nullptr, dnn_ = nullptr, capture_stream_ = nullptr;
};

}  // namespace alnico::cuda
