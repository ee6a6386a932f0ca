#include "ops/roi.h"

#include <cmath>

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/indexing.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

constexpr EnumValue kRoiReduces[] = {{"avg", RoiReduce::avg}, {"max", RoiReduce::max}};

Types infer_regions(Call& call, DType placement) {
  require_rank("an input", call[0], 4, 4);
  require_kind("an input", call[0].dtype(), kFloat);
  require_rank("the images' numbers", call[1], 1, 1);
  require_kind("the images' numbers", call[1].dtype(), kInteger);
  call.inputs[1] = cast(call[1], DType::int64);
  if (call[0].size(2) == 0 || call[0].size(3) == 0)
    fail(ErrorKind::value, "expected images with pixels, got shape ", call[0].shape());
  for (int i : {2, 3}) {
    require_rank("bins", call[i], 3, 3);
    const bool are_bounds = call.op == &roi_max_pool;
    if (surely_differ(call[i].size(0), call[1].size(0)) ||
        (are_bounds ? surely_differ(call[i].size(2), 2) : call[i].size(2) == 0)) {
      fail(ErrorKind::value, "bins of shape ", call[i].shape(), " do not fit ", call[1].size(0),
           " regions");
    }
    call.inputs[i] = cast(call[i], placement);
  }
  return {{call[0].dtype(), {call[1].size(0), call[0].size(1), call[2].size(1), call[3].size(1)}}};
}

Values decompose_roi_max_pool(const Call& call) {
  Value peaks = take({call[0], call[1]}, {{"axis", 0}}), is_filled = true;
  for (int i : {3, 2}) {  // Each pass pools the last axis, and moves it before the other.
    const Value bounds = with_axes(call[i], {1, 3}), pixel = counting(peaks.size(3));
    const Value covers = bitwise_and(
        {less_equal({between(bounds, 4, 0, 1), pixel}), less({pixel, between(bounds, 4, 1, 2)})});
    peaks = max({where({covers, with_axes(peaks, {2}), -HUGE_VAL})}, {{"axes", 4}});
    const Value has_pixels = any({covers}, {{"axes", 4}});
    is_filled = bitwise_and({is_filled, i == 3 ? matrix_transpose({has_pixels}) : has_pixels});
  }
  return {where({is_filled, peaks, 0})};
}

// The two pixels around each position along one axis, and their shares of a sample.
struct Neighbours {
  Value pixels[2], shares[2];

  Neighbours(const Value& position, const Dim& size) {
    const Value is_near = bitwise_and({less_equal({-1, position}), less_equal({position, size})});
    const Value inside = where({is_near, clip({position, 0, size - 1}), 0}), low = floor({inside});
    pixels[0] = cast(low, DType::int64);
    pixels[1] = minimum({pixels[0] + 1, size - 1});
    shares[1] = inside - low;
    shares[0] = where({is_near, 1 - shares[1], 0});
  }
};

// The terms have the shape (regions, height, samples, width, samples, channels).
Values decompose_roi_sample(const Call& call) {
  const Value &x = call[0], rows = with_axes(call[2], {3, 4}), columns = with_axes(call[3], {1, 2});
  const Dim &height = x.size(2), &width = x.size(3);
  const Value pixels =
      with_shape(in_order(x, {0, 2, 3, 1}), {x.size(0) * height * width, x.size(1)});
  const bool takes_max = call.attr("reduce").as<RoiReduce>() == RoiReduce::max;
  const Neighbours down(rows, height), across(columns, width);
  Value samples;
  for (int corner = 0; corner < 4; ++corner) {
    const Value row = along(call[1], 0, 5) * height + down.pixels[corner / 2];
    const Value term = take({pixels, row * width + across.pixels[corner % 2]}, {{"axis", 0}}) *
                       with_axes(down.shares[corner / 2] * across.shares[corner % 2], {5});
    samples = !samples ? term : takes_max ? maximum({samples, term}) : samples + term;
  }
  const Attrs over_samples = {{"axes", Shape{2, 4}}};
  const Value is_unused = with_axes(bitwise_or({isnan({rows}), isnan({columns})}), {5});
  const Value count = sum({cast(logical_not({is_unused}), x.dtype())}, over_samples);
  const Value pooled =
      takes_max ? where({equal({count, 0}), 0,
                         max({where({is_unused, -HUGE_VAL, samples})}, over_samples)})
                : sum({where({is_unused, 0, samples})}, over_samples) / maximum({count, 1});
  return {in_order(pooled, {0, 3, 1, 2})};
}

}  // namespace

const Op roi_max_pool({
    .name = "roi_max_pool",
    .inputs = {4},
    .infer = [](Call& call) { return infer_regions(call, DType::int64); },
    .decompose = decompose_roi_max_pool,
    .is_public = true,
});

const Op roi_sample({
    .name = "roi_sample",
    .inputs = {4},
    .attributes = {enum_attribute("reduce", kRoiReduces, RoiReduce::avg)},
    .infer =
        [](Call& call) { return infer_regions(call, promote(call[0].dtype(), DType::float32)); },
    .decompose = decompose_roi_sample,
    .is_public = true,
});

}  // namespace alnico::ops
