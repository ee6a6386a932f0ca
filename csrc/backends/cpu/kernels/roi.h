// Pooling regions of interest in float32. The operands are those of ops/roi.h, and each image's
// number has been checked.
#pragma once

#include "core/tensor.h"

namespace alnico::cpu {

// `rows` and `columns` are (regions, bins, 2).
void roi_max_pool(const View& x, const View& images, const View& rows, const View& columns,
                  const View& out);

// `rows` and `columns` are (regions, bins, samples).
void roi_sample(const View& x, const View& images, const View& rows, const View& columns,
                bool takes_max, const View& out);

}  // namespace alnico::cpu
