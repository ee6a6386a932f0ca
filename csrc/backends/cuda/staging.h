// Copies between a GPU and host memory that may be pageable.
#pragma once

#include <deque>
#include <mutex>

#include "backends/cuda/stream.h"

namespace alnico::cuda {

// They pass through a few pinned blocks, so that the host's threads fill one while the GPU drains
// another. The stream's context is active.
class Staging {
 public:
  // The source is free on return, though the GPU may have yet to receive it.
  void upload(const Stream& stream, std::byte* target, const std::byte* source, int64_t bytes);
  // It is complete on return.
  void download(const Stream& stream, std::byte* target, const std::byte* source, int64_t bytes);

 private:
  struct Block {
    void* data;
    Handle released;  // An event that follows the GPU's last use.
  };
  class Lease;

  std::mutex mutex_;
  std::deque<Block> idle_;  // The least recently used comes first.
};

}  // namespace alnico::cuda
