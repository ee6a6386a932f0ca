"""Convolution, pooling, and the other functions of sliding windows."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from alnico._core import Tensor, apply, as_tensor
from alnico._ops.operands import given
from alnico._typing import Axes, ShapeLike, TensorLike

Padding: TypeAlias = Axes | Sequence[Sequence[int]] | str


def _placement(stride: Axes | None, padding: Padding, dilation: Axes) -> dict[str, Any]:
    """The attributes that place windows."""
    attributes: dict[str, Any] = {"strides": stride, "dilations": dilation}
    if isinstance(padding, str):
        return attributes | {"padding": padding}
    counts: Any = padding
    if isinstance(counts, Sequence) and all(isinstance(pair, Sequence) for pair in counts):
        counts = [before for before, _ in counts] + [after for _, after in counts]
    return attributes | {"pads": counts}


class _Windowed:
    """Convolution and pooling over a fixed number of spatial axes."""

    def __init__(self, rank: int) -> None:
        self._rank = rank

    def conv(
        self,
        x: TensorLike,
        /,
        weight: TensorLike,
        bias: TensorLike | None = None,
        stride: Axes = 1,
        padding: Padding = 0,
        dilation: Axes = 1,
        groups: int = 1,
        *,
        layout: str | None = None,
        weight_layout: str | None = None,
        offset: Axes | None = None,
    ) -> Tensor:
        """Correlates x (batch, channels, ...) with weight (outputs, channels / groups, ...).

        `padding` is a count, one for each axis, a (before, after) pair for each, or "valid" (none).
        "same" and "same_lower" give ceil(size / stride) results, with an odd cell after or before.
        So does `offset`, which is where the first window starts. Layouts are orders of the letters
        in "nchw" and "oihw", with "w" or "dhw" for 1 or 3 axes; one without "n" has no batch axis.
        """
        return apply(
            "convolution",
            x,
            weight,
            *given(bias),
            rank=self._rank,
            groups=groups,
            layout=layout,
            weight_layout=weight_layout,
            offsets=offset,
            **_placement(stride, padding, dilation),
        )

    def depthwise_conv(
        self,
        x: TensorLike,
        /,
        weight: TensorLike,
        bias: TensorLike | None = None,
        stride: Axes = 1,
        padding: Padding = 0,
        dilation: Axes = 1,
        *,
        layout: str | None = None,
        weight_layout: str | None = None,
        offset: Axes | None = None,
    ) -> Tensor:
        """Correlates each channel with its own filters of weight (multiplier, channels, ...).

        Channel c gives the outputs from c * multiplier on. The options are those of `conv2d`.
        """
        return apply(
            "convolution",
            x,
            weight,
            *given(bias),
            rank=self._rank,
            depthwise=True,
            layout=layout,
            weight_layout=weight_layout,
            offsets=offset,
            **_placement(stride, padding, dilation),
        )

    def conv_transpose(
        self,
        x: TensorLike,
        /,
        weight: TensorLike,
        bias: TensorLike | None = None,
        stride: Axes = 1,
        padding: Padding = 0,
        output_padding: Axes = 0,
        groups: int = 1,
        dilation: Axes = 1,
        *,
        output_size: ShapeLike | None = None,
        layout: str | None = None,
        weight_layout: str | None = None,
    ) -> Tensor:
        """The transpose of a convolution, for weight (channels, outputs / groups, ...) or "iohw".

        Strides let several sizes convolve to that of x. The result has the least of those plus
        `output_padding`, or `output_size`, which for "same" padding defaults to size * stride.
        """
        return apply(
            "transposed_convolution",
            x,
            weight,
            *given(bias),
            rank=self._rank,
            groups=groups,
            output_padding=output_padding,
            output_size=output_size,
            layout=layout,
            weight_layout=weight_layout,
            **_placement(stride, padding, dilation),
        )

    def max_pool(
        self,
        x: TensorLike,
        /,
        kernel_size: Axes,
        stride: Axes | None = None,
        padding: Padding = 0,
        dilation: Axes = 1,
        ceil_mode: bool = False,
        return_indices: bool | str = False,
        *,
        layout: str | None = None,
    ) -> Any:
        """The maximum of each window of x (batch, channels, ...). Windows abut by default.

        `return_indices` adds the position of each first maximum, flattened over the spatial axes;
        or with "global1d" to "global4d", over so many last axes of x; or with "local1d" to
        "local4d", of the window. `padding` and `layout` are as in `conv2d`.
        """
        return apply(
            "pool",
            x,
            reduce="max",
            rank=self._rank,
            kernel=kernel_size,
            ceil_mode=ceil_mode,
            indices="spatial" if return_indices is True else return_indices or None,
            layout=layout,
            **_placement(stride, padding, dilation),
        )

    def avg_pool(
        self,
        x: TensorLike,
        /,
        kernel_size: Axes,
        stride: Axes | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        *,
        dilation: Axes = 1,
        layout: str | None = None,
    ) -> Tensor:
        """The mean of each window of x (batch, channels, ...). Windows abut by default."""
        return apply(
            "pool",
            x,
            reduce="avg",
            rank=self._rank,
            kernel=kernel_size,
            ceil_mode=ceil_mode,
            count_include_pad=count_include_pad,
            layout=layout,
            **_placement(stride, padding, dilation),
        )

    def lp_pool(
        self,
        x: TensorLike,
        /,
        norm_type: float,
        kernel_size: Axes,
        stride: Axes | None = None,
        ceil_mode: bool = False,
        *,
        padding: Padding = 0,
        dilation: Axes = 1,
        layout: str | None = None,
    ) -> Tensor:
        """`sum(x ** p) ** (1 / p)` over each window, where p is `norm_type`: 2 for L2 pooling."""
        return apply(
            "pool",
            x,
            reduce="lp",
            p=norm_type,
            rank=self._rank,
            kernel=kernel_size,
            ceil_mode=ceil_mode,
            layout=layout,
            **_placement(stride, padding, dilation),
        )


_1d, _2d, _3d, _4d = map(_Windowed, (1, 2, 3, 4))
conv1d, conv2d, conv3d = _1d.conv, _2d.conv, _3d.conv
conv_transpose1d = _1d.conv_transpose
conv_transpose2d = _2d.conv_transpose
conv_transpose3d = _3d.conv_transpose
depthwise_conv1d = _1d.depthwise_conv
depthwise_conv2d = _2d.depthwise_conv
depthwise_conv3d = _3d.depthwise_conv
max_pool1d, max_pool2d = _1d.max_pool, _2d.max_pool
max_pool3d, max_pool4d = _3d.max_pool, _4d.max_pool
avg_pool1d, avg_pool2d = _1d.avg_pool, _2d.avg_pool
avg_pool3d, avg_pool4d = _3d.avg_pool, _4d.avg_pool
lp_pool1d, lp_pool2d, lp_pool3d, lp_pool4d = _1d.lp_pool, _2d.lp_pool, _3d.lp_pool, _4d.lp_pool


def stencil(
    x: TensorLike,
    /,
    weight: TensorLike,
    stride: Axes = 1,
    padding: Padding = 0,
    dilation: Axes = 1,
    *,
    reduce: str = "sum",
    mode: str = "constant",
    constant_values: TensorLike = 0,
    offset: Axes | None = None,
) -> Tensor:
    """Reduces the products of `weight`, of rank 1 to 4, with each window of the last axes of x.

    `reduce` is "sum", "prod", "amin" or "amax"; or "argmin" or "argmax" for a flat position in the
    window. `padding` and `offset` are as in `conv2d`, and what they add is as in `al.pad`.
    """
    placement = _placement(stride, padding, dilation)
    return apply(
        "stencil", x, weight, constant_values, reduce=reduce, mode=mode, offsets=offset, **placement
    )


def unfold(
    x: TensorLike,
    /,
    kernel_size: Axes,
    dilation: Axes = 1,
    padding: Padding = 0,
    stride: Axes = 1,
    *,
    layout: str | None = None,
) -> Tensor:
    """The windows of x as columns (im2col): (batch, channels * cells, windows).

    The last two axes change places if `layout` ends in "c".
    """
    rank = as_tensor(x).ndim - 2 if layout is None else len(set(layout) - set("nc"))
    placement = _placement(stride, padding, dilation)
    return apply("im2col", x, kernel=kernel_size, rank=rank, layout=layout, **placement)


def fold(
    x: TensorLike,
    /,
    output_size: ShapeLike,
    kernel_size: Axes,
    dilation: Axes = 1,
    padding: Padding = 0,
    stride: Axes = 1,
    *,
    layout: str | None = None,
) -> Tensor:
    """Adds columns up where `unfold` would take them from (col2im). One size stands for two."""
    rank = len(output_size) if isinstance(output_size, Sequence) else 2
    placement = _placement(stride, padding, dilation)
    return apply(
        "col2im", x, sizes=output_size, kernel=kernel_size, rank=rank, layout=layout, **placement
    )
