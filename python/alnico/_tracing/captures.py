"""What a function reads from around it: its closure, its globals, and the objects in those."""

import dis
import functools
import operator
import types
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from . import objects
from .arguments import Key
from .objects import Contents, Kind, contents_of, kind_of, some_of
from .tree import Static

# Places that tracing itself writes to, such as a log or a counter, by their holder's id and their
# key. They say nothing about the function's results. Each keeps its holder alive.
SideEffects = dict[tuple[int, Hashable], Any]


class Captures:
    """A key that changes when anything captured is replaced. Tensors count by identity.

    The roots are functions, and classes whose methods may be called.
    """

    def __init__(self, roots: Iterable[Any], side_effects: SideEffects) -> None:
        self.seen: dict[int, Any] = {}
        self._side_effects = side_effects
        # Each comes with whether it is part of a module's state.
        self._pending = [(root, False) for root in roots]
        self._contents: list[tuple[Contents, bool]] = []
        self._parts: list[Any] = []
        # A class, a Python module or an arbitrary object may hold much else that changes. So only
        # those of its attributes are watched that some code here names.
        self._named = {"__call__"}
        self._unwatched: list[tuple[Any, set[str]]] = []
        while self._pending:
            while self._pending:
                self._visit(*self._pending.pop())
            for holder, names in self._unwatched:
                self._watch(some_of(holder, sorted(names & self._named)))
                names -= self._named
        self.key = Key(tuple(self._parts))
        self.watched = [x for contents, _ in self._contents for x in objects.watches(contents)]

    def review_trace(self) -> bool:
        """Lists a trace's side effects, and returns whether it left all modules as they were.

        If it stored a traced tensor where later calls would read it, this undoes that and fails.
        """
        is_lost, are_modules_kept = False, True
        for contents, is_state in self._contents:
            holder, keys, values, is_whole = contents
            now = contents_of(holder) if is_whole else some_of(holder, keys or ())
            before, after = _items(keys, values), _items(now.keys, now.values)
            for key in before.keys() | after.keys():
                old, new = before.get(key, ...), after.get(key, ...)
                if old is new:
                    continue
                replaces_tensor = kind_of(
                    old.__class__
                ) is Kind.TENSOR and not objects.holds_traced(old)
                if (is_state or replaces_tensor) and objects.holds_traced(new):
                    is_lost = True
                    _put_back(contents)
                elif is_state:
                    are_modules_kept = False
                else:
                    self._side_effects[id(holder), None if keys is None else key] = holder
        if is_lost:
            raise ValueError(
                "jit: cannot store a traced tensor in a captured object, because later calls would "
                "not repeat that; pass the object as an argument, or use an al.Variable"
            )
        return are_modules_kept

    def _visit(self, x: Any, is_state: bool) -> None:
        kind = kind_of(x.__class__)
        if kind <= Kind.FUNCTION or kind >= Kind.VARIABLE:
            self._parts.append(Static(x))
        if kind is Kind.TUPLE:
            _, keys, values, _ = contents_of(x)
            self._parts.append((type(x), keys, len(values)))
            self._pending += [(value, is_state) for value in values]
        elif id(x) in self.seen:
            self._parts.append(id(x))
        elif kind >= Kind.FUNCTION or isinstance(x, type | types.ModuleType):
            self.seen[id(x)] = x
            self._look_into(x, kind, is_state)

    def _look_into(self, x: Any, kind: Kind, is_state: bool) -> None:
        if isinstance(x, objects.Wrapper):
            self._pending.append((x._callees(), False))
        elif isinstance(x, types.FunctionType):
            self._look_into_function(x)
        elif isinstance(x, types.ModuleType):
            if not objects.is_library(x.__name__):
                self._unwatched.append((vars(x), set(vars(x))))
        elif isinstance(x, type):
            if not objects.is_library(x.__module__):
                self._unwatched.append((x, _class_attributes(x)))
                self._pending += [(base, False) for base in x.__bases__]
        elif kind is Kind.OTHER:
            self._unwatched.append((x, set(contents_of(x).keys or ())))
        else:
            self._watch(contents_of(x), is_state or kind is Kind.MODULE)
        if kind >= Kind.DATACLASS:
            self._pending.append((type(x), False))

    def _look_into_function(self, function: types.FunctionType) -> None:
        for cell in function.__closure__ or ():
            self._watch(some_of(cell, ["cell_contents"]))
        if not objects.is_library(function.__globals__.get("__name__", "")):
            global_names, all_names = _names_in(function.__code__)
            self._named |= all_names
            self._watch(some_of(function.__globals__, global_names))
            self._pending += [(value, False) for value in function.__defaults__ or ()]

    def _watch(self, contents: Contents, is_state: bool = False) -> None:
        holder, keys, values, is_whole = contents
        if not values and not is_whole:
            return
        self._contents.append((contents, is_state))
        if keys is None and (id(holder), None) in self._side_effects:
            return
        items = _items(keys, values)
        kept = [key for key in items if (id(holder), key) not in self._side_effects]
        self._parts.append((type(holder), tuple(kept)))
        self._pending += [(items[key], is_state) for key in kept]


def _items(keys: tuple[Any, ...] | None, values: tuple[Any, ...]) -> dict[Any, Any]:
    return dict(enumerate(values) if keys is None else zip(keys, values, strict=True))


def _class_attributes(cls: type) -> set[str]:
    """Its functions and plain values. Other descriptors may give a new object at each look."""
    return {
        name
        for name, value in vars(cls).items()
        if kind_of(value.__class__) is Kind.FUNCTION or not hasattr(value, "__get__")
    }


def _put_back(contents: Contents) -> None:
    holder, keys, values, is_whole = contents
    if is_whole:
        return objects.fill(holder, keys, values)
    for key, value in _items(keys, values).items():
        if value is not ...:
            (operator.setitem if isinstance(holder, dict) else setattr)(holder, key, value)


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
