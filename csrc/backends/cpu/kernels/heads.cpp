#include "backends/cpu/kernels/heads.h"

#include "backends/cpu/kernels/simd.h"

namespace alnico::cpu {
namespace {

Shape matrices(Shape batch, int64_t rows, int64_t columns) {
  batch.append({rows, columns});
  return batch;
}

}  // namespace

Heads::Heads(const View& view, Shape batch, int64_t rows, int64_t columns)
    : view_(view.with(view.broadcast_to(matrices(batch, rows, columns)))),
      loop_(batch, {&view_.strides}) {}

Weigher::Weigher(std::span<const View> masks, const Shape& batch, int64_t queries, int64_t keys,
                 const AttentionOptions& options)
    : block_{}, causal_(options.causal) {
  block_.pitch = round_up(keys, simd().lanes) + simd().lanes;
  block_.scale = options.scale;
  block_.fill = options.fill;
  block_.visible = keys;
  block_.zero_rows = options.zero_rows;
  for (const View& mask : masks) {
    Shape shape = mask.rank() > 0 ? mask.shape : Shape{1};
    shape.back() = keys;
    rows_.push_back(Readable::rows(mask.with(mask.broadcast_to(shape))));
    (mask.dtype == DType::bool_ ? keeps_ : addends_).emplace(rows_.back(), batch, queries, keys);
  }
  if (addends_) block_.addend_stride = addends_->row_stride();
  if (keeps_) block_.keep_stride = keeps_->row_stride();
}

int64_t Weigher::visible_keys(int64_t end) const {
  return causal_ ? std::min(round_up(end, simd().panel), block_.visible) : block_.visible;
}

const uint8_t* Weigher::keeps(int64_t head, int64_t query) const {
  return keeps_ ? keeps_->row<uint8_t>(head, query) : nullptr;
}

void Weigher::weigh(float* scores, int64_t head, int64_t top, int64_t rows, int64_t length,
                    float* factors) const {
  ScoreBlock block = block_;
  block.length = length;
  for (int64_t done = 0; done < rows; done += kScoreRows) {
    block.scores = scores + done * block.pitch;
    block.rows = std::min<int64_t>(kScoreRows, rows - done);
    if (causal_) block.visible = top + done + 1;
    block.keeps = keeps(head, top + done);
    if (addends_) block.addends = addends_->row(head, top + done);
    simd().attention_weights(block, factors + done);
  }
}

}  // namespace alnico::cpu
