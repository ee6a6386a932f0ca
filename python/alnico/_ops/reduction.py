"""Reductions along some axes, by default all. `keepdims` leaves those axes with size 1."""

from alnico._core import Tensor, apply
from alnico._typing import Axes, DTypeLike, TensorLike


def sum(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The sum, in `dtype`: by default that of `x`, with bools and integers in 64 bits."""
    return apply("wide_sum", x, axes=axis, keepdims=keepdims, dtype=dtype)


def prod(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The product, in `dtype`: by default that of `x`, with bools and integers in 64 bits."""
    return apply("prod", apply("widen", x, dtype=dtype), axes=axis, keepdims=keepdims)


def max(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The largest element, or NaN if there is one. The axes must not be empty."""
    return apply("max", x, axes=axis, keepdims=keepdims)


def min(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element, or NaN if there is one. The axes must not be empty."""
    return apply("min", x, axes=axis, keepdims=keepdims)


def mean(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The mean, in `dtype` if that is given. Otherwise integers give float32."""
    return apply(
        "mean", x if dtype is None else apply("widen", x, dtype=dtype), axes=axis, keepdims=keepdims
    )


def any(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether any element is nonzero."""
    return apply("any", x, axes=axis, keepdims=keepdims)


def all(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is nonzero."""
    return apply("all", x, axes=axis, keepdims=keepdims)


def count_nonzero(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The number of nonzero elements."""
    return apply("count_nonzero", x, axes=axis, keepdims=keepdims)


def var(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Tensor:
    """The variance: squared deviations, summed and divided by their count less `correction`.

    `ddof` is NumPy's name for that.
    """
    return apply("var", x, axes=axis, correction=_correction(correction, ddof), keepdims=keepdims)


def std(
    x: TensorLike,
    /,
    axis: Axes | None = None,
    *,
    correction: float = 0.0,
    ddof: float = 0.0,
    keepdims: bool = False,
) -> Tensor:
    """The standard deviation: the square root of `var`."""
    return apply("std", x, axes=axis, correction=_correction(correction, ddof), keepdims=keepdims)


def _correction(correction: float, ddof: float) -> float:
    if correction and ddof:
        raise ValueError("expected either 'correction' or 'ddof'")
    return correction or ddof


def argmax(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element or NaN, along an axis or in row-major order."""
    return apply("argmax", x, axis=axis, keepdims=keepdims)


def argmin(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element or NaN, along an axis or in row-major order."""
    return apply("argmin", x, axis=axis, keepdims=keepdims)


def nanmax(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The largest element that is not NaN, or NaN if all are."""
    return apply("nanmax", x, axes=axis, keepdims=keepdims)


def nanargmax(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element that is not NaN, or 0 if all are."""
    return apply("nanargmax", x, axis=axis, keepdims=keepdims)


def nanmin(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element that is not NaN, or NaN if all are."""
    return apply("nanmin", x, axes=axis, keepdims=keepdims)


def nanargmin(x: TensorLike, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element that is not NaN, or 0 if all are."""
    return apply("nanargmin", x, axis=axis, keepdims=keepdims)


def nansum(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The sum of the elements that are not NaN."""
    return apply("nansum", x, axes=axis, keepdims=keepdims)


def nanmean(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The mean of the elements that are not NaN, or NaN if all are."""
    count = count_nonzero(~apply("isnan", x), axis, keepdims=keepdims)
    return nansum(x, axis, keepdims=keepdims) / count


def ptp(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""
    return max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims)


def logsumexp(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))`, without overflow."""
    return apply("logsumexp", x, axes=axis, keepdims=keepdims)
