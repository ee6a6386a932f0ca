// A GPU's memory.
#pragma once

#include "backends/cuda/faults.h"
#include "backends/cuda/libraries.h"
#include "core/tensor.h"

namespace alnico::cuda {

class Context;

struct DeviceBlock final : Storage {
  Context* context;
  uint64_t epoch = 0;    // See `Streams::private_epoch`.
  PendingErrors errors;  // Of the work that wrote it. The context guards them.

  ~DeviceBlock() override;
};

// It uses the driver's pool, which reuses memory in the order of the streams. Virtual GPUs have no
// pool, and ALNICO_CUDA_POOL=0 turns it off; each block is then allocated alone, and freeing waits.
class Allocator {
 public:
  // The context is active.
  Allocator(Context& context, int device);

  // Uninitialised. The first gives null where the second fails for lack of memory.
  std::shared_ptr<Storage> try_allocate(int64_t bytes);
  std::shared_ptr<Storage> allocate(int64_t bytes);
  // Returns the pool's unused memory to the system. The context is active.
  void trim();

 private:
  friend DeviceBlock;
  void free(const DeviceBlock& block);

  Context& context_;
  Handle pool_ = nullptr;
};

}  // namespace alnico::cuda
