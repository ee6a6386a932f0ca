#include "backends/metal/storage.h"

#include <bit>
#include <list>

namespace alnico::metal {
namespace {

// Sizes are rounded by at most an eighth, so that similar ones share buffers.
int64_t capacity_for(int64_t bytes) {
  return round_up(bytes, std::max<int64_t>(std::bit_floor<uint64_t>(bytes) / 8, 256));
}

class BufferPool {
 public:
  static BufferPool& instance() {
    static BufferPool& pool = *new BufferPool;
    return pool;
  }

  bool take(int64_t capacity, Writer first_writer, BufferStorage& storage) {
    const std::lock_guard lock(mutex_);
    const auto found = std::ranges::find_if(unused_, [&](const Entry& entry) {
      return entry.capacity == capacity &&
             (first_writer == Writer::gpu ||
              CommandQueue::instance().has_completed(entry.last_batch));
    });
    if (found == unused_.end()) return false;
    storage.buffer = found->buffer;
    storage.usage.last_batch = found->last_batch;
    bytes_ -= capacity;
    unused_.erase(found);
    return true;
  }

  void give(const BufferStorage& storage) {
    const int64_t capacity = storage.buffer.get().length;
    const std::lock_guard lock(mutex_);
    if (capacity > cache_limit()) return;
    unused_.push_front({storage.buffer, capacity, storage.usage.last_batch});
    bytes_ += capacity;
    shrink_to(cache_limit());
  }

  void trim(int64_t bytes) {
    const std::lock_guard lock(mutex_);
    shrink_to(bytes);
  }

 private:
  static constexpr size_t kMaxEntries = 1024;

  struct Entry {
    Ref<id<MTLBuffer>> buffer;
    int64_t capacity;
    uint64_t last_batch;
  };

  // A command buffer retains what it uses, so even those may go.
  void shrink_to(int64_t bytes) {
    for (; bytes_ > bytes || unused_.size() > kMaxEntries; unused_.pop_back())
      bytes_ -= unused_.back().capacity;
  }

  std::mutex mutex_;
  std::list<Entry> unused_;  // Newest first.
  int64_t bytes_ = 0;
};

id<MTLBuffer> new_buffer(int64_t bytes) {
  CommandQueue& queue = CommandQueue::instance();
  const int64_t most = queue.device().maxBufferLength;
  for (int attempt = 0; attempt < 2 && bytes <= most; ++attempt) {
    id<MTLBuffer> buffer = [queue.device() newBufferWithLength:std::min(capacity_for(bytes), most)
                                                       options:MTLResourceStorageModeShared];
    if (buffer) return [buffer autorelease];
    queue.finish();
    trim_pool(0);
  }
  fail(ErrorKind::memory, "cannot allocate ", bytes, " bytes on ", kDevice);
}

Tensor on_host(const Tensor& tensor) {
  return Tensor::borrow(tensor.data(), tensor.layout(), tensor.storage()->access, tensor.storage());
}

int64_t byte_offset(const Tensor& tensor) { return tensor.data() - tensor.storage()->data; }

}  // namespace

BufferStorage::~BufferStorage() {
  if (!buffer.get() || is_forked()) return;
  try {
    if (!is_exposed) BufferPool::instance().give(*this);
    // A lender may reuse its buffer at once.
    if (lender && !CommandQueue::instance().has_completed(usage.last_batch))
      enter([] { CommandQueue::instance().finish(); });
  } catch (const std::exception&) {  // The buffer is only released.
  }
}

Tensor allocate(const Layout& layout, Writer first_writer) {
  const auto storage = std::make_shared<BufferStorage>();
  storage->device = kDevice;
  storage->bytes = layout.bytes();
  if (storage->bytes > 0) {
    const bool is_sane = storage->bytes < INT64_MAX / 2;
    if (!is_sane ||
        !BufferPool::instance().take(capacity_for(storage->bytes), first_writer, *storage))
      storage->buffer = new_buffer(storage->bytes);
    storage->data = static_cast<std::byte*>([storage->buffer.get() contents]);
  }
  return {storage, layout};
}

void trim_pool(int64_t bytes) { BufferPool::instance().trim(bytes); }

std::shared_ptr<Storage> borrow(id<MTLBuffer> buffer, std::shared_ptr<void> lender) {
  if (buffer && (buffer.storageMode != MTLStorageModeShared ||
                 buffer.device != CommandQueue::instance().device()))
    fail(ErrorKind::value, "expected a buffer in shared mode, from the system's default device");
  const auto storage = std::make_shared<BufferStorage>();
  storage->device = kDevice;
  storage->bytes = buffer.length;
  storage->data = static_cast<std::byte*>([buffer contents]);
  storage->buffer = buffer;
  storage->is_exposed = true;
  storage->lender = std::move(lender);
  return storage;
}

Tensor to_write(const Tensor& tensor) {
  const BufferStorage& storage = storage_of(tensor);
  // Any work may reach an exposed buffer, through another storage or an event.
  if (storage.is_exposed) {
    CommandQueue::instance().finish();
  } else if (!CommandQueue::instance().has_completed(storage.usage.last_batch)) {
    CommandQueue::instance().finish(storage.usage.last_batch);
  }
  return on_host(tensor);
}

Tensor to_read(const Tensor& tensor) {
  const Tensor shared = to_write(tensor);
  CommandQueue::instance().raise(&storage_of(tensor).usage);
  return shared;
}

bool is_aligned(const Tensor& tensor) {
  return byte_offset(tensor) % 4 == 0 && tensor.layout().bytes() % 4 == 0;
}

void blit(const Tensor& target, const Tensor& source) {
  constexpr int64_t kPiece = int64_t{1} << 30;  // A copy of 4 GB fails without an error.
  BufferStorage &to = storage_of(target), &from = storage_of(source);
  const auto encode = [&](MPSCommandBuffer* commands) {
    id<MTLBlitCommandEncoder> encoder = [commands blitCommandEncoder];
    if (!encoder) fail(ErrorKind::memory, "cannot make a Metal encoder");
    for (int64_t done = 0, bytes = target.layout().bytes(); done < bytes; done += kPiece) {
      [encoder copyFromBuffer:from.buffer.get()
                 sourceOffset:byte_offset(source) + done
                     toBuffer:to.buffer.get()
            destinationOffset:byte_offset(target) + done
                         size:std::min(kPiece, bytes - done)];
    }
    [encoder endEncoding];
  };
  CommandQueue::instance().submit({.reads = {&from.usage}, .writes = {&to.usage}, .is_small = true},
                                  encode);
}

}  // namespace alnico::metal
