"""The functions of neural networks, with PyTorch's definitions and argument order."""

from collections.abc import Sequence

import numpy as np

from ._core import Tensor, apply, as_tensor
from ._typing import Axes, SizeLike, TensorLike

__all__ = [
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv3d",
    "elu",
    "gelu",
    "hardsigmoid",
    "hardswish",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "prelu",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
]


def relu(x: TensorLike, /) -> Tensor:
    """`max(x, 0)`."""
    return apply("relu", x)


def leaky_relu(x: TensorLike, /, negative_slope: float = 0.01) -> Tensor:
    """`x`, times `negative_slope` where it is negative."""
    return apply("leaky_relu", x, negative_slope=negative_slope)


def prelu(x: TensorLike, /, weight: TensorLike) -> Tensor:
    """`leaky_relu` with one slope, or one for each channel (axis 1)."""
    return apply("prelu", x, weight)


def elu(x: TensorLike, /, alpha: float = 1.0) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return apply("elu", x, alpha=alpha)


def gelu(x: TensorLike, /, approximate: str = "none") -> Tensor:
    """`x` times the normal distribution's CDF, which "tanh" approximates."""
    return apply("gelu", x, approximate=approximate)


def sigmoid(x: TensorLike, /) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return apply("sigmoid", x)


def logsigmoid(x: TensorLike, /) -> Tensor:
    """The logarithm of `sigmoid`, without its underflow."""
    return apply("logsigmoid", x)


def hardsigmoid(x: TensorLike, /) -> Tensor:
    """`clip(x / 6 + 0.5, 0, 1)`."""
    return apply("hardsigmoid", x)


def silu(x: TensorLike, /) -> Tensor:
    """`x * sigmoid(x)`, also known as swish."""
    return apply("silu", x)


def hardswish(x: TensorLike, /) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return apply("hardswish", x)


def softmax(x: TensorLike, /, axis: int = -1) -> Tensor:
    """`exp(x)`, scaled to sum to 1 along `axis`."""
    return apply("softmax", x, axis=axis)


def softmin(x: TensorLike, /, axis: int = -1) -> Tensor:
    """`softmax(-x)`."""
    return apply("softmin", x, axis=axis)


def log_softmax(x: TensorLike, /, axis: int = -1) -> Tensor:
    """The logarithm of `softmax`, without its underflow."""
    return apply("log_softmax", x, axis=axis)


def linear(x: TensorLike, /, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """`x @ weight.mT + bias`, for a weight of shape (outputs, inputs)."""
    y = apply("matmul", x, apply("matrix_transpose", weight))
    return y if bias is None else y + bias


def layer_norm(
    x: TensorLike,
    /,
    normalized_shape: SizeLike | Sequence[SizeLike],
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Gives the last axes, of `normalized_shape`, mean 0 and variance 1; then scales and shifts."""
    x = as_tensor(x)
    shape = normalized_shape if isinstance(normalized_shape, Sequence) else (normalized_shape,)
    if not 0 < len(shape) <= x.ndim or any(
        isinstance(a, int) and isinstance(b, int) and a != b
        for a, b in zip(shape, x.shape[-len(shape) :], strict=True)
    ):
        raise ValueError(f"layer_norm: shape {x.shape} does not end in {tuple(shape)}")
    affine = () if weight is None and bias is None else (1 if weight is None else weight, bias)
    return apply("layer_norm", x, *_given(*affine), axis=-len(shape), eps=eps)


def batch_norm(
    x: TensorLike,
    /,
    running_mean: TensorLike,
    running_var: TensorLike,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    *,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel (axis 1) by the given statistics; then scales and shifts."""
    if weight is None and bias is not None:
        bias = as_tensor(bias)
        weight = apply("full", 1, shape=bias.shape, dtype=bias.dtype)
    return apply("batch_norm", x, running_mean, running_var, *_given(weight, bias), eps=eps)


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    attn_mask: TensorLike | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """`softmax(scale * query @ key.mT + attn_mask) @ value`.

    A bool mask keeps the scores where it is true, and a row with none gives zeros. `scale`
    defaults to one over the square root of the queries' last size.
    """
    return apply("attention", query, key, value, *_given(attn_mask), causal=is_causal, scale=scale)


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


def _given(*operands: TensorLike | None) -> list[TensorLike]:
    return [operand for operand in operands if operand is not None]
