"""Fourier transforms and filter banks."""

import math

import alnico as al
from alnico import Tensor

from ._reader import read_dtype
from ._registry import operator
from ._shape import iota, normalize_axis
from ._values import Count, Int, cast, widen


@operator("DFT", since=20)
def dft(
    x: Tensor, length: Count | None = None, axis: Int = -2, *, inverse: int = 0, onesided: int = 0
) -> Tensor:
    axis, parts = normalize_axis(axis, x.ndim), widen(x)
    if x.shape[-1] not in (1, 2):
        raise ValueError(f"expected a last axis of size 1 or 2, got shape {x.shape}")
    if x.shape[-1] == 1 and onesided and not inverse:
        y = al.fft.rfft(parts[..., 0], n=length, axis=axis)
    else:
        signal = al.complex(parts[..., 0], parts[..., 1] if x.shape[-1] == 2 else 0.0)
        if inverse and onesided:
            return cast(al.fft.irfft(signal, n=length, axis=axis)[..., None], x.dtype)
        y = (al.fft.ifft if inverse else al.fft.fft)(signal, n=length, axis=axis)
        if onesided:
            y = y[(slice(None),) * axis + (slice(y.shape[axis] // 2 + 1),)]
    return cast(al.stack([al.real(y), al.imag(y)], axis=-1), x.dtype)


@operator("DFT")
def dft_of_first_axis(
    x: Tensor, length: Count | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Tensor:
    return dft(x, length, axis, inverse=inverse, onesided=onesided)


@operator("STFT")
def stft(
    x: Tensor,
    step: Count,
    window: Tensor | None = None,
    length: Count | None = None,
    *,
    onesided: int = 1,
) -> Tensor:
    if x.ndim == 2:  # PyTorch leaves the last axis out.
        x = x[..., None]
    if length is None:
        length = x.shape[1] if window is None else window.shape[0]
    frames = x[:, iota((x.shape[1] - length) // step + 1)[:, None] * step + iota(length)]
    return dft(frames if window is None else frames * window[:, None], onesided=onesided)


@operator("MelWeightMatrix", folding="if_small")
def mel_weights(
    bands: Count,
    length: Count,
    rate: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    output_datatype: int = 1,
) -> Tensor:
    first, last = (al.log1p(cast(edge, al.float64) / 700) for edge in (low, high))
    hertz = 700 * al.expm1(iota(bands + 2) * ((last - first) / (bands + 2)) + first)
    edges = hertz * (length + 1) // rate
    left, middle, right = edges[:-2], edges[1:-1], edges[2:]
    bins = iota(length // 2 + 1)[:, None]
    slopes = al.where(
        bins < middle, (bins - left) / (middle - left), (right - bins) / (right - middle)
    )
    weights = al.where(bins == middle, 1, al.clip(slopes, 0, math.inf))
    return cast(weights, read_dtype(output_datatype))
