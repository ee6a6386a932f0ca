"""Functions of each element. Their operands broadcast, and may be Python numbers."""

from collections.abc import Callable
from typing import Any, TypeVar

from ._core import Tensor, apply
from ._typing import TensorLike

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _named(function: _Function, name: str, doc: str) -> _Function:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return function


def _unary(name: str, doc: str) -> Callable[[TensorLike], Tensor]:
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
floor_divide = _binary("floor_divide", "`x1 // x2`. An integer divided by zero gives 0.")
remainder = _binary("remainder", "`x1 % x2`, which has the sign of `x2`.")
pow = _binary("pow", "`x1 ** x2`.")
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
bitwise_invert = _unary("bitwise_invert", "`~x`.")
logical_and = _binary("logical_and", "Whether both elements are nonzero.")
logical_or = _binary("logical_or", "Whether either element is nonzero.")
logical_xor = _binary("logical_xor", "Whether exactly one element is nonzero.")
logical_not = _unary("logical_not", "Whether each element is zero.")

negative = _unary("negative", "`-x`.")
abs = _unary("abs", "The absolute value, which is real for complex numbers.")
floor = _unary("floor", "Rounds down.")
ceil = _unary("ceil", "Rounds up.")
round = _unary("round", "Rounds to the nearest integer, and halves to the even one.")
trunc = _unary("trunc", "Rounds toward zero.")
isnan = _unary("isnan", "Whether each element is NaN.")

square = _unary("square", "`x * x`.")
reciprocal = _unary("reciprocal", "`1 / x`.")
sqrt = _unary("sqrt", "The square root.")
exp = _unary("exp", "e to the power of `x`.")
log = _unary("log", "The natural logarithm.")
sin = _unary("sin", "The sine of radians.")
cos = _unary("cos", "The cosine of radians.")
tanh = _unary("tanh", "The hyperbolic tangent.")
erf = _unary("erf", "The error function.")


def where(condition: TensorLike, x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1` where the condition is true, and `x2` elsewhere."""
    return apply("where", condition, x1, x2)
