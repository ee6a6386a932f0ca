"""Linear layers and attention."""

from alnico._core import Tensor, apply
from alnico._ops.operands import given
from alnico._ops.quantized_matrix import QuantizedMatrix
from alnico._typing import TensorLike

from ._low_rank import LoRA


def linear(
    x: TensorLike, /, weight: TensorLike | QuantizedMatrix | LoRA, bias: TensorLike | None = None
) -> Tensor:
    """`x @ weight.mT + bias`, for a weight of shape (outputs, inputs)."""
    if isinstance(weight, QuantizedMatrix):
        y = weight._apply("quantized_matmul", x)
    elif isinstance(weight, LoRA):
        y = weight._multiply(x, transposed=True)
    else:
        y = apply("matmul", x, apply("matrix_transpose", weight))
    return y if bias is None else y + bias


def embedding(indices: TensorLike, /, weight: TensorLike | QuantizedMatrix | LoRA) -> Tensor:
    """The rows of `weight` that `indices` name, along a new last axis.

    Those of a quantised matrix come as float32.
    """
    if isinstance(weight, QuantizedMatrix):
        return weight._apply("quantized_take", indices)
    if isinstance(weight, LoRA):
        return weight._take(indices)
    return apply("take", weight, indices, axis=0)


def scaled_dot_product_attention(
    query: TensorLike,
    key: TensorLike,
    value: TensorLike,
    attn_mask: TensorLike | None = None,
    *,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(scale * query @ key.mT + attn_mask) @ value`.

    A bool mask keeps the scores where it is true, and a row with none gives zeros. `scale`
    defaults to one over the square root of the queries' last size. With `enable_gqa`, each head
    (axis -3) of the keys and the values serves an equal group of the queries' heads.
    """
    name = "grouped_attention" if enable_gqa else "attention"
    return apply(name, query, key, value, *given(attn_mask), causal=is_causal, scale=scale)


def cached_attention(
    query: TensorLike,
    keys: TensorLike,
    values: TensorLike,
    start: TensorLike,
    *,
    scale: float | None = None,
    window: int | None = None,
) -> Tensor:
    """Causal attention of new tokens over a key/value cache that already holds them.

    `query` is (..., heads, tokens, depth), and the caches are (..., groups, capacity, depth), in
    any float type. Token `i` stands at position `start + i`, and sees the `window` keys that end
    there, or by default all up to there. `start` is an integer tensor, so one plan serves every
    position, and the work depends on that position and not on the capacity.
    """
    return apply("cached_attention", query, keys, values, start, scale=scale, window=window)


def rotary_embedding(
    x: TensorLike,
    /,
    cos: TensorLike,
    sin: TensorLike,
    *,
    interleaved: bool = False,
    size: int | None = None,
) -> Tensor:
    """Rotates pairs among the first `size` features of `x`, which by default are all.

    Feature `i` pairs with `i + size / 2`, or if `interleaved` with its neighbour. `cos` and `sin`
    have an entry for each pair or for each feature, and broadcast along the other axes.
    """
    return apply("rotary_embedding", x, cos, sin, interleaved=interleaved, size=size)
