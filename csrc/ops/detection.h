// Choosing among boxes that overlap.
#pragma once

#include "ir/op.h"

namespace alnico::ops {

// Overlap does not depend on which axis comes first, so two formats share each value.
enum class BoxFormat { corners, center_and_size };

// boxes (..., B, 4), scores (..., B), classes (..., B), all of which broadcast; iou_threshold,
// score_threshold, box_format. Gives bool (..., B), which is true for the boxes that are kept.
//
// In order of falling score, a box is kept unless its score is NaN or below the threshold, or its
// intersection over union with a kept box of its class is above the other. The format is "xyxy" or
// "yxyx" for two opposite corners, and "cxcywh" or "cycxhw" for a centre and a size.
extern const Op non_max_suppression;

// boxes (N, B, 4), scores (N, C, B), limit, iou_threshold, [score_threshold]; box_format. The same
// choice for each image and class, which ends at `limit` boxes and takes only scores that exceed
// the threshold. Gives (count, 3): the image, class and number of each box, best first in its
// class.
extern const Op select_boxes;

}  // namespace alnico::ops
