"""Branches and loops."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

import alnico as al
from alnico import Tensor
from alnico._core import dynamic_cond
from alnico._ops.sizes import read_size

from ._registry import Site, rule
from ._values import cast

_control = torch.ops.higher_order


def _truth(x: Any) -> Tensor:
    return al.reshape(cast(x, al.bool), ())


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    """The results of a body, which must all be tensors."""
    if not all(isinstance(x, Tensor) for x in values):
        raise NotImplementedError("it gives a value that is not a tensor")
    return list(values)


@rule(_control.cond)
def cond(
    predicate: Any,
    if_true: GraphModule,
    if_false: GraphModule,
    operands: Sequence[Any],
    *,
    at: Site,
) -> Sequence[Tensor]:
    choose = dynamic_cond if has_free_unbacked_symbols(at.fake) else al.cond
    return choose(
        _truth(predicate),
        lambda: _tensors(at.call(if_true, operands)),
        lambda: _tensors(at.call(if_false, operands)),
    )


@rule(_control.while_loop)
def while_loop(
    condition: GraphModule,
    body: GraphModule,
    carried: Sequence[Any],
    others: Sequence[Any],
    *,
    at: Site,
) -> Sequence[Any]:
    is_count = [not isinstance(x, Tensor) for x in carried]

    def packed(values: Sequence[Any]) -> list[Tensor]:
        return [
            cast(x, al.int64) if count else x for x, count in zip(values, is_count, strict=True)
        ]

    def unpacked(state: Sequence[Tensor]) -> list[Any]:
        return [
            read_size(x, signed=True) if count else x
            for x, count in zip(state, is_count, strict=True)
        ]

    last = al.while_loop(
        lambda state: _truth(at.call(condition, [*unpacked(state), *others])[0]),
        lambda state: packed(at.call(body, [*unpacked(state), *others])),
        packed(carried),
    )
    return unpacked(last)


@rule(_control.scan)
def scan(
    body: GraphModule,
    initial: Sequence[Tensor],
    sequences: Sequence[Tensor],
    others: Sequence[Any],
    *,
    at: Site,
) -> Sequence[Tensor]:
    def step(state: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = _tensors(at.call(body, [*state, *slices, *others]))
        return results[: len(state)], results[len(state) :]

    last, stacked = al.scan(step, list(initial), list(sequences))
    return [*last, *stacked]


rule(_control.map_impl)(
    lambda body, sequences, others, *, at: scan(body, [], sequences, others, at=at)
)
