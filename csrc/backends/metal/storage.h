// Tensors in shared-mode buffers, which the host and the GPU both address.
#pragma once

#include "backends/metal/queue.h"

namespace alnico::metal {

struct BufferStorage : Storage {
  Ref<id<MTLBuffer>> buffer;  // Nil if there are no bytes.
  Usage usage;
  // Whether others know the buffer. It may then have other storages, and is never reused.
  std::atomic<bool> is_exposed = false;
  std::shared_ptr<void> lender;

  ~BufferStorage() override;
};

inline BufferStorage& storage_of(const Tensor& tensor) {
  return static_cast<BufferStorage&>(*tensor.storage());
}

enum class Writer { host, gpu };

// Uninitialised. The GPU works in order, so it may be given a buffer that is still in use.
Tensor allocate(const Layout& layout, Writer first_writer);
void trim_pool(int64_t bytes);

// A caller's buffer.
std::shared_ptr<Storage> borrow(id<MTLBuffer> buffer, std::shared_ptr<void> lender);

// The same memory as a host tensor, once the work that uses its buffer is done. Reading also raises
// the errors of that work.
Tensor to_read(const Tensor& tensor);
Tensor to_write(const Tensor& tensor);

// Whether `blit` can reach a row-major tensor.
bool is_aligned(const Tensor& tensor);
void blit(const Tensor& target, const Tensor& source);

}  // namespace alnico::metal
