// One GPU: its parts, and waiting for its work and the errors of that.
#pragma once

#include <span>

#include "backends/cuda/allocator.h"
#include "backends/cuda/modules.h"
#include "backends/cuda/staging.h"
#include "backends/cuda/streams.h"

namespace alnico::cuda {

class Context {
 public:
  // Makes the context current on this thread while it exists.
  class Active {
   public:
    explicit Active(const Context& context);
    Active(const Active&) = delete;
    ~Active();
  };

  // Fails, saying what is missing, if that GPU is not usable.
  static Context& of(int index);

  Device device() const { return {Device::Kind::cuda, index_}; }
  Allocator& allocator() { return *allocator_; }
  Streams& streams() { return *streams_; }
  Modules& modules() { return modules_; }
  Staging& staging() { return staging_; }

  // Returns unused memory to the system.
  void trim();

  // As those of `DeviceMemory`.
  void synchronize();
  void finish(std::span<const Tensor> tensors);
  void wait_if_pending(std::span<const Tensor> tensors);
  void run_on_own_stream(FunctionRef<void()> work);

  PendingErrors errors_of(std::span<const Tensor> tensors);
  // Gives `results` the pending errors of `sources`, and the status of the call that wrote them,
  // if it has one.
  void propagate_errors(std::span<const Tensor> sources, std::span<const Tensor> results,
                        const std::shared_ptr<CallStatus>& status = {});

  // The rest is for whoever holds this lock. Libraries' handles and plans serve one thread at a
  // time.
  std::mutex launching;
  Handle blas();
  Handle capture_stream();

 private:
  explicit Context(int index);

  int index_;
  Modules modules_;
  Handle context_;
  Staging staging_;
  // These are made once the context is active.
  std::optional<Streams> streams_;
  std::optional<Allocator> allocator_;

  std::mutex errors_mutex_;
  Handle blas_ = nullptr, capture_stream_ = nullptr;
};

}  // namespace alnico::cuda
