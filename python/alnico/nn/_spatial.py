"""Resampling and rearranging the pixels of x (batch, channels, ...)."""

import math
from collections.abc import Sequence

from alnico._core import Tensor, apply, as_tensor
from alnico._ops.blocks import depth_to_space, space_to_depth
from alnico._ops.creation import asarray
from alnico._typing import ShapeLike, TensorLike


def interpolate(
    x: TensorLike,
    /,
    size: ShapeLike | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
) -> Tensor:
    """`al.image.resize` of the axes after the channels, to `size` or by `scale_factor`.

    As in PyTorch, "nearest" rounds down from the first pixel and "nearest-exact" is centred. An
    unknown size takes only a whole factor.
    """
    x, scales = as_tensor(x), []
    old = x.shape[2:]
    if (size is None) == (scale_factor is None):
        raise ValueError("interpolate: expected either 'size' or 'scale_factor'")
    if scale_factor is not None:
        factors = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * len(old)
        if len(factors) != len(old) or not all(0 < factor < math.inf for factor in factors):
            raise ValueError(f"interpolate: expected {len(old)} positive factors, got {factors}")
        size = [
            n * int(factor) if factor == int(factor) else math.floor(int(n) * factor)
            for n, factor in zip(old, factors, strict=True)
        ]
        # The sizes say all there is to say of whole factors, and such a resize is quicker.
        if any(factor != int(factor) for factor in factors):
            scales = [asarray(list(factors), dtype="float64")]
    return apply(
        "resize",
        x,
        *scales,
        sizes=size,
        axes=range(2, x.ndim),
        mode=mode.removesuffix("-exact"),
        rounding="floor" if mode == "nearest" else "half_up",
        alignment="corners" if align_corners else "origin" if mode == "nearest" else "edges",
    )


def grid_sample(
    x: TensorLike,
    /,
    grid: TensorLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    layout: str | None = None,
    normalized: bool = True,
    relative: bool = False,
    rounding: str = "half_even",
    fill: TensorLike = 0,
) -> Tensor:
    """Reads x at the points of `grid` (batch, height, width, 2), or likewise in 1 or 3 dimensions.

    A point is (x, y), from -1 to 1 across the image if `normalized`, and else in pixels. Those
    ranges start at the outer edge of the first pixel, or with `align_corners` at its centre. A
    `relative` point is added to the position that `al.image.resize` would read.

    `mode` and `rounding` are as there. `padding_mode` is "zeros" or "constant", which read `fill`;
    "border" or "edge"; "reflect" or "symmetric", as in `al.pad`; or "reflection", which is the
    first of those with `align_corners` and else the second.
    """
    return apply(
        "grid_sample",
        x,
        grid,
        fill,
        mode=mode,
        padding_mode=padding_mode,
        align_corners=align_corners,
        layout=layout,
        normalized=normalized,
        relative=relative,
        rounding=rounding,
    )


def pixel_shuffle(x: TensorLike, /, upscale_factor: int) -> Tensor:
    """Turns shape (..., C * r * r, H, W) into (..., C, H * r, W * r)."""
    return depth_to_space(x, upscale_factor, pixel_shuffle=True)


def pixel_unshuffle(x: TensorLike, /, downscale_factor: int) -> Tensor:
    """The inverse of `pixel_shuffle`."""
    return space_to_depth(x, downscale_factor, pixel_shuffle=True)
