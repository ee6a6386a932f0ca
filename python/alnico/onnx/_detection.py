"""Sampling images at given points, regions of interest, and choosing among boxes."""

import functools
import math
from collections.abc import Sequence

import alnico as al
from alnico import Tensor
from alnico._core import apply, size_max

from ._reduction import extreme
from ._registry import operator, require
from ._shape import iota, reshape
from ._values import Dim, Sizes, cast, to_sizes, widen


@operator("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: int = 0,
    mode: str = "linear",
    padding_mode: str = "zeros",
) -> Tensor:
    return cast(al.nn.grid_sample(x, grid, mode, padding_mode, bool(align_corners)), x.dtype)


@operator("AffineGrid", folding="if_small")
def affine_grid(theta: Tensor, size: Sizes, *, align_corners: int = 0) -> Tensor:
    def ramp(count: Dim) -> Tensor:
        steps = cast(iota(count), widen(theta).dtype) * 2
        return steps / size_max(count - 1, 1) - 1 if align_corners else (steps + 1) / count - 1

    axes = al.meshgrid(*map(ramp, size[2:]), indexing="ij")
    points = al.stack([*reversed(axes), al.ones_like(axes[0])], axis=-1)
    grid = reshape(points, math.prod(size[2:]), len(axes) + 1) @ widen(theta).mT
    return cast(reshape(grid, theta.shape[0], *size[2:], len(axes)), theta.dtype)


@operator("NonMaxSuppression", folding="never")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    limit: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    numbers = [0 if x is None else reshape(x) for x in (limit, iou_threshold)]
    numbers += [] if score_threshold is None else [reshape(score_threshold)]
    box_format = "cxcywh" if center_point_box else "yxyx"
    return apply("select_boxes", boxes, scores, *numbers, box_format=box_format)


def _corners(pixels: Tensor, image: Tensor, y: Tensor, x: Tensor) -> list[Tensor]:
    """The four terms of a bilinear sample of channels-last pixels, which are 0 outside."""

    def taps(position: Tensor, size: Dim) -> list[tuple[Tensor, Tensor]]:
        low = al.floor(position)
        return [
            (cast(al.clip(at, 0, size - 1), al.int64), al.where((at >= 0) & (at < size), share, 0))
            for at, share in ((low, 1 - (position - low)), (low + 1, position - low))
        ]

    images, height, width, channels = pixels.shape
    rows = reshape(pixels, images * height * width, channels)
    return [
        rows[(image * height + row) * width + column] * (down * across)[..., None]
        for row, down in taps(y, height)
        for column, across in taps(x, width)
    ]


@operator("RoiAlign", since=16, folding="never")
def roi_align(
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Tensor:
    require("mode", mode, ("avg", "max"))
    require(
        "coordinate_transformation_mode",
        coordinate_transformation_mode,
        ("half_pixel", "output_half_pixel"),
    )
    is_centered = coordinate_transformation_mode == "half_pixel"
    edges = widen(rois) * spatial_scale - (0.5 if is_centered else 0)

    def samples(side: int, bins: int) -> Tensor:
        """Positions (regions, bins, samples), with NaN where a region has fewer than another."""
        start, stop = edges[:, side, None, None], edges[:, side + 2, None, None]
        pitch = (stop - start if is_centered else al.maximum(stop - start, 1)) / bins
        counts = al.full_like(pitch, sampling_ratio) if sampling_ratio > 0 else al.ceil(pitch)
        most: Dim = sampling_ratio
        if sampling_ratio <= 0:
            (most,) = to_sizes(al.maximum(extreme("max", counts, range(3), False), 1))
        at = start + iota(bins)[:, None] * pitch + (iota(most) + 0.5) * pitch / counts
        return al.where(iota(most) < counts, at, math.nan)

    rows, columns = samples(1, output_height), samples(0, output_width)
    return apply("roi_sample", x, images, rows, columns, reduce=mode)


operator("RoiAlign", folding="never")(
    functools.partial(roi_align, coordinate_transformation_mode="output_half_pixel")
)


@operator("MaxRoiPool", folding="never")
def max_roi_pool(
    x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    edges = al.round_half_away(widen(rois[:, 1:]) * spatial_scale)

    def bounds(side: int, bins: int) -> Tensor:
        """Each bin's first pixel and the one after its last, as (regions, bins, 2)."""
        start, stop = edges[:, side, None], edges[:, side + 2, None]
        pitch, index = al.maximum(stop - start + 1, 1) / bins, iota(bins)
        ends = al.floor(index * pitch) + start, al.ceil((index + 1) * pitch) + start
        return cast(al.stack(ends, axis=-1), al.int64)

    height, width = pooled_shape
    return apply("roi_max_pool", x, cast(rois[:, 0], al.int64), bounds(1, height), bounds(0, width))


@operator("DeformConv", folding="never")
def deformable_conv(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    dilations: Sequence[int] = (1, 1),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    offset_group: int = 1,
    pads: Sequence[int] = (0, 0, 0, 0),
    strides: Sequence[int] = (1, 1),
) -> Tensor:
    require("the input's rank", x.ndim, (4,))
    (batch, channels, *sizes), kernel, positions = x.shape, weight.shape[2:], offset.shape[2:]
    images = batch * offset_group
    pixels = al.moveaxis(reshape(widen(x), images, channels // offset_group, *sizes), 1, -1)
    shifts = reshape(widen(offset), images, *kernel, 2, *positions)
    down, across = (
        iota(kernel[i])[:, None] * dilations[i] + iota(positions[i]) * strides[i] - pads[i]
        for i in (0, 1)
    )
    points = shifts[:, :, :, 0] + down[:, None, :, None], shifts[:, :, :, 1] + across[:, None]
    samples = functools.reduce(
        al.add, _corners(pixels, reshape(iota(images), images, 1, 1, 1, 1), *points)
    )
    if mask is not None:
        samples = samples * reshape(mask, images, *kernel, *positions, 1)
    depth = math.prod(weight.shape[1:])
    columns = reshape(al.moveaxis(samples, -1, 1), batch, group, depth, math.prod(positions))
    y = reshape(reshape(weight, group, -1, depth) @ columns, batch, weight.shape[0], *positions)
    return cast(y if bias is None else y + bias[:, None, None], x.dtype)
