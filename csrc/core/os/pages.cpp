#include "core/os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>

namespace alnico::os {

constexpr int64_t kHugePageBytes = 2 << 20;

int64_t page_bytes() {
  static const int64_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

void* map_pages(int64_t bytes) {
  // A huge page must be aligned, so map with slack and cut it off again.
  const int64_t slack = bytes >= kHugePageBytes ? kHugePageBytes : 0;
  void* mapping =
      mmap(nullptr, bytes + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  if (slack == 0) return mapping;
  const int64_t head = -reinterpret_cast<uintptr_t>(mapping) % kHugePageBytes;
  std::byte* data = static_cast<std::byte*>(mapping) + head;
  if (head > 0) munmap(mapping, head);
  munmap(data + bytes, slack - head);
#ifdef MADV_HUGEPAGE
  madvise(data, bytes, MADV_HUGEPAGE);
#endif
  return data;
}

void unmap_pages(void* data, int64_t bytes) { munmap(data, bytes); }

}  // namespace alnico::os
