"""Linear algebra: the Array API's extension, and NumPy's `norm`, `lstsq` and `cond`.

Each function works on every matrix in the last two axes, real or complex. Factorisations compute in
double precision on the CPU, and give the type of their operand. `cholesky` and `eigh` read one
triangle, and their gradients are for changes that keep the matrix Hermitian.
"""

from typing import Any, Literal, NamedTuple

from numpy.linalg import LinAlgError

from ._core import Tensor, apply, as_tensor, is_traced
from ._ops import linalg as _products
from ._ops.creation import zeros
from ._ops.linalg import cross, inv, matmul, tensordot, vecdot
from ._ops.manipulation import expand_dims, matrix_transpose, moveaxis
from ._ops.operands import given
from ._typing import Axes, DTypeLike, TensorLike

__all__ = [
    "LinAlgError",
    "cholesky",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def solve(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The `x` for which `x1 @ x == x2`, where `x2` is one vector, or matrices.

    A singular matrix raises `LinAlgError`.
    """
    return _solution("solve", x1, x2)


def solve_triangular(a: TensorLike, b: TensorLike, /, *, lower: bool = False) -> Tensor:
    """`solve`, for the upper or the `lower` triangle of `a`."""
    return _solution("solve_triangular", a, b, lower=lower)


def _solution(operation: str, a: TensorLike, b: TensorLike, *rest: Any, **options: Any) -> Tensor:
    b = as_tensor(b)
    if b.ndim == 1:
        return apply(operation, a, b[:, None], *rest, **options)[..., 0]
    return apply(operation, a, b, *rest, **options)


def lstsq(
    a: TensorLike, b: TensorLike, /, rcond: float | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest `x` that brings `a @ x` nearest to `b`; the sums of the squared residuals; the
    rank of `a`; and its singular values. `rcond` is the `rtol` of `pinv`.

    As in NumPy, the sums are empty unless `a` is taller than its rank and has independent columns.
    They are always given for a stack of matrices, and in a trace.
    """
    a, b = as_tensor(a), as_tensor(b)
    if rcond is not None and rcond < 0:  # NumPy's way to ask for the type's own precision.
        rcond = 2.0 ** (-52 if a.dtype.name in ("float64", "complex128") else -23)
    sides = b[:, None] if b.ndim == 1 else b
    x, rank = apply("lstsq", a, sides, *given(rcond)), matrix_rank(a, rtol=rcond)
    residuals = vector_norm(a @ x - sides, axis=-2) ** 2
    if a.ndim == 2 and not is_traced(rank) and not a.shape[0] > a.shape[1] == int(rank):
        residuals = zeros(0, residuals.dtype, device=residuals.device)
    return x[..., 0] if b.ndim == 1 else x, residuals, rank, svdvals(a)


def pinv(
    x: TensorLike, /, rcond: TensorLike | None = None, *, rtol: TensorLike | None = None
) -> Tensor:
    """The pseudo-inverse. Singular values of at most `rtol` times the largest count as 0.

    By default that is the type's epsilon times the longer side. `rcond` is NumPy's older name.
    """
    if rcond is not None and rtol is not None:
        raise ValueError("pinv: expected either 'rcond' or 'rtol'")
    return apply("pinv", x, *given(rcond, rtol))


def matrix_rank(x: TensorLike, /, *, rtol: TensorLike | None = None) -> Tensor:
    """How many singular values `pinv` would keep."""
    return apply("matrix_rank", x, *given(rtol))


def matrix_power(x: TensorLike, n: int, /) -> Tensor:
    """The product of `n` copies of a square matrix, or for a negative `n`, of its inverse."""
    return apply("matrix_power", x, exponent=n)


def det(x: TensorLike, /) -> Tensor:
    """The determinant."""
    return apply("det", x)


def slogdet(x: TensorLike, /) -> SlogdetResult:
    """The sign of the determinant, and the logarithm of its absolute value."""
    return SlogdetResult(*apply("slogdet", x))


def cholesky(x: TensorLike, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` for which `L @ conj(L).mT == x`, or with `upper`, `conj(L).mT`.

    A matrix that is not positive definite raises `LinAlgError`.
    """
    return apply("cholesky", matrix_transpose(x)).mT if upper else apply("cholesky", x)


def qr(x: TensorLike, /, mode: Literal["reduced", "complete", "r"] = "reduced") -> Any:
    """`Q` with orthonormal columns and an upper triangular `R`, whose product is `x`.

    With "complete", `Q` is square, and "r" gives only `R`.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"qr: expected 'reduced', 'complete' or 'r' for 'mode', got {mode!r}")
    if mode == "r":
        return apply("qr", x, vectors=False)
    return QRResult(*apply("qr", x, full=mode == "complete"))


def eigh(x: TensorLike, /, UPLO: Literal["L", "U"] = "L") -> EigResult:
    """The rising eigenvalues of a Hermitian matrix, and orthonormal eigenvectors as columns.

    It reads the lower triangle, or with "U" the upper one.
    """
    return EigResult(*apply("eigh", _with_lower(x, UPLO)))


def eigvalsh(x: TensorLike, /, UPLO: Literal["L", "U"] = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    return apply("eigh", _with_lower(x, UPLO), vectors=False)


def _with_lower(x: TensorLike, triangle: str) -> TensorLike:
    if triangle not in ("L", "U"):
        raise ValueError(f"expected 'L' or 'U' for 'UPLO', got {triangle!r}")
    return x if triangle == "L" else matrix_transpose(x).conj()


def eig(x: TensorLike, /) -> EigResult:
    """The eigenvalues of a square matrix, in no order, and eigenvectors of length 1 as columns.

    Both are always complex.
    """
    return EigResult(*apply("eig", x))


def eigvals(x: TensorLike, /) -> Tensor:
    """The eigenvalues of `eig`."""
    return apply("eig", x, vectors=False)


def svd(x: TensorLike, /, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """`U`, the falling singular values `S`, and `Vh`, such that `U * S @ Vh == x`.

    With `full_matrices`, further vectors make `U` and `Vh` square. Without `compute_uv`, it gives
    only `S`.
    """
    return SVDResult(*apply("svd", x, full=full_matrices)) if compute_uv else svdvals(x)


def svdvals(x: TensorLike, /) -> Tensor:
    """The singular values, from the largest down."""
    return apply("svd", x, vectors=False)


def vector_norm(
    x: TensorLike, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` along some axes, by default all.

    `inf` and `-inf` give the largest and the smallest absolute value, and 0 counts nonzeros.
    """
    return apply("vector_norm", x, order=ord, axes=axis, keepdims=keepdims)


def matrix_norm(x: TensorLike, /, *, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """The Frobenius norm; the sum of the singular values ("nuc") or the largest (2); or the largest
    absolute sum of a column (1) or a row (`inf`). A negative order takes the smallest."""
    order = ord if isinstance(ord, str) else f"{ord:g}"
    return apply("matrix_norm", x, order=order, keepdims=keepdims)


def norm(
    x: TensorLike, /, ord: Any = None, axis: Axes | None = None, keepdims: bool = False
) -> Tensor:
    """`vector_norm` along one axis, or `matrix_norm` along two. By default it is the square root of
    the sum of all squares."""
    if ord is None:
        return vector_norm(x, axis=axis, keepdims=keepdims)
    axes: Any = range(as_tensor(x).ndim) if axis is None else axis
    if not hasattr(axes, "__len__") or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm: expected one axis or two for an order, got {tuple(axes)}")
    norms = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(norms, axes) if keepdims else norms


def cond(x: TensorLike, /) -> Tensor:
    """The condition number: the largest singular value over the smallest."""
    values = svdvals(x)
    return apply("where", values[..., -1] == 0, float("inf"), values[..., 0] / values[..., -1])


def diagonal(x: TensorLike, /, *, offset: int = 0) -> Tensor:
    """A copy of a diagonal of each matrix."""
    return _products.diagonal(x, offset, -2, -1)


def trace(x: TensorLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of a diagonal of each matrix."""
    return _products.trace(x, offset, -2, -1, dtype)


def outer(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The outer product of two vectors."""
    shapes = [as_tensor(x).shape for x in (x1, x2)]
    if any(len(shape) != 1 for shape in shapes):
        raise ValueError(f"outer: expected two vectors, got shapes {shapes[0]} and {shapes[1]}")
    return _products.outer(x1, x2)
