// Compiled kernels on disk, in the folder ALNICO_CACHE_DIR or else "alnico" in the user's cache
// folder. An entry is the whole key, a checksum and the code, so one that is damaged or belongs to
// another key is noticed. A cache that cannot be read or written only costs time.
#pragma once

#include <string>

namespace alnico::cuda {

// Sixteen hexadecimal digits that depend on all of `bytes`.
std::string digest(std::string_view bytes);

// Empty if there is no such entry.
std::string read_cached(const std::string& key);
void write_cached(const std::string& key, const std::string& code);

// Removes the entries that were used longest ago, until the rest fit in ALNICO_CACHE_BYTES.
void evict_cached();

}  // namespace alnico::cuda
