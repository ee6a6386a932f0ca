"""Norms, attention, recurrent layers and losses, which stay whole."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import alnico as al
from alnico import Tensor, nn
from alnico._core import apply
from alnico._ops.operands import given
from alnico._ops.sizes import Dim
from alnico.nn._attention import attention_weights
from alnico.nn._recurrent_layers import run_stack

from ._random import dropout
from ._registry import Site, rule
from ._values import cast, widen

_REDUCTIONS = ("none", "mean", "sum")  # By ATen's numbers.

rule("layer_norm")(
    lambda x, shape, weight, bias, eps, _: nn.layer_norm(x, shape, weight, bias, eps)
)
rule("group_norm")(
    lambda x, groups, weight, bias, eps, _: nn.group_norm(x, groups, weight, bias, eps)
)
rule("rms_norm")(nn.rms_norm)


def _statistics(
    x: Tensor, axes: Sequence[int], eps: float, keepdims: bool
) -> tuple[Tensor, Tensor]:
    """The mean and the inverse deviation, which few graphs go on to use."""
    x = widen(x)
    options: dict[str, Any] = {"axis": tuple(axes), "keepdims": keepdims}
    return al.mean(x, **options), al.rsqrt(al.var(x, **options) + eps)


@rule("native_layer_norm")
def layer_norm(
    x: Tensor, shape: Sequence[Dim], weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, ...]:
    return nn.layer_norm(x, shape, weight, bias, eps), *_statistics(
        al.stop_gradient(x), range(-len(shape), 0), eps, True
    )


@rule("native_group_norm")
def group_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    batch: Dim,
    channels: Dim,
    cells: Dim,
    groups: int,
    eps: float,
) -> tuple[Tensor, ...]:
    grouped = al.reshape(x, (batch, groups, channels // groups * cells))
    return nn.group_norm(x, groups, weight, bias, eps), *_statistics(grouped, [2], eps, False)


@rule("_native_batch_norm_legit_functional")
def batch_norm(
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    is_training: bool,
    momentum: float,
    eps: float,
    *,
    at: Site,
) -> tuple[Tensor | None, ...]:
    """The result, the batch's mean and inverse deviation, and the new running statistics."""
    if running_mean is not None and not (is_training and at.setting.training):
        y = nn.batch_norm(x, running_mean, running_var, weight, bias, eps=eps)
        # These two are empty on the CPU, and no gradient needs them.
        unused = (al.zeros(fake.shape) if fake.numel() == 0 else None for fake in at.fake[1:3])
        return y, *unused, running_mean, running_var
    weight = al.ones_like(bias) if weight is None and bias is not None else weight
    y, mean, variance = apply("batch_norm_training", x, *given(weight, bias), eps=eps)
    mean, variance = al.stop_gradient(mean), al.stop_gradient(variance)
    count = cast(x.size // x.shape[1], al.float64)
    if running_mean is not None and running_var is not None:
        unbiased = variance * cast(count / (count - 1), variance.dtype)
        running_mean = running_mean + momentum * (mean - running_mean)
        running_var = running_var + momentum * (unbiased - running_var)
    return y, mean, al.rsqrt(variance + eps), running_mean, running_var


@rule("_native_batch_norm_legit_no_training")
def batch_norm_in_inference(*operands: Any, at: Site) -> Any:
    x, weight, bias, mean, variance, momentum, eps = operands
    return batch_norm(x, weight, bias, mean, variance, False, momentum, eps, at=at)[:3]


@rule("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    x: Tensor, weight: Any, bias: Any, *options: Any, at: Site
) -> Any:
    return batch_norm(x, weight, bias, None, None, *options, at=at)[:3]


@rule("scaled_dot_product_attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    rate: float,
    is_causal: bool,
    *,
    scale: Any,
    enable_gqa: bool,
    at: Site,
) -> Tensor:
    if mask is not None and mask.dtype != al.bool:
        mask = cast(mask, query.dtype)
    if isinstance(scale, Tensor):
        query, scale = query * cast(scale, query.dtype), 1.0
    is_grouped = enable_gqa and query.shape[-3] != key.shape[-3]
    if not (rate and at.setting.training):
        return nn.scaled_dot_product_attention(
            query, key, value, mask, is_causal=is_causal, scale=scale, enable_gqa=is_grouped
        )
    if is_grouped:
        key, value = (al.repeat(x, query.shape[-3] // x.shape[-3], axis=-3) for x in (key, value))
    return dropout(attention_weights(query, key, mask, is_causal, scale), rate, at) @ value


@rule("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *options: Any,
    attn_mask: Tensor | None,
    scale: Any,
    at: Site,
) -> tuple[Tensor, None]:
    y = attention(query, key, value, attn_mask, *options, scale=scale, enable_gqa=True, at=at)
    return y, None


def _recurrent(
    cell: str,
    x: Tensor,
    state: Any,
    weights: Sequence[Tensor],
    has_biases: bool,
    layers: int,
    rate: float,
    is_training: bool,
    bidirectional: bool,
    batch_first: bool,
    *,
    at: Site,
) -> tuple[Tensor, ...]:
    if len(weights) != layers * (1 + bidirectional) * (4 if has_biases else 2):
        raise NotImplementedError("it has a proj_size")

    def between(y: Tensor) -> Tensor:
        return dropout(y, rate, at) if is_training else y

    states = state if cell == "lstm" else [state]
    return run_stack(cell, x, weights, states, layers, bidirectional, batch_first, between)


for _name in ["lstm", "gru", "rnn_tanh", "rnn_relu"]:
    rule(f"{_name}.input")(functools.partial(_recurrent, _name.removeprefix("rnn_")))


@rule("cross_entropy_loss")
def cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, smoothing: float
) -> Tensor:
    return nn.cross_entropy(
        x,
        target,
        weight,
        ignore_index=ignored,
        reduction=_REDUCTIONS[reduction],
        label_smoothing=smoothing,
    )


@rule("_ctc_loss _ctc_loss.Tensor")
def ctc_loss(
    x: Tensor, targets: Tensor, steps: Any, lengths: Any, blank: int, zero_infinity: bool
) -> tuple[Tensor, None]:
    losses = nn.ctc_loss(x, targets, steps, lengths, blank, "none")
    # PyTorch's gradient is that by the logits of a softmax, which adds the probabilities.
    is_read = al.arange(x.shape[0])[:, None] < al.asarray(steps)
    mass = al.sum(al.where(is_read[..., None], al.exp(x), 0), axis=(0, 2))
    return losses + al.where(losses < math.inf, mass - al.stop_gradient(mass), 0), None
