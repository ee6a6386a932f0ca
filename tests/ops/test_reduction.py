"""Reductions and products."""

import numpy as np
import pytest

from harness import COMPLEX, DTYPES, FLOATS, INTEGERS, REALS, check, check_error, sample, summing

AXES = [None, 0, -1, (0, 2), ()]


def over_axes(name, axes=AXES, **options):
    return lambda xp, x: tuple(
        xp.asarray(getattr(xp, name)(x, axis=axis, keepdims=keepdims, **options))
        for axis in axes
        for keepdims in (False, True)
    )


@pytest.mark.parametrize("name", ["sum", "prod", "any", "all", "count_nonzero"])
def test_with_an_identity(name):
    for dtype in DTYPES:
        check(over_axes(name), sample((3, 2, 4), dtype, -1, 2), tolerance=summing(24, 2))
    check(over_axes(name), sample((3, 0, 2)))
    check(over_axes(name, [None, ()]), sample(()))


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_extremes(name):
    axes = [None, 0, 1, -1] if name.startswith("arg") else AXES
    for dtype in ["bool", *REALS]:
        check(over_axes(name, axes), sample((3, 2, 9), dtype))
    check(over_axes(name, [0, 2]), sample((3, 0, 2)))
    check_error(ValueError, over_axes(name, [1]), sample((3, 0, 2)), match="empty axis 1")


@pytest.mark.parametrize("dtype", FLOATS)
def test_statistics(dtype):
    x = sample((3, 2, 5), dtype)
    for name in ["mean", "var", "std"]:
        check(over_axes(name), x, dtype=dtype)
    check(over_axes("var", [1, None], correction=1.5), x, dtype=dtype)


def test_statistics_without_enough_elements_are_nan():
    check(lambda xp, x: (xp.mean(x, axis=0), xp.var(x, axis=0)), sample((0, 2)))
    check(lambda xp, x: xp.std(x, correction=2), sample((2,)), want=np.float32("nan"))


def test_result_types():
    x = np.full(300, 100, "int8")
    check(lambda xp, x: (xp.sum(x), xp.sum(x, dtype="int8"), xp.prod(x[:3], dtype="float64")), x)
    check(lambda xp, x: (xp.mean(x), xp.var(x)), x, dtype="float32")
    for dtype in COMPLEX:
        check(over_axes("mean"), sample((2, 3, 2), dtype))


@pytest.mark.parametrize(
    "shapes", [((4,), (4,)), ((2, 4), (4,)), ((4,), (2, 4, 3)), ((2, 1, 3, 4), (5, 4, 2))]
)
def test_matmul(shapes):
    for dtype in INTEGERS + FLOATS + COMPLEX:
        check(
            lambda xp, a, b: a @ b,
            *(sample(shape, dtype) for shape in shapes),
            dtype=dtype,
            tolerance=summing(4, 16),
        )


@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (7, 130, 33), (200, 5, 300), (5, 0, 3), (13, 300, 64)]
)
def test_matmul_across_blocks(sizes):
    rows, depth, columns = sizes
    for dtype in ["float32", "float64"]:
        a, b = sample((2, rows, depth), dtype, 0, 1), sample((depth, columns), dtype, 0, 1)
        check(lambda xp, a, b: (a @ b, a @ b[:, 0], a[0, 0] @ b, b.T @ a.mT), a, b, tolerance=16)


@pytest.mark.parametrize("dtype", DTYPES)
def test_long_rows(dtype):
    names = ["sum", "any", "all"] + ([] if dtype in COMPLEX else ["max", "min", "argmax", "argmin"])
    x = sample((3, 1003), dtype, 1, 20)
    x[1, 700], x[2, -1] = 21, 0
    check(lambda xp, x: tuple(getattr(xp, name)(x, axis=1) for name in names), x)


@pytest.mark.parametrize("dtype", ["int32", "float16", "float32", "complex128"])
def test_vector_products(dtype):
    a, b = sample((2, 3, 3), dtype, -1, 1), sample((3, 3), dtype, -1, 1)
    check(lambda xp, a, b: (xp.vecdot(a, b), xp.vecdot(a, b, axis=-2)), a, b)
    check(lambda xp, a, b: (xp.cross(a, b), xp.cross(a, b, axis=-2)), a, b)
    for axes in [0, 1, 2, ((2, 1), (0, -1))]:
        check(lambda xp, a, b, axes=axes: xp.tensordot(a, b, axes=axes), a, b, tolerance=8)


def test_products_refuse_unequal_lengths():
    a, b = sample((2, 3)), sample((2, 1))
    for name in ["matmul", "vecdot", "cross", "tensordot"]:
        check_error(ValueError, lambda xp, a, b, name=name: getattr(xp, name)(a, b), a, b)
