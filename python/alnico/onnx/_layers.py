"""Dense layers, normalisation and attention."""

import math

import alnico as al
from alnico import Tensor
from alnico._core import apply, same_size
from alnico.nn import LoRA

from ._reader import read_dtype
from ._reduction import reduce
from ._registry import operator, require
from ._shape import along, iota, normalize_axis, pad, reshape, transpose
from ._values import Weight, cast, widen


@operator("MatMul")
def matmul(a: Tensor, b: Weight) -> Tensor:
    return b._multiply(a, transposed=False) if isinstance(b, LoRA) else a @ b


@operator("Gemm")
def gemm(
    a: Tensor,
    b: Weight,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    if len(b.shape) != 2:
        raise ValueError(f"expected a matrix for B, got shape {b.shape}")
    a = a.mT if transA and a.ndim > 1 else a
    y = al.nn.linear(a, b) if transB else matmul(a, b)
    if alpha != 1:
        y = y * alpha
    if c is not None and beta != 0:
        y = y + (c if beta == 1 else c * beta)
    return cast(y, a.dtype)


@operator("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> list[Tensor]:
    if not spatial:  # Each position has statistics of its own.
        return [cast((x - mean) * al.rsqrt(variance + epsilon) * scale + bias, x.dtype)]
    running = []
    if training_mode:
        old, axes = (mean, variance), (0, *range(2, x.ndim))
        mean, variance = new = al.mean(widen(x), axis=axes), al.var(widen(x), axis=axes)
        running = [
            cast(a * momentum + b * (1 - momentum), a.dtype) for a, b in zip(old, new, strict=True)
        ]
    return [
        cast(apply("batch_norm", x, mean, variance, scale, bias, eps=epsilon), x.dtype),
        *running,
    ]


def _stashed(x: Tensor, stash_type: int) -> Tensor:
    """`x` in the type of its statistics. alnico never computes them in less than float32."""
    return cast(x, al.float64) if read_dtype(stash_type) == al.float64 else x


@operator("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> list[Tensor]:
    affine = [scale] if bias is None else [scale, bias]
    y = apply("layer_norm", _stashed(x, stash_type), *affine, axis=axis, eps=epsilon)
    if outputs == 1:
        return [cast(y, x.dtype)]
    axes = range(normalize_axis(axis, x.ndim), x.ndim)
    wide = cast(x, read_dtype(stash_type))
    mean = reduce("mean", wide, axes)
    variance = reduce("mean", apply("square", wide - mean), axes)
    return [cast(y, x.dtype), mean, 1 / apply("sqrt", variance + epsilon)]


@operator("RMSNormalization")
def rms_norm(
    x: Tensor, scale: Tensor, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Tensor:
    y = apply("rms_norm", _stashed(widen(x), stash_type), axis=axis, eps=epsilon)
    return cast(y, scale.dtype) * scale


@operator("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float = 1e-5) -> Tensor:
    y = apply("layer_norm", x, axis=2, eps=epsilon)
    return y * along(1, x.ndim, scale) + along(1, x.ndim, bias)


@operator("GroupNormalization")
def group_norm_with_group_weights(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float = 1e-5
) -> Tensor:
    groups = reshape(x, x.shape[0], num_groups, math.prod(x.shape[1:]) // num_groups)
    return reshape(instance_norm(groups, scale, bias, epsilon=epsilon), *x.shape)


@operator("GroupNormalization", since=21)
def group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Tensor:
    y = al.nn.group_norm(_stashed(x, stash_type), num_groups, scale, bias, epsilon)
    return cast(y, x.dtype)


@operator("LpNormalization")
def lp_norm(x: Tensor, *, axis: int = -1, p: int = 2) -> Tensor:
    require("p", p, (1, 2))
    total = reduce("sum", apply("abs" if p == 1 else "square", widen(x)), [axis])
    length = total if p == 1 else apply("sqrt", total)
    return cast(apply("where", total == 0, 0, x / length), x.dtype)


@operator("LRN")
def local_response_norm(
    x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Tensor:
    squares = pad(apply("square", widen(x)), [(size - 1) // 2, size // 2], 0, [1])
    total = reduce("sum", apply("unfold", squares, axis=1, size=size), [-1], keepdims=False)
    return cast(x / (total * (alpha / size) + bias) ** beta, x.dtype)


@operator("Attention", since=23)
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    nonpad_kv_seqlen: Tensor | None = None,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    softmax_precision: int = 1,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    outputs: int,
) -> tuple[Tensor, Tensor, Tensor]:
    # What is refused here runs as the standard defines it, step by step.
    require("outputs", outputs, (1, 2, 3))
    require("softcap", softcap, (0,))
    require("left_window_size", left_window_size, (-1,))
    require("right_window_size", right_window_size, (-1,))
    if nonpad_kv_seqlen is not None:
        raise NotImplementedError("the input 'nonpad_kv_seqlen' is not supported")

    packed = query.ndim == 3
    if packed:
        query = split_heads(query, q_num_heads)
        key, value = split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    if past_key is not None and past_value is not None:
        key = apply("concat", past_key, key, axis=2)
        value = apply("concat", past_value, value, axis=2)
    _, heads, length, _ = query.shape

    hidden = False if mask is None or mask.dtype == al.bool else -math.inf
    if mask is not None and not same_size(mask.shape[-1], key.shape[2]):
        mask = pad(mask, [0, key.shape[2] - mask.shape[-1]], hidden, [-1])
    if is_causal and past_key is not None:
        visible = iota(key.shape[2]) <= along(0, 2, iota(length) + past_key.shape[2])
        mask = visible if mask is None else apply("where", visible, mask, hidden)

    name = "attention" if same_size(key.shape[1], heads) else "grouped_attention"
    operands = _stashed(query, softmax_precision), key, value
    masks = () if mask is None else (mask,)
    causal = bool(is_causal) and past_key is None
    y = cast(apply(name, *operands, *masks, scale=scale, causal=causal), query.dtype)
    return merge_heads(y) if packed else y, key, value


def merge_heads(x: Tensor) -> Tensor:
    """From (batch, heads, length, size) to (batch, length, heads * size)."""
    batch, heads, length, size = x.shape
    return reshape(transpose(x, perm=[0, 2, 1, 3]), batch, length, heads * size)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """The inverse of `merge_heads`."""
    return transpose(reshape(x, *x.shape[:2], heads, x.shape[2] // heads), perm=[0, 2, 1, 3])
