// The innermost float32 loops, as a table that each instruction set fills in.
//
// This folder is compiled once per instruction set. It keeps to internal linkage and away from the
// standard library, whose inline functions the linker could otherwise share between sets.
#pragma once

#include <cstdint>

#include "core/zero_rows.h"

namespace alnico::cpu {

// The most rows that the matrix microkernel handles at once.
inline constexpr int kTileRows = 6;

// What happens to a result on its way out: clamp(result + bias + residual, low, high).
struct TileEpilogue {
  const float* bias = nullptr;      // One per channel.
  const float* residual = nullptr;  // Laid out as the output, and may be the output itself.
  float low = -__builtin_inff(), high = __builtin_inff();

  [[gnu::always_inline]] TileEpilogue at(int64_t channel, int64_t offset) const {
    return {bias ? bias + channel : nullptr, residual ? residual + offset : nullptr, low, high};
  }
};

// c = a @ b for one tile. Each row of `a` is a list of segments, so that a convolution's window
// needs no copy: segment s of row r starts at a[s * a_stride + r] + a_offset.
struct GemmTile {
  const float* const* a;
  int64_t a_stride, a_offset;
  int64_t segments, depth;  // `depth` is that of one segment.
  const float* b;           // Packed, with `columns` rounded up to whole vectors.
  int rows, columns;
  float* c;
  int64_t c_stride;
  TileEpilogue finish;
  // Memory that a later tile needs. It moves on by `prefetch_step` bytes for each row of `b`.
  const char* prefetch;
  int64_t prefetch_step;
};

// c += a @ b in float64. `b` is aligned, and its rows are half a float32 panel apart, and padded to
// whole vectors.
struct GemmTile64 {
  const double *a, *b;
  double* c;
  int64_t a_stride, c_stride, depth;
  int rows, columns;
  int64_t a_step = 1;  // Along the rows of `a`.
};

// Turns two rows (x, y) into (cosine * x + sine * y, cosine * y - sine * x).
struct Rotation {
  double cosine, sine;
};
inline constexpr int64_t kRotatedColumns = 32;

// Up to one panel of a filter whose taps lie close together. For each of `channels` and `columns`
// there are `span` adjacent elements, and element i goes to segment `segments[i]`, unless that is
// -1.
struct TapBlock {
  const float* first;
  int64_t channels, columns, channel_stride, column_stride, span;
  const int64_t* segments;
};

// One output pixel for each list of `taps` cells: tap t of pixel p is cells[t * stride + p].
struct WindowRun {
  const float* const* cells;
  int64_t stride, taps, pixels, channels;
  // For a convolution [tap][j][channel], which leads from that channel to channel ^ j of its group.
  // For an average, each pixel's divisor.
  const float* weights;
  float* out;
  int64_t out_stride;
  TileEpilogue finish;
};

// One row of the results of a depthwise convolution whose taps are adjacent along it.
template <class Element>
struct DepthwiseRow {
  const Element* const* rows;  // The input under each row of the filter, or null in the padding.
  int64_t height;              // Of the filter, whose width and stride choose the kernel.
  int64_t width, pitch;        // The input's pixels in a row, and their distance.
  int64_t before;              // The padding.
  int64_t pixels, channels;
  const float* weights;  // [tap][channel]
};

// The kernels for filters that are 3, 5 and 7 wide, each with a stride of 1 and of 2.
template <class Function>
struct ByFilter {
  Function functions[3][2];

  // Null for other filters.
  [[gnu::always_inline]] Function find(int64_t width, int64_t stride) const {
    return width >= 3 && width <= 7 && width % 2 && stride <= 2
               ? functions[width / 2 - 1][stride - 1]
               : nullptr;
  }
};

// Winograd's transforms for tiles of `size` x `size` outputs of a 3x3 convolution. The (size + 2)^2
// points of a transformed tile lie `stride` apart, and are padded to whole vectors.
struct WinogradTransforms {
  void (*input)(const float* const* cells, int64_t channels, float* points, int64_t stride);
  // Output pixel i is at out + offsets[i], or outside the image if that is negative.
  void (*output)(const float* points, int64_t stride, int64_t channels, float* out,
                 const int64_t* offsets, const TileEpilogue&);
};

// The points at which F(4, 3) interpolates are 0, infinity and these with both signs. They lose
// less precision than the usual 1 and 2.
inline constexpr float kWinogradNear = 0.625f, kWinogradFar = 1.5f;

// Attention scores for up to kScoreRows queries, to be scaled, masked and exponentiated in place.
inline constexpr int kScoreRows = 4 * kTileRows;
struct ScoreBlock {
  float* scores;
  int64_t rows, length, pitch;  // Rows have room for whole vectors.
  float scale;
  const float* addends;  // Either mask may be null. The addends come first.
  const uint8_t* keeps;
  int64_t addend_stride, keep_stride;
  float fill;       // The score where `keeps` is 0.
  int64_t visible;  // The keys that the first query sees. Each later one sees one more.
  ZeroRows zero_rows;
};

// Applies an elementwise operation to `count` contiguous elements.
using TileFunction = void (*)(void* out, const void* const* in, int64_t count);
// Reduces each of `rows` contiguous rows of `length` elements, at least one, to an element.
using RowReduction = void (*)(void* out, const void* in, int64_t rows, int64_t length);

// Up to kFewRowsTile rows of float32, and a matrix of `count` rows of `length` elements.
inline constexpr int kFewRowsTile = 4;
struct FewRows {
  const float* x;
  int64_t x_stride;
  int rows;
  const void* matrix;
  int64_t stride, count, length;
  float* out;
  int64_t out_stride;
};

// The loops that read one type of float.
struct StoredFloats {
  TileFunction widen;
  void (*dot)(const FewRows&);  // out = x @ matrix.mT
  void (*mix)(const FewRows&);  // out = x @ matrix
};

// A softmax over the blocks of scores so far: the largest, and the sum of exp(score - peak).
struct SoftmaxState {
  float peak = -__builtin_inff(), total = 0;
};

inline constexpr int64_t kSoftmaxColumns = 1024;
inline constexpr int64_t kMinSortKeys = 32;

struct Bf16Kernels;
struct TypedKernels;

struct Simd {
  const char* name;
  const TypedKernels* typed;
  const Bf16Kernels* emulated_bf16;
  int lanes;
  int panel;        // The most columns that the matrix microkernel handles at once.
  int depth_block;  // The rows of a panel to work through before moving to the next tile.

  void (*gemm)(const GemmTile&);
  void (*gemm64)(const GemmTile64&);
  double (*dot64)(const double* x, const double* y, int64_t length);
  void (*axpy64)(double* y, double factor, const double* x, int64_t length);  // y += factor * x
  // Applies rotation i to rows i and i + 1, of kRotatedColumns each, for one i after another.
  void (*rotate64)(double* row, int64_t stride, const Rotation* rotations, int64_t count);
  // Copies columns, usually one panel of them, to rows that are padded with zeros to whole vectors.
  void (*pack)(float* panel, const float* b, int64_t depth, int64_t columns, int64_t row_stride,
               int64_t column_stride);

  void (*pack_taps)(float* panel, const TapBlock&);
  // Copies `length` elements from each `rows[r] + offset` to `out + r * stride`.
  void (*gather_rows)(float* out, int64_t stride, const float* const* rows, int64_t offset,
                      int64_t count, int64_t length);

  // out[r] = x . row r, and out += the sum of x[r] * row r.
  void (*dot_rows)(float* out, const float* x, const float* matrix, int64_t stride, int64_t rows,
                   int64_t length);
  void (*add_scaled_rows)(float* out, const float* x, const float* matrix, int64_t stride,
                          int64_t rows, int64_t length);
  void (*finish)(float* out, const float* sums, int64_t length, const TileEpilogue&);

  StoredFloats float32, float16, bfloat16;
  TileFunction to_float16;  // Null without an instruction for it.

  // For groups of 1, 2, 4 and 8 channels, up to half a vector.
  void (*depthwise[4])(const WindowRun&);
  ByFilter<void (*)(const DepthwiseRow<float>&, float* out, int64_t stride, const TileEpilogue&)>
      depthwise_row;
  void (*max_pool)(const WindowRun&);
  void (*avg_pool)(const WindowRun&);
  WinogradTransforms winograd2, winograd4;

  void (*softmax)(float* out, const float* x, int64_t length);
  // The same down each of up to kSoftmaxColumns adjacent columns.
  void (*softmax_columns)(float* out, const float* x, int64_t length, int64_t stride,
                          int64_t columns);
  // Writes the factor that would make each row sum to 1. Negligible weights are flushed to zero.
  void (*attention_weights)(const ScoreBlock&, float* factors);
  void (*layer_norm)(float* out, const float* x, int64_t length, const float* weight,
                     const float* bias, float eps);
  void (*rms_norm)(float* out, const float* x, int64_t length, const float* weight, float eps);
  // Turns the scores from `begin` to `end` into weights, and the rest up to `length` into zeros.
  // Gives the factor by which earlier weights shrink. The row has room for whole vectors.
  float (*softmax_block)(float* scores, int64_t begin, int64_t end, int64_t length, float scale,
                         SoftmaxState&);

  // See simd/scale_search.h.
  void (*search_scales)(float* scales, const float* groups, int64_t size, float half_range,
                        const float* candidates, int candidate_count);
  void (*round_to_codes)(float* codes, const float* x, int64_t size, float inverse_scale,
                         float half_range);

  // Scales a row of weights by `factor`, and turns their cotangents into those of the scores.
  void (*score_gradient)(float* weights, float* cotangents, int64_t length, float factor,
                         float scale);
  // Adds the row's terms for the weight, and after those for the bias, to `sums`.
  void (*layer_norm_gradient)(float* out, float* sums, const float* x, const float* g,
                              int64_t length, const float* weight, float eps);

  TileFunction add, subtract, multiply, divide, maximum, minimum;
  TileFunction sqrt, exp, log, tanh, erf, sigmoid, silu, hardswish;
  TileFunction gelu, gelu_tanh, gelu_slope, gelu_tanh_slope;
  TileFunction round, floor, ceil, trunc, expm1, log1p, log2, log10, sin, cos, pow;

  // These use up `keys`. `count` is a power of two, and at least kMinSortKeys.
  void (*sort32)(int32_t* out, int32_t* keys, int64_t count);
  void (*sort64)(int64_t* out, int64_t* keys, int64_t count);

  // `count` random words, from `first_block` steps after a state of ops/random.h.
  void (*philox)(uint32_t* out, int64_t count, const uint64_t* state, uint64_t first_block);
};

}  // namespace alnico::cpu
