"""Python's objects as `jit` sees them: what they hold, and whether that has changed."""

import collections
import enum
import functools
import sys
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from alnico._core import Size, Tensor, is_traced

from . import tree
from .variable import Variable


class Kind(enum.IntEnum):
    """How an object is looked into. The kinds from `SEQUENCE` on can change, and be shared."""

    ATOM = 0  # Not at all: numbers, text, classes, and the standard library's objects.
    SCALAR = 1  # NumPy's, which is an input as an argument and an atom as an attribute.
    TENSOR = 2
    FUNCTION = 3  # By what it captures.
    TUPLE = 4  # Also a bound method or a partial application, which are as fixed.
    SEQUENCE = 5
    DICT = 6
    DATACLASS = 7
    MODULE = 8
    VARIABLE = 9
    OTHER = 10


class Wrapper:
    """A callable that stands for its `_function`, and whose other attributes are only caches."""

    _function: Any

    def _callees(self) -> Any:
        return self._function


# Loggers, locks, executables and the like change inside, in ways that no result depends on.
OPAQUE_PACKAGES = sys.stdlib_module_names | {"alnico", "numpy"}

# The standard library's classes that only hold what users put into them.
_NAMESPACES = (
    types.SimpleNamespace,
    collections.UserDict,
    collections.UserList,
    collections.ChainMap,
)

_KINDS: list[tuple[Any, Kind]] = [
    (Variable, Kind.VARIABLE),
    (Tensor | Size, Kind.TENSOR),
    (np.number | np.bool_, Kind.SCALAR),
    (enum.Enum | type | str | bytes | int | float | complex, Kind.ATOM),
    (types.FunctionType | Wrapper, Kind.FUNCTION),
    (tuple | frozenset | types.MethodType | functools.partial, Kind.TUPLE),
    (list | set | collections.deque | bytearray, Kind.SEQUENCE),
    (dict, Kind.DICT),
    (tree.Structured, Kind.MODULE),
]


@functools.lru_cache(maxsize=1024)
def kind_of(cls: type) -> Kind:
    """The kind of a class's instances."""
    for bases, kind in _KINDS:
        if issubclass(cls, bases):
            return kind
    if is_namespace(cls):
        return Kind.OTHER
    if hasattr(cls, "__dlpack__"):
        return Kind.TENSOR
    if hasattr(cls, "__dataclass_fields__"):
        return Kind.DATACLASS
    package = (cls.__module__ or "").partition(".")[0]
    return Kind.ATOM if package in OPAQUE_PACKAGES else Kind.OTHER


def is_namespace(cls: type) -> bool:
    """Whether it is one of `_NAMESPACES`, or that of `argparse`, which is slow to import."""
    return issubclass(cls, (_NAMESPACES, getattr(sys.modules.get("argparse"), "Namespace", ())))


def is_library(module: str) -> bool:
    """Whether a Python module is installed, and so holds no settings of the user's."""
    path = getattr(sys.modules.get(module), "__file__", None) or ""
    return module.partition(".")[0] in OPAQUE_PACKAGES or "site-packages" in path


class Contents(NamedTuple):
    """What an object holds at one moment. `_core.is_unchanged` checks a list of these."""

    holder: Any
    keys: tuple[Any, ...] | None
    values: tuple[Any, ...]
    # If false, only these keys of a dict, or these attributes of another object, are watched.
    is_whole: bool = True


def contents_of(x: Any) -> Contents:
    """The items of a container, or the attributes of an object."""
    if isinstance(x, types.MethodType):
        return Contents(x, None, (x.__func__, x.__self__))
    if isinstance(x, functools.partial):
        return Contents(x, tuple(x.keywords), (x.func, x.args, *x.keywords.values()))
    if kind_of(x.__class__) <= Kind.SEQUENCE:
        return Contents(x, None, tuple(x))
    items = x if isinstance(x, dict) else tree.attributes(x)
    return Contents(x, tuple(items), tuple(items.values()))


def watches(contents: Contents) -> Iterator[Contents]:
    """The same contents, in the forms that `_core.is_unchanged` reads."""
    holder, keys, _, is_whole = contents
    if keys is None or not is_whole:
        yield contents
    elif isinstance(holder, dict):
        if isinstance(holder, collections.OrderedDict):  # Its order is not that of its storage.
            yield Contents(holder, None, keys)
        yield Contents(holder, tuple(dict.keys(holder)), tuple(dict.values(holder)))
    else:
        if hasattr(holder, "__dict__"):
            yield contents_of(vars(holder))
        if slots := tree.slot_names(holder.__class__):
            yield some_of(holder, slots)


def some_of(holder: Any, keys: Iterable[str]) -> Contents:
    """Some items of a dict, or some attributes of an object. `...` stands for a missing one."""
    keys = tuple(keys)
    if isinstance(holder, dict):
        return Contents(holder, keys, tuple(holder.get(key, ...) for key in keys), False)
    try:
        return Contents(holder, keys, tuple(getattr(holder, key, ...) for key in keys), False)
    except ValueError:  # An empty cell.
        return Contents(holder, keys, (...,), False)


def make_fixed(cls: Any, keys: Sequence[Any] | None, values: Sequence[Any]) -> Any:
    """The reverse of `contents_of`, for the kind `TUPLE`."""
    if cls is types.MethodType:
        return cls(*values)
    if keys is not None:
        return cls(values[0], *values[1], **dict(zip(keys, values[2:], strict=True)))
    return tree.assemble(cls, None, values)


def make_empty(cls: Any, setting: Any) -> Any:
    """An object for `fill`. `setting` is what `setting_of` gave for another like it."""
    if issubclass(cls, collections.deque):
        return cls(maxlen=setting)
    empty = cls.__new__(cls)
    if isinstance(empty, collections.defaultdict):
        empty.default_factory = setting
    return empty


def setting_of(x: Any) -> Any:
    """What a container knows apart from its items."""
    if isinstance(x, collections.deque):
        return x.maxlen
    return x.default_factory if isinstance(x, collections.defaultdict) else None


def fill(x: Any, keys: Sequence[Any] | None, values: Sequence[Any]) -> None:
    """Replaces all that a container or an object holds."""
    if keys is None:
        x.clear()
        (x.update if isinstance(x, set) else x.extend)(values)
    elif isinstance(x, dict):
        x.clear()
        for key, value in zip(keys, values, strict=True):
            x[key] = value
    else:
        tree.set_attributes(x, zip(keys, values, strict=True))


def tensors_in(root: Any) -> Iterator[Any]:
    """The tensors that an object holds or closes over, at any depth, apart from variables."""
    pending, seen = [root], {}
    while pending:
        x = pending.pop()
        kind = kind_of(x.__class__)
        if kind is Kind.TENSOR:
            yield x
        elif kind >= Kind.FUNCTION and id(x) not in seen:
            seen[id(x)] = x
            if kind is not Kind.FUNCTION:
                pending += contents_of(x).values
            for cell in getattr(x, "__closure__", None) or ():
                pending += some_of(cell, ["cell_contents"]).values


def holds_traced(x: Any) -> bool:
    """Whether any of those tensors is traced."""
    return any(isinstance(y, Tensor) and is_traced(y) for y in tensors_in(x))
