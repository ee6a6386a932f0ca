#include "backends/cpu/kernels/attention.h"

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

constexpr int64_t kBlockRows = 4 * kTileRows;

// One matrix for each head, under the output's batch axes.
class Heads {
 public:
  Heads(const View& view, const Shape& batch, int64_t rows, int64_t columns)
      : view_(view.with(view.broadcast_to(matrices(batch, rows, columns)))),
        loop_(batch, {&view_.strides}) {}

  template <class T = float>
  T* row(int64_t head, int64_t index) const {
    return view_.data<T>() + loop_.at(head)[0] + index * row_stride();
  }
  int64_t row_stride() const { return view_.strides[view_.rank() - 2]; }
  int64_t column_stride() const { return view_.strides.back(); }

 private:
  static Shape matrices(Shape batch, int64_t rows, int64_t columns) {
    batch.append({rows, columns});
    return batch;
  }

  View view_;
  StridedLoop<1> loop_;
};

void pack(float* packed, const float* b, int64_t depth, int64_t columns, int64_t row_stride,
          int64_t column_stride) {
  const Simd& set = simd();
  for (int64_t j = 0; j < columns; j += set.panel) {
    set.pack(packed + j * depth, b + j * column_stride, depth,
             std::min<int64_t>(set.panel, columns - j), row_stride, column_stride);
  }
}

// c = a @ b for the first `depth` rows of a packed b that has `packed_depth`.
void multiply(const float* a, int64_t a_stride, int64_t rows, const float* b, int64_t packed_depth,
              int64_t depth, int64_t columns, float* c, int64_t c_stride) {
  const Simd& set = simd();
  const float* starts[kBlockRows];
  for (int64_t i = 0; i < rows; ++i) starts[i] = a + i * a_stride;
  for (int64_t j = 0; j < columns; j += set.panel) {
    const int width = std::min<int64_t>(set.panel, columns - j);
    for (int64_t k = 0; k == 0 || k < depth; k += set.depth_block) {
      const float* panel = b + j * packed_depth + (k ? k * round_up(width, set.lanes) : 0);
      for (int64_t i = 0; i < rows; i += kTileRows) {
        float* corner = c + i * c_stride + j;
        set.gemm({starts + i,
                  0,
                  k,
                  1,
                  std::min<int64_t>(set.depth_block, depth - k),
                  panel,
                  static_cast<int>(std::min<int64_t>(kTileRows, rows - i)),
                  width,
                  corner,
                  c_stride,
                  {nullptr, k ? corner : nullptr},
                  reinterpret_cast<const char*>(panel),
                  0});
      }
    }
  }
}

}  // namespace

void attention(const View& query, const View& key, const View& value, const View* mask,
               const AttentionOptions& options, const View& out) {
  const Simd& set = simd();
  const Shape batch = out.shape.slice(0, out.rank() - 2);
  const int64_t heads = element_count(batch), queries = out.shape[out.rank() - 2],
                keys = key.shape[key.rank() - 2];
  const int64_t depth = key.shape.back(), width = out.shape.back(),
                pitch = round_up(keys, set.lanes) + set.lanes;
  const Readable query_rows = Readable::rows(query);
  const Heads q(query_rows, batch, queries, depth), k(key, batch, keys, depth),
      v(value, batch, keys, width), o(out, batch, queries, width);
  std::optional<Heads> m;
  if (mask) m.emplace(*mask, batch, queries, keys);
  const bool is_additive = mask && mask->dtype == DType::float32;

  // Turns one query's scores into weights. `visible` keys come before the causal cut.
  const auto weigh = [&](float* scores, const std::byte* mask_row, int64_t visible) {
    const auto* addends = reinterpret_cast<const float*>(mask_row);
    if (!mask || (is_additive && m->column_stride() == 1))
      return set.attention_weights(scores, visible, options.scale, addends, options.zero_rows);
    const int64_t stride = m->column_stride();
    for (int64_t j = 0; j < visible; ++j) {
      const float score = scores[j] * options.scale;
      scores[j] = is_additive                            ? score + addends[j * stride]
                  : mask_row[j * stride] != std::byte{0} ? score
                                                         : options.fill;
    }
    set.attention_weights(scores, visible, 1, nullptr, options.zero_rows);
  };

  const int64_t blocks = ceil_div(queries, kBlockRows);
  parallel_for(
      heads * blocks, std::min(queries, kBlockRows) * keys * 4, [&](int64_t first, int64_t last) {
        const int64_t key_size = packed_size(depth, keys), value_size = packed_size(keys, width);
        const Buffer buffer((key_size + value_size + kBlockRows * pitch) * sizeof(float));
        float *const packed_keys = buffer.data<float>(),
                     *const packed_values = packed_keys + key_size,
                     *const scores = packed_values + value_size;
        for (int64_t task = first; task < last; ++task) {
          const int64_t head = task / blocks, top = task % blocks * kBlockRows,
                        rows = std::min(kBlockRows, queries - top);
          if (task == first || top == 0) {
            pack(packed_keys, k.row(head, 0), depth, keys, k.column_stride(), k.row_stride());
            pack(packed_values, v.row(head, 0), keys, width, v.row_stride(), v.column_stride());
          }
          const int64_t reach =
              options.causal ? std::min(round_up(top + rows, set.panel), keys) : keys;
          multiply(q.row(head, top), q.row_stride(), rows, packed_keys, depth, depth, reach, scores,
                   pitch);
          const std::byte* mask_rows = !mask ? nullptr
                                       : is_additive
                                           ? reinterpret_cast<std::byte*>(m->row(head, top))
                                           : m->row<std::byte>(head, top);
          for (int64_t i = 0; i < rows; ++i) {
            const int64_t visible = options.causal ? std::min(top + i + 1, keys) : keys;
            weigh(scores + i * pitch,
                  mask ? mask_rows + i * m->row_stride() * size_of(mask->dtype) : nullptr, visible);
            std::fill(scores + i * pitch + visible, scores + i * pitch + reach, 0.0f);
          }
          multiply(scores, pitch, rows, packed_values, keys, reach, width, o.row(head, top),
                   o.row_stride());
        }
      });
}

}  // namespace alnico::cpu
