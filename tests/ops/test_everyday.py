"""NumPy's functions beyond the Array API, called as NumPy's users call them."""

import math

import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import check, check_error, sample

MATRIX, CUBE, VECTOR = sample((3, 4)), sample((2, 4, 4)), sample((4,))
ODD = np.array([1.5, np.nan, np.inf, -np.inf, -0.0, 2.5], "float32")

CALLS = {
    "sum by position": (lambda xp, x: (xp.sum(x, 0), xp.mean(x, 1), xp.max(x, 0)), MATRIX),
    "std": (lambda xp, x: (xp.std(x, 0, ddof=1), xp.var(x, 1)), MATRIX),
    "dot": (lambda xp, x, v: (xp.dot(x, v), xp.dot(v, v), xp.dot(2, v)), MATRIX, VECTOR),
    "dot of stacks": (lambda xp, a, b: xp.dot(a, b), MATRIX, CUBE),
    "inner": (lambda xp, a, b: (xp.inner(a, b), xp.vdot(a, a)), MATRIX, CUBE),
    "outer": (lambda xp, a, b: (xp.outer(a, b), xp.kron(a, b)), MATRIX, VECTOR),
    "diag": (lambda xp, x, v: (xp.diag(x), xp.diag(x, -1), xp.diag(v, 2)), MATRIX, VECTOR),
    "diagonal": (lambda xp, x: (xp.diagonal(x, 1, 2, 1), xp.diagonal(x, 9), xp.trace(x)), CUBE),
    "transpose": (lambda xp, x: (xp.transpose(x), xp.transpose(x, (1, 0, 2)), xp.ravel(x)), CUBE),
    "joining": (
        lambda xp, x, v: (xp.concatenate([x, x], 1), xp.vstack([x, v]), xp.hstack([v, v])),
        MATRIX,
        VECTOR,
    ),
    "columns": (lambda xp, v: (xp.column_stack([v, v]), xp.append(v, v), xp.atleast_2d(v)), VECTOR),
    "cumsum": (lambda xp, x: (xp.cumsum(x), xp.cumsum(x, 1), xp.cumprod(x, 0)), MATRIX),
    "median": (lambda xp, x: (xp.median(x), xp.median(x, 1), xp.median(x, (0, 2))), CUBE),
    "median of NaN": (lambda xp, x: xp.median(x), ODD),
    "quantile": (lambda xp, x: xp.quantile(x, [0, 0.3, 1], 1, keepdims=True), CUBE),
    "percentile": (lambda xp, x: xp.percentile(x, 35, 0), MATRIX),
    "average": (lambda xp, x, w: xp.average(x, 1, abs(w)), MATRIX, VECTOR),
    "cov": (lambda xp, x: (xp.cov(x), xp.corrcoef(x, rowvar=False)), MATRIX),
    "nan_to_num": (lambda xp, x: (xp.nan_to_num(x), xp.nan_to_num(x, nan=1, posinf=2)), ODD),
    "nansum": (lambda xp, x: (xp.nansum(x[:2]), xp.nanmean(x[:2])), ODD),
    "interp": (
        lambda xp, x, v: (xp.interp(x, xp.sort(v), v), xp.interp(x, xp.sort(v), v, -9, 9)),
        MATRIX,
        VECTOR,
    ),
    "without an axis": (
        lambda xp, x: (xp.sort(x, None), xp.take_along_axis(x, xp.argsort(x, None), None)),
        MATRIX,
    ),
    "angles": (lambda xp, x: (xp.deg2rad(x), xp.rad2deg(x), xp.ptp(x, 1), *divmod(x, 2)), MATRIX),
    "trapezoid": (
        lambda xp, x, v: (
            xp.trapezoid(x, v),
            xp.trapezoid(x, x * x, axis=0),
            xp.trapezoid(v, dx=2),
        ),
        MATRIX,
        VECTOR,
    ),
    "polynomials": (
        lambda xp, v: (xp.polyval([2, -1, 0.5], v), xp.vander(v), xp.vander(v, 2, True)),
        VECTOR,
    ),
    "histogram": (lambda xp, x: xp.histogram(x, 5, density=True), CUBE),
}


@pytest.mark.parametrize("name", CALLS)
def test_call(name):
    case, *arrays = CALLS[name]
    if name == "nan_to_num":
        return check(case, *arrays, exact=True)
    return check(case, *arrays, dtype="float32", tolerance=64)


@pytest.mark.parametrize(
    "name", ["dot of stacks", "diag", "diagonal", "median", "quantile", "cov", "interp"]
)
def test_gradient(name):
    case, *arrays = CALLS[name]
    check_gradient(lambda *xs: case(al, *xs), *arrays)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("lengths", [(7, 3), (6, 4), (2, 5), (1, 1)])
def test_convolve(mode, lengths):
    check(
        lambda xp, a, v: (xp.convolve(a, v, mode), xp.correlate(a, v, mode)),
        *(sample((n,), "complex64", seed=i) for i, n in enumerate(lengths)),
        tolerance=64,
        unknown_sizes=False,
    )


def test_closeness():
    other = ODD + np.float32([1e-6, 0, 0, 0, 1e-9, 1e-3])
    check(
        lambda xp, a, b: (
            xp.isclose(a, b),
            xp.isclose(a, b, equal_nan=True),
            xp.allclose(a, b),
            xp.allclose(a[:1], b[:1]),
            xp.array_equal(a[2:4], b[2:4]),
        ),
        ODD,
        other,
        unknown_sizes=False,
    )


def test_round_to_decimals():
    check(lambda xp, x: (xp.round(x, 2), xp.round(x * 100, -1)), sample((9,), "float64"))
    check(lambda xp, x: xp.round(x, -1), np.array([-25, -15, -14, 5, 15, 16, 25]))


def test_positions():
    def selections(xp, x):
        return (
            x[xp.triu_indices(3, 1, 4)],
            x[xp.tril_indices(3)],
            x[xp.diag_indices(3)],
            x[xp.ix_([2, 0], [True, False, True, True])],
            x * xp.tri(3, 4, 1, "float32"),
            *xp.unravel_index(xp.argmax(x), x.shape),
        )

    check(selections, MATRIX)
    check(lambda xp, x: (*xp.where(x > 0), xp.flatnonzero(x > 0)), MATRIX)
    for bins in ([-2, 0, 1], [3, 1, 0]):
        check(
            lambda xp, x, bins=bins: (xp.digitize(x, bins), xp.digitize(x, bins, True)),
            MATRIX.round(),
        )
    check_error(IndexError, lambda xp, i: xp.unravel_index(i, (2, 3)), np.array([6]))


def test_lists_to_compare_with():
    x = al.asarray([0.1, 2], al.float64)
    assert al.allclose(x, [0.1, 2], 0, 0) and al.array_equal(x, (0.1, 2))
    assert not al.allclose(x, [0.1, 3])
    assert (round(x[1] + 0.6), round(x / 3, 1).tolist()) == (3, [0, 0.7])


def test_counting():
    numbers = sample((20,), "int32", 0, 6)
    check(lambda xp, x: (xp.bincount(x), xp.bincount(x, minlength=9)), numbers)
    check(lambda xp, x, w: xp.bincount(x, w), numbers, sample((20,), "float64"), tolerance=16)
    check(lambda xp, x: xp.histogram(x, [-3, 0, 0.5, 2])[0], CUBE)
    check(lambda xp, x: xp.histogram(x, 3, (0, 6))[0], numbers)
    check(lambda xp, x: xp.unique(x, return_inverse=True, return_counts=True), numbers)
    check_error((ValueError, IndexError), lambda xp, x: xp.bincount(x), numbers - 1)


def test_logsumexp_and_softplus():
    x = np.array([[1000, 1001, -np.inf], [-np.inf] * 3, [np.inf, 0, 1], [-3, 0, 2]], "float32")
    check(lambda xp, x: al.logsumexp(x, 1), x, want=lambda x: np.logaddexp.reduce(x, 1))
    check(lambda xp, x: al.softplus(x), x, want=lambda x: np.logaddexp(x, 0))
    check_gradient(lambda x: (al.logsumexp(x, (0, 2)), al.softplus(x)), CUBE, order=2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_special_functions(dtype):
    x = np.array([1e-3, 0.5, 1, 2.5, 30, 1e4, -0.5, -3.25], dtype)
    check(lambda xp, x: al.lgamma(x), x, want=np.vectorize(math.lgamma), dtype=dtype)
    # digamma(1) is minus Euler's constant, and digamma(x + 1) = digamma(x) + 1 / x.
    at_half = -np.euler_gamma - 2 * math.log(2)
    known = np.array([-np.euler_gamma, 1.5 - np.euler_gamma, at_half, at_half + 2, np.nan])
    points = np.array([1, 3, 0.5, -0.5, -2], dtype)
    check(lambda xp, x: al.digamma(x), points, want=known, dtype=dtype, tolerance=16)

    y = np.array([-0.999, -0.5, -1e-20, 1e-4, 0.3, 0.9], dtype)
    back = np.vectorize(math.erf)(al.erfinv(y).numpy().astype("float64"))
    np.testing.assert_allclose(back, y, rtol=8 * np.finfo(dtype).eps)
    edges = np.array([-1, -0.0, 1, 2], dtype)
    want = np.array([-np.inf, -0.0, np.inf, np.nan], dtype)
    check(lambda xp, x: al.erfinv(x), edges, want=want, exact=True)


def test_gradients_of_special_functions():
    check_gradient(al.lgamma, np.array([0.3, 1, 2, 7.5, -1.4]), order=2)
    check_gradient(al.erfinv, np.array([-0.9, 0, 0.2, 0.7]), order=2)


def assert_frequencies(drawn, probabilities):
    """Within five standard deviations."""
    p, count = np.asarray(probabilities), drawn.size
    found = np.bincount(drawn.numpy().ravel(), minlength=len(p))
    assert (abs(found - count * p) <= 5 * np.sqrt(count * p * (1 - p))).all()


def test_permutation():
    rng = al.random.Generator(0)
    assert sorted(rng.permutation(50).tolist()) == list(range(50))
    assert sorted(rng.permutation(MATRIX, 1).T.tolist()) == sorted(MATRIX.T.tolist())
    assert_frequencies(al.stack([rng.permutation(4)[0] for _ in range(400)]), [0.25] * 4)


def test_choice_and_categorical():
    rng, p = al.random.Generator(1), [0.1, 0, 0.6, 0.3]
    assert_frequencies(rng.choice(4, 4000), [0.25] * 4)
    assert_frequencies(rng.choice(4, (40, 100), p=p), p)
    assert_frequencies(rng.categorical(al.log(al.asarray(p)), size=4000), p)
    assert_frequencies(al.stack([rng.choice(4, 2, False, p)[0] for _ in range(300)]), p)
    assert sorted(rng.choice(al.arange(5) * 2, 5, replace=False).tolist()) == [0, 2, 4, 6, 8]
    with pytest.raises(ValueError, match="without replacement"):
        rng.choice(3, 4, replace=False)
    with pytest.raises(ValueError, match="not negative"):
        rng.choice(2, p=[-1, 2])


def test_draws_are_the_same_when_compiled():
    def draws(state):
        order, state = al.random.permutation(9, state=state)
        picked, state = al.random.categorical(al.asarray(MATRIX), state=state)
        return order, picked, al.random.split(3, state=state)[0]

    eager, compiled = draws(al.random.state(5)), al.jit(draws)(al.random.state(5))
    assert [x.tolist() for x in eager] == [x.tolist() for x in compiled]
    assert len({tuple(state) for state in eager[2].tolist()}) == 3
