"""The arguments of a jitted call: a key for its trace, and the changes that the call makes to them.

Arguments may share containers, and modules may point back to their parents. So each object that can
change is a numbered node, and what it holds is described by forms, which refer to nodes by number.
"""

import contextlib
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import objects
from .objects import Contents, Kind, contents_of, kind_of
from .tree import Branch, Static


class Link(NamedTuple):
    """Stands for a node."""

    node: int


# An int stands for a tensor, by its position among the leaves. A branch is a tuple.
Form = int | Link | Static | Branch


class Outline(NamedTuple):
    """All about a node but the elements of its tensors."""

    type: type
    # The object itself, if its attributes may not tell all about it; else `objects.setting_of` it.
    tag: Static | None
    keys: tuple[Hashable, ...] | None
    children: tuple[Form, ...]


class Key:
    """A large hashable value, whose hash is computed once."""

    __slots__ = ("_hash", "_value")

    def __init__(self, value: Hashable) -> None:
        self._value, self._hash = value, hash(value)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and (self._hash, self._value) == (other._hash, other._value)


class Walk:
    """Numbers the nodes and the tensors that some objects reach. It may go on from a `base`."""

    def __init__(self, base: "Walk | None" = None, *, scalars_are_leaves: bool = True) -> None:
        self.base = base
        self.leaves: list[Any] = list(base.leaves) if base else []
        # By id: the functions, and the classes whose methods may be called.
        self.code: dict[int, Any] = dict(base.code) if base else {}
        self.unhashable: list[Any] = []  # Sets, and objects whose changes cannot be seen.
        # These four leave out the nodes of the base.
        self.nodes: list[Any] = []
        self.contents: list[Contents] = []
        self.outlines: list[Outline] = []
        self.links: dict[int, Link] = {}
        self._first_node = len(base.nodes) if base else 0
        self._scalars_are_leaves = scalars_are_leaves

    def add(self, x: Any) -> Form:
        """Describes `x`, and outlines each new node that it reaches."""
        form = self._form(x)
        self._outline_new_nodes()
        return form

    def _outline_new_nodes(self) -> None:
        while len(self.outlines) < len(self.nodes):
            self.contents.append(contents_of(self.nodes[len(self.outlines)]))
            self.outlines.append(self._outline(self.contents[-1]))

    def all_nodes(self) -> list[Any]:
        """The nodes by number."""
        return self.base.nodes + self.nodes if self.base else self.nodes

    def _form(self, x: Any) -> Form:
        kind = kind_of(x.__class__)
        if isinstance(x, np.ndarray) and x.dtype.kind in "OSUMm" and not self._scalars_are_leaves:
            return Static(x)  # Such as a module's labels, which no tensor can hold.
        if kind is Kind.TENSOR or (kind is Kind.SCALAR and self._scalars_are_leaves):
            self.leaves.append(x)
            return len(self.leaves) - 1
        if kind is Kind.TUPLE:
            _, keys, values, _ = contents_of(x)
            return Branch(type(x), keys, tuple([self._form(value) for value in values]))
        if kind is Kind.FUNCTION:
            self.code[id(x)] = x
        elif (kind is Kind.ATOM and x.__hash__ is None and not isinstance(x, slice)) or isinstance(
            x, set
        ):
            self.unhashable.append(x)
        if kind < Kind.TUPLE:
            return Static(x)
        link = self.links.get(id(x)) or (self.base and self.base.links.get(id(x)))
        if not link:
            link = self.links[id(x)] = Link(self._first_node + len(self.nodes))
            self.nodes.append(x)
            if kind >= Kind.DATACLASS:
                self.code[id(type(x))] = type(x)
        return link

    def _outline(self, contents: Contents) -> Outline:
        node, keys, values, _ = contents
        tag = node if kind_of(node.__class__) >= Kind.VARIABLE else objects.setting_of(node)
        children = tuple([self._form(value) for value in values])
        return Outline(type(node), None if tag is None else Static(tag), keys, children)


class Modules(Walk):
    """A walk over the modules and other objects among the arguments, kept while they stay the same.

    Checking that takes one pass in C++ over the pointers that they hold.
    """

    def __init__(self, roots: Sequence[Any]) -> None:
        super().__init__(scalars_are_leaves=False)
        self._roots = set(map(id, roots))
        self.forms = tuple([self.add(root) for root in roots])
        self.key = Key((self.forms, tuple(self.outlines)))
        self.watched = [watch for contents in self.contents for watch in objects.watches(contents)]

    def _form(self, x: Any) -> Form:
        # What another library's objects hold, such as a data loader's or a tokenizer's, is its own.
        is_other = kind_of(x.__class__) is Kind.OTHER and not objects.is_namespace(x.__class__)
        if is_other and id(x) not in self._roots and objects.is_library(type(x).__module__):
            return Static(x)
        return super()._form(x)


def find_modules(values: Iterable[Any], found: dict[int, Any], seen: set[int]) -> None:
    """Adds to `found` the modules and other objects in nested containers and dataclasses."""
    for x in values:
        kind = kind_of(x.__class__)
        if kind is Kind.MODULE or kind is Kind.OTHER:
            found[id(x)] = x
        elif Kind.TUPLE <= kind <= Kind.DATACLASS and id(x) not in seen:
            seen.add(id(x))
            find_modules(contents_of(x).values, found, seen)


def build(form: Form, nodes: Sequence[Any], leaves: Sequence[Any]) -> Any:
    """The value that a form describes."""
    if isinstance(form, int):
        return leaves[form]
    if isinstance(form, Link):
        return nodes[form.node]
    if isinstance(form, Static):
        return form.value
    children = [build(child, nodes, leaves) for child in form.children]
    return objects.make_fixed(form.type, form.keys, children)


def _empty(outline: Outline) -> Any:
    return objects.make_empty(outline.type, outline.tag and outline.tag.value)


def _fill(node: Any, outline: Outline, nodes: Sequence[Any], leaves: Sequence[Any]) -> None:
    objects.fill(node, outline.keys, [build(child, nodes, leaves) for child in outline.children])


def _references(forms: Iterable[Form]) -> Iterator[int | Link]:
    for form in forms:
        if isinstance(form, Branch):
            yield from _references(form.children)
        elif not isinstance(form, Static):
            yield form


class Changes(NamedTuple):
    """What a call does to its arguments' containers and attributes."""

    created: list[Outline]  # Nodes that follow those of the arguments.
    changed: dict[int, Outline]

    def apply(self, nodes: list[Any], leaves: Sequence[Any]) -> list[Any]:
        """Makes them, given the arguments' leaves and then the new ones. Returns all nodes."""
        first = len(nodes)
        nodes = nodes + [_empty(outline) for outline in self.created]
        for number, outline in (*enumerate(self.created, first), *self.changed.items()):
            _fill(nodes[number], outline, nodes, leaves)
        return nodes


class StandIns(Walk):
    """The arguments with other tensors in them, for a function to work on while it is traced.

    Nodes that lead to a replaced tensor are copies, since other threads may be using the originals.
    After the function, walking on from here finds what it stored and returned.
    """

    def __init__(self, walk: Walk, leaves: Sequence[Any]) -> None:
        super().__init__(scalars_are_leaves=False)
        self.outlines = (walk.base.outlines if walk.base else []) + walk.outlines
        self.leaves, self.nodes = list(leaves), list(walk.all_nodes())
        replaced = [i for i, leaf in enumerate(leaves) if leaf is not walk.leaves[i]]
        copied = self._holders_of(replaced)
        for number in copied:
            self.nodes[number] = _empty(self.outlines[number])
        for number in copied:
            _fill(self.nodes[number], self.outlines[number], self.nodes, leaves)
        self.links = {id(node): Link(number) for number, node in enumerate(self.nodes)}
        self._before = [contents_of(node) for node in self.nodes]
        self._positions = {id(leaf): position for position, leaf in enumerate(leaves)}
        # Whether the function stored or returned a variable that it may just have made.
        self.has_new_variables = False
        self._outside: Container[int] = ()

    def changes(
        self, results: Iterable[Any], outside: Container[int]
    ) -> tuple[Changes, list[Form]]:
        """What the function has changed, and the forms of its results.

        Objects whose ids are in `outside` were there before, so they are kept and not rebuilt.
        """
        self._outside = outside
        changed = {}
        for number, before in enumerate(self._before):
            if _differ(before, now := contents_of(before.holder)):
                changed[number] = self._outline(now)
        forms = [self._form(result) for result in results]
        self._outline_new_nodes()
        return Changes(self.outlines[len(self._before) :], changed), forms

    def copy_back(self, walk: Walk) -> None:
        """Gives the originals what was stored in their copies, as it is."""
        originals = walk.all_nodes()
        original_of = {id(a): b for a, b in zip(self.nodes, originals, strict=True)}
        original_of.update(zip(map(id, self.leaves), walk.leaves, strict=True))
        for before, original in zip(self._before, originals, strict=True):
            if before.holder is not original and _differ(before, now := contents_of(before.holder)):
                objects.fill(original, now.keys, [original_of.get(id(x), x) for x in now.values])

    @contextlib.contextmanager
    def restoring(self) -> Iterator[None]:
        """Undoes what the block does to the nodes, so that no traced tensor stays in them."""
        try:
            yield
        finally:
            for before in self._before:
                if _differ(before, contents_of(before.holder)):
                    objects.fill(before.holder, before.keys, before.values)

    def _holders_of(self, leaves: Iterable[int]) -> set[int]:
        parents: dict[int | Link, list[int]] = defaultdict(list)
        for number, outline in enumerate(self.outlines):
            for reference in _references(outline.children):
                parents[reference].append(number)
        holders: set[int] = set()
        pending = [number for leaf in leaves for number in parents[leaf]]
        while pending:
            if (number := pending.pop()) not in holders:
                holders.add(number)
                pending += parents[Link(number)]
        return holders

    def _form(self, x: Any) -> Form:
        kind = kind_of(x.__class__)
        if id(x) in self._positions:
            return self._positions[id(x)]
        if kind is Kind.TENSOR:
            self._positions[id(x)] = len(self.leaves)
        elif id(x) in self._outside and id(x) not in self.links:
            return Static(x)
        elif kind in (Kind.FUNCTION, Kind.VARIABLE, Kind.OTHER) and id(x) not in self.links:
            self.has_new_variables |= kind is Kind.VARIABLE
            if objects.holds_traced(x):
                raise refusal(x)
            return Static(x)
        return super()._form(x)


def _differ(a: Contents, b: Contents) -> bool:
    return a.keys != b.keys or list(map(id, a.values)) != list(map(id, b.values))


def refusal(x: Any) -> TypeError:
    """The error for an object that holds tensors, and that `jit` cannot take apart."""
    return TypeError(
        f"jit: cannot pass the tensors in a {type(x).__name__} in or out; "
        "use a dataclass, an nn.Module, a dict, a list or a tuple"
    )
