"""Branches and loops."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

import alnico as al
from alnico import Tensor, _core

from ._functions import all_nodes
from ._registry import operator
from ._shape import normalize_axis, reshape
from ._values import (
    Absent,
    AnyValue,
    Body,
    NotConstantError,
    SizeArray,
    TensorList,
    Value,
    assuming,
    is_known,
    known,
    to_number,
    to_sizes,
    to_tensor,
    typically,
)

MAX_UNROLLED = 10_000


@operator("If", folding="never")
def branch(condition: AnyValue, *, then_branch: Body, else_branch: Body) -> Sequence[Value]:
    if is_known(condition):
        return (then_branch if to_number(condition) else else_branch).run()
    try:
        return _core.dynamic_cond(
            to_tensor(condition),
            lambda: _tensors(then_branch.run()),
            lambda: _tensors(else_branch.run()),
        )
    except ValueError as error:
        if "different ranks" not in str(error):
            raise
        if not isinstance(condition, SizeArray):
            raise NotConstantError(str(error)) from None
    # This is how PyTorch exports squeeze. A rank cannot wait for the run, so take the usual branch.
    (truth,) = to_sizes(condition)
    chosen, holds = (then_branch, truth) if typically(truth) else (else_branch, 1 - truth)
    return [assuming(holds, x, "an If") for x in _tensors(chosen.run())]


@operator("Loop", folding="never")
def loop(
    limit: Tensor | None = None, condition: Tensor | None = None, *initial: AnyValue, body: Body
) -> Sequence[Value]:
    if limit is None and condition is None:
        raise ValueError("it has neither a trip count nor a condition, so it would never end")
    going = known(True) if condition is None else condition

    def may_start(index: Tensor, verdict: Tensor) -> Tensor:
        # Without a first condition, ONNX ignores the body's.
        allowed = going if condition is None else reshape(verdict)
        return allowed if limit is None else allowed & (index < reshape(limit))

    if not _needs_unrolling(body, initial):

        def step(_: Tensor, index: Tensor, *state: Tensor) -> list[Tensor]:
            verdict, *rest = _tensors(body.run(index, known(np.full(going.shape, True)), *state))
            return [may_start(index + 1, verdict), index + 1, *rest]

        first = known(0)
        return _core.dynamic_loop(step, [may_start(first, going), first, *_tensors(initial)])[2:]

    state, verdict = initial, going
    rows: list[list[Tensor]] = []
    for index in map(known, itertools.count()):
        if not is_known(starts := may_start(index, verdict)):
            raise NotConstantError(
                "a loop over sequences needs a trip count that is known on import; "
                "if sizes decide it, give them in shapes="
            )
        if not to_number(starts):
            break
        if len(rows) == MAX_UNROLLED:
            raise ValueError(f"a loop over sequences may take at most {MAX_UNROLLED:,} steps")
        next_verdict, *rest = body.run(index, verdict, *state)
        verdict, state = to_tensor(next_verdict), tuple(rest[: len(initial)])
        rows.append(_tensors(rest[len(initial) :]))
    return [*state, *(al.stack(column) for column in zip(*rows, strict=True))]


def _needs_unrolling(body: Body, state: Sequence[Value]) -> bool:
    """Sequences exist only on import, so a loop that builds or indexes them runs then."""
    return any(isinstance(x, TensorList | Absent) for x in state) or any(
        node.op_type == "SequenceInsert" for node in all_nodes(body.source)
    )


@operator("Scan", since=9, folding="never")
def scan(
    *operands: Tensor,
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    carried = len(operands) - num_scan_inputs
    if not 0 <= carried < len(operands):
        raise ValueError(f"expected from 1 to {len(operands)} scan inputs, got {num_scan_inputs}")
    each: Any = functools.partial(itertools.zip_longest, fillvalue=0)
    sequences = [
        _ordered(al.moveaxis(x, axis, 0), backwards)
        for x, axis, backwards in each(operands[carried:], scan_input_axes, scan_input_directions)
    ]
    results = _core.scan(lambda *xs: _tensors(body.run(*xs)), operands[:carried], sequences, False)
    stacks = [
        al.moveaxis(_ordered(y, backwards), 0, normalize_axis(axis, y.ndim))
        for y, axis, backwards in each(results[carried:], scan_output_axes, scan_output_directions)
    ]
    return [*results[:carried], *stacks]


@operator("Scan", since=8, folding="never")
def scan_batches(
    lengths: Tensor | None = None,
    *operands: Tensor,
    body: Body,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> Sequence[Tensor]:
    if lengths is not None:
        raise NotImplementedError("the input 'sequence_lens' is not supported")
    one = functools.partial(
        scan, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions
    )
    return _core.scan(one, [], operands, False)


def _ordered(x: Tensor, backwards: int) -> Tensor:
    return al.flip(x, axis=0) if backwards else x


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    if any(isinstance(value, TensorList | Absent) for value in values):
        raise NotConstantError(
            "a condition that decides a sequence or an optional value must be a constant"
        )
    return list(map(to_tensor, values))
