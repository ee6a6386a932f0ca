"""Elementwise functions and operators, over all types and the edge values of each."""

import cmath
import math
import operator

import numpy as np
import pytest

import alnico as al
from harness import COMPLEX, DTYPES, FLOATS, INTEGERS, REALS, SIGNED, check, check_error, sample

EDGES = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 1.5, 2.5, -3.0, 1e-30, 1e30, np.inf, -np.inf, np.nan]
ELEMENTARY = [
    "sqrt",
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "asinh",
    "acosh",
    "atanh",
    "reciprocal",
]


def named(name):
    return lambda xp, *arrays: getattr(xp, name)(*arrays)


def edges(dtype):
    if dtype not in INTEGERS:
        with np.errstate(over="ignore"):
            return np.array(EDGES).astype(dtype)
    info = np.iinfo(dtype)
    values = [0, 1, 2, 7, info.bits - 1, info.bits, info.max - 1, info.max]
    return np.array(values + ([-1, -2, -7, info.min] if info.min else []), dtype)


@pytest.mark.parametrize("name", ELEMENTARY)
def test_elementary_functions(name):
    for dtype in FLOATS:
        check(named(name), np.append(sample((30,), dtype), edges(dtype)), dtype=dtype)
    for dtype in COMPLEX:
        check(named(name), sample((3, 7), dtype), tolerance=8)
    check(
        named(name),
        np.arange(1.0, 5).astype("int16"),
        want=lambda x: getattr(np, name)(x / 1),
        dtype="float32",
    )


@pytest.mark.parametrize(
    "name", ["sqrt", "log", "tan", "tanh", "asin", "acos", "atan", "asinh", "acosh", "atanh"]
)
def test_complex_functions_do_not_cancel(name):
    directions = np.exp(1j * np.linspace(-3, 3, 14))
    x = np.outer([1e-20, 1e-9, 1e-3, 0.9, 1e2, 1e9, 1e20], directions).ravel()
    for dtype in np.complex64, np.complex128:
        given = x.astype(dtype)
        want = [getattr(cmath, name)(z) for z in given.tolist()]
        np.testing.assert_allclose(getattr(al, name)(given), want, rtol=8 * np.finfo(dtype).eps)


@pytest.mark.parametrize("name", ["expm1", "log1p"])
def test_accurate_near_zero(name):
    tiny = np.array([1e-12 + 2e-12j, -3e-11j])
    series = tiny + (0.5 if name == "expm1" else -0.5) * tiny**2
    check(lambda xp, x: getattr(xp, name)(x) * 1e12, tiny, want=series * 1e12, tolerance=16)


@pytest.mark.parametrize(
    "name",
    [
        "abs",
        "negative",
        "positive",
        "floor",
        "ceil",
        "trunc",
        "round",
        "isnan",
        "isinf",
        "isfinite",
        "logical_not",
        "conj",
        "real",
        "imag",
    ],
)
def test_exact_unary_functions(name):
    for dtype in [*INTEGERS, "float16", "float32", "float64"]:
        check(named(name), edges(dtype), exact=True)


def test_complex_zeros_have_the_standards_sign():
    check(lambda xp, x: xp.real(xp.expm1(x)), complex(-0.0, 0), want=0.0, exact=True)
    check(lambda xp, x: xp.imag(xp.exp(x)), complex(-np.inf, -np.nan), want=0.0, exact=True)
    x = np.array([complex(np.inf, 2), complex(-np.inf, -2)])
    check(lambda xp, x: xp.imag(xp.tanh(x)), x, want=np.array([0.0, -0.0]), exact=True)


def test_signs():
    for dtype in REALS:
        check(named("sign"), edges(dtype))
    for dtype in FLOATS:
        check(named("signbit"), edges(dtype))


@pytest.mark.parametrize(
    "name",
    [
        "abs",
        "negative",
        "sign",
        "square",
        "round",
        "conj",
        "real",
        "imag",
        "isnan",
        "isinf",
        "isfinite",
    ],
)
@pytest.mark.parametrize("dtype", COMPLEX)
def test_complex_functions(name, dtype):
    values = [0, complex(np.inf, 1), complex(1, np.nan)] if name.startswith("is") else [0]
    check(named(name), np.append(sample((9,), dtype), values).astype(dtype))


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "subtract",
        "multiply",
        "floor_divide",
        "remainder",
        "maximum",
        "minimum",
        "bitwise_and",
        "bitwise_or",
        "bitwise_xor",
        "bitwise_left_shift",
        "bitwise_right_shift",
        "equal",
        "not_equal",
        "less",
        "less_equal",
        "greater",
        "greater_equal",
        "logical_and",
        "logical_or",
        "logical_xor",
    ],
)
def test_integers_wrap_and_never_trap(name):
    for dtype in INTEGERS:
        check(named(name), edges(dtype)[:, None], edges(dtype))


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "subtract",
        "multiply",
        "divide",
        "remainder",
        "copysign",
        "equal",
        "not_equal",
        "less",
        "less_equal",
        "greater",
        "greater_equal",
    ],
)
def test_exact_binary_functions(name):
    for dtype in ["float16", "float32", "float64"]:
        check(named(name), edges(dtype)[:, None], edges(dtype), exact=True)


@pytest.mark.parametrize("name", ["pow", "atan2", "hypot", "logaddexp", "maximum", "minimum"])
def test_binary_functions(name):
    for dtype in FLOATS:
        check(named(name), edges(dtype)[:, None], edges(dtype), dtype=dtype)


def test_nextafter():
    def want(a, b):  # Of equal numbers it gives the second, which NumPy does not for float16.
        return np.where(a == b, b, np.nextafter(a, b))

    for dtype in ["float16", "float32", "float64"]:
        check(named("nextafter"), edges(dtype)[:, None], edges(dtype), want=want, exact=True)
    x = np.array([1, 0, -1], "bfloat16")
    above = np.array([1 + 2**-7, 2.0**-133, -1 + 2**-8])
    check(lambda xp, x: xp.nextafter(x, 2.0), x, want=above, dtype="bfloat16", exact=True)


def test_floor_divide_and_pow():
    check(named("floor_divide"), sample((40,), "float64"), sample((40,), "float64", seed=1))
    # The standard departs from NumPy for infinities.
    a, b = np.array([np.inf, 1, -1]), np.array([2, -np.inf, np.inf])
    check(named("floor_divide"), a, b, want=np.array([np.inf, -0.0, -0.0]), exact=True)
    for dtype in INTEGERS:
        check(named("pow"), edges(dtype)[:, None], np.arange(70).astype(dtype))


def test_erf():
    for dtype in FLOATS:
        check(named("erf"), sample((50,), dtype), want=np.vectorize(math.erf), dtype=dtype)


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "sub",
        "mul",
        "floordiv",
        "mod",
        "pow",
        "and_",
        "or_",
        "xor",
        "lshift",
        "rshift",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
    ],
)
def test_operators(name):
    op = getattr(operator, name)
    a, b = sample((2, 3), "int32", 0, 5), sample((3,), "int32", 1, 5)
    check(lambda xp, a, b: (op(a, b), op(a, 2), op(2, b)), a, b)
    mixed = op(a, al.asarray(b))
    assert isinstance(mixed, al.Tensor)
    assert mixed.tolist() == op(a, b).tolist()
    if in_place := getattr(operator, f"i{name.rstrip('_')}", None):
        check(lambda xp, a, b: in_place(in_place(a, b), 1), a, b)


def test_unary_operators():
    check(lambda xp, x: (-x, +x, abs(x), ~x, ~(x > 0)), sample((5,), "int8"))


def test_in_place_operators_keep_type_and_shape():
    x = sample((2, 3))
    check(lambda xp, a, b: operator.itruediv(a, b), x, sample((3,), "float64"), dtype="float32")
    check(lambda xp, a, b: operator.imatmul(a, b), x, sample((3, 3)), tolerance=16)
    check(lambda xp, a: operator.iadd(a, a), x.astype("float16"))
    check_error(TypeError, lambda xp, a: operator.iadd(a, 0.5), x.astype("int32"), match="in place")
    check_error(ValueError, lambda xp, a, b: operator.iadd(a, b), x[0], x, match="shape")
    check_error(ValueError, lambda xp, a, b: operator.iadd(a, b), x[0], x[:1], match="shape")


@pytest.mark.parametrize("dtype", DTYPES)
def test_where_and_masked_fill(dtype):
    mask, a, b = sample((3, 1), "bool"), sample((3, 4), dtype), sample((4,), dtype)
    check(named("where"), mask, a, b)
    check(
        lambda xp, a, m: xp.masked_fill(a, m, 1),
        a,
        mask,
        want=lambda a, m: np.where(m, 1, a),
        dtype=dtype,
    )


def test_masked_fill_keeps_the_shape():
    check_error(
        ValueError, lambda xp, a, m: xp.masked_fill(a, m, 1), sample((3,)), sample((2, 3), "bool")
    )


def test_clip():
    x = edges("float32")
    check(
        lambda xp, x: (xp.clip(x, -1, 2), xp.clip(x, min=0), xp.clip(x, max=np.nan), xp.clip(x)), x
    )
    check(named("clip"), x, sample((2, 1), high=0), sample(x.shape, low=0))
    for dtype in SIGNED:
        check(lambda xp, x: xp.clip(x, -(2**63), 300), edges(dtype))
    check(lambda xp, x: xp.clip(x, -1, 5), edges("uint64"))


def test_wrong_operands_are_named():
    x = sample((2, 3))
    check_error(ValueError, named("add"), x, x.T, match=r"add: shapes \(2, 3\) and \(3, 2\)")
    check_error(TypeError, named("bitwise_and"), x, x, match="bitwise_and: .* float32")
    check_error(TypeError, named("less"), x.astype("complex64"), x, match="complex64")
    with pytest.raises(TypeError, match=r"add: expected a tensor.* str"):
        al.add(x, "1")
    with pytest.raises(TypeError, match="unsupported operand"):
        al.asarray(x) + "1"


def test_the_sign_of_a_complex_zero_is_positive():
    zeros = np.array([complex(-0.0, 0.0), complex(0.0, -0.0)], "complex64")
    check(lambda xp, z: (xp.real(xp.sign(z)), xp.imag(xp.sign(z))), zeros, exact=True)
