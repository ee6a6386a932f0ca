"""The CPU's special methods for particular types, layouts and sizes give what the plain ones do."""

import itertools
import threading

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import alnico as al

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def whole_range(dtype, *shape):
    """Integers of every size, and the type's two ends."""
    rng, limits = np.random.default_rng(shape), np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    x >>= rng.integers(0, limits.bits, shape).astype(dtype)
    x.flat[:2] = limits.min, limits.max
    return x


def normal(*shape, dtype=np.float32):
    parts = np.random.default_rng(shape).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_by_one_number(dtype):
    x = whole_range(dtype, 700)
    for divisor in [*np.arange(9, dtype=dtype), *whole_range(dtype, 60)]:
        with np.errstate(all="ignore"):
            for name in "floor_divide", "remainder", "bitwise_left_shift", "bitwise_right_shift":
                assert_array_equal(
                    getattr(al, name)(x, divisor), getattr(np, name)(x, divisor), strict=True
                )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_divide_down_exactly(dtype):
    rng = np.random.default_rng(0)
    b = np.ldexp(normal(3000, dtype=dtype), rng.integers(-30, 30, 3000))
    # Quotients at, just above and just below an integer.
    a = b * rng.integers(-1000, 1000, 3000).astype(dtype)
    for x in a, np.nextafter(a, np.inf), np.nextafter(a, -np.inf), normal(3000, dtype=dtype):
        assert al.remainder(x, b).numpy().tobytes() == np.remainder(x, b).tobytes()
        is_small = abs(x / b) < 1e6
        assert_array_equal(al.floor_divide(x, b).numpy()[is_small], (x // b)[is_small])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_every_byte_by_every_byte(dtype):
    x = np.arange(256).astype(dtype)
    for divisor in x[x > 0]:
        assert_array_equal(al.floor_divide(x, divisor), x // divisor, strict=True)
    for count in x[:8]:
        assert_array_equal(al.bitwise_left_shift(x, count), x << count, strict=True)
        assert_array_equal(al.bitwise_right_shift(x, count), x >> count, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_to_int64_in_and_out_of_range(dtype):
    x = np.ldexp(normal(3000, dtype=dtype), np.arange(3000) % 60)
    x[[700, 1400, 2100, 2800]] = 2.0**63, -(2.0**63), np.nextafter(dtype(2**63), 0), -1e30
    want = [min(max(int(value), -(2**63)), 2**63 - 1) for value in x]
    assert al.astype(x, al.int64).tolist() == want


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_half_types_without_widening(dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    for y in x[::-1], np.roll(x, 1), np.roll(x, 20_001):
        for name in "maximum", "minimum":
            with np.errstate(invalid="ignore"):
                wanted = getattr(np, name)(np.float32(x), np.float32(y))
            assert_array_equal(al.astype(getattr(al, name)(x, y), al.float32), wanted)
    assert_array_equal(al.astype(al.negative(al.abs(x)), al.float32), -abs(np.float32(x)))


def test_complex_arithmetic_keeps_its_range():
    a = np.array(
        [3e30 + 4e30j, 3e-30 + 4e-30j, complex(np.inf, np.nan), 1 + 2j] * 100, np.complex64
    )
    assert_allclose(al.abs(a), np.abs(a), rtol=1e-7)
    assert_allclose(al.divide(a[:2], a[:2] * 2j), [-0.5j, -0.5j], rtol=1e-7)
    x = al.array(a)
    x *= al.asarray(np.full(400, 1 + 1j, np.complex64))  # In place, with an infinity among them.
    assert_allclose(x[3::4], -1 + 3j)
    assert al.all(al.isinf(x[2::4]))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16", "int64", "float32", "float64"])
@pytest.mark.parametrize("shape", [(700, 3), (3, 700), (5, 9, 40), (4, 600, 2), (2, 3, 1100)])
def test_positions_of_extremes_along_every_axis(dtype, shape):
    x = (normal(*shape) * 3).astype(int).clip(0).astype(dtype)  # With many ties.
    if x.dtype.kind == "f":
        x.flat[5::211] = np.nan
    for view, axis in itertools.product([x, x.T], [None, *range(x.ndim)]):
        assert_array_equal(al.argmax(view, axis), np.argmax(view, axis), strict=True)
        assert_array_equal(al.argmin(view, axis), np.argmin(view, axis), strict=True)


def test_a_single_flag_decides():
    for position in 0, 299, 599:
        flags = np.zeros((3, 2, 300), bool)
        flags[1].flat[position] = True
        for axis in None, 2, (1, 2):
            assert_array_equal(al.any(flags, axis), flags.any(axis))
            assert_array_equal(al.all(~flags, axis), (~flags).all(axis))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64", "complex128"])
def test_copies_between_layouts(dtype):
    for channels in 1, 2, 3, 4, 5, 37:
        image = np.arange(19 * 83 * channels).reshape(19, 83, channels).astype(dtype)
        planes = np.ascontiguousarray(image.transpose(2, 0, 1))
        views = [image.transpose(2, 0, 1), planes.transpose(1, 2, 0), image.transpose(1, 0, 2)]
        views += [image[:, ::-1], image[..., ::-1], planes[..., ::2], image[..., :1].T]
        for view in [*views, np.broadcast_to(image[..., :1], image.shape)]:
            assert_array_equal(al.copy(view), view)
            assert_array_equal(al.add(view, np.ascontiguousarray(view)), view + view)


PRODUCTS = [
    ((50, 3, 3), (50, 3, 3)),
    ((7, 1, 4, 4), (5, 4, 1)),
    ((70, 1100), (1100,)),
    ((3, 70, 90), (90,)),
    ((300, 90), (90, 2)),
    ((300, 90), (90, 4)),
    ((1100,), (1100, 70)),
    ((2, 2, 40), (2, 40, 1100)),
    ((3, 20), (4, 20, 30)),
    ((40, 0), (0, 2)),
]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64", "complex128"])
@pytest.mark.parametrize(("left", "right"), PRODUCTS)
def test_products_of_odd_shapes(dtype, left, right):
    a, b = normal(*left, dtype=dtype), normal(*right, dtype=dtype)
    wanted = a.astype(complex) @ b.astype(complex)
    tolerance = (1 if dtype == "float16" else 8) * np.finfo(dtype).eps * abs(wanted).max()
    for x, y in itertools.product([a, np.asfortranarray(a)], [b, np.asfortranarray(b)]):
        assert_allclose(al.matmul(x, y), wanted, rtol=0, atol=tolerance)


@pytest.mark.parametrize("length", [1, 2, 3, 4, 6, 14, 62, 74, 97, 400, 5000])
def test_transforms_of_many_lines(length):
    x = normal(7, length, dtype=np.float64)
    half = normal(7, length // 2 + 1, dtype=np.complex128)
    for name, signal in [
        ("fft", x + 1j * x[::-1]),
        ("rfft", x),
        ("ihfft", x),
        ("irfft", half),
        ("hfft", half),
    ]:
        wanted = getattr(np.fft, name)(signal, length)
        tolerance = 1e-14 * abs(wanted).max()
        assert_allclose(getattr(al.fft, name)(signal, n=length), wanted, atol=tolerance)
        assert_allclose(getattr(al.fft, name)(signal.T, n=length, axis=0), wanted.T, atol=tolerance)


def test_a_nan_stays_in_its_own_line():
    x = normal(6, 74)
    x[2, 5] = np.nan
    assert_array_equal(np.isnan(al.fft.rfft(x).numpy()).any(1), np.arange(6) == 2)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float32"])
def test_sorting_few_distinct_values(dtype):
    x = np.random.default_rng(0).integers(0, 50, 20_000).astype(dtype)
    assert_array_equal(al.sort(x), np.sort(x))
    assert_array_equal(al.sort(x, descending=True), np.sort(x)[::-1])
    assert_array_equal(al.unique_counts(x), np.unique_counts(x))


def test_plain_keys_give_numpys_views():
    x = np.arange(20).reshape(4, 5)
    bounds = None, -(2**70), -7, -2, 0, 3, 9, 2**70
    for row, start, stop in itertools.product([-4, 3, slice(1, None)], bounds, bounds):
        assert_array_equal(al.asarray(x)[row, start:stop], x[row, start:stop], strict=True)


STATE = al.random.state(1)
COMPOSITES = {
    "half": lambda x: al.exp(al.astype(x, al.float16)),
    "half sum": lambda x: al.sum(x.astype(ml_dtypes.bfloat16), axis=0),
    "clip": lambda x: al.clip(x, -0.5, 1),
    "var": lambda x: al.var(x, axis=1),
    "integer sum": lambda x: al.sum((x * 100).astype(np.int16)),
    "nansum": al.nansum,
    "log_softmax": al.nn.log_softmax,
    "logsumexp": al.logsumexp,
    "tril": lambda x: al.tril(x, 2),
    "linspace": lambda x: al.linspace(0.1, 7, x.size),
    "normal": lambda x: al.random.normal(size=x.shape, state=STATE)[0],
}


@pytest.mark.parametrize("function", COMPOSITES.values(), ids=COMPOSITES)
def test_frequent_calls_keep_their_bits(function):
    """The first calls run part by part, and later ones as a program."""
    x = normal(3, 4099)
    results = [function(x) for _ in range(20)]
    assert len({al.astype(y, al.float64).numpy().tobytes() for y in results}) == 1
    assert not np.shares_memory(al.bitcast(al.ravel(results[-1]), al.uint8), x)
    results[-1][...] = 0
    assert al.array_equal(results[-2], function(x))


def test_frequent_calls_tell_their_numbers_apart():
    x = normal(9)
    for bound in [0.0, -0.0, 1, 1.5, True] * 20:
        assert_array_equal(al.clip(x, bound, 2), np.clip(x, bound, 2))
    for _ in range(40):
        with pytest.raises(ValueError, match="must not be zero"):
            al.arange(0, 5, 0)


def test_threads_share_fused_calls():
    x, results = normal(70_001), []
    threads = [
        threading.Thread(target=lambda: results.append(al.clip(x, 0, 0.25))) for _ in range(6)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_array_equal(results, [x.clip(0, 0.25)] * 6)
