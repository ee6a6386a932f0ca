#include "backends/cuda/context.h"

#include <map>

#include "backends/cuda/discovery.h"

namespace alnico::cuda {
namespace {

// Those of this thread's calls on each GPU, which `synchronize` raises.
thread_local std::map<const Context*, PendingErrors> own_errors;

}  // namespace

Context::Active::Active(const Context& context) {
  fork_guard().enter();
  driver().cuCtxPushCurrent_v2(context.context_);
}

Context::Active::~Active() {
  Handle popped;
  driver().cuCtxPopCurrent_v2.unchecked(&popped);
}

Context& Context::of(int index) {
  driver();  // Without one there is nothing to guard.
  fork_guard().enter();
  static std::mutex mutex;
  static auto& contexts = *new std::map<int, Context*>;  // Tensors may outlive static objects.
  const std::lock_guard lock(mutex);
  Context*& context = contexts[index];
  if (!context) context = new Context(index);
  return *context;
}

Context::Context(int index) : index_(index), modules_(usable_architecture(index)) {
  int device;
  driver().cuDeviceGet(&device, index);
  driver().cuDevicePrimaryCtxRetain(&context_, device);
  const Active active(*this);
  streams_.emplace(*this);
  allocator_.emplace(*this, device);
}

void Context::trim() {
  const Active active(*this);
  for (Stream* stream : streams().all()) {
    const std::lock_guard between_runs(stream->running);
    stream->release_memory();
  }
  allocator().trim();
}

void Context::synchronize() {
  finish({});
  std::exchange(own_errors[this], {}).raise();
}

void Context::finish(std::span<const Tensor> tensors) {
  const PendingErrors errors = errors_of(tensors);
  const Active active(*this);
  if (!tensors.empty()) streams().ready();
  streams().wait();
  errors.raise();
}

void Context::wait_if_pending(std::span<const Tensor> tensors) {
  if (streams().is_borrowed() || !errors_of(tensors).empty()) finish(tensors);
}

void Context::run_on_own_stream(FunctionRef<void()> work) {
  const Active active(*this);
  streams().borrow([&] {
    try {
      work();
    } catch (...) {
      // The stream must be idle when it is given back, and the first error is the one to report.
      try {
        synchronize();
      } catch (const Error&) {
      }
      throw;
    }
    synchronize();
  });
}

PendingErrors Context::errors_of(std::span<const Tensor> tensors) {
  PendingErrors errors;
  const std::lock_guard lock(errors_mutex_);
  for (const Tensor& tensor : tensors) {
    if (const auto* block = dynamic_cast<DeviceBlock*>(tensor.storage().get()))
      errors.add(block->errors);
  }
  return errors;
}

void Context::propagate_errors(std::span<const Tensor> sources, std::span<const Tensor> results,
                               const std::shared_ptr<CallStatus>& status) {
  PendingErrors errors = errors_of(sources);
  if (status) {
    errors.add(PendingErrors(status));
    own_errors[this].add(PendingErrors(status));
  }
  if (errors.empty()) return;
  for (const Tensor& result : results) {
    if (auto* block = dynamic_cast<DeviceBlock*>(result.storage().get())) {
      const std::lock_guard lock(errors_mutex_);
      block->errors.add(errors);
    } else {  // Another library's memory can carry none.
      finish(sources);
      errors.raise();
    }
  }
}

Handle Context::blas() {
  if (!blas_) cublas().cublasLtCreate(&blas_);
  return blas_;
}

Handle Context::capture_stream() {
  if (!capture_stream_) driver().cuStreamCreate(&capture_stream_, CU_STREAM_NON_BLOCKING);
  return capture_stream_;
}

}  // namespace alnico::cuda
