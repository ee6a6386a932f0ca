#include "backends/cpu/kernels/attention.h"

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/heads.h"
#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"

namespace alnico::cpu {

void attention(const View& query, const View& key, const View& value, std::span<const View> masks,
               const AttentionOptions& options, const View& out) {
  const Simd& set = simd();
  const Shape batch = out.shape.slice(0, out.rank() - 2);
  const int64_t heads = element_count(batch), queries = out.shape[out.rank() - 2],
                keys = key.shape[key.rank() - 2];
  const int64_t depth = key.shape.back(), width = out.shape.back();
  const Readable query_rows = Readable::rows(query);
  const Heads q(query_rows, batch, queries, depth), k(key, batch, keys, depth),
      v(value, batch, keys, width), o(out, batch, queries, width);
  const Weigher weigher(masks, batch, queries, keys, options);
  const int64_t pitch = weigher.pitch();
  // One query, as in decoding, reads the keys and values once, so they are not worth packing.
  const bool packs = queries > 1 || k.column_stride() != 1 || v.column_stride() != 1;

  const bool rounds = options.may_round && amx() && queries >= kLeastAmxRows &&
                      k.column_stride() == 1 && v.column_stride() == 1;
  const auto pack = rounds ? pack_rounded_panels : pack_panels;
  const auto product = rounds ? multiply_rounded : multiply;
  constexpr int64_t kMostRows = 2 * kAmxBlock;
  const int64_t height = rounds ? kMostRows : kScoreRows;
  // Every task packs its head's keys and values, so heads are cut only if there are few.
  const int64_t blocks = ceil_div(queries, height);
  const int64_t parts = std::min(blocks, ceil_div(4 * available_threads(), heads));
  const auto run = [&](int64_t first, int64_t last) {
    const int64_t key_size = packs ? packed_size(depth, keys) : 0,
                  value_size = packs ? packed_size(keys, width) : 0;
    const Buffer buffer((key_size + value_size + std::min(queries, height) * pitch) *
                        sizeof(float));
    float* const packed_keys = buffer.data<float>();
    float *const packed_values = packed_keys + key_size, *const scores = packed_values + value_size;
    for (int64_t task = first; task < last; ++task) {
      const int64_t head = task / parts, part = task % parts;
      if (packs && (task == first || part == 0)) {
        pack(packed_keys, k.row(head), depth, keys, k.column_stride(), k.row_stride());
        pack(packed_values, v.row(head), keys, width, v.row_stride(), v.column_stride());
      }
      for (int64_t top = part * height; top < queries; top += parts * height) {
        const int64_t rows = std::min(height, queries - top);
        const int64_t length = weigher.visible_keys(top + rows);
        float* const results = o.row(head, top);
        float factors[kMostRows];
        if (packs) {
          product({q.row(head, top), q.row_stride(), rows, packed_keys, depth, depth, length,
                   scores, pitch});
          weigher.weigh(scores, head, top, rows, length, factors);
          product(
              {scores, pitch, rows, packed_values, keys, length, width, results, o.row_stride()});
        } else {
          set.dot_rows(scores, q.row(head), k.row(head), k.row_stride(), length, depth);
          weigher.weigh(scores, head, top, rows, length, factors);
          std::fill_n(results, width, 0);
          set.add_scaled_rows(results, scores, v.row(head), v.row_stride(), length, width);
        }
        for (int64_t i = 0; i < rows; ++i) {
          for (float& result : std::span(results + i * o.row_stride(), width)) result *= factors[i];
        }
      }
    }
  };
  parallel_for(heads * parts, ceil_div(queries, parts) * keys * 8 + keys * depth, run);
}

void attention_gradient(const View& query, const View& key, const View& value,
                        const View& cotangent, std::span<const View> masks,
                        const AttentionOptions& options, std::span<const View> out) {
  // The gradients of keys and values sum over a block's queries, so it is taller than going
  // forward.
  constexpr int64_t kTallest = 128;
  const Simd& set = simd();
  const int axis = cotangent.rank() - 2;
  const Shape batch = cotangent.shape.slice(0, axis);
  const int64_t queries = cotangent.shape[axis], keys = key.shape[key.rank() - 2];
  const int64_t depth = key.shape.back(), width = cotangent.shape.back();
  const Readable query_rows = Readable::rows(query), cotangent_rows = Readable::rows(cotangent);
  const Heads q(query_rows, batch, queries, depth), k(key, batch, keys, depth),
      v(value, batch, keys, width), g(cotangent_rows, batch, queries, width);
  const Heads dq(out[0], batch, queries, depth), dk(out[1], batch, keys, depth),
      dv(out[2], batch, keys, width);
  const Weigher weigher(masks, batch, queries, keys, options);
  const int64_t pitch = weigher.pitch(), tall = options.causal ? kTallest / 2 : kTallest;

  const auto run = [&](int64_t first, int64_t last) {
    const auto floats = [](int64_t count) { return Buffer(count * sizeof(float)); };
    const Buffer keys_across = floats(packed_size(depth, keys)),
                 keys_down = floats(packed_size(keys, depth)),
                 values_across = floats(packed_size(width, keys)),
                 factor = floats(packed_size(tall, std::max(depth, width))),
                 blocks = floats(3 * tall * pitch);
    float *const weights = blocks.data<float>(), *const slopes = weights + tall * pitch,
                 *const flipped = slopes + tall * pitch;
    for (int64_t head = first; head < last; ++head) {
      pack_panels(keys_across.data<float>(), k.row(head), depth, keys, k.column_stride(),
                  k.row_stride());
      pack_panels(keys_down.data<float>(), k.row(head), keys, depth, k.row_stride(),
                  k.column_stride());
      pack_panels(values_across.data<float>(), v.row(head), width, keys, v.column_stride(),
                  v.row_stride());
      for (int64_t i = 0; i < keys; ++i) {
        std::fill_n(dk.row(head) + i * dk.row_stride(), depth, 0);
        std::fill_n(dv.row(head) + i * dv.row_stride(), width, 0);
      }
      for (int64_t top = 0; top < queries; top += tall) {
        const int64_t rows = std::min(tall, queries - top),
                      length = weigher.visible_keys(top + rows);
        // target += block.mT @ these rows of `source`
        const auto add_transposed = [&](const Heads& target, const float* block,
                                        const Heads& source, int64_t columns) {
          set.pack(flipped, block, length, rows, 1, pitch);
          pack_panels(factor.data<float>(), source.row(head, top), rows, columns,
                      source.row_stride(), 1);
          multiply({flipped, round_up(rows, set.lanes), length, factor.data<float>(), rows, rows,
                    columns, target.row(head), target.row_stride(), true});
        };
        float factors[kTallest];
        multiply({q.row(head, top), q.row_stride(), rows, keys_across.data<float>(), depth, depth,
                  length, weights, pitch});
        weigher.weigh(weights, head, top, rows, length, factors);
        multiply({g.row(head, top), g.row_stride(), rows, values_across.data<float>(), width, width,
                  length, slopes, pitch});
        for (int64_t i = 0; i < rows; ++i) {
          float* const slope = slopes + i * pitch;
          set.score_gradient(weights + i * pitch, slope, length, factors[i], options.scale);
          // A finite fill leaves a masked score some weight, but no slope.
          if (const uint8_t* keeps =
                  options.fill > -__builtin_inff() ? weigher.keeps(head, top + i) : nullptr) {
            for (int64_t j = 0; j < length; ++j) slope[j] = keeps[j] ? slope[j] : 0;
          }
        }
        multiply({slopes, pitch, rows, keys_down.data<float>(), keys, length, depth,
                  dq.row(head, top), dq.row_stride()});
        add_transposed(dk, slopes, q, depth);
        add_transposed(dv, weights, g, width);
      }
    }
  };
  parallel_for(element_count(batch), queries * keys * 24 + keys * depth, run);
}

}  // namespace alnico::cpu
