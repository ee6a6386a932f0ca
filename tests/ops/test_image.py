"""Resizing, grid sampling and non-maximum suppression."""

import math
from fractions import Fraction

import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import check, check_error, sample
from with_torch import by_torch, check_torch

HALF = Fraction(1, 2)
ROUNDINGS = {
    "half_up": lambda x: math.floor(x + HALF),
    "half_down": lambda x: math.ceil(x - HALF),
    "half_even": round,
    "half_odd": lambda x: round(x + 1) - 1,
    "floor": math.floor,
    "ceil": math.ceil,
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest(rounding):
    for old, new in (3, 12), (10, 5), (7, 1), (9, 17):
        for options, source in (
            ({}, lambda i: (i + HALF) * old / new - HALF),
            ({"center": False}, lambda i: Fraction(i * old, new)),
            ({"align_corners": True}, lambda i: Fraction(i * (old - 1), max(new - 1, 1))),
            ({"scale": [2], "offset": [-1]}, lambda i: Fraction(i + 1, 2)),
        ):
            check(
                lambda xp, x: xp.image.resize(x, new, "nearest", rounding=rounding, **options),
                np.arange(old),
                want=np.clip([ROUNDINGS[rounding](source(i)) for i in range(new)], 0, old - 1),
            )


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize(
    ("mode", "size"),
    [("linear", (9,)), ("bilinear", (8, 3)), ("bicubic", (3, 11)), ("trilinear", (5, 1, 7))],
)
def test_interpolation(mode, size, align_corners):
    x = sample((2, 3, *(5, 6, 4)[: len(size)]))
    options = {"mode": mode, "align_corners": align_corners}
    want = by_torch(lambda torch, x: torch.nn.functional.interpolate(x, size, **options))(x)
    check(
        lambda xp, x: xp.image.resize(x, size, **options),
        x,
        want=want,
        dtype="float32",
        tolerance=16,
    )
    layout = "dhw"[-len(size) :] + "c"
    check(
        lambda xp, x: xp.image.resize(x, size, layout=layout, **options),
        np.moveaxis(x[0], 0, -1),
        want=np.moveaxis(want[0], 0, -1),
        dtype="float32",
        tolerance=16,
    )


@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_large_images_in_float32(mode):
    x, grid = (
        sample((2, 5, 40, 700)),
        sample((2, 50, 60, 2), "int32", -70, 70).astype("float32") / 64,
    )
    exact = "nearest-exact" if mode == "nearest" else mode
    want = by_torch(lambda torch, x: torch.nn.functional.interpolate(x, (20, 2800), mode=exact))
    check(lambda xp, x: xp.image.resize(x, (20, 2800), mode), x, want=want, dtype="float32")
    check_torch("grid_sample", x, grid, options=[mode, "zeros", False])


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_interpolate(mode):
    x = sample((1, 2, 5, 7))
    check_torch("interpolate", x, size=8, mode=mode, tolerance=16)
    check_torch("interpolate", x, scale_factor=2, mode=mode, tolerance=16)
    options = {"scale_factor": (1.7, 0.55), "mode": mode}
    want = by_torch(lambda torch, x: torch.nn.functional.interpolate(x, **options))
    check(
        lambda xp, x: xp.nn.interpolate(x, **options),
        x,
        want=want,
        dtype="float32",
        tolerance=16,
        unknown_sizes=False,
    )
    check_error(ValueError, lambda xp, x: xp.nn.interpolate(x, mode=mode), x, match="either")


@pytest.mark.parametrize("dtype", ["float16", "float32", "int64"])
def test_whole_factors_repeat_each_pixel(dtype):
    x = sample((2, 3, 4, 5), dtype)
    want = x.repeat(2, axis=2).repeat(3, axis=3)
    for mode in "nearest", "nearest-exact":
        check(lambda xp, x: xp.nn.interpolate(x, scale_factor=(2, 3), mode=mode), x, want=want)


def test_the_gradient_of_repeated_pixels():
    check_gradient(lambda x: al.nn.interpolate(x, scale_factor=(3, 2)), sample((1, 2, 3, 2)))


def test_resize_with_a_mapping_and_unknown_sizes():
    x, scale, offset = sample((6, 2), "uint8", 0, 99), np.array([1.7]), np.array([0.4])
    positions = (np.arange(12) - offset) / scale
    check(
        lambda xp, x, a, b: xp.image.resize(x, x.shape[0] * 2, axes=0, scale=a, offset=b),
        *(x, scale, offset),
        want=np.stack([np.interp(positions, range(6), column) for column in x.T], 1),
        dtype="float32",
    )
    for options in (
        {"mode": "area"},
        {"rounding": "up"},
        {"layout": "nhwc"},
        {"scale": [1.0]},
        {"size": (2, -1)},
        {"size": (2, 2, 2)},
    ):
        check_error(ValueError, lambda xp, x: xp.image.resize(x, **{"size": (2, 2)} | options), x)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [False, True])
def test_grid_sample(mode, padding_mode, align_corners):
    options = {"options": [mode, padding_mode, align_corners], "dtype": "float64", "tolerance": 400}
    check_torch(
        "grid_sample",
        sample((2, 3, 4, 5), "float64"),
        sample((2, 3, 6, 2), "float64", -3, 3),
        **options,
    )
    if mode != "bicubic":
        grid = sample((1, 2, 3, 4, 3), "float64", -1.5, 1.5)
        check_torch("grid_sample", sample((1, 2, 3, 4, 1), "float64"), grid, **options)


def test_grid_sample_in_pixels():
    x = sample((2, 4, 5, 3))
    step = np.broadcast_to(np.float32([2, -1]), (2, 4, 5, 2))
    pixels = step + np.moveaxis(np.indices((4, 5), "float32")[::-1], 0, -1)
    for mode in "constant", "edge", "reflect", "symmetric":
        fill = {"constant_values": 7} if mode == "constant" else {}
        want = np.pad(x, [(0, 0), (1, 0), (0, 2), (0, 0)], mode, **fill)[:, :4, 2:]
        for grid, options in (
            (pixels, {"align_corners": True}),
            (pixels + 0.5, {}),
            (pixels + 1.25, {"mode": "nearest", "rounding": "floor"}),
            (step, {"relative": True}),
            (
                step / np.float32([2, 1.5]),
                {"relative": True, "normalized": True, "align_corners": True},
            ),
        ):
            options = {"layout": "nhwc", "normalized": False, "padding_mode": mode} | options
            check(lambda xp, *x: xp.nn.grid_sample(*x, fill=7, **options), x, grid, want=want)


def test_grid_sample_far_away_and_refusals():
    x, grid = sample((1, 1, 2, 2)), np.float32([[[[np.inf, -1], [-1e30, 1]]]])
    want = x[..., [[0, 1]], [[1, 0]]]
    check(lambda xp, *x: xp.nn.grid_sample(*x, padding_mode="border"), x, grid, want=want)
    check(lambda xp, *x: xp.nn.grid_sample(*x), x, grid, want=want * 0)
    check_error(ValueError, lambda xp, *x: xp.nn.grid_sample(*x, padding_mode="wrap"), x, grid)
    check_error(ValueError, lambda xp, x, grid: xp.nn.grid_sample(x, grid[..., :1]), x, grid)
    check_error(ValueError, lambda xp, x, grid: xp.nn.grid_sample(x[:, :, :0], grid), x, grid)


def test_gradients():
    x, grid = sample((1, 2, 3, 4), "float64"), sample((1, 2, 3, 2), "float64", -1.4, 1.4)
    for mode in "nearest", "bilinear", "bicubic":
        check_gradient(lambda x: al.image.resize(x, (5, 3), mode), x)
        check_gradient(lambda x, grid: al.nn.grid_sample(x, grid, mode), x, grid, order=2)


def greedy(boxes, scores, classes, threshold, least):
    """The kept indices in order, for boxes with their low corners first."""
    kept = []
    for i in np.argsort(-scores, kind="stable"):
        rivals = boxes[[j for j in kept if classes[j] == classes[i]]]
        sides = np.minimum(rivals[:, 2:], boxes[i, 2:]) - np.maximum(rivals[:, :2], boxes[i, :2])
        shared = sides.clip(0).prod(1)
        areas = (rivals[:, 2:] - rivals[:, :2]).prod(1) + (boxes[i, 2:] - boxes[i, :2]).prod()
        if scores[i] >= least and not any(shared / (areas - shared) > threshold):
            kept.append(i)
    return np.array(kept)


@pytest.mark.parametrize("box_format", ["xyxy", "yxyx", "cxcywh", "cycxhw"])
@pytest.mark.parametrize("class_count", [1, 3])
def test_suppression(box_format, class_count):
    centers, sizes = sample((2, 60, 2), low=0, high=5), sample((2, 60, 2), low=1, high=4)
    corners = np.concatenate([centers - sizes / 2, centers + sizes / 2], -1)
    boxes = np.concatenate([centers, sizes], -1) if box_format[0] == "c" else corners.copy()
    if box_format == "yxyx":
        boxes[:, ::2] = boxes[:, ::2, [2, 1, 0, 3]]  # Any two opposite corners will do.
    scores, classes = np.round(sample((2, 60))), sample((2, 60), "int32", 1, class_count)
    scores[0, 0] = np.nan
    kept = [greedy(*image, 0.3, -2) for image in zip(corners, scores, classes, strict=True)]
    assert 5 < len(kept[0]) < 40

    def case(function):
        options = {"score_threshold": -2, "box_format": box_format}
        return lambda xp, boxes, scores, classes: function(
            boxes, scores, 0.3, classes=classes if class_count > 1 else None, **options
        )

    masks = np.stack([np.isin(range(60), indices) for indices in kept])
    check(case(al.image.non_max_suppression), boxes, scores, classes, want=masks)
    check(case(al.image.nms), boxes[0], scores[0], classes[0], want=kept[0])


def test_suppression_of_nothing_and_refusals():
    boxes, scores = sample((3, 4)), sample((3,))
    check(lambda xp, *x: xp.image.nms(*x, 0.5), boxes[:0], scores[:0], want=np.arange(0))
    check_error(ValueError, lambda xp, *x: xp.image.nms(*x, 2), boxes, scores)
    check_error(ValueError, lambda xp, *x: xp.image.nms(*x, 0.5), boxes, scores[1:])
    check_error(ValueError, lambda xp, *x: xp.image.nms(*x, 0.5, box_format="xywh"), boxes, scores)
