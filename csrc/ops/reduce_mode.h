// How a scatter or a scan combines the values that meet in one place.
#pragma once

namespace alnico::ops {

enum class Reduce {
  sum,
  prod,
  min,
  max,
  none,  // The later value replaces the earlier.
};

// Whether it keeps one of the two by their order.
constexpr bool compares(Reduce reduce) { return reduce == Reduce::min || reduce == Reduce::max; }

}  // namespace alnico::ops
