"""Operators that pick elements by index."""

import math

from alnico import Tensor
from alnico._core import apply

from ._registry import operator
from ._shape import along, iota, reshape
from ._values import cast


@operator("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int = 0) -> Tensor:
    return apply("take", x, indices, axis=axis)


@operator("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    rows, positions = _as_rows(x, indices, batch_dims)
    return gather(rows, positions)


@operator("Trilu")
def trilu(x: Tensor, k: Tensor | int = 0, *, upper: int = 1) -> Tensor:
    diagonals = iota(x.shape[-1]) - along(0, 2, iota(x.shape[-2]))
    zero = cast(reshape(iota(1)), x.dtype)
    return apply("where", diagonals >= k if upper else diagonals <= k, x, zero)


def _as_rows(x: Tensor, indices: Tensor, batch_dims: int) -> tuple[Tensor, Tensor]:
    """`x` with its indexed axes merged, and the position in that axis of each tuple of indices."""
    depth = indices.shape[-1]
    if not isinstance(depth, int):
        raise NotImplementedError("the last axis of the indices must have a known size")
    batch = x.shape[:batch_dims]
    positions = reshape(iota(math.prod(batch)), *batch, *[1] * (indices.ndim - 1 - batch_dims))
    for i in range(depth):
        size = x.shape[batch_dims + i]
        # Looking an index up checks it, and counts a negative one from the end.
        positions = positions * size + gather(iota(size), apply("take", indices, i, axis=-1))
    indexed = batch_dims + depth
    return reshape(x, math.prod(x.shape[:indexed]), *x.shape[indexed:]), positions
