#include "backends/cpu/kernels/int8_matmul.h"

#include <cstdlib>
#include <cstring>

#include "backends/cpu/kernels/simd.h"
#include "core/copy.h"
#include "core/os/cpu_features.h"
#include "core/threads.h"

namespace alnico::cpu {

extern const Int8Kernels int8_baseline, int8_avx2, int8_avx_vnni, int8_avx512, int8_avx512_vnni,
    int8_neon, int8_neon_dot;

namespace {

constexpr int64_t kBlockRows = 64;  // Of `a`, which stay in L2 while a task's panel stays in L1.
constexpr int kSignBit = 0x80;      // Flipping it adds 128 to an int8, or takes 128 from a uint8.

// Each panel holds its bytes, its columns' sums and zero points, and whether it is narrow.
struct Panels {
  int64_t width, groups, count;

  Panels(const Int8Kernels& kernels, int64_t depth, int64_t columns)
      : width(kernels.panel),
        groups((depth + kInt8Group - 1) / kInt8Group),
        count((columns + width - 1) / width) {}
  int64_t sums() const { return groups * width; }
  int64_t zeros() const { return sums() + width; }
  int64_t is_narrow() const { return zeros() + width; }
  int64_t size() const { return is_narrow() + width; }
};

// Copies a row, as int8 or uint8, and returns its sum.
template <class Byte>
int32_t copy_row(uint8_t* __restrict to, const uint8_t* from, int64_t length, uint8_t flip) {
  uint32_t sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += static_cast<Byte>(to[i] = from[i] ^ flip);
  return static_cast<int32_t>(sum);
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
  if (simd().lanes < 16) return sets;
  sets.push_back(&int8_avx512);
  if (has.avx512_vnni) sets.push_back(&int8_avx512_vnni);
#endif
  return sets;
#endif
}

const Int8Kernels& int8_kernels() {
  static const Int8Kernels& best = *usable_int8_kernels().back();
  return forced ? *forced : best;
}

void force_int8_kernels(const Int8Kernels* kernels) { forced = kernels; }

int64_t packed_int8_size(const Int8Kernels& kernels, int64_t depth, int64_t columns) {
  const Panels panels(kernels, depth, columns);
  return checked_multiply(panels.count, panels.size());
}

void pack_int8(const Int8Kernels& kernels, int32_t* packed, const View& b, const View& zeros) {
  const int64_t depth = b.shape[0], columns = b.shape[1];
  const Panels panels(kernels, depth, columns);
  const int flip = b.dtype == DType::uint8 ? kSignBit : 0;
  parallel_tasks(panels.count, [&](int64_t index) {
    int32_t* panel = packed + index * panels.size();
    std::fill_n(panel, panels.size(), 0);
    const int64_t first = index * panels.width, width = std::min(panels.width, columns - first);
    const int64_t down = b.strides[0], across = b.strides[1];
    const uint8_t* source = b.data<uint8_t>() + first * across;
    int widest = 0;
    for (int64_t k = 0; k < depth; k += 2) {
      int8_t* to =
          reinterpret_cast<int8_t*>(panel + k / kInt8Group * panels.width) + k % kInt8Group;
      int32_t* sums = panel + panels.sums();
      for (int64_t j = 0; j < width; ++j) {
        const uint8_t* from = source + k * down + j * across;
        const auto even = static_cast<int8_t>(from[0] ^ flip),
                   odd = static_cast<int8_t>(k + 1 < depth ? from[down] ^ flip : 0);
        to[j * kInt8Group] = even;
        to[j * kInt8Group + 1] = odd;
        sums[j] += even + odd;
        widest = std::max(widest, std::abs(even) + std::abs(odd));
      }
    }
    for (int64_t j = 0; j < width; ++j)
      panel[panels.zeros() + j] = zeros.data<int32_t>()[(first + j) * zeros.strides[0]] - flip;
    panel[panels.is_narrow()] = widest <= 128;
  });
}

void unpack_int8(const Int8Kernels& kernels, const int32_t* packed, const View& b) {
  const int64_t depth = b.shape[0], columns = b.shape[1];
  const Panels panels(kernels, depth, columns);
  const int flip = b.dtype == DType::uint8 ? kSignBit : 0;
  parallel_tasks(panels.count, [&](int64_t index) {
    const auto* panel = reinterpret_cast<const uint8_t*>(packed + index * panels.size());
    const int64_t first = index * panels.width, width = std::min(panels.width, columns - first);
    for (int64_t k = 0; k < depth; ++k) {
      const uint8_t* from = panel + k / kInt8Group * kInt8Group * panels.width + k % kInt8Group;
      uint8_t* to = b.data<uint8_t>() + k * columns + first;
      for (int64_t j = 0; j < width; ++j) to[j] = from[j * kInt8Group] ^ flip;
    }
  });
}

void int8_matmul(const Int8Kernels& kernels, const View& a, int32_t a_zero, const int32_t* packed,
                 const View& out) {
  const int64_t depth = a.shape.back(), columns = out.shape.back(),
                rows = element_count(out.shape) / columns;
  const Panels panels(kernels, depth, columns);
  const int64_t pitch = panels.groups * kInt8Group;
  const uint8_t flip = (a.dtype == DType::int8) == kernels.signed_rows ? 0 : kSignBit;
  a_zero += kernels.signed_rows ? -flip : flip;

  const Tensor padded = Tensor::empty(DType::uint8, {rows, pitch}),
               sums = Tensor::empty(DType::int32, {rows});
  Tensor dense;
  if (!a.is_contiguous()) copy((dense = Tensor::empty(a.dtype, a.shape)).view(), a);
  const uint8_t* source = dense ? dense.data<uint8_t>() : a.data<uint8_t>();
  parallel_for(rows, depth / 4, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      uint8_t* to = padded.data<uint8_t>() + row * pitch;
      const int32_t sum =
          (kernels.signed_rows ? copy_row<int8_t> : copy_row<uint8_t>)(to, source + row * depth,
                                                                       depth, flip);
      sums.data<int32_t>()[row] = static_cast<int32_t>(sum - depth * a_zero);
      std::fill(to + depth, to + pitch, 0);
    }
  });

  const int64_t blocks = (rows + kBlockRows - 1) / kBlockRows;
  parallel_for(
      blocks * panels.count, std::min(rows, kBlockRows) * panels.size() / 4,
      [&](int64_t begin, int64_t end) {
        for (int64_t task = begin; task < end; ++task) {
          const int64_t top = task / panels.count * kBlockRows, index = task % panels.count,
                        left = index * panels.width;
          const int32_t* panel = packed + index * panels.size();
          // Each tile fetches another cache line of each group in the next panel.
          const auto* next =
              reinterpret_cast<const int8_t*>(packed + (index + 1) % panels.count * panels.size());
          const int64_t lines = std::max<int64_t>(panels.width * kInt8Group / kAlignment, 1);
          const auto gemm = panel[panels.is_narrow()] ? kernels.narrow_gemm : kernels.gemm;
          for (int64_t row = top; row < std::min(top + kBlockRows, rows); row += kInt8TileRows) {
            gemm({.a = padded.data<uint8_t>() + row * pitch,
                  .b = reinterpret_cast<const int8_t*>(panel),
                  .groups = panels.groups,
                  .rows = static_cast<int>(std::min<int64_t>(kInt8TileRows, rows - row)),
                  .columns = static_cast<int>(std::min(panels.width, columns - left)),
                  .a_zero = a_zero,
                  .row_sums = sums.data<int32_t>() + row,
                  .column_sums = panel + panels.sums(),
                  .b_zeros = panel + panels.zeros(),
                  .c = out.data<int32_t>() + row * columns + left,
                  .c_stride = columns,
                  .prefetch = next + (row - top) / kInt8TileRows % lines * kAlignment});
          }
        }
      });
}

}  // namespace alnico::cpu
