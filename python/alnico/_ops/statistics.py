"""Quantiles, covariances and counts."""

from typing import Any

from alnico._core import Tensor, apply, as_tensor, is_traced, size_max
from alnico._tensor.dtypes import float64, int64
from alnico._tensor.inspection import isdtype, result_type
from alnico._typing import Axes, SizeLike, TensorLike

from .creation import asarray, astype, linspace, zeros
from .elementwise import conj, real, sqrt, where
from .indexing import index_add
from .linalg import diagonal
from .manipulation import atleast_2d, broadcast_to, concat, diff, moveaxis, ravel, squeeze
from .reduction import mean, sum
from .sorting import searchsorted


def quantile(
    x: TensorLike, /, q: Any, axis: Axes | None = None, *, keepdims: bool = False
) -> Tensor:
    """The values below which the fractions `q` of the elements lie, interpolated linearly.

    The axes of `q` come first in the result. NaN among the elements gives NaN, and so does a
    traced `q` outside 0 to 1.
    """
    if not isinstance(q, int | float):
        q = asarray(q, float64)
        if not is_traced(q) and not apply("all", (q >= 0) & (q <= 1)):
            raise ValueError(f"quantile: expected fractions from 0 to 1, got {q.tolist()}")
    return apply("quantile", x, q, axes=axis, keepdims=keepdims)


def percentile(
    x: TensorLike, /, q: Any, axis: Axes | None = None, *, keepdims: bool = False
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    percent = q if isinstance(q, int | float) else asarray(q, float64)
    return quantile(x, percent / 100, axis, keepdims=keepdims)


def median(x: TensorLike, /, axis: Axes | None = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the middle two. NaN among the elements gives NaN."""
    return quantile(x, 0.5, axis, keepdims=keepdims)


def average(
    x: TensorLike,
    /,
    axis: int | None = None,
    weights: TensorLike | None = None,
    *,
    keepdims: bool = False,
) -> Tensor:
    """The mean, with `weights` that have the shape of `x` or lie along the axis."""
    if weights is None:
        return mean(x, axis, keepdims=keepdims)
    x, weights = as_tensor(x), asarray(weights)
    if axis is not None and weights.ndim == 1:
        weights = moveaxis(broadcast_to(weights, moveaxis(x, axis, -1).shape), -1, axis)
    weights = apply("expect_shape", weights, shape=x.shape)
    return sum(x * weights, axis, keepdims=keepdims) / sum(weights, axis, keepdims=keepdims)


def cov(
    x: TensorLike,
    /,
    y: TensorLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Tensor:
    """The covariances of the rows of `x` and `y`, or without `rowvar` of their columns.

    The sums are divided by the number of observations less `ddof`: by default 1, or 0 with `bias`.
    """
    parts = [as_tensor(part) for part in (x, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ValueError(f"cov: expected vectors or matrices, got {[p.shape for p in parts]}")
    rows = concat([atleast_2d(part) if rowvar or part.ndim < 2 else part.T for part in parts])
    centered = rows - mean(rows, 1, keepdims=True)
    freedom = size_max(rows.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    matrix = centered @ conj(centered).T / freedom
    return squeeze(matrix) if isinstance(matrix.size, int) else matrix


def corrcoef(x: TensorLike, /, y: TensorLike | None = None, rowvar: bool = True) -> Tensor:
    """Pearson's correlations between the variables of `cov`."""
    matrix = cov(x, y, rowvar)
    if not matrix.ndim:
        return matrix / matrix
    deviations = sqrt(real(diagonal(matrix)))
    return matrix / deviations[:, None] / deviations


def bincount(
    x: TensorLike,
    /,
    weights: TensorLike | None = None,
    minlength: int = 0,
    *,
    length: SizeLike | None = None,
) -> Tensor:
    """How often each number from 0 up occurs in a vector, or the sum of its `weights`.

    The result's size depends on the data, unless `length` fixes it. A negative number, or one
    past `length`, is an error.
    """
    x = as_tensor(x)
    if not isdtype(x.dtype, ("bool", "integral")):
        raise TypeError(f"bincount: expected integers, got {x.dtype}")
    x = astype(x, int64)
    if not is_traced(x) and apply("min", x, allow_empty=True) < 0:
        raise ValueError("bincount: the numbers must not be negative")
    if length is None:
        largest = apply("maximum", apply("max", x, allow_empty=True), minlength - 1)
        length = apply("read_size", largest + 1).shape[0]
    terms = asarray(1) if weights is None else apply("expect_shape", weights, shape=x.shape)
    terms = apply("widen", terms)
    # As an index, a negative number would count from the end.
    positions = where(x < 0, x - length, x) if is_traced(x) else x
    return index_add(zeros(length, terms.dtype), 0, positions, terms)


def histogram(
    x: TensorLike,
    /,
    bins: Any = 10,
    range: tuple[TensorLike, TensorLike] | None = None,
    density: bool = False,
    weights: TensorLike | None = None,
) -> tuple[Tensor, Tensor]:
    """How many elements lie in each bin, and the bins' edges.

    `bins` is the edges, or a number of equal bins over `range`, which by default spans the
    elements. Only the last bin includes its upper edge. With `density`, the result integrates to 1.
    """
    x = ravel(x)
    edges = (
        _equal_bins(x, bins, range)
        if hasattr(bins, "__index__") and not getattr(bins, "ndim", 0)
        else asarray(bins, result_type(x, "float32"))
    )
    if not is_traced(edges) and not (edges.size > 1 and apply("all", diff(edges) >= 0)):
        raise ValueError(f"histogram: expected edges that rise and are not NaN, got {edges}")
    # What lies below the edges is counted first, and what lies above them, or is NaN, last.
    count = edges.shape[0] - 1
    places = where(x == edges[-1], count, searchsorted(edges, x, "right"))
    totals = bincount(places, None if weights is None else ravel(weights), length=count + 2)[1:-1]
    return (totals / diff(edges) / sum(totals) if density else totals), edges


def _equal_bins(x: Tensor, count: int, bounds: tuple[TensorLike, TensorLike] | None) -> Tensor:
    dtype = result_type(x, "float32")
    if bounds is None:
        bounds = (0, 1) if x.size == 0 else (apply("min", x), apply("max", x))
    low, high = (asarray(bound, float64) for bound in bounds)
    margin = where(low == high, 0.5, 0)
    return linspace(low - margin, high + margin, count + 1, dtype=dtype)
