"""A model's inputs and outputs."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import GraphProto, ModelProto, TypeProto, helper

import alnico as al
from alnico import _core

from ._assumptions import USE_A_SESSION
from ._functions import check_operators
from ._nodes import Located
from ._reader import read_dtype, type_code
from ._values import Absent, NotConstantError, TensorList, Value, is_known, to_tensor

_NAMELESS_SIZES = ("", "?", "None", "-1")  # What exporters write for a size that has no name.

OpenGraph = al.Graph | _core.Graph
DeclaredShape = Sequence[int | str | None]


def declare_inputs(
    model: ModelProto, graph: al.Graph, shapes: Mapping[str, DeclaredShape]
) -> dict[str, al.Tensor]:
    """A placeholder for each input that has no initializer."""
    check_operators(model)
    ports = free_inputs(model.graph)
    if strangers := sorted(shapes.keys() - ports.keys()):
        raise ValueError(f"shapes names {strangers}, but the model's inputs are {list(ports)}")
    inputs = {}
    for name, declared in ports.items():
        with Located(f"input '{name}'"):
            inputs[name] = graph.placeholder(*declared_type(declared, shapes.get(name)), name=name)
    return inputs


def free_inputs(source: GraphProto) -> dict[str, TypeProto]:
    """The types of the inputs that have no initializer."""
    weights = {weight.name for weight in source.initializer}
    return {port.name: port.type for port in source.input if port.name not in weights}


def declared_type(
    proto: TypeProto, shape: DeclaredShape | None = None
) -> tuple[DeclaredShape, al.DType]:
    """The shape and element type of a tensor."""
    if not proto.HasField("tensor_type"):
        raise NotConstantError(f"expected a tensor, got {proto.WhichOneof('value')}")
    dtype = read_dtype(proto.tensor_type.elem_type)
    if shape is None:
        if not proto.tensor_type.HasField("shape"):
            raise ValueError(
                f"the model does not declare its rank, so give it in shapes=, or {USE_A_SESSION}"
            )
        shape = [
            size.dim_value
            if size.HasField("dim_value") and size.dim_value >= 0
            else (None if size.dim_param in _NAMELESS_SIZES else size.dim_param)
            for size in proto.tensor_type.shape.dim
        ]
    return tuple(shape), dtype


def read_metadata(model: ModelProto) -> dict[str, str]:
    """The keys and values that a model carries for its users."""
    return {entry.key: entry.value for entry in model.metadata_props}


def flatten_outputs(names: Sequence[str], values: Sequence[Value]) -> dict[str, Value]:
    """The outputs that are present. The items of a sequence `x` are `x.0`, `x.1`..."""
    flat: dict[str, Value] = {}
    for name, value in zip(names, values, strict=True):
        if isinstance(value, TensorList):
            flat |= {f"{name}.{i}": item for i, item in enumerate(value.items)}
        elif not isinstance(value, Absent):
            flat[name] = value
    return flat


def graph_tensors(graph: OpenGraph, values: Sequence[Value]) -> list[al.Tensor]:
    """The tensors in these values, in order, as tensors of the graph."""
    tensors = []
    for value in values:
        if isinstance(value, TensorList):
            tensors += graph_tensors(graph, value.items)
        elif not isinstance(value, Absent):
            tensors.append(graph.constant(x) if is_known(x := to_tensor(value)) else x)
    return tensors


def to_arrays(value: Value) -> Any:
    """An output as an array, a list of arrays, or None."""
    if isinstance(value, TensorList):  # Its items may be inputs, or views of each other.
        return [to_arrays(item).copy() for item in value.items]
    if isinstance(value, Absent):
        return None
    x = to_tensor(value)
    return x.numpy().astype(helper.tensor_dtype_to_np_dtype(type_code(x.dtype)), copy=False)
