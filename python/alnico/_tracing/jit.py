"""Compiling Python functions by tracing them."""

import functools
import inspect
import sys
import types
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypedDict, Unpack, cast, overload

from alnico import _core
from alnico._core import Tensor, as_tensor
from alnico._runtime.executable import Executable
from alnico._runtime.report import Spec

from . import objects, tree
from .arguments import Form, Modules, StandIns, Walk, build, find_modules, refusal
from .captures import Captures, SideEffects
from .debugging import switches
from .graph import SequentialGraph
from .objects import Kind, kind_of
from .trace import Trace
from .variable import Variable

_MAX_TRACES = 64
# Sets of modules whose walks are kept. Each keeps its modules alive.
_MAX_WALKS = 8
_COMPILE_OPTIONS = ("device", "optimization_level", "profile", "precision", "threads", "verbose")


class Jitted(objects.Wrapper):
    """A function that is traced and compiled once for each kind of arguments. See `jit`."""

    def __init__(self, function: Callable[..., Any], *, cache: bool = True, **options: Any) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._options, self._caches = options, cache
        # A module, a callable object or a bound method is one more argument of its own calls.
        self._is_argument = isinstance(function, types.MethodType) or (
            kind_of(cast(type, function.__class__)) >= Kind.DATACLASS
        )
        self._skips_walk = cache and not self._is_argument
        self._last_signature, self._retraces = None, 0
        self._traces: OrderedDict[Hashable, Trace] = OrderedDict()
        self._walks: OrderedDict[tuple[int, ...], Modules] = OrderedDict()
        self._captures: dict[tuple[int, ...], Captures] = {}
        self._side_effects: SideEffects = {}

    def __reduce__(self) -> str | tuple[Any, ...]:
        # As a decorator, this has taken the name by which pickle would find the function.
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return functools.partial(jit, **self._options), (self._function,)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the function's executable, or, inside another trace, the function itself."""
        skips_jit = switches.skips_jit and self._caches
        if not (kwargs or skips_jit) and self._skips_walk and (signature := _core.signature(args)):
            # Eager tensors alone, which is the commonest call, need no walk.
            key: Hashable = (signature, self._captured({}).key, switches.checks_nans)
            if trace := _recall(self._traces, key):
                return trace.run(args, args, [])
        else:
            key = None

        walk, call = self._walk(args, kwargs)
        tensors = [as_tensor(leaf) for leaf in walk.leaves]
        signature = _core.signature(tensors)
        if signature is None or skips_jit:
            return self._inline(walk, call, tensors)
        if not self._caches:
            trace = self._trace(walk, call, tensors, signature, ())
            return trace.run(walk.leaves, tensors, walk.all_nodes())

        outline: Any = () if key else (call, tuple(walk.outlines), getattr(walk.base, "key", None))
        outline = (switches.checks_nans, *outline)
        captures = self._captured(walk.code)
        trace = _recall(self._traces, (signature, captures.key, *outline))
        if trace is None or not trace.suits(tensors):
            self._refuse_other_objects(walk, args, kwargs)
            self._count_trace(signature)
            try:
                trace = self._trace(walk, call, tensors, signature, captures.seen)
            finally:
                are_modules_kept = captures.review_trace()
            # Only running the function itself repeats a change to a captured module.
            if trace.is_reusable and are_modules_kept:
                key = (signature, self._captured(walk.code).key, *outline)
                _remember(self._traces, key, trace, _MAX_TRACES)
        return trace.run(walk.leaves, tensors, walk.all_nodes())

    def compile(self, /, *args: Any, **kwargs: Any) -> Executable:
        """An executable for arguments in which an `al.Spec`, or an example, stands for each tensor.

        Its inputs are named after the parameters, as in "x" or "weights.bias", and its outputs
        after the keys of a returned dict. It leaves its inputs unchanged. The options of
        `Graph.compile` are accepted where the function has no parameter of their name.
        """
        signature = inspect.signature(self._function)
        options = dict(self._options)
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
        results: list[Any] = []
        with SequentialGraph() as graph:
            inputs = [
                graph.placeholder(x.shape, x.dtype, name)
                for x, name in zip(specs, _names(structure), strict=True)
            ]
            returned = call(tree.unflatten(structure, iter(inputs)))
            structure = tree.flatten(returned, tree.is_tensor, results)
        is_named = isinstance(structure, tree.Branch) and structure.keys is not None
        named = dict(zip(_names(structure), results, strict=True))
        return graph.compile(inputs, named if is_named else results, **options)

    def _walk(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Walk, Form]:
        """Takes a call apart. Its form is that of `(function, args, names, values)`."""
        own = self._function if self._is_argument else None
        found: dict[int, Any] = {}
        find_modules((own, *args, *kwargs.values()), found, set())
        modules = None
        if found:
            modules = _recall(self._walks, tuple(found))
            if modules is None or not _core.is_unchanged(modules.watched):
                modules = Modules(list(found.values()))
                _remember(self._walks, tuple(found), modules, _MAX_WALKS)
        walk = Walk(modules)
        return walk, walk.add((own, args, tuple(kwargs), tuple(kwargs.values())))

    def _captured(self, others: dict[int, Any]) -> Captures:
        """What the function captures, and the `others` in its arguments, which are by id."""
        key = tuple(others)
        captures = self._captures.get(key)
        if captures is None or not _core.is_unchanged(captures.watched):
            own = [] if self._is_argument else [self._function]
            captures = Captures([*own, *others.values()], self._side_effects)
            _remember(self._captures, key, captures, _MAX_WALKS)
        return captures

    def _count_trace(self, signature: Any) -> None:
        self._retraces = self._retraces + 1 if signature == self._last_signature else 0
        self._last_signature = signature
        if self._retraces == _MAX_TRACES:
            import logging

            logging.getLogger("alnico").warning(
                "jit: %s was compiled %d times for the same shapes; a number, list or attribute "
                "that it takes or captures keeps changing",
                getattr(self, "__name__", type(self._function).__name__),
                _MAX_TRACES,
            )

    def _invoke(self, call: Form, arguments: Walk) -> Any:
        own, args, names, values = build(call, arguments.nodes, arguments.leaves)
        function = own if self._is_argument else self._function
        return function(*args, **dict(zip(names, values, strict=True)))

    def _trace(
        self, walk: Walk, call: Form, tensors: list[Tensor], signature: Any, outside: Any
    ) -> Trace:
        options = {"device": signature[1], **self._options}
        invoke = functools.partial(self._invoke, call)
        try:
            return Trace(invoke, walk, tensors, 0, outside, options, not self._caches)
        except TypeError:
            # A module may need the elements of its own arrays in Python, say for NumPy's functions.
            if not walk.base or not (count := len(walk.base.leaves)):
                raise
        return Trace(invoke, walk, tensors, count, outside, options, not self._caches)

    def _inline(self, walk: Walk, call: Form, tensors: list[Tensor]) -> Any:
        held = len(walk.base.leaves) if walk.base else 0
        arguments = StandIns(walk, walk.leaves[:held] + tensors[held:])
        result = in_order(tensors, lambda: self._invoke(call, arguments))
        arguments.copy_back(walk)
        return result

    def _refuse_other_objects(
        self, walk: Walk, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        for x in walk.unhashable:
            raise TypeError(
                "expected tensors, hashable values, or containers, dataclasses and modules of "
                f"them, got {type(x).__name__}"
            )
        name = getattr(self, "__name__", "")
        is_method = args and getattr(type(args[0]), name, None) is self
        found: dict[int, Any] = {}
        find_modules((*args[1 if is_method else 0 :], *kwargs.values()), found, set())
        for x in found.values():
            if kind_of(x.__class__) is Kind.OTHER and any(True for _ in objects.tensors_in(x)):
                raise refusal(x)


class _Options(TypedDict, total=False):
    optimization_level: int
    device: str | None
    profile: str
    precision: str
    threads: int | None
    verbose: bool


@overload
def jit(function: Callable[..., Any], /, **options: Unpack[_Options]) -> Jitted: ...
@overload
def jit(**options: Unpack[_Options]) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    optimization_level: int = 1,
    device: str | None = None,
    profile: str = "performance",
    precision: str = "exact",
    threads: int | None = None,
    verbose: bool = False,
) -> Any:
    """Compiles a function of tensors, which may lie in containers, dataclasses and modules.

    The function is traced again whenever a shape, a type or anything else in its arguments is new,
    or something that it captures is replaced. What it writes to its arguments, or stores in them,
    is copied back. The elements of captured tensors are read once, when it is traced, and variables
    on every call. Its assignments always run, in the order written. It runs on `device`, or else on
    that of its arguments. The other options are those of `Graph.compile`. The result's `compile`
    gives an `Executable`.
    """
    options: dict[str, Any] = {
        "optimization_level": optimization_level,
        "profile": profile,
        "precision": precision,
        "threads": threads,
        "verbose": verbose,
    }
    if device is not None:
        options["device"] = device
    if function is None:
        return functools.partial(jit, **options)
    if not callable(function):
        raise TypeError(f"jit: expected a function, got {type(function).__name__}")
    return Jitted(function, **options)


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that runs inside a trace: the present one, or else one that it makes for the call.

    Nothing is kept, since what the function captures may change.
    """

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return Jitted(function, cache=False)(*args, **kwargs)

    return wrapper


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


def _recall(cache: OrderedDict[Any, Any], key: Hashable) -> Any:
    """Looks a value up, and marks it as the most recent."""
    try:
        cache.move_to_end(key)
        return cache[key]
    except KeyError:
        return None


def _remember(cache: dict[Any, Any], key: Hashable, value: Any, limit: int) -> None:
    cache[key] = value
    for stale in list(cache)[:-limit]:
        cache.pop(stale, None)
