#include "backends/cpu/kernels/amx.h"

#include <cstdlib>
#include <string_view>

#include "backends/cpu/kernels/block_grid.h"
#include "backends/cpu/kernels/simd.h"
#include "core/os/cpu_features.h"
#include "core/threads.h"

namespace alnico::cpu {

extern const AmxKernels matrix_emulated_amx, matrix_amx;

namespace {

// A task's rows and results, and two groups of its panels, take about two thirds of L2.
constexpr int64_t kAmxRows = 256, kAmxDepth = 384, kAmxColumns = 768, kAmxGroupColumns = 128;

const AmxKernels* choose_amx() {
  const char* given = std::getenv("ALNICO_AMX");
  const std::string_view setting = given ? given : "";
  if (setting == "off") return nullptr;
  if (setting == "emulate") return &matrix_emulated_amx;
  if (!setting.empty())
    fail(ErrorKind::value, "ALNICO_AMX is '", setting, "', but its values are 'off' and 'emulate'");
  const std::vector<const AmxKernels*> usable = usable_amx();
  return usable.size() > 1 ? usable.back() : nullptr;
}

const AmxKernels*& chosen_amx() {
  static const AmxKernels* chosen = choose_amx();
  return chosen;
}

// Rows of pairs as the tiles read them.
class TileRows {
 public:
  // Rows are an odd number of cache lines apart, so that those of a tile fall into different sets.
  TileRows(int64_t rows, int64_t depth)
      : pitch_((ceil_div(depth, kAmxSide) | 1) * kAmxSide),
        buffer_(round_up(rows, kAmxSide) * pitch_ * sizeof(float)) {}

  float* row(int64_t index) const { return buffer_.data<float>() + index * pitch_; }
  int64_t pitch() const { return pitch_; }

  // Fills the last tile of each row with zeros.
  void end_at(int64_t rows, int64_t depth) const {
    for (int64_t r = 0; r < rows; ++r)
      std::fill(row(r) + depth, row(r) + round_up(depth, kAmxSide), 0);
  }

 private:
  int64_t pitch_;
  Buffer buffer_;
};

// A packed matrix of `depth` rows of pairs.
struct PackedPairs {
  const float* data;
  int64_t depth, columns;

  int64_t width(int64_t column) const {
    return round_up(std::min<int64_t>(simd().panel, columns - column), simd().lanes);
  }
  const float* at(int64_t row, int64_t column) const {
    return data + column * depth + row * width(column);
  }
};

// Multiplies `a`, which is `count` pairs of each row from `front` on, by some of b's columns.
void multiply_panels(const TileRows& a, int64_t rows, int64_t front, int64_t count,
                     const PackedPairs& b, int64_t left, int64_t right, float* c, int64_t c_stride,
                     const TileEpilogue& finish) {
  // The last panel of all may be narrower.
  const int64_t whole = std::max(left, right / simd().panel * simd().panel);
  for (int64_t column = left, end; column < right; column = end) {
    end = column < whole ? std::min(column + kAmxGroupColumns, whole) : right;
    const bool wraps = end == right && front + count < b.depth;
    amx()->bf16({.a = a.row(0),
                 .a_stride = a.pitch(),
                 .rows = rows,
                 .depth = count,
                 .b = b.at(front, column),
                 .width = b.width(column),
                 .b_stride = b.width(column) * b.depth,
                 .columns = end - column,
                 .c = c + column,
                 .c_stride = c_stride,
                 .finish = finish.at(column, column),
                 .next_b = wraps ? b.at(front + count, left)
                                 : b.at(end == right ? 0 : front, end < b.columns ? end : 0)});
  }
}

// Joins the parts of the rows' segments that lie from `front` on.
void gather_depth(const TileRows& a, const Gemm& g, const float* const* starts, int64_t offset,
                  int64_t rows, int64_t front, int64_t count) {
  for (int64_t done = 0, length; done < count; done += length) {
    const int64_t segment = (front + done) / g.depth, within = (front + done) % g.depth;
    length = std::min(count - done, g.depth - within);
    simd().gather_rows(a.row(0) + done, a.pitch(), starts + segment * rows, offset + within, rows,
                       length);
  }
  a.end_at(rows, count);
}

}  // namespace

std::vector<const AmxKernels*> usable_amx() {
#if defined(__x86_64__)
  if (simd().lanes == kAmxSide && os::enable_amx()) return {&matrix_emulated_amx, &matrix_amx};
#endif
  return {&matrix_emulated_amx};
}

const AmxKernels* amx() { return chosen_amx(); }

void force_amx(const AmxKernels* kernels) { chosen_amx() = kernels; }

void amx_gemm(const Gemm& g, const Epilogue& epilogue) {
  const int64_t depth = g.segments * g.depth, panel = simd().panel;
  const BlockGrid grid(g.batch, g.rows, g.columns, {kAmxRows, kAmxColumns}, {kAmxBlock, panel});
  const int64_t part = round_up(ceil_div(depth, ceil_div(depth, kAmxDepth)), kAmxSide);
  parallel_for(grid.count(), grid.area() * depth / 64, [&](int64_t first, int64_t last) {
    const TileRows a(grid.height(), part);
    const Buffer starts(grid.height() * g.segments * sizeof(float*));
    for (int64_t task = first; task < last; ++task) {
      const auto [index, top, rows, left, right] = grid[task];
      const Gemm::Member member = g.member(index);
      const int64_t corner = member.c_offset + top * g.c_stride;
      g.locate_rows(top, rows, starts.data<const float*>());
      for (int64_t front = 0; front < depth; front += part) {
        const int64_t count = std::min(part, depth - front);
        const bool are_gathered = count == depth && task > first && left > 0;
        if (!are_gathered)
          gather_depth(a, g, starts.data<const float*>(), member.a_offset, rows, front, count);
        const TileEpilogue finish =
            partial_finish(epilogue.finish, g.c, front == 0, front + count == depth);
        multiply_panels(a, rows, front, count, {g.b + member.b_offset, depth, g.columns}, left,
                        right, g.c + corner, g.c_stride, finish.at(member.bias_offset, corner));
      }
      epilogue.activate(g.c + corner + left, rows, right - left, g.c_stride);
    }
  });
}

void pack_rounded_panels(float* packed, const float* b, int64_t depth, int64_t columns,
                         int64_t row_stride, int64_t column_stride) {
  const Bf16Kernels& kernels = bf16_kernels();
  const int64_t pairs = ceil_div(depth, 2);
  const Buffer buffer(pairs * columns * sizeof(float));
  float* const rounded = buffer.data<float>();
  if (row_stride == 1) {
    for (int64_t j = 0; j < columns; ++j)
      kernels.round(rounded + j * pairs, b + j * column_stride, depth);
    return pack_panels(packed, rounded, pairs, columns, 1, pairs);
  }
  for (int64_t k = 0; k < depth; k += 2) {
    const float* const row = b + k * row_stride;
    kernels.round_rows(rounded + k / 2 * columns, row, k + 1 < depth ? row + row_stride : nullptr,
                       columns);
  }
  pack_panels(packed, rounded, pairs, columns, columns, 1);
}

void multiply_rounded(const SmallProduct& p) {
  const int64_t pairs = ceil_div(p.depth, 2);
  const TileRows a(p.rows, pairs);
  for (int64_t r = 0; r < p.rows; ++r)
    bf16_kernels().round(a.row(r), p.a + r * p.a_stride, p.depth);
  a.end_at(p.rows, pairs);
  multiply_panels(a, p.rows, 0, pairs, {p.b, ceil_div(p.packed_depth, 2), p.columns}, 0, p.columns,
                  p.c, p.c_stride, {nullptr, p.accumulates ? p.c : nullptr});
}

}  // namespace alnico::cpu
