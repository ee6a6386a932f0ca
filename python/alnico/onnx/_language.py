"""The layers of language models, as ONNX Runtime's optimiser and model builder write them."""

import functools
import math
from typing import Any

import alnico as al
from alnico import Tensor, nn
from alnico._core import apply, size_max
from alnico._ops.operands import given

from ._indexing import tensor_scatter
from ._layers import merge_heads, split_heads
from ._registry import operator, require
from ._shape import iota, reshape
from ._values import Count, cast, widen


@operator("com.microsoft.SkipSimplifiedLayerNormalization")
def skip_rms_norm(
    x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None, *, epsilon: float = 1e-12
) -> list[Tensor]:
    total = (widen(x) if bias is None else widen(x) + bias) + skip
    y = apply("rms_norm", total, gamma, axis=-1, eps=epsilon)
    mean_square = al.mean(al.square(total), axis=-1, keepdims=True)
    statistics = al.zeros_like(mean_square), al.rsqrt(mean_square + epsilon)
    return [cast(y, x.dtype), *statistics, cast(total, x.dtype)]


def _rotate(
    heads: Tensor, positions: Tensor, cos: Tensor, sin: Tensor, interleaved: int, size: int = 0
) -> Tensor:
    """`heads` is (batch, heads, tokens, depth), and `positions` is (batch, tokens)."""
    size = size or 2 * cos.shape[-1]
    cos, sin = (nn.embedding(positions, table[:, : size // 2])[:, None] for table in (cos, sin))
    return nn.rotary_embedding(heads, cos, sin, interleaved=bool(interleaved), size=size)


@operator("com.microsoft.RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    positions: Tensor,
    cos: Tensor,
    sin: Tensor,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Tensor:
    require("is_packed_batching", is_packed_batching, (0,))
    require("scale", scale, (1,))
    if positions.ndim < 2:  # Only that of the first token.
        positions = reshape(positions, 1, 1) + iota(x.shape[-2])
    if x.ndim == 4:
        return _rotate(x, positions, cos, sin, interleaved, rotary_embedding_dim)
    heads = split_heads(x, num_heads or x.shape[2] // (2 * cos.shape[-1]))
    return merge_heads(_rotate(heads, positions, cos, sin, interleaved, rotary_embedding_dim))


@operator("com.microsoft.GroupQueryAttention")
def group_query_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    last_positions: Tensor | None = None,
    total_length: Count | None = None,
    cos: Tensor | None = None,
    sin: Tensor | None = None,
    positions: Tensor | None = None,
    attention_bias: Tensor | None = None,
    head_sink: Tensor | None = None,
    key_scale: Tensor | None = None,  # These two apply only to a quantised cache.
    value_scale: Tensor | None = None,
    query_norm: Tensor | None = None,
    key_norm: Tensor | None = None,
    query_lengths: Tensor | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    local_window_size: int = -1,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    qk_output: int = 0,
    k_quant_type: str = "NONE",
    v_quant_type: str = "NONE",
) -> list[Tensor]:
    require("causal", causal, (1,))
    require("qk_output", qk_output, (0,))
    require("k_quant_type", k_quant_type, ("NONE",))
    require("v_quant_type", v_quant_type, ("NONE",))
    if any(x is not None for x in (query_norm, key_norm, query_lengths)):
        raise NotImplementedError("norms of the heads and 'query_seqlens' are not supported")
    if last_positions is None or total_length is None:
        raise ValueError("the inputs 'seqlens_k' and 'total_sequence_length' are missing")
    if key is None or value is None:
        all_heads = split_heads(query, num_heads + 2 * kv_num_heads)
        to_rotate, value = [all_heads[:, :-kv_num_heads]], all_heads[:, -kv_num_heads:]
    else:
        to_rotate = [split_heads(query, num_heads), split_heads(key, kv_num_heads)]
        value = split_heads(value, kv_num_heads)

    # A first prompt may be padded on the right, and then ends before its last row.
    batch, _, count, depth = value.shape
    start = al.maximum(cast(reshape(last_positions, batch), al.int64) + 1 - count, 0)
    places = start[:, None] + iota(count)
    if do_rotary:
        if cos is None or sin is None:
            raise ValueError("the inputs 'cos_cache' and 'sin_cache' are missing")
        turns = places
        if positions is not None:  # For a first prompt, only the first of them counts.
            is_first = al.full((), total_length - count) == 0
            turns = al.where(is_first, positions[:1, :1] + iota(count), positions)
        to_rotate = [_rotate(x, turns, cos, sin, rotary_interleaved) for x in to_rotate]
    query, key = to_rotate[0][:, :num_heads], to_rotate[-1][:, -kv_num_heads:]

    def updated(past: Tensor | None, new: Tensor) -> Tensor:
        """A cache that has room keeps its size, and any other grows."""
        if past is None:
            past = al.zeros((batch, kv_num_heads, 0, depth), dtype=new.dtype)
        past = reshape(past, batch, kv_num_heads, past.shape[2], depth)
        growth = size_max(total_length - past.shape[2], 0)
        return tensor_scatter(al.pad(past, [(0, 0), (0, 0), (0, growth), (0, 0)]), new, start)

    keys, values = updated(past_key, key), updated(past_value, value)
    scale = scale or 1 / math.sqrt(depth)
    window = local_window_size if local_window_size > 0 else None
    if head_sink is None and smooth_softmax == 1:
        head_sink = al.zeros((num_heads,))
    if attention_bias is None and head_sink is None and not softcap:
        y = nn.cached_attention(query, keys, values, start, scale=scale, window=window)
    else:
        seen = keys[:, :, :total_length], values[:, :, :total_length]
        y = _attend(query * scale, *seen, places, window, softcap, attention_bias, head_sink)
    return [merge_heads(y), keys, values]


def _attend(
    query: Tensor,
    keys: Tensor,
    values: Tensor,
    places: Tensor,
    window: int | None,
    softcap: float,
    bias: Tensor | None,
    sinks: Tensor | None,
) -> Tensor:
    """Step by step, for the options that `cached_attention` lacks."""
    sharers = query.shape[1] // keys.shape[1]
    keys, values = (al.repeat(widen(x), sharers, axis=1) for x in (keys, values))
    scores = widen(query) @ keys.mT
    if softcap:
        scores = al.tanh(scores / softcap) * softcap
    if bias is not None:
        scores = scores + bias[..., : keys.shape[2]]
    behind = places[:, None, :, None] - iota(keys.shape[2])
    sees = (behind >= 0) if window is None else (behind >= 0) & (behind < window)
    scores = al.where(sees, scores, -math.inf)
    if sinks is not None:  # Each is the score of one more key, whose value is 0.
        column = al.broadcast_to(widen(sinks)[:, None, None], (*scores.shape[:-1], 1))
        scores = al.concat([scores, column], axis=-1)
    return cast(nn.softmax(scores, axis=-1)[..., : keys.shape[2]] @ values, query.dtype)


@operator("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    shared_past_length: Tensor | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    if shared_past_length is not None:
        raise NotImplementedError("the input 'past_sequence_length' is not supported")
    is_projected = key is not None and key.ndim == 4  # Such keys and values have their biases.
    query, key, value = _heads(query, key, value, num_heads)
    if bias is not None:
        sizes = [num_heads * x.shape[3] for x in (query, key, value)]
        biases = [reshape(b, num_heads, 1, -1) for b in al.split_with_sizes(bias, sizes)]
        query = query + biases[0]
        if not is_projected:
            key, value = key + biases[1], value + biases[2]
    if past_key is not None and past_value is not None:
        key, value = al.concat([past_key, key], axis=2), al.concat([past_value, value], axis=2)

    places = iota(key.shape[2])
    terms: list[Any] = [*given(attention_bias)]
    if mask is not None:
        visible = places < mask[: query.shape[0], None] if mask.ndim == 1 else mask > 0
        visible = visible[:, None, None] if visible.ndim == 2 else visible[:, None]
        terms.append(al.where(visible, 0, mask_filter_value))
    if unidirectional:
        own = iota(query.shape[2])[:, None] + (key.shape[2] - query.shape[2])
        terms.append(al.where(places <= own, 0, -math.inf))
    addend = cast(functools.reduce(al.add, terms), query.dtype) if terms else None
    y = nn.scaled_dot_product_attention(query, key, value, addend, scale=scale or None)
    return [merge_heads(y), key, value]


def _heads(query: Tensor, key: Tensor | None, value: Tensor | None, count: int) -> list[Tensor]:
    """Each as (batch, heads, tokens, depth), however they are packed."""

    def unpacked(packed: Tensor) -> list[Tensor]:
        return list(al.unstack(al.permute_dims(packed, (3, 0, 2, 1, 4))))

    if key is None:
        return unpacked(query)
    if value is None:
        return [split_heads(query, count), *unpacked(key)]
    return [x if x.ndim == 4 else split_heads(x, count) for x in (query, key, value)]
