"""What a function reads from around it: its closure, its globals, and the objects in those."""

import dis
import functools
import types
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from alnico import _core
from alnico._core import Tensor

from . import objects
from .arguments import Key
from .objects import Contents, Kind, contents_of, kind_of, some_of
from .tree import Static

# Places that tracing itself writes to, such as a log or a counter, by their holder's id and their
# key. They say nothing about the function's results. Each keeps its holder alive.
SideEffects = dict[tuple[int, Hashable], Any]


class Captures:
    """A key that changes when anything captured is replaced. Tensors count by identity."""

    def __init__(self, functions: Iterable[Any], side_effects: SideEffects) -> None:
        self.seen: dict[int, Any] = {}
        self._side_effects = side_effects
        self._contents: list[Contents] = []
        self._parts: list[Any] = []
        self._pending = list(functions)
        self._attribute_names: set[str] = set()
        self._other_objects: list[Any] = []
        self._walk()
        self.key = Key(tuple(self._parts))
        self.watched = [watch for contents in self._contents for watch in objects.watches(contents)]

    def note_side_effects(self) -> None:
        """After a trace, lists what it changed. Fails if it replaced a tensor by a traced one."""
        lost = False
        for holder, keys, values, is_whole in self._contents:
            now = contents_of(holder) if is_whole else some_of(holder, keys or ())
            before, after = _items(keys, values), _items(now.keys, now.values)
            for key in before.keys() | after.keys():
                old, new = before.get(key, ...), after.get(key, ...)
                if old is new:
                    continue
                if _is_lost_write(old, new):
                    lost = True
                    _put_back(holder, key, old, is_item=keys is None or isinstance(holder, dict))
                else:
                    self._side_effects[id(holder), None if keys is None else key] = holder
        if lost:
            raise ValueError(
                "jit: cannot replace a captured tensor while tracing, because later calls would "
                "not repeat that; pass its holder as an argument, or use an al.Variable"
            )

    def _walk(self) -> None:
        while self._pending:
            while self._pending:
                self._visit(self._pending.pop())
            # An arbitrary object may hold much else that changes, so only the attributes that some
            # code here names are watched.
            others, self._other_objects = self._other_objects, []
            for x in others:
                self._watch(some_of(x, sorted(self._attribute_names & _own_names(x))))

    def _visit(self, x: Any) -> None:
        kind = kind_of(x.__class__)
        if kind <= Kind.FUNCTION or kind >= Kind.VARIABLE:
            self._parts.append(Static(x))
        if kind < Kind.FUNCTION:
            return
        if kind is Kind.TUPLE:
            _, keys, values, _ = contents_of(x)
            self._parts.append((type(x), keys, len(values)))
            self._pending += values
            return
        if id(x) in self.seen:
            self._parts.append(id(x))
            return
        self.seen[id(x)] = x
        if isinstance(x, objects.Wrapper):
            self._pending.append(x._function)
        elif kind is Kind.FUNCTION:
            self._visit_function(x)
        elif kind is Kind.OTHER:
            self._other_objects.append(x)
        else:
            self._watch(contents_of(x))

    def _visit_function(self, function: types.FunctionType) -> None:
        for cell in function.__closure__ or ():
            self._watch(some_of(cell, ["cell_contents"]))
        if not _is_library(function):
            global_names, attribute_names = _names_in(function.__code__)
            self._attribute_names |= attribute_names
            self._watch(some_of(function.__globals__, global_names))
            self._pending += function.__defaults__ or ()

    def _watch(self, contents: Contents) -> None:
        holder, keys, values, _ = contents
        if not values and not contents.is_whole:
            return
        self._contents.append(contents)
        if keys is None and (id(holder), None) in self._side_effects:
            return
        items = _items(keys, values)
        kept = [key for key in items if (id(holder), key) not in self._side_effects]
        self._parts.append((type(holder), tuple(kept)))
        self._pending += [items[key] for key in kept]


def _items(keys: tuple[Any, ...] | None, values: tuple[Any, ...]) -> dict[Any, Any]:
    return dict(enumerate(values) if keys is None else zip(keys, values, strict=True))


def _own_names(x: Any) -> set[str]:
    return set(contents_of(x).keys or ())


def _is_lost_write(old: Any, new: Any) -> bool:
    def is_traced(x: Any) -> bool:
        return isinstance(x, Tensor) and _core.is_traced(x)

    return kind_of(old.__class__) is Kind.TENSOR and not is_traced(old) and is_traced(new)


def _put_back(holder: Any, key: Any, value: Any, is_item: bool) -> None:
    if is_item:
        holder[key] = value
    else:
        object.__setattr__(holder, key, value)


def _is_library(function: types.FunctionType) -> bool:
    """Whether its globals are an installed package's, and so no settings of the user's."""
    path = function.__code__.co_filename
    package = function.__globals__.get("__name__", "").partition(".")[0]
    return package in objects.OPAQUE_PACKAGES or "site-packages" in path


@functools.lru_cache(maxsize=1024)
def _names_in(code: types.CodeType) -> tuple[tuple[str, ...], frozenset[str]]:
    """The globals that some code reads, and all the names that it uses."""
    parts = list(_with_nested(code))
    steps = [step for part in parts for step in dis.get_instructions(part)]
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    return tuple(sorted(read)), frozenset(name for part in parts for name in part.co_names)


def _with_nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_nested(constant)
