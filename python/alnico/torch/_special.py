"""Special functions, by series and recurrences in float64.

Each branch of a `where` gets an operand in its own range, which keeps NaN out of the gradient.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import alnico as al
from alnico import Tensor
from alnico._core import apply

from ._registry import Site, rule
from ._values import cast

# From here on, `1 - erf` has lost its digits and a continued fraction of this depth has all.
_ERFC_TAIL, _ERFC_DEPTH = 2.5, 40
# The terms of zeta that are summed, and B(2k) / (2k)! for Euler and Maclaurin's remainder.
_ZETA_TERMS = 12
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)
# The power series and the asymptotic one meet here, where both are right to about 1e-8.
_BESSEL_SWITCH, _POWER_TERMS, _ASYMPTOTIC_TERMS = 9.0, 28, 18
_EULER = 0.5772156649015329


def _in_float64(names: str, function: Callable[..., Tensor]) -> None:
    rule(names)(lambda *operands: function(*(cast(x, al.float64) for x in operands)))


def _polynomial(coefficients: Sequence[float], x: Tensor) -> Tensor:
    """The constant term comes first."""
    total: Any = 0.0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def _scaled_tail(x: Tensor) -> Tensor:
    """`exp(x**2) * erfc(x)`, from `_ERFC_TAIL` on."""
    fraction = x = al.where(x < _ERFC_TAIL, _ERFC_TAIL, x)
    for k in range(_ERFC_DEPTH, 0, -1):
        fraction = x + k / 2 / fraction
    return 1 / (math.sqrt(math.pi) * fraction)


def erfc(x: Tensor) -> Tensor:
    return al.where(x < _ERFC_TAIL, 1 - al.erf(x), al.exp(-x * x) * _scaled_tail(x))


def erfcx(x: Tensor) -> Tensor:
    near = al.where(x < _ERFC_TAIL, x, 0)
    return al.where(x < _ERFC_TAIL, al.exp(near * near) * (1 - al.erf(near)), _scaled_tail(x))


def log_ndtr(x: Tensor) -> Tensor:
    t = x / math.sqrt(2)
    left, right = al.where(t < 0, t, 0), al.where(t < 0, 0, t)
    return al.where(t < 0, al.log(erfcx(-left) / 2) - left * left, al.log1p(-erfc(right) / 2))


def _positive_zeta(s: Any, q: Tensor) -> Tensor:
    far = q + _ZETA_TERMS
    total = far ** (1 - s) / (s - 1) + far**-s / 2
    term = s * far ** (-s - 1) / 2
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        total = total + bernoulli * term
        term = term * (s + 2 * k - 1) * (s + 2 * k) / ((2 * k + 1) * (2 * k + 2) * far * far)
    return sum(((q + k) ** -s for k in range(_ZETA_TERMS)), total)


def zeta(s: Tensor, q: Tensor) -> Tensor:
    """Hurwitz's, whose terms below zero are the difference of two more sums."""
    is_pole = (q <= 0) & (q == al.floor(q))
    reflects = (q < 0) & ~is_pole
    fraction = al.where(reflects, q - al.floor(q), 0.5)
    below = _positive_zeta(s, 1 - fraction) - _positive_zeta(s, al.where(reflects, 1 - q, 0.5))
    above = _positive_zeta(s, al.where(reflects, fraction, q))
    y = above + al.where(s % 2 == 0, below, -below)
    y = al.where(is_pole, al.inf, al.where(reflects & (s != al.floor(s)), al.nan, y))
    return al.where(s == 1, al.inf, al.where(s < 1, al.nan, y))


@rule("polygamma")
def polygamma(order: int, x: Tensor) -> Tensor:
    if order == 0:
        return al.digamma(x)
    factor = (-1.0) ** (order + 1) * math.factorial(order)
    return factor * zeta(cast(order + 1, al.float64), cast(x, al.float64))


_in_float64("erfc", erfc)
_in_float64("special_erfcx", erfcx)
_in_float64("special_log_ndtr", log_ndtr)
_in_float64("special_ndtri", functools.partial(apply, "normal_quantile"))
_in_float64(
    "special_spherical_bessel_j0",
    lambda x: al.where(x == 0, 1, al.where(al.isinf(x), 0, al.sin(x) / x)),
)
_in_float64("special_zeta special_zeta.self_scalar special_zeta.other_scalar", zeta)


def _bessel_near(kind: str, order: int, x: Tensor) -> Tensor:
    """I and K come scaled by `exp(-x)` and `exp(x)`, here and in `_bessel_far`."""
    ks = range(_POWER_TERMS)
    factors = [1 / (math.factorial(k) * math.factorial(k + order)) for k in ks]
    square, lead = x * x / (4 if kind in "ik" else -4), x / 2 if order else 1
    regular = lead * _polynomial(factors, square)
    if kind in "ij":
        return regular * al.exp(-x) if kind == "i" else regular
    digammas = [sum(1 / j for j in range(1, k + 1)) + order / (2 * k + 2) - _EULER for k in ks]
    weighted = [a * b for a, b in zip(factors, digammas, strict=True)]
    singular = al.log(x / 2) * regular - lead * _polynomial(weighted, square)
    singular = al.where(x == 0, 0, singular) if order else singular
    if kind == "y":
        return 2 / math.pi * (singular - 1 / x if order else singular)
    return (singular + 1 / x if order else -singular) * al.exp(x)


def _bessel_far(kind: str, order: int, x: Tensor) -> Tensor:
    factors = [1.0]
    for k in range(1, _ASYMPTOTIC_TERMS):
        factors.append(factors[-1] * (4 * order**2 - (2 * k - 1) ** 2) / (8 * k))
    if kind == "i":
        return _polynomial(factors, -1 / x) * al.rsqrt(2 * math.pi * x)
    if kind == "k":
        return _polynomial(factors, 1 / x) * al.rsqrt(2 / math.pi * x)
    even, odd = (_polynomial(factors[i::2], -1 / (x * x)) for i in (0, 1))
    phase = x - (2 * order + (1 if kind == "j" else 3)) * math.pi / 4
    return (even * al.cos(phase) - odd / x * al.sin(phase)) * al.rsqrt(math.pi / 2 * x)


def _bessel(kind: str, order: int, is_scaled: bool, given: Tensor, *, at: Site) -> Tensor:
    if at.dtype == al.float64:
        raise NotImplementedError("it is float64")
    x = cast(given, al.float64)
    sign = al.where(x < 0, -1.0 if kind in "ij" else al.nan, 1.0)
    x = x * sign
    is_near = x < _BESSEL_SWITCH
    near = _bessel_near(kind, order, al.where(is_near, x, 1))
    y = al.where(is_near, near, _bessel_far(kind, order, al.where(is_near, _BESSEL_SWITCH, x)))
    if kind in "ik" and not is_scaled:
        y = y * al.exp(x if kind == "i" else -x)
    return y * sign if order else y


rule("i0")(functools.partial(_bessel, "i", 0, False))
rule("special_i1")(functools.partial(_bessel, "i", 1, False))
for _order in (0, 1):
    for _name, _kind in {
        "bessel_j": "j",
        "bessel_y": "y",
        "modified_bessel_i": "i",
        "modified_bessel_k": "k",
    }.items():
        rule(f"special_{_name}{_order}")(functools.partial(_bessel, _kind, _order, False))
    rule(f"special_i{_order}e")(functools.partial(_bessel, "i", _order, True))
    rule(f"special_scaled_modified_bessel_k{_order}")(functools.partial(_bessel, "k", _order, True))

# From k, x and the polynomials of degrees k and k - 1 to that of degree k + 1.
_Recurrence = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def _orthogonal(
    name: str, linear: Callable[[Tensor], Tensor], recurrence: _Recurrence, is_shifted: bool = False
) -> None:
    def evaluate(x: Tensor, degree: Tensor) -> Tensor:
        x, degree = al.broadcast_arrays(
            al.stop_gradient(2 * x - 1 if is_shifted else x), al.stop_gradient(al.trunc(degree))
        )

        def advance(state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            k, last, before = state
            return k + 1, al.where(k < degree, recurrence(k, x, last, before), last), last

        start = cast(1, al.float64), linear(x), al.ones_like(x)
        _, y, _ = al.while_loop(
            lambda state: al.any((state[0] < degree) & (degree < al.inf)), advance, start
        )
        return al.where(degree >= 1, y, cast(degree == 0, y.dtype))

    _in_float64(f"special_{name} special_{name}.x_scalar special_{name}.n_scalar", evaluate)


_CHEBYSHEV = {
    "t": lambda x: x,
    "u": lambda x: 2 * x,
    "v": lambda x: 2 * x - 1,
    "w": lambda x: 2 * x + 1,
}
for _kind, _linear in _CHEBYSHEV.items():
    for _prefix in ("", "shifted_"):
        _orthogonal(
            f"{_prefix}chebyshev_polynomial_{_kind}",
            _linear,
            lambda k, x, p, q: 2 * x * p - q,
            bool(_prefix),
        )
_orthogonal("hermite_polynomial_h", lambda x: 2 * x, lambda k, x, p, q: 2 * (x * p - k * q))
_orthogonal("hermite_polynomial_he", lambda x: x, lambda k, x, p, q: x * p - k * q)
_orthogonal(
    "laguerre_polynomial_l",
    lambda x: 1 - x,
    lambda k, x, p, q: ((2 * k + 1 - x) * p - k * q) / (k + 1),
)
_orthogonal(
    "legendre_polynomial_p", lambda x: x, lambda k, x, p, q: ((2 * k + 1) * x * p - k * q) / (k + 1)
)
