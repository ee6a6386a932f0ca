"""Products of matrices and vectors."""

from alnico._core import Tensor, apply, as_tensor
from alnico._typing import Axes, DTypeLike, TensorLike

from .manipulation import ravel, reshape
from .reduction import sum


def matmul(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """`x1 @ x2`. The axes before the last two broadcast."""
    return apply("matmul", x1, x2)


def tensordot(x1: TensorLike, x2: TensorLike, /, axes: int | tuple[Axes, Axes] = 2) -> Tensor:
    """Sums products over pairs of axes: those given, or so many last of `x1` and first of `x2`."""
    if not isinstance(axes, tuple | list):
        if axes < 0:
            raise ValueError(f"tensordot: the number of axes must not be negative, got {axes}")
        axes = (range(-axes, 0), range(axes))
    a_axes, b_axes = axes
    return apply("tensordot", x1, x2, a_axes=a_axes, b_axes=b_axes)


def dot(a: TensorLike, b: TensorLike, /) -> Tensor:
    """Sums products along the last axis of `a` and the second to last of `b`, or its only one."""
    if not (_rank(a) and _rank(b)):
        return apply("multiply", a, b)
    return matmul(a, b) if _rank(b) <= 2 else tensordot(a, b, (-1, -2))


def inner(a: TensorLike, b: TensorLike, /) -> Tensor:
    """Sums products along the last axis of each."""
    return tensordot(a, b, (-1, -1)) if _rank(a) and _rank(b) else apply("multiply", a, b)


def vdot(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The sum of `conj(a) * b`, with both flattened."""
    return vecdot(ravel(a), ravel(b))


def outer(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The matrix of each element of `a` times each of `b`."""
    return ravel(a)[:, None] * ravel(b)


def kron(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The Kronecker product: a block of `b` for each element of `a`."""
    rank = max(_rank(a), _rank(b))
    left, right = ((1,) * (rank - _rank(x)) + as_tensor(x).shape for x in (a, b))
    blocks = reshape(a, [n for size in left for n in (size, 1)]) * reshape(
        b, [n for size in right for n in (1, size)]
    )
    return reshape(blocks, [m * n for m, n in zip(left, right, strict=True)])


def einsum(subscripts: str, /, *operands: TensorLike, optimize: object = True) -> Tensor:
    """Einstein summation, as in `einsum("bij,jk->bik", a, b)`.

    `...` stands for axes that broadcast, and a letter that repeats in one operand takes a diagonal.
    Without `->`, the result has the letters that occur once, in alphabetical order. Operands are
    always multiplied two at a time, in an order that keeps the products small, so NumPy's
    `optimize` changes nothing.
    """
    return apply("einsum", *operands, equation=subscripts)


def diagonal(x: TensorLike, /, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A copy of a diagonal of two axes, along a new last axis. It is above the main one if
    `offset` is positive."""
    return apply("diagonal", x, offset=offset, first=axis1, second=axis2)


def diag(x: TensorLike, /, k: int = 0) -> Tensor:
    """Diagonal `k` of a matrix, or the square matrix that has a vector there."""
    if _rank(x) not in (1, 2):
        raise ValueError(f"diag: expected a vector or a matrix, got shape {as_tensor(x).shape}")
    return apply("diagonal" if _rank(x) == 2 else "embed_diagonal", x, offset=k)


def trace(
    x: TensorLike,
    /,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """The `sum` of a `diagonal`."""
    return sum(diagonal(x, offset, axis1, axis2), -1, dtype)


def _rank(x: TensorLike) -> int:
    return as_tensor(x).ndim


def vecdot(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The sum of `conj(x1) * x2` along an axis."""
    return apply("vecdot", x1, x2, axis=axis)


def cross(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The cross product of the vectors of length 3 along an axis."""
    return apply("cross", x1, x2, axis=axis)


def inv(x: TensorLike, /) -> Tensor:
    """The inverse of each square matrix in the last two axes. A singular one raises
    `linalg.LinAlgError`, which is a `ValueError`."""
    return apply("inv", x)


def hamming_distance(
    x1: TensorLike, x2: TensorLike, /, *, dtype: DTypeLike | None = None
) -> Tensor:
    """How many bits differ between each row of `x1` (..., M, K) and each of `x2` (..., N, K).

    The result has shape (..., M, N), and is int64 unless `dtype` is given.
    """
    return apply("hamming_distance", x1, x2, dtype=dtype)
