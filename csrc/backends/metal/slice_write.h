// Writes that replace slices of a tensor, and leave the rest as it is.
#pragma once

#include "backends/metal/converter.h"

namespace alnico::metal {

struct SliceWrite {
  Shape view;      // The target as (outer, length, inner). Slices lie along the middle axis.
  Term positions;  // int32 (count), all in range. Of duplicates, the last wins.
  Term values;     // (outer, count, inner)
};

struct UpdatedTerm {
  Term base;
  SliceWrite write;
};

// Whether a call is a `slice_scatter`, or a `scatter` that replaces elements.
bool is_slice_write(const Call& call);
// Such a call, given its operands after the target. Single elements are slices of a flat target.
SliceWrite to_slice_write(Lowering& lowering, const Call& call, const Terms& operands);

// Some slices of the result, as (outer, length, inner). The others are never computed.
Term read_slices(const UpdatedTerm& updated, int64_t start, int64_t length, int64_t step);

}  // namespace alnico::metal
