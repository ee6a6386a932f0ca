// The GPU's one command queue: encoding work, waiting for it, and delivering its errors.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>

#include "backends/metal/objc.h"

namespace alnico::metal {

// The first error that one thread's work has met, until it is raised.
using PendingError = std::shared_ptr<std::optional<Error>>;

// What the queue knows of a buffer.
struct Usage {
  std::atomic<uint64_t> last_batch = 0;
  PendingError writer;  // Its errors also reach whoever reads the buffer.
};

struct Submission {
  SmallVector<Usage*, 8> reads = {}, writes = {};
  // Runs once the work has completed, and throws what went wrong. It must not call the queue.
  std::function<void()> check = {};
  // Small pieces share a command buffer while the GPU is busy.
  bool is_small = false;
};

class CommandQueue {
 public:
  // Fails if there is no GPU.
  static CommandQueue& instance();

  id<MTLDevice> device() const { return device_.get(); }

  // Only one thread encodes at a time. Nothing waits, unless the GPU is far behind.
  void submit(Submission work, FunctionRef<void(MPSCommandBuffer*)> encode);

  bool has_completed(uint64_t batch) const { return batch <= completed_; }
  // Waits for a batch and those before it: by default, for all work so far.
  void finish(uint64_t batch = UINT64_MAX);
  // Raises the error of this thread's completed work, or of that which wrote a buffer.
  void raise(const Usage* read = nullptr);

 private:
  struct Batch {
    uint64_t number;
    // Encoding a graph may commit the underlying command buffer and go on in another.
    std::vector<Ref<id<MTLCommandBuffer>>> parts = {};
    std::vector<std::pair<PendingError, std::function<void()>>> checks = {};
  };

  CommandQueue();
  void note_part();
  void commit();
  void retire();
  void wait(std::unique_lock<std::mutex>& lock, size_t batches);

  Ref<id<MTLDevice>> device_;
  Ref<id<MTLCommandQueue>> queue_;
  std::mutex mutex_;
  Ref<MPSCommandBuffer*> open_;  // That of the last batch, until it is committed.
  std::deque<Batch> batches_;
  std::atomic<uint64_t> completed_ = 0;
};

}  // namespace alnico::metal
