// Non-maximum suppression, in float32 or float64.
#pragma once

#include <optional>

#include "core/tensor.h"

namespace alnico::cpu {

struct Suppression {
  bool is_centered;  // Whether a box is a centre and a size, and not two corners.
  double iou_threshold;
  std::optional<double> score_threshold;
};

// boxes (..., B, 4), scores and classes (..., B). Writes whether each box is kept. A score may
// equal the threshold.
void mark_kept_boxes(const View& boxes, const View& scores, const View& classes,
                     const Suppression& options, const View& keeps);

// boxes (N, B, 4), scores (N, C, B). Lists the image, class and number of up to `limit` boxes of
// each image and class. A score must exceed the threshold.
Tensor list_kept_boxes(const View& boxes, const View& scores, const Suppression& options,
                       int64_t limit);

}  // namespace alnico::cpu
