// One GPU: its memory, its streams and its kernels.
#pragma once

#include <list>
#include <span>
#include <unordered_map>

#include "backends/cuda/staging.h"
#include "core/function_ref.h"

namespace alnico::cuda {

// Work goes to the legacy default stream. Other libraries use it too unless told otherwise, so
// tensors pass between them and alnico without a wait. Only `run_on_own_stream` uses other streams:
// each follows the default one, and the host waits for it before other threads see its results.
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

  Device device() const { return {Device::Kind::cuda, index_}; }
  // Such as 90.
  int architecture() const { return architecture_; }

  // Uninitialised memory, from a pool that reuses it in the order of the streams.
  std::shared_ptr<Storage> allocate(int64_t bytes);
  // Returns unused memory to the system.
  void trim();

  // This thread's.
  Stream& stream();
  // The same, ready for work on any tensors that the thread has.
  Stream& ready_stream();
  Staging& staging() { return staging_; }

  // As those of `DeviceMemory`.
  void synchronize();
  void finish(std::span<const Tensor> tensors);
  void settle(std::span<const Tensor> tensors);
  void run_on_own_stream(FunctionRef<void()> work);

  // Gives `results` the verdicts of `sources`, and that of the call which wrote them, if it has
  // one.
  void hand_on(std::span<const Tensor> sources, std::span<const Tensor> results,
               const std::shared_ptr<Verdict>& own = {});

  // The kernel of each source. Those that are new are compiled side by side.
  std::vector<Handle> kernels(std::span<const std::string* const> sources);

  // The rest is for whoever holds this lock, which keeps the launches of one run together.
  std::mutex launching;
  Handle blas();
  Handle capture_stream();

 private:
  struct Block;

  explicit Context(int index);
  void free(const Block& block);
  void trim_pool();
  Verdicts verdicts_of(std::span<const Tensor> tensors);

  int index_, architecture_;
  Handle context_, pool_;
  Staging staging_;

  std::optional<Stream> default_stream_;
  std::mutex streams_mutex_;
  std::optional<Stream> freeing_stream_;
  std::list<Stream> busy_streams_, idle_streams_;

  std::mutex verdicts_mutex_, loading_;
  std::unordered_map<std::string, Handle> kernels_;
  Handle blas_ = nullptr, capture_stream_ = nullptr;
};

// Whether this is the child of a process that has started the driver, which is then unusable.
bool is_forked();

}  // namespace alnico::cuda
