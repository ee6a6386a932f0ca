"""Discrete Fourier transforms of any length: the Array API's `fft` extension.

`n`, or `s` for several axes, is the length to which the signal is cut or padded with zeros. `norm`
names the direction that is divided by that length; "ortho" divides both by its square root.
"""

from collections.abc import Sequence
from typing import Literal

from ._core import Tensor, apply, as_tensor
from ._ops.creation import arange, astype
from ._tensor.dtypes import float32, float64
from ._typing import Axes, DTypeLike, SizeLike, TensorLike

__all__ = [
    "fft",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "hfftn",
    "ifft",
    "ifftn",
    "ifftshift",
    "ihfft",
    "ihfftn",
    "irfft",
    "irfftn",
    "rfft",
    "rfftfreq",
    "rfftn",
]

_Norm = Literal["backward", "ortho", "forward"]


def fft(
    x: TensorLike, /, n: SizeLike | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """The transform along one axis."""
    return apply("fft", x, sizes=n, axes=axis, norm=norm)


def ifft(
    x: TensorLike, /, n: SizeLike | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """The inverse of `fft`."""
    return apply("fft", x, sizes=n, axes=axis, norm=norm, inverse=True)


def fftn(
    x: TensorLike,
    /,
    s: Sequence[SizeLike] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> Tensor:
    """The transform along several axes, by default all."""
    return apply("fft", x, sizes=s, axes=axes, norm=norm)


def ifftn(
    x: TensorLike,
    /,
    s: Sequence[SizeLike] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> Tensor:
    """The inverse of `fftn`."""
    return apply("fft", x, sizes=s, axes=axes, norm=norm, inverse=True)


def rfft(
    x: TensorLike, /, n: SizeLike | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """The non-negative frequencies of a real signal."""
    return apply("real_to_hermitian_fft", x, sizes=n, axes=axis, norm=norm)


def irfft(
    x: TensorLike, /, n: SizeLike | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """The inverse of `rfft`. `n` is the length of the result, which by default is even."""
    return apply("hermitian_to_real_fft", x, sizes=n, axes=axis, norm=norm, inverse=True)


def rfftn(
    x: TensorLike,
    /,
    s: Sequence[SizeLike] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> Tensor:
    """`fftn` of a real signal, with only the non-negative frequencies of the last of the axes."""
    return apply("real_to_hermitian_fft", x, sizes=s, axes=axes, norm=norm)


def irfftn(
    x: TensorLike,
    /,
    s: Sequence[SizeLike] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> Tensor:
    """The inverse of `rfftn`. `s` is the shape of the result along the axes."""
    return apply("hermitian_to_real_fft", x, sizes=s, axes=axes, norm=norm, inverse=True)


def hfft(
    x: TensorLike, /, n: SizeLike | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """The real transform of a signal with Hermitian symmetry, given its first half."""
    return apply("hermitian_to_real_fft", x, sizes=n, axes=axis, norm=norm)


def ihfft(
    x: TensorLike, /, n: SizeLike | None = None, axis: int = -1, norm: _Norm = "backward"
) -> Tensor:
    """The inverse of `hfft`."""
    return apply("real_to_hermitian_fft", x, sizes=n, axes=axis, norm=norm, inverse=True)


def hfftn(
    x: TensorLike,
    /,
    s: Sequence[SizeLike] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> Tensor:
    """`hfft` along several axes, of which the last is the halved one."""
    return apply("hermitian_to_real_fft", x, sizes=s, axes=axes, norm=norm)


def ihfftn(
    x: TensorLike,
    /,
    s: Sequence[SizeLike] | None = None,
    axes: Sequence[int] | None = None,
    norm: _Norm = "backward",
) -> Tensor:
    """The inverse of `hfftn`."""
    return apply("real_to_hermitian_fft", x, sizes=s, axes=axes, norm=norm, inverse=True)


def fftfreq(
    n: SizeLike, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each result of `fft`, for `n` samples that lie `d` apart."""
    return _frequencies((arange(n, device=device) + n // 2) % n - n // 2, n, d, dtype)


def rfftfreq(
    n: SizeLike, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each result of `rfft`, for `n` samples that lie `d` apart."""
    return _frequencies(arange(n // 2 + 1, device=device), n, d, dtype)


def fftshift(x: TensorLike, /, axes: Axes | None = None) -> Tensor:
    """Moves the zero frequency to the centre of some axes, by default all."""
    return _shift(as_tensor(x), axes, 1)


def ifftshift(x: TensorLike, /, axes: Axes | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shift(as_tensor(x), axes, -1)


def _frequencies(cycles: Tensor, n: SizeLike, d: float, dtype: DTypeLike | None) -> Tensor:
    if isinstance(n, int) and n < 1:
        raise ValueError(f"expected at least 1 sample for 'n', got {n}")
    return astype(astype(cycles, float64) / n / d, float32 if dtype is None else dtype)


def _shift(x: Tensor, axes: Axes | None, sign: int) -> Tensor:
    if not isinstance(axes, Sequence):
        axes = range(x.ndim) if axes is None else [axes]
    return apply("roll", x, shifts=[sign * (x.shape[axis] // 2) for axis in axes], axes=axes)
