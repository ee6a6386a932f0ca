#include "backends/cpu/kernels/suppression.h"

#include <array>
#include <cmath>
#include <vector>

#include "backends/cpu/kernels/readable.h"
#include "core/threads.h"

namespace alnico::cpu {
namespace {

// Overlap does not depend on which axis comes first.
template <class T>
struct Box {
  T low[2], high[2], area = 1;

  Box(const T* numbers, bool is_centered) {
    for (int i = 0; i < 2; ++i) {
      const T first = is_centered ? numbers[i] - numbers[i + 2] / 2 : numbers[i];
      const T second = is_centered ? numbers[i] + numbers[i + 2] / 2 : numbers[i + 2];
      low[i] = std::min(first, second);
      high[i] = std::max(first, second);
      area *= high[i] - low[i];
    }
  }

  T intersection_over_union(const Box& other) const {
    T shared = 1;
    for (int i = 0; i < 2; ++i)
      shared *= std::max<T>(std::min(high[i], other.high[i]) - std::max(low[i], other.low[i]), 0);
    return shared / (area + other.area - shared);
  }
};

// The boxes of one class that have been kept so far.
template <class T>
class KeptBoxes {
 public:
  explicit KeptBoxes(const Suppression& options) : options_(options) {}

  // Keeps the box, unless it overlaps one of the others too much.
  bool offer(const T* numbers) {
    const Box<T> box(numbers, options_.is_centered);
    const auto most = static_cast<T>(options_.iou_threshold);
    for (const Box<T>& other : boxes_) {
      if (box.intersection_over_union(other) > most) return false;
    }
    boxes_.push_back(box);
    return true;
  }
  void clear() { boxes_.clear(); }

 private:
  const Suppression& options_;
  std::vector<Box<T>> boxes_;
};

template <class T>
void mark_row(const T* boxes, const T* scores, const int64_t* classes, bool* keeps, int64_t count,
              const Suppression& options) {
  const auto least_score = static_cast<T>(options.score_threshold.value_or(-HUGE_VAL));
  std::vector<int64_t> order;
  for (int64_t i = 0; i < count; ++i) {
    keeps[i] = false;
    if (scores[i] >= least_score) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](int64_t i) { return std::tuple(classes[i], -scores[i], i); });

  KeptBoxes<T> kept(options);
  int64_t current_class = 0;
  for (int64_t i : order) {
    if (std::exchange(current_class, classes[i]) != classes[i]) kept.clear();
    keeps[i] = kept.offer(boxes + 4 * i);
  }
}

// A heap orders only as many candidates as it takes to reach the limit, which is usually small.
template <class T>
std::vector<int64_t> list_row(const T* boxes, const T* scores, int64_t count,
                              const Suppression& options, int64_t limit) {
  struct Candidate {
    T score;
    int64_t number;
  };
  std::vector<Candidate> heap;
  const auto collect = [&](auto qualifies) {
    for (int64_t i = 0; i < count; ++i) {
      if (qualifies(scores[i])) heap.push_back({scores[i], i});
    }
  };
  if (options.score_threshold) {
    collect([least = static_cast<T>(*options.score_threshold)](T score) { return score > least; });
  } else {
    heap.reserve(count);
    collect([](T score) { return !std::isnan(score); });
  }
  const auto is_worse = [](const Candidate& a, const Candidate& b) {
    return a.score < b.score || (a.score == b.score && a.number > b.number);
  };
  std::ranges::make_heap(heap, is_worse);

  KeptBoxes<T> kept(options);
  std::vector<int64_t> numbers;
  for (; !heap.empty() && std::ssize(numbers) < limit; heap.pop_back()) {
    std::ranges::pop_heap(heap, is_worse);
    if (kept.offer(boxes + 4 * heap.back().number)) numbers.push_back(heap.back().number);
  }
  return numbers;
}

}  // namespace

void mark_kept_boxes(const View& given_boxes, const View& given_scores, const View& given_classes,
                     const Suppression& options, const View& keeps) {
  const Readable boxes = Readable::contiguous(given_boxes),
                 scores = Readable::contiguous(given_scores),
                 classes = Readable::contiguous(given_classes);
  const int64_t count = scores.shape.back();
  parallel_for(scores.size() / count, 100 * count, [&](int64_t first, int64_t last) {
    const auto run = [&]<class T>(const T* all_scores) {
      for (int64_t i = first * count; i < last * count; i += count) {
        mark_row(boxes.data<T>() + 4 * i, all_scores + i, classes.data<int64_t>() + i,
                 keeps.data<bool>() + i, count, options);
      }
    };
    scores.dtype == DType::float32 ? run(scores.data<float>()) : run(scores.data<double>());
  });
}

Tensor list_kept_boxes(const View& given_boxes, const View& given_scores,
                       const Suppression& options, int64_t limit) {
  const Readable boxes = Readable::contiguous(given_boxes),
                 scores = Readable::contiguous(given_scores);
  const int64_t classes = scores.shape[1], count = scores.shape[2];
  std::vector<std::vector<int64_t>> rows(count > 0 ? scores.shape[0] * classes : 0);
  parallel_for(rows.size(), 4 * count, [&](int64_t first, int64_t last) {
    const auto run = [&]<class T>(const T* all_scores) {
      for (int64_t row = first; row < last; ++row) {
        rows[row] = list_row(boxes.data<T>() + row / classes * count * 4, all_scores + row * count,
                             count, options, limit);
      }
    };
    scores.dtype == DType::float32 ? run(scores.data<float>()) : run(scores.data<double>());
  });

  int64_t total = 0;
  for (const auto& numbers : rows) total += numbers.size();
  const Tensor result = Tensor::empty(DType::int64, {total, 3});
  int64_t* out = result.data<int64_t>();
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    for (int64_t number : rows[row])
      out = std::ranges::copy(std::array{row / classes, row % classes, number}, out).out;
  }
  return result;
}

}  // namespace alnico::cpu
