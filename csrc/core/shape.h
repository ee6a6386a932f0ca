// Concrete shapes, and integer arithmetic on sizes.
#pragma once

#include <cstdint>

#include "core/error.h"
#include "core/small_vector.h"

namespace alnico {

inline constexpr int kMaxRank = 16;

// Also holds strides and lists of axes.
using Shape = SmallVector<int64_t, 6>;

// Prints as a Python tuple.
template <class T, int N>
std::string to_string(const SmallVector<T, N>& items) {
  return cat("(", join(items), items.size() == 1 ? ",)" : ")");
}

constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b > 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum;
  if (__builtin_add_overflow(a, b, &sum))
    fail(ErrorKind::value, "size ", a, " + ", b, " overflows");
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product;
  if (__builtin_mul_overflow(a, b, &product)) {
    fail(ErrorKind::value, "size ", a, " * ", b, " overflows");
  }
  return product;
}

inline int64_t element_count(const Shape& shape) {
  int64_t count = 1;
  for (int64_t size : shape) count = checked_multiply(count, size);
  return count;
}

constexpr size_t hash_combine(size_t seed, size_t value) {
  const size_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15 + seed;
  return mixed ^ (mixed >> 29);
}

// Continues a hash with some numbers.
template <class Numbers = Shape>
size_t hash_numbers(size_t seed, const Numbers& numbers) {
  for (int64_t number : numbers) seed = hash_combine(seed, number);
  return seed;
}

// The axes first, first + 1, ..., last - 1.
inline Shape axis_range(int first, int last) {
  Shape axes;
  for (int axis = first; axis < last; ++axis) axes.push_back(axis);
  return axes;
}

// Checks an axis, and counts a negative one from the end.
inline int normalize_axis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    fail(ErrorKind::index, "axis ", axis, " is out of range for rank ", rank);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

// The entries of `items` at `axes`, in that order.
template <class Items>
Items select(const Items& items, const Shape& axes) {
  Items selected;
  for (int64_t axis : axes) selected.push_back(items[axis]);
  return selected;
}

}  // namespace alnico
