// Memory straight from the system.
#pragma once

#include <cstdint>

namespace alnico::os {

// 4 KiB on x86-64, 16 KiB on Apple silicon, and up to 64 KiB on other aarch64 systems.
int64_t page_bytes();

// `bytes` is a multiple of `page_bytes()`. Returns null if the system refuses.
void* map_pages(int64_t bytes);
void unmap_pages(void* data, int64_t bytes);

}  // namespace alnico::os
