"""Branches and loops that are part of a graph.

Each body is traced once. Its arguments and results may be nested in containers and dataclasses, it
may use tensors from around it, and it may read and assign variables.
"""

from collections.abc import Callable, Sequence
from typing import Any

from alnico import _core
from alnico._core import Tensor, apply, as_tensor
from alnico._typing import TensorLike

from . import tree
from .debugging import switches


def cond(
    predicate: TensorLike,
    if_true: Callable[..., Any],
    if_false: Callable[..., Any],
    /,
    *operands: Any,
) -> Any:
    """`if_true(*operands)` if a bool scalar is true, else `if_false(*operands)`.

    Only the chosen branch runs. Both must give the same structure, shapes and types.
    """
    if _runs_in_python(predicate, operands):
        return _as_tensors((if_true if predicate else if_false)(*operands))
    structures: list[tree.Structure] = []

    def traced(branch: Callable[..., Any]) -> Callable[[], list[Any]]:
        def body() -> list[Any]:
            result = branch(*operands)
            if not structures:
                structures.append(_flatten(result)[1])
            leaves = tree.flatten_like(structures[0], result, tree.is_value)
            if leaves is None:
                raise TypeError("cond: the branches give results of different structures")
            return leaves

        return body

    results = _core.cond(predicate, traced(if_true), traced(if_false))
    return tree.unflatten(structures[0], iter(results))


def while_loop(
    condition: Callable[[Any], TensorLike], body: Callable[[Any], Any], initial: Any, /
) -> Any:
    """Repeats `state = body(state)` while `condition(state)`, and returns the last state.

    The state keeps its structure, shapes and types. This loop has no gradient, but `jvp` and
    `jacfwd` go through it.
    """
    if _runs_in_python(initial):
        while condition(initial := _as_tensors(initial)):
            initial = body(initial)
        return initial
    leaves, structure = _flatten(initial)
    results = _core.while_loop(
        lambda *state: [condition(tree.unflatten(structure, iter(state)))],
        lambda *state: _like(structure, body(tree.unflatten(structure, iter(state)))),
        leaves,
    )
    return tree.unflatten(structure, iter(results))


def for_loop(
    start: TensorLike,
    stop: TensorLike,
    body: Callable[[Tensor, Any], Any],
    initial: Any,
    /,
    *,
    step: TensorLike = 1,
) -> Any:
    """Repeats `state = body(i, state)` for `i` in `range(start, stop, step)`.

    The bounds may be numbers, unknown sizes or integer tensors, and `i` is an int64 scalar. The
    state keeps its structure, shapes and types.
    """
    if _runs_in_python(start, stop, step, initial):
        for i in range(*(as_tensor(bound).item() for bound in (start, stop, step))):
            initial = body(as_tensor(i), _as_tensors(initial))
        return _as_tensors(initial)
    leaves, structure = _flatten(initial)

    def numbered(index: Tensor, *state: Tensor) -> list[Any]:
        return _like(structure, body(index, tree.unflatten(structure, iter(state))))

    return tree.unflatten(structure, iter(_core.for_loop(start, stop, step, numbered, leaves)))


def scan(
    body: Callable[[Any, Any], tuple[Any, Any]],
    initial: Any,
    sequences: Any,
    /,
    *,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Repeats `state, y = body(state, x)` for each slice `x` of `sequences` along axis 0.

    It returns the last state, and the `y`s stacked in the order of their slices.
    """
    state_leaves, state = _flatten(initial)
    sequence_leaves, sliced = _flatten(sequences)
    # Without a step, only a trace can tell what the body would give.
    if _runs_in_python(initial, sequences) and sequence_leaves and len(sequence_leaves[0]):
        return _scan_in_python(body, initial, sequences, -1 if reverse else 1)
    stacked: list[tree.Structure] = []

    def step(*arguments: Tensor) -> list[Any]:
        rest = iter(arguments)
        carried, output = body(tree.unflatten(state, rest), tree.unflatten(sliced, rest))
        leaves, structure = _flatten(output)
        stacked.append(structure)
        return _like(state, carried) + leaves

    results = iter(_core.scan(step, state_leaves, sequence_leaves, reverse))
    return tree.unflatten(state, results), tree.unflatten(stacked[0], results)


def depends(x: TensorLike, dependencies: TensorLike | Sequence[TensorLike], /) -> Tensor:
    """`x`, such that a run which needs it also makes the assignments behind `dependencies`."""
    others = dependencies if isinstance(dependencies, list | tuple) else [dependencies]
    return apply("depends", x, *others)


def _flatten(nested: Any) -> tuple[list[Any], tree.Structure]:
    # Numbers are values here, since they may differ between branches and steps.
    leaves: list[Any] = []
    return leaves, tree.flatten(nested, tree.is_value, leaves)


def _runs_in_python(*values: Any) -> bool:
    """Whether `disable_jit` applies, which it cannot inside a trace."""
    if not switches.skips_jit or _core.current_graph() is not None:
        return False
    return not any(isinstance(x, Tensor) and _core.is_traced(x) for x in _flatten(values)[0])


def _as_tensors(nested: Any) -> Any:
    return tree.replace(nested, tree.is_value, as_tensor)


def _scan_in_python(body: Callable[..., Any], state: Any, sequences: Any, order: int) -> Any:
    leaves, sliced = _flatten(sequences)
    outputs = []
    for slices in list(zip(*leaves, strict=True))[::order]:
        state, output = body(_as_tensors(state), _as_tensors(tree.unflatten(sliced, iter(slices))))
        outputs.append(_flatten(output)[0])
    stacks = (apply("stack", *parts) for parts in zip(*outputs[::order], strict=True))
    return _as_tensors(state), tree.unflatten(_flatten(output)[1], stacks)


def _like(structure: tree.Structure, nested: Any) -> list[Any]:
    leaves = tree.flatten_like(structure, nested, tree.is_value)
    if leaves is None:
        raise TypeError("a loop's body must give a state with the structure of the initial one")
    return leaves
