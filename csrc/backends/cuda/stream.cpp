#include "backends/cuda/stream.h"

#include "backends/cuda/context.h"

namespace alnico::cuda {

Stream::Stream(Context& context, bool is_default) : context_(context) {
  if (!is_default) driver().cuStreamCreate(&handle_, CU_STREAM_NON_BLOCKING);
  driver().cuEventCreate(&event_, CU_EVENT_DISABLE_TIMING);
}

void Stream::follow(const Stream& other) const {
  if (&other == this) return;
  driver().cuEventRecord(event_, other.handle_);
  driver().cuStreamWaitEvent(handle_, event_, 0);
}

void Stream::copy(void* target, const void* source, int64_t bytes) const {
  if (bytes > 0) driver().cuMemcpyAsync(address(target), address(source), bytes, handle_);
}

std::byte* Stream::reserve(std::shared_ptr<Storage>& block, int64_t bytes, int64_t room) {
  if (!block || block->bytes < bytes) {
    ++moves_;
    block.reset();
    block = context_.allocator().try_allocate(room);
    if (!block) block = context_.allocator().allocate(bytes);
  }
  return block->data;
}

void Stream::release_memory() {
  ++moves_;
  arena_ = workspace_ = nullptr;
}

Fault* Stream::fault() {
  if (!fault_) {
    const Fault none = {};
    fault_ = context_.allocator().allocate(sizeof none);
    copy(fault_->data, &none, sizeof none);
  }
  return reinterpret_cast<Fault*>(fault_->data);
}

Handle Stream::dnn() {
  if (dnn_) return dnn_;
  // cuDNN opens these by name.
  cublas();
  nvrtc();
  cudnn().cudnnCreate(&dnn_);
  return dnn_;
}

}  // namespace alnico::cuda
