// Every type is mapped to integer keys of the same order, so one network sorts them all.
#include "backends/cpu/kernels/sort.h"

#include <numeric>
#include <vector>

#include "backends/cpu/kernels/lines.h"
#include "backends/cpu/kernels/readable.h"
#include "backends/cpu/kernels/simd.h"
#include "core/element.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int64_t kSortCost = 32;  // For each element.

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 8, int64_t, int32_t>;
template <class Key>
constexpr Key kFirst = std::numeric_limits<Key>::min();
template <class Key>
constexpr Key kLast = std::numeric_limits<Key>::max();

// A negative float's bits count the wrong way. This is its own inverse.
template <class Key>
Key straighten(Key bits) {
  return bits < 0 ? bits ^ kLast<Key> : bits;
}

// Both zeros get one key, and so do all NaNs.
template <class T, class Key = KeyOf<T>>
Key to_key(T x, SortOrder order = {}) {
  const Key flip = order.descending ? -1 : 0;
  if constexpr (std::is_floating_point_v<T>) {
    const Key key = straighten(std::bit_cast<Key>(x + T{0})) ^ flip;
    return x == x ? key : order.nan_first ? kFirst<Key> : kLast<Key>;
  } else {
    return static_cast<Key>(x) ^ (std::is_unsigned_v<T> ? kFirst<Key> : 0) ^ flip;
  }
}

template <class T, class Key>
T from_key(Key key, SortOrder order) {
  key ^= order.descending ? -1 : 0;
  if constexpr (std::is_floating_point_v<T>) {
    return std::bit_cast<T>(straighten(key));
  } else {
    return static_cast<T>(key ^ (std::is_unsigned_v<T> ? kFirst<Key> : 0));
  }
}

template <class T>
void load_keys(KeyOf<T>* keys, const Lines& lines, int64_t line, SortOrder order) {
  const T* x = lines.input<T>(line);
  const int64_t length = lines.length, stride = lines.input_stride;
  if (stride == 1) {
    for (int64_t i = 0; i < length; ++i) keys[i] = to_key(x[i], order);
  } else {
    for (int64_t i = 0; i < length; ++i) keys[i] = to_key(x[i * stride], order);
  }
}

// The most keys that the network takes at once. Beyond the cache it slows down.
constexpr int64_t kNetworkKeys = 1 << 13;

int64_t padded_count(int64_t count) {
  return std::bit_ceil<uint64_t>(std::max(count, kMinSortKeys));
}

// `scratch` has room for twice the padded count. Returns where the sorted keys are.
template <class Key>
const Key* run_network(Key* scratch, int64_t count) {
  const int64_t padded = padded_count(count);
  Key* out = scratch + padded;
  std::fill(scratch + count, out, kLast<Key>);
  if constexpr (sizeof(Key) == 4) {
    simd().sort32(out, scratch, padded);
  } else {
    simd().sort64(out, scratch, padded);
  }
  return out;
}

// Moves the keys up to `pivot` to the front, without branching on them, and returns their count.
template <class Key>
int64_t partition(Key* keys, int64_t count, Key pivot) {
  int64_t front = 0;
  for (int64_t i = 0; i < count; ++i) {
    const Key key = keys[i];
    keys[i] = keys[front];
    keys[front] = key;
    front += key <= pivot;
  }
  return front;
}

// Quicksort, down to pieces that suit the network. After `depth` poor pivots it gives up.
template <class Key>
void sort_long(Key* keys, int64_t count, int depth) {
  if (count <= kNetworkKeys) {
    const Buffer scratch(2 * padded_count(count) * sizeof(Key));
    std::copy_n(keys, count, scratch.data<Key>());
    std::copy_n(run_network(scratch.data<Key>(), count), count, keys);
    return;
  }
  if (depth == 0) return std::sort(keys, keys + count);

  constexpr int kSamples = 128;
  Key samples[2 * kSamples];
  for (int i = 0; i < kSamples; ++i) samples[i] = keys[count / kSamples * i];
  const Key* sorted = run_network(samples, kSamples);
  const Key pivot = sorted[kSamples / 2];
  const int64_t upper = partition(keys, count, pivot);
  int64_t lower = upper;
  if (sorted[kSamples / 2 - 1] == pivot || upper == count) {  // Its many copies are done.
    lower = pivot == kFirst<Key> ? 0 : partition<Key>(keys, upper, pivot - 1);
  }
  parallel_tasks(2, [&](int64_t side) {
    side == 0 ? sort_long(keys, lower, depth - 1)
              : sort_long(keys + upper, count - upper, depth - 1);
  });
}

// Counts the keys, if they come from a range that is much shorter than they are many.
template <class Key>
bool try_counting(Key* keys, int64_t count) {
  Key low, high;
  simd().typed->min(dtype_of<Key>())(&low, keys, 1, count);
  simd().typed->max(dtype_of<Key>())(&high, keys, 1, count);
  const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  if (range >= static_cast<uint64_t>(count / 8)) return false;
  std::vector<int64_t> counts(range + 1);
  for (int64_t i = 0; i < count; ++i) ++counts[keys[i] - low];
  for (uint64_t i = 0; i <= range; ++i)
    keys = std::fill_n(keys, counts[i], low + static_cast<Key>(i));
  return true;
}

// Room to sort `length` keys.
template <class Key>
class Sorter {
 public:
  explicit Sorter(int64_t length)
      : length_(length),
        buffer_(checked_multiply(length > kNetworkKeys ? length : 2 * padded_count(length),
                                 sizeof(Key))) {}

  Key* keys() const { return buffer_.data<Key>(); }

  // The first `wanted` keys, in order. The others are lost.
  const Key* sorted(int64_t wanted) const {
    if (length_ <= 4 || wanted * 256 <= length_) {
      std::partial_sort(keys(), keys() + wanted, keys() + length_);
    } else if (length_ > kNetworkKeys) {
      if (try_counting(keys(), length_)) return keys();
      sort_long(keys(), length_, 2 * std::bit_width<uint64_t>(length_ / kNetworkKeys) + 8);
    } else {
      return run_network(keys(), length_);
    }
    return keys();
  }

 private:
  int64_t length_;
  Buffer buffer_;
};

// Copies the zeros and NaNs over those that their keys gave, with their own signs and payloads.
template <class T>
void restore_ties(const Lines& lines, int64_t line, const KeyOf<T>* sorted, SortOrder order) {
  const T* x = lines.input<T>(line);
  for (const T tie : {T{0}, std::numeric_limits<T>::quiet_NaN()}) {
    const auto key = to_key(tie, order);
    auto [next, end] = std::equal_range(sorted, sorted + lines.length, key);
    T* out = lines.output<T>(line);
    for (const T* source = x; next != end; source += lines.input_stride) {
      if (to_key(*source, order) == key) out[(next++ - sorted) * lines.output_stride] = *source;
    }
  }
}

template <class T>
void sort_lines(const Lines& lines, int64_t first, int64_t last, SortOrder order) {
  const int64_t length = lines.length, stride = lines.output_stride;
  const Sorter<KeyOf<T>> sorter(length);
  for (int64_t line = first; line < last; ++line) {
    load_keys<T>(sorter.keys(), lines, line, order);
    const auto* sorted = sorter.sorted(length);
    T* out = lines.output<T>(line);
    if (stride == 1) {
      for (int64_t i = 0; i < length; ++i) out[i] = from_key<T>(sorted[i], order);
    } else {
      for (int64_t i = 0; i < length; ++i) out[i * stride] = from_key<T>(sorted[i], order);
    }
    if constexpr (std::is_floating_point_v<T>) restore_ties<T>(lines, line, sorted, order);
  }
}

// Sorting a key together with its position is stable. Where the two exceed 63 bits, the key's low
// digit is sorted first and its high digit second. `order` has room for `length` positions.
template <class Key>
void find_order(int64_t* order, const Key* keys, int64_t length, int64_t wanted,
                const Sorter<int64_t>& sorter) {
  constexpr int kKeyBits = 8 * sizeof(Key);
  const int position_bits = std::bit_width<uint64_t>(length), digit_bits = 63 - position_bits;
  int64_t* packed = sorter.keys();
  std::iota(order, order + length, 0);
  for (int shift = 0; shift < kKeyBits; shift += digit_bits) {
    for (int64_t i = 0; i < length; ++i) {
      const uint64_t key = static_cast<std::make_unsigned_t<Key>>(keys[order[i]] ^ kFirst<Key>);
      packed[i] = (key >> shift << position_bits | i) & INT64_MAX;
    }
    const int64_t count = shift + digit_bits < kKeyBits ? length : wanted;
    const int64_t* sorted = sorter.sorted(count);
    for (int64_t i = 0; i < count; ++i)
      packed[i] = order[sorted[i] & ((int64_t{1} << position_bits) - 1)];
    std::copy_n(packed, count, order);
  }
}

template <class Visitor>
void visit_ordered(DType dtype, Visitor visitor) {
  visit_dtype(dtype, [&]<class T>() {
    if constexpr (std::is_arithmetic_v<T>) visitor.template operator()<T>();
  });
}

}  // namespace

void sort(const View& x, int axis, bool descending, const View& out) {
  const Lines lines(x, out, axis);
  parallel_for(lines.count(), lines.length * kSortCost, [&](int64_t first, int64_t last) {
    visit_ordered(x.dtype, [&]<class T>() { sort_lines<T>(lines, first, last, {descending}); });
  });
}

void argsort(const View& x, int axis, SortOrder order, const View& out) {
  const Lines lines(x, out, axis);
  const int64_t length = lines.length, wanted = out.shape[axis];
  parallel_for(lines.count(), length * kSortCost, [&](int64_t first, int64_t last) {
    const Sorter<int64_t> sorter(length);
    const Buffer keys(length * sizeof(int64_t)), found(length * sizeof(int64_t));
    for (int64_t line = first; line < last; ++line) {
      visit_ordered(x.dtype, [&]<class T>() {
        load_keys<T>(keys.data<KeyOf<T>>(), lines, line, order);
        find_order(found.data<int64_t>(), keys.data<KeyOf<T>>(), length, wanted, sorter);
      });
      int64_t* positions = lines.output<int64_t>(line);
      for (int64_t i = 0; i < wanted; ++i)
        positions[i * lines.output_stride] = found.data<int64_t>()[i];
    }
  });
}

void searchsorted(const View& sorted, const View& values, bool right, const View& out) {
  const Readable sought = Readable::contiguous(values);
  const int64_t length = sorted.shape[0], stride = sorted.strides[0];
  parallel_for(out.size(), kSortCost, [&](int64_t first, int64_t last) {
    visit_ordered(sorted.dtype, [&]<class T>() {
      const T *table = sorted.data<T>(), *x = sought.data<T>();
      // Several searches advance together, since each waits for its loads.
      constexpr int kTogether = 8;
      for (int64_t i = first; i < last; i += kTogether) {
        KeyOf<T> keys[kTogether];
        int64_t lows[kTogether] = {};
        for (int k = 0; k < kTogether; ++k) keys[k] = to_key(x[std::min(i + k, last - 1)]);
        for (int64_t count = length; count > 0; count /= 2) {
#pragma GCC unroll 8
          for (int k = 0; k < kTogether; ++k) {
            const auto middle = to_key(table[(lows[k] + count / 2) * stride]);
            const bool is_beyond = (middle < keys[k]) | (right & (middle == keys[k]));
            lows[k] += (count - count / 2) & -int64_t{is_beyond};
          }
        }
        std::copy_n(lows, std::min<int64_t>(kTogether, last - i), out.data<int64_t>() + i);
      }
    });
  });
}

}  // namespace alnico::cpu
