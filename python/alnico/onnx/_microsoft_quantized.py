"""The operators that ONNX Runtime's quantisers write, and its optimiser makes of those."""

import functools
from collections.abc import Callable
from typing import Any

import alnico as al
from alnico import Tensor

from ._convolution import average_pool, max_pool
from ._elementwise import leaky_relu
from ._microsoft import attend, channels_first, embed_layer_norm
from ._quantization import (
    dequantize,
    integer_matmul,
    quantize,
    quantize_dynamically,
    quantized_conv,
    requantize,
)
from ._recurrent import recurrent_layer
from ._reduction import flat_softmax, global_average_pool, reduce_mean
from ._registry import operator
from ._values import cast, known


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


@operator("com.microsoft.MatMulIntegerToFloat")
def scaled_integer_matmul(
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    y = cast(integer_matmul(a, b, a_zero, b_zero), al.float32) * (a_scale * b_scale)
    return cast(y if bias is None else y + bias, a_scale.dtype)


@operator("com.microsoft.DynamicQuantizeMatMul")
def dynamically_quantized_matmul(
    a: Tensor, b: Tensor, b_scale: Tensor, b_zero: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    codes, a_scale, a_zero = quantize_dynamically(a)
    return scaled_integer_matmul(codes, b, a_scale, b_scale, a_zero, b_zero, bias)


@operator("com.microsoft.DynamicQuantizeLSTM", folding="never")
def quantized_lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    peepholes: Tensor | None = None,
    w_scale: Tensor | None = None,
    w_zero: Tensor | None = None,
    r_scale: Tensor | None = None,
    r_zero: Tensor | None = None,
    **options: Any,
) -> list[Tensor]:
    """Only the weights are rounded here. ONNX Runtime also rounds the inputs and each state."""

    def weight(codes: Tensor, scale: Tensor | None, zero: Tensor | None) -> Tensor:
        if scale is None or zero is None:
            raise ValueError("the scales and zero points of its weights are missing")
        scale, zero = (al.reshape(p, (codes.shape[0], 1, -1)) for p in (scale, zero))
        return al.dequantize(codes, scale, zero).mT

    w, r = weight(w, w_scale, w_zero), weight(r, r_scale, r_zero)
    return recurrent_layer("LSTM", x, w, r, b, lengths, h, c, peepholes, **options)


@operator("com.microsoft.QAttention")
def quantized_attention(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    **options: Any,
) -> list[Tensor]:
    projected = scaled_integer_matmul(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias)
    return attend(projected, mask, past, **options)


@operator("com.microsoft.QEmbedLayerNormalization")
def quantized_embed_layer_norm(
    words: Tensor, segments: Tensor | None = None, *rest: Tensor | None, epsilon: float = 1e-12
) -> list[Tensor]:
    """Three tables, gamma and beta come first, and after the mask their scales and zero points."""
    codes, mask, scales, zeros = rest[:5], rest[5], rest[6:11], rest[11:]
    weights = [
        None if x is None or scale is None else dequantize(x, scale, zero)
        for x, scale, zero in zip(codes, scales, zeros, strict=True)
    ]
    return embed_layer_norm(words, segments, *weights, mask=mask, epsilon=epsilon)[:2]  # type: ignore[misc]


@operator("com.microsoft.QLinearConv")
def quantized_conv_in_any_layout(
    x: Tensor, *rest: Tensor, channels_last: int = 0, **window: Any
) -> Tensor:
    return channels_first(lambda x: quantized_conv(x, *rest, **window), x, channels_last)


@operator("com.microsoft.NhwcMaxPool")
def channels_last_max_pool(x: Tensor, **window: Any) -> Tensor:
    return channels_first(lambda x: max_pool(x, outputs=1, **window)[0], x)


def _quantized_like(x: Tensor, y: Tensor, scale: Tensor, zero: Tensor | None) -> Tensor:
    """`y` in the type of `x`. A zero point that is left out is 0."""
    return quantize(y, scale, cast(known(0), x.dtype) if zero is None else zero)


@operator("com.microsoft.QLinearConcat")
def quantized_concat(scale: Tensor, zero: Tensor, *parts: Tensor, axis: int) -> Tensor:
    floats = [dequantize(*parts[i : i + 3]) for i in range(0, len(parts), 3)]
    return quantize(al.concat(floats, axis=axis), scale, zero)


@operator("com.microsoft.QLinearWhere")
def quantized_where(condition: Tensor, *operands: Tensor) -> Tensor:
    return _binary_in_floats(functools.partial(al.where, condition), *operands)


def _unary_in_floats(
    function: Callable[..., Tensor],
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    *,
    channels_last: int = 0,
    **options: Any,
) -> Tensor:
    if scale is None:
        raise ValueError("the scale of its result is missing")
    floats = dequantize(x, x_scale, x_zero)
    y = channels_first(functools.partial(function, **options), floats, channels_last)
    return _quantized_like(x, y, scale, zero)


def _binary_in_floats(
    function: Callable[[Tensor, Tensor], Tensor],
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor | None = None,
    b: Tensor | None = None,
    b_scale: Tensor | None = None,
    b_zero: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
) -> Tensor:
    if b is None or b_scale is None or scale is None:
        raise ValueError("its second operand or a scale is missing")
    y = function(dequantize(a, a_scale, a_zero), dequantize(b, b_scale, b_zero))
    return _quantized_like(a, y, scale, zero)


def _softmax_of_opset(x: Tensor, *, opset: int = 13, axis: int | None = None) -> Tensor:
    if opset < 13:
        return flat_softmax("softmax", x, axis=1 if axis is None else axis)
    return al.nn.softmax(x, axis=-1 if axis is None else axis)


_UNARY: dict[str, Callable[..., Tensor]] = {
    "AveragePool": average_pool,
    "GlobalAveragePool": global_average_pool,
    "LeakyRelu": leaky_relu,
    "ReduceMean": reduce_mean,
    "Sigmoid": al.nn.sigmoid,
    "Softmax": _softmax_of_opset,
}
for _name, _function in _UNARY.items():
    operator(f"com.microsoft.QLinear{_name}")(functools.partial(_unary_in_floats, _function))

operator("com.microsoft.QLinearAdd")(functools.partial(_binary_in_floats, al.add))
operator("com.microsoft.QLinearMul")(functools.partial(_binary_in_floats, al.multiply))
