"""Floats as small integers."""

from alnico._core import Tensor, apply
from alnico._typing import DTypeLike, TensorLike


def quantize(
    x: TensorLike,
    /,
    scale: TensorLike,
    zero_point: TensorLike = 0,
    dtype: DTypeLike = "int8",
    *,
    axis: int | None = None,
) -> Tensor:
    """`round(x / scale) + zero_point`, with ties to even, saturated to `dtype`.

    `scale` and `zero_point` are each a scalar; or a vector along `axis`; or of the rank of `x`,
    with one element for each block of an even grid over it.
    """
    return apply("quantize", x, scale, zero_point, dtype=dtype, axis=axis)


def dequantize(
    x: TensorLike,
    /,
    scale: TensorLike,
    zero_point: TensorLike = 0,
    dtype: DTypeLike | None = None,
    *,
    axis: int | None = None,
) -> Tensor:
    """`(x - zero_point) * scale`, as in `quantize`. `dtype` defaults to that of `scale`."""
    return apply("dequantize", x, scale, zero_point, dtype=dtype, axis=axis)


def dequantize_lut(x: TensorLike, /, table: TensorLike, *, axis: int | None = None) -> Tensor:
    """Looks each element up in a table: a vector, or one for each block of an even grid over `x`.

    With `axis`, the table has a further last axis. Each element then selects a vector, and those
    are laid end to end along `axis`.
    """
    return apply("dequantize_lut", x, table, axis=axis)
