"""Products of matrices and vectors."""

from alnico._core import Tensor, apply
from alnico._typing import Axes, DTypeLike, TensorLike


def matmul(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 @ x2`. The axes before the last two broadcast."""
    return apply("matmul", x1, x2)


def tensordot(x1: TensorLike, x2: TensorLike, /, *, axes: int | tuple[Axes, Axes] = 2) -> Tensor:
    """Sums products over pairs of axes: those given, or so many last of `x1` and first of `x2`."""
    if not isinstance(axes, tuple | list):
        if axes < 0:
            raise ValueError(f"tensordot: the number of axes must not be negative, got {axes}")
        axes = (range(-axes, 0), range(axes))
    a_axes, b_axes = axes
    return apply("tensordot", x1, x2, a_axes=a_axes, b_axes=b_axes)


def vecdot(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The sum of `conj(x1) * x2` along an axis."""
    return apply("vecdot", x1, x2, axis=axis)


def cross(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The cross product of the vectors of length 3 along an axis."""
    return apply("cross", x1, x2, axis=axis)


def inv(x: TensorLike, /) -> Tensor:
    """The inverse of each square matrix in the last two axes. A singular one raises ValueError."""
    return apply("inv", x)


def hamming_distance(
    x1: TensorLike, x2: TensorLike, /, *, dtype: DTypeLike | None = None
) -> Tensor:
    """How many bits differ between each row of `x1` (..., M, K) and each of `x2` (..., N, K).

    The result has shape (..., M, N), and is int64 unless `dtype` is given.
    """
    return apply("hamming_distance", x1, x2, dtype=dtype)
