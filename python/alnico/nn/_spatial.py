"""Resampling and rearranging the pixels of x (batch, channels, ...)."""

from .._blocks import depth_to_space, space_to_depth
from .._core import Tensor, apply
from .._typing import TensorLike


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
