// Reading and making the quantised matrices of ops/quantized_matrix.h.
#pragma once

#include <optional>
#include <span>

#include "backends/cpu/kernels/readable.h"
#include "backends/cpu/simd/quantized.h"

namespace alnico::cpu {

// Those that go with `vector_int8_kernels()`.
const QuantizedKernels& quantized_kernels();

class QuantizedMatrix {
 public:
  // A number for each group: (rows, groups), and optionally a factor for each block of those.
  struct PerGroup {
    Readable values;
    std::optional<Readable> block_factors;
  };

  QuantizedMatrix(const View& codes, int bits, int zero_point, PerGroup scales,
                  std::optional<PerGroup> offsets);

  int64_t rows() const { return codes_.shape[0]; }
  int64_t length() const { return length_; }
  int64_t row_bytes() const { return codes_.shape[1]; }
  // Whether its groups are whole units, as the vector kernels need. Without, only `dequantize`
  // works.
  bool has_units() const { return group_ % unit_ == 0; }
  // With no rows.
  CodeRows format() const;

  // Some rows, with their scales and offsets as floats.
  class Rows {
   public:
    // With zero scales for the rows beyond the last, up to `capacity`.
    Rows(const QuantizedMatrix& matrix, int64_t capacity);
    const CodeRows& load(int64_t first, int64_t count);
    // The elements from `first` on, which is a multiple of kCodeStep.
    void dequantize(int64_t first, int64_t count, float* out, int64_t stride) const;

   private:
    void decode(const PerGroup& source, int64_t first, float* out) const;

    const QuantizedMatrix& matrix_;
    int64_t per_row_, capacity_;
    Buffer floats_;
    CodeRows rows_;
  };

 private:
  Readable codes_;
  int bits_, zero_point_;
  PerGroup scales_;
  std::optional<PerGroup> offsets_;
  int64_t length_, group_;
  int unit_;
};

// Converts adjacent elements of any real type.
void to_floats(float* out, const void* in, DType dtype, int64_t count);

// `codes` and `out` are row-major.
void pack_codes(const View& codes, int bits, const View& out);
void quantize_groups(const View& x, int bits, std::span<const float> candidates, const View& codes,
                     const View& scales);

}  // namespace alnico::cpu
