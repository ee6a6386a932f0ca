"""Factors are not unique, so they are judged by their residuals and their orthogonality."""

import numpy as np
import pytest

import alnico as al
from alnico import linalg
from gradients import check_gradient
from harness import check, check_error, sample

TYPES = ["float32", "float64", "complex64", "complex128"]
DOUBLES = ["float64", "complex128"]


def adjoint(a):
    return a.conj().mT


def wide(x):
    x = np.asarray(x)
    return x.astype(np.result_type(x, "float64"))


def with_spectrum(rows, columns, values, dtype):
    u, v = (np.linalg.qr(sample((n, len(values)), dtype, seed=n))[0] for n in (rows, columns))
    return u * values @ adjoint(v)


def awkward_matrices(rows, columns, dtype):
    """By name, matrices on which a careless method fails."""
    count, plain = min(rows, columns), sample((rows, columns), dtype)
    yield "random", plain
    yield "zero", plain * 0
    yield "ones", plain * 0 + 1
    yield "identity", np.eye(rows, columns, dtype=dtype)
    yield "shift", np.eye(rows, columns, 1, dtype=dtype)
    yield "cycle", np.roll(np.eye(rows, columns, dtype=dtype), 1, 0)
    yield "half rank", with_spectrum(rows, columns, 1.0 * (np.arange(count) % 2), dtype)
    yield "ill-conditioned", with_spectrum(rows, columns, np.logspace(0, -18, count), dtype)
    yield "clustered", with_spectrum(rows, columns, 1 + np.arange(count) * 1e-15, dtype)
    yield "huge", plain * 1e300
    yield "tiny", plain * 1e-290
    yield "scaled rows", plain * np.logspace(-100, 100, rows)[:, None]
    yield "scaled columns", plain * np.logspace(150, -150, columns)
    grades = np.logspace(-40, 0, rows)[:, None] * np.logspace(-40, 0, columns)
    yield "graded", np.triu(np.tril(plain, 1), -1) * grades


def assert_small(residual, a, name, dtype="float64"):
    """Backward stable: within a few roundings for each row, relative to the matrix."""
    scale = abs(a).max(initial=0) or 1
    size = np.linalg.norm(a / scale) / np.sqrt(min(a.shape[-2:]) or 1)
    bound = 8 * max(a.shape[-2:]) * np.finfo(dtype).eps * max(size, 1)
    assert abs(residual / scale).max(initial=0) <= bound, name


def assert_orthonormal(q, name, dtype="float64"):
    identity = np.eye(q.shape[-1])
    assert_small(adjoint(q) @ q - identity, np.ones_like(q), name, dtype)


# The larger ones take several blocks, and end in a partial one.
SHAPES = [(1, 1), (2, 2), (5, 3), (3, 7), (37, 37), (150, 83), (70, 131), (141, 141)]
SIDES = [1, 2, 3, 13, 37, 141]


@pytest.mark.parametrize("dtype", DOUBLES)
@pytest.mark.parametrize("shape", SHAPES)
def test_qr(shape, dtype):
    for name, a in awkward_matrices(*shape, dtype):
        for mode in ("reduced", "complete"):
            q, r = map(np.asarray, linalg.qr(a, mode))
            assert (q.shape, r.shape) == tuple(x.shape for x in np.linalg.qr(a, mode))
            assert not np.tril(r, -1).any()
            assert_orthonormal(q, name)
            # Householder's method is stable column by column.
            sizes = np.maximum(abs(a).max(0), 1e-300)
            assert_small((q @ r - a) / sizes, a / sizes, name)
        np.testing.assert_array_equal(linalg.qr(a, "r"), r[: min(shape)])


@pytest.mark.parametrize("dtype", DOUBLES)
@pytest.mark.parametrize("shape", SHAPES)
def test_svd(shape, dtype):
    count = min(shape)
    for name, a in awkward_matrices(*shape, dtype):
        for full in (False, True):
            u, s, vh = map(np.asarray, linalg.svd(a, full))
            assert (u.shape[1], vh.shape[0]) == (shape if full else (count, count))
            assert_orthonormal(u, name)
            assert_orthonormal(adjoint(vh), name)
            assert_small(u[:, :count] * s @ vh[:count] - a, a, name)
        assert (np.diff(s) <= 0).all() and s[-1] >= 0
        assert_small(linalg.svdvals(a).numpy() - np.linalg.svdvals(a), a, name)


@pytest.mark.parametrize("dtype", DOUBLES)
@pytest.mark.parametrize("side", SIDES)
def test_eigh(side, dtype):
    for name, x in awkward_matrices(side, side, dtype):
        a = x + adjoint(x)
        w, v = map(np.asarray, linalg.eigh(np.tril(a) + np.triu(np.full_like(a, np.nan), 1)))
        assert_orthonormal(v, name)
        assert_small(a @ v - v * w, a, name)
        assert_small(w - np.linalg.eigvalsh(a), a, name)
        assert_small(linalg.eigvalsh(np.triu(a), "U").numpy() - w, a, name)


@pytest.mark.parametrize("dtype", DOUBLES)
@pytest.mark.parametrize("side", SIDES[:-1])
def test_eig(side, dtype):
    for name, a in awkward_matrices(side, side, dtype):
        w, v = map(np.asarray, linalg.eig(a))
        assert_small(a @ v - v * w, a, name)
        np.testing.assert_allclose(np.linalg.norm(v, axis=0), 1, rtol=1e-14)
    a = sample((side, side), dtype)
    # A similarity by powers of two keeps the eigenvalues, which only balancing then finds.
    scales = 2.0 ** np.linspace(0, 60, side).round()
    found = linalg.eigvals(a * scales / scales[:, None]).numpy()
    distances = abs(found[:, None] - np.linalg.eigvals(a))
    assert max(distances.min(0).max(), distances.min(1).max()) < 1e-10


@pytest.mark.parametrize("dtype", DOUBLES)
@pytest.mark.parametrize("side", [*SIDES, 300])
def test_solve_and_cholesky(side, dtype):
    plain = sample((side, side), dtype)
    steep = with_spectrum(side, side, np.logspace(0, -12, side), dtype)
    cycle = np.roll(np.eye(side, dtype=dtype), 1, 0)
    for a in (plain, steep, cycle, plain * np.logspace(-9, 9, side)[:, None]):
        for b in (sample((side,), dtype), sample((side, 70), dtype), np.eye(side)):
            x = (linalg.inv(a) if b.shape == a.shape else linalg.solve(a, b)).numpy()
            assert_small((a @ x - b) / abs(x).max(), a, "solve")
    for root in (plain, with_spectrum(side, side, np.logspace(0, -6, side), dtype)):
        a = root @ adjoint(root)
        lower = linalg.cholesky(np.tril(a)).numpy()
        assert not np.triu(lower, 1).any() and (lower.diagonal().real > 0).all()
        assert_small(lower @ adjoint(lower) - a, a, "cholesky")
        upper = linalg.cholesky(np.triu(a), upper=True).numpy()
        assert_small(adjoint(upper) @ upper - a, a, "upper")
        for t, is_lower in ((lower, True), (upper, False)):
            x = linalg.solve_triangular(t, plain, lower=is_lower).numpy()
            assert_small((t @ x - plain) / abs(x).max(), t, "triangular")


def regular(shape, dtype):
    """Matrices with a condition number below 10."""
    return (sample(shape, dtype, -1, 1) + 4 * np.eye(*shape[-2:])).astype(dtype)


def gram(a):
    return a @ adjoint(a)


def unsigned(vectors):
    return abs(vectors) ** 2


# Each takes the namespace and a stack of matrices, and gives results that are unique.
SQUARE_CASES = {
    "solve": lambda xp, a: (xp.linalg.solve(a, a.mT), xp.linalg.solve(a[0], a[:, :, :2])),
    "solve for a vector": lambda xp, a: xp.linalg.solve(a, a[0, 0]),
    "det": lambda xp, a: (xp.linalg.det(a), *xp.linalg.slogdet(a[:, ::-1])),
    "cholesky": lambda xp, a: (
        xp.linalg.cholesky(gram(a)),
        xp.linalg.cholesky(gram(a), upper=True),
    ),
    "eigh": lambda xp, a: (xp.linalg.eigvalsh(gram(a)), unsigned(xp.linalg.eigh(gram(a))[1])),
    "powers": lambda xp, a: tuple(xp.linalg.matrix_power(a / 4, n) for n in (0, 1, 5, -2)),
    "trace": lambda xp, a: (xp.linalg.trace(a, offset=1), xp.linalg.diagonal(a), xp.linalg.cond(a)),
}
ANY_CASES = {
    "qr": lambda xp, a: (*xp.linalg.qr(a), xp.linalg.qr(a, "r")),
    "svd": lambda xp, a: (xp.linalg.svdvals(a), *map(unsigned, xp.linalg.svd(a, False))),
    "polar": lambda xp, a: xp.matmul(*xp.linalg.svd(a, False)[::2]),
    "pinv": lambda xp, a: xp.linalg.pinv(a),
    "lstsq": lambda xp, a: xp.linalg.lstsq(a[0], a[1, :, :2])[::3],
    "matrix norms": lambda xp, a: tuple(
        xp.linalg.matrix_norm(a, ord=p) for p in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
    ),
    "vector norms": lambda xp, a: tuple(
        xp.linalg.vector_norm(a, axis=(0, 2), ord=p) for p in (0, 1, 2, 3.5, -1, np.inf, -np.inf)
    ),
    "norm": lambda xp, a: (
        xp.linalg.norm(a),
        xp.linalg.norm(a, 1, -1, True),
        xp.linalg.norm(a, np.inf, (2, 0), True),
        xp.linalg.norm(a[0], 2),
    ),
}
CASES = [(name, case, (2, 3, 3)) for name, case in (SQUARE_CASES | ANY_CASES).items()]
CASES += [
    (name, case, shape) for name, case in ANY_CASES.items() for shape in [(2, 4, 2), (2, 2, 4)]
]
each_case = pytest.mark.parametrize(
    ("case", "shape"),
    [pytest.param(case, shape, id=f"{name}{shape}") for name, case, shape in CASES],
)


@each_case
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_against_numpy(case, shape, dtype):
    # The vectors are as sensitive as the gaps between the values are small.
    check(case, regular(shape, dtype), tolerance=256)


@each_case
@pytest.mark.parametrize("dtype", DOUBLES)
def test_gradient(case, shape, dtype):
    check_gradient(lambda a: case(al, a), regular(shape, dtype)[:, ::-1])


@pytest.mark.parametrize("dtype", DOUBLES)
def test_other_gradients(dtype):
    a = regular((3, 3), dtype)

    def spectral(a):
        w, v = linalg.eig(a)
        return (
            v * al.exp(w / 4) @ linalg.inv(v),
            al.sum(unsigned(v) ** 2),
            al.sum(linalg.eigvals(a) ** 3),
        )

    check_gradient(spectral, a)
    check_gradient(lambda a, b: linalg.solve_triangular(a, b, lower=True), a, a.T, order=2)
    check_gradient(lambda a: (linalg.det(a), linalg.cholesky(gram(a)), *linalg.qr(a)), a, order=2)
    check_gradient(linalg.pinv, np.eye(3, 2, dtype=dtype))  # Its singular values are equal.
    singular = np.array([[[1, 2, 3], [2, 4, 6], [1, 0, 1]], np.eye(3), np.ones((3, 3))], dtype)
    check_gradient(linalg.det, singular)
    assert al.grad(linalg.norm)(al.zeros(3)).tolist() == [0, 0, 0]


def test_half_types_and_integers():
    a = regular((3, 3), "float16")
    check(
        lambda xp, a: xp.linalg.solve(a, a.T),
        a,
        want=np.linalg.solve(wide(a), wide(a.T)),
        dtype="float16",
    )
    check(
        lambda xp, a: xp.linalg.norm(a * 32), a, want=np.linalg.norm(wide(a) * 32), dtype="float16"
    )
    check(lambda xp, a: xp.linalg.det(a), np.array([[1, 2], [3, 4]]), dtype="float32")
    check(lambda xp, a: xp.linalg.matrix_power(a, 40), np.array([[1, 1], [1, 0]]))


def test_determinants_do_not_overflow_on_the_way():
    a = np.diag([1e300, 1e300, -1e-300, 1e-300, 3])
    assert linalg.det(a).item() == pytest.approx(-3, rel=1e-15)
    sign, logarithm = linalg.slogdet(a[:2, :2])
    assert (sign.item(), logarithm.item()) == (1, pytest.approx(600 * np.log(10), rel=1e-15))
    assert [x.item() for x in linalg.slogdet(np.ones((2, 2)))] == [0, -np.inf]


@pytest.mark.parametrize("dtype", TYPES)
def test_rank_deficient_least_squares(dtype):
    a = with_spectrum(9, 5, np.array([3, 1, 0.5, 0, 0]), np.result_type(dtype, "f8").name).astype(
        dtype
    )
    b = sample((9,), dtype)
    for matrix in (a, regular((9, 5), dtype)):
        found, wanted = linalg.lstsq(matrix, b), np.linalg.lstsq(matrix, b, 9 * np.finfo(dtype).eps)
        for x, y in zip(found, wanted, strict=True):
            assert x.shape == np.shape(y)
            np.testing.assert_allclose(
                x, y, rtol=64 * np.finfo(dtype).eps, atol=64 * np.finfo(dtype).eps
            )
    assert linalg.matrix_rank(np.stack([a, a]), rtol=al.asarray([0.1, 0.25])).tolist() == [3, 2]


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0), (0, 2, 2)])
def test_empty_matrices(shape):
    a = np.zeros(shape)
    check(lambda xp, a: (*xp.linalg.qr(a, "complete"), *xp.linalg.svd(a), xp.linalg.pinv(a)), a)
    if shape[-1] == shape[-2]:
        check(lambda xp, a: (xp.linalg.det(a), *xp.linalg.eigh(a), xp.linalg.solve(a, a)), a)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("side", [2, 60])
def test_what_is_not_finite_gives_nan(bad, side):
    a = gram(regular((2, side, side), "float64"))
    a[1, 1, 0] = bad
    for result in (*linalg.eigh(a), *linalg.svd(a), *linalg.eig(a), linalg.pinv(a)):
        assert np.isfinite(result[0].numpy()).all() and np.isnan(result[1].numpy()).all()
    assert not np.isfinite(linalg.qr(a).R[1].numpy()).all()
    assert not np.isfinite(linalg.det(a)[1].item())


def test_errors():
    singular = np.stack([np.eye(2), np.ones((2, 2))]).astype("float32")
    error = np.linalg.LinAlgError
    check_error(error, lambda xp, a: linalg.solve(a, a), singular, match="singular")
    check_error(error, lambda xp, a: linalg.solve_triangular(a - 1, a), singular, match="singular")
    for a in (singular, -np.eye(40), np.full((2, 2), np.nan)):
        check_error(error, lambda xp, a: linalg.cholesky(a), a, match="not positive definite")
    oblong = np.ones((2, 3), "float32")
    for function in (linalg.det, linalg.eigh, linalg.eig, linalg.cholesky):
        check_error(ValueError, lambda xp, a, f=function: f(a), oblong, match="square matrices")
    check_error(ValueError, lambda xp, a: linalg.solve(a[:, :2], a.T), oblong, match="do not fit")
    with pytest.raises(ValueError, match="expected 'fro', 'nuc'"):
        linalg.norm(oblong, 3)
    with pytest.raises(TypeError, match="only the reduced factors"):
        al.grad(lambda a: linalg.svd(a).Vh.sum())(oblong)


def test_results_do_not_depend_on_the_threads():
    a = sample((300, 300), "float64")

    def everything(a):
        return (
            linalg.inv(a),
            linalg.cholesky(gram(a)),
            *linalg.qr(a),
            *linalg.svd(a),
            *linalg.eigh(a),
        )

    one, three = (al.jit(everything, threads=count)(a) for count in (1, 3))
    for x, y in zip(one, three, strict=True):
        np.testing.assert_array_equal(x, y)
