"""Nested lists, tuples and dicts, taken apart into leaves and put together again."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from alnico._core import Size, Tensor


class Static:
    """A leaf that belongs to the structure. Unlike in Python, 1, 1.0 and True differ."""

    __slots__ = ("_key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        # As text, NaN equals itself, -0.0 is not 0.0, and a slice can be hashed.
        is_text = isinstance(value, float | complex | slice)
        key = repr(value) if is_text else id(value) if isinstance(value, Tensor) else value
        self._key = (type(value), key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key

    def __hash__(self) -> int:
        try:
            return hash(self._key)
        except TypeError:
            raise TypeError(
                "expected tensors, hashable values, or lists, tuples and dicts of them, "
                f"got {type(self.value).__name__}"
            ) from None


class Branch(NamedTuple):
    """A container. Only a dict has keys."""

    type: Any
    keys: tuple[Hashable, ...] | None
    children: tuple[Any, ...]


# None stands for a leaf that was taken out.
Structure = Branch | Static | None


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, an array, a NumPy scalar or an unknown size."""
    return hasattr(type(x), "__dlpack__") or isinstance(x, np.number | np.bool_ | Size)


def is_number(x: Any) -> bool:
    """Whether `x` is a Python number."""
    return isinstance(x, int | float | complex)


def flatten(tree: Any, is_leaf: Callable[[Any], bool], leaves: list[Any]) -> Structure:
    """Appends the leaves to `leaves`, and returns all else."""
    if is_leaf(tree):
        leaves.append(tree)
        return None
    if isinstance(tree, list | tuple):
        return Branch(type(tree), None, tuple([flatten(x, is_leaf, leaves) for x in tree]))
    if isinstance(tree, dict):
        return Branch(
            type(tree), tuple(tree), tuple([flatten(x, is_leaf, leaves) for x in tree.values()])
        )
    return Static(tree)


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    """The reverse of `flatten`."""
    if structure is None:
        return next(leaves)
    if isinstance(structure, Static):
        return structure.value
    children = [unflatten(child, leaves) for child in structure.children]
    if structure.keys is not None:
        mapping = structure.type()
        mapping.update(zip(structure.keys, children, strict=True))
        return mapping
    return (
        structure.type(*children)
        if hasattr(structure.type, "_fields")
        else structure.type(children)
    )


def replace(tree: Any, is_leaf: Callable[[Any], bool], change: Callable[[Any], Any]) -> Any:
    """The tree with `change` applied to each leaf."""
    leaves: list[Any] = []
    return unflatten(flatten(tree, is_leaf, leaves), map(change, leaves))


def matches(a: Structure, b: Structure) -> bool:
    """Whether two structures are the same, if lists and tuples count as one kind."""
    if not isinstance(a, Branch) or not isinstance(b, Branch):
        return a == b
    return (a.keys, len(a.children)) == (b.keys, len(b.children)) and all(
        map(matches, a.children, b.children)
    )


def paths(structure: Structure) -> Iterator[tuple[str, ...]]:
    """For each leaf, the keys, fields and positions that lead to it."""
    if structure is None:
        yield ()
    elif isinstance(structure, Branch):
        keys = structure.keys or getattr(structure.type, "_fields", None)
        for index, child in enumerate(structure.children):
            for path in paths(child):
                yield (str(keys[index] if keys else index), *path)
