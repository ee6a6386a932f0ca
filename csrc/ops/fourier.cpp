#include "ops/fourier.h"

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/manipulation.h"
#include "ops/options.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

// The direction that divides by the length. With `ortho`, both divide by its root.
enum class Norm { backward, ortho, forward };
constexpr EnumValue kNorms[] = {
    {"backward", Norm::backward}, {"ortho", Norm::ortho}, {"forward", Norm::forward}};

enum class Form { complex, from_real, to_real };

DType part_type(DType complex) {
  return complex == DType::complex64 ? DType::float32 : DType::float64;
}

// How many frequencies of a signal are not negative.
Dim frequencies(const Dim& size) { return floor_div(size, 2) + 1; }

void require_points(const Dim& size) {
  if (surely_less(size, 1)) fail(ErrorKind::value, "expected at least 1 point, got ", size);
}

// Tells the graph the simplest form of a size that it could not work out itself.
Value with_size(const Value& x, int axis, const Dim& size) {
  Dims shape = x.shape();
  shape[axis] = size;
  return with_shape(x, shape);
}

// x, cut or padded with zeros.
Value resized(const Value& x, int axis, const Dim& size) {
  if (x.size(axis) == size) return x;
  Dims after(x.rank());
  after[axis] = alnico::max(size - x.size(axis), 0);
  const Value cut = slice({x}, {{"axis", axis}, {"stop", size}});
  return with_size(pad({cut, 0}, {{"before", Dims(x.rank())}, {"after", after}}), axis, size);
}

// The whole spectrum of a real signal of length `size`, from its non-negative frequencies.
Value mirrored(const Value& half, int axis, const Dim& size) {
  const Value rest =
      slice({half}, {{"axis", axis}, {"start", floor_div(size - 1, 2)}, {"stop", 0}, {"step", -1}});
  return with_size(concat({half, conj({rest})}, {{"axis", axis}}), axis, size);
}

Shape transformed_axes(const Call& call) {
  const int rank = call[0].rank();
  const Attr &axes = call.attr("axes"), &sizes = call.attr("sizes");
  if (sizes.is_none()) return normalize_axes(axes, rank);
  const int count = sizes.dims().size();
  const Shape result = normalize_axes(axes.is_none() ? axis_range(-count, 0) : axes, rank);
  if (result.size() != count) {
    fail(ErrorKind::value, "sizes ", sizes.dims(), " do not match axes ", result);
  }
  return result;
}

Value normalized(const Value& y, const Dim& count, const Call& call) {
  const auto norm = call.attr("norm").as<Norm>();
  if (norm == (call.attr("inverse").flag() ? Norm::forward : Norm::backward)) return y;
  const bool is_wide = y.dtype() == DType::float64 || y.dtype() == DType::complex128;
  const Value total = cast(count, is_wide ? DType::float64 : DType::float32);
  return y / (norm == Norm::ortho ? sqrt({total}) : total);
}

template <Form form>
Values decompose_fft(const Call& call) {
  if (form == Form::from_real) require_kind("a signal", call[0].dtype(), kOrdered);
  const Shape axes = transformed_axes(call);
  if (form != Form::complex && axes.empty()) fail(ErrorKind::value, "expected at least one axis");

  const DType type = promote(call[0].dtype(), DType::complex64);
  Value x = cast(call[0], form == Form::from_real ? part_type(type) : type);
  Dim count = 1;
  for (int step = 0; step < axes.size(); ++step) {
    // The halved axis comes first or last, so that the other transforms see only the half.
    const int i = form == Form::to_real ? step : axes.size() - 1 - step, axis = axes[i];
    const bool is_halved = form != Form::complex && i == axes.size() - 1;
    const bool mirrors = is_halved && form == Form::to_real;
    Dim size = call.attr("sizes").is_none() ? -1 : call.attr("sizes").dims()[i];
    if (size == -1) size = mirrors ? (x.size(axis) - 1) * 2 : x.size(axis);
    require_points(size);

    Attrs attrs = {{"axis", axis}, {"inverse", call.attr("inverse")}};
    if (mirrors) attrs.set("size", size);
    const Op& transform = mirrors ? hermitian_dft : is_halved ? real_dft : dft;
    x = transform({resized(x, axis, mirrors ? frequencies(size) : size)}, attrs);
    count = count * size;
  }
  return {axes.empty() ? copy({normalized(x, count, call)}) : normalized(x, count, call)};
}

template <Form form>
OpRecord transform(std::string_view name) {
  return {.name = name,
          .inputs = {1},
          .attributes = {{"sizes", integers, Attr()},
                         {"axes", integers, Attr()},
                         enum_attribute("norm", kNorms, Norm::backward),
                         {"inverse", flag, false}},
          .decompose = decompose_fft<form>,
          .is_public = true};
}

}  // namespace

const Op dft({
    .name = "dft",
    .inputs = {1},
    .attributes = {{"axis", integer, -1}, {"inverse", flag, false}},
    .infer = [](Call& call) -> Types {
      const DType dtype = call.promote(kComplex);
      require_points(call[0].size(call.axis(call[0].rank())));
      return {{dtype, call[0].shape()}};
    },
    .gradient = [](const Backward& call) -> Values {
      return {dft({call.cotangent()},
                  {{"axis", call.attr("axis")}, {"inverse", !call.attr("inverse").flag()}})};
    },
    .is_public = true,
});

const Op real_dft({
    .name = "real_dft",
    .inputs = {1},
    .attributes = {{"axis", integer, -1}, {"inverse", flag, false}},
    .infer = [](Call& call) -> Types {
      Type result = {promote(call.promote(kFloat), DType::complex64), call[0].shape()};
      call.inputs[0] = cast(call[0], part_type(result.dtype));
      Dim& size = result.shape[call.axis(result.rank())];
      require_points(size);
      size = frequencies(size);
      return {result};
    },
    .decompose = [](const Call& call) -> Values {
      const int axis = call.attr("axis").integer();
      return {resized(dft({cast(call[0], promote(call[0].dtype(), DType::complex64))}, call.attrs),
                      axis, frequencies(call[0].size(axis)))};
    },
    .is_public = true,
});

const Op hermitian_dft({
    .name = "hermitian_dft",
    .inputs = {1},
    .attributes = {{"size", integer}, {"axis", integer, -1}, {"inverse", flag, false}},
    .infer = [](Call& call) -> Types {
      Type result = {part_type(call.promote(kComplex)), call[0].shape()};
      const Dim& size = call.attr("size").dim();
      require_points(size);
      const Dim given = std::exchange(result.shape[call.axis(result.rank())], size);
      if (surely_differ(given, frequencies(size)))
        fail(ErrorKind::value, size, " points have ", frequencies(size), " frequencies, got ",
             given);
      return {result};
    },
    .decompose = [](const Call& call) -> Values {
      const Value whole = mirrored(call[0], call.attr("axis").integer(), call.attr("size").dim());
      return {real_part(
          {dft({whole}, {{"axis", call.attr("axis")}, {"inverse", call.attr("inverse")}})})};
    },
    .is_public = true,
});

const Op fft = transform<Form::complex>("fft");
const Op real_to_hermitian_fft = transform<Form::from_real>("real_to_hermitian_fft");
const Op hermitian_to_real_fft = transform<Form::to_real>("hermitian_to_real_fft");

}  // namespace alnico::ops
