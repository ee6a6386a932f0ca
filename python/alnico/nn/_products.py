"""Linear layers and attention."""

from alnico._core import Tensor, apply
from alnico._ops.operands import given
from alnico._typing import TensorLike


def linear(x: TensorLike, /, weight: TensorLike, bias: TensorLike | None = None) -> Tensor:
    """`x @ weight.mT + bias`, for a weight of shape (outputs, inputs)."""
    y = apply("matmul", x, apply("matrix_transpose", weight))
    return y if bias is None else y + bias


def embedding(indices: TensorLike, /, weight: TensorLike) -> Tensor:
    """The rows of `weight` that `indices` name, along a new last axis."""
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
