"""Translating an ONNX graph, node by node."""

import graphlib
import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto

import alnico as al

from ._reader import read_attribute, read_dtype, read_tensor
from ._registry import OLDEST_OPSET, find_operator
from ._size_arithmetic import evaluate_on_sizes
from ._values import Value, is_known, is_small, to_tensor

_STANDARD_DOMAINS = ("", "ai.onnx")
_NAMELESS_SIZES = ("", "?", "None", "-1")  # What exporters write for a size that has no name.

DeclaredShape = Sequence[int | str | None]


def translate(
    model: ModelProto, path: Path | None, shapes: Mapping[str, DeclaredShape]
) -> tuple[al.Graph, list[al.Tensor], dict[str, al.Tensor]]:
    """A graph that computes the model, with its inputs and its named outputs."""
    source = model.graph
    opset = max((o.version for o in model.opset_import if o.domain in _STANDARD_DOMAINS), default=0)
    _check_support(source, opset)
    graph = al.Graph()
    values: dict[str, Value] = {}

    def define(name: str, value: Value) -> None:
        if name in values:
            raise ValueError(f"'{name}' is defined twice")
        if isinstance(value, al.Tensor) and is_known(value) and not is_small(value):
            value = graph.constant(value)
        values[name] = value

    def look_up(name: str) -> Value:
        if name not in values:
            raise ValueError(f"nothing defines '{name}'")
        return values[name]

    # A weight exists twice while it moves, so the largest go while the graph is still empty.
    for weight in sorted(source.initializer, key=lambda weight: -math.prod(weight.dims)):
        with _located(f"initializer '{weight.name}'"):
            define(weight.name, read_tensor(weight, path))

    inputs = {}
    for port in source.input:
        if port.name not in values:
            with _located(f"input '{port.name}'"):
                inputs[port.name] = _placeholder(graph, port, shapes.get(port.name))
    if strangers := sorted(shapes.keys() - inputs.keys()):
        raise ValueError(f"shapes names {strangers}, but the model's inputs are {list(inputs)}")
    values.update(inputs)

    used = {name for node in source.node for name in node.input} | {o.name for o in source.output}
    for node in _in_order(source.node):
        with _located(_describe(node)):
            operands = [look_up(name) if name else None for name in node.input]
            results = _run(node, opset, operands, path)
            for index, name in enumerate(node.output):
                if name and index < len(results):
                    define(name, results[index])
                elif name and name in used:
                    raise NotImplementedError(f"its output {index}, '{name}', is not supported")

    outputs = {}
    for port in source.output:
        with _located(f"output '{port.name}'"):
            result = to_tensor(look_up(port.name))
            outputs[port.name] = graph.constant(result) if is_known(result) else result
    return graph, list(inputs.values()), outputs


def _check_support(source: GraphProto, opset: int) -> None:
    if 0 < opset < OLDEST_OPSET:
        raise NotImplementedError(
            f"the model uses opset {opset}, and the oldest supported one is {OLDEST_OPSET}; "
            "onnx.version_converter can upgrade it"
        )
    if missing := sorted(set(_missing_operators(source, opset))):
        raise NotImplementedError(f"the model needs unsupported operators: {', '.join(missing)}")
    if source.sparse_initializer:
        name = source.sparse_initializer[0].values.name
        raise NotImplementedError(f"initializer '{name}': sparse tensors are not supported")


def _missing_operators(source: GraphProto, opset: int) -> Iterator[str]:
    for node in source.node:
        if node.domain not in _STANDARD_DOMAINS:
            yield f"{node.domain}.{node.op_type}"
        elif not find_operator(node.op_type, opset):
            yield str(node.op_type)  # It is bytes in a damaged file.
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _missing_operators(attribute.g, opset)


def _placeholder(graph: al.Graph, port: ValueInfoProto, shape: DeclaredShape | None) -> al.Tensor:
    if not port.type.HasField("tensor_type"):
        raise NotImplementedError(f"expected a tensor, got {port.type.WhichOneof('value')}")
    declared = port.type.tensor_type
    if shape is None:
        if not declared.HasField("shape"):
            raise ValueError("the model does not declare its rank, so give it in shapes=")
        shape = [
            size.dim_value
            if size.HasField("dim_value") and size.dim_value >= 0
            else (None if size.dim_param in _NAMELESS_SIZES else size.dim_param)
            for size in declared.shape.dim
        ]
    return graph.placeholder(tuple(shape), read_dtype(declared.elem_type), name=port.name)


def _in_order(nodes: Sequence[NodeProto]) -> Iterator[NodeProto]:
    """Each node after those that it needs, and otherwise in the file's order."""
    producers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    sorter = graphlib.TopologicalSorter(
        {i: [producers[x] for x in node.input if x in producers] for i, node in enumerate(nodes)}
    )
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise ValueError(f"{_describe(nodes[error.args[1][0]])} is part of a cycle") from None
    ready: list[int] = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        index = heapq.heappop(ready)
        yield nodes[index]
        sorter.done(index)


def _run(
    node: NodeProto, opset: int, inputs: list[Value | None], path: Path | None
) -> Sequence[Value]:
    operator = find_operator(node.op_type, opset)
    assert operator
    while inputs and inputs[-1] is None:
        inputs.pop()
    attributes = {a.name: read_attribute(a, path) for a in node.attribute}

    def run(operands: Sequence[Value | None]) -> Sequence[Value]:
        return operator(operands, attributes, len(node.output))

    return evaluate_on_sizes(node.op_type, inputs, attributes, run) or run(inputs)


def _describe(node: NodeProto) -> str:
    if node.name or not node.output:
        return f"{node.op_type} node '{node.name}'"
    return f"{node.op_type} node with output '{node.output[0]}'"


@contextmanager
def _located(place: str) -> Iterator[None]:
    """Put `place` before the message of any error that the model's content causes."""
    try:
        yield
    except (NotImplementedError, FileNotFoundError, MemoryError) as error:
        kind = MemoryError if isinstance(error, MemoryError) else type(error)
        raise kind(f"{place}: {error}") from None
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise ValueError(f"{place}: {error}") from error
