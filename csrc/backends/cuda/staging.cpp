#include "backends/cuda/staging.h"

#include <cstring>

#include "core/threads.h"

namespace alnico::cuda {
namespace {

constexpr int64_t kBlockBytes = 4 << 20, kPieceBytes = 256 << 10;
constexpr size_t kMostBlocks = 8;
// Waking other threads would take longer than copying this much.
constexpr int64_t kMostUnsharedBytes = 1 << 20;
// The driver sends this much along with its commands, which is quicker.
constexpr int64_t kMostDirectBytes = 64 << 10;

bool is_pinned(const void* memory) {
  int attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;  // It stays 0 for memory that the driver does not know.
  void* answer = &type;
  driver().cuPointerGetAttributes(1, &attribute, &answer, address(memory));
  return type != 0;
}

void copy_on_host(void* target, const void* source, int64_t bytes) {
  if (bytes <= kMostUnsharedBytes) return static_cast<void>(std::memcpy(target, source, bytes));
  parallel_tasks(ceil_div(bytes, kPieceBytes), [&](int64_t piece) {
    const int64_t at = piece * kPieceBytes;
    std::memcpy(static_cast<char*>(target) + at, static_cast<const char*>(source) + at,
                std::min(kPieceBytes, bytes - at));
  });
}

}  // namespace

// A block that the GPU has finished with.
class Staging::Lease {
 public:
  explicit Lease(Staging& staging) : staging_(staging) {
    std::unique_lock lock(staging.mutex_);
    auto& idle = staging.idle_;
    if (idle.empty() ||
        (idle.size() < kMostBlocks && driver().cuEventQuery.unchecked(idle.front().released))) {
      driver().cuMemAllocHost_v2(&block_.data, kBlockBytes);
      driver().cuEventCreate(&block_.released, CU_EVENT_DISABLE_TIMING);
      return;
    }
    block_ = idle.front();
    idle.pop_front();
    lock.unlock();
    wait();
  }
  Lease(const Lease&) = delete;

  ~Lease() {
    const std::lock_guard lock(staging_.mutex_);
    staging_.idle_.push_back(block_);
  }

  void* data() const { return block_.data; }
  void copy(const Stream& stream, void* target, const void* source, int64_t bytes) const {
    stream.copy(target, source, bytes);
    driver().cuEventRecord(block_.released, stream.handle());
  }
  void wait() const { driver().cuEventSynchronize(block_.released); }

 private:
  Staging& staging_;
  Block block_;
};

void Staging::upload(const Stream& stream, std::byte* target, const std::byte* source,
                     int64_t bytes) {
  if (bytes == 0) return;
  if (is_pinned(source)) {
    stream.copy(target, source, bytes);
    return stream.wait();
  }
  if (bytes <= kMostDirectBytes) return stream.copy(target, source, bytes);
  for (int64_t at = 0; at < bytes; at += kBlockBytes) {
    const int64_t count = std::min(kBlockBytes, bytes - at);
    const Lease block(*this);
    copy_on_host(block.data(), source + at, count);
    block.copy(stream, target + at, block.data(), count);
  }
}

void Staging::download(const Stream& stream, std::byte* target, const std::byte* source,
                       int64_t bytes) {
  if (bytes <= kMostDirectBytes || is_pinned(target)) {
    stream.copy(target, source, bytes);
    return stream.wait();
  }
  const auto count = [&](int64_t at) { return std::min(kBlockBytes, bytes - at); };
  std::deque<Lease> coming;
  for (int64_t asked = 0, at = 0; at < bytes; at += kBlockBytes) {
    for (; asked < bytes && coming.size() < 2; asked += kBlockBytes) {
      const Lease& block = coming.emplace_back(*this);
      block.copy(stream, block.data(), source + asked, count(asked));
    }
    coming.front().wait();
    copy_on_host(target + at, coming.front().data(), count(at));
    coming.pop_front();
  }
}

}  // namespace alnico::cuda
