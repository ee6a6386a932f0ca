"""Losses."""

from alnico._core import Tensor, apply, as_tensor
from alnico._ops.operands import given
from alnico._typing import TensorLike


def cross_entropy(
    logits: TensorLike,
    /,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    axis: int | None = None,
) -> Tensor:
    """The cross-entropy between a target and the softmax of `logits` along `axis`.

    `axis` defaults to 1, or 0 for a vector. The target is probabilities in the shape of `logits`,
    or class indices in that shape without the axis, of which `ignore_index` counts for nothing.
    `weight` has a factor for each class. `reduction` is "mean", "sum" or "none".
    """
    if axis is None:
        axis = 1 if as_tensor(logits).ndim > 1 else 0
    return apply(
        "cross_entropy",
        logits,
        target,
        *given(weight),
        axis=axis,
        reduction=reduction,
        label_smoothing=label_smoothing,
        ignore_index=ignore_index,
    )
