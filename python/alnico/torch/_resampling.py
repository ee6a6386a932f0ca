"""Resizing images, and reading them at given points."""

import functools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import alnico as al
from alnico import Tensor, nn
from alnico._core import apply
from alnico._ops.sizes import Dim

from ._registry import rule
from ._values import cast, wide_type

Scales = Sequence[float | None]

# By ATen's numbers.
_GRID_MODES = ("bilinear", "nearest", "bicubic")
_GRID_PADDINGS = ("zeros", "border", "reflection")
_LARGEST_DENOMINATOR = 1 << 20


def _nearest(mode: str, x: Tensor, sizes: Sequence[Dim], scales: Scales) -> Tensor:
    # A float32 ratio is exact for these, so each pixel is just repeated.
    if all(
        scale and scale in (1, 2, 4, 8) and size == old * int(scale)
        for old, size, scale in zip(x.shape[2:], sizes, scales, strict=True)
    ):
        return nn.interpolate(x, sizes)
    for axis, (size, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        old = x.shape[axis]
        # PyTorch's rounding of a float32 ratio decides where a pixel on a boundary goes.
        ratio = (
            cast(1 / scale, al.float32) if scale else cast(old, al.float32) / cast(size, al.float32)
        )
        places = al.arange(size, dtype=al.float32) + (0.5 if mode == "nearest-exact" else 0)
        x = al.take(x, al.minimum(cast(places * ratio, al.int64), old - 1), axis=axis)
    return x


def _smooth(mode: str, x: Tensor, sizes: Sequence[Dim], corners: bool, scales: Scales) -> Tensor:
    if corners or not any(scales):
        return nn.interpolate(x, sizes, mode=mode, align_corners=corners)
    for axis, (size, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        if mode == "cubic" or size != x.shape[axis]:
            given = [al.asarray([scale], dtype=al.float64)] if scale else []
            x = apply("resize", x, *given, sizes=[size], axes=[axis], mode=mode, alignment="edges")
    return x


def _antialiased(
    mode: str, x: Tensor, sizes: Sequence[Dim], corners: bool, scales: Scales
) -> Tensor:
    """Pillow's filters, as a matrix for each axis."""
    wide = wide_type(x.dtype)
    if not al.isdtype(wide, "real floating"):
        raise NotImplementedError("the image has integers")
    for axis, (size, scale) in enumerate(zip(sizes, scales, strict=True), 2):
        old = x.shape[axis]
        if corners:
            ratio = al.divide_no_nan(cast(old - 1, wide), cast(size - 1, wide))
        else:
            ratio = cast(1 / scale, wide) if scale else cast(old, wide) / cast(size, wide)
        centres = (al.arange(size, dtype=wide) + 0.5) * ratio
        t = abs(al.arange(old, dtype=wide)[:, None] + 0.5 - centres) / al.maximum(ratio, 1)
        if mode == "linear":
            weights = al.maximum(1 - t, 0)
        else:
            outer = al.where(t < 2, -0.5 * (((t - 5) * t + 8) * t - 4), 0)
            weights = al.where(t < 1, (1.5 * t - 2.5) * t * t + 1, outer)
        if size != old:
            weights = al.divide_no_nan(weights, al.sum(weights, axis=0))
            x = al.moveaxis(al.moveaxis(cast(x, wide), axis, -1) @ weights, -1, axis)
    return x


def _scaled(size: Dim, scale: float) -> Dim:
    if isinstance(size, int):
        return math.floor(size * scale)
    ratio = Fraction(scale).limit_denominator(_LARGEST_DENOMINATOR)
    return size * ratio.numerator // ratio.denominator


def _register(name: str, resize: Any, mode: str, option_count: int) -> None:
    """One overload has a scale for each axis, and the other sizes or else a list of scales."""
    resize = functools.partial(resize, mode)

    @rule(name)
    def by_sizes(x: Tensor, sizes: Sequence[Dim], *rest: Any) -> Tensor:
        return resize(x, sizes, *rest[:option_count], rest[option_count:])

    @rule(f"{name}.vec")
    def by_sizes_or_scales(x: Tensor, sizes: Sequence[Dim] | None, *rest: Any) -> Tensor:
        *options, scales = rest
        sizes = sizes or list(map(_scaled, x.shape[2:], scales))
        return resize(x, sizes, *options, scales or [None] * len(sizes))


for _rank, _linear in enumerate(("linear", "bilinear", "trilinear"), 1):
    _register(f"upsample_nearest{_rank}d", _nearest, "nearest", 0)
    _register(f"_upsample_nearest_exact{_rank}d", _nearest, "nearest-exact", 0)
    _register(f"upsample_{_linear}{_rank}d", _smooth, "linear", 1)
_register("upsample_bicubic2d", _smooth, "cubic", 1)
_register("_upsample_bilinear2d_aa", _antialiased, "linear", 1)
_register("_upsample_bicubic2d_aa", _antialiased, "cubic", 1)


@rule("grid_sampler_2d grid_sampler_3d")
def grid_sample(x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool) -> Tensor:
    return nn.grid_sample(x, grid, _GRID_MODES[mode], _GRID_PADDINGS[padding], corners)
