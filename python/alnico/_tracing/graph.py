"""Graphs, which are built with the same functions that run eagerly."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from alnico import _core
from alnico._core import Tensor
from alnico._runtime import picture
from alnico._runtime.executable import Executable, compile_options
from alnico._runtime.jobs import Handler
from alnico._tensor.dtypes import float32
from alnico._typing import DTypeLike, SizeLike, TensorLike

from .variable import Variable

if TYPE_CHECKING:
    from concurrent.futures import Future

_RUN_CACHE_SIZE = 16

_core.locate_callers(os.path.dirname(os.path.dirname(__file__)) + os.sep)


class Graph:
    """A computation that is described once and then run, or compiled, for any inputs.

    An operation on one of its tensors adds a node to it. So does a creation function inside
    `with graph:`.
    """

    __module__ = "alnico"

    _is_sequential = False

    def __init__(self) -> None:
        self._graph = _core.Graph(self._is_sequential)
        self._runs: dict[Any, Executable] = {}

    def __enter__(self) -> "Graph":
        self._graph.enter()
        return self

    def __exit__(self, *exception: object) -> None:
        self._graph.leave()

    def placeholder(
        self,
        shape: Sequence[SizeLike | str | None],
        dtype: DTypeLike = float32,
        name: str | None = None,
    ) -> Tensor:
        """An input. A name or None in `shape` is an unknown size; equal names must match."""
        if isinstance(shape, str) or not isinstance(shape, Sequence):
            raise TypeError(f"placeholder: expected a sequence of sizes for 'shape', got {shape!r}")
        return self._graph.placeholder(shape, dtype, name or "")

    def constant(self, value: TensorLike) -> Tensor:
        """A tensor of this graph that holds a copy of `value`."""
        return self._graph.constant(value)

    def variable(self, value: Any, name: str = "") -> Variable:
        """A `Variable` that starts as a copy of `value`. Operations on it join this graph."""
        variable = Variable(value, name)
        _core.set_home(variable, self._graph)
        return variable

    def assign(self, variable: Variable, value: TensorLike) -> Tensor:
        """A tensor equal to `value`, which a run that needs it also stores in `variable`.

        That run still reads the old value. Of several such assignments, the last one built wins.
        """
        with self:
            return Variable.assign(variable, value)

    def gradients(
        self,
        outputs: Tensor | Sequence[Tensor],
        wrt: Tensor | Sequence[Tensor],
        cotangents: TensorLike | Sequence[TensorLike] | None = None,
    ) -> tuple[Tensor, ...]:
        """The gradients of the sum of `outputs` by each of `wrt`: its tensors, or variables.

        `cotangents` weigh the outputs' elements. What they do not depend on gets zeros.
        """
        outputs, wrt = _as_list(outputs), _as_list(wrt)
        with self:
            weights = [None] * len(outputs) if cotangents is None else _as_list(cotangents)
            return _core.gradients(outputs, weights, wrt)

    def run(
        self,
        feeds: Mapping[Tensor, TensorLike],
        targets: Sequence[TensorLike],
        *,
        device: str = "cpu",
    ) -> tuple[Tensor, ...]:
        """Computes `targets`, given values for placeholders or any other tensors of the graph."""
        _require_list("targets", targets)
        graph = self._graph
        key = (tuple(map(graph.original_id, feeds)), tuple(map(graph.value_id, targets)), device)
        executable = self._runs.pop(key, None) or self.compile(list(feeds), targets, device=device)
        self._runs[key] = executable
        for stale in list(self._runs)[:-_RUN_CACHE_SIZE]:
            self._runs.pop(stale, None)
        return executable(*feeds.values())

    def compile(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[TensorLike] | Mapping[str, TensorLike],
        *,
        device: str = "cpu",
        optimization_level: int = 1,
        profile: str = "performance",
        precision: str = "exact",
        threads: int | None = None,
        verbose: bool = False,
    ) -> Executable:
        """Compiles the part of the graph between `inputs` and `outputs`, which a dict names.

        Optimisation level 0 rewrites nothing, and is the reference for level 1. With the profile
        "efficiency", idle CPU threads sleep at once. Precision "fast" lets a device multiply at
        lower precision, and "float16" or "bfloat16" runs float32 products in that type. `threads`
        replaces the process's CPU thread count for this executable. `verbose` logs each
        specialisation.
        """
        options = compile_options(device, optimization_level, profile, precision, threads, verbose)
        return Executable(_core.compile(*self._extract(inputs, outputs), options))

    def compile_async(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[TensorLike] | Mapping[str, TensorLike],
        *,
        on_completed: Handler | None = None,
        **options: Any,
    ) -> "Future[Executable]":
        """`compile` on another thread, which calls `on_completed(executable, error)` at its end."""
        from alnico._runtime.futures import Listener

        listener = Listener(on_completed=on_completed, finish=Executable)
        function, names = self._extract(inputs, outputs)
        return listener.follow(
            _core.compile_async(function, names, compile_options(**options), listener)
        )

    def to_dot(self) -> str:
        """The graph in Graphviz's language. A notebook shows it as a picture without Graphviz."""
        return picture.to_dot(picture.boxes_of(self._graph))

    def _repr_svg_(self) -> str | None:
        return picture.for_notebook(picture.boxes_of(self._graph))

    def _extract(
        self, inputs: Sequence[Tensor], outputs: Sequence[TensorLike] | Mapping[str, TensorLike]
    ) -> tuple[_core.Function, list[str]]:
        names: list[str] = []
        if isinstance(outputs, Mapping):
            names, outputs = list(outputs), list(outputs.values())
        _require_list("inputs", inputs)
        _require_list("outputs", outputs)
        return self._graph.extract(inputs, outputs), names


class SequentialGraph(Graph):
    """The graph of a traced function, which reads and assigns variables in the order written."""

    _is_sequential = True


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, Sequence) else [value]


def _require_list(name: str, value: object) -> None:
    # A lone tensor would be taken row by row.
    if not isinstance(value, Sequence):
        raise TypeError(f"expected a list of tensors for '{name}', got {type(value).__name__}")
