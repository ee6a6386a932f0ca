"""Sorting, searching and set functions."""

import numpy as np
import pytest

import alnico as al
from harness import COMPLEX, DTYPES, FLOATS, INTEGERS, REALS, check, check_error, sample


def with_ties(shape, dtype):
    """Random values among which the type's edge values occur many times."""
    x = sample(shape, dtype)
    edges = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, 1]
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        edges = [info.min, info.min + 1, info.max - 1, info.max]
    elif dtype in COMPLEX:
        edges = [0, -0.0, 1, 1 + 1j, 1 - 1j, 1j]
    rng = np.random.default_rng(0)
    return np.where(rng.random(shape) < 0.4, rng.choice(np.array(edges, dtype), shape), x)


def order(x, axis=-1, descending=False):
    x = x.astype(float) if x.dtype.name in FLOATS else x
    if descending:
        x = -x if x.dtype.kind == "f" else ~x
    return np.argsort(x, axis, stable=True)


def check_sorts(x, **options):
    indices = order(x, **options)
    want = np.take_along_axis(x, indices, options.get("axis", -1)), indices
    check(lambda xp, x: (xp.sort(x, **options), xp.argsort(x, **options)), x, want=want, exact=True)


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", ["bool", *REALS])
def test_sorts_are_stable_with_nan_last(dtype, descending):
    for shape, axis in ((3, 70), -1), ((40, 3), 0), ((2, 5, 3), 1), ((0, 3), 0), ((0, 3), 1):
        check_sorts(with_ties(shape, dtype), axis=axis, descending=descending)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_size_of_network(dtype):
    for length in [1, 2, *(2**power + extra for power in range(3, 16) for extra in (0, 1))]:
        check_sorts(with_ties((length,), dtype))


def test_long_lines_with_patterns():
    ramp = np.arange(100_000, dtype="int32")
    for x in (
        ramp,
        ramp[::-1],
        ramp % 3,
        ramp % 781,
        np.full_like(ramp, -(2**31)),
        abs(ramp - 50_000),
    ):
        check_sorts(x)


def test_keys_that_differ_only_in_low_or_high_bits():
    check_sorts(sample((500,), "int64") * 2**60 + sample((500,), "int64", seed=1))


def test_sorts_at_high_rank():
    x = np.float32([4, 3, 2, 1]).reshape(2, 1, 1, 1, 1, 2)
    check(lambda xp, x: xp.sort(x, axis=0), x, want=np.float32([2, 1, 4, 3]).reshape(x.shape))


def test_descending_ties_keep_their_order():
    check(lambda xp, x: xp.argsort(x, descending=True), [2, 5, 2, 5, 2], want=[1, 3, 0, 2, 4])


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize("largest", [False, True])
def test_topk(dtype, largest):
    for shape, axis, k in ((3, 40), -1, 40), ((9, 2), 0, 4), ((2, 3000), 1, 5), ((4,), 0, 0):
        x = with_ties(shape, dtype)
        indices = order(x, axis)
        if largest:  # The ascending order of the mirror image, read backwards.
            indices = np.flip(shape[axis] - 1 - order(np.flip(x, axis), axis), axis)
        indices = np.take(indices, np.arange(k), axis)
        want = np.take_along_axis(x, indices, axis), indices
        check(lambda xp, x: tuple(xp.topk(x, k, axis, largest)), x, want=want, exact=True)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("dtype", ["int8", "uint64", "float16", "float32", "float64"])
def test_searchsorted(dtype, side):
    for length in 0, 1, 2, 37:
        table, x = with_ties((length,), dtype), with_ties((4, 9), dtype)
        check(lambda xp, t, x: xp.searchsorted(t, x, side=side), np.sort(table), x)
        check(
            lambda xp, t, x, s: xp.searchsorted(t, x, side=side, sorter=s), table, x, order(table)
        )
    check(lambda xp, t: xp.searchsorted(t, 2.5, side=side), np.arange(5))


@pytest.mark.parametrize("dtype", DTYPES)
def test_isin(dtype):
    x = with_ties((5, 7), dtype)
    for members in x[1:3], x[:0], x[0, 0]:
        want = (x[..., None] == members.ravel()).any(-1)
        check(
            lambda xp, x, m: (xp.isin(x, m), xp.isin(x, m, invert=True)),
            x,
            members,
            want=(want, ~want),
        )


def test_isin_promotes():
    check(lambda xp, x, m: xp.isin(x, m), np.uint8([1, 255]), np.int8([-1, 1]))
    check(lambda xp, x: (xp.isin(2, x), xp.isin(x, 2)), np.arange(4))


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype != "bfloat16"])
def test_unique(dtype):
    def every_form(xp, x):
        return *xp.unique_all(x), *xp.unique_counts(x), *xp.unique_inverse(x), xp.unique_values(x)

    for shape in (), (0, 2), (6, 11):
        x = with_ties(shape, dtype)
        values, _, inverse, counts = found = np.unique_all(x)
        check(every_form, x, want=(*found, values, counts, values, inverse, values), tolerance=0)


def test_results_have_named_fields():
    x = al.asarray([3, 1, 3])
    assert al.unique_all(x)._fields == ("values", "indices", "inverse_indices", "counts")
    assert al.topk(x, 2).indices.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("error", "match", "case"),
    [
        (IndexError, "axis 2", lambda xp, x: xp.sort(x, axis=2)),
        (TypeError, "complex64", lambda xp, x: xp.argsort(x * 1j)),
        (ValueError, "'k'.*got 4", lambda xp, x: xp.topk(x, 4).values),
        (ValueError, "'k'.*got -1", lambda xp, x: xp.topk(x, -1).values),
        (ValueError, "rank 1", lambda xp, x: xp.searchsorted(x, x)),
        (ValueError, "'side'", lambda xp, x: xp.searchsorted(x[0], x, side="up")),
    ],
)
def test_errors(error, match, case):
    check_error(error, case, sample((2, 3)), match=match)
