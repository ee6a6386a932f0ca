#include <cmath>
#include <numeric>

#include "ops/arrange.h"
#include "ops/convolution.h"
#include "ops/creation.h"
#include "ops/elementwise.h"
#include "ops/gradient.h"
#include "ops/indexing.h"
#include "ops/manipulation.h"
#include "ops/reduction.h"
#include "ops/window.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

// Padding takes no room in a model, so a tiny one can ask for any amount of work on it.
void limit_padding(const Dims& kernel, const Dims& input, const Dims& result) {
  constexpr int64_t kMostInWindow = 1 << 20, kMostInPlane = int64_t(1) << 32;
  double cells = 1, inside = 1, positions = 1;
  for (int i = 0; i < kernel.size(); ++i) {
    if (!kernel[i].known() || !input[i + 2].known() || !result[i + 2].known()) return;
    cells *= kernel[i].value();
    inside *= std::min(kernel[i].value(), input[i + 2].value());
    positions *= result[i + 2].value();
  }
  if (cells - inside > kMostInWindow || (cells - inside) * positions > kMostInPlane) {
    fail(ErrorKind::value, "a window of size ", kernel, " over shape ", input,
         " holds too much padding; the limit is ", kMostInWindow, " cells in a window, and ",
         kMostInPlane, " in all those of a channel");
  }
}

// With ceil_mode a window can be far larger than the padded input, and the excess changes no
// reduction. A result that shows the cells must keep it, since unknown sizes may hide it.
enum class Excess { dropped, kept };

Dims pool_shape(Call& call, Excess excess = Excess::dropped) {
  require_rank("an input", call[0], 3, 6);
  Dims kernel = per_axis(call, "kernel", 1);
  if (call.attr("strides").is_none()) call.attrs.set("strides", kernel);
  const Dims shape = window_shape(call, kernel, call.attr("ceil_mode").flag());
  const Dims& pads = call.attr("pads").dims();
  for (int i = 0; excess == Excess::dropped && i < kernel.size(); ++i) {
    const Dim padded = pads[i] + call[0].size(i + 2) + pads[i + kernel.size()];
    if (call.attr("dilations").dims()[i] == 1 && surely_less(padded, kernel[i])) kernel[i] = padded;
  }
  limit_padding(kernel, call[0].shape(), shape);
  call.attrs.set("kernel", kernel);
  return shape;
}

Value reduce_windows(const Op& reduction, const Value& padded, const Value& fill, Call call) {
  const int rank = padded.rank();
  const Value cells =
      windows(padded, fill, call.attr("kernel").dims(), call.attrs, pool_shape(call));
  return reduction({cells}, {{"axes", axis_range(rank, 2 * rank - 2)}});
}

Values decompose_max_pool(const Call& call) {
  const Value lowest = cast(-HUGE_VAL, call[0].dtype());
  return {
      reduce_windows(max, pad_spatial(call[0], lowest, call.attr("pads").dims()), lowest, call)};
}

// What each window's sum is divided by, for one channel.
Value cell_counts(const Call& call) {
  Dims plane = call[0].shape();
  plane[0] = plane[1] = 1;
  const Value ones = full({1}, {{"shape", plane}, {"dtype", call[0].dtype()}});
  const Value counted =
      pad_spatial(ones, call.attr("count_include_pad").flag(), call.attr("pads").dims());
  return reduce_windows(sum, counted, 0, call);
}

Values decompose_avg_pool(const Call& call) {
  const Value padded = pad_spatial(call[0], 0, call.attr("pads").dims());
  return {reduce_windows(sum, padded, 0, call) / cell_counts(call)};
}

// How many neighbouring cells along an axis always lie in the same windows.
Dim shared_cells(const Dim& kernel, const Dim& stride, const Dim& dilation) {
  if (dilation != 1) return 1;
  if (kernel.known() && stride.known()) return std::gcd(kernel.value(), stride.value());
  return kernel == stride ? kernel : 1;
}

// Each cell sums the shares of the windows that cover it. That is pooling again, over the shares
// with zeros between them, and it is done once for all the cells that have the same windows.
Values differentiate_avg_pool(const Backward& b) {
  const DType wide = promote(b[0].dtype(), DType::float32);
  const int rank = b[0].rank(), axes = rank - 2;
  Value shares = cast(b.cotangent(), wide) / cell_counts({b.op, {cast(b[0], wide)}, b.attrs});
  const Dims& dilations = b.attr("dilations").dims();
  Dims repeats, kernel, reach, steps(2, 1), spread = shares.shape();
  for (int i = 0; i < axes; ++i) {
    const Dim &size = b.attr("kernel").dims()[i], &stride = b.attr("strides").dims()[i];
    const Dim shared = repeats.emplace_back(shared_cells(size, stride, dilations[i]));
    kernel.push_back(size == shared ? 1 : floor_div(size, shared));
    steps.push_back(stride == shared ? 1 : floor_div(stride, shared));
    reach.push_back((kernel[i] - 1) * dilations[i]);
    spread[i + 2] = (spread[i + 2] - 1) * steps.back() + 1;
  }
  if (spread != shares.shape())
    shares = interleave({shares}, {{"shape", spread}, {"starts", Dims(rank, 0)}, {"steps", steps}});
  if (product(kernel) != 1) {
    const Attrs full = {
        {"kernel", kernel}, {"strides", 1}, {"dilations", dilations}, {"pads", reach}};
    shares = avg_pool({shares}, full) * product(kernel);
  }
  Dims missing(rank);
  for (int axis = 2; axis < rank; ++axis) {
    if (repeats[axis - 2] != 1) shares = repeat({shares, repeats[axis - 2]}, {{"axis", axis}});
    const Dim& before = b.attr("pads").dims()[axis - 2];
    shares = between(shares, axis, before, before + b[0].size(axis));
    missing[axis] = b[0].size(axis) - shares.size(axis);
  }
  return {with_shape(pad({shares, 0}, {{"before", Dims(rank)}, {"after", missing}}), b[0].shape())};
}

// Each window sends its cotangent to the first of its largest cells.
Values decompose_max_pool_gradient(const Call& call) {
  const Value &x = call[0], &g = call[1];
  const Dims &kernel = call.attr("kernel").dims(), plane = x.shape().slice(2, x.rank());
  const Dim positions = product(g.shape().slice(2, g.rank())), area = product(plane);
  const auto cells_of = [&](const Value& map, const Value& fill) {
    const Value all = pooling_windows(map, fill, call.attrs);
    return with_shape(all, {map.size(0), map.size(1), positions, product(kernel)});
  };
  Dims one_plane = {1, 1};
  one_plane.append(plane);
  const Value origins = cells_of(with_shape(counting(area), one_plane), area);
  const Value cells = cells_of(stop_gradient({x}), -HUGE_VAL);
  const Value hits = bitwise_or({equal({cells, reduce_keeping(max, cells, -1)}), isnan({cells})});
  // One more place takes the cotangents of windows that hold only padding.
  const Value sums = scatter({zeros({g.dtype(), {x.size(0), x.size(1), area + 1}}),
                              min({where({hits, origins, area})}, {{"axes", -1}}),
                              with_shape(g, {x.size(0), x.size(1), positions})},
                             {{"axis", 2}, {"reduce", Reduce::sum}});
  return {with_shape(slice({sums}, {{"axis", 2}, {"stop", area}}), x.shape())};
}

std::vector<AttrSpec> pool_attributes(std::vector<AttrSpec> more) {
  more.insert(more.begin(), {{"kernel", integers},
                             {"strides", integers, Attr()},
                             {"dilations", integers, Dims{1}},
                             {"pads", integers, Dims{0}},
                             {"ceil_mode", flag, false}});
  return more;
}

}  // namespace

Value pooling_windows(const Value& x, const Value& fill, const Attrs& attrs) {
  Call call{&max_pool, {x}, attrs};
  const Dims result = pool_shape(call, Excess::kept);
  return windows(pad_spatial(x, fill, call.attr("pads").dims()), fill, call.attr("kernel").dims(),
                 call.attrs, result);
}

const Op sliding_windows({
    .name = "sliding_windows",
    .inputs = {2},
    .attributes = pool_attributes({}),
    .infer = [](Call& call) -> Types {
      require_rank("a value", call[1], 0, 0);
      call.inputs[1] = cast(call[1], call[0].dtype());
      Dims shape = pool_shape(call, Excess::kept);
      shape.append(call.attr("kernel").dims());
      return {{call[0].dtype(), shape}};
    },
    .decompose = [](const Call& call) -> Values {
      return {pooling_windows(call[0], call[1], call.attrs)};
    },
    .is_public = true,
});

const Op max_pool({
    .name = "max_pool",
    .inputs = {1},
    .attributes = pool_attributes({}),
    .infer = [](Call& call) -> Types { return {{call.promote(kReal), pool_shape(call)}}; },
    .decompose = decompose_max_pool,
    .gradient = [](const Backward& b) -> Values {
      return {max_pool_gradient({b[0], b.cotangent()}, b.attrs)};
    },
    .is_public = true,
});

const Op max_pool_gradient({
    .name = "max_pool_gradient",
    .inputs = {2},
    .attributes = pool_attributes({}),
    .infer = [](Call& call) -> Types {
      const DType dtype = call.promote(kFloat);
      if (const Dims shape = pool_shape(call); shapes_differ(shape, call[1].shape()))
        fail(ErrorKind::value, "expected a gradient of shape ", shape, ", got ", call[1].shape());
      return {{dtype, call[0].shape()}};
    },
    .decompose = decompose_max_pool_gradient,
    .is_public = true,
});

const Op avg_pool({
    .name = "avg_pool",
    .inputs = {1},
    .attributes = pool_attributes({{"count_include_pad", flag, true}}),
    .infer = [](Call& call) -> Types { return {{call.promote(kFloat), pool_shape(call)}}; },
    .decompose = decompose_avg_pool,
    .gradient = differentiate_avg_pool,
    .is_public = true,
});

}  // namespace alnico::ops
