"""Which of a graph's nodes are needed, their order, and their names in errors."""

import graphlib
import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from onnx import GraphProto, NodeProto
from onnx.shape_inference import InferenceError

from ._limits import LimitError
from ._values import NotConstantError

_KEPT_ERRORS = LimitError, NotConstantError, NotImplementedError, FileNotFoundError, MemoryError
_CONTENT_ERRORS = (
    ArithmeticError,
    AttributeError,
    InferenceError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    """A node's branches or body."""
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    """The nodes of a graph and of its bodies."""
    for node in graph.node:
        yield node
        for body in subgraphs(node):
            yield from all_nodes(body)


def needed_names(node: NodeProto) -> list[str]:
    """A node's inputs, and what its bodies take from around it."""
    names = [name for name in node.input if name]
    for body in subgraphs(node):
        _, free = live_graph(body)
        names += sorted(free.difference(x.name for x in (*body.input, *body.initializer)))
    return names


def live_part(
    nodes: Sequence[NodeProto], outputs: Iterable[str]
) -> tuple[list[NodeProto], set[str]]:
    """The nodes that these outputs need, and the names that none of those defines."""
    producers: dict[str, list[int]] = {}
    for i, node in enumerate(nodes):
        for name in node.output:
            producers.setdefault(name, []).append(i)
    pending, live, free = list(outputs), set(), set()
    while pending:
        if (name := pending.pop()) not in producers:
            free.add(name)
        for i in producers.get(name, ()):
            if i not in live:
                live.add(i)
                pending += needed_names(nodes[i])
    return [nodes[i] for i in sorted(live)], free


def live_graph(graph: GraphProto) -> tuple[list[NodeProto], set[str]]:
    """The same for a whole graph."""
    return live_part(graph.node, (port.name for port in graph.output))


def in_order(nodes: Sequence[NodeProto]) -> Iterator[NodeProto]:
    """Each node after those that it needs, and otherwise in the file's order."""
    producers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    needs = {
        i: [producers[x] for x in needed_names(node) if x in producers]
        for i, node in enumerate(nodes)
    }
    if all(other < i for i, others in needs.items() for other in others):
        yield from nodes
        return
    sorter = graphlib.TopologicalSorter(needs)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise ValueError(f"{describe(nodes[error.args[1][0]])} is part of a cycle") from None
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        index = heapq.heappop(ready)
        yield nodes[index]
        sorter.done(index)


def describe(node: NodeProto) -> str:
    """How errors name a node."""
    if node.name or not node.output:
        return f"{node.op_type} node '{node.name}'"
    return f"{node.op_type} node with output '{node.output[0]}'"


@dataclass
class Located:
    """Puts a place before the message of any error that the model's content causes."""

    place: str | NodeProto

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        message = f"{self.place if isinstance(self.place, str) else describe(self.place)}: {error}"
        for kept in _KEPT_ERRORS:
            if isinstance(error, kept):
                raise kept(message) from None
        if isinstance(error, _CONTENT_ERRORS):
            raise ValueError(message) from error
