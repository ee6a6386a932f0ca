#include "backends/cpu/kernels/attention.h"

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

// One matrix for each head, under the output's batch axes.
class Heads {
 public:
  Heads(const View& view, const Shape& batch, int64_t rows, int64_t columns)
      : view_(view.with(view.broadcast_to(matrices(batch, rows, columns)))),
        loop_(batch, {&view_.strides}) {}

  template <class T = float>
  T* matrix(int64_t head) const {
    return view_.data<T>() + loop_.at(head)[0];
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
  const float* starts[kScoreRows];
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
  std::optional<Readable> mask_rows;
  std::optional<Heads> m;
  if (mask) {
    Shape shape = mask->rank() > 0 ? mask->shape : Shape{1};
    shape.back() = keys;
    m.emplace(mask_rows.emplace(Readable::rows(mask->with(mask->broadcast_to(shape)))), batch,
              queries, keys);
  }

  // Every task packs its head's keys and values, so heads are cut only if there are few.
  const int64_t blocks = ceil_div(queries, kScoreRows);
  const int64_t parts = std::min(blocks, ceil_div(4 * available_threads(), heads));
  parallel_for(
      heads * parts, ceil_div(queries, parts) * keys * 8 + keys * depth,
      [&](int64_t first, int64_t last) {
        const int64_t key_size = packed_size(depth, keys), value_size = packed_size(keys, width);
        const Buffer buffer((key_size + value_size + kScoreRows * pitch) * sizeof(float));
        float *const packed_keys = buffer.data<float>(), *const packed_values =
                                                             packed_keys + key_size;
        ScoreBlock block{packed_values + value_size,
                         0,
                         0,
                         pitch,
                         options.scale,
                         nullptr,
                         nullptr,
                         m ? m->row_stride() : 0,
                         options.fill,
                         keys,
                         options.zero_rows};
        for (int64_t task = first; task < last; ++task) {
          const int64_t head = task / parts, part = task % parts;
          if (task == first || part == 0) {
            pack(packed_keys, k.matrix(head), depth, keys, k.column_stride(), k.row_stride());
            pack(packed_values, v.matrix(head), keys, width, v.row_stride(), v.column_stride());
          }
          for (int64_t top = part * kScoreRows; top < queries; top += parts * kScoreRows) {
            block.rows = std::min<int64_t>(kScoreRows, queries - top);
            block.length =
                options.causal ? std::min(round_up(top + block.rows, set.panel), keys) : keys;
            if (options.causal) block.visible = top + 1;
            if (m && mask->dtype == DType::bool_)
              block.keeps = m->matrix<uint8_t>(head) + top * block.mask_stride;
            if (m && mask->dtype != DType::bool_)
              block.addends = m->matrix(head) + top * block.mask_stride;
            float* const results = o.matrix(head) + top * o.row_stride();
            float factors[kScoreRows];

            multiply(q.matrix(head) + top * q.row_stride(), q.row_stride(), block.rows, packed_keys,
                     depth, depth, block.length, block.scores, pitch);
            set.attention_weights(block, factors);
            multiply(block.scores, pitch, block.rows, packed_values, keys, block.length, width,
                     results, o.row_stride());
            for (int64_t i = 0; i < block.rows; ++i) {
              for (float& result : std::span(results + i * o.row_stride(), width))
                result *= factors[i];
            }
          }
        }
      });
}

}  // namespace alnico::cpu
