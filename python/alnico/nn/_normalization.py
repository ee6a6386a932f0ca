"""Normalisation."""

from collections.abc import Sequence

from alnico._core import Tensor, apply, as_tensor
from alnico._ops.operands import given
from alnico._tracing.jit import in_order
from alnico._typing import SizeLike, TensorLike


def layer_norm(
    x: TensorLike,
    /,
    normalized_shape: SizeLike | Sequence[SizeLike],
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Gives the last axes, of `normalized_shape`, mean 0 and variance 1; then scales and shifts."""
    axis = _first_axis("layer_norm", x, normalized_shape)
    return apply("layer_norm", x, *_affine(weight, bias), axis=axis, eps=eps)


def rms_norm(
    x: TensorLike,
    /,
    normalized_shape: SizeLike | Sequence[SizeLike],
    weight: TensorLike | None = None,
    eps: float | None = None,
) -> Tensor:
    """Divides the last axes, of `normalized_shape`, by their root mean square; then scales.

    `eps` defaults to the machine epsilon of float32, or of float64 for that type.
    """
    axis = _first_axis("rms_norm", x, normalized_shape)
    return apply("rms_norm", x, *given(weight), axis=axis, eps=eps)


def group_norm(
    x: TensorLike,
    /,
    num_groups: int,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each group of channels (axis 1) of each item; then scales and shifts each one."""
    return apply("group_norm", x, *_affine(weight, bias), groups=num_groups, eps=eps)


def batch_norm(
    x: TensorLike,
    /,
    running_mean: TensorLike | None,
    running_var: TensorLike | None,
    weight: TensorLike | None = None,
    bias: TensorLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalises each channel (axis 1) by the given statistics; then scales and shifts.

    In `training` it uses the batch's own, and moves the given ones toward them by `momentum`. Those
    are variables or writable tensors, or None.
    """
    if weight is None and bias is not None:
        bias = as_tensor(bias)
        weight = apply("full", 1, shape=bias.shape, dtype=bias.dtype)
    if not training:
        if running_mean is None or running_var is None:
            raise TypeError("batch_norm: expected running statistics, or training=True")
        return apply("batch_norm", x, running_mean, running_var, *given(weight, bias), eps=eps)
    batch = as_tensor(x)

    def normalize() -> Tensor:
        y, mean, variance = apply("batch_norm_training", batch, *given(weight, bias), eps=eps)
        count = apply("astype", batch.size // batch.shape[1], dtype="float64")
        unbiased = variance * apply("astype", count / (count - 1), dtype=variance.dtype)
        for running, seen in (running_mean, mean), (running_var, unbiased):
            if running is not None:
                old = as_tensor(running)
                old[...] = old + momentum * (apply("stop_gradient", seen) - old)
        return y

    result: Tensor = in_order([batch], normalize)
    return result


def _first_axis(name: str, x: TensorLike, last: SizeLike | Sequence[SizeLike]) -> int:
    """Where the axes begin whose sizes are `last`."""
    shape, last = as_tensor(x).shape, last if isinstance(last, Sequence) else (last,)
    if not 0 < len(last) <= len(shape) or any(
        isinstance(a, int) and isinstance(b, int) and a != b
        for a, b in zip(last, shape[-len(last) :], strict=True)
    ):
        raise ValueError(f"{name}: shape {shape} does not end in {tuple(last)}")
    return -len(last)


def _affine(weight: TensorLike | None, bias: TensorLike | None) -> list[TensorLike]:
    return given(1 if weight is None and bias is not None else weight, bias)
