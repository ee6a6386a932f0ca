"""The backward operators in `torch.compile`'s graphs, as gradients of the forward rules."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from torch.fx import GraphModule, Node

import alnico as al
from alnico import Tensor, nn
from alnico._core import apply, gradients
from alnico._ops.operands import given

from ._convolution import adaptive_avg_pool, avg_pool, convolution, max_pool
from ._layers import flash_attention
from ._registry import Site, name_of, rule
from ._resampling import grid_sample
from ._values import along, cast

# The positions of operands that these rules compute again, so that the forward graph need not.
_UNREAD = {
    "aten._scaled_dot_product_flash_attention_for_cpu_backward": (4, 5),
    "aten.max_pool2d_with_indices_backward": (7,),
    "aten.max_pool3d_with_indices_backward": (7,),
    "aten.native_layer_norm_backward": (3, 4),
    "aten.native_group_norm_backward": (2, 3),
}
# The forward operator of these has an epsilon, at this position, which takes their place.
_EPSILONS = {"aten.native_layer_norm_backward": 4, "aten.native_group_norm_backward": 7}


def drop_unread_operands(joint: GraphModule) -> None:
    """Spares the forward half of a joint graph from computing and keeping them."""
    for node in joint.graph.nodes:
        if positions := _UNREAD.get(name := name_of(node.target)):
            stand_in = (
                _forward_of(node, positions[0]).args[_EPSILONS[name]] if name in _EPSILONS else None
            )
            for position in positions:
                node.update_arg(position, stand_in)
    joint.graph.eliminate_dead_code()


def _forward_of(backward: Node, position: int) -> Node:
    """The operator that one of the saved results came from, through any aliases."""
    source = backward.args[position]
    while source.target is not operator.getitem:
        source = source.args[0]
    return source.args[0]


def _pull_back(function: Callable[..., Tensor], cotangent: Tensor, *operands: Any) -> list[Any]:
    """The gradients of a function by its operands, of which those that are None stay so."""
    own = [None if x is None else apply("copy", x) for x in operands]
    y = function(*own)
    found = iter(gradients([y], [cast(cotangent, y.dtype)], given(*own)))
    return [None if x is None else next(found) for x in own]


@rule("convolution_backward")
def convolution_backward(g: Tensor, x: Tensor, weight: Tensor, _: Any, *window: Any) -> Any:
    by_input, by_weight = _pull_back(
        lambda x, weight: convolution(x, weight, None, *window[:-1]), g, x, weight
    )
    return by_input, by_weight, al.sum(g, axis=(0, *range(2, g.ndim)))


def _max_pool_backward(rank: int, g: Tensor, x: Tensor, *window: Any) -> Tensor:
    return _pull_back(lambda x: max_pool(rank, x, *window[:-1])[0], g, x)[0]


def _avg_pool_backward(rank: int, g: Tensor, x: Tensor, *window: Any) -> Tensor:
    return _pull_back(lambda x: avg_pool(rank, x, *window), g, x)[0]


def _adaptive_avg_pool_backward(rank: int, g: Tensor, x: Tensor) -> Tensor:
    return _pull_back(lambda x: adaptive_avg_pool(x, g.shape[-rank:]), g, x)[0]


for _rank in (2, 3):
    rule(f"max_pool{_rank}d_with_indices_backward")(functools.partial(_max_pool_backward, _rank))
    rule(f"avg_pool{_rank}d_backward")(functools.partial(_avg_pool_backward, _rank))
    rule(f"_adaptive_avg_pool{_rank}d_backward")(
        functools.partial(_adaptive_avg_pool_backward, _rank)
    )


@rule("gelu_backward")
def gelu_backward(g: Tensor, x: Tensor, *, approximate: str) -> Tensor:
    return _pull_back(lambda x: nn.gelu(x, approximate), g, x)[0]


@rule("embedding_dense_backward")
def embedding_backward(
    g: Tensor, index: Tensor, count: Any, padding: int, by_frequency: bool
) -> Tensor:
    index, rows = al.reshape(index, index.size), al.reshape(g, (index.size, g.shape[-1]))
    if by_frequency:
        rows = rows / al.index_add(al.zeros(count), 0, index, al.ones(index.size))[index, None]
    rows = al.where((index == padding)[:, None], 0, rows) if padding >= 0 else rows
    return al.index_add(al.zeros((count, g.shape[-1]), dtype=rows.dtype), 0, index, rows)


@rule("native_layer_norm_backward")
def layer_norm_backward(
    g: Tensor,
    x: Tensor,
    shape: Sequence[Any],
    eps: float,
    _: Any,
    weight: Any,
    bias: Any,
    wanted: Any,
) -> Any:
    return _pull_back(
        lambda x, w, b: nn.layer_norm(x, shape, w, b, _epsilon(eps)), g, x, weight, bias
    )


@rule("native_group_norm_backward")
def group_norm_backward(g: Tensor, x: Tensor, eps: float, _: Any, weight: Any, *sizes: Any) -> Any:
    *_, groups, _ = sizes
    bias = al.zeros(x.shape[1], dtype=x.dtype)
    return _pull_back(
        lambda x, w, b: nn.group_norm(x, groups, w, b, _epsilon(eps)), g, x, weight, bias
    )


def _epsilon(operand: Any) -> float:
    if not isinstance(operand, float | int):  # The graph did not pass `drop_unread_operands`.
        raise NotImplementedError("it is called directly")
    return operand


@rule("native_batch_norm_backward")
def batch_norm_backward(
    g: Tensor,
    x: Tensor,
    weight: Tensor | None,
    running_mean: Tensor,
    running_var: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    is_training: bool,
    eps: float,
    _: Any,
) -> Any:
    if is_training:
        return apply(
            "batch_norm_gradient", x, g, mean, inverse_deviation**-2, *given(weight), eps=0.0
        )
    scale, others = al.rsqrt(running_var + eps), (0, *range(2, x.ndim))
    by_weight = al.sum(g * (x - along(running_mean, 1, x.ndim)), axis=others) * scale
    by_input = g * along(scale if weight is None else scale * weight, 1, x.ndim)
    return by_input, by_weight, al.sum(g, axis=others)


@rule("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    g: Tensor, *operands: Any, attn_mask: Tensor | None, scale: Any, at: Site
) -> Any:
    query, key, value, _, _, *options = operands

    def attend(*parts: Tensor) -> Tensor:
        return flash_attention(*parts, *options, attn_mask=attn_mask, scale=scale, at=at)[0]

    return _pull_back(attend, g, query, key, value)


@rule("grid_sampler_2d_backward grid_sampler_3d_backward")
def grid_sample_backward(g: Tensor, x: Tensor, grid: Tensor, *options: Any) -> Any:
    return _pull_back(lambda *both: grid_sample(*both, *options[:-1]), g, x, grid)
