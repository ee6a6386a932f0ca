"""Sorting and searching."""

from typing import Literal, NamedTuple

from alnico._core import Tensor, apply
from alnico._typing import SizeLike, TensorLike


class ValuesAndIndices(NamedTuple):
    """Elements picked along an axis, and their positions in it."""

    values: Tensor
    indices: Tensor


def sort(
    x: TensorLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """A sorted copy. The sort is always stable, and NaN comes last in either direction."""
    return apply("sort", x, axis=axis, descending=descending)


def argsort(
    x: TensorLike, /, axis: int = -1, *, descending: bool = False, stable: bool = True
) -> Tensor:
    """The indices that sort `x`. Equal elements always keep their order, and NaN comes last."""
    return apply("argsort", x, axis=axis, descending=descending)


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
