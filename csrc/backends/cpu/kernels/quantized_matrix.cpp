#include "backends/cpu/kernels/quantized_matrix.h"

#include "backends/cpu/kernels/int8_matmul.h"
#include "backends/cpu/kernels/simd.h"
#include "core/bit_planes.h"
#include "core/element.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int64_t kMostLanes = 16;  // Kernels read scales that far beyond the last.

int code_at(const uint8_t* row, int64_t length, int bits, int64_t index) {
  int code = 0;
  for (int width : kPlaneWidths) {
    if (!(bits & width)) continue;
    const int shift = plane_shift(bits, width);
    const int64_t bit = length * shift + index * width;
    code |= (row[bit / 8] >> bit % 8 & ((1 << width) - 1)) << shift;
  }
  return code;
}

template <int Width>
void pack_plane(uint8_t* __restrict row, const uint8_t* __restrict codes, int64_t length,
                int bits) {
  if (!(bits & Width)) return;
  const int shift = plane_shift(bits, Width);
  uint8_t* const plane = row + length * shift / 8;
  for (int64_t i = 0; i < length * Width / 8; ++i) {
    int byte = 0;
    for (int k = 0; k < 8 / Width; ++k)
      byte |= (codes[i * (8 / Width) + k] >> shift & ((1 << Width) - 1)) << k * Width;
    plane[i] = byte;
  }
}

void pack_row(uint8_t* row, const uint8_t* codes, int64_t length, int bits) {
  for (auto pack : {pack_plane<8>, pack_plane<4>, pack_plane<2>, pack_plane<1>})
    pack(row, codes, length, bits);
}

}  // namespace

const QuantizedKernels& quantized_kernels() { return *vector_int8_kernels().quantized; }

void to_floats(float* out, const void* in, DType dtype, int64_t count) {
  if (const StoredFloats* kernels = stored_floats(dtype)) return kernels->widen(out, &in, count);
  visit_dtype(dtype, [&]<class T>() {
    if constexpr (std::is_arithmetic_v<T>) std::copy_n(static_cast<const T*>(in), count, out);
  });
}

QuantizedMatrix::QuantizedMatrix(const View& codes, int bits, int zero_point, PerGroup scales,
                                 std::optional<PerGroup> offsets)
    : codes_(Readable::contiguous(codes)),
      bits_(bits),
      zero_point_(zero_point),
      scales_(std::move(scales)),
      offsets_(std::move(offsets)),
      length_(codes.shape[1] * 8 / bits),
      group_(length_ / scales_.values.shape[1]),
      unit_(group_ % 32 == 0 ? 32 : 16) {}

CodeRows QuantizedMatrix::format() const {
  return {nullptr, row_bytes(), 0, length_, bits_, unit_, zero_point_, nullptr, nullptr};
}

QuantizedMatrix::Rows::Rows(const QuantizedMatrix& matrix, int64_t capacity)
    : matrix_(matrix),
      per_row_(matrix.length_ / (matrix.has_units() ? matrix.unit_ : matrix.group_)),
      capacity_(capacity),
      // The scales, the offsets, and room for the factors of either's blocks.
      floats_(3 * (capacity * per_row_ + kMostLanes) * sizeof(float)),
      rows_(matrix.format()) {}

const CodeRows& QuantizedMatrix::Rows::load(int64_t first, int64_t count) {
  float *const scales = floats_.data<float>(), *const offsets =
                                                   scales + capacity_ * per_row_ + kMostLanes;
  rows_.codes = matrix_.codes_.data<uint8_t>() + first * rows_.row_bytes;
  rows_.rows = count;
  decode(matrix_.scales_, first, scales);
  if (matrix_.offsets_) decode(*matrix_.offsets_, first, offsets);
  rows_.scales = scales;
  rows_.offsets = matrix_.offsets_ ? offsets : nullptr;
  return rows_;
}

void QuantizedMatrix::Rows::decode(const PerGroup& source, int64_t first, float* out) const {
  const auto rows_of = [&](const View& x) {
    const int64_t row_bytes = x.shape[1] * size_of(x.dtype);
    // The next call most likely wants the rows after these.
    for (int64_t i = 0; i < std::min(rows_.rows, x.shape[0] - first - rows_.rows) * row_bytes;
         i += kAlignment)
      __builtin_prefetch(x.data() + (first + rows_.rows) * row_bytes + i, 0, 2);
    return x.data() + first * row_bytes;
  };
  const View& values = source.values;
  const int64_t count = rows_.rows * values.shape[1];
  if (const auto& blocks = source.block_factors) {
    float* const factors = floats_.data<float>() + 2 * (capacity_ * per_row_ + kMostLanes);
    const int64_t runs = rows_.rows * blocks->shape[1], run = values.shape[1] / blocks->shape[1];
    to_floats(factors, rows_of(*blocks), blocks->dtype, runs);
    if (size_of(values.dtype) == 1) {
      quantized_kernels().scale_runs(out, reinterpret_cast<const uint8_t*>(rows_of(values)),
                                     values.dtype == DType::int8, factors, runs, run);
    } else {
      to_floats(out, rows_of(values), values.dtype, count);
      for (int64_t i = 0; i < count; ++i) out[i] *= factors[i / run];
    }
  } else {
    to_floats(out, rows_of(values), values.dtype, count);
  }
  if (const int64_t repeats = per_row_ / values.shape[1]; repeats > 1) {
    for (int64_t i = count; i-- > 0;) std::fill_n(out + i * repeats, repeats, float{out[i]});
  }
  std::fill(out + rows_.rows * per_row_, out + capacity_ * per_row_ + kMostLanes, 0);
}

void QuantizedMatrix::Rows::dequantize(int64_t first, int64_t count, float* out,
                                       int64_t stride) const {
  if (matrix_.has_units()) return quantized_kernels().dequantize(rows_, first, count, out, stride);
  for (int64_t j = 0; j < rows_.rows; ++j) {
    for (int64_t i = first; i < first + count; ++i) {
      const int code = code_at(rows_.codes + j * rows_.row_bytes, rows_.length, rows_.bits, i);
      const int64_t group = j * per_row_ + i / matrix_.group_;
      const float y = (code - rows_.zero_point) * rows_.scales[group];
      out[j * stride + i - first] = rows_.offsets ? y + rows_.offsets[group] : y;
    }
  }
}

void pack_codes(const View& codes, int bits, const View& out) {
  const int64_t length = codes.shape.back();
  parallel_for(codes.size() / length, length, [&](int64_t first, int64_t last) {
    for (int64_t row = first; row < last; ++row)
      pack_row(out.data<uint8_t>() + row * out.shape.back(), codes.data<uint8_t>() + row * length,
               length, bits);
  });
}

void quantize_groups(const View& x, int bits, std::span<const float> candidates, const View& codes,
                     const View& scales) {
  const Simd& set = simd();
  const int64_t length = x.shape[1], groups = scales.shape[1], size = length / groups;
  const float half_range = 1 << (bits - 1);
  parallel_for(x.shape[0], 32 * length, [&](int64_t first, int64_t last) {
    std::vector<float> row(length), side_by_side(size * set.lanes), found(set.lanes);
    std::vector<uint8_t> bytes(length);
    for (int64_t j = first; j < last; ++j) {
      to_floats(row.data(), x.data() + j * length * size_of(x.dtype), x.dtype, length);
      for (int64_t group = 0; group < groups; ++group) {
        float* const elements = row.data() + group * size;
        if (group % set.lanes == 0) {
          set.pack(side_by_side.data(), elements, size,
                   std::min<int64_t>(set.lanes, groups - group), 1, size);
          set.search_scales(found.data(), side_by_side.data(), size, half_range, candidates.data(),
                            candidates.size());
        }
        const Float16 stored(found[group % set.lanes]);
        scales.data<Float16>()[j * groups + group] = stored;
        const auto scale = static_cast<float>(stored);
        set.round_to_codes(elements, elements, size, scale == 0 ? 0 : 1 / scale, half_range);
      }
      std::transform(row.data(), row.data() + length, bytes.data(), convert<uint8_t, float>);
      pack_row(codes.data<uint8_t>() + j * codes.shape[1], bytes.data(), length, bits);
    }
  });
}

}  // namespace alnico::cpu
