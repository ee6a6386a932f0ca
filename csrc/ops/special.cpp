#include "ops/special.h"

#include <cmath>
#include <numbers>

#include "ops/elementwise.h"
#include "ops/random.h"

namespace alnico::ops {
namespace {

using std::numbers::pi, std::numbers::sqrt2, std::numbers::inv_sqrtpi;

// From here on, the asymptotic series of digamma is exact in float64 with these coefficients of
// x^-14, x^-12, ..., x^-2, which are Bernoulli numbers over their indices.
constexpr int kDigammaShift = 10;
constexpr double kDigammaSeries[] = {1.0 / 12,  -691.0 / 32760, 1.0 / 132, -1.0 / 240,
                                     1.0 / 252, -1.0 / 120,     1.0 / 12};

Values decompose_digamma(const Call& call) {
  const Value &x = call[0], reflects = less({x, 0});
  const Value positive = where({reflects, 1 - x, x}), far = positive + kDigammaShift;
  const Value inverse_square = 1 / (far * far);
  Value series = 0;
  for (double coefficient : kDigammaSeries) series = (series + coefficient) * inverse_square;
  Value y = log({far}) - 0.5 / far - series;
  for (int i = kDigammaShift - 1; i >= 0; --i) y = y - 1 / (positive + i);

  // The inner choice keeps the poles out of the gradient of positive integers.
  const Value fraction = where({reflects, x - round({x}), 0.25});
  const Value reflected = where({equal({fraction, 0}), NAN, y - pi / tan({fraction * pi})});
  return {where({reflects, reflected, y})};
}

// Near 0 the quantile has lost the low bits of x, and a step of Newton's method brings them back.
// Nearer still, the tangent is the better start.
Values decompose_erfinv(const Call& call) {
  const Value size = abs({call[0]});
  const Value rough = where({less({size, 1e-3}), size / (2 * inv_sqrtpi),
                             normal_quantile({(1 - size) * 0.5}) * (-1 / sqrt2)});
  const Value refined = rough - (erf({rough}) - size) * exp({rough * rough}) / (2 * inv_sqrtpi);
  return {copysign({where({less({size, 0.5}), refined, rough}), call[0]})};
}

}  // namespace

const Op lgamma({
    .name = "lgamma",
    .inputs = {1},
    .infer = infer_elementwise<kFloat>,
    .gradient = [](const Backward& b) -> Values { return {b.cotangent() * digamma({b[0]})}; },
    .elementwise = true,
    .is_public = true,
});

const Op digamma({
    .name = "digamma",
    .inputs = {1},
    .infer = infer_elementwise<kFloat>,
    .decompose = decompose_digamma,
    .elementwise = true,
    .is_public = true,
});

const Op erfinv({
    .name = "erfinv",
    .inputs = {1},
    .infer = infer_elementwise<kFloat>,
    .decompose = decompose_erfinv,
    .gradient = [](const Backward& b) -> Values {
      return {b.cotangent() * exp({square({b.result()})}) / (2 * inv_sqrtpi)};
    },
    .elementwise = true,
    .is_public = true,
});

}  // namespace alnico::ops
