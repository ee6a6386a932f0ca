"""Functions that read and write by index. Those that write return a copy."""

from collections.abc import Sequence
from typing import cast

from alnico._core import Tensor, apply, as_tensor
from alnico._typing import Axes, ShapeLike, SizeLike, TensorLike


def take(
    x: TensorLike, indices: TensorLike, /, axis: int | None = None, *, batch_dims: int = 0
) -> Tensor:
    """The slices of `x` at `indices` along an axis, or its elements if that is None.

    The first `batch_dims` axes of both are a batch, each item of which has indices of its own.
    """
    if batch_dims:
        return apply("gather", x, indices, axis=axis, batch_dims=batch_dims)
    return apply("take", apply("reshape", x, shape=-1) if axis is None else x, indices, axis=axis)


def gather_nd(x: TensorLike, indices: TensorLike, /, batch_dims: int = 0) -> Tensor:
    """The slices of `x` at the positions that the last axis of `indices` holds.

    The positions are in the leading axes, after `batch_dims` axes of a batch that both share.
    """
    return apply("gather_nd", x, indices, batch_dims=batch_dims)


def take_along_axis(x: TensorLike, indices: TensorLike, /, axis: int | None = -1) -> Tensor:
    """Looks up each of `indices`, which has the rank of `x`, in its own line along an axis."""
    x = apply("reshape", x, shape=-1) if axis is None else x
    return apply("take_along_axis", x, indices, axis=axis)


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """For each axis, the coordinates of the nonzero elements, in row-major order."""
    x = as_tensor(x)
    columns = apply("nonzero", x)
    return (columns,) if x.ndim == 1 else cast(tuple[Tensor, ...], columns)


def argwhere(x: TensorLike, /) -> Tensor:
    """The positions of the nonzero elements in row-major order, of shape (count, rank)."""
    return apply("argwhere", x)


def scatter(x: TensorLike, /, axis: int, index: TensorLike, values: TensorLike) -> Tensor:
    """Sends `values[p]` to position p with `index[p]` as its coordinate along `axis`.

    Of duplicates, the last in row-major order wins.
    """
    return apply("scatter", x, index, values, axis=axis)


def scatter_add(x: TensorLike, /, axis: int, index: TensorLike, values: TensorLike) -> Tensor:
    """Like `scatter`, but adds the values. For bools this is OR."""
    return scatter_reduce(x, axis, index, values, "sum")


def scatter_reduce(
    x: TensorLike, /, axis: int, index: TensorLike, values: TensorLike, reduce: str
) -> Tensor:
    """Like `scatter`, but combines the old element with all that are sent to it.

    `reduce` is "set", "sum", "subtract", "prod", "divide", "amin" or "amax". "divide" divides once,
    by the product of the values, and rounds integers down.
    """
    return apply("scatter_elements", x, index, values, axis=axis, reduce=reduce)


def scatter_nd(
    x: TensorLike,
    /,
    indices: TensorLike,
    values: TensorLike,
    reduce: str = "set",
    *,
    batch_dims: int = 0,
) -> Tensor:
    """Sends `values` to the slices that `gather_nd` would read, as `scatter_reduce` does."""
    return apply("scatter_nd", x, indices, values, reduce=reduce, batch_dims=batch_dims)


def index_reduce(
    x: TensorLike, /, axis: int, index: TensorLike, values: TensorLike, reduce: str
) -> Tensor:
    """Sends slice i of `values` to slice `index[i]` along an axis, as `scatter_reduce` does."""
    return apply("scatter_rows", x, index, values, axis=axis, reduce=reduce)


def index_add(x: TensorLike, /, axis: int, index: TensorLike, values: TensorLike) -> Tensor:
    """Adds slice i of `values` to slice `index[i]` along an axis. Duplicates accumulate."""
    return apply("index_reduce", x, index, values, axis=axis, reduce="sum")


def index_put(
    x: TensorLike, /, indices: Sequence[TensorLike], values: TensorLike, accumulate: bool = False
) -> Tensor:
    """A copy after `x[indices] = values`, or with the values added, duplicates included."""
    return apply("index_put", x, values, *indices, accumulate=accumulate)


def slice_scatter(
    x: TensorLike,
    /,
    values: TensorLike,
    axis: int = 0,
    start: SizeLike | None = None,
    stop: SizeLike | None = None,
    step: int = 1,
) -> Tensor:
    """A copy with the slice `start:stop:step` of an axis replaced by `values`."""
    return apply("slice_scatter", x, values, axis=axis, start=start, stop=stop, step=step)


def dynamic_slice(
    x: TensorLike,
    starts: Sequence[TensorLike],
    sizes: ShapeLike,
    /,
    axes: Axes | None = None,
) -> Tensor:
    """A copy of the block of `sizes` at `starts` along `axes`, which are by default the first ones.

    The starts may be tensors, so a new place needs no new plan. One may count from the end, and a
    block that does not fit raises `IndexError`.
    """
    return apply("dynamic_slice", x, *starts, sizes=sizes, axes=axes)


def slice_update(
    x: TensorLike, values: TensorLike, starts: Sequence[TensorLike], /, axes: Axes | None = None
) -> Tensor:
    """A copy of `x` with `values` at `starts` along `axes`, as in `dynamic_slice`.

    Assigned back to the variable that it came from, it writes only the block.
    """
    return apply("slice_update", x, values, *starts, axes=axes)
