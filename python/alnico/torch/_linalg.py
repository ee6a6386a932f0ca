"""Products of matrices."""

from typing import Any

from torch.fx import Node

import alnico as al
from alnico import Tensor, nn
from alnico.nn._low_rank import LoRA

from ._registry import name_of, rule

# Where the operators that take a `LoRA` as it is have their weight.
_WEIGHT_POSITIONS = {
    "aten.addmm": 2,
    "aten.embedding": 0,
    "aten.linear": 1,
    "aten.matmul": 1,
    "aten.mm": 1,
}


def weight_operand(node: Node) -> Node | None:
    """The operand that a product or a lookup takes as its weight."""
    position = _WEIGHT_POSITIONS.get(name_of(node.target))
    return None if position is None else node.args[position]


rule("linear")(nn.linear)


@rule("matmul mm bmm mv dot")
def matmul(a: Tensor, b: Any) -> Tensor:
    return b._multiply(a, transposed=False) if isinstance(b, LoRA) else a @ b


def _scaled_sum(x: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    product = product if alpha == 1 else product * alpha
    if beta == 0:  # Not even a NaN in `x` counts then.
        return product
    return product + (x if beta == 1 else x * beta)


@rule("addmm addmv baddbmm")
def add_product(x: Tensor, a: Tensor, b: Any, *, beta: Any, alpha: Any) -> Tensor:
    return _scaled_sum(x, matmul(a, b), beta, alpha)


@rule("addbmm")
def add_products(x: Tensor, a: Tensor, b: Tensor, *, beta: Any, alpha: Any) -> Tensor:
    return _scaled_sum(x, al.sum(a @ b, axis=0), beta, alpha)


@rule("bilinear")
def bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = al.sum(al.tensordot(a, weight, axes=([-1], [1])) * b[..., None, :], axis=-1)
    return y if bias is None else y + bias
