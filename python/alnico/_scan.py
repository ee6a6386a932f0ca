"""Running totals along an axis."""

from ._core import Tensor, apply
from ._sorting import ValuesAndIndices
from ._typing import DTypeLike, TensorLike


def cumulative_sum(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum, after a 0 if `include_initial`. Integers widen to 64 bits by default."""
    return apply("cumulative_sum", x, axis=axis, dtype=dtype, include_initial=include_initial)


def cumulative_prod(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product, after a 1 if `include_initial`. Integers widen to 64 bits by default."""
    return apply("cumulative_prod", x, axis=axis, dtype=dtype, include_initial=include_initial)


def cummin(x: TensorLike, /, axis: int) -> ValuesAndIndices:
    """The running minimum, and the latest index at which it was found. NaN propagates."""
    return ValuesAndIndices(*apply("cummin", x, axis=axis))


def cummax(x: TensorLike, /, axis: int) -> ValuesAndIndices:
    """The running maximum, and the latest index at which it was found. NaN propagates."""
    return ValuesAndIndices(*apply("cummax", x, axis=axis))
