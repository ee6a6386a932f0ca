#include "backends/cpu/kernels/narrow_matmul.h"

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

// With more rows of activations than this, filling a vector's lanes with them is quicker.
constexpr int64_t kMostFewRows = 8;
// With few rows, a task reads about this many weights: enough to pay for starting it, and few
// enough to stay in L2 for a second tile of rows.
constexpr int64_t kFewRowsWeights = 64 << 10;
// With many, a task takes this many rows of weights, which are whole tiles and whole vectors,
// against all the activations of a batch.
constexpr int64_t kWeightRows = 48, kBatchRows = 512;
// Matrix units would wait for the activations, unless more weights share each pass over those.
constexpr int64_t kMostAmxWeightRows = 192;
// They need this many rows to pay for rounding the weights, and more to beat products of int8.
constexpr int64_t kAmxRowsOverFloats = 32, kAmxRowsOverInt8 = 128;
// The floats of each row that are widened at once.
constexpr int64_t kDepthChunk = 8 * kCodeStep;
static_assert(kWeightRows % kTileRows == 0);

// Some rows of x, and where their results go.
struct Batch {
  const float* x;
  int64_t first_row, rows, depth, columns;
  float* out;  // Row 0 of all.
  const Epilogue& epilogue;

  // Takes sums of the shape (rows, count), for the columns from `left` on.
  void finish(const float* sums, int64_t stride, int64_t left, int64_t count) const {
    const int64_t corner = first_row * columns + left;
    for (int64_t r = 0; r < rows; ++r) {
      const int64_t at = corner + r * columns;
      simd().finish(out + at, sums + r * stride, count, epilogue.finish.at(left, at));
    }
    epilogue.activate(out + corner, rows, count, columns);
  }

  // Calls `compute(left, count, sums, stride)` for sums of that shape, in tasks.
  template <class MakeWorker>
  void by_rows(MakeWorker make_worker) const {
    const int64_t width = round_up(ceil_div(kFewRowsWeights, depth), simd().lanes);
    parallel_for(ceil_div(columns, width), width * depth, [&](int64_t first, int64_t last) {
      const Buffer sums(rows * width * sizeof(float));
      auto compute = make_worker(width);
      for (int64_t left = first * width; left < std::min(last * width, columns); left += width) {
        const int64_t count = std::min(width, columns - left);
        compute(left, count, sums.data<float>(), width);
        finish(sums.data<float>(), width, left, count);
      }
    });
  }

  // The same for sums of the shape (count, rows), which may be padded to whole tiles and vectors.
  template <class MakeWorker>
  void by_columns(int64_t height, MakeWorker make_worker) const {
    const Simd& set = simd();
    const int64_t stride = round_up(rows, 2 * set.lanes) + set.lanes;  // Off the powers of two.
    parallel_for(ceil_div(columns, height), height * depth * rows,
                 [&](int64_t first, int64_t last) {
                   const Buffer sums(height * stride * sizeof(float)),
                       transposed(height * rows * sizeof(float));
                   auto compute = make_worker(height);
                   for (int64_t left = first * height; left < std::min(last * height, columns);
                        left += height) {
                     const int64_t count = std::min(height, columns - left);
                     compute(left, count, sums.data<float>(), stride);
                     set.pack(transposed.data<float>(), sums.data<float>(), rows, count, 1, stride);
                     finish(transposed.data<float>(), round_up(count, set.lanes), left, count);
                   }
                 });
  }

  // Multiplies by `count` rows of weights of any float type.
  void dot(const StoredFloats& kernels, const void* weights, int64_t count, float* sums,
           int64_t stride) const {
    for (int64_t r = 0; r < rows; r += kFewRowsTile) {
      kernels.dot({x + r * depth, depth,
                   static_cast<int>(std::min<int64_t>(kFewRowsTile, rows - r)), weights, depth,
                   count, depth, sums + r * stride, stride});
    }
  }
};

void for_each_batch(const View& x, const View& out, const Epilogue& epilogue,
                    FunctionRef<void(const Batch&)> run) {
  const Readable dense = Readable::contiguous(x);
  const int64_t depth = x.shape.back(), columns = out.shape.back(), rows = out.size() / columns;
  const int64_t height = ceil_div(rows, ceil_div(rows, kBatchRows));
  for (int64_t top = 0; top < rows; top += height) {
    run({dense.data<float>() + top * depth, top, std::min(height, rows - top), depth, columns,
         out.data<float>(), epilogue});
  }
}

// The usual microkernel with the roles exchanged: it reads rows of widened weights in place, and
// panels of packed activations. `make_reader(capacity)` gives a task's `read(left, count, first,
// depth, out, stride)`, which widens part of some rows.
template <class MakeReader>
void multiply_widened(const Batch& batch, bool uses_amx, MakeReader make_reader) {
  const Simd& set = simd();
  const auto packed_rows = [&](int64_t depth) { return uses_amx ? ceil_div(depth, 2) : depth; };
  const int64_t width = round_up(batch.rows, set.lanes);
  const int64_t chunk =
      round_up(ceil_div(batch.depth, ceil_div(batch.depth, kDepthChunk)), kCodeStep);
  const Buffer packed(packed_rows(batch.depth) * width * sizeof(float));
  parallel_for(ceil_div(batch.rows, set.panel), set.panel * batch.depth,
               [&](int64_t first, int64_t last) {
                 for (int64_t row = first * set.panel; row < std::min(last * set.panel, batch.rows);
                      row += set.panel) {
                   for (int64_t k = 0; k < batch.depth; k += chunk) {
                     const int64_t depth = std::min(chunk, batch.depth - k);
                     (uses_amx ? pack_rounded_panels : set.pack)(
                         packed.data<float>() + packed_rows(k) * width + row * packed_rows(depth),
                         batch.x + row * batch.depth + k, depth,
                         std::min<int64_t>(set.panel, batch.rows - row), 1, batch.depth);
                   }
                 }
               });
  const int64_t pitch = chunk + set.lanes;
  const int64_t share = round_up(ceil_div(batch.columns, 2 * available_threads()), kAmxBlock);
  batch.by_columns(
      uses_amx ? std::min(share, kMostAmxWeightRows) : kWeightRows, [&](int64_t capacity) {
        return
            [&, read = make_reader(capacity), widened = Buffer(capacity * pitch * sizeof(float))](
                int64_t left, int64_t count, float* sums, int64_t stride) mutable {
              for (int64_t k = 0; k < batch.depth; k += chunk) {
                const int64_t depth = std::min(chunk, batch.depth - k);
                read(left, count, k, depth, widened.data<float>(), pitch);
                const SmallProduct product = {widened.data<float>(),
                                              pitch,
                                              count,
                                              packed.data<float>() + packed_rows(k) * width,
                                              depth,
                                              depth,
                                              width,
                                              sums,
                                              stride,
                                              k > 0};
                uses_amx ? multiply_rounded(product) : multiply(product);
              }
            };
      });
}

void multiply_dequantized(const Batch& batch, const QuantizedMatrix& weights, bool uses_amx) {
  if (batch.rows > kMostFewRows) {
    return multiply_widened(batch, uses_amx, [&](int64_t capacity) {
      return [rows = QuantizedMatrix::Rows(weights, capacity)](int64_t left, int64_t count,
                                                               int64_t first, int64_t depth,
                                                               float* out, int64_t stride) mutable {
        if (first == 0) rows.load(left, count);
        rows.dequantize(first, depth, out, stride);
      };
    });
  }
  constexpr int64_t kRowsInL1 = 4;
  batch.by_rows([&](int64_t) {
    return [&, rows = QuantizedMatrix::Rows(weights, kRowsInL1),
            floats = Buffer(kRowsInL1 * batch.depth * sizeof(float))](
               int64_t left, int64_t count, float* sums, int64_t stride) mutable {
      for (int64_t j = 0; j < count; j += kRowsInL1) {
        const int64_t loaded = rows.load(left + j, std::min(kRowsInL1, count - j)).rows;
        rows.dequantize(0, batch.depth, floats.data<float>(), batch.depth);
        batch.dot(simd().float32, floats.data(), loaded, sums + j, stride);
      }
    };
  });
}

int64_t rounded_words(const CodeRows& format) {
  return format.units() * words_per_unit(format.unit);
}

void multiply_few_rounded(const Batch& batch, const QuantizedMatrix& weights) {
  const QuantizedKernels& kernels = quantized_kernels();
  const CodeRows format = weights.format();
  const int64_t pitch =
      round_up(batch.depth, kCodeStep) / 2 + round_up(format.units(), simd().lanes);
  const Buffer buffer((batch.rows * pitch + rounded_words(format)) * sizeof(uint32_t));
  uint32_t *const arranged = buffer.data<uint32_t>(), *const words = arranged + batch.rows * pitch;
  for (int64_t r = 0; r < batch.rows; ++r) {
    kernels.round_row(format, batch.x + r * batch.depth, words);
    kernels.arrange_row(format, words, arranged + r * pitch);
  }
  batch.by_rows([&](int64_t capacity) {
    return [&, rows = QuantizedMatrix::Rows(weights, capacity)](
               int64_t left, int64_t count, float* sums, int64_t stride) mutable {
      const CodeRows& codes = rows.load(left, count);
      for (int64_t r = 0; r < batch.rows; r += kernels.gemv_rows) {
        kernels.gemv(codes, arranged + r * pitch, pitch,
                     std::min<int64_t>(kernels.gemv_rows, batch.rows - r), sums + r * stride,
                     stride);
      }
    };
  });
}

void multiply_many_rounded(const Batch& batch, const QuantizedMatrix& weights) {
  const Simd& set = simd();
  const QuantizedKernels& kernels = quantized_kernels();
  const CodeRows format = weights.format();
  const int64_t words = rounded_words(format), panel = kernels.panel;
  const auto rows_in_panel = [&](int64_t top) { return std::min(panel, batch.rows - top); };
  const Buffer panels(round_up(batch.rows, panel) * words * sizeof(uint32_t));
  parallel_for(
      ceil_div(batch.rows, panel), 4 * panel * batch.depth, [&](int64_t first, int64_t last) {
        const Buffer rounded(panel * words * sizeof(uint32_t));
        for (int64_t top = first * panel; top < std::min(last * panel, batch.rows); top += panel) {
          for (int64_t r = 0; r < rows_in_panel(top); ++r)
            kernels.round_row(format, batch.x + (top + r) * batch.depth,
                              rounded.data<uint32_t>() + r * words);
          // Packing only moves words, whatever they hold.
          set.pack(panels.data<float>() + top * words, rounded.data<float>(), words,
                   rows_in_panel(top), 1, words);
        }
      });

  const int64_t pitch = round_up(batch.depth, kCodeStep) + kAlignment;
  batch.by_columns(kWeightRows, [&](int64_t capacity) {
    return [&, rows = QuantizedMatrix::Rows(weights, capacity), bytes = Buffer(capacity * pitch)](
               int64_t left, int64_t count, float* sums, int64_t stride) mutable {
      CodeRows unpacked = rows.load(left, count);
      kernels.unpack(unpacked, bytes.data<uint8_t>(), pitch);
      unpacked.codes = bytes.data<uint8_t>();
      unpacked.row_bytes = pitch;
      unpacked.rows = round_up(count, kernels.tile_rows);
      std::fill(bytes.data<uint8_t>() + count * pitch,
                bytes.data<uint8_t>() + unpacked.rows * pitch, 0);
      for (int64_t top = 0; top < batch.rows; top += panel) {
        kernels.gemm(unpacked, panels.data<uint32_t>() + top * words,
                     ceil_div(rows_in_panel(top), set.lanes), sums + top, stride);
      }
    };
  });
}

}  // namespace

void half_matmul(const View& x, const View& weights, bool may_round, const View& out,
                 const Epilogue& epilogue) {
  const Readable dense = Readable::contiguous(weights);
  const StoredFloats& kernels = *stored_floats(weights.dtype);
  const auto element = [&](int64_t row, int64_t column) -> const void* {
    return dense.data<uint16_t>() + row * dense.shape[1] + column;
  };
  for_each_batch(x, out, epilogue, [&](const Batch& batch) {
    if (batch.rows <= kMostFewRows) {
      return batch.by_rows([&](int64_t) {
        return [&](int64_t left, int64_t count, float* sums, int64_t stride) {
          batch.dot(kernels, element(left, 0), count, sums, stride);
        };
      });
    }
    multiply_widened(batch, may_round && amx() && batch.rows >= kAmxRowsOverFloats, [&](int64_t) {
      return [&](int64_t left, int64_t count, int64_t first, int64_t depth, float* widened,
                 int64_t stride) {
        for (int64_t j = 0; j < count; ++j) {
          const void* row = element(left + j, first);
          kernels.widen(widened + j * stride, &row, depth);
        }
      };
    });
  });
}

void quantized_matmul(const View& x, const QuantizedMatrix& weights, bool round_activations,
                      const View& out, const Epilogue& epilogue) {
  for_each_batch(x, out, epilogue, [&](const Batch& batch) {
    const int64_t amx_rows = weights.has_units() ? kAmxRowsOverInt8 : kAmxRowsOverFloats;
    const bool uses_amx = round_activations && amx() && batch.rows >= amx_rows;
    if (uses_amx || !round_activations || !weights.has_units())
      return multiply_dequantized(batch, weights, uses_amx);
    batch.rows <= simd().lanes / 2 ? multiply_few_rounded(batch, weights)
                                   : multiply_many_rounded(batch, weights);
  });
}

}  // namespace alnico::cpu
