// Which stream of a GPU each thread uses.
#pragma once

#include <list>

#include "backends/cuda/stream.h"
#include "core/function_ref.h"

namespace alnico::cuda {

// Work goes to the legacy default stream. Other libraries use it too unless told otherwise, so
// tensors pass between them and alnico without a wait. Only an asynchronous run borrows another
// stream. That one follows the default stream, and the host waits for it before other threads see
// its results.
class Streams {
 public:
  // The context is active, here and in every method.
  explicit Streams(Context& context);

  // This thread's.
  Stream& current();
  // The same, made to wait for any tensors that the thread may have.
  Stream& ready();
  bool is_borrowed() { return &current() != &default_; }
  // Runs `work` with a stream of its own as the current one.
  void borrow(FunctionRef<void()> work);

  // What this thread allocates on a borrowed stream is private to it until it next waits. Each such
  // span of time has a number, and 0 stands for memory that anyone may have seen.
  uint64_t private_epoch();
  // Waits for the current stream, and so ends the epoch.
  void wait();
  // Calls `enqueue` with a stream that comes after every use of memory from that epoch.
  void after_last_use(uint64_t epoch, FunctionRef<void(const Stream&)> enqueue);
  // Waits until all that this thread has freed is free.
  void wait_for_frees();

  std::vector<Stream*> all();

 private:
  Context& context_;
  Stream default_;
  Stream freeing_;  // It follows all others and holds up none.
  std::mutex mutex_;
  std::list<Stream> busy_, idle_;
};

}  // namespace alnico::cuda
