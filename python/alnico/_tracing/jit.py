"""Compiling Python functions by tracing them."""

import functools
import inspect
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from alnico import _core
from alnico._core import Tensor, as_tensor
from alnico._runtime.executable import Executable
from alnico._runtime.report import Spec

from . import tree
from .graph import Graph, SequentialGraph
from .variable import Variable

_CACHE_SIZE = 64
_COMPILE_OPTIONS = ("device", "optimization_level", "profile", "precision", "threads", "verbose")


class _Trace(NamedTuple):
    graph: Graph
    inputs: list[Tensor]
    results: list[Tensor]
    structure: tree.Structure


class _Compiled(NamedTuple):
    # It returns the new values of the written arguments, and then the results.
    executable: Executable
    written: list[int]
    structure: tree.Structure


class Jitted:
    """A function that is traced and compiled once for each kind of arguments. See `jit`."""

    def __init__(
        self,
        function: Callable[..., Any],
        optimization_level: int,
        device: str | None = None,
        cache: bool = True,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._level, self._device = optimization_level, device
        self._compiled = functools.lru_cache(_CACHE_SIZE if cache else 0)(self._specialize)

    def __reduce__(self) -> str | tuple[Any, ...]:
        # As a decorator, this has taken the name by which pickle would find the function.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return functools.partial(jit, optimization_level=self._level, device=self._device), (
            self._function,
        )

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the function's executable, or, inside another trace, the function itself."""
        leaves: list[Any] = []
        structure = tree.flatten((args, kwargs), _is_input, leaves)
        tensors = [as_tensor(leaf) for leaf in leaves]
        if _core.current_graph() is not None or any(map(_core.is_traced, tensors)):
            args, kwargs = tree.unflatten(structure, iter(tensors))
            return in_order(tensors, lambda: self._function(*args, **kwargs))

        device = self._device or next((x.device for x in tensors if x.device != "cpu"), "cpu")
        compiled = self._compiled(structure, tuple([(x.shape, x.dtype) for x in tensors]), device)
        for index in compiled.written:
            if any(
                _core.may_overlap(tensors[index], x) for x in tensors[:index] + tensors[index + 1 :]
            ):
                raise ValueError(
                    "jit: the function writes to an argument that may share memory with another"
                )
        results = iter(compiled.executable(*tensors))
        for index in compiled.written:
            # A NumPy array may have been copied on the way in, to fix its byte order.
            target = leaves[index] if isinstance(leaves[index], np.ndarray) else tensors[index]
            target[...] = next(results)
        return tree.unflatten(compiled.structure, results)

    def compile(self, /, *args: Any, **kwargs: Any) -> Executable:
        """An executable for arguments in which an `al.Spec`, or an example, stands for each tensor.

        Its inputs are named after the parameters, as in "x" or "weights.bias", and its outputs
        after the keys of a returned dict. It leaves its inputs unchanged. The options of
        `Graph.compile` are accepted where the function has no parameter of their name.
        """
        signature = inspect.signature(self._function)
        options: dict[str, Any] = {
            "optimization_level": self._level,
            "device": self._device or "cpu",
        }
        for name in _COMPILE_OPTIONS:
            if name in kwargs and name not in signature.parameters:
                options[name] = kwargs.pop(name)
        bound = signature.bind(*args, **kwargs)

        def call(arguments: dict[str, Any]) -> Any:
            bound.arguments.update(arguments)
            return self._function(*bound.args, **bound.kwargs)

        leaves: list[Any] = []
        structure = tree.flatten(
            dict(bound.arguments), lambda x: isinstance(x, Spec) or _is_input(x), leaves
        )
        specs = [x if isinstance(x, Spec) else as_tensor(x) for x in leaves]
        trace = _trace(call, structure, [(x.shape, x.dtype) for x in specs], _names(structure))
        is_named = isinstance(trace.structure, tree.Branch) and trace.structure.keys is not None
        named = dict(zip(_names(trace.structure), trace.results, strict=True))
        return trace.graph.compile(trace.inputs, named if is_named else trace.results, **options)

    def _specialize(
        self, structure: tree.Structure, specs: Sequence[Any], device: str
    ) -> _Compiled:
        trace = _trace(
            lambda call: self._function(*call[0], **call[1]), structure, specs, [""] * len(specs)
        )
        written = [index for index, x in enumerate(trace.inputs) if _core.was_written(x)]
        outputs = [trace.inputs[index] for index in written] + trace.results
        executable = trace.graph.compile(
            trace.inputs, outputs, device=device, optimization_level=self._level
        )
        return _Compiled(executable, written, trace.structure)


@overload
def jit(
    function: Callable[..., Any], /, *, optimization_level: int = 1, device: str | None = None
) -> Jitted: ...
@overload
def jit(
    *, optimization_level: int = 1, device: str | None = None
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    optimization_level: int = 1,
    device: str | None = None,
) -> Any:
    """Compiles a function of tensors, which may be nested in lists, tuples and dicts.

    The function is traced again whenever a shape, a type or a static argument is new. Arguments
    other than tensors, arrays and NumPy scalars are static, and must be hashable. Writes to
    arguments are copied back. Tensors that the function captures are read once, when it is traced,
    and variables on every call. Its assignments always run, in the order written. It runs on
    `device`, or else on that of its arguments. The result's `compile` gives an `Executable`.
    """
    if function is None:
        return functools.partial(jit, optimization_level=optimization_level, device=device)
    if not callable(function):
        raise TypeError(f"jit: expected a function, got {type(function).__name__}")
    return Jitted(function, optimization_level, device)


def in_order(operands: Sequence[Tensor], body: Callable[[], Any]) -> Any:
    """Calls `body`. In a plain graph, the tensors that it gives then need its assignments."""
    structures = []

    def flattened() -> list[Any]:
        leaves: list[Any] = []
        structures.append(tree.flatten(body(), tree.is_tensor, leaves))
        return leaves

    results = _core.in_order(operands, flattened)
    return tree.unflatten(structures[0], iter(results))


def _is_input(x: Any) -> bool:
    # A variable is passed by reference, as if it were captured.
    return tree.is_tensor(x) and not isinstance(x, Variable)


def _names(structure: tree.Structure) -> list[str]:
    return [".".join(path) for path in tree.paths(structure)]


def _trace(
    call: Callable[[Any], Any],
    arguments: tree.Structure,
    specs: Sequence[Any],
    names: Sequence[str],
) -> _Trace:
    results: list[Any] = []
    with SequentialGraph() as graph:
        inputs = [
            graph.placeholder(shape, dtype, name)
            for (shape, dtype), name in zip(specs, names, strict=True)
        ]
        structure = tree.flatten(
            call(tree.unflatten(arguments, iter(inputs))), tree.is_tensor, results
        )
    return _Trace(graph, inputs, results, structure)
