// Host memory. Large blocks come from one pool, because mapping fresh pages costs more than most
// kernels that fill them. Arenas, scratch space and tensors all share it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace alnico {

inline constexpr int64_t kAlignment = 64;

// Uninitialised bytes, aligned to kAlignment. Fails with ErrorKind::memory.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t bytes);
  Buffer(Buffer&& other) noexcept { *this = std::move(other); }
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(capacity_, other.capacity_);
    return *this;
  }
  ~Buffer();

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>((reinterpret_cast<uintptr_t>(block_) + kAlignment - 1) &
                                -kAlignment);
  }

 private:
  void* block_ = nullptr;
  int64_t capacity_ = 0;
};

// The pool keeps at most this many unused bytes.
void set_cache_limit(int64_t bytes);
// Returns all unused blocks to the system.
void trim_cache();

}  // namespace alnico
