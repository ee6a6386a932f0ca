// The GPU's one command queue: encoding work, waiting for it, and delivering its errors.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <mutex>

#include "backends/metal/objc.h"

namespace alnico::metal {

// The first error that one thread's work has met, until it is raised.
using Inbox = std::shared_ptr<std::optional<Error>>;

// What the queue knows of a buffer.
struct Usage {
  std::atomic<uint64_t> last_batch = 0;
  Inbox writer;  // Whoever reads the buffer hears of its errors too.
};

struct Work {
  SmallVector<Usage*, 8> reads = {}, writes = {};
  // Runs once the work has completed, and throws what went wrong. It must not call the queue.
  std::function<void()> check = {};
  // Small pieces share a command buffer while the GPU is busy.
  bool is_small = false;
};

class Queue {
 public:
  // Fails if there is no GPU.
  static Queue& instance();

  id<MTLDevice> device() const { return device_.get(); }

  // Only one thread encodes at a time. Nothing waits, unless the GPU is far behind.
  void submit(Work work, FunctionRef<void(MPSCommandBuffer*)> encode);

  bool has_completed(uint64_t batch) const { return batch <= completed_; }
  // Waits for all work so far.
  void finish();
  // Raises the error of this thread's completed work, or of that which wrote a buffer.
  void raise(const Usage* read = nullptr);

 private:
  struct Batch {
    uint64_t number;
    // Encoding a graph may commit the underlying command buffer and go on in another.
    std::vector<Ref<id<MTLCommandBuffer>>> parts = {};
    std::vector<std::pair<Inbox, std::function<void()>>> checks = {};
  };

  Queue();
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
