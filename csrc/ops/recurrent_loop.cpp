// Recurrent layers with options that no kernel has.
#include <cmath>

#include "ops/activation.h"
#include "ops/arrange.h"
#include "ops/control.h"
#include "ops/elementwise.h"
#include "ops/options.h"
#include "ops/recurrent.h"
#include "ops/recurrent_cell.h"

namespace alnico::ops {
namespace {

using enum Attr::Kind;

enum class GateFunction {
  relu,
  tanh,
  sigmoid,
  softsign,
  softplus,
  leaky_relu,
  thresholded_relu,
  elu,
  hardsigmoid,
  affine,
  scaled_tanh
};
constexpr EnumValue kGateFunctions[] = {{"relu", GateFunction::relu},
                                        {"tanh", GateFunction::tanh},
                                        {"sigmoid", GateFunction::sigmoid},
                                        {"softsign", GateFunction::softsign},
                                        {"softplus", GateFunction::softplus},
                                        {"leakyrelu", GateFunction::leaky_relu},
                                        {"thresholdedrelu", GateFunction::thresholded_relu},
                                        {"elu", GateFunction::elu},
                                        {"hardsigmoid", GateFunction::hardsigmoid},
                                        {"affine", GateFunction::affine},
                                        {"scaledtanh", GateFunction::scaled_tanh}};

Value apply_gate_function(const std::string& name, const Value& x, double alpha, double beta) {
  const Attr function = find_enum_value(enum_attribute("activations", kGateFunctions), name);
  switch (function.as<GateFunction>()) {
    case GateFunction::relu: return relu({x});
    case GateFunction::tanh: return tanh({x});
    case GateFunction::sigmoid: return sigmoid({x});
    case GateFunction::softsign: return x / (abs({x}) + 1);
    case GateFunction::softplus: return logaddexp({x, 0});
    case GateFunction::leaky_relu: return leaky_relu({x}, {{"negative_slope", alpha}});
    case GateFunction::thresholded_relu: return where({greater({x, alpha}), x, 0});
    case GateFunction::elu: return elu({x}, {{"alpha", alpha}});
    case GateFunction::hardsigmoid: return hardsigmoid({x}, {{"alpha", alpha}, {"beta", beta}});
    case GateFunction::affine: return x * alpha + beta;
    case GateFunction::scaled_tanh: break;
  }
  return tanh({x * beta}) * alpha;
}

Values decompose_recurrent_loop(const Call& call) {
  const auto kind = call.attr("cell").as<Cell>();
  const Shape places = gate_places(kind, call.attr("gates"));
  const int state_count = kind == Cell::lstm ? 2 : 1;
  const int activation_count = places.size() + state_count - 1;
  require_rank("projected inputs", call[0], 3, 3);
  require_rank("a recurrent weight", call[1], 2, 2);
  const auto names = activation_names(call.attr("activations").text(), activation_count);
  const Tensor parameters = call.attr("parameters").tensor().contiguous();
  if (parameters.dtype() != DType::float64 || parameters.device() != Device() ||
      parameters.shape() != Shape{activation_count, 2})
    fail(ErrorKind::value, "expected float64 'parameters' of shape (", activation_count, ", 2)");

  const double limit = call.attr("clip").real();
  const auto activate = [&](int i, const Value& x) {
    const double* own = parameters.data<double>() + 2 * i;
    const bool is_clipped = i < places.size() && std::isfinite(limit);
    return apply_gate_function(names[i], is_clipped ? clip({x, -limit, limit}) : x, own[0], own[1]);
  };
  const RecurrentCell cell{.kind = kind,
                           .places = places,
                           .activate = activate,
                           .weight = call[1],
                           .reset_bias = call[4],
                           .resets_after = call.attr("reset_after").flag(),
                           .peephole = call[4].rank() > 0 ? call[4] : Value(),
                           .output_peeps_at_new = true,
                           .is_coupled = call.attr("coupled").flag()};
  const auto body = [&](const Values& arguments) {
    const Value &z = arguments[state_count], &time = arguments[state_count + 1];
    Values results = cell.step(arguments.slice(0, state_count), z, arguments[0]);
    results.push_back(Value(results[0]));
    if (call.inputs.size() < 6) return results;
    const Value is_live = along(less({time, call[5]}), 0, 2);
    for (int i = 0; i <= state_count; ++i)
      results[i] = where({is_live, results[i], i < state_count ? arguments[i] : Value(0)});
    return results;
  };
  return loop_over(body, call.inputs.slice(2, 2 + state_count),
                   {call[0], counting(call[0].size(0))}, call.attr("reverse").flag());
}

}  // namespace

const Op recurrent_loop({
    .name = "recurrent_loop",
    .inputs = {5, 6},
    .attributes = {enum_attribute("cell", kCells),
                   {"gates", text, Attr()},
                   {"reverse", flag, false},
                   {"reset_after", flag, true},
                   {"coupled", flag, false},
                   {"clip", real, HUGE_VAL},
                   {"activations", text},
                   {"parameters", tensor}},
    .decompose = decompose_recurrent_loop,
    .is_public = true,
});

}  // namespace alnico::ops
