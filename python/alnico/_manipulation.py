"""Functions that rearrange elements."""

from collections.abc import Sequence

from ._core import Tensor, apply
from ._typing import Axes, ShapeLike, TensorLike


def reshape(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """The same elements in another shape, in which one size may be -1."""
    return apply("reshape", x, shape=shape)


def permute_dims(x: TensorLike, /, axes: Sequence[int]) -> Tensor:
    """A view whose axis i is axis `axes[i]` of `x`."""
    return apply("permute_dims", x, axes=axes)


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """A view with the last two axes swapped."""
    return apply("matrix_transpose", x)


def broadcast_to(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """A view that repeats `x` to fill a shape."""
    return apply("broadcast_to", x, shape=shape)


def expand_dims(x: TensorLike, /, axis: Axes = 0) -> Tensor:
    """A view with new axes of size 1, at the given positions of the result."""
    return apply("expand_dims", x, axes=axis)


def squeeze(x: TensorLike, /, axis: Axes) -> Tensor:
    """A view without the given axes, which must have size 1."""
    return apply("squeeze", x, axes=axis)


def concat(arrays: Sequence[TensorLike], /, *, axis: int = 0) -> Tensor:
    """Joins tensors along an existing axis."""
    return apply("concat", *arrays, axis=axis)


def take(x: TensorLike, indices: TensorLike, /, *, axis: int | None = None) -> Tensor:
    """The slices of `x` at `indices` along an axis."""
    return apply("take", x, indices, axis=axis)


def matmul(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 @ x2`."""
    return apply("matmul", x1, x2)
