"""Reductions."""

from ._core import Tensor, apply
from ._typing import Axes, TensorLike


def sum(x: TensorLike, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """The sum along some axes, by default all."""
    return apply("sum", x, axes=axis, keepdims=keepdims)


def prod(x: TensorLike, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """The prod along some axes, by default all."""
    return apply("prod", x, axes=axis, keepdims=keepdims)


def max(x: TensorLike, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """The max along some axes, by default all."""
    return apply("max", x, axes=axis, keepdims=keepdims)


def min(x: TensorLike, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """The min along some axes, by default all."""
    return apply("min", x, axes=axis, keepdims=keepdims)


def mean(x: TensorLike, /, *, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    """The mean along some axes, by default all."""
    return apply("mean", x, axes=axis, keepdims=keepdims)
