"""Running totals."""

import numpy as np
import pytest

from harness import DTYPES, check, check_error, sample, summing

CASES = [((7,), None), ((3, 5), 0), ((3, 5), -1), ((2, 3, 300), 1), ((0, 3), 0), ((0, 3), 1)]


@pytest.mark.parametrize("name", ["cumulative_sum", "cumulative_prod"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_sums_and_products(name, dtype):
    for index, (shape, axis) in enumerate(CASES):
        options = {"axis": axis, "include_initial": index % 2 == 0}
        x, tolerance = sample(shape, dtype), summing(shape[axis or 0], 4)
        check(lambda xp, x: getattr(xp, name)(x, **options), x, tolerance=tolerance)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64"])
def test_integers_wrap_around(dtype):
    x = np.full(9, np.iinfo(dtype).max - 2, dtype)
    check(
        lambda xp, x: (xp.cumulative_sum(x, dtype=x.dtype), xp.cumulative_prod(x, dtype=x.dtype)), x
    )


@pytest.mark.parametrize(("dtype", "length"), [("float16", 30_000), ("float32", 300_000)])
def test_long_sums_keep_their_precision(dtype, length):
    check(lambda xp, x: xp.cumulative_sum(x), np.full(length, 0.1, dtype), tolerance=1)


def test_edge_values():
    x = np.float32([[-0.0, -0.0, np.inf, -np.inf, 1], [1e30, 1e30, 0, 1, 1]])
    check(
        lambda xp, x: (xp.cumulative_sum(x, axis=1), xp.cumulative_prod(x, axis=1)), x, exact=True
    )


def test_outer_axis_at_high_rank():
    x = np.float32([4, 3, 2, 1]).reshape(2, 1, 1, 1, 1, 2)
    want = np.float32([4, 3, 6, 4]).reshape(x.shape)
    check(lambda xp, x: xp.cumulative_sum(x, axis=0), x, want=want)


@pytest.mark.parametrize(("name", "function"), [("cummin", np.minimum), ("cummax", np.maximum)])
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32"])
def test_extremes(name, function, dtype):
    for shape, axis in CASES[1:]:
        x = sample(shape, dtype)
        check(lambda xp, x: getattr(xp, name)(x, axis).values, x, want=function.accumulate(x, axis))


def test_extremes_give_the_latest_index_and_keep_nan():
    x = np.float32([1, 3, 3, 0, np.nan, 5, np.nan])
    largest = np.float32([1, 3, 3, 3, np.nan, np.nan, np.nan]), [0, 1, 2, 2, 4, 4, 6]
    check(lambda xp, x: tuple(xp.cummax(x, 0)), x, want=largest)
    check(lambda xp, x: xp.cummin(x, 0).indices, x, want=[0, 0, 0, 3, 4, 4, 6])


def test_errors():
    check_error(ValueError, lambda xp, x: xp.cumulative_sum(x), sample((2, 3)), match="'axis'")
    check_error(IndexError, lambda xp, x: xp.cummax(x, 2), sample((2, 3)), match="axis 2")
    check_error(TypeError, lambda xp, x: xp.cummin(x * 1j, 0), sample((2,)), match="complex64")
