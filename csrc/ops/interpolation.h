// What the operations of resampling.h share: which pixels a position reads, and with what weights.
#pragma once

#include "ops/resampling.h"

namespace alnico::ops {

enum class Rounding { half_up, half_down, half_even, half_odd, floor, ceil };

// A pixel along one axis, as int64, and its share of a sample, which is null if it has all.
struct Tap {
  Value position, weight;
};
using Taps = SmallVector<Tap, 4>;

class Interpolation {
 public:
  explicit Interpolation(const Attrs& attrs);
  static std::vector<AttrSpec> with_attributes(std::vector<AttrSpec> more);

  // The type in which pixels of the given type are read.
  DType dtype(DType pixels) const;
  Taps taps(Value source) const;
  // The weight of a pixel at any distance from a sample, for the linear and cubic modes.
  Value weight_at(const Value& distance) const;
  // Positions from a scale such as 1.3, which float32 cannot hold, miss a tie by a rounding error.
  // If ties matter, this moves them back.
  Value with_exact_ties(const Value& source) const;

 private:
  Value rounded(const Value& x) const;
  // Keys' kernel at distances up to 1, and from 1 to 2.
  Value cubic_near(const Value& d) const;
  Value cubic_far(const Value& d) const;

  ResampleMode mode_;
  Rounding rounding_;
  double cubic_a_;
};

// Where pixel i of the new size lies among the old ones. Without a scale this divides whole numbers
// once, so that ties are exact.
Value source_positions(const Value& i, const Dim& old_size, const Dim& new_size,
                       Alignment alignment, const Value& scale = {});
Value is_inside(const Value& position, const Dim& size);
// Takes taps that lie within the axis. Their shape replaces it.
Value sample(const Value& x, int axis, const Taps& taps);

}  // namespace alnico::ops
