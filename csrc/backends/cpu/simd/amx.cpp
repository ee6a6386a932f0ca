// The build defines ALNICO_SIMD_TABLE and ALNICO_SIMD_NAME, for the instructions and for their
// emulation.
#include "backends/cpu/simd/amx.h"

#include "backends/cpu/simd/amx_instructions.h"
#include "backends/cpu/simd/int8_rows.h"

namespace alnico::cpu {
namespace {

ALNICO_INLINE int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
ALNICO_INLINE int64_t parts(int64_t count, int64_t size) { return (count + size - 1) / size; }

// Spreads the fetching of rows, of two cache lines each, over the steps of a product.
class Lookahead {
 public:
  Lookahead(const void* first, int64_t row_bytes, int64_t rows, int64_t rows_per_step)
      : next_(static_cast<const char*>(first)),
        row_bytes_(row_bytes),
        left_(first ? rows : 0),
        rows_per_step_(rows_per_step) {}

  ALNICO_INLINE void step() {
    for (int64_t i = 0; i < rows_per_step_ && left_ > 0; ++i, --left_, next_ += row_bytes_) {
      __builtin_prefetch(next_, 0, 2);
      __builtin_prefetch(next_ + kAmxRowBytes, 0, 2);
    }
  }

 private:
  const char* next_;
  int64_t row_bytes_, left_, rows_per_step_;
};

// Each block of rows fetches its share of the `depth` rows of a later part of b.
ALNICO_INLINE Lookahead share_of_next(const void* next, int64_t row_bytes, int64_t depth,
                                      int64_t top, int64_t rows_per_step) {
  const int64_t share = rows_per_step * parts(depth, kAmxSide), first = top / kAmxBlock * share;
  return {static_cast<const char*>(next) + first * row_bytes, row_bytes,
          lesser(share, depth - first), rows_per_step};
}

ALNICO_INLINE int64_t next_rows_per_step(int64_t rows) {
  constexpr int64_t kMost = 4;  // More would hold the tiles' own loads up.
  return lesser(parts(kAmxSide, parts(rows, kAmxBlock)), kMost);
}

// Other instructions are slow beside those on tiles, so the loops here are as bare as they can be.
ALNICO_INLINE void finish_block(const AmxSums<float>& sums, int64_t rows, int64_t columns, float* c,
                                int64_t stride, const TileEpilogue finish) {
  for_each_vector(columns, [&](int64_t j, int64_t lanes) {
    const Vec bias = finish.bias ? load(finish.bias + j, lanes) : Vec{};
    const auto store_rows = [&](auto residual) {
#pragma GCC unroll 4
      for (int64_t r = 0, at = j; r < rows; ++r, at += stride) {
        const Vec sum = residual(load(&sums.values[r][j]) + bias, at);
        store(c + at, clamp(sum, finish.low, finish.high), lanes);
      }
    };
    if (!finish.residual) return store_rows([](Vec x, int64_t) { return x; });
    store_rows([&](Vec x, int64_t at) { return x + load(finish.residual + at, lanes); });
  });
}

// A block of rows stays in L1 as far as it fits, and the panels stream past it.
[[gnu::flatten]] void multiply_bf16(const AmxPanels& shared) {
  const AmxPanels p = shared;  // A copy, which the stores cannot alias.
  const int64_t steps = parts(p.depth, kAmxSide), results_per_step = parts(kAmxBlock, steps),
                next_per_step = next_rows_per_step(p.rows);
  // Tiles that would reach beyond a panel are read from a copy with zeros around it.
  const int64_t whole_steps = p.width % kAmxSide == 0 ? p.depth / kAmxSide : 0;
  alignas(64) float padded[kAmxSide][kAmxBlock] = {};

  Amx amx;
  AmxSums<float> sums;
  const auto run_block = [&](int64_t top, int64_t left, int64_t columns, int64_t b_offset) {
    const int64_t rows = lesser(kAmxBlock, p.rows - top), corner = top * p.c_stride + left;
    const TileEpilogue finish = p.finish.at(left, corner);
    Lookahead results(p.c + corner, 4 * p.c_stride, rows, results_per_step),
        residuals(finish.residual, 4 * p.c_stride, rows, results_per_step),
        next = share_of_next(p.next_b + b_offset, 4 * p.width, p.depth, top, next_per_step);
    const auto a = [&](int64_t step) {
      return AmxOperand{p.a + top * p.a_stride + step * kAmxSide, 4 * p.a_stride};
    };
    const auto b = [&](int64_t step) {
      results.step(), residuals.step(), next.step();
      const float* const first = p.b + b_offset + step * kAmxSide * p.width;
      if (step < whole_steps) return AmxOperand{first, 4 * p.width};
      for (int64_t k = 0; k < kAmxSide; ++k) {
        const bool is_inside = step * kAmxSide + k < p.depth;
        for (int64_t j = 0; j < columns; j += kLanes)
          store(&padded[k][j], is_inside ? load(first + k * p.width + j, columns - j) : Vec{});
      }
      return AmxOperand{padded, sizeof padded[0]};
    };
    multiply_block<AmxWords::bf16>(amx, sums, rows, columns, steps, a, b);
    finish_block(sums, rows, columns, p.c + corner, p.c_stride, finish);
  };
  for (int64_t top = 0; top < p.rows; top += kAmxBlock) {
    for (int64_t left = 0, panel = 0; left < p.columns; left += p.width, panel += p.b_stride) {
      const int64_t width = lesser(p.width, p.columns - left);
      for (int64_t j = 0; j < width; j += kAmxBlock)
        run_block(top, left + j, lesser(kAmxBlock, width - j), panel + j);
    }
  }
}

// Here it is the panel that stays in L1.
[[gnu::flatten]] void multiply_bytes(const Int8Panel& shared) {
  constexpr int64_t kRowBytes = 2 * kAmxRowBytes;  // Of the panel.
  const Int8Panel p = shared;
  const int64_t steps = p.groups / kAmxSide, results_per_step = parts(kAmxBlock, steps + !steps);
  const int64_t result_bytes = p.results.stride * (p.results.requantization.scales ? 1 : 4);
  Lookahead next(p.next_b, kRowBytes, p.groups, next_rows_per_step(p.rows));

  Amx amx;
  AmxSums<uint32_t> sums;
  for (int64_t top = 0; top < p.rows; top += kAmxBlock) {
    const int64_t rows = lesser(kAmxBlock, p.rows - top);
    Lookahead results(p.results.at(top, 0).data, result_bytes, rows, results_per_step);
    const auto a = [&](int64_t step) {
      return AmxOperand{p.a + top * p.a_stride + step * kAmxRowBytes, p.a_stride};
    };
    const auto b = [&](int64_t step) {
      results.step(), next.step();
      return AmxOperand{p.b + step * kAmxSide * kRowBytes, kRowBytes};
    };
    multiply_block<AmxWords::bytes>(amx, sums, rows, p.columns, steps, a, b);
    for_each_vector(p.columns, [&](int64_t j, int64_t lanes) {
      const Words start = starting_sums(p, j);
      finish_columns(p, top, rows, j, lanes,
                     [&](int64_t r) { return start + load_words(&sums.values[r][j]); });
    });
  }
}

}  // namespace

extern constinit const AmxKernels ALNICO_SIMD_TABLE = {
    .name = ALNICO_SIMD_NAME,
    .bf16 = multiply_bf16,
    .int8 = {.name = ALNICO_SIMD_NAME,
             .panel = kAmxBlock,
             .tile_rows = kAmxBlock,
             .group = 4,
             .depth_step = kAmxRowBytes,
             .signed_rows = false,
             .gather = gather_bytes<uint8_t>,
             .gemm = multiply_bytes},
};

}  // namespace alnico::cpu
