"""Attention whose weights are stored, and the multi-head layer."""

import math

from alnico._core import Tensor, apply, as_tensor
from alnico._ops.creation import astype, ones, tril, zeros
from alnico._ops.elementwise import where
from alnico._ops.manipulation import reshape, swapaxes
from alnico._typing import TensorLike

from .. import random
from ._activation import softmax
from ._layers import Dropout, Linear, drawn, filled
from ._low_rank import LoRA
from ._module import Module
from ._products import linear, scaled_dot_product_attention


def attention_weights(
    query: Tensor, key: Tensor, mask: Tensor | None, is_causal: bool, scale: float | None
) -> Tensor:
    """What `scaled_dot_product_attention` multiplies the values by, for dropout to act on."""
    scores = (query @ key.mT) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if is_causal:
        scores = where(tril(ones(scores.shape[-2:], dtype="bool")), scores, -math.inf)
    if mask is None:
        return softmax(scores)
    # A row that is all masked gives zeros. Leaving it unmasked keeps NaN out of the gradient.
    bias = _as_bias(mask, scores)
    is_open = apply("any", bias != -math.inf, axes=-1, keepdims=True)
    return softmax(scores + where(is_open, bias, 0)) * astype(is_open, scores.dtype)


def _as_bias(mask: Tensor, like: Tensor) -> Tensor:
    """A mask as a term to add. A bool one keeps what is true."""
    term = where(mask, 0.0, -math.inf) if mask.dtype.name == "bool" else mask
    return astype(term, like.dtype, copy=False)


class MultiheadAttention(Module):
    """Attention with projections of its own, over (length, batch, embed_dim) or `batch_first`."""

    _linear_weights = ("in_proj_weight",)

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        batch_first: bool = False,
    ) -> None:
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(
                f"MultiheadAttention: cannot divide {embed_dim} features among {num_heads} heads"
            )
        shape, xavier = (3 * embed_dim, embed_dim), math.sqrt(6 / (4 * embed_dim))
        self.in_proj_weight = drawn(lambda: random.uniform(-xavier, xavier, shape))
        self.in_proj_bias = filled(zeros, 3 * embed_dim) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias=False)
        self.out_proj.bias = filled(zeros, embed_dim) if bias else None
        self.dropout = Dropout(dropout) if dropout else None
        self.num_heads, self.batch_first = num_heads, batch_first

    def __call__(
        self,
        query: TensorLike,
        key: TensorLike,
        value: TensorLike,
        key_padding_mask: TensorLike | None = None,
        need_weights: bool = True,
        attn_mask: TensorLike | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
        *,
        training: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, and the weights if they are needed. A bool mask hides what is true.

        `key_padding_mask` is (batch, keys), and `attn_mask` is (queries, keys) or has a first
        axis of batch * heads. Inputs without a batch axis are taken too.
        """
        is_batched = as_tensor(query).ndim == 3
        q, k, v = (self._heads(x, part) for part, x in enumerate((query, key, value)))
        terms = []
        if attn_mask is not None:
            mask = as_tensor(attn_mask)
            terms.append(reshape(mask, (*q.shape[:3], k.shape[2])) if mask.ndim == 3 else mask)
        if key_padding_mask is not None:
            terms.append(reshape(key_padding_mask, (q.shape[0], 1, 1, k.shape[2])))
        biases = [_as_bias(~x if x.dtype.name == "bool" else x, q) for x in terms]
        bias = sum(biases[1:], biases[0]) if biases else None
        is_causal = is_causal and attn_mask is None  # Beside a mask, it only describes that.

        weights = None
        if need_weights or (training and self.dropout):
            weights = attention_weights(q, k, bias, is_causal, None)
            weights = self.dropout(weights, training=training) if self.dropout else weights
            y = weights @ v
        else:
            y = scaled_dot_product_attention(q, k, v, bias, is_causal=is_causal)
        y = self.out_proj(reshape(swapaxes(y, 1, 2), (q.shape[0], q.shape[2], -1)))
        y = y[0] if not is_batched else y if self.batch_first else swapaxes(y, 0, 1)
        if weights is None or not need_weights:
            return y, None
        weights = apply("mean", weights, axes=1) if average_attn_weights else weights
        return y, weights if is_batched else weights[0]

    def _heads(self, given: TensorLike, part: int) -> Tensor:
        """The queries, keys or values, as (batch, heads, length, depth)."""
        x, width = as_tensor(given), self.in_proj_weight.shape[1]
        if x.ndim not in (2, 3):
            raise ValueError(f"MultiheadAttention: expected 2 or 3 axes, got shape {x.shape}")
        x = x[None] if x.ndim == 2 else x if self.batch_first else swapaxes(x, 0, 1)
        rows = slice(part * width, (part + 1) * width)
        if isinstance(self.in_proj_weight, LoRA):
            x = linear(x, self.in_proj_weight)[..., rows]
        else:
            x = linear(x, self.in_proj_weight[rows])
        x = x if self.in_proj_bias is None else x + self.in_proj_bias[rows]
        return swapaxes(reshape(x, (*x.shape[:2], self.num_heads, width // self.num_heads)), 1, 2)
