// The innermost loops that come in several types, as a table that each instruction set fills in.
#pragma once

#include "backends/cpu/simd/table.h"
#include "core/dtype_enum.h"

namespace alnico::cpu {

// Beyond this, a prime factor's quadratic butterfly costs more than Bluestein's method.
inline constexpr int kLargestRadix = 31;

// Splits each of several interleaved transforms of complex128 into `radix` shorter ones.
struct FftPass {
  double* out;
  const double* x;
  int64_t transforms, length;
  int radix;
  const double* roots;  // exp(-2 pi i k / length) is at k * root_stride.
  int64_t root_stride;
};

// Multiplies point k of each interleaved transform, or its conjugate, by factors[k].
struct PointScaling {
  double* out;
  const double *x, *factors;
  int64_t length, transforms;
  bool conjugates;
};

// Each gives the loop for a type, or null.
using TileFinder = TileFunction (*)(DType);
using ReductionFinder = RowReduction (*)(DType);

struct TypedKernels {
  // For float64, and for float32 unless `Simd` has the function. They need FMA.
  TileFinder exp, exp2, expm1, sinh, cosh, tanh, erf;
  TileFinder log, log2, log10, log1p, asinh, acosh, atanh, pow, hypot;
  TileFinder sin, cos, tan, asin, acos, atan, atan2;
  // For real types but the half ones.
  ReductionFinder sum, prod, max, min;
  ReductionFinder argmax, argmin;  // Their results are int64.
  void (*fft_pass)(const FftPass&);
  void (*scale_points)(const PointScaling&);
};

}  // namespace alnico::cpu
