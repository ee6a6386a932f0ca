// Moving the elements of terms about, and reducing them.
#pragma once

#include "backends/metal/term.h"
#include "ops/reduce_mode.h"

namespace alnico::metal {

Term reshape(const Term& x, const Shape& shape);
Term transpose(const Term& x, const Shape& axes);
Term broadcast(const Term& x, const Shape& shape);
Term slice(const Term& x, int axis, int64_t start, int64_t length, int64_t step = 1);
// It leaves out the empty ones.
Term concat(const Terms& parts, int axis);

// The shape (outer, middle, inner), where the middle is the axes from `first` up to `last`. Many of
// MPSGraph's operations abort or go wrong above rank 4, so they are given this form.
Shape around(const Shape& shape, int first, int last);
inline Term around(const Term& x, int axis) { return reshape(x, around(x.shape, axis, axis + 1)); }

// 0, 1, ..., count - 1 as int32.
Term iota(MPSGraph* graph, int64_t count);
// Where each element of a strided view lies, from the first, as int32.
Term offsets(MPSGraph* graph, const Shape& shape, const Shape& strides);

// `take` and `take_along_axis` for int32 positions that lie within the axis.
Term gather(const Term& x, int axis, const Term& positions);
Term gather_along(const Term& x, int axis, const Term& positions);

using ops::Reduce;

// Runs `function` on x as int32, int64 or float32, which are what MPSGraph combines reliably. The
// result has the type of x, and for uint64 is right only for sums and products.
Term widened(const Term& x, FunctionRef<Term(const Term&)> function);

// Keeps the axis, with size 1.
Term reduce(Reduce how, const Term& x, int axis);

}  // namespace alnico::metal
