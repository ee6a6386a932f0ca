"""Convolution and pooling."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import alnico as al
from alnico import Tensor
from alnico._core import apply, size_max
from alnico._ops.operands import given, several

from ._registry import operator, require
from ._shape import iota, reshape, transpose
from ._values import Dim, Ints, Sizes

_PADDINGS = {
    "NOTSET": "explicit",
    "VALID": "valid",
    "SAME_UPPER": "same",
    "SAME_LOWER": "same_lower",
}


def _window(
    rank: int, auto_pad: str, pads: Sequence[Dim], strides: Sequence[int], dilations: Sequence[int]
) -> dict[str, Any]:
    """The attributes that place a window, with ONNX's defaults."""
    require("auto_pad", auto_pad or "NOTSET", _PADDINGS)
    padding = _PADDINGS[auto_pad or "NOTSET"]
    return {
        "rank": rank,
        "padding": padding,
        "pads": pads if pads and padding == "explicit" else [0] * (2 * rank),
        "strides": strides or [1] * rank,
        "dilations": dilations or [1] * rank,
    }


def _kernel(weight: Tensor, kernel_shape: Sequence[int]) -> Sequence[Dim]:
    kernel = weight.shape[2:]
    if kernel_shape and all(isinstance(size, int) for size in kernel):
        require("kernel_shape", tuple(kernel_shape), [kernel])
    return kernel


@operator("Conv")
def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    pads: Sequence[Dim] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    window = _window(len(_kernel(weight, kernel_shape)), auto_pad, pads, strides, dilations)
    return apply("convolution", x, weight, *given(bias), groups=group, **window)


@operator("ConvTranspose")
def conv_transpose(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] = (),
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    output_shape: Sequence[Dim] = (),
    pads: Sequence[Dim] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    kernel, sizes = _kernel(weight, kernel_shape), x.shape[2:]
    rank = len(kernel)
    window = _window(rank, auto_pad, pads, strides, dilations)
    extra: Sequence[Dim] = output_padding or [0] * rank
    # Unlike alnico's named padding, ONNX's shares out `output_padding` too.
    if output_shape or auto_pad.startswith("SAME"):
        strides, dilations = window["strides"], window["dilations"]
        wanted = output_shape[-rank:] or [sizes[i] * strides[i] for i in range(rank)]
        excess = [
            (sizes[i] - 1) * strides[i] + (kernel[i] - 1) * dilations[i] + 1 + extra[i] - wanted[i]
            for i in range(rank)
        ]
        small = [size_max(total, 0) // 2 for total in excess]
        large = [size_max(total + 1, 0) // 2 for total in excess]
        window["pads"] = small + large if auto_pad == "SAME_UPPER" else large + small
        window["padding"] = "explicit"
        extra = [extra[i] + size_max(-excess[i], 0) for i in range(rank)]
    operands = given(x, weight, bias)
    return apply("transposed_convolution", *operands, groups=group, output_padding=extra, **window)


def _pool(
    reduce: str,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
    **more: Any,
) -> Tensor:
    return apply(
        "pool",
        x,
        reduce=reduce,
        kernel=kernel_shape,
        ceil_mode=ceil_mode,
        count_include_pad=count_include_pad,
        **_window(len(kernel_shape), auto_pad, pads, strides, dilations),
        **more,
    )


average_pool = operator("AveragePool")(functools.partial(_pool, "avg"))


@operator("LpPool")
def lp_pool(x: Tensor, *, p: int = 2, **window: Any) -> Tensor:
    return _pool("lp", abs(x), p=p, **window)


@operator("MaxPool")
def max_pool(x: Tensor, *, storage_order: int = 0, outputs: int, **window: Any) -> Sequence[Tensor]:
    if outputs == 1:
        return [_pool("max", x, **window)]
    y, places = several(_pool("max", x, indices="spatial", **window))
    batch, channels, *sizes = x.shape
    if storage_order:
        places = reshape(transpose(reshape(iota(math.prod(sizes)), *sizes[::-1])), -1)[places]
    planes = reshape(iota(batch * channels), batch, channels, *[1] * len(sizes))
    return y, places + planes * math.prod(sizes)


@operator("MaxUnpool", folding="if_small")
def max_unpool(
    x: Tensor,
    places: Tensor,
    shape: Sizes = (),
    *,
    kernel_shape: Sequence[int],
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    rank = len(kernel_shape)
    window = _window(rank, "NOTSET", pads, strides, ())
    shape = shape or [
        *x.shape[:2],
        *(
            (x.shape[2 + i] - 1) * window["strides"][i]
            + kernel_shape[i]
            - sum(window["pads"][i::rank])
            for i in range(rank)
        ),
    ]
    zeros = al.zeros((math.prod(shape),), dtype=x.dtype)
    return reshape(al.scatter(zeros, 0, reshape(places, -1), reshape(x, -1)), *shape)


@operator("Col2Im", folding="if_small")
def col2im(
    x: Tensor,
    image_shape: Sizes,
    block_shape: Ints,
    *,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
) -> Tensor:
    window = _window(len(block_shape), "NOTSET", pads, strides, dilations)
    return apply("col2im", x, sizes=image_shape, kernel=block_shape, **window)
