"""Sampled functions: interpolation, integration, polynomials and convolution."""

from typing import Any, Literal

from alnico._core import Tensor, apply, size_max, size_min
from alnico._tensor.inspection import result_type
from alnico._typing import TensorLike

from .blocks import pad
from .creation import arange, asarray, zeros_like
from .elementwise import clip, conj, isnan, where
from .manipulation import diff, flip, moveaxis, unfold
from .sorting import searchsorted

_Mode = Literal["full", "same", "valid"]


def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    /,
    left: TensorLike | None = None,
    right: TensorLike | None = None,
) -> Tensor:
    """The piecewise linear function through the points (`xp`, `fp`), at `x`.

    `xp` must rise. Outside it the result is `left` or `right`, by default the nearest of `fp`.
    """
    knots, values = _vector("interp", xp), _vector("interp", fp)
    dtype = result_type(asarray(x) if isinstance(x, list | tuple) else x, knots, "float32")
    at, knots = asarray(x, dtype), asarray(knots, dtype)
    values = apply("expect_shape", asarray(values, result_type(values, dtype)), shape=knots.shape)

    # Beyond the ends both neighbours are one point, and nothing is divided by their distance.
    following = searchsorted(knots, at, "right")
    below, above = (clip(i, 0, knots.shape[0] - 1) for i in (following - 1, following))
    is_flat = below == above
    share = where(is_flat, 0, at - knots[below]) / where(is_flat, 1, knots[above] - knots[below])
    y = values[below] + share * where(is_flat, 0, values[above] - values[below])
    if left is not None:
        y = where(at < knots[0], left, y)
    if right is not None:
        y = where(at > knots[-1], right, y)
    return where(isnan(at), at, y)


def trapezoid(
    y: TensorLike, /, x: TensorLike | None = None, dx: TensorLike = 1.0, axis: int = -1
) -> Tensor:
    """The integral along an axis by the trapezoidal rule, for samples at `x` or `dx` apart."""
    heights, widths = moveaxis(y, axis, -1), dx
    if x is not None:
        points = asarray(x)
        widths = diff(points if points.ndim == 1 else moveaxis(points, axis, -1))
    return ((heights[..., 1:] * 0.5 + heights[..., :-1] * 0.5) * widths).sum(-1)


def polyval(p: TensorLike, x: TensorLike, /) -> Tensor:
    """The polynomial with the coefficients `p`, from the highest power down, at `x`."""
    y = zeros_like(x)
    for coefficient in asarray(p):
        y = y * x + coefficient
    return y


def vander(x: TensorLike, /, N: int | None = None, increasing: bool = False) -> Tensor:
    """The first `N` powers of each element as a row, by default the highest first."""
    x = apply("widen", _vector("vander", x))
    powers = x[:, None] ** arange(x.shape[0] if N is None else N, dtype=x.dtype)
    return powers if increasing else flip(powers, 1)


def convolve(a: TensorLike, v: TensorLike, /, mode: _Mode = "full") -> Tensor:
    """The convolution of two vectors: wherever they overlap ("full"), the middle of that with the
    length of the longer ("same"), or only where one covers the other ("valid")."""
    signal, kernel = _vector("convolve", a), _vector("convolve", v)
    n, m = signal.shape[0], kernel.shape[0]
    if isinstance(n - m, int) and n < m:
        return convolve(kernel, signal, mode)
    shorter, longer = size_min(n, m), size_max(n, m)
    spans: dict[str, Any] = {
        "full": (0, n + m - 1),
        "same": ((shorter - 1) // 2, longer),
        "valid": (shorter - 1, longer - shorter + 1),
    }
    if mode not in spans:
        raise ValueError(f"convolve: expected 'full', 'same' or 'valid' for 'mode', got {mode!r}")
    start, count = spans[mode]
    signal = asarray(signal, result_type(signal, kernel))
    windows = unfold(pad(signal, [(m - 1, m - 1)]), 0, m, 1)[start : start + count]
    return windows @ apply("copy", flip(kernel))


def correlate(a: TensorLike, v: TensorLike, /, mode: _Mode = "valid") -> Tensor:
    """The sums of `a[i + k] * conj(v[i])` for each shift k, with the modes of `convolve`."""
    signal, kernel = _vector("correlate", a), _vector("correlate", v)
    # NumPy takes the middle from the other end if the second vector is the longer.
    if mode == "same" and signal.shape[0] < kernel.shape[0]:
        return flip(conj(correlate(kernel, signal, mode)))
    return convolve(signal, flip(conj(kernel)), mode)


def _vector(function: str, x: TensorLike) -> Tensor:
    x = asarray(x)
    if x.ndim != 1 or x.size == 0:
        raise ValueError(f"{function}: expected a vector that is not empty, got shape {x.shape}")
    return x
