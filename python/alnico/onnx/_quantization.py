"""Quantised operators."""

import math
from typing import Any

import alnico as al
from alnico import Tensor
from alnico._core import apply

from ._convolution import conv
from ._reader import read_dtype
from ._reduction import extreme
from ._registry import operator
from ._shape import along, iota, normalize_axis, reshape
from ._values import cast, is_float, known, widen


def _spread(parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or zero point in a shape that broadcasts to `x`, or divides it."""
    if math.prod(parameter.shape) == 1:
        return reshape(parameter)
    axis = normalize_axis(axis, x.ndim)
    if block_size and parameter.shape[axis] * block_size == x.shape[axis]:
        return parameter  # An even grid of blocks, in which the compiler can find a packed matrix.
    if block_size:
        return apply("take", parameter, iota(x.shape[axis]) // block_size, axis=axis)
    return reshape(parameter, *(size if i == axis else 1 for i, size in enumerate(x.shape)))


def _zero(zero: Tensor | None, dtype: al.DType) -> Tensor:
    return cast(known(0), dtype) if zero is None else zero


@operator("com.microsoft.QuantizeLinear")
@operator("QuantizeLinear")
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,  # This applies only to the 8-bit float types, which are refused.
) -> Tensor:
    zero = _zero(zero, read_dtype(output_dtype) if output_dtype else al.uint8)
    scale, zero = (_spread(p, x, axis, block_size) for p in (scale, zero))
    dtype = read_dtype(precision) if precision else scale.dtype if is_float(scale) else al.float32
    x, scale = cast(x, dtype), cast(scale, dtype)
    if widen(scale).dtype != dtype:  # The quotient is rounded to this half type first.
        x, scale = x / scale, known(1.0)
    return al.quantize(x, scale, zero, zero.dtype)


def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    scale, zero = (_spread(p, x, axis, block_size) for p in (scale, _zero(zero, x.dtype)))
    return al.dequantize(x, scale, zero, read_dtype(output_dtype) if output_dtype else None)


@operator("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    low = al.minimum(extreme("min", x, range(x.ndim), False), 0)
    high = al.maximum(extreme("max", x, range(x.ndim), False), 0)
    scale = al.where(high == low, 1, (high - low) / 255)
    zero = al.quantize(-low, scale, 0, al.uint8)
    return al.quantize(x, scale, zero, al.uint8), scale, zero


def _by_row(parameter: Tensor) -> Tensor:
    return (
        reshape(parameter)
        if math.prod(parameter.shape) == 1
        else parameter[:, None]
        if parameter.ndim == 1
        else parameter
    )


@operator("MatMulInteger")
def integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return apply("integer_matmul", a, b, _by_row(_zero(a_zero, a.dtype)), _zero(b_zero, b.dtype))


@operator("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    factor = widen(_by_row(a_scale)) * widen(b_scale) / widen(scale)
    return requantize(cast(integer_matmul(a, b, a_zero, b_zero), al.float32), factor, zero)


def requantize(sums: Tensor, factor: Tensor, zero: Tensor) -> Tensor:
    """Sums of products of integers, in the steps of the result."""
    return al.quantize(sums * factor, 1.0, reshape(zero), zero.dtype)


def _centered(x: Tensor, zero: Tensor | None, dtype: al.DType) -> Tensor:
    """As a dequantisation, in which the compiler can find a convolution of integers."""
    return al.dequantize(x, 1.0, _spread(_zero(zero, x.dtype), x, 0), dtype)


@operator("ConvInteger")
def integer_conv(
    x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None, **window: Any
) -> Tensor:
    # Sums of products of bytes are exact in float64.
    sums = conv(_centered(x, x_zero, al.float64), _centered(w, w_zero, al.float64), **window)
    return cast(sums, al.int32)


@operator("QLinearConv")
def quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    w: Tensor,
    w_scale: Tensor,
    w_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **window: Any,
) -> Tensor:
    operands = _centered(x, x_zero, al.float32), _centered(w, w_zero, al.float32)
    sums = conv(*operands, None if bias is None else cast(bias, al.float32), **window)
    return requantize(sums, along(1, x.ndim, x_scale * w_scale / scale), zero)
