"""Convolution and pooling."""

import math
from collections.abc import Sequence
from typing import Any

import alnico as al
from alnico import Tensor
from alnico._core import apply, same_size, size_max, size_min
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


def _overhang(size: Dim, span: int, pads: Dim, stride: int, ceil_mode: int) -> Dim:
    """How far a window of `span` cells reaches beyond an axis and its padding.

    ONNX Runtime rounds the count of windows toward zero. So it gives one window if this is less
    than a stride, and none if it is less than two.
    """
    if isinstance(size, int):
        return size_min(size_max(span - size - pads, 0), 2 * stride - 1)
    # Rounding up gives that one window by itself. With a short span, only an empty axis needs it.
    if ceil_mode or span <= pads + 1:
        return 0
    return size_min(size_max(span - size - pads, 0), stride - 1)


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
    counts_overhang: bool = False,
    **more: Any,
) -> Sequence[Tensor]:
    rank = len(kernel_shape)
    window = _window(rank, auto_pad, pads, strides, dilations)
    overhangs: list[Dim] = [0] * rank
    is_empty = [False] * rank
    if not auto_pad.startswith("SAME") and x.ndim == rank + 2 and len(window["pads"]) == 2 * rank:
        before, after = window["pads"][:rank], window["pads"][rank:]
        for i, cells in enumerate(kernel_shape):
            span, stride = (cells - 1) * window["dilations"][i] + 1, window["strides"][i]
            size = x.shape[2 + i]
            # Rounding up drops a window that starts in the padding at the end, even the only one.
            if ceil_mode and same_size(before[i] + size, 0):
                before[i], is_empty[i] = 1, True
            overhangs[i] = _overhang(size, span, before[i] + after[i], stride, ceil_mode)
            is_empty[i] |= isinstance(size, int) and overhangs[i] >= stride
        window["pads"] = [*before, *(a + b for a, b in zip(after, overhangs, strict=True))]
        window["padding"] = "explicit"
    options = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad} | window | more
    y = apply("pool", x, reduce=reduce, kernel=kernel_shape, **options)
    results = several(y) if "indices" in more else [y]
    for i, overhang in enumerate(overhangs):
        if is_empty[i]:
            results = [apply("slice", y, axis=2 + i, stop=0) for y in results]
        elif (
            count_include_pad and not same_size(overhang, 0) and (ceil_mode or not counts_overhang)
        ):
            counted = kernel_shape[i] + -overhang // window["dilations"][i]
            results = [results[0] * kernel_shape[i] / size_max(counted, 1)]
    return results


@operator("AveragePool")
def average_pool(x: Tensor, **window: Any) -> Tensor:
    return _pool("avg", x, counts_overhang=True, **window)[0]


@operator("AveragePool", since=19)
def average_pool_within_padding(x: Tensor, **window: Any) -> Tensor:
    return _pool("avg", x, **window)[0]


@operator("LpPool")
def lp_pool(x: Tensor, *, p: int = 2, **window: Any) -> Tensor:
    return _pool("lp", abs(x), p=p, **window)[0]


@operator("MaxPool")
def max_pool(x: Tensor, *, storage_order: int = 0, outputs: int, **window: Any) -> Sequence[Tensor]:
    if outputs == 1:
        return _pool("max", x, **window)
    y, places = _pool("max", x, indices="spatial", **window)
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
