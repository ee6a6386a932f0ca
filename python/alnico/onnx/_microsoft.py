"""The operators that ONNX Runtime's transformer optimiser and its graph optimiser write."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import alnico as al
from alnico import Tensor
from alnico._core import apply
from alnico._ops.operands import given

from ._convolution import conv
from ._elementwise import gelu, swish
from ._layers import gemm, merge_heads, rms_norm, split_heads
from ._registry import find_operator, operator, require
from ._shape import iota
from ._values import cast, to_tensor, widen

_NEWEST_ACTIVATIONS = 22  # An opset in which they all exist.

operator("com.microsoft.Gelu")(gelu)
operator("com.microsoft.QuickGelu")(functools.partial(swish, alpha=1.702))
operator("SimplifiedLayerNormalization")(rms_norm)


@operator("com.microsoft.BiasGelu")
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return gelu(x + bias)


@operator("com.microsoft.FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(x if bias is None else x + bias, approximate="tanh")


@operator("com.microsoft.TransposeMatMul")
@operator("com.microsoft.FusedMatMul")
def fused_matmul(
    a: Tensor,
    b: Tensor,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Tensor:
    def arranged(x: Tensor, transposed: int, batch_transposed: int) -> Tensor:
        x = al.moveaxis(x, 0, -2) if batch_transposed else x
        return x.mT if transposed and x.ndim > 1 else x

    return arranged(a, transA, transBatchA) @ arranged(b, transB, transBatchB) * alpha


@operator("com.microsoft.SkipLayerNormalization")
def skip_layer_norm(
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
) -> list[Tensor]:
    total = (widen(x) if bias is None else widen(x) + bias) + skip
    mean, variance = (f(total, axis=-1, keepdims=True) for f in (al.mean, al.var))
    y = apply("layer_norm", total, *given(gamma, beta), axis=-1, eps=epsilon)
    return [cast(y, x.dtype), mean, al.rsqrt(variance + epsilon), cast(total, x.dtype)]


@operator("com.microsoft.EmbedLayerNormalization")
def embed_layer_norm(
    words: Tensor,
    segments: Tensor | None = None,
    word_table: Tensor | None = None,
    position_table: Tensor | None = None,
    segment_table: Tensor | None = None,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    if word_table is None or position_table is None:
        raise ValueError("the embeddings of words and of positions are missing")
    total = (
        widen(word_table[words])
        + position_table[iota(words.shape[1]) if positions is None else positions]
    )
    if segments is not None and segment_table is not None:
        total = total + segment_table[segments]
    lengths = al.zeros(words.shape[:1]) if mask is None else al.sum(mask == 1, axis=1)
    y = apply("layer_norm", total, *given(gamma, beta), axis=-1, eps=epsilon)
    return [cast(y, word_table.dtype), cast(lengths, al.int32), cast(total, word_table.dtype)]


@operator("com.microsoft.Attention")
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    **options: Any,
) -> list[Tensor]:
    projected = x @ weights if bias is None else x @ weights + bias
    return attend(projected, mask, past, attention_bias, **options)


def attend(
    x: Tensor,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    rotary_embedding_dim: int = 0,  # It has no effect without `do_rotary`.
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    """Self-attention, given its queries, keys and values side by side."""
    require("do_rotary", do_rotary, (0,))
    require("past_present_share_buffer", past_present_share_buffer, (0,))
    parts = al.split_with_sizes(x, qkv_hidden_sizes or [x.shape[-1] // 3] * 3, -1)
    query, key, value = (split_heads(part, num_heads) for part in parts)
    if past is not None:
        key, value = al.concat([past[0], key], axis=2), al.concat([past[1], value], axis=2)

    places = iota(key.shape[2])
    terms = [] if attention_bias is None else [attention_bias]
    if mask is not None:
        terms.append(al.where(_visible(mask, x.shape[0], places), 0, mask_filter_value))
    if unidirectional:
        own = iota(x.shape[1])[:, None] + (key.shape[2] - x.shape[1])
        terms.append(al.where(places <= own, 0, -float("inf")))
    addend = cast(functools.reduce(al.add, terms), x.dtype) if terms else None
    y = merge_heads(apply("attention", query, key, value, *given(addend), scale=scale or None))
    return [y, al.stack([key, value])] if key.shape[3] == value.shape[3] else [y]


def _visible(mask: Tensor, batch: Any, places: Tensor) -> Tensor:
    if mask.ndim > 1:
        require("the mask's rank", mask.ndim, (2, 3))
        return (mask[:, None, None] if mask.ndim == 2 else mask[:, None]) > 0
    # Each sequence's end, and perhaps then each one's start.
    bounds = al.pad(mask, (0, batch))
    ends, starts = bounds[:batch], bounds[batch : 2 * batch]
    return ((starts[:, None] <= places) & (places < ends[:, None]))[:, None, None]


def channels_first(function: Callable[[Tensor], Tensor], x: Tensor, is_last: int = 1) -> Tensor:
    """Applies a function of (batch, channels, ...) to a tensor whose channels may come last."""
    return al.moveaxis(function(al.moveaxis(x, -1, 1)), 1, -1) if is_last else function(x)


def _activated(x: Tensor, name: str, parameters: Sequence[float | None]) -> Tensor:
    """Applies the operator that was fused into another, with its parameters in their order."""
    if not name:
        return x
    names = {"Clip": ("min", "max"), "Selu": ("alpha", "gamma")}.get(name, ("alpha", "beta"))
    options = {
        key: value for key, value in zip(names, parameters, strict=False) if value is not None
    }
    if (activation := find_operator(name, _NEWEST_ACTIVATIONS)) is None:
        raise NotImplementedError(f"activation={name!r} is not supported")
    return to_tensor(activation([x], options, 1)[0])


@operator("com.microsoft.FusedConv")
def fused_conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    *,
    activation: str = "",
    activation_params: Sequence[float] = (),
    **window: Any,
) -> Tensor:
    y = conv(x, weight, bias, **window)
    return _activated(y if residual is None else y + residual, activation, activation_params)


@operator("com.microsoft.NhwcConv")
def channels_last_conv(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, **window: Any
) -> Tensor:
    return channels_first(lambda x: conv(x, al.moveaxis(weight, -1, 1), bias, **window), x)


@operator("com.microsoft.FusedGemm")
def fused_gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    activation: str = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
    activation_gamma: float | None = None,
    **options: Any,
) -> Tensor:
    second = activation_gamma if activation_beta is None else activation_beta
    return _activated(gemm(a, b, c, **options), activation, [activation_alpha, second])


@operator("com.microsoft.GemmFastGelu")
def gemm_fast_gelu(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return fast_gelu(x @ weight, bias)


@operator("com.microsoft.BiasAdd")
def bias_add(x: Tensor, bias: Tensor, skip: Tensor) -> Tensor:
    return x + bias + skip


@operator("com.microsoft.BiasSplitGelu")
def bias_split_gelu(x: Tensor, bias: Tensor) -> Tensor:
    value, gate = al.split(x + bias, 2, -1)
    return value * gelu(gate)


@operator("com.microsoft.GroupNorm")
def group_norm(
    x: Tensor,
    gamma: Tensor,
    beta: Tensor,
    *,
    activation: int,
    groups: int,
    channels_last: int = 1,
    epsilon: float = 1e-5,
) -> Tensor:
    y = channels_first(
        lambda x: al.nn.group_norm(x, groups, gamma, beta, epsilon), x, channels_last
    )
    return cast(swish(y) if activation else y, x.dtype)
