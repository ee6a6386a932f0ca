"""Making tensors, and converting between types."""

import array

import numpy as np
import pytest

import alnico as al
from harness import DTYPES, INTEGERS, check, check_error, sample


@pytest.mark.parametrize("dtype", DTYPES)
def test_filled(dtype):
    x = sample((2, 0, 3), dtype)
    check(
        lambda xp, x: (
            xp.zeros_like(x),
            xp.ones_like(x[:, None, ...]),
            xp.ones((2, x.shape[2]), dtype=dtype),
        ),
        x,
    )
    check(
        lambda xp, x: (xp.full_like(x, 1), xp.full(x.shape[0], 1, dtype=dtype)), sample((3,), dtype)
    )
    check(lambda xp, x: xp.eye(x.shape[0], x.shape[1], k=-1, dtype=dtype), sample((3, 4)))
    check(lambda xp, x: (xp.tril(x), xp.triu(x, k=1), xp.tril(x, k=-9)), sample((2, 3, 4), dtype))
    assert (al.empty((2, 3), dtype=dtype).shape, al.empty_like(x).dtype.name) == ((2, 3), dtype)


def test_any_diagonal():
    check(
        lambda xp: (xp.eye(2, k=10**30), xp.triu(xp.ones((2, 2)), k=10**30)),
        want=(np.zeros((2, 2), "float32"),) * 2,
    )


def test_python_numbers_take_the_default_types():
    for number, dtype in [(True, al.bool), (1, al.int64), (1.0, al.float32), (1j, al.complex64)]:
        assert al.asarray(number).dtype == al.asarray([[number]]).dtype == dtype
        assert al.full(2, number).dtype == dtype
    assert al.asarray([1, 2.5]).dtype == al.asarray([]).dtype == al.zeros(1).dtype == al.float32
    assert al.asarray(np.float64(1)).dtype == al.asarray([np.ones(2)]).dtype == al.float64


def test_asarray_is_exact():
    assert al.asarray([0.1], dtype=al.float64).tolist() == [0.1]
    assert al.asarray(0.1, dtype=al.float64).item() == 0.1
    assert al.asarray([2**64 - 1, 1], dtype=al.uint64).tolist() == [2**64 - 1, 1]
    assert al.asarray([1, 2**70], dtype=al.float64).tolist() == [1, 2.0**70]
    assert al.asarray(range(3)).tolist() == [0, 1, 2]
    assert al.asarray(array.array("h", [1, 2])).dtype == al.int16
    assert al.asarray(b"ab").tolist() == [97, 98]


@pytest.mark.parametrize(
    ("error", "obj", "options"),
    [
        (OverflowError, [300], {"dtype": al.uint8}),
        (OverflowError, -1, {"dtype": al.uint8}),
        (OverflowError, 2**70, {}),
        (OverflowError, [2**70], {}),
        (ValueError, [[1], [2, 3]], {}),
        (ValueError, [1], {"copy": False}),
        (ValueError, np.ones(2), {"copy": False, "dtype": al.float32}),
        (ValueError, np.ones(2, ">f4"), {"copy": False}),
        (ValueError, np.ones((1,) * 17), {}),
        (ValueError, 1, {"device": "abacus"}),
        (TypeError, "12", {}),
        (TypeError, ["12"], {}),
        (TypeError, [None], {}),
        (TypeError, np.zeros(2, "datetime64[s]"), {}),
        (TypeError, 1, {"dtype": "float128"}),
    ],
)
def test_asarray_refuses(error, obj, options):
    with pytest.raises(error):
        al.asarray(obj, **options)


def test_asarray_of_traced_values():
    x = sample((3, 2), "int64")
    check(
        lambda xp, x: (xp.asarray(x.shape), xp.asarray([x[0], x[1]]), xp.asarray([7, x[0, 0]])), x
    )


@pytest.mark.parametrize(
    "bounds", [(5,), (2, 9, 3), (9, 2, -2), (3, 3), (5, 1), (-(2**63), 2**63 - 1, 2**62)]
)
def test_arange_of_integers(bounds):
    check(lambda xp: xp.arange(*bounds), want=np.array(range(*bounds), "int64"))


def test_arange():
    check(lambda xp: xp.arange(0.5, 2, 0.1), dtype="float32")
    check(lambda xp: xp.arange(2**64 - 3, 2**64 - 1, dtype="uint64"))
    check(lambda xp, x: (xp.arange(x.shape[0]), xp.arange(x.shape[0], 0, -2)), sample((5,)))
    check(lambda xp, x: xp.arange(0, x.shape[0], 2, dtype="float32"), sample((5,)))
    check_error(ValueError, lambda xp: xp.arange(0, 5, 0), match="step")
    check_error(ValueError, lambda xp: xp.arange(0, np.inf), match="too long")


@pytest.mark.parametrize("count", [0, 1, 2, 7])
@pytest.mark.parametrize("endpoint", [True, False])
def test_linspace(count, endpoint):
    check(
        lambda xp, x: xp.linspace(-1, 2.5, x.shape[0], endpoint=endpoint),
        sample((count,)),
        dtype="float32",
    )
    check(lambda xp: xp.linspace(1j, 2, count, endpoint=endpoint, dtype="complex128"))


@pytest.mark.parametrize("indexing", ["xy", "ij"])
def test_meshgrid(indexing):
    check(
        lambda xp, *lines: xp.meshgrid(*lines, indexing=indexing),
        sample((2,)),
        sample((3,)),
        sample((4,)),
    )


@pytest.mark.parametrize("source", DTYPES[:-2])
def test_astype(source):
    check(
        lambda xp, x: tuple(xp.astype(x, target) for target in DTYPES),
        sample((9,), source, 0, 100),
        exact=True,
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_floats_saturate_in_integer_types(dtype):
    want = np.array([0, np.iinfo(dtype).max, np.iinfo(dtype).min], dtype)
    check(
        lambda xp, x: xp.astype(x, dtype), np.array([np.nan, np.inf, -1e30], "float32"), want=want
    )


def test_astype_does_not_drop_imaginary_parts():
    check_error(TypeError, lambda xp, x: xp.astype(x, "float32"), sample((2,), "complex64"))


def test_endless_arguments_are_refused_at_once():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="16 axes"):
        al.asarray(endless)
    with pytest.raises(ValueError, match="too many"):
        al.zeros(range(10**12))
    with pytest.raises(OverflowError):
        al.roll(al.ones(3), 10**30)


def test_sizes_are_checked():
    check_error(ValueError, lambda xp: xp.zeros((2, -1)), match="negative")
    check_error(ValueError, lambda xp: xp.zeros((2**40, 2**40)), match="too large")
    check_error(ValueError, lambda xp: xp.zeros((1,) * 17), match="16")
    check_error(TypeError, lambda xp: xp.zeros(2.0), match="shape")
    with pytest.raises(MemoryError):
        al.zeros(2**58)
