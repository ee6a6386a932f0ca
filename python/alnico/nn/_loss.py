"""Losses."""

from alnico._core import Tensor, apply, as_tensor, promote
from alnico._ops.elementwise import exp, log, log1p, maximum, square, where
from alnico._ops.operands import given
from alnico._typing import TensorLike

_LEAST_LOG = -100.0  # As in PyTorch.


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


def mse_loss(x: TensorLike, /, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """The squared differences. `reduction` is "mean", "sum" or "none"."""
    x, target = _pair("mse_loss", x, target)
    return reduced("mse_loss", square(x - target), reduction)


def l1_loss(x: TensorLike, /, target: TensorLike, *, reduction: str = "mean") -> Tensor:
    """The absolute differences. `reduction` is "mean", "sum" or "none"."""
    x, target = _pair("l1_loss", x, target)
    return reduced("l1_loss", abs(x - target), reduction)


def huber_loss(
    x: TensorLike, /, target: TensorLike, *, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the square of each difference up to `delta`, and a straight line beyond."""
    if not delta > 0:
        raise ValueError(f"huber_loss: expected a positive 'delta', got {delta}")
    x, target = _pair("huber_loss", x, target)
    distance = abs(x - target)
    losses = where(distance < delta, 0.5 * square(distance), delta * (distance - 0.5 * delta))
    return reduced("huber_loss", losses, reduction)


def binary_cross_entropy(
    probabilities: TensorLike,
    /,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    reduction: str = "mean",
) -> Tensor:
    """The cross-entropy of each yes-or-no target, times its `weight`.

    No logarithm counts for less than -100. A probability outside 0 to 1 gives NaN.
    """
    p, target = _pair("binary_cross_entropy", probabilities, target)
    # The inner `where` keeps the gradient at 0 and 1 finite.
    yes = where(p == 0, _LEAST_LOG, maximum(log(where(p == 0, 1, p)), _LEAST_LOG))
    no = where(p == 1, _LEAST_LOG, log1p(-where(p == 1, 0, p)))
    losses = (target - 1) * no - target * yes
    return reduced("binary_cross_entropy", losses if weight is None else losses * weight, reduction)


def binary_cross_entropy_with_logits(
    logits: TensorLike,
    /,
    target: TensorLike,
    weight: TensorLike | None = None,
    *,
    reduction: str = "mean",
    pos_weight: TensorLike | None = None,
) -> Tensor:
    """`binary_cross_entropy` of `sigmoid(logits)`, without its rounding.

    `pos_weight` multiplies the part of each loss that is for a yes.
    """
    name = "binary_cross_entropy_with_logits"
    x, target = _pair(name, logits, target)
    yes = target if pos_weight is None else target * pos_weight
    losses = (target - 1) * apply("logsigmoid", -x) - yes * apply("logsigmoid", x)
    return reduced(name, losses if weight is None else losses * weight, reduction)


def kl_div(
    log_probabilities: TensorLike,
    /,
    target: TensorLike,
    *,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The terms `target * (log(target) - log_probabilities)` of the Kullback-Leibler divergence.

    The reduction "batchmean" divides their sum by the first size, which gives the divergence
    itself. With `log_target`, the target is given as its logarithm.
    """
    x, target = _pair("kl_div", log_probabilities, target)
    if log_target:
        terms = exp(target) * (target - x)
    else:
        terms = target * (log(where(target == 0, 1, target)) - x)
    if reduction == "batchmean":
        return apply("sum", terms) / (x.shape[0] if x.ndim else 1)
    return reduced("kl_div", terms, reduction)


def reduced(name: str, losses: Tensor, reduction: str) -> Tensor:
    """The losses as they are, or their mean or sum."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(
            f"{name}: expected 'mean', 'sum' or 'none' for 'reduction', got {reduction!r}"
        )
    return losses if reduction == "none" else apply(reduction, losses)


def _pair(name: str, x: TensorLike, target: TensorLike) -> tuple[Tensor, Tensor]:
    """Shapes such as (n, 1) and (n,) would broadcast to a loss that is wrong but looks right."""
    x, target = as_tensor(x), as_tensor(target)
    if x.ndim != target.ndim or any(
        isinstance(a, int) and isinstance(b, int) and a != b
        for a, b in zip(x.shape, target.shape, strict=True)
    ):
        raise ValueError(f"{name}: expected a target of shape {x.shape}, got {target.shape}")
    return x, apply("astype", target, dtype=promote(x.dtype, target.dtype))
