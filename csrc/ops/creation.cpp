#include "ops/creation.h"

#include <cmath>

#include "ops/arrange.h"
#include "ops/elementwise.h"

namespace alnico::ops {

using enum Attr::Kind;

namespace {

constexpr int64_t kLongest = int64_t{1} << 61;

DType chosen_dtype(const Call& call, DType fallback) {
  return call.attr("dtype").is_none() ? fallback : call.attr("dtype").dtype();
}

// The length of a range of floats.
Dim count_floats(const Call& call) {
  const auto number = [&](int i) {
    return call[i].tensor() ? call[i].tensor().item() : call[i].unknown_size().value();
  };
  const double count = std::ceil((number(1) - number(0)) / number(2));
  if (!(count < kLongest)) fail(ErrorKind::value, "a range of ", count, " elements is too long");
  return static_cast<int64_t>(std::max(count, 0.0));
}

Dim count_integers(const Call& call) {
  if (call[0].tensor() && call[1].tensor() && call[2].tensor()) {
    const auto number = [&](int i) -> __int128 {  // The bounds may be 2^64 apart.
      if (call[i].dtype() == DType::uint64) return *call[i].tensor().data<uint64_t>();
      return *cast(call[i], DType::int64).tensor().data<int64_t>();
    };
    const __int128 step = number(2),
                   count = (number(1) - number(0) + step - (step > 0 ? 1 : -1)) / step;
    return static_cast<int64_t>(std::clamp<__int128>(count, 0, kLongest));
  }
  const auto size = [&](int i) -> Dim {
    return call[i].tensor() ? *cast(call[i], DType::int64).tensor().data<int64_t>()
                            : call[i].unknown_size();
  };
  return alnico::max(0 - floor_div(size(0) - size(1), size(2)), 0);
}

Values decompose_arange(const Call& call) {
  for (const Value& input : call.inputs) {
    if (!input.is_literal()) fail(ErrorKind::type, "expected numbers, got a tensor");
    require_kind("numbers", input.dtype(), kOrdered);
  }
  if (call[2].tensor() && call[2].tensor().item() == 0)
    fail(ErrorKind::value, "the step must not be zero");
  const bool has_float =
      std::ranges::any_of(call.inputs, [](const Value& x) { return is_kind(x.dtype(), kFloat); });
  const DType dtype = chosen_dtype(call, has_float ? DType::float32 : DType::int64);
  // Integers wrap around in 64 bits, which leaves every element that fits its type right.
  const DType wide = has_float                          ? DType::float64
                     : call[0].dtype() == DType::uint64 ? DType::uint64
                                                        : DType::int64;
  const auto widen = [&](const Value& x) {
    return cast(cast(x, has_float ? wide : x.dtype()), wide);
  };
  const auto is = [](const Value& x, double value) {
    return x.tensor() && x.tensor().item() == value;
  };
  Value range = cast(counting(has_float ? count_floats(call) : count_integers(call)), wide);
  if (!is(call[2], 1)) range = range * widen(call[2]);
  if (!is(call[0], 0)) range = range + widen(call[0]);
  return {cast(range, dtype)};
}

Values decompose_linspace(const Call& call) {
  require_rank("a start", call[0], 0, 0);
  require_rank("a stop", call[1], 0, 0);
  const DType natural = promote_literal(call.common_dtype(), DType::float32);
  const DType wide = promote(natural, DType::float64), dtype = chosen_dtype(call, natural);
  const Value start = cast(call[0], wide), stop = cast(call[1], wide);
  const Dim& count = call.attr("count").dim();
  const Dim steps = alnico::max(count - call.attr("endpoint").flag(), 1);
  const Value position = counting(count);
  // The ends are exact, even if the distance between them overflows.
  const Value inner = start + cast(position, DType::float64) * ((stop - start) / steps);
  return {cast(where({equal({position, 0}), start, where({equal({position, steps}), stop, inner})}),
               dtype)};
}

// Compares each column of a matrix with the one in which its row meets diagonal k.
Value against_diagonal(const Op& relation, const Dim& rows, const Dim& columns, const Attr& k) {
  const Dim offset = k.dim().known() ? std::clamp(k.integer(), -kLongest, kLongest) : k.dim();
  // Narrower positions are compared sooner. Those beyond the matrix all compare alike.
  const DType type = surely_less(columns, INT32_MAX) ? DType::int32 : DType::int64;
  const Value diagonal = cast(clip({counting(rows) + offset, -1, columns}), type);
  return relation({cast(counting(columns), type), with_axes(diagonal, {1})});
}

template <const Op& relation>
OpRecord triangle(std::string_view name) {
  const auto decompose = [](const Call& call) -> Values {
    const Value& x = call[0];
    require_rank("a tensor", x, 2);
    return {where({against_diagonal(relation, x.size(-2), x.size(-1), call.attr("k")), x, false})};
  };
  return {.name = name,
          .inputs = {1},
          .attributes = {{"k", integer, 0}},
          .decompose = decompose,
          .fuses = true,
          .is_public = true};
}

}  // namespace

Value positions_along(const Value& x, int axis) {
  Dims shape(x.rank(), 1);
  shape[axis] = x.size(axis);
  return with_shape(counting(shape[axis]), shape);
}

const Op iota({
    .name = "iota",
    .inputs = {0},
    .attributes = {{"count", integer}},
    .infer = [](Call& call) -> Types { return {{DType::int64, {call.attr("count").dim()}}}; },
    .is_public = true,
});

const Op full({
    .name = "full",
    .inputs = {1},
    .attributes = {{"shape", integers}, {"dtype", dtype, Attr()}},
    .infer = [](Call& call) -> Types {
      require_rank("a value", call[0], 0, 0);
      const Attr& wanted = call.attr("dtype");
      call.inputs[0] = cast(call[0], wanted.is_none() ? call[0].dtype() : wanted.dtype());
      call.attrs.set("dtype", Attr());
      return {{call[0].dtype(), call.attr("shape").dims()}};
    },
    .decompose = [](const Call& call) -> Values {
      return {copy({broadcast_to({call[0]}, {{"shape", call.attr("shape")}})})};
    },
    .fuses = true,
    .is_public = true,
});

const Op arange({
    .name = "arange",
    .inputs = {3},
    .attributes = {{"dtype", dtype, Attr()}},
    .decompose = decompose_arange,
    .fuses = true,
    .is_public = true,
});

const Op linspace({
    .name = "linspace",
    .inputs = {2},
    .attributes = {{"count", integer}, {"endpoint", flag, true}, {"dtype", dtype, Attr()}},
    .decompose = decompose_linspace,
    .fuses = true,
    .is_public = true,
});

const Op eye({
    .name = "eye",
    .inputs = {0},
    .attributes = {{"rows", integer},
                   {"columns", integer},
                   {"k", integer, 0},
                   {"dtype", dtype, DType::float32}},
    .decompose = [](const Call& call) -> Values {
      const Value ones = against_diagonal(equal, call.attr("rows").dim(),
                                          call.attr("columns").dim(), call.attr("k"));
      return {cast(ones, call.attr("dtype").dtype())};
    },
    .fuses = true,
    .is_public = true,
});

const Op tril = triangle<less_equal>("tril");
const Op triu = triangle<greater_equal>("triu");

const Op band_part({
    .name = "band_part",
    .inputs = {3},
    .decompose = [](const Call& call) -> Values {
      const Value& x = call[0];
      require_rank("a tensor", x, 2);
      const Value diagonal = counting(x.size(-1)) - along(counting(x.size(-2)), 0, 2);
      const auto within = [](const Value& distance, const Value& count) {
        require_kind("numbers of diagonals", count.dtype(), kInteger);
        require_rank("numbers of diagonals", count, 0, 0);
        return bitwise_or({less({count, 0}), less_equal({distance, cast(count, DType::int64)})});
      };
      return {
          where({bitwise_and({within(-diagonal, call[1]), within(diagonal, call[2])}), x, false})};
    },
    .fuses = true,
    .is_public = true,
});

const Op coordinates({
    .name = "coordinates",
    .inputs = {0},
    .attributes = {{"shape", integers}, {"axis", integer}, {"dtype", dtype, DType::int64}},
    .decompose = [](const Call& call) -> Values {
      const Dims& shape = call.attr("shape").dims();
      const int axis = normalize_axis(call.attr("axis").integer(), shape.size());
      const Value line = cast(counting(shape[axis]), call.attr("dtype").dtype());
      return {copy({spread_to(along(line, axis, shape.size()), shape)})};
    },
    .is_public = true,
});

const Op read_size({
    .name = "read_size",
    .inputs = {1},
    .infer = [](Call& call) -> Types {
      require_kind("a size", call[0].dtype(), kInteger);
      require_rank("a size", call[0], 0, 0);
      call.inputs[0] = cast(call[0], DType::int64);
      return {{DType::bool_, {Dim::fresh(), 0}}};
    },
    .dynamic = true,
    .is_public = true,
});

}  // namespace alnico::ops
