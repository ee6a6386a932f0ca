"""Sparse matrices, against their dense forms."""

import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import check, check_error, sample

SHAPE = (6, 5)
# Row 2 and column 4 are empty, and one place has two entries.
ROWS, COLUMNS = np.int32([5, 0, 3, 3, 1, 4, 0, 3]), np.int32([0, 1, 2, 0, 3, 3, 0, 2])


def stored(form, data):
    """The constructor's arrays for a format."""
    if form == "coo":
        return data, ROWS, COLUMNS
    major, minor, size = (ROWS, COLUMNS, 6) if form == "csr" else (COLUMNS, ROWS, 5)
    order = np.argsort(major)
    return data[order], minor[order], np.searchsorted(major[order], range(size + 1))


def matrix(form, data, *indices):
    entries = (data, indices) if form == "coo" else (data, *indices)
    return getattr(al.sparse, f"{form}_array")(entries, SHAPE)


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "complex64"])
def test_products(form, dtype):
    data, x, y = (sample(shape, dtype, -1, 1) for shape in [(8,), (2, 5, 3), (3, 6)])

    def products(a, dense, x, y):
        return dense, a @ x, a @ x[0], a @ x[0, :, 0], y @ a, y[0] @ a, a.T @ y.mT

    def case(xp, x, y, *arrays):
        a = matrix(form, *arrays)
        return products(a, a.todense(), x, y)

    def want(x, y, *_):
        dense = np.zeros(SHAPE, x.dtype)
        np.add.at(dense, (ROWS, COLUMNS), data)
        return products(dense, dense, x, y)

    check(case, x, y, *stored(form, data), want=want, dtype=dtype)


def test_a_huge_matrix_stays_sparse():
    size = 2_000_000
    reversal = al.sparse.coo_array(
        (al.ones(size), (al.arange(size), al.arange(size)[::-1])), (size, size)
    )
    x = np.arange(size, dtype="float32")
    np.testing.assert_array_equal((x @ reversal).numpy(), x[::-1])


def test_no_entries():
    empty = al.sparse.csr_array((al.ones(0), al.arange(0), al.zeros(3, dtype=al.int32)), (2, 3))
    assert (empty @ al.ones(3)).numpy().tolist() == [0, 0]


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_gradients(dtype):
    data, *indices = stored("csc", sample((8,), dtype))
    check_gradient(lambda data, x: matrix("csc", data, *indices) @ x, data, sample((5, 2), dtype))


def test_refusals():
    data, columns, offsets = stored("csr", sample((8,)))

    def product(xp, *arrays):
        return matrix("csr", *arrays) @ xp.ones(5)

    check_error(IndexError, product, data, columns + 2, offsets)
    check_error(TypeError, product, data, data, offsets)
    for wrong in offsets[::-1], offsets + 1, offsets[1:], offsets[[0, 2, 1, 3, 4, 5, 6]]:
        check_error(ValueError, product, data, columns, wrong)
    check_error(ValueError, product, data, columns[1:], offsets)
    check_error(ValueError, lambda xp, x: matrix("csr", data, columns, offsets) @ x, sample((6,)))
