"""Convolution and pooling."""

import functools
from collections.abc import Sequence
from typing import Any

from alnico import Tensor
from alnico._core import apply, same_size, size_max

from ._registry import operator, require
from ._shape import along, pad, reshape, transpose
from ._values import Dim

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def _halves(totals: Sequence[Dim], auto_pad: str) -> list[Dim]:
    """The pads before and after each axis. SAME_UPPER puts an odd cell after."""
    small, large = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return small + large if auto_pad == "SAME_UPPER" else large + small


def _window(
    x: Tensor,
    kernel: Sequence[Dim],
    auto_pad: str,
    pads: Sequence[Dim],
    strides: Sequence[int],
    dilations: Sequence[int],
) -> dict[str, Any]:
    """The attributes that place a window, with ONNX's defaults and automatic padding resolved."""
    require("auto_pad", auto_pad or "NOTSET", _AUTO_PADS)
    strides, dilations = strides or [1] * len(kernel), dilations or [1] * len(kernel)
    if auto_pad.startswith("SAME"):
        totals = [
            size_max((size - 1) // stride * stride + (taps - 1) * dilation + 1 - size, 0)
            for size, taps, stride, dilation in zip(
                x.shape[2:], kernel, strides, dilations, strict=True
            )
        ]
        pads = _halves(totals, auto_pad)
    elif auto_pad == "VALID" or not pads:
        pads = [0] * (2 * len(kernel))
    return {"pads": pads, "strides": strides, "dilations": dilations}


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
    window = _window(x, _kernel(weight, kernel_shape), auto_pad, pads, strides, dilations)
    y = apply("conv", x, weight, groups=group, **window)
    return y if bias is None else y + along(1, y.ndim, bias)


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
    """An ordinary convolution, with the flipped kernel, of the input spread out with zeros."""
    kernel, sizes = _kernel(weight, kernel_shape), x.shape[2:]
    pads, strides, dilations = _window(x, kernel, auto_pad, pads, strides, dilations).values()
    count = len(kernel)
    extra = output_padding or [0] * count
    reach = [(kernel[i] - 1) * dilations[i] for i in range(count)]
    if output_shape or auto_pad.startswith("SAME"):
        wanted = output_shape[-count:] or [sizes[i] * strides[i] for i in range(count)]
        full = [(sizes[i] - 1) * strides[i] + reach[i] + 1 + extra[i] for i in range(count)]
        pads = _halves([size_max(full[i] - wanted[i], 0) for i in range(count)], auto_pad)
        extra = [extra[i] + size_max(wanted[i] - full[i], 0) for i in range(count)]

    for axis, stride in enumerate(strides, 2):
        weight = apply("slice", weight, axis=axis, step=-1)
        if not same_size(stride, 1):
            spread = pad(apply("expand_dims", x, axes=[axis + 1]), [0, stride - 1], 0, [axis + 1])
            x = reshape(spread, *x.shape[:axis], x.shape[axis] * stride, *x.shape[axis + 1 :])
    before = [reach[i] - pads[i] for i in range(count)]
    after = [reach[i] - pads[count + i] + extra[i] - (strides[i] - 1) for i in range(count)]
    x = pad(x, before + after, 0, range(2, x.ndim))

    inputs, outputs = weight.shape[0] // group, weight.shape[1]
    weight = reshape(weight, group, inputs, outputs, *kernel)
    weight = transpose(weight, perm=[0, 2, 1, *range(3, weight.ndim)])
    weight = reshape(weight, group * outputs, inputs, *kernel)
    return conv(x, weight, bias, dilations=dilations, group=group)


def _pool(
    operation: str,
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    storage_order: int = 0,  # This orders only MaxPool's indices, which are refused.
    strides: Sequence[int] = (),
) -> Tensor:
    options = _window(x, kernel_shape, auto_pad, pads, strides, dilations)
    if operation == "avg_pool":
        options["count_include_pad"] = bool(count_include_pad)
    return apply(operation, x, kernel=kernel_shape, ceil_mode=bool(ceil_mode), **options)


operator("MaxPool")(functools.partial(_pool, "max_pool"))
operator("AveragePool")(functools.partial(_pool, "avg_pool"))
