"""Functions of each element. Their operands broadcast, and may be Python numbers."""

import math
from collections.abc import Callable
from typing import Any, TypeVar, overload

import numpy as np

from alnico._core import Tensor, apply, as_tensor
from alnico._tensor.inspection import finfo, isdtype, result_type
from alnico._typing import TensorLike

from .indexing import nonzero
from .operands import given

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Unary = Callable[[TensorLike], Tensor]


def _named(function: _Function, name: str, doc: str) -> _Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(name: str, doc: str) -> _Unary:
    def function(x: TensorLike, /) -> Tensor:
        return apply(name, x)

    return _named(function, name, doc)


def _binary(name: str, doc: str) -> Callable[[TensorLike, TensorLike], Tensor]:
    def function(x1: TensorLike, x2: TensorLike, /) -> Tensor:
        return apply(name, x1, x2)

    return _named(function, name, doc)


add = _binary("add", "`x1 + x2`. For bools this is OR.")
subtract = _binary("subtract", "`x1 - x2`.")
multiply = _binary("multiply", "`x1 * x2`. For bools this is AND.")
divide = _binary("divide", "`x1 / x2`. Integers give float32.")
divide_no_nan = _binary("divide_no_nan", "`x1 / x2`, or 0 where `x2` is 0.")
floor_divide = _binary("floor_divide", "`x1 // x2`. An integer divided by zero gives 0.")
remainder = _binary("remainder", "`x1 % x2`, which has the sign of `x2`.")
fmod = _binary("fmod", "The remainder of a division toward zero, which has the sign of `x1`.")
fmax = _binary("fmax", "The larger of two elements, which is NaN only if both are.")
fmin = _binary("fmin", "The smaller of two elements, which is NaN only if both are.")
complex = _binary("complex", "The complex numbers with the given real and imaginary parts.")
pow = _binary("pow", "`x1 ** x2`.")
power = pow
maximum = _binary("maximum", "The larger of two elements, or NaN if either is.")
minimum = _binary("minimum", "The smaller of two elements, or NaN if either is.")

equal = _binary("equal", "`x1 == x2`.")
not_equal = _binary("not_equal", "`x1 != x2`.")
less = _binary("less", "`x1 < x2`.")
less_equal = _binary("less_equal", "`x1 <= x2`.")
greater = _binary("greater", "`x1 > x2`.")
greater_equal = _binary("greater_equal", "`x1 >= x2`.")

bitwise_and = _binary("bitwise_and", "`x1 & x2`.")
bitwise_or = _binary("bitwise_or", "`x1 | x2`.")
bitwise_xor = _binary("bitwise_xor", "`x1 ^ x2`.")
bitwise_count = _unary("bitwise_count", "How many bits are set in `abs(x)`, as uint8.")
bitwise_invert = _unary("bitwise_invert", "`~x`.")
bitwise_left_shift = _binary(
    "bitwise_left_shift", "`x1 << x2`. A negative count, or one past the width, gives 0."
)
bitwise_right_shift = _binary("bitwise_right_shift", "`x1 >> x2`, which keeps the sign.")
logical_and = _binary("logical_and", "Whether both elements are nonzero.")
logical_or = _binary("logical_or", "Whether either element is nonzero.")
logical_xor = _binary("logical_xor", "Whether exactly one element is nonzero.")
logical_not = _unary("logical_not", "Whether each element is zero.")

positive = _unary("positive", "`+x`: a copy.")
negative = _unary("negative", "`-x`.")
abs = _unary("abs", "The absolute value, which is real for complex numbers.")
sign = _unary("sign", "-1, 0 or 1, and `x / abs(x)` for complex numbers. NaN stays NaN.")
signbit = _unary("signbit", "Whether the sign bit is set, as it is for -0.")
copysign = _binary("copysign", "The magnitude of `x1` with the sign of `x2`.")
nextafter = _binary("nextafter", "The float next to `x1` in the direction of `x2`.")
floor = _unary("floor", "Rounds down.")
ceil = _unary("ceil", "Rounds up.")
round_half_away = _unary("round_half_away", "The nearest integer, with ties away from zero.")
trunc = _unary("trunc", "Rounds toward zero.")
isnan = _unary("isnan", "Whether each element is NaN.")
isinf = _unary("isinf", "Whether each element, or a part of it, is infinite.")
isfinite = _unary("isfinite", "Whether each element is neither infinite nor NaN.")

real: _Unary = _unary("real", "The real part, as a copy.")
imag: _Unary = _unary("imag", "The imaginary part, as a copy.")
conj: _Unary = _unary("conj", "The complex conjugate.")

square = _unary("square", "`x * x`.")
reciprocal = _unary("reciprocal", "`1 / x`.")
rsqrt = _unary("rsqrt", "`1 / sqrt(x)`.")
sqrt = _unary("sqrt", "The square root.")
hypot = _binary("hypot", "`sqrt(x1**2 + x2**2)`, without overflow.")
exp = _unary("exp", "e to the power of `x`.")
exp2 = _unary("exp2", "`2 ** x`.")
exp10 = _unary("exp10", "`10 ** x`.")
expm1 = _unary("expm1", "`exp(x) - 1`, accurate near 0.")
log = _unary("log", "The natural logarithm.")
log1p = _unary("log1p", "`log(1 + x)`, accurate near 0.")
log2 = _unary("log2", "The logarithm to base 2.")
log10 = _unary("log10", "The logarithm to base 10.")
logaddexp = _binary("logaddexp", "`log(exp(x1) + exp(x2))`, without overflow.")

sin = _unary("sin", "The sine of radians.")
cos = _unary("cos", "The cosine of radians.")
tan = _unary("tan", "The tangent of radians.")
asin = _unary("asin", "The inverse sine, in radians.")
acos = _unary("acos", "The inverse cosine, in radians.")
atan = _unary("atan", "The inverse tangent, in radians.")
atan2 = _binary("atan2", "The angle of the point (`x2`, `x1`), from -pi to pi.")
sinh = _unary("sinh", "The hyperbolic sine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
tanh = _unary("tanh", "The hyperbolic tangent.")
asinh = _unary("asinh", "The inverse hyperbolic sine.")
acosh = _unary("acosh", "The inverse hyperbolic cosine.")
atanh = _unary("atanh", "The inverse hyperbolic tangent.")
erf = _unary("erf", "The error function.")
erfinv = _unary("erfinv", "The inverse of the error function.")
lgamma = _unary("lgamma", "The logarithm of the absolute value of the gamma function.")
digamma = _unary("digamma", "The derivative of `lgamma`.")


def softplus(x: TensorLike, /) -> Tensor:
    """`log(1 + exp(x))`, without overflow."""
    return logaddexp(x, 0)


def round(x: TensorLike, /, decimals: int = 0) -> Tensor:
    """Rounds to so many decimal places, and halves to the even neighbour."""
    if not decimals:
        return apply("round", x)
    x, scale = as_tensor(x), 10.0**decimals
    if isdtype(x.dtype, "integral"):
        if decimals > 0:
            return positive(x)
        tens, rest = x // 10**-decimals, x % 10**-decimals
        return (tens + (rest + tens % 2 > 10**-decimals // 2)) * 10**-decimals
    scaled = apply("astype", x, dtype=result_type(x, "float32")) * scale
    return where(isfinite(scaled), apply("astype", round(scaled) / scale, dtype=x.dtype), x)


def angle(x: TensorLike, /) -> Tensor:
    """The angle of a complex number, from -pi to pi."""
    return atan2(imag(x), real(x))


def deg2rad(x: TensorLike, /) -> Tensor:
    """Degrees as radians."""
    return multiply(x, math.pi / 180)


def rad2deg(x: TensorLike, /) -> Tensor:
    """Radians as degrees."""
    return multiply(x, 180 / math.pi)


def nan_to_num(
    x: TensorLike, /, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """A copy with numbers in place of NaN and infinities: by default 0, and the type's limits."""
    x = as_tensor(x)
    if isdtype(x.dtype, "complex floating"):
        parts = (
            nan_to_num(part(x), nan=nan, posinf=posinf, neginf=neginf) for part in (real, imag)
        )
        return complex(*parts)
    if not isdtype(x.dtype, "real floating"):
        return positive(x)
    highest = finfo(x).max if posinf is None else posinf
    lowest = finfo(x).min if neginf is None else neginf
    return where(isnan(x), nan, where(x == math.inf, highest, where(x == -math.inf, lowest, x)))


def isclose(
    a: TensorLike, b: TensorLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, or both are the same infinity."""
    a, b = _unless_list(a), _unless_list(b)
    wide = result_type(a, b, "float32")
    x, y = (apply("astype", each, dtype=wide) for each in (a, b))
    close = equal(a, b) | (isfinite(y) & (abs(x - y) <= atol + rtol * abs(y)))
    return close | (isnan(x) & isnan(y)) if equal_nan else close


def allclose(
    a: TensorLike, b: TensorLike, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Whether `isclose` holds everywhere, as a bool scalar."""
    return apply("all", isclose(a, b, rtol, atol, equal_nan))


def array_equal(a: TensorLike, b: TensorLike, /) -> Tensor:
    """Whether two tensors have the same shape and elements, as a bool scalar."""
    a, b = _unless_list(a), _unless_list(b)
    return apply("all", equal(a, b) if as_tensor(a).shape == as_tensor(b).shape else False)


def _unless_list(x: Any) -> Any:
    """What a result is compared with is often written out as a list."""
    return as_tensor(np.asarray(x)) if isinstance(x, list | tuple) else x


@overload
def where(condition: TensorLike, x1: TensorLike, x2: TensorLike, /) -> Tensor: ...
@overload
def where(condition: TensorLike, /) -> tuple[Tensor, ...]: ...
def where(
    condition: TensorLike, x1: TensorLike | None = None, x2: TensorLike | None = None, /
) -> Any:
    """`x1` where the condition is true, and `x2` elsewhere. Without those, it is `nonzero`."""
    if x1 is None and x2 is None:
        return nonzero(condition)
    return apply("where", condition, *given(x1, x2))


def masked_fill(x: TensorLike, /, mask: TensorLike, value: TensorLike) -> Tensor:
    """A copy of `x`, of its type and shape, with `value` where the bool mask is true."""
    return apply("masked_fill", x, mask, value)


def clip(x: TensorLike, /, min: TensorLike | None = None, max: TensorLike | None = None) -> Tensor:
    """Limits each element to a range. NaN in any operand gives NaN."""
    return apply("clip", x, -math.inf if min is None else min, math.inf if max is None else max)
