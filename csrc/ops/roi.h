// Pooling regions of interest into grids of bins.
//
// Each takes x (N, C, H, W), the number of each region's image (R), and then where the bins lie
// along the rows (R, height, ...) and along the columns (R, width, ...). Each gives (R, C, height,
// width), with 0 for a bin that is empty.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// The last axes hold a bin's first pixel and the one after its last. Gives the largest in between.
extern const Op roi_max_pool;

enum class RoiReduce { avg, max };

// The last axes hold the positions of a bin's samples, or NaN where it has no more; reduce. Gives
// the mean ("avg") of the bilinear samples, or the largest ("max") of their weighted corners. Up
// to one pixel outside the image a sample reads the edge, and beyond that it reads 0.
extern const Op roi_sample;

}  // namespace alnico::ops
