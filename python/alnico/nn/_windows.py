"""Convolution and pooling."""

from collections.abc import Sequence

import numpy as np

from .._core import Tensor, apply, as_tensor
from .._typing import Axes, TensorLike


class _Windowed:
    """Convolution and pooling over a fixed number of spatial axes."""

    def __init__(self, axes: int) -> None:
        self._axes = axes

    def conv(
        self,
        x: TensorLike,
        /,
        weight: TensorLike,
        bias: TensorLike | None = None,
        stride: Axes = 1,
        padding: Axes | str = 0,
        dilation: Axes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Correlates x (batch, channels, ...) with weight (outputs, channels / groups, ...).

        `padding` may also be "valid" (none), or "same", which keeps the sizes at stride 1.
        """
        x = self._batch("conv", x)
        if isinstance(padding, str):
            padding = _named_padding(padding, as_tensor(weight).shape[2:], stride, dilation)
        y = apply(
            "conv", x, weight, strides=stride, pads=padding, dilations=dilation, groups=groups
        )
        if bias is None:
            return y
        return y + apply("reshape", bias, shape=(y.shape[1],) + (1,) * self._axes)

    def max_pool(
        self,
        x: TensorLike,
        /,
        kernel_size: Axes,
        stride: Axes | None = None,
        padding: Axes = 0,
        dilation: Axes = 1,
        ceil_mode: bool = False,
    ) -> Tensor:
        """The maximum of each window of x (batch, channels, ...). Windows abut by default."""
        return apply(
            "max_pool",
            self._batch("max_pool", x),
            kernel=kernel_size,
            strides=stride,
            pads=padding,
            dilations=dilation,
            ceil_mode=ceil_mode,
        )

    def avg_pool(
        self,
        x: TensorLike,
        /,
        kernel_size: Axes,
        stride: Axes | None = None,
        padding: Axes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> Tensor:
        """The mean of each window of x (batch, channels, ...). Windows abut by default."""
        return apply(
            "avg_pool",
            self._batch("avg_pool", x),
            kernel=kernel_size,
            strides=stride,
            pads=padding,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
        )

    def _batch(self, name: str, x: TensorLike) -> Tensor:
        x = as_tensor(x)
        if x.ndim != self._axes + 2:
            raise ValueError(
                f"{name}{self._axes}d: expected an input of rank {self._axes + 2}, "
                f"got shape {x.shape}"
            )
        return x


_1d, _2d, _3d = _Windowed(1), _Windowed(2), _Windowed(3)
conv1d, conv2d, conv3d = _1d.conv, _2d.conv, _3d.conv
max_pool1d, max_pool2d, max_pool3d = _1d.max_pool, _2d.max_pool, _3d.max_pool
avg_pool1d, avg_pool2d, avg_pool3d = _1d.avg_pool, _2d.avg_pool, _3d.avg_pool


def _named_padding(name: str, kernel: Sequence[int], stride: Axes, dilation: Axes) -> Axes:
    if name == "valid":
        return 0
    if name != "same" or np.any(np.not_equal(stride, 1)):
        raise ValueError(f"conv: expected padding 'valid', or 'same' with stride 1, got {name!r}")
    total = (np.array(kernel) - 1) * np.array(dilation)
    return [*total // 2, *total - total // 2]
