#include "backends/cpu/kernels/int8_matmul.h"

#include <cstring>
#include <numeric>
#include <span>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/block_grid.h"
#include "backends/cpu/kernels/simd.h"
#include "core/os/cpu_features.h"
#include "core/threads.h"

namespace alnico::cpu {

extern const Int8Kernels int8_baseline, int8_avx2, int8_avx_vnni, int8_avx512, int8_avx512_vnni,
    int8_neon, int8_neon_dot;

namespace {

constexpr int kSignBit = 0x80;  // Flipping it adds 128 to an int8, or takes 128 from a uint8.

// Each panel holds its bytes, its columns' sums and zero points, and whether the whole stack is for
// the narrow kernels. Places count int32, and do not depend on that.
struct Panels {
  int64_t width, depth, count;

  Panels(int64_t rows, int64_t columns)
      : width(int8_kernels().panel),
        depth(round_up(rows, int8_kernels().depth_step)),
        count(ceil_div(columns, width)) {}

  int64_t sums() const { return depth * width / 4; }
  int64_t zeros() const { return sums() + width; }
  int64_t is_narrow() const { return zeros() + width; }
  int64_t size() const { return is_narrow() + kAlignment / 4; }

  const Int8Kernels& kernels_for(const int32_t* packed) const {
    return packed[is_narrow()] ? *int8_kernels().narrow : int8_kernels();
  }
};

// Whether every weight is from -64 to 64, as in a model that was quantised for x86 without VNNI.
bool has_seven_bits(std::span<const uint8_t> weights, uint8_t flip) {
  uint8_t range = 0;
  for (uint8_t byte : weights) range = std::max<uint8_t>(range, (byte ^ flip) + 64);
  return range <= 128;
}

// A `Group` holds the steps that lie together.
template <class Group>
void place_column(void* panel, int64_t width, int64_t index, std::span<const int8_t> column) {
  std::byte* target = static_cast<std::byte*>(panel) + index * sizeof(Group);
  for (size_t k = 0; k < column.size(); k += sizeof(Group), target += width * sizeof(Group))
    std::memcpy(target, &column[k], sizeof(Group));
}

// The sum of each row less its zero point, as the kernels see the elements.
void sum_rows(int32_t* sums, const ByteRows& x, uint8_t flip, int32_t zero) {
  // Signed elements are summed 128 higher.
  const uint8_t raise = int8_kernels().signed_rows ? kSignBit : 0, mask = flip ^ raise;
  for (int64_t r = 0; r < x.rows; ++r) {
    uint32_t sum = 0;
    for (int64_t s = 0; s < x.segments; ++s) {
      const uint8_t* const segment = x.starts[s * x.rows + r] + x.offset;
      for (int64_t i = 0; i < x.length; ++i) sum += segment[i] ^ mask;
    }
    sums[r] = static_cast<int32_t>(sum - x.segments * x.length * (zero + raise));
  }
}

const Int8Kernels* forced = nullptr;

}  // namespace

std::vector<const Int8Kernels*> usable_int8_kernels() {
  [[maybe_unused]] const os::CpuFeatures& has = os::cpu_features();
#if defined(__aarch64__)
  if (!has.neon_dot) return {&int8_neon};
  return {&int8_neon, &int8_neon_dot};
#else
  std::vector<const Int8Kernels*> sets = {&int8_baseline};
#if defined(__x86_64__)
  if (simd().lanes < 8) return sets;
  sets.push_back(&int8_avx2);
  if (has.avx_vnni) sets.push_back(&int8_avx_vnni);
  if (simd().lanes < 16 || !has.avx512) return sets;
  sets.push_back(&int8_avx512);
  if (has.avx512_vnni) sets.push_back(&int8_avx512_vnni);
#endif
  return sets;
#endif
}

const Int8Kernels& vector_int8_kernels() {
  static const Int8Kernels& best = *usable_int8_kernels().back();
  return forced ? *forced : best;
}

void force_int8_kernels(const Int8Kernels* kernels) { forced = kernels; }

const Int8Kernels& int8_kernels() { return amx() ? amx()->int8 : vector_int8_kernels(); }

int64_t packed_int8_size(int64_t depth, int64_t columns) {
  const Panels panels(depth, columns);
  return checked_multiply(panels.count, panels.size());
}

void pack_int8(int32_t* packed, const View& b, const View& zeros) {
  const Readable by_columns = Readable::in_order(b, {0, 2, 1});
  const int64_t depth = b.shape[1], columns = b.shape[2];
  const Panels panels(depth, columns);
  const uint8_t flip = b.dtype == DType::uint8 ? kSignBit : 0;
  const bool is_narrow =
      int8_kernels().narrow && has_seven_bits({by_columns.data<uint8_t>(), size_t(b.size())}, flip);
  parallel_tasks(b.shape[0] * panels.count, [&](int64_t index) {
    int32_t* const panel = packed + index * panels.size();
    std::fill_n(panel, panels.size(), 0);
    panel[panels.is_narrow()] = is_narrow;
    const auto place =
        panels.kernels_for(panel).group == 4 ? place_column<uint32_t> : place_column<uint16_t>;
    const int64_t member = index / panels.count, first = index % panels.count * panels.width;
    std::vector<int8_t> column(panels.depth);
    for (int64_t j = 0; j < std::min(panels.width, columns - first); ++j) {
      const int64_t output = member * columns + first + j;
      std::ranges::transform(std::span(by_columns.data<uint8_t>() + output * depth, depth),
                             column.begin(), [flip](uint8_t byte) { return byte ^ flip; });
      place(panel, panels.width, j, column);
      panel[panels.sums() + j] = std::accumulate(column.begin(), column.end(), 0);
      panel[panels.zeros() + j] = zeros.data<int32_t>()[output * zeros.strides[0]] - flip;
    }
  });
}

void unpack_int8(const int32_t* packed, const View& b) {
  const int64_t depth = b.shape[0], columns = b.shape[1];
  const Panels panels(depth, columns);
  const int flip = b.dtype == DType::uint8 ? kSignBit : 0;
  parallel_tasks(panels.count, [&](int64_t index) {
    const int64_t group = panels.kernels_for(packed).group;
    const auto* panel = reinterpret_cast<const uint8_t*>(packed + index * panels.size());
    const int64_t first = index * panels.width, width = std::min(panels.width, columns - first);
    for (int64_t k = 0; k < depth; ++k) {
      const uint8_t* from = panel + k / group * group * panels.width + k % group;
      uint8_t* to = b.data<uint8_t>() + k * columns + first;
      for (int64_t j = 0; j < width; ++j) to[j] = from[j * group] ^ flip;
    }
  });
}

// Each task gathers a block of rows, and runs one panel after another past them.
void int8_gemm(const Int8Gemm& g) {
  // The rows stay in L2, and are still enough to pay for reading a panel.
  constexpr int64_t kRowsBytes = 192 << 10, kFewestRows = 56, kMostRows = 192;
  const int64_t depth = g.segments * g.length;
  const Panels panels(depth, g.columns);
  const Int8Kernels& kernels = panels.kernels_for(g.packed);
  const int64_t groups = panels.depth / kernels.group;
  const uint8_t flip = g.is_signed == kernels.signed_rows ? 0 : kSignBit;
  const int32_t a_zero = g.a_zero + (kernels.signed_rows ? -flip : flip);
  // An odd number of cache lines, so that the rows of a tile fall into different sets.
  const int64_t row_bytes = (ceil_div(4 * groups, kAlignment) | 1) * kAlignment;
  const int64_t most_rows = std::clamp(kRowsBytes / row_bytes, kFewestRows, kMostRows);
  const BlockGrid grid(g.batch, g.rows, g.columns, {most_rows, g.columns},
                       {kernels.tile_rows, panels.width});

  parallel_for(grid.count(), grid.area() * (depth + 8) / 8, [&](int64_t first, int64_t last) {
    const Buffer a(grid.height() * row_bytes), starts(grid.height() * g.segments * sizeof(void*));
    std::vector<int32_t> row_sums;
    for (int64_t task = first; task < last; ++task) {
      const auto [member, top, rows, left, right] = grid[task];
      const ByteRows x = {starts.data<const uint8_t*>(), member * g.length, rows, g.segments,
                          g.length};
      if (task == first || left == 0) {
        g.locate_rows(top, rows, starts.data<const uint8_t*>());
        kernels.gather(a.data<uint8_t>(), row_bytes, x, flip);
        row_sums.clear();
      }
      for (int64_t column = left; column < right; column += panels.width) {
        const int32_t* const panel =
            g.packed + (member * panels.count + column / panels.width) * panels.size();
        const int32_t* const zeros = panel + panels.zeros();
        if (row_sums.empty() && std::any_of(zeros, zeros + panels.width, std::identity())) {
          row_sums.resize(rows);
          sum_rows(row_sums.data(), x, flip, a_zero);
        }
        kernels.gemm({.a = a.data<uint8_t>(),
                      .a_stride = row_bytes,
                      .rows = rows,
                      .b = reinterpret_cast<const int8_t*>(panel),
                      .groups = groups,
                      .columns = static_cast<int>(std::min(panels.width, right - column)),
                      .a_zero = a_zero,
                      .column_sums = panel + panels.sums(),
                      .b_zeros = zeros,
                      .row_sums = row_sums.empty() ? nullptr : row_sums.data(),
                      .results = g.results.at(top, member * g.columns + column),
                      .next_b = reinterpret_cast<const int8_t*>(panel + panels.size())});
      }
    }
  });
}

void int8_matmul(const View& a, int32_t a_zero, const int32_t* packed, const View& out,
                 const Requantization& requantization) {
  const Readable dense = Readable::contiguous(a);
  const int64_t depth = a.shape.back(), columns = out.shape.back();
  const auto locate_rows = [&](int64_t first, int64_t count, const uint8_t** starts) {
    for (int64_t r = 0; r < count; ++r) starts[r] = dense.data<uint8_t>() + (first + r) * depth;
  };
  int8_gemm({1,
             out.size() / columns,
             columns,
             1,
             depth,
             locate_rows,
             a.dtype == DType::int8,
             a_zero,
             packed,
             {out.data(), columns, requantization}});
}

}  // namespace alnico::cpu
