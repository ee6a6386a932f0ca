"""Arithmetic, comparisons, casts and activations."""

import functools
import math

import alnico as al
from alnico import Tensor
from alnico._core import apply

from ._reader import read_dtype
from ._registry import operator, require
from ._values import cast, is_float, widen

# Operators that are one operation, without attributes.
_UNARY = {
    "Abs": "abs",
    "Acos": "acos",
    "Acosh": "acosh",
    "Asin": "asin",
    "Asinh": "asinh",
    "Atan": "atan",
    "Atanh": "atanh",
    "BitwiseNot": "bitwise_invert",
    "Ceil": "ceil",
    "Cos": "cos",
    "Cosh": "cosh",
    "Erf": "erf",
    "Exp": "exp",
    "Expm1": "expm1",
    "Floor": "floor",
    "HardSwish": "hardswish",
    "IsNaN": "isnan",
    "Log": "log",
    "Log1p": "log1p",
    "Neg": "negative",
    "Reciprocal": "reciprocal",
    "Relu": "relu",
    "Round": "round",
    "Sigmoid": "sigmoid",
    "Sign": "sign",
    "Sin": "sin",
    "Sinh": "sinh",
    "Sqrt": "sqrt",
    "Tan": "tan",
    "Tanh": "tanh",
}
_BINARY = {
    "Add": "add",
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Mul": "multiply",
    "Or": "logical_or",
    "Sub": "subtract",
    "Xor": "logical_xor",
}
_VARIADIC = {"Max": "maximum", "Min": "minimum", "Sum": "add"}


def _unary(operation: str, x: Tensor) -> Tensor:
    return apply(operation, x)


def _binary(operation: str, a: Tensor, b: Tensor) -> Tensor:
    return apply(operation, a, b)


def _variadic(operation: str, first: Tensor, *rest: Tensor) -> Tensor:
    return functools.reduce(functools.partial(_binary, operation), rest, first)


for _function, _table in (_unary, _UNARY), (_binary, _BINARY), (_variadic, _VARIADIC):
    for _name, _operation in _table.items():
        operator(_name)(functools.partial(_function, _operation))


operator("Not", since=1)(functools.partial(_unary, "logical_not"))  # It has never changed.


@operator("BitShift")
def shift(x: Tensor, count: Tensor, *, direction: str) -> Tensor:
    require("direction", direction, ("LEFT", "RIGHT"))
    return x << count if direction == "LEFT" else x >> count


@operator("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    return al.bitcast(x, read_dtype(to))


@operator("Shrink")
def shrink(x: Tensor, *, bias: float = 0.0, lambd: float = 0.5) -> Tensor:
    return cast(where(x < -lambd, x + bias, where(x > lambd, x - bias, 0)), x.dtype)


@operator("Mean")
def mean(*terms: Tensor) -> Tensor:
    return _variadic("add", *terms) / len(terms)


@operator("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    if is_float(a):
        return a / b
    # Integers round toward zero.
    return a // b + cast((a % b != 0) & ((a < 0) != (b < 0)), a.dtype)


@operator("Mod")
def mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return al.fmod(a, b) if fmod else a % b


@operator("Pow")
def power(base: Tensor, exponent: Tensor) -> Tensor:
    dtype = al.float64 if is_float(exponent) and not is_float(base) else base.dtype
    return cast(cast(base, dtype) ** cast(exponent, dtype), base.dtype)


@operator("Where")
def where(condition: Tensor, a: Tensor | float, b: Tensor | float) -> Tensor:
    return apply("where", condition, a, b)


@operator("IsInf")
def is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    return (x == math.inf) & bool(detect_positive) | (x == -math.inf) & bool(detect_negative)


@operator("Clip")
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    if min is not None:
        x = apply("maximum", x, min)
    return x if max is None else apply("minimum", x, max)


# `saturate` and `round_mode` apply only to the 8-bit float types, which are refused.
@operator("Cast")
def cast_to(x: Tensor, *, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, read_dtype(to))


@operator("CastLike")
def cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return cast(x, like.dtype)


@operator("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return apply("leaky_relu", x, negative_slope=alpha)


@operator("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    return where(x < 0, x * slope, x)


@operator("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x > alpha, x, 0)


@operator("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return apply("hardsigmoid", x, alpha=alpha, beta=beta)


@operator("Gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    require("approximate", approximate, ("none", "tanh"))
    return apply("gelu", x, approximate=approximate)


@operator("Swish")
def swish(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return apply("silu", x) if alpha == 1 else x * apply("sigmoid", x * alpha)


@operator("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (abs(x) + 1)


@operator("Softplus")
def softplus(x: Tensor) -> Tensor:
    return apply("logaddexp", x, 0)


@operator("Mish")
def mish(x: Tensor) -> Tensor:
    return cast(x * apply("tanh", softplus(widen(x))), x.dtype)


@operator("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return apply("elu", x, alpha=alpha)


@operator("Selu")
def selu(
    x: Tensor, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Tensor:
    return elu(x, alpha=alpha) * gamma


@operator("Celu")
def celu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return where(x > 0, x, apply("expm1", x / alpha) * alpha)
