#include "ops/detection.h"

#include "backends/cpu/kernel.h"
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

template <class T>
void suppress(const T* boxes, const T* scores, const int64_t* classes, bool* keeps, int64_t count,
              const Attrs& attrs) {
  const auto most_overlap = static_cast<T>(attrs["iou_threshold"].real());
  const auto least_score = static_cast<T>(attrs["score_threshold"].real());
  const bool is_centered =
      attrs["box_format"].as<ops::BoxFormat>() == ops::BoxFormat::center_and_size;
  std::vector<int64_t> order;
  for (int64_t i = 0; i < count; ++i) {
    keeps[i] = false;
    if (scores[i] >= least_score) order.push_back(i);
  }
  std::ranges::sort(order, {}, [&](int64_t i) { return std::tuple(classes[i], -scores[i], i); });

  std::vector<Box<T>> kept;
  int64_t current_class = 0;
  for (int64_t i : order) {
    if (std::exchange(current_class, classes[i]) != classes[i]) kept.clear();
    const Box<T> box(boxes + 4 * i, is_centered);
    keeps[i] = std::ranges::none_of(kept, [&](const Box<T>& other) {
      return box.intersection_over_union(other) > most_overlap;
    });
    if (keeps[i]) kept.push_back(box);
  }
}

void run_suppression(const Launch& launch) {
  const Readable boxes = Readable::contiguous(launch.inputs[0]),
                 scores = Readable::contiguous(launch.inputs[1]),
                 classes = Readable::contiguous(launch.inputs[2]);
  const int64_t count = scores.shape.back();
  parallel_for(scores.size() / count, 100 * count, [&](int64_t first, int64_t last) {
    const auto run = [&]<class T>(const T* all_scores) {
      for (int64_t i = first * count; i < last * count; i += count) {
        suppress(boxes.data<T>() + 4 * i, all_scores + i, classes.data<int64_t>() + i,
                 launch.outputs[0].data<bool>() + i, count, launch.attrs);
      }
    };
    scores.dtype == DType::float32 ? run(scores.data<float>()) : run(scores.data<double>());
  });
}

const Registration registration = {{ops::non_max_suppression, {.run = run_suppression}}};

}  // namespace
}  // namespace alnico::cpu
