#include "backends/cuda/allocator.h"

#include "backends/cuda/context.h"
#include "backends/cuda/discovery.h"

namespace alnico::cuda {

DeviceBlock::~DeviceBlock() {
  if (!data || fork_guard().is_forked()) return;
  try {
    context->allocator().free(*this);
  } catch (const Error&) {  // The driver has shut down, and the memory is gone with it.
  }
}

Allocator::Allocator(Context& context, int device) : context_(context) {
  int has_pool;
  driver().cuDeviceGetAttribute(&has_pool, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device);
  const char* setting = std::getenv("ALNICO_CUDA_POOL");
  if (!has_pool || (setting && std::string_view(setting) == "0")) return;
  uint64_t keep_all = UINT64_MAX;
  driver().cuDeviceGetDefaultMemPool(&pool_, device);
  driver().cuMemPoolSetAttribute(pool_, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_all);
}

std::shared_ptr<Storage> Allocator::try_allocate(int64_t bytes) {
  const auto block = std::make_shared<DeviceBlock>();
  block->context = &context_;
  block->device = context_.device();
  block->bytes = bytes;
  if (bytes == 0) return block;

  const Context::Active active(context_);
  Streams& streams = context_.streams();
  Address first;
  const auto attempt = [&] {
    const int status =
        pool_ ? driver().cuMemAllocAsync.unchecked(&first, bytes, streams.current().handle())
              : driver().cuMemAlloc_v2.unchecked(&first, bytes);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) {
      trim();  // The pool may hold enough in pieces, and a failed attempt may have taken the rest.
    } else if (status) {
      fail_call("cuMemAlloc", status);
    }
    return status == 0;
  };
  if (!attempt() && !attempt()) return nullptr;
  block->epoch = streams.private_epoch();
  block->data = reinterpret_cast<std::byte*>(first);
  return block;
}

std::shared_ptr<Storage> Allocator::allocate(int64_t bytes) {
  std::shared_ptr<Storage> block = try_allocate(bytes);
  if (!block) fail(ErrorKind::memory, "cannot allocate ", bytes, " bytes on ", context_.device());
  return block;
}

void Allocator::free(const DeviceBlock& block) {
  const Context::Active active(context_);
  context_.streams().after_last_use(block.epoch, [&](const Stream& stream) {
    if (pool_) return driver().cuMemFreeAsync(address(block.data), stream.handle());
    stream.wait();
    driver().cuMemFree_v2(address(block.data));
  });
}

void Allocator::trim() {
  context_.streams().wait_for_frees();
  if (pool_) driver().cuMemPoolTrimTo(pool_, 0);
}

}  // namespace alnico::cuda
