"""Resizing images, and choosing among boxes."""

from collections.abc import Sequence

from ._core import Tensor, apply
from ._ops.creation import asarray, ones_like
from ._tensor.dtypes import float64
from ._typing import Axes, ShapeLike, SupportsDLPack, TensorLike

__all__ = ["nms", "non_max_suppression", "resize"]


def resize(
    x: TensorLike,
    /,
    size: ShapeLike,
    mode: str = "bilinear",
    *,
    layout: str | None = None,
    axes: Axes | None = None,
    center: bool = True,
    align_corners: bool = False,
    rounding: str = "half_up",
    scale: SupportsDLPack | Sequence[float] | None = None,
    offset: SupportsDLPack | Sequence[float] | None = None,
) -> Tensor:
    """Resamples some axes to `size`: the last ones, or `axes`, or the spatial ones of `layout`.

    `mode` is "nearest", "linear" ("bilinear") or "cubic" ("bicubic"). The first rounds positions by
    "half_up", "half_down", "half_even", "half_odd", "floor" or "ceil".

    The outer edges of the two images coincide; or with `align_corners` the centres of their corner
    pixels; or without `center` only the centres of their first pixels. `scale` and `offset`, with
    a number for each axis, override that: pixel i of `x` then lies at `i * scale + offset`.
    """
    alignment = "corners" if align_corners else "edges" if center else "origin"
    mapping = [
        asarray(numbers, dtype=float64) if isinstance(numbers, Sequence) else numbers
        for numbers in (scale, offset)
        if numbers is not None
    ]
    if scale is None and offset is not None:
        mapping.insert(0, ones_like(mapping[0]))
    return apply(
        "resize",
        x,
        *mapping,
        sizes=size,
        axes=axes,
        layout=layout,
        mode=mode,
        rounding=rounding,
        alignment="origin" if mapping else alignment,
    )


def non_max_suppression(
    boxes: TensorLike,
    scores: TensorLike,
    /,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    classes: TensorLike | None = None,
    box_format: str = "xyxy",
) -> Tensor:
    """Which of `boxes` (..., B, 4) with `scores` (..., B) to keep, as a mask (..., B).

    In order of falling score, a box is dropped if its score is below `score_threshold`, or if its
    intersection over union with a kept box is above `iou_threshold`. Given `classes` (..., B), only
    boxes of one class affect each other. `box_format` is "xyxy" or "yxyx" for opposite corners, and
    "cxcywh" or "cycxhw" for a centre and a size.
    """
    return apply(
        "non_max_suppression",
        boxes,
        scores,
        0 if classes is None else classes,
        iou_threshold=iou_threshold,
        score_threshold=score_threshold,
        box_format=box_format,
    )


def nms(
    boxes: TensorLike,
    scores: TensorLike,
    /,
    iou_threshold: float,
    *,
    score_threshold: float | None = None,
    classes: TensorLike | None = None,
    box_format: str = "xyxy",
) -> Tensor:
    """The indices of the `boxes` (B, 4) that `non_max_suppression` keeps, by falling score."""
    keeps = non_max_suppression(
        boxes,
        scores,
        iou_threshold,
        score_threshold=score_threshold,
        classes=classes,
        box_format=box_format,
    )
    if keeps.ndim != 1:
        raise ValueError(f"nms: expected the boxes of one image, got a batch of {keeps.shape[:-1]}")
    order = apply("argsort", scores, descending=True)
    return order[keeps[order]]
