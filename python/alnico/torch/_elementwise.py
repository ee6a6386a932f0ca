"""Elementwise arithmetic, comparisons and activations."""

import math
import operator
from collections.abc import Callable
from typing import Any

import torch

import alnico as al
from alnico import Tensor, nn
from alnico._core import untraced

from ._registry import Site, rule
from ._values import cast, read_dtype, wide_type


def _would_round(operand: Any, dtype: al.DType) -> bool:
    if isinstance(operand, float):
        return bool(untraced(lambda: al.asarray(operand, dtype=dtype).item()) != operand)
    return isinstance(operand, al.Size)


def promoted(operands: tuple[Any, ...], dtype: al.DType) -> list[Any]:
    """Tensors in a type. Numbers take it by themselves, but a half type must not round them."""
    if wide_type(dtype) != dtype and any(_would_round(x, dtype) for x in operands):
        dtype = wide_type(dtype)
    wraps = al.isdtype(dtype, "unsigned integer")
    return [
        cast(x, dtype) if isinstance(x, Tensor | al.Size) or (wraps and isinstance(x, int)) else x
        for x in operands
    ]


def pointwise(names: str, function: Callable[..., Any]) -> None:
    """Registers a function that works in the type of its result."""
    rule(names)(lambda *operands, at: function(*promoted(operands, at.dtype)))


def _comparison(names: str, function: Callable[..., Tensor]) -> None:
    @rule(names)
    def compare(a: Any, b: Any, *, at: Site) -> Tensor:
        fakes = (at.fake_operand(0), at.fake_operand(1))
        # Only the kind of a symbolic number matters.
        kinds = (
            0.0 if isinstance(x, torch.SymFloat) else 0 if isinstance(x, torch.SymInt) else x
            for x in fakes
        )
        common = read_dtype(torch.result_type(*kinds))
        return function(cast(a, common), cast(b, common))


for _name in [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "ceil",
    "cos",
    "cosh",
    "erf",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "hypot",
    "log",
    "log10",
    "log1p",
    "log2",
    "logaddexp",
    "maximum",
    "minimum",
    "nextafter",
    "reciprocal",
    "rsqrt",
    "sin",
    "sinh",
    "sqrt",
    "tan",
    "tanh",
    "trunc",
]:
    pointwise(_name, getattr(al, _name))
for _name in ["digamma", "erfinv", "lgamma"]:
    pointwise(_name, getattr(al, _name))
for _name in ["relu", "sigmoid", "silu", "hardswish", "hardsigmoid"]:
    pointwise(_name, getattr(nn, _name))
for _name in [
    "isinf",
    "isnan",
    "signbit",
    "logical_and",
    "logical_or",
    "logical_xor",
    "logical_not",
]:
    rule(_name)(getattr(al, _name))
for _name in ["and", "or", "xor", "left_shift", "right_shift"]:
    _overloads = (
        f"bitwise_{_name}.{kind}" for kind in ("Tensor", "Scalar", "Tensor_Scalar", "Scalar_Tensor")
    )
    pointwise(" ".join(_overloads), getattr(al, f"bitwise_{_name}"))
for _name in ["eq", "ne", "lt", "gt", "le", "ge"]:
    _comparison(f"{_name}.Tensor {_name}.Scalar", getattr(operator, _name))

pointwise("__lshift__.Tensor __lshift__.Scalar", al.bitwise_left_shift)
pointwise("__rshift__.Tensor __rshift__.Scalar", al.bitwise_right_shift)
pointwise("bitwise_not", al.bitwise_invert)
pointwise("neg", al.negative)
pointwise("mul.Tensor mul.Scalar", al.multiply)
pointwise("div.Tensor div.Scalar", al.divide)
pointwise("fmod.Tensor fmod.Scalar", al.fmod)
pointwise("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", al.remainder)
pointwise("copysign.Tensor copysign.Scalar", al.copysign)
pointwise("round", al.round)
pointwise("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", al.pow)
pointwise("clamp clamp.Tensor", al.clip)
pointwise("clamp_min clamp_min.Tensor", lambda x, low: al.clip(x, low))
pointwise("clamp_max clamp_max.Tensor", lambda x, high: al.clip(x, None, high))
pointwise("ldexp.Tensor", lambda x, exponent: x * al.exp2(exponent))
# Unlike ours, PyTorch's give the whole gradient of a tie to the first operand.
pointwise("fmax", lambda a, b: al.where((a >= b) | al.isnan(b), a, b))
pointwise("fmin", lambda a, b: al.where((a <= b) | al.isnan(b), a, b))

rule("abs")(al.abs)
rule("leaky_relu")(nn.leaky_relu)
rule("hardtanh")(lambda x, low, high: al.clip(x, low, high))
rule("gelu")(lambda x, *, approximate: nn.gelu(x, approximate))
rule("log_sigmoid")(nn.logsigmoid)
rule("log_sigmoid_forward")(lambda x: (nn.logsigmoid(x), al.exp(-abs(x))))
rule("where.self")(
    lambda mask, a, b, *, at: al.where(cast(mask, al.bool), cast(a, at.dtype), cast(b, at.dtype))
)
rule("complex")(al.complex)
rule("polar")(lambda size, angle: al.complex(size * al.cos(angle), size * al.sin(angle)))
rule("_conj _conj_physical conj_physical")(al.conj)
rule("_neg_view")(al.negative)
rule("view_as_real")(lambda x: al.stack([al.real(x), al.imag(x)], axis=-1))
rule("view_as_complex")(lambda x: al.complex(x[..., 0], x[..., 1]))


@rule("add.Tensor add.Scalar")
def add(a: Any, b: Any, factor: Any = 1, *, alpha: Any = 1, at: Site) -> Tensor:
    a, b, scale = promoted((a, b, factor * alpha), at.dtype)
    return al.add(a, b if _is_one(factor * alpha) else b * scale)


@rule("sub.Tensor sub.Scalar")
def subtract(a: Any, b: Any, factor: Any = 1, *, alpha: Any = 1, at: Site) -> Tensor:
    a, b, scale = promoted((a, b, factor * alpha), at.dtype)
    return al.subtract(a, b if _is_one(factor * alpha) else b * scale)


def _is_one(number: Any) -> bool:
    return isinstance(number, int | float) and number == 1


@rule("div.Tensor_mode div.Scalar_mode")
def divide(a: Any, b: Any, *, rounding_mode: str | None, at: Site) -> Tensor:
    a, b = promoted((a, b), at.dtype)
    if rounding_mode == "floor":
        return al.floor_divide(a, b)
    if rounding_mode is None:
        return al.divide(a, b)
    return (a - al.fmod(a, b)) // b if al.isdtype(at.dtype, "integral") else al.trunc(a / b)


@rule("round.decimals")
def round_to_decimals(x: Tensor, *, decimals: int) -> Tensor:
    unit = 10.0 ** abs(decimals)
    return al.round(x * unit) / unit if decimals >= 0 else al.round(x / unit) * unit


@rule("sign")
def sign(x: Tensor) -> Tensor:
    return x if x.dtype == al.bool else al.where(al.isnan(x), 0, al.sign(x))


@rule("angle")
def angle(x: Tensor, *, at: Site) -> Tensor:
    if al.isdtype(x.dtype, "complex floating"):
        return al.atan2(al.imag(x), al.real(x))
    x = al.stop_gradient(cast(x, at.dtype))
    return al.where(al.isnan(x), x, cast(x < 0, at.dtype) * math.pi)


@rule("elu")
def elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    if scale == input_scale == 1:
        return nn.elu(x, alpha)
    return al.where(x > 0, x, alpha * al.expm1(al.where(x > 0, 0, x) * input_scale)) * scale


@rule("softplus")
def softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    return al.where(x * beta > threshold, x, nn.logsigmoid(x * -beta) / -beta)


@rule("frexp.Tensor")
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    if x.dtype == al.float64:
        raise NotImplementedError("it is float64")
    wide = cast(x, al.float64)  # It has no subnormal numbers, so its bits tell the exponent.
    biased = (al.bitcast(al.stop_gradient(wide), al.int64) >> 52) & 0x7FF
    exponent = al.where(al.isfinite(x) & (x != 0), biased - 1022, 0)
    return wide * al.exp2(cast(-exponent, al.float64)), exponent
