"""Operators that pick elements by index."""

from collections.abc import Callable

import alnico as al
from alnico import Tensor
from alnico._core import apply, same_size

from ._registry import operator, require
from ._shape import along, iota, normalize_axis
from ._values import Count, NotConstantError, cast, is_float

_REDUCTIONS = {"none": "none", "add": "sum", "mul": "prod", "min": "amin", "max": "amax"}


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return apply("take", x, indices, axis=axis)


@operator("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    for other, size in enumerate(indices.shape):
        if other != normalize_axis(axis, x.ndim) and not same_size(size, x.shape[other]):
            x = apply("slice", x, axis=other, stop=size)
    return apply("take_along_axis", x, indices, axis=axis)


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    return al.gather_nd(x, _tuples(indices), batch_dims)


@operator("Scatter")
@operator("ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int = 0, reduction: str = "none"
) -> Tensor:
    return _scattered(
        lambda x, values, reduce: apply("scatter", x, indices, values, axis=axis, reduce=reduce),
        x,
        updates,
        reduction,
    )


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    return _scattered(
        lambda x, values, reduce: al.scatter_nd(x, _tuples(indices), values, reduce),
        x,
        updates,
        reduction,
    )


def _scattered(
    scatter: Callable[..., Tensor], x: Tensor, updates: Tensor, reduction: str
) -> Tensor:
    require("reduction", reduction, [*_REDUCTIONS, "mean"])
    if reduction != "mean":
        return scatter(x, updates, _REDUCTIONS[reduction])
    wide = al.float64 if is_float(x) else al.uint64 if x.dtype == al.uint64 else al.int64
    total = scatter(cast(x, wide), cast(updates, wide), "sum")
    count = scatter(al.ones(x.shape, dtype=wide), al.ones(updates.shape, dtype=wide), "sum")
    return cast(total / count if is_float(x) else total // count, x.dtype)


@operator("TensorScatter")
def tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor | int = 0, *, axis: int = -2, mode: str = "linear"
) -> Tensor:
    require("mode", mode, ("linear", "circular"))
    axis = normalize_axis(axis, cache.ndim)
    at = along(axis, cache.ndim, iota(update.shape[axis]))
    at = at + (along(0, cache.ndim, starts) if isinstance(starts, Tensor) else starts)
    at = at % cache.shape[axis] if mode == "circular" else at
    return al.scatter(cache, axis, al.broadcast_to(at, update.shape), update)


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x = al.reshape(x, (-1,)) if axis is None else x
    within = apply("slice", condition, axis=0, stop=x.shape[axis or 0])  # The rest is passed over.
    return al.take(x, al.argwhere(within)[:, 0], axis=axis or 0)


@operator("ReverseSequence")
def reverse_sequence(
    x: Tensor, lengths: Tensor, *, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    times, ends = (
        along(time_axis, x.ndim, iota(x.shape[time_axis])),
        along(batch_axis, x.ndim, lengths),
    )
    sources = al.where(times < ends, ends - 1 - times, times)
    return al.take_along_axis(x, al.broadcast_to(sources, x.shape), axis=time_axis)


@operator("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return apply("argwhere", x if x.ndim else x[None]).mT  # As in ONNX Runtime.


@operator("OneHot", folding="if_small")
def one_hot(indices: Tensor, depth: Count, values: Tensor, *, axis: int = -1) -> Tensor:
    column = apply("expand_dims", cast(indices, al.int64), axes=[axis])
    classes = along(normalize_axis(axis, column.ndim), column.ndim, iota(depth))
    return apply("where", (column == classes) | (column == classes - depth), values[1], values[0])


@operator("TopK")
def top_k(
    x: Tensor, k: Count, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    return al.topk(x, k, axis, bool(largest))


@operator("Trilu")
def trilu(x: Tensor, k: Tensor | int = 0, *, upper: int = 1) -> Tensor:
    diagonals = iota(x.shape[-1]) - along(0, 2, iota(x.shape[-2]))
    return apply("masked_fill", x, diagonals < k if upper else diagonals > k, False)


def _tuples(indices: Tensor) -> Tensor:
    if not isinstance(indices.shape[-1], int):
        raise NotConstantError("the last axis of the indices must have a known size")
    return indices
