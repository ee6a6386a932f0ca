#include "backends/cpu/kernels/cached_attention.h"

#include <cmath>

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/kernels/heads.h"
#include "backends/cpu/kernels/simd.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

// Keys are taken in blocks that start at multiples of this, whatever the threads.
constexpr int64_t kKeyBlock = 256;
// Up to this many tokens read the cache in place. More share one packed copy of each block.
constexpr int64_t kMostFewTokens = 3;
// The queries of a task that packs: enough to pay for that.
constexpr int64_t kPackedQueries = 8 * kScoreRows;

struct KeyRange {
  int64_t begin, end;

  int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  KeyRange within_block(int64_t first_key) const {
    return {std::max(begin, first_key), std::min(end, first_key + kKeyBlock)};
  }
};

// A *group* is one head of the cache in one sequence, with the heads of the queries that share it.
class CachedAttention {
 public:
  CachedAttention(const View& query, const View& keys, const View& values, const View& starts,
                  float scale, int64_t window, const View& out)
      : query_rows_(Readable::rows(query)),
        key_rows_(Readable::rows(keys)),
        value_rows_(Readable::rows(values)),
        starts_(Readable::contiguous(starts)),
        q_(heads_of(query_rows_)),
        k_(heads_of(key_rows_)),
        v_(heads_of(value_rows_)),
        out_(heads_of(out)),
        kernels_(*stored_floats(keys.dtype)),
        groups_per_sequence_(keys.shape[keys.rank() - 3]),
        groups_(starts.size() * groups_per_sequence_),
        heads_(query.shape[query.rank() - 3] / groups_per_sequence_),
        tokens_(query.shape[query.rank() - 2]),
        capacity_(keys.shape[keys.rank() - 2]),
        depth_(keys.shape.back()),
        width_(values.shape.back()),
        window_(window),
        scale_(scale) {}

  void run() const { tokens_ <= kMostFewTokens ? run_in_place() : run_packed(); }

 private:
  static Heads heads_of(const View& x) {
    return {x, x.shape.slice(0, x.rank() - 2), x.shape[x.rank() - 2], x.shape.back()};
  }

  const void* cached(const Heads& cache, int64_t group, int64_t key) const {
    if (key_rows_.dtype == DType::float32) return cache.row(group, key);
    return cache.row<uint16_t>(group, key);
  }

  KeyRange seen_by(int64_t group, int64_t token) const {
    constexpr int64_t kFar = INT64_MAX / 4;  // Beyond any cache, and safe to add to.
    const int64_t end =
        std::clamp(starts_.data<int64_t>()[group / groups_per_sequence_], -kFar, kFar) + token + 1;
    return {std::clamp<int64_t>(end - std::min(window_, kFar), 0, capacity_),
            std::clamp<int64_t>(end, 0, capacity_)};
  }

  void write(int64_t head, int64_t token, const float* sums, float total) const {
    const float factor = total == 0 ? 0 : 1 / total;
    std::transform(sums, sums + width_, out_.row(head, token),
                   [=](float sum) { return sum * factor; });
  }

  // Each block of each group's keys is a task, so that one query keeps many threads busy. The
  // blocks' sums are merged afterwards.
  void run_in_place() const {
    struct Task {
      int64_t group, token;
      KeyRange keys;
    };
    std::vector<Task> tasks;
    std::vector<int64_t> first_task;  // Of each token of each group.
    for (int64_t i = 0; i < groups_ * tokens_; ++i) {
      first_task.push_back(tasks.size());
      const KeyRange seen = seen_by(i / tokens_, i % tokens_);
      for (int64_t key = seen.begin / kKeyBlock * kKeyBlock; seen.size() > 0 && key < seen.end;
           key += kKeyBlock)
        tasks.push_back({i / tokens_, i % tokens_, seen.within_block(key)});
    }
    first_task.push_back(tasks.size());

    std::vector<SoftmaxState> states(tasks.size() * heads_);
    const Buffer sums(std::ssize(states) * width_ * sizeof(float));
    parallel_for(std::ssize(tasks), kKeyBlock * (depth_ + width_),
                 [&](int64_t first, int64_t last) {
                   alignas(kAlignment) float scores[kFewRowsTile][kKeyBlock];
                   for (int64_t i = first; i < last; ++i) {
                     const auto& [group, token, keys] = tasks[i];
                     for (int64_t head = 0; head < heads_; head += kFewRowsTile) {
                       const int rows = std::min<int64_t>(kFewRowsTile, heads_ - head);
                       kernels_.dot({q_.row(group * heads_ + head, token),
                                     query_rows_.strides[query_rows_.rank() - 3], rows,
                                     cached(k_, group, keys.begin), k_.row_stride(), keys.size(),
                                     depth_, scores[0], kKeyBlock});
                       for (int r = 0; r < rows; ++r)
                         simd().softmax_block(scores[r], 0, keys.size(), keys.size(), scale_,
                                              states[i * heads_ + head + r]);
                       kernels_.mix({scores[0], kKeyBlock, rows, cached(v_, group, keys.begin),
                                     v_.row_stride(), keys.size(), width_,
                                     sums.data<float>() + (i * heads_ + head) * width_, width_});
                     }
                   }
                 });

    std::vector<float> merged(width_), shares(tasks.size());
    for (int64_t i = 0; i < groups_ * tokens_; ++i) {
      const int64_t blocks = first_task[i + 1] - first_task[i];
      for (int64_t head = 0; head < heads_; ++head) {
        const int64_t first = first_task[i] * heads_ + head;
        float peak = -INFINITY, total = 0;
        for (int64_t b = 0; b < blocks; ++b) peak = std::max(peak, states[first + b * heads_].peak);
        for (int64_t b = 0; b < blocks; ++b) {
          const SoftmaxState& state = states[first + b * heads_];
          shares[b] = state.peak == peak ? 1 : std::exp(state.peak - peak);
          total += shares[b] * state.total;
        }
        simd().float32.mix({shares.data(), 0, 1, sums.data<float>() + first * width_,
                            heads_ * width_, blocks, width_, merged.data(), 0});
        write(i / tokens_ * heads_ + head, i % tokens_, merged.data(), total);
      }
    }
  }

  void run_packed() const {
    const int64_t tokens_per_task = ceil_div(kPackedQueries, heads_),
                  parts = ceil_div(tokens_, tokens_per_task);
    // Later tokens see more keys, so neighbouring tasks are the parts of one group.
    parallel_tasks(groups_ * parts, [&](int64_t task) {
      const int64_t first_token = (parts - 1 - task % parts) * tokens_per_task;
      attend(task / parts, first_token, std::min(tokens_per_task, tokens_ - first_token));
    });
  }

  // FlashAttention, for rows that are each token's heads in turn.
  void attend(int64_t group, int64_t first_token, int64_t tokens) const {
    const Simd& set = simd();
    const int64_t rows = tokens * heads_, pitch = kKeyBlock + set.lanes;
    const auto floats = [](int64_t count) { return Buffer(count * sizeof(float)); };
    const Buffer queries = floats(rows * depth_), sums = floats(rows * width_),
                 scores = floats(kScoreRows * pitch),
                 widened = floats(kKeyBlock * std::max(depth_, width_)),
                 keys = floats(packed_size(depth_, kKeyBlock)),
                 values = floats(packed_size(kKeyBlock, width_));
    const auto seen_by_row = [&](int64_t row) {
      return seen_by(group, first_token + row / heads_);
    };
    const auto widen = [&](const Heads& cache, KeyRange block, int64_t length) {
      for (int64_t j = 0; j < block.size(); ++j) {
        const void* row = cached(cache, group, block.begin + j);
        kernels_.widen(widened.data<float>() + j * length, &row, length);
      }
      return widened.data<float>();
    };
    for (int64_t row = 0; row < rows; ++row)
      std::copy_n(q_.row(group * heads_ + row % heads_, first_token + row / heads_), depth_,
                  queries.data<float>() + row * depth_);
    std::fill_n(sums.data<float>(), rows * width_, 0);
    std::vector<SoftmaxState> states(rows);

    const KeyRange all = {seen_by_row(0).begin, seen_by_row(rows - 1).end};
    for (int64_t key = all.begin / kKeyBlock * kKeyBlock; key < all.end; key += kKeyBlock) {
      const KeyRange block = all.within_block(key);
      pack_panels(keys.data<float>(), widen(k_, block, depth_), depth_, block.size(), 1, depth_);
      pack_panels(values.data<float>(), widen(v_, block, width_), block.size(), width_, width_, 1);
      for (int64_t top = 0; top < rows; top += kScoreRows) {
        const int64_t height = std::min<int64_t>(kScoreRows, rows - top);
        const int64_t length = std::min(seen_by_row(top + height - 1).end, block.end) - block.begin;
        if (length <= 0 || seen_by_row(top).begin >= block.end) continue;
        // A panel's layout depends on its width, so the product takes whole ones.
        const int64_t columns = std::min(round_up(length, set.panel), block.size());
        multiply({queries.data<float>() + top * depth_, depth_, height, keys.data<float>(), depth_,
                  depth_, columns, scores.data<float>(), pitch});
        for (int64_t row = top; row < top + height; ++row) {
          const KeyRange seen = seen_by_row(row).within_block(key);
          const float rescale = set.softmax_block(scores.data<float>() + (row - top) * pitch,
                                                  seen.begin - block.begin, seen.end - block.begin,
                                                  length, scale_, states[row]);
          if (rescale == 1) continue;
          for (float& sum : std::span(sums.data<float>() + row * width_, width_)) sum *= rescale;
        }
        multiply({scores.data<float>(), pitch, height, values.data<float>(), block.size(), length,
                  width_, sums.data<float>() + top * width_, width_, true});
      }
    }
    for (int64_t row = 0; row < rows; ++row)
      write(group * heads_ + row % heads_, first_token + row / heads_,
            sums.data<float>() + row * width_, states[row].total);
  }

  Readable query_rows_, key_rows_, value_rows_, starts_;
  Heads q_, k_, v_, out_;
  const StoredFloats& kernels_;
  int64_t groups_per_sequence_, groups_, heads_, tokens_, capacity_, depth_, width_, window_;
  float scale_;
};

}  // namespace

void cached_attention(const View& query, const View& keys, const View& values, const View& starts,
                      float scale, int64_t window, const View& out) {
  CachedAttention(query, keys, values, starts, scale, window, out).run();
}

}  // namespace alnico::cpu
