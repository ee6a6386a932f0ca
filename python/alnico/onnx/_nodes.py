"""The order of a graph's nodes, and their names in errors."""

import graphlib
import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onnx import NodeProto
from onnx.shape_inference import InferenceError

from ._functions import subgraphs
from ._values import NotConstantError

_CONTENT_ERRORS = (
    ArithmeticError,
    AttributeError,
    InferenceError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def needed_names(node: NodeProto) -> list[str]:
    """A node's inputs, and what its bodies take from around it."""
    names = list(node.input)
    for body in subgraphs(node):
        own = {x.name for x in (*body.input, *body.initializer)}
        own.update(name for inner in body.node for name in inner.output)
        used = [
            *(x for inner in body.node for x in needed_names(inner)),
            *(x.name for x in body.output),
        ]
        names += [name for name in used if name not in own]
    return names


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
        for kept in NotConstantError, NotImplementedError, FileNotFoundError, MemoryError:
            if isinstance(error, kept):
                raise kept(message) from None
        if isinstance(error, _CONTENT_ERRORS):
            raise ValueError(message) from error
