"""Arithmetic beyond the Array API, inverses and quantisation, against NumPy."""

import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import COMPLEX, FLOATS, INTEGERS, REALS, check, check_error, sample

EDGES = np.array([0, -0.0, 1, -2.5, 7, np.inf, -np.inf, np.nan])


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX)
def test_powers(dtype):
    x = sample((30,), dtype, -2, 2)
    check(lambda xp, x: xp.exp2(x), x, dtype=dtype)
    check(lambda xp, x: xp.exp10(x), x, want=lambda x: 10**x, dtype=dtype, tolerance=8)
    check(lambda xp, x: xp.rsqrt(x), x, want=lambda x: 1 / np.sqrt(x), dtype=dtype)


@pytest.mark.parametrize("name", ["fmod", "fmax", "fmin"])
def test_binary(name):
    def case(xp, a, b):
        return getattr(xp, name)(a, b)

    for dtype in REALS:
        check(case, sample((9, 1), dtype, -50, 50), sample((7,), dtype), dtype=dtype)
    check(case, EDGES[:, None], EDGES, exact=name == "fmod")
    check(case, np.int8([-128, 127]), np.int8([[-128], [-1], [3]]))


def test_rounding_and_safe_division():
    x = np.float32([0.49999997, 0.5, -0.5, 1.5, 2.5, -2.5, -0.2, 8388609, np.inf, np.nan])
    want = np.float32([0, 1, -1, 2, 3, -3, -0.0, 8388609, np.inf, np.nan])
    check(lambda xp, x: xp.round_half_away(x), x, want=want, exact=True)
    check(
        lambda xp, a, b: xp.divide_no_nan(a, b),
        EDGES[:, None],
        EDGES,
        want=lambda a, b: np.where(b == 0, 0, a / b),
    )
    check(lambda xp, a: xp.complex(a, 2), sample((3,)), want=lambda a: a + 2j)


@pytest.mark.parametrize("name", ["nanmax", "nanmin", "nanargmax", "nanargmin"])
def test_extremes_that_skip_nan(name):
    x = np.array([[np.nan, 1, 3, 3], [np.nan, -np.inf, 2, np.nan], [0, np.nan, np.inf, -1]])
    for axis in None, 0, -1:
        check(lambda xp, x: getattr(xp, name)(x, axis, keepdims=axis == 0), x)
    check(lambda xp, x: getattr(xp, name)(x), sample((5,), "int8"))
    if "arg" not in name:
        check(lambda xp, x: getattr(xp, name)(x, 0), x[:2])


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS])
def test_bits(dtype):
    def rows(count):
        noise = np.frombuffer(np.random.default_rng(count).bytes(count * 24), "uint8")
        return noise[: count * 3].reshape(-1, 3) > 99 if dtype == "bool" else noise.view(dtype)

    def distances(a, b):
        differences = np.ascontiguousarray(a[..., None, :] ^ b).view("uint8")
        return np.unpackbits(differences, axis=-1).sum(-1, dtype="uint32")

    a, b = rows(8).reshape(2, 4, -1), rows(5).reshape(5, -1)
    check(lambda xp, a: xp.bitwise_count(a), a)
    check(lambda xp, a, b: xp.hamming_distance(a, b, dtype=xp.uint32), a, b, want=distances)
    check_error(ValueError, lambda xp, a, b: xp.hamming_distance(a, b[:, 1:]), a, b)


@pytest.mark.parametrize("dtype", ["int32", "uint8", "uint64"])
def test_bitcast(dtype):
    x = sample((3, 4))
    check(lambda xp, x: xp.bitcast(x, dtype), x, want=x.view(dtype))
    check_error(ValueError, lambda xp, x: xp.bitcast(x[:, 1:], "float64"), x, match="whole")
    check_error(TypeError, lambda xp, x: xp.bitcast(x, "bool"), x)


@pytest.mark.parametrize("dtype", FLOATS + COMPLEX)
def test_inv(dtype):
    for shape in (1, 1), (2, 3, 4, 4), (0, 2, 2), (2, 0, 0), (70, 70):
        x = sample(shape, dtype)
        want = np.linalg.inv(x.astype("complex128" if dtype in COMPLEX else "float64"))
        tolerance = 4000 if dtype in ("float64", "complex128") else 1  # NumPy's own error.
        check(lambda xp, x: xp.inv(x), x, want=want, dtype=dtype, tolerance=tolerance)


def test_inv_pivots_and_refuses():
    swap = np.array([[0.0, 2], [4, 0]])
    check(lambda xp, x: xp.inv(x), swap, want=np.linalg.inv)
    check_error(ValueError, lambda xp, x: xp.inv(x), np.ones((2, 2)), match="singular")
    check_error(ValueError, lambda xp, x: xp.inv(x), np.ones((2, 3)), match="square")


# The shape of the parameters, the axis, and how NumPy spreads them over shape (4, 6).
GRIDS = [
    ((), None, lambda p: p),
    ((4,), 0, lambda p: p[:, None]),
    ((6,), -1, lambda p: p),
    ((2, 3), None, lambda p: np.kron(p, np.ones((2, 2)))),
]


@pytest.mark.parametrize(("shape", "axis", "spread"), GRIDS)
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_quantize(shape, axis, spread, dtype):
    x = sample((4, 6), "int32", -400, 400).astype("float32") / 8  # Many lie on ties.
    scale, zero = np.float32(2) ** sample(shape, "int8", -3, 0), sample(shape, dtype, 0, 9)
    limits = np.iinfo(dtype)
    q = np.clip(np.rint(x / spread(scale)) + spread(zero), limits.min, limits.max).astype(dtype)
    check(lambda xp, *x: xp.quantize(*x, dtype, axis=axis), x, scale, zero, want=q)
    want = (q.astype("float64") - spread(zero)) * spread(scale)
    for result in "float16", "float32":
        check(
            lambda xp, *x: xp.dequantize(*x, result, axis=axis),
            *(q, scale, zero),
            want=want,
            dtype=result,
        )


def test_quantize_with_numbers():
    x = np.float16([-20, 0.3, 12.56, np.nan])
    check(lambda xp, x: xp.quantize(x, 0.1, -1), x, want=np.int8([-128, 2, 125, 0]))
    check(
        lambda xp, q: xp.dequantize(q, 0.5, 128), np.uint8([0, 255]), want=np.float32([-64, 63.5])
    )
    check_error(ValueError, lambda xp, x: xp.quantize(x, 0), x, match="zero")
    check_error(OverflowError, lambda xp, x: xp.quantize(x, 1, 200), x)
    check_error(ValueError, lambda xp, x: xp.quantize(x, xp.ones(3)), x, match="blocks")
    check_error(ValueError, lambda xp, x: xp.quantize(x, xp.ones(2), axis=0), x, match="shape")
    check_error(TypeError, lambda xp, x: xp.dequantize(x, 1), x)


def test_lookup_tables():
    q, tables = sample((4, 6), "uint8", 0, 15), sample((2, 3, 16, 5))
    rows, columns = np.indices(q.shape) // 2
    vectors = tables[rows, columns, q]

    def lookup(axis=None):
        return lambda xp, q, table: xp.dequantize_lut(q, table, axis=axis)

    check(lookup(), q, tables[0, 0, :, 0], want=tables[0, 0, q, 0])
    check(lookup(), q, tables[..., 0], want=vectors[..., 0])
    check(lookup(1), q, tables, want=vectors.reshape(4, 30))
    check(lookup(0), q, tables, want=vectors.swapaxes(1, 2).reshape(20, 6))
    check_error(IndexError, lookup(), q + 16, tables[..., 0])
    check_error(ValueError, lookup(), q[1:], tables[..., 0], match="blocks")


def test_gradients():
    x, y = sample((3, 3), "float64", 0.5, 3), sample((3,), "float64")
    for function in al.exp2, al.exp10, al.rsqrt, al.inv, al.nanmax:
        check_gradient(function, x)
    for function in al.fmod, al.fmax, al.fmin, al.divide_no_nan:
        check_gradient(function, x - 2, y)
    check_gradient(al.inv, sample((2, 3, 3), "complex128"))
    q = sample((3, 2), "uint8", 0, 2)
    check_gradient(lambda scale: al.dequantize(q, scale, 1, axis=0), y)
    check_gradient(lambda table: al.dequantize_lut(q, table, axis=0), x)
    assert al.grad(lambda b: al.divide_no_nan(1.0, b))(al.asarray(0.0)) == 0
    with pytest.raises(Exception, match="bitcast"):
        al.grad(lambda x: al.sum(al.bitcast(x, "float32")))(al.asarray(x))
