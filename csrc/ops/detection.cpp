#include "ops/detection.h"

#include <cmath>

#include "ops/arrange.h"

namespace alnico::ops {

using enum Attr::Kind;

constexpr EnumValue kBoxFormats[] = {{"xyxy", BoxFormat::corners},
                                     {"yxyx", BoxFormat::corners},
                                     {"cxcywh", BoxFormat::center_and_size},
                                     {"cycxhw", BoxFormat::center_and_size}};

const Op non_max_suppression({
    .name = "non_max_suppression",
    .inputs = {3},
    .attributes = {{"iou_threshold", real},
                   {"score_threshold", real, -HUGE_VAL},
                   enum_attribute("box_format", kBoxFormats, BoxFormat::corners)},
    .infer = [](Call& call) -> Types {
      const double overlap = call.attr("iou_threshold").real();
      if (!(overlap >= 0 && overlap <= 1))
        fail(ErrorKind::value, "expected 'iou_threshold' from 0 to 1, got ", overlap);
      if (std::isnan(call.attr("score_threshold").real()))
        fail(ErrorKind::value, "'score_threshold' must not be NaN");
      const Value &boxes = call[0], &scores = call[1];
      if (boxes.rank() < 2 || scores.rank() < 1 || surely_differ(boxes.size(-1), 4) ||
          surely_differ(boxes.size(-2), scores.size(-1))) {
        fail(ErrorKind::value, "expected boxes (..., B, 4) and scores (..., B), got ",
             boxes.shape(), " and ", scores.shape());
      }
      require_kind("classes", call[2].dtype(), kInteger);
      const DType type = promote(promote(boxes.dtype(), scores.dtype()), DType::float32);
      require_kind("boxes and scores", type, kFloat);
      // The reshape checks an unknown number of boxes later, which must not broadcast.
      const Dims items = joined(boxes.shape().slice(0, boxes.rank() - 2), {scores.size(-1)});
      const Dims shape = broadcast_shapes(items, scores.shape());
      call.inputs = {
          spread_to(with_shape(cast(boxes, type), joined(items, {4})), joined(shape, {4})),
          spread_to(cast(scores, type), shape), spread_to(cast(call[2], DType::int64), shape)};
      return {{DType::bool_, shape}};
    },
    .is_public = true,
});

const Op select_boxes({
    .name = "select_boxes",
    .inputs = {4, 5},
    .attributes = {enum_attribute("box_format", kBoxFormats, BoxFormat::corners)},
    .infer = [](Call& call) -> Types {
      const Value boxes = call[0], scores = call[1];
      if (boxes.rank() != 3 || scores.rank() != 3 ||
          shapes_differ(boxes.shape(), {scores.size(0), scores.size(2), 4})) {
        fail(ErrorKind::value, "expected boxes (N, B, 4) and scores (N, C, B), got ", boxes.shape(),
             " and ", scores.shape());
      }
      const DType type = promote(promote(boxes.dtype(), scores.dtype()), DType::float32);
      require_kind("boxes and scores", type, kFloat);
      require_kind("a limit", call[2].dtype(), kInteger);
      for (int i = 0; i < call.inputs.size(); ++i) {
        if (i >= 2) require_rank("a limit and thresholds", call[i], 0, 0);
        call.inputs[i] = cast(call[i], i == 2 ? DType::int64 : type);
      }
      return {{DType::int64, {Dim::fresh(), 3}}};
    },
    .dynamic = true,
    .is_public = true,
});

}  // namespace alnico::ops
