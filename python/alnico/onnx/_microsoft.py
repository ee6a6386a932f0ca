"""The operators that ONNX Runtime's transformer optimiser and its quantiser write."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import alnico as al
from alnico import Tensor
from alnico._core import apply
from alnico._ops.operands import given

from ._convolution import average_pool
from ._elementwise import gelu, leaky_relu, swish
from ._layers import merge_heads, rms_norm, split_heads
from ._quantization import dequantize, integer_matmul, quantize, requantize
from ._reduction import global_average_pool
from ._registry import operator, require
from ._shape import iota
from ._values import cast

operator("com.microsoft.Gelu")(gelu)
operator("com.microsoft.QuickGelu")(functools.partial(swish, alpha=1.702))
operator("SimplifiedLayerNormalization")(rms_norm)


@operator("com.microsoft.BiasGelu")
def bias_gelu(x: Tensor, bias: Tensor) -> Tensor:
    return gelu(x + bias)


@operator("com.microsoft.FastGelu")
def fast_gelu(x: Tensor, bias: Tensor | None = None) -> Tensor:
    return gelu(x if bias is None else x + bias, approximate="tanh")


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
    total = (x if bias is None else x + bias) + skip
    mean, variance = (f(total, axis=-1, keepdims=True) for f in (al.mean, al.var))
    y = apply("layer_norm", total, *given(gamma, beta), axis=-1, eps=epsilon)
    return [y, mean, al.rsqrt(variance + epsilon), total]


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
        word_table[words] + position_table[iota(words.shape[1]) if positions is None else positions]
    )
    if segments is not None and segment_table is not None:
        total = total + segment_table[segments]
    lengths = al.zeros(words.shape[:1]) if mask is None else al.sum(mask == 1, axis=1)
    y = apply("layer_norm", total, *given(gamma, beta), axis=-1, eps=epsilon)
    return [y, cast(lengths, al.int32), total]


@operator("com.microsoft.Attention")
def attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Tensor]:
    require("do_rotary", do_rotary, (0,))
    require("past_present_share_buffer", past_present_share_buffer, (0,))
    projected = x @ weights if bias is None else x @ weights + bias
    parts = al.split_with_sizes(projected, qkv_hidden_sizes or [weights.shape[1] // 3] * 3, -1)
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


@operator("com.microsoft.QGemm")
def quantized_gemm(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    sums = integer_matmul(a.mT if transA else a, b.mT if transB else b, a_zero, b_zero)
    sums, factor = cast(sums if c is None else sums + c, al.float32), a_scale * b_scale * alpha
    return (
        sums * factor if scale is None or zero is None else requantize(sums, factor / scale, zero)
    )


@operator("com.microsoft.QLinearConcat")
def quantized_concat(scale: Tensor, zero: Tensor, *parts: Tensor, axis: int) -> Tensor:
    floats = [dequantize(*parts[i : i + 3]) for i in range(0, len(parts), 3)]
    return quantize(al.concat(floats, axis=axis), scale, zero)


def _in_floats(
    function: Callable[..., Tensor],
    *operands: Tensor,
    channels_last: int = 0,
    opset: int = 13,
    **options: Any,
) -> Tensor:
    """Each operand comes with its scale and zero point, and those of the result come last."""
    require("channels_last", channels_last, (0,))
    if opset < 13:
        require("axis", options.get("axis", 1), (-1, operands[0].ndim - 1))
    floats = [dequantize(*operands[i : i + 3]) for i in range(0, len(operands) - 2, 3)]
    return quantize(function(*floats, **options), *operands[-2:])


_QUANTIZED: dict[str, Callable[..., Tensor]] = {
    "Add": al.add,
    "AveragePool": average_pool,
    "GlobalAveragePool": global_average_pool,
    "LeakyRelu": leaky_relu,
    "Mul": al.multiply,
    "Sigmoid": al.nn.sigmoid,
    "Softmax": al.nn.softmax,
}
for _name, _function in _QUANTIZED.items():
    operator(f"com.microsoft.QLinear{_name}")(functools.partial(_in_floats, _function))
