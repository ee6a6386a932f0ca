"""Normalisation."""

from collections.abc import Sequence

from .._core import Tensor, apply, as_tensor
from .._operands import given
from .._typing import SizeLike, TensorLike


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
    return apply("layer_norm", x, *given(*affine), axis=-len(shape), eps=eps)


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
    return apply("batch_norm", x, running_mean, running_var, *given(weight, bias), eps=eps)
