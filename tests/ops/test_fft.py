"""The fft extension."""

import numpy as np
import pytest

import alnico as al
from harness import check, check_error, sample

NORMS = ["backward", "ortho", "forward"]


def check_transform(name, shape, wide, **options):
    dtype = ["float32", "float64"] if name.startswith(("r", "ih")) else ["complex64", "complex128"]
    x = sample(shape, dtype[wide], -1, 1)
    check(lambda xp, x: getattr(xp.fft, name)(x, **options), x, tolerance=64)


@pytest.mark.parametrize(
    "length", [*range(1, 40), 49, 74, 121, 360, 961, 1009, 4096, 30030, 1_000_003]
)
def test_any_length(length):
    x = sample((length,), "complex128", -1, 1)
    for name in "fft", "ifft":
        actual, expected = (getattr(xp.fft, name)(x, norm="ortho") for xp in (al, np))
        np.testing.assert_allclose(actual.numpy(), expected, rtol=0, atol=2e-14)


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize("norm", NORMS)
def test_along_one_axis(name, norm):
    for index, n in enumerate([None, 1, 2, 5, 8, 21]):
        check_transform(name, (7, 3, 6), index % 2, n=n, axis=index % 3 - 1, norm=norm)
    check_transform(name, (0, 4), False, norm=norm)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
@pytest.mark.parametrize("norm", NORMS)
def test_along_several_axes(name, norm):
    check_transform(name, (3, 4, 5), True, norm=norm)
    check_transform(name, (3, 4, 5), False, axes=(2, 0), norm=norm)
    check_transform(name, (3, 4, 5), True, s=(-1, 7), axes=(-1, 1), norm=norm)
    check_transform(name, (3, 4, 5), True, s=(2, 4), axes=(0, 2), norm=norm)


def test_sizes_without_axes_apply_to_the_last_ones():
    x = sample((3, 4, 5), "complex128")
    check(lambda xp, x: xp.fft.fftn(x, s=(2, 6)), x, want=np.fft.fft2(x, (2, 6)), tolerance=64)


def test_minus_one_uses_the_whole_half_spectrum():
    x = sample((3, 5), "complex128")
    check(lambda xp, x: xp.fft.irfftn(x, s=(-1, -1), axes=(0, 1)), x, want=np.fft.irfft2(x))


def test_other_types_are_promoted():
    for dtype, result in (
        ("int32", "complex64"),
        ("float16", "complex64"),
        ("float64", "complex128"),
    ):
        check(lambda xp, x: xp.fft.fft(x), sample((6,), dtype), dtype=result, tolerance=16)


@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
def test_frequencies(name):
    for length in 1, 6, 7:
        x = np.ones(length)
        check(lambda xp, x: getattr(xp.fft, name)(x.shape[0], d=0.3), x, dtype="float32")
    assert getattr(al.fft, name)(4, dtype=al.float64).dtype == al.float64


@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
@pytest.mark.parametrize("axes", [None, 0, (-1, 1)])
def test_shifts(name, axes):
    check(lambda xp, x: getattr(xp.fft, name)(x, axes=axes), sample((3, 4, 5)))


@pytest.mark.parametrize(
    ("error", "match", "case"),
    [
        (ValueError, "at least 1 point", lambda xp, x: xp.fft.fft(x, n=0)),
        (ValueError, "at least 1 point", lambda xp, x: xp.fft.fft(x[:, :0])),
        (ValueError, "'norm'", lambda xp, x: xp.fft.fft(x, norm="unit")),
        (ValueError, "do not match", lambda xp, x: xp.fft.fftn(x, s=(2,), axes=(0, 1))),
        (ValueError, "twice", lambda xp, x: xp.fft.fftn(x, axes=(0, 0))),
        (IndexError, "axis 2", lambda xp, x: xp.fft.ifft(x, axis=2)),
        (TypeError, "complex64", lambda xp, x: xp.fft.rfft(x * 1j)),
    ],
)
def test_errors(error, match, case):
    check_error(error, case, sample((2, 3)), match=match)
