"""Operators that pick elements by index."""

import alnico as al
from alnico import Tensor
from alnico._core import apply, same_size

from ._registry import operator, require
from ._shape import along, iota, normalize_axis
from ._values import Count, cast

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
    require("reduction", reduction, _REDUCTIONS)
    return apply("scatter", x, indices, updates, axis=axis, reduce=_REDUCTIONS[reduction])


@operator("ScatterND")
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    require("reduction", reduction, _REDUCTIONS)
    return al.scatter_nd(x, _tuples(indices), updates, _REDUCTIONS[reduction])


@operator("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return apply("argwhere", x).mT


@operator("OneHot")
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
        raise NotImplementedError("the last axis of the indices must have a known size")
    return indices
