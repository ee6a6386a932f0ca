"""One trace of a jitted function, and how it repeats what the function did."""

import functools
import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import numpy as np

from alnico import _core
from alnico._core import Tensor

from . import tree
from .arguments import StandIns, Walk, build, refusal
from .graph import SequentialGraph
from .objects import Kind, kind_of


class Trace:
    """A function compiled for arguments like those of `walk`, whose leaves are `tensors`.

    The first `constants` of them stay as they are, so the trace holds only for their elements.
    The executable's outputs are the new values of the written arguments, then the tensors that the
    function stored in objects, and then those that it returned. If it is `for_one_call`, the
    function can look at the elements of traced tensors.
    """

    def __init__(
        self,
        invoke: Callable[[Walk], Any],
        walk: Walk,
        tensors: Sequence[Tensor],
        constants: int,
        outside: Container[int],
        options: dict[str, Any],
        for_one_call: bool,
    ) -> None:
        self._elements = [_elements(x) for x in tensors[:constants]]
        results: list[Any] = []
        with SequentialGraph() as graph:
            inputs = [graph.placeholder(x.shape, x.dtype) for x in tensors[constants:]]
            arguments = StandIns(walk, walk.leaves[:constants] + inputs)
            with arguments.restoring():
                run = functools.partial(invoke, arguments)
                if for_one_call:
                    run = functools.partial(
                        _core.previewing, graph._graph, inputs, tensors[constants:], run
                    )
                self._structure = tree.flatten(run(), _is_result, results)
                self._is_tensor = [tree.is_tensor(x) for x in results]
                others = [x for x in results if not tree.is_tensor(x)]
                self._changes, self._forms = arguments.changes(others, outside)
        self.is_reusable = not arguments.has_new_variables
        self._written = [i for i, x in enumerate(inputs, constants) if _core.was_written(x)]
        stored = arguments.leaves[len(tensors) :]
        self._stored_count = len(stored)
        outputs = [arguments.leaves[i] for i in self._written] + stored
        outputs += filter(tree.is_tensor, results)
        self._executable = graph.compile(inputs, outputs, **options)._compiled
        self._only_returns = not (self._written or self._changes.changed or self._forms)

    def suits(self, tensors: Sequence[Tensor]) -> bool:
        """Whether the arguments that became constants still have the same elements."""
        return all(_elements(tensors[i]) == known for i, known in enumerate(self._elements))

    def run(self, leaves: Sequence[Any], tensors: Sequence[Tensor], nodes: list[Any]) -> Any:
        """Does to these arguments what the function did, and gives what it gave."""
        if self._written and _core.any_overlap(tensors, self._written):
            raise ValueError(
                "jit: the function writes to an argument that may share memory with another"
            )
        outputs = iter(self._executable.call(tuple(tensors[len(self._elements) :]), {}, None))
        if self._only_returns:
            return tree.unflatten(self._structure, outputs)

        for index, value in zip(self._written, outputs, strict=False):
            # An array may have been copied on the way in, to fix its byte order or its bools.
            target = leaves[index]
            if not isinstance(target, Tensor | np.ndarray):
                target = (
                    _core.as_target(target) if hasattr(target, "__dlpack__") else tensors[index]
                )
            target[...] = value
        leaves = [*leaves, *itertools.islice(outputs, self._stored_count)]
        nodes = self._changes.apply(nodes, leaves)
        others = (build(form, nodes, leaves) for form in self._forms)
        results = (next(outputs if is_tensor else others) for is_tensor in self._is_tensor)
        return tree.unflatten(self._structure, results)


def _is_result(x: Any) -> bool:
    """Lists, tuples and dicts are rebuilt around copies. Other objects may be arguments."""
    if isinstance(x, Iterator):  # It would give traced tensors, and only once.
        raise refusal(x)
    return kind_of(x.__class__) is not Kind.ATOM and not isinstance(x, list | tuple | dict)


def _elements(x: Tensor) -> bytes:
    return x.numpy().tobytes()
