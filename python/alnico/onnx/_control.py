"""Branches and loops."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, ValueInfoProto

import alnico as al
from alnico import Tensor, _core

from ._assumptions import assuming, assuming_rank, collecting, typically
from ._limits import LimitError
from ._nodes import all_nodes
from ._reader import read_dtype
from ._registry import operator
from ._shape import normalize_axis, reshape
from ._values import (
    Absent,
    AnyValue,
    Body,
    Dim,
    NotConstantError,
    SizeArray,
    TensorList,
    Value,
    is_known,
    known,
    to_number,
    to_sizes,
    to_tensor,
)

# How many of a loop's first steps may change the rank of what it carries.
_MOST_RANK_CHANGES = 16


class _MisfitError(Exception):
    """A branch does not fit its operands, which is an error only if it is taken."""

    def __init__(self, body: Body, cause: ValueError) -> None:
        self.body, self.cause = body, cause


class _RankChangeError(Exception):
    """A loop's body changes the rank of a carried value."""


@operator("If", folding="never")
def branch(condition: AnyValue, *, then_branch: Body, else_branch: Body) -> Sequence[Value]:
    if is_known(condition):
        return (then_branch if to_number(condition) else else_branch).run()
    ranks = []

    def trace(body: Body) -> list[Tensor]:
        try:
            results = _traced(body)
        except LimitError:
            raise
        except ValueError as error:
            raise _MisfitError(body, error) from None
        ranks.append([x.ndim for x in results])
        return results

    def only(body: Body, guard: Callable[[Dim, Tensor, str], Tensor], why: str) -> list[Tensor]:
        (truth,) = to_sizes(condition)
        holds = truth if body is then_branch else 1 - truth
        return [guard(holds, x, why) for x in _tensors(body.run())]

    try:
        return _core.dynamic_cond(
            to_tensor(condition), lambda: trace(then_branch), lambda: trace(else_branch)
        )
    except _MisfitError as misfit:
        other = else_branch if misfit.body is then_branch else then_branch
        return only(other, assuming, f"an If took a branch that does not fit: {misfit.cause}")
    except ValueError:
        if len(ranks) < 2 or ranks[0] == ranks[1]:
            raise
    if not isinstance(condition, SizeArray):
        raise NotConstantError(f"the branches give different ranks, {ranks[0]} and {ranks[1]}")
    # This is how PyTorch exports squeeze. A rank cannot wait for the run, so take the usual branch.
    usual = then_branch if typically(to_sizes(condition)[0]) else else_branch
    return only(usual, assuming_rank, "an If")


@operator("Loop", folding="never")
def loop(
    limit: Tensor | None = None, condition: Tensor | None = None, *initial: AnyValue, body: Body
) -> Sequence[Value]:
    never_stops = _keeps_its_condition(body.source)
    if limit is None and condition is None and never_stops:
        raise ValueError("it has neither a trip count nor a condition, so it would never end")
    going = known(True) if condition is None else condition
    # The counter is a scalar, unless the body declares a vector of one element.
    is_vector = any(len(port.type.tensor_type.shape.dim) == 1 for port in body.source.input[:1])

    def may_start(index: Tensor, verdict: Tensor) -> Tensor:
        return reshape(verdict) if limit is None else reshape(verdict) & (index < reshape(limit))

    def arguments(index: Tensor) -> tuple[Tensor, Tensor]:
        return reshape(index, 1) if is_vector else index, known(np.full(going.shape, True))

    def step(_: Tensor, index: Tensor, *state: Tensor) -> list[Tensor]:
        verdict, *rest = _traced(body, *arguments(index), *state)
        if any(old.ndim != new.ndim for old, new in zip(state, rest, strict=False)):
            raise _RankChangeError
        return [may_start(index + 1, verdict), index + 1, *rest]

    # Sequences exist only on import, so a loop over them is unrolled. So are any first steps that
    # change a rank, after which the runtime drives the rest.
    is_unrolled = body.unrolling is None or _uses_sequences(body, initial)
    least_steps = 0
    if is_unrolled and never_stops and limit is not None and is_known(limit) and is_known(going):
        least_steps = to_number(limit) * to_number(going)

    state, verdict, count = initial, going, len(initial)
    rows: list[list[Tensor]] = []
    with body.expecting(least_steps):
        for index in map(known, itertools.count()):
            starts = may_start(index, verdict)
            if not is_unrolled:
                with contextlib.suppress(_RankChangeError):
                    results = _core.dynamic_loop(step, [starts, index, *_tensors(state)])[2:]
                    return [*results[:count], *_joined(rows, results[count:])]
            if is_known(starts) and not to_number(starts):
                break
            if is_unrolled and not is_known(starts):
                raise NotConstantError(
                    "a loop over sequences needs a trip count that is known on import; "
                    "if sizes decide it, give them in shapes="
                )
            if not is_unrolled and len(rows) == _MOST_RANK_CHANGES:
                raise NotConstantError("the ranks of its carried values keep changing")
            if not is_known(starts):
                (takes_step,) = to_sizes(starts)
                state = tuple(assuming_rank(takes_step, x, "a Loop") for x in _tensors(state))
            next_verdict, *rest = body.run(*arguments(index), *state)
            verdict, state = to_tensor(next_verdict), tuple(rest[:count])
            rows.append(_tensors(rest[count:]))
    return [*state, *_stacked(rows, body.source.output[1 + count :])]


def _keeps_its_condition(body: GraphProto) -> bool:
    """Whether a loop's body gives the condition that it takes, or a constant true."""
    if len(body.input) < 2 or not body.output:
        raise ValueError("expected a body that takes a counter and a condition, and gives one")
    name = body.output[0].name
    for node in reversed(body.node):
        if name in node.output and node.op_type == "Identity":
            name = node.input[0]
        elif name in node.output and node.op_type == "Constant":
            return any(any(a.t.raw_data) or any(a.t.int32_data) for a in node.attribute)
    return name == body.input[1].name


def _uses_sequences(body: Body, state: Sequence[Value]) -> bool:
    return any(isinstance(x, TensorList | Absent) for x in state) or any(
        node.op_type == "SequenceInsert" for node in all_nodes(body.source)
    )


def _stacked(rows: Sequence[Sequence[Tensor]], ports: Sequence[ValueInfoProto]) -> list[Tensor]:
    """What each step gave, stacked. If there was no step, only the declared types tell."""
    if rows:
        return [al.stack(column) for column in zip(*rows, strict=True)]
    types = [port.type.tensor_type for port in ports]
    return [
        al.zeros((0, *(size.dim_value for size in t.shape.dim)), dtype=read_dtype(t.elem_type))
        for t in types
    ]


def _joined(rows: Sequence[Sequence[Tensor]], stacks: Sequence[Tensor]) -> Sequence[Tensor]:
    """What the unrolled steps gave, followed by the stacks of the later ones."""
    if not rows:
        return stacks
    return [
        al.concat([first, reshape(later, later.shape[0], *first.shape[1:])])
        for first, later in zip(_stacked(rows, ()), stacks, strict=True)
    ]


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
    results = _scan_with(body, functools.partial(_traced, body), operands[:carried], sequences)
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
    return _scan_with(body, one, [], operands)


def _scan_with(
    body: Body,
    step: Callable[..., list[Tensor]],
    state: Sequence[Tensor],
    sequences: Sequence[Tensor],
) -> Sequence[Tensor]:
    if body.unrolling:
        return _core.scan(step, state, sequences, False)
    rows = []
    for items in zip(*sequences, strict=True):
        results = step(*state, *items)
        state = results[: len(state)]
        rows.append(results[len(state) :])
    return [*state, *_stacked(rows, body.source.output[len(state) :])]


def _ordered(x: Tensor, backwards: int) -> Tensor:
    return al.flip(x, axis=0) if backwards else x


def _traced(body: Body, *arguments: Value) -> list[Tensor]:
    """The results of a body that is a region of the graph, with the checks of its guesses."""
    with collecting() as assumptions:
        return assumptions.guard(_tensors(body.run(*arguments)))


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    if any(isinstance(value, TensorList | Absent) for value in values):
        raise NotConstantError(
            "a condition that decides a sequence or an optional value must be a constant"
        )
    return list(map(to_tensor, values))
