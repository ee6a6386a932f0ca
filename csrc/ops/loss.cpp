#include "ops/loss.h"

#include "ops/activation.h"
#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/options.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

enum class Reduction { mean, sum, none };
constexpr EnumValue kReductions[] = {
    {"mean", Reduction::mean}, {"sum", Reduction::sum}, {"none", Reduction::none}};

bool has_indices(const Call& call) { return is_kind(call[1].dtype(), kInteger); }

Types infer_cross_entropy(Call& call) {
  require_rank("logits", call[0], 1);
  const int axis = call.axis(call[0].rank());
  Dims items = call[0].shape();
  items.erase(axis);
  if (call.inputs.size() > 2) require_shape("weights", call[2], {call[0].size(axis)});
  const double smoothing = call.attr("label_smoothing").real();
  if (!(smoothing >= 0 && smoothing <= 1))
    fail(ErrorKind::value, "expected 'label_smoothing' from 0 to 1, got ", smoothing);

  const Value indices = has_indices(call) ? std::exchange(call.inputs[1], call[0]) : Value();
  const DType type = call.promote(kFloat);
  if (indices) {
    require_shape("class indices", indices, items);
    call.inputs[1] = cast(indices, DType::int64);
  } else {
    require_shape("probabilities", call[1], call[0].shape());
  }
  return {{type, call.attr("reduction").as<Reduction>() == Reduction::none ? items : Dims()}};
}

// One element of each log-softmax, without storing the others.
Value log_probabilities(const Value& logits, const Value& classes, int axis) {
  const Value peak = stop_gradient({reduce_keeping(max, logits, axis)});
  const Value chosen = take_along_axis({logits, with_axes(classes, {axis})}, {{"axis", axis}});
  const Value total = reduce_keeping(sum, exp({logits - peak}), axis);
  return with_shape(chosen - peak - log({total}), classes.shape());
}

Values decompose_cross_entropy(const Call& call) {
  const int axis = call.attr("axis").integer();
  const double smoothing = call.attr("label_smoothing").real();
  const bool has_weights = call.inputs.size() > 2;
  Value scores;
  if (!has_indices(call) || smoothing > 0) {
    scores = log_softmax({call[0]}, {{"axis", axis}});
    if (has_weights) scores = scores * along(call[2], axis, scores.rank());
  }

  Value counted = true, share = cast(1, call[0].dtype()), score;
  if (has_indices(call)) {
    counted = not_equal({call[1], call.attr("ignore_index").dim()});
    const Value classes = where({counted, call[1], 0});
    if (has_weights) share = take({call[2], classes});
    score = log_probabilities(call[0], classes, axis) * share;
  } else {
    score = sum({scores * call[1]}, {{"axes", axis}});
  }
  if (smoothing > 0) score = score * (1 - smoothing) + mean({scores}, {{"axes", axis}}) * smoothing;
  const Value losses = where({counted, -score, 0});

  const auto reduction = call.attr("reduction").as<Reduction>();
  if (reduction == Reduction::none) return {losses};
  if (reduction == Reduction::sum) return {sum({losses})};
  return {sum({losses}) / sum({spread_to(where({counted, share, 0}), losses.shape())})};
}

}  // namespace

const Op cross_entropy({
    .name = "cross_entropy",
    .inputs = {2, 3},
    .attributes = {{"axis", integer, 1},
                   enum_attribute("reduction", kReductions, Reduction::mean),
                   {"label_smoothing", real, 0.0},
                   {"ignore_index", integer, -100}},
    .infer = infer_cross_entropy,
    .decompose = decompose_cross_entropy,
    .is_public = true,
});

}  // namespace alnico::ops
