"""Factorisations of matrices, and what they solve.

The `_ex` forms have no rules. They report a failure in a result, where ours raise an error.
"""

import alnico as al
from alnico import Tensor, linalg

from ._registry import Site, rule
from ._values import cast

# The Taylor series of `exp` is exact in float64 with so many terms, for a norm of at most 1.
_EXPONENTIAL_TERMS = 18
_MOST_SQUARINGS = 1024  # More would overflow.


def _identity(like: Tensor) -> Tensor:
    ones = al.arange(like.shape[-2])[:, None] == al.arange(like.shape[-1])
    return al.broadcast_to(cast(ones, like.dtype), like.shape)


def _adjoint(x: Tensor) -> Tensor:
    return al.conj(x).mT


def _in_place_of(x: Tensor, read: Tensor) -> Tensor:
    """What an operator reads of `x`. PyTorch gives the other triangle a gradient too."""
    return al.stop_gradient(read) + al.where(al.isfinite(x), x - al.stop_gradient(x), 0)


rule("linalg_inv")(linalg.inv)
rule("linalg_cholesky")(lambda x, *, upper: linalg.cholesky(x, upper=upper))
rule("cholesky")(lambda x, upper: linalg.cholesky(x, upper=upper))
rule("linalg_det")(linalg.det)
rule("linalg_slogdet")(linalg.slogdet)
rule("linalg_eigh")(linalg.eigh)
rule("linalg_eigvalsh")(linalg.eigvalsh)
rule("linalg_svd")(lambda x, full: linalg.svd(x, full))
rule("linalg_svdvals")(linalg.svdvals)
rule("_linalg_det")(lambda x: (linalg.det(x), None, None))
rule("_linalg_slogdet")(lambda x: (*linalg.slogdet(x), None, None))
rule("_linalg_eigh")(
    lambda x, side, has_vectors: (
        linalg.eigh(x, side) if has_vectors else (linalg.eigvalsh(x, side), al.zeros(0))
    )
)
rule("_linalg_svd")(
    lambda x, full, has_vectors: (
        linalg.svd(x, full) if has_vectors else (al.zeros(0), linalg.svdvals(x), al.zeros(0))
    )
)
rule("linalg_qr")(
    lambda x, mode: (al.zeros(0), linalg.qr(x, "r")) if mode == "r" else linalg.qr(x, mode)
)


@rule("linalg_solve")
def solve(a: Tensor, b: Tensor, *, left: bool, at: Site) -> Tensor:
    if b.ndim == 1 or at.fake_operand(1).shape == at.fake_operand(0).shape[:-1]:  # Vectors.
        return linalg.solve(a, b[..., None])[..., 0]
    return linalg.solve(a, b) if left else linalg.solve(a.mT, b.mT).mT


@rule("linalg_solve_triangular")
def solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    if unitriangular:
        a = al.where(_identity(a) == 1, 1, a)
    if left:
        return linalg.solve_triangular(a, b, lower=not upper)
    return linalg.solve_triangular(a.mT, b.mT, lower=upper).mT


@rule("triangular_solve")
def triangular_solve(
    b: Tensor, a: Tensor, upper: bool, transposed: bool, is_unit: bool
) -> tuple[Tensor, Tensor]:
    x = solve_triangular(
        a.mT if transposed else a, b, upper=upper != transposed, unitriangular=is_unit
    )
    return x, al.broadcast_to(a, (*x.shape[:-2], *a.shape[-2:]))


@rule("cholesky_solve")
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = _adjoint(factor) if upper else factor
    lower = _in_place_of(lower, al.tril(lower))
    return linalg.solve(_adjoint(lower), linalg.solve(lower, b))


rule("cholesky_inverse")(lambda x, upper: cholesky_solve(_identity(x), x, upper))


@rule("linalg_pinv.atol_rtol_tensor")
def pseudo_inverse(
    x: Tensor, *, atol: Tensor | None, rtol: Tensor | None, hermitian: bool
) -> Tensor:
    if hermitian:
        x = _in_place_of(x, al.tril(x) + _adjoint(al.tril(x, k=-1)))
    if atol is not None and x.size != 0:
        atol = cast(atol, al.float64)
        if rtol is None:
            rtol = al.where(atol > 0, 0, al.finfo(x).eps * al.maximum(*x.shape[-2:]))
        largest = linalg.svdvals(al.stop_gradient(x))[..., 0]
        rtol = al.maximum(rtol, al.divide_no_nan(atol, largest))
    return linalg.pinv(x, rtol=rtol)


def _reflected(reflectors: Tensor, factors: Tensor, x: Tensor, is_adjoint: bool) -> Tensor:
    """`x` times the product of Householder reflections from the left, or times its adjoint."""
    count, rows = factors.shape[-1], al.arange(reflectors.shape[-2])[:, None]
    if not isinstance(count, int):
        raise NotImplementedError("the number of reflections is unknown")
    for i in range(count) if is_adjoint else reversed(range(count)):
        vector = al.where(rows > i, reflectors[..., i : i + 1], cast(rows == i, x.dtype))
        factor = factors[..., i, None, None]
        x = x - (al.conj(factor) if is_adjoint else factor) * vector * (_adjoint(vector) @ x)
    return x


rule("linalg_householder_product")(lambda x, factors: _reflected(x, factors, _identity(x), False))


@rule("ormqr")
def apply_reflections(
    reflectors: Tensor, factors: Tensor, x: Tensor, left: bool, is_adjoint: bool
) -> Tensor:
    if left:
        return _reflected(reflectors, factors, x, is_adjoint)
    return _adjoint(_reflected(reflectors, factors, _adjoint(x), not is_adjoint))


@rule("linalg_matrix_exp")
def exponential(x: Tensor) -> Tensor:
    """The series of a matrix that is halved until it is small, squared as often."""
    if x.size == 0:
        return x
    x = cast(x, al.result_type(x, al.float64))
    norms = al.max(al.sum(abs(al.stop_gradient(x)), axis=-1, keepdims=True), axis=-2, keepdims=True)
    halvings = al.where(al.isfinite(norms), al.clip(al.ceil(al.log2(norms)), 0, _MOST_SQUARINGS), 0)
    small = x * al.exp2(-halvings)
    total = identity = _identity(x)
    for k in range(_EXPONENTIAL_TERMS, 0, -1):
        total = identity + small @ total / k
    count = cast(al.max(halvings), al.int64)
    y: Tensor = al.for_loop(0, count, lambda i, y: al.where(i < halvings, y @ y, y), total)
    return y
