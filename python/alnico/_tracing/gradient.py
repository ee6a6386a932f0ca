"""Functions that give gradients."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from alnico import _core
from alnico._core import Tensor, apply, as_tensor
from alnico._typing import TensorLike

from . import tree
from .jit import traced_once
from .variable import Variable


def stop_gradient(x: TensorLike, /) -> Tensor:
    """`x`, as a constant: no gradient passes through it."""
    return apply("stop_gradient", x)


def value_and_grad(
    function: Callable[..., Any], /, argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but the new function gives `(value, gradient)`."""

    def finish(value: Any, tracked: Tracked) -> tuple[Any, Any]:
        loss = require_loss(value[0] if has_aux else value)
        found = _core.gradients([loss], [None], tracked.sources)
        return value, tree.unflatten(tracked.structure, iter(found))

    return differentiating("grad", function, argnums, finish)


def grad(
    function: Callable[..., Any], /, argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of a real scalar `function` by the arguments `argnums`.

    Each gradient has the structure of its argument: tensors or variables in containers and
    dataclasses. That of a layer is a dict like its `parameters()`. With `has_aux`, `function`
    gives `(value, other)` and the result is `(gradient, other)`. Under `jit` it is traced once.
    Elsewhere it is traced for each call, and may print its tensors and branch on them.
    """
    both = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return wrapper


def require_loss(value: Any) -> Tensor:
    """Checks that a value is one real number."""
    loss = as_tensor(value) if tree.is_tensor(value) or tree.is_number(value) else None
    if loss is None or loss.size != 1 or "float" not in loss.dtype.name:
        given = type(value).__name__ if loss is None else f"{loss.dtype} of shape {loss.shape}"
        raise TypeError(
            f"grad: expected a real floating-point scalar to differentiate, got {given}"
        )
    return loss


class Tracked(NamedTuple):
    """What is being differentiated by, and the structure of a gradient."""

    sources: list[Tensor]
    structure: tree.Structure


def differentiating(
    name: str,
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    finish: Callable[[Any, Tracked], Any],
) -> Callable[..., Any]:
    """A function that traces `function`, and gives what `finish` makes of its result."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)

    def differentiated(*args: Any, **kwargs: Any) -> Any:
        arguments = list(args)
        sources: list[Tensor] = []
        structures = []
        for position in positions:
            arguments[position], structure = _track(arguments[position], sources)
            structures.append(structure)
        for source in sources:
            _core.mark_source(source)
        if not isinstance(argnums, int):
            structure = tree.Branch(tuple, None, tuple(structures))
        return finish(function(*arguments, **kwargs), Tracked(sources, structure))

    @functools.wraps(function, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if any(not -len(args) <= i < len(args) for i in positions):
            raise TypeError(
                f"{name}: argnums is {argnums}, but {len(args)} arguments are positional"
            )
        if len({i % len(args) for i in positions}) < len(positions):
            raise ValueError(f"{name}: argnums {argnums} names an argument twice")
        arguments = list(args)
        for position in positions:
            arguments[position] = tree.replace(args[position], tree.is_number, as_tensor)
        return traced_once(differentiated)(*arguments, **kwargs)

    return wrapper


def _track(argument: Any, sources: list[Tensor]) -> tuple[Any, tree.Structure]:
    """Appends what to differentiate by. Gives the argument to use, and its gradient's structure."""
    graph = _core.current_graph()
    assert graph is not None
    layers_and_tensors: list[Any] = []
    outer = tree.flatten(argument, _is_layer_or_tensor, layers_and_tensors)
    given, targets = [], []
    for leaf in layers_and_tensors:
        target = leaf.parameters() if hasattr(leaf, "parameters") else leaf
        targets.append(target)
        if target is not leaf or isinstance(leaf, Variable):
            variables: list[Any] = []
            tree.flatten(target, tree.is_tensor, variables)
            sources += map(graph.constant, variables)
            given.append(leaf)
        else:
            # One copy tells it from the same tensor where the function captures that, and the
            # other takes any writes.
            sources.append(apply("copy", graph.constant(leaf)))
            given.append(apply("copy", sources[-1]))
    structure = tree.flatten(tree.unflatten(outer, iter(targets)), tree.is_tensor, [])
    return tree.unflatten(outer, iter(given)), structure


def _is_layer_or_tensor(x: Any) -> bool:
    return tree.is_tensor(x) or callable(getattr(x, "parameters", None))
