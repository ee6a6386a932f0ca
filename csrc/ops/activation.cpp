#include "ops/activation.h"

#include <numbers>

#include "ops/arrange.h"
#include "ops/elementwise.h"
#include "ops/reduction.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

constexpr EnumValue kGeluForms[] = {{"none", GeluForm::erf}, {"tanh", GeluForm::tanh}};

using ActivationGradient = Values (*)(const Backward&);

OpRecord activation(std::string_view name, std::vector<AttrSpec> attributes,
                    Values (*decompose)(const Call&), ActivationGradient gradient = nullptr,
                    Types (*infer)(Call&) = infer_elementwise<kFloat>) {
  return {.name = name,
          .inputs = {1},
          .attributes = std::move(attributes),
          .infer = infer,
          .decompose = decompose,
          .gradient = gradient,
          .elementwise = true,
          .is_public = true};
}

OpRecord along_axis(std::string_view name, Values (*decompose)(const Call&),
                    ActivationGradient gradient = nullptr) {
  const auto infer = [](Call& call) {
    call.axis(call[0].rank());
    return infer_elementwise<kFloat>(call);
  };
  return {.name = name,
          .inputs = {1},
          .attributes = {{"axis", integer, -1}},
          .infer = infer,
          .decompose = decompose,
          .gradient = gradient,
          .fuses = true,
          .is_public = true};
}

constexpr double kGeluScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi, kGeluCubic = 0.044715;

Values decompose_gelu(const Call& call) {
  const Value& x = call[0];
  if (call.attr("approximate").as<GeluForm>() == GeluForm::erf)
    return {x * 0.5 * (erf({x * (1 / std::numbers::sqrt2)}) + 1)};

  return {x * 0.5 * (tanh({(x + x * x * x * kGeluCubic) * kGeluScale}) + 1)};
}

// Beyond these, a slope is 0 or 1 even in float64, and its formula could meet 0 * inf.
constexpr double kGeluSaturation = 40, kSiluSaturation = 800;

Value within(const Value& x, double bound) { return clip({x, -bound, bound}); }

Values decompose_gelu_slope(const Call& call) {
  const Value &x = call[0], square = x * x;
  if (call.attr("approximate").as<GeluForm>() == GeluForm::erf) {
    const Value below = erf({x * (1 / std::numbers::sqrt2)}) * 0.5 + 0.5;
    return {below + x * exp({square * -0.5}) * (kGeluScale / 2)};
  }
  const Value gate = sigmoid({x * (square * (2 * kGeluScale * kGeluCubic) + 2 * kGeluScale)});
  const Value slope = square * (6 * kGeluScale * kGeluCubic) + 2 * kGeluScale;
  return {gate + gate * (1 - gate) * x * slope};
}

// The cotangent where x is positive, and that times `slope` elsewhere.
Values bent(const Backward& b, const Value& slope) {
  return {where({less({0, b[0]}), b.cotangent(), b.cotangent() * slope})};
}

// x less its maximum along the axis, so that exp cannot overflow.
Value less_its_peak(const Call& call) {
  const Value& x = call[0];
  return x.size(call.attr("axis").integer()) == 0 ? x
                                                  : x - reduce_keeping(max, x, call.attr("axis"));
}

}  // namespace

const Op relu = selecting(activation(
    "relu", {}, [](const Call& call) -> Values { return {maximum({call[0], 0})}; },
    // From the result, so that the input need not be kept.
    [](const Backward& b) -> Values {
      return {where({less_equal({b.result(), 0}), 0, b.cotangent()})};
    },
    [](Call& call) {
      if (call[0].dtype() == DType::bool_) call.inputs[0] = cast(call[0], DType::int64);
      return infer_elementwise<kReal>(call);
    }));

const Op sigmoid = activation(
    "sigmoid", {}, [](const Call& call) -> Values { return {1 / (exp({-call[0]}) + 1)}; },
    [](const Backward& b) -> Values { return {b.cotangent() * b.result() * (1 - b.result())}; });

const Op silu = activation(
    "silu", {}, [](const Call& call) -> Values { return {call[0] * sigmoid({call[0]})}; },
    [](const Backward& b) -> Values {
      const Value x = within(b[0], kSiluSaturation), gate = sigmoid({x});
      return {b.cotangent() * (gate + gate * (1 - gate) * x)};
    });

const Op hardswish = activation(
    "hardswish", {}, [](const Call& call) -> Values { return {call[0] * hardsigmoid({call[0]})}; });

const Op leaky_relu = activation(
    "leaky_relu", {{"negative_slope", real, 0.01}},
    [](const Call& call) -> Values {
      const Value& x = call[0];
      return {where({less({x, 0}), x * call.attr("negative_slope").real(), x})};
    },
    [](const Backward& b) { return bent(b, b.attr("negative_slope").real()); });

const Op hardsigmoid = activation(
    "hardsigmoid", {{"alpha", real, 1.0 / 6}, {"beta", real, 0.5}},
    [](const Call& call) -> Values {
      const Value line = call[0] * call.attr("alpha").real() + call.attr("beta").real();
      return {minimum({maximum({line, 0}), 1})};
    },
    [](const Backward& b) -> Values {
      const Value is_flat = bitwise_or({equal({b.result(), 0}), equal({b.result(), 1})});
      return {where({is_flat, 0, b.cotangent() * b.attr("alpha").real()})};
    });

const Op logsigmoid = activation(
    "logsigmoid", {},
    [](const Call& call) -> Values {
      return {minimum({call[0], 0}) - log1p({exp({-abs({call[0]})})})};
    },
    [](const Backward& b) -> Values { return {b.cotangent() * sigmoid({-b[0]})}; });

const Op elu = activation(
    "elu", {{"alpha", real, 1.0}},
    [](const Call& call) -> Values {
      const Value& x = call[0];
      return {where({less({0, x}), x, expm1({x}) * call.attr("alpha").real()})};
    },
    [](const Backward& b) { return bent(b, exp({at_most({b[0], 0})}) * b.attr("alpha").real()); });

const Op prelu({
    .name = "prelu",
    .inputs = {2},
    .decompose = [](const Call& call) -> Values {
      const Value& x = call[0];
      require_rank("slopes", call[1], 0, 1);
      const Dim count = product(call[1].shape()), channels = x.rank() > 1 ? x.size(1) : 1;
      if (surely_differ(count, 1) && surely_differ(count, channels)) {
        fail(ErrorKind::value, "expected 1 or ", channels, " slopes for shape ", x.shape(),
             ", got ", count);
      }
      Dims shape(x.rank(), 1);
      if (x.rank() > 1) shape[1] = count;
      // Choosing the factor, and not the product, keeps 0 * inf out of the slopes' gradient.
      return {x * where({less({0, x}), 1, with_shape(call[1], shape)})};
    },
    .fuses = true,
    .is_public = true,
});

const Op gelu =
    activation("gelu", {enum_attribute("approximate", kGeluForms, GeluForm::erf)}, decompose_gelu,
               [](const Backward& b) -> Values {
                 return {b.cotangent() * gelu_slope({within(b[0], kGeluSaturation)}, b.attrs)};
               });
const Op gelu_slope = activation(
    "gelu_slope", {enum_attribute("approximate", kGeluForms, GeluForm::erf)}, decompose_gelu_slope);

const Op softmax = along_axis(
    "softmax",
    [](const Call& call) -> Values {
      const Value weights = exp({less_its_peak(call)});
      return {weights / reduce_keeping(sum, weights, call.attr("axis"))};
    },
    [](const Backward& b) -> Values {
      return {b.result() *
              (b.cotangent() - reduce_keeping(sum, b.cotangent() * b.result(), b.attr("axis")))};
    });

const Op log_softmax = along_axis(
    "log_softmax",
    [](const Call& call) -> Values {
      const Value x = less_its_peak(call);
      // The peak's 1 stays out of the sum, in which it would swamp a confident result's other
      // terms.
      const Value is_peak = equal({x, 0});
      const auto total = [&](const Value& terms) {
        return reduce_keeping(sum, terms, call.attr("axis"));
      };
      return {x - log1p({total(where({is_peak, 0, exp({x})})) +
                         (total(cast(is_peak, x.dtype())) - 1)})};
    },
    [](const Backward& b) -> Values {
      return {b.cotangent() -
              exp({b.result()}) * reduce_keeping(sum, b.cotangent(), b.attr("axis"))};
    });

const Op softmin = along_axis(
    "softmin", [](const Call& call) -> Values { return {softmax({-call[0]}, call.attrs)}; });

}  // namespace alnico::ops
