#include <algorithm>
#include <vector>

#include "backends/cpu/kernels/simd.h"
#include "testing.h"

namespace alnico::testing {
namespace {

template <class Key>
void check_network(void (*sort)(Key*, Key*, int64_t)) {
  for (int64_t count = cpu::kMinSortKeys; count <= 8192; count *= 2) {
    std::vector<Key> keys(count), out(count);
    for (Key& key : keys)
      key = static_cast<Key>(uint64_t{generator()} << 32 | generator()) >> pick(0, 31);
    std::vector<Key> expected = keys;
    std::ranges::sort(expected);
    sort(out.data(), keys.data(), count);
    if (out != expected)
      fail(ErrorKind::runtime, count, " keys of ", sizeof(Key), " bytes are not sorted");
  }
}

TEST(sorting_network) {
  check_network(cpu::simd().sort32);
  check_network(cpu::simd().sort64);
}

}  // namespace
}  // namespace alnico::testing
