"""Nested lists, tuples, dicts and dataclasses, taken apart into leaves and put together again."""

import contextlib
import functools
import types
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from alnico._core import Size, Tensor


class Structured:
    """A module, optimiser or generator, whose attributes `jit` treats as a dict's items."""


class Static:
    """A leaf that belongs to the structure. Unlike in Python, 1, 1.0 and True differ."""

    __slots__ = ("_key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        kind = type(value)
        key: Any
        if isinstance(value, float | complex | slice | np.number):
            key = repr(value)  # As text, NaN equals itself, -0.0 is not 0.0, and a slice hashes.
        elif hasattr(kind, "__dlpack__") or not _is_hashable(value):
            key = id(value)
        else:
            key = value
        self._key = (kind, key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


def _is_hashable(x: Any) -> bool:
    try:
        hash(x)
    except TypeError:
        return False
    return True


class Branch(NamedTuple):
    """A container. Only dicts and dataclasses have keys."""

    type: Any
    keys: tuple[Hashable, ...] | None
    children: tuple[Any, ...]


# None stands for a leaf that was taken out.
Structure = Branch | Static | None


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, an array, a NumPy scalar or an unknown size."""
    return (
        isinstance(x, Tensor)
        or hasattr(type(x), "__dlpack__")
        or isinstance(x, np.number | np.bool_ | Size)
    )


def is_number(x: Any) -> bool:
    """Whether `x` is a Python number."""
    return isinstance(x, int | float | complex)


def is_value(x: Any) -> bool:
    """Whether `x` is a tensor or a number, in the sense of those two."""
    return is_tensor(x) or is_number(x)


def is_dataclass(x: Any) -> bool:
    """Whether `x` is an instance of a dataclass that is not also a module."""
    return hasattr(type(x), "__dataclass_fields__") and not isinstance(x, Structured)


@functools.lru_cache(maxsize=1024)
def slot_names(kind: type) -> tuple[str, ...]:
    """The attributes that a class keeps in `__slots__`."""
    return tuple(
        name
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    )


def attributes(x: Any) -> dict[str, Any]:
    """The attributes that an object holds itself."""
    found = dict(getattr(x, "__dict__", ()))
    for name in slot_names(x.__class__):
        with contextlib.suppress(AttributeError):
            found[name] = object.__getattribute__(x, name)
    return found


def set_attributes(x: Any, items: Iterable[tuple[Any, Any]]) -> None:
    """Makes these all the attributes of an object, even of a frozen one."""
    slots = slot_names(x.__class__)
    for name in slots:
        with contextlib.suppress(AttributeError):
            object.__delattr__(x, name)
    own = getattr(x, "__dict__", {})
    own.clear()
    for name, value in items:
        if name in slots:
            object.__setattr__(x, name, value)
        else:
            own[name] = value


def flatten(tree: Any, is_leaf: Callable[[Any], bool], leaves: list[Any]) -> Structure:
    """Appends the leaves to `leaves`, and returns all else."""
    if is_leaf(tree):
        leaves.append(tree)
        return None
    if isinstance(tree, list | tuple):
        return Branch(type(tree), None, tuple([flatten(x, is_leaf, leaves) for x in tree]))
    if not isinstance(tree, dict) and not is_dataclass(tree):
        return Static(tree)
    items = tree if isinstance(tree, dict) else attributes(tree)
    children = [flatten(x, is_leaf, leaves) for x in items.values()]
    return Branch(type(tree), tuple(items), tuple(children))


def assemble(kind: Any, keys: Sequence[Hashable] | None, children: Sequence[Any]) -> Any:
    """A new container of these children."""
    if keys is None:
        return kind(*children) if hasattr(kind, "_fields") else kind(children)
    items = zip(keys, children, strict=True)
    if issubclass(kind, dict):
        mapping = kind()
        for key, child in items:  # The `update` of a Counter would count the pairs.
            mapping[key] = child
        return mapping
    instance = kind.__new__(kind)  # Its `__post_init__` has run already.
    set_attributes(instance, items)
    return instance


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    """The reverse of `flatten`."""
    if structure is None:
        return next(leaves)
    if isinstance(structure, Static):
        return structure.value
    children = [unflatten(child, leaves) for child in structure.children]
    return assemble(structure.type, structure.keys, children)


def replace(tree: Any, is_leaf: Callable[[Any], bool], change: Callable[[Any], Any]) -> Any:
    """The tree with `change` applied to each leaf."""
    leaves: list[Any] = []
    return unflatten(flatten(tree, is_leaf, leaves), map(change, leaves))


def flatten_like(model: Structure, tree: Any, is_leaf: Callable[[Any], bool]) -> list[Any] | None:
    """The leaves in the order of `model`, or None if the tree has another structure.

    Lists and tuples count as one kind, and the order of a dict's keys does not matter.
    """
    if model is None or is_leaf(tree):
        return [tree] if model is None and is_leaf(tree) else None
    if isinstance(model, Static):
        return [] if model == Static(tree) else None
    if (parts := children_like(model, tree)) is None:
        return None
    leaves = []
    for child, part in parts:
        if (found := flatten_like(child, part, is_leaf)) is None:
            return None
        leaves += found
    return leaves


def children_like(model: Structure, tree: Any) -> list[tuple[Structure, Any]] | None:
    """Each child of a container with that part of `tree`, or None if those do not match."""
    if not isinstance(model, Branch):
        return None
    if model.keys is not None:
        items: Any = attributes(tree) if is_dataclass(tree) else tree
        if not isinstance(items, dict) or items.keys() != set(model.keys):
            return None
        tree = [items[key] for key in model.keys]
    if not isinstance(tree, list | tuple) or len(tree) != len(model.children):
        return None
    return list(zip(model.children, tree, strict=True))


def paths(structure: Structure) -> Iterator[tuple[str, ...]]:
    """For each leaf, the keys, fields and positions that lead to it."""
    if structure is None:
        yield ()
    elif isinstance(structure, Branch):
        keys = structure.keys or getattr(structure.type, "_fields", None)
        for index, child in enumerate(structure.children):
            for path in paths(child):
                yield (str(keys[index] if keys else index), *path)
