// A queue of work on a GPU, with the memory that such work shares. Its context is active whenever
// it is used.
#pragma once

#include <mutex>

#include "backends/cuda/faults.h"
#include "backends/cuda/libraries.h"
#include "core/tensor.h"

namespace alnico::cuda {

class Context;

class Stream {
 public:
  static constexpr int64_t kWorkspaceBytes = 32 << 20;

  // The legacy default stream, or one that runs beside it.
  Stream(Context& context, bool is_default);

  Context& context() const { return context_; }
  Handle handle() const { return handle_; }

  // Makes the work that comes here next wait for all that `other` has so far.
  void follow(const Stream& other) const;
  void wait() const { driver().cuStreamSynchronize(handle_); }
  // Between any two kinds of memory.
  void copy(void* target, const void* source, int64_t bytes) const;

  // The rest is for whoever holds this lock, which keeps the launches of one run together. Take it
  // before the context's `launching`.
  std::mutex running;

  // For all intermediates, and for libraries. Each moves when it has to grow.
  std::byte* arena(int64_t bytes) {
    return reserve(arena_, bytes, bytes + std::min(bytes / 4, kMostSpareBytes));
  }
  std::byte* workspace(int64_t bytes = kWorkspaceBytes) {
    return reserve(workspace_, bytes, std::max(bytes, kWorkspaceBytes));
  }
  // It grows whenever one of them has moved.
  int64_t moves() const { return moves_; }
  void release_memory();

  // Where kernels leave the first fault that they meet.
  Fault* fault();
  Handle dnn();

 private:
  // The arena has some room to spare, so that slowly growing shapes seldom move it.
  static constexpr int64_t kMostSpareBytes = 64 << 20;

  std::byte* reserve(std::shared_ptr<Storage>& block, int64_t bytes, int64_t room);

  Context& context_;
  Handle handle_ = nullptr, event_, dnn_ = nullptr;
  std::shared_ptr<Storage> arena_, workspace_, fault_;
  int64_t moves_ = 0;
};

}  // namespace alnico::cuda
