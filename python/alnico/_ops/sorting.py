"""Sorting and searching."""

from typing import Literal, NamedTuple

from alnico._core import Tensor, apply
from alnico._typing import SizeLike, TensorLike

from .creation import asarray
from .manipulation import ravel


class ValuesAndIndices(NamedTuple):
    """Elements picked along an axis, and their positions in it."""

    values: Tensor
    indices: Tensor


def sort(
    x: TensorLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """A sorted copy. The sort is always stable, and NaN comes last in either direction.

    Without an axis it sorts all elements, as one vector.
    """
    return apply("sort", ravel(x) if axis is None else x, axis=axis, descending=descending)


def argsort(
    x: TensorLike, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The indices that sort `x`. Equal elements always keep their order, and NaN comes last."""
    return apply("argsort", ravel(x) if axis is None else x, axis=axis, descending=descending)


def topk(x: TensorLike, /, k: SizeLike, axis: int = -1, largest: bool = True) -> ValuesAndIndices:
    """The `k` largest or smallest elements, sorted. Ties go to the lower index. NaN is largest."""
    return ValuesAndIndices(*apply("topk", x, k=k, axis=axis, largest=largest))


def searchsorted(
    x1: TensorLike,
    x2: TensorLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: TensorLike | None = None,
) -> Tensor:
    """Where each element of `x2` would go in the vector `x1`, which is sorted or `sorter` sorts."""
    return apply("searchsorted", x1 if sorter is None else apply("take", x1, sorter), x2, side=side)


def digitize(x: TensorLike, /, bins: TensorLike, right: bool = False) -> Tensor:
    """The number of each element's bin, among edges that rise or fall. A bin includes its lower
    edge, or with `right` its upper one."""
    edges, side = asarray(bins), "left" if right else "right"
    rising = apply("searchsorted", sort(edges), x, side=side)
    return apply("where", apply("any", edges[:1] > edges[-1:]), edges.size - rising, rising)
