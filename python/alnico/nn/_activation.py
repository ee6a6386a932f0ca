"""Activation functions."""

from alnico._core import Tensor, apply
from alnico._typing import TensorLike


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
