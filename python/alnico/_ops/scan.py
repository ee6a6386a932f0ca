"""Running totals along an axis.

An `exclusive` result leaves its own element out, and with `reverse` it covers the elements after.
"""

from alnico._core import Tensor, apply
from alnico._typing import DTypeLike, TensorLike

from .manipulation import ravel
from .sorting import ValuesAndIndices


def cumulative_sum(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """The running sum, after a 0 if `include_initial`. Integers widen to 64 bits by default."""
    return apply(
        "cumulative_sum",
        x,
        axis=axis,
        dtype=dtype,
        include_initial=include_initial,
        exclusive=exclusive,
        reverse=reverse,
    )


def cumulative_prod(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
    exclusive: bool = False,
    reverse: bool = False,
) -> Tensor:
    """The running product, after a 1 if `include_initial`. Integers widen to 64 bits by default."""
    return apply(
        "cumulative_prod",
        x,
        axis=axis,
        dtype=dtype,
        include_initial=include_initial,
        exclusive=exclusive,
        reverse=reverse,
    )


def cumsum(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running sum along an axis, or over all elements in row-major order."""
    return cumulative_sum(ravel(x) if axis is None else x, axis=axis, dtype=dtype)


def cumprod(x: TensorLike, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """The running product along an axis, or over all elements in row-major order."""
    return cumulative_prod(ravel(x) if axis is None else x, axis=axis, dtype=dtype)


def cumulative_max(
    x: TensorLike, /, *, axis: int | None = None, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """The running maximum. If `exclusive`, it starts with the type's lowest value."""
    return apply("cumulative_max", x, axis=axis, exclusive=exclusive, reverse=reverse)


def cumulative_min(
    x: TensorLike, /, *, axis: int | None = None, exclusive: bool = False, reverse: bool = False
) -> Tensor:
    """The running minimum. If `exclusive`, it starts with the type's highest value."""
    return apply("cumulative_min", x, axis=axis, exclusive=exclusive, reverse=reverse)


def cummin(x: TensorLike, /, axis: int) -> ValuesAndIndices:
    """The running minimum, and the latest index at which it was found. NaN propagates."""
    return ValuesAndIndices(*apply("cummin", x, axis=axis))


def cummax(x: TensorLike, /, axis: int) -> ValuesAndIndices:
    """The running maximum, and the latest index at which it was found. NaN propagates."""
    return ValuesAndIndices(*apply("cummax", x, axis=axis))
