#include "core/memory.h"

#include <cstdlib>
#include <mutex>
#include <vector>

#include "core/os/fork.h"
#include "core/os/pages.h"
#include "core/shape.h"

namespace alnico {
namespace {

constexpr int64_t kPooledBytes = 64 << 10;  // malloc is quicker below this.
constexpr int64_t kMaxBytes = int64_t{1} << 56;
constexpr size_t kMaxBlocks = 256;  // Keeps the search for a fit short.

// AddressSanitizer can guard only what comes from malloc, with no slack.
#ifdef ALNICO_GUARDED_BLOCKS
constexpr bool kIsGuarded = true;
#else
constexpr bool kIsGuarded = false;
#endif

struct Block {
  void* data;
  int64_t bytes;
};

class Pool {
 public:
  // Never destroyed: tensors may outlive static destructors.
  static Pool& instance() {
    static Pool& pool = *new Pool;
    return pool;
  }

  Block take(int64_t bytes) {
    std::lock_guard lock(mutex_);
    // The tightest fit that wastes at most a third; among equals the newest, which is in cache.
    auto best = unused_.end();
    for (auto block = unused_.begin(); block != unused_.end(); ++block) {
      const int64_t most = best == unused_.end() ? bytes + bytes / 2 : best->bytes;
      if (block->bytes >= bytes && block->bytes <= most) best = block;
    }
    if (best != unused_.end()) {
      const Block block = *best;
      unused_.erase(best);
      cached_ -= block.bytes;
      return block;
    }
    bytes = round_up(bytes, os::page_bytes());
    if (void* data = os::map_pages(bytes)) return {data, bytes};
    shrink_to(0);
    return {os::map_pages(bytes), bytes};
  }

  void give(Block block) {
    std::lock_guard lock(mutex_);
    if (block.bytes > limit_) {
      os::unmap_pages(block.data, block.bytes);
      return;
    }
    unused_.push_back(block);
    cached_ += block.bytes;
    shrink_to(limit_);
  }

  void set_limit(int64_t bytes) {
    std::lock_guard lock(mutex_);
    shrink_to(limit_ = bytes);
  }
  void trim() {
    std::lock_guard lock(mutex_);
    shrink_to(0);
  }

 private:
  Pool() {
    unused_.reserve(kMaxBlocks + 1);  // So that give() cannot throw.
    const auto unlock = [] { instance().mutex_.unlock(); };
    os::on_fork({[] { instance().mutex_.lock(); }, unlock, unlock});
  }

  void shrink_to(int64_t bytes) {
    while (cached_ > bytes || unused_.size() > kMaxBlocks) {
      os::unmap_pages(unused_.front().data, unused_.front().bytes);
      cached_ -= unused_.front().bytes;
      unused_.erase(unused_.begin());
    }
  }

  std::mutex mutex_;
  std::vector<Block> unused_;  // Oldest first.
  int64_t cached_ = 0;
  int64_t limit_ = 512 << 20;
};

}  // namespace

Buffer::Buffer(int64_t bytes) {
  if (kIsGuarded) {
    if (posix_memalign(&block_, kAlignment, bytes)) block_ = nullptr;
  } else if (bytes < kPooledBytes) {
    block_ = std::malloc(bytes + kAlignment);
  } else if (bytes <= kMaxBytes) {
    const Block block = Pool::instance().take(bytes);
    block_ = block.data;
    capacity_ = block.bytes;
  }
  if (!block_) fail(ErrorKind::memory, "cannot allocate ", bytes, " bytes");
}

Buffer::~Buffer() {
  if (capacity_ > 0) {
    Pool::instance().give({block_, capacity_});
  } else {
    std::free(block_);
  }
}

void set_cache_limit(int64_t bytes) {
  if (bytes < 0) fail(ErrorKind::value, "the cache limit must be at least 0 bytes, got ", bytes);
  Pool::instance().set_limit(bytes);
}

void trim_cache() { Pool::instance().trim(); }

}  // namespace alnico
