"""An ONNX model whose initializers are variables, and writing those back into its file."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, TensorProto
from onnx.external_data_helper import _get_all_tensors

import alnico as al
from alnico import Tensor, _core
from alnico._tracing.graph import SequentialGraph
from alnico.nn._imported import ImportedModel
from alnico.nn._low_rank import dense

from ._graph import translate
from ._ports import DeclaredShape, declare_inputs
from ._reader import Locate, read_dtype, read_model, read_tensor, read_weight

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
# Operators whose inputs, from this position on, are settings and not weights.
_FIRST_SETTING = {
    "Clip": 1,
    "DequantizeLinear": 1,
    "Dropout": 1,
    "GatherBlockQuantized": 1,
    "GroupQueryAttention": 7,
    "MatMulNBits": 1,
    "NonMaxSuppression": 2,
    "OneHot": 1,
    "Pad": 1,
    "Pow": 1,
    "QuantizeLinear": 1,
    "Range": 0,
    "Resize": 1,
    "RotaryEmbedding": 1,
    "Upsample": 1,
}
_FIRST_STATISTIC = 3  # Of a BatchNormalization.
_LARGEST_FILE = 2**31 - 1  # The limit of protocol buffers.


class _Source:
    """A model without the initializers that are variables."""

    def __init__(
        self,
        model: ModelProto,
        locate: Locate,
        weights: list[str],
        ports: list[tuple[str, al.Spec]],
    ) -> None:
        self._model, self._locate, self._weights, self._ports = model, locate, weights, dict(ports)

    def bind(self, inputs: tuple[Any, ...], named: Mapping[str, Any]) -> list[Any]:
        names = list(self._ports)
        if len(inputs) > len(names) or set(named) != set(names[len(inputs) :]):
            raise TypeError(
                f"expected the inputs {names}, got {len(inputs)} by position and {list(named)}"
            )
        return [*inputs, *(named[name] for name in names[len(inputs) :])]

    def trace(
        self, weights: Mapping[str, Any], inputs: list[Any], training: bool
    ) -> tuple[Tensor, ...]:
        graph = _core.current_graph()
        assert graph is not None
        given = {name: graph.constant(x) for name, x in zip(self._ports, inputs, strict=True)}
        for name, spec in self._ports.items():
            _require_fit(name, given[name], spec)
        for name in self._weights:
            given[name] = graph.constant(x) if isinstance(x := weights[name], Tensor) else x
        return tuple(translate(self._model, self._locate, graph, given, training).values())


def _require_fit(name: str, x: Tensor, spec: al.Spec) -> None:
    if x.dtype != spec.dtype:
        raise TypeError(f"input '{name}': expected {spec.dtype}, got {x.dtype}")
    if x.ndim != len(spec.shape) or any(
        isinstance(a, int) and isinstance(b, int) and a != b
        for a, b in zip(x.shape, spec.shape, strict=True)
    ):
        raise ValueError(f"input '{name}': expected {spec}, got shape {x.shape}")


def load_trainable(
    source: ModelProto,
    locate: Locate,
    shapes: Mapping[str, DeclaredShape],
    options: Mapping[str, Any],
) -> ImportedModel:
    """The model as a module. Its variables are the finite float initializers that are weights."""
    nodes = list(_all_nodes(source.graph))
    settings = {
        x for node in nodes for x in node.input[_FIRST_SETTING.get(node.op_type, len(node.input)) :]
    }
    settings |= {
        x for node in nodes if node.op_type.startswith(("QLinear", "QGemm")) for x in node.input
    }
    statistics = {
        x
        for node in nodes
        if node.op_type == "BatchNormalization"
        for x in node.input[_FIRST_STATISTIC:]
    }
    variables = {}
    for weight in source.graph.initializer:
        if weight.data_type in _FLOATS and weight.dims and weight.name not in settings:
            value = read_tensor(weight, locate)
            if al.all(al.isfinite(value)):  # Else it is a mask.
                variables[weight.name] = al.Variable(value, trainable=weight.name not in statistics)
    if not variables:
        raise ValueError("the model has no float initializer to train")

    with SequentialGraph() as graph:
        inputs = declare_inputs(source, graph, shapes)
        ports = [
            (name, al.Spec(tuple(n if isinstance(n, int) else n.name for n in x.shape), x.dtype))
            for name, x in inputs.items()
        ]
        bare = _Source(_without(source, variables), locate, list(variables), ports)
        bare.trace(variables, list(inputs.values()), True)  # What cannot run is reported now.
    transposed = {node.output[0]: node.input[0] for node in nodes if node.op_type == "Transpose"}
    factors = (node.input[1] for node in nodes if node.op_type in ("Gemm", "MatMul"))
    return ImportedModel(bare, variables, (transposed.get(x, x) for x in factors), **options)


def save_weights(
    model: al.nn.Module,
    source: str | os.PathLike[str] | bytes | ModelProto,
    target: str | os.PathLike[str],
    /,
) -> None:
    """Writes a copy of the ONNX model `source` whose initializers have a trainable model's values.

    A weight with a `LoRA` is merged. Any external data move into the file, which holds at most
    2 GiB. If saving fails, an existing file stays whole.
    """
    original, locate = read_model(source)
    weights = {
        name: x for name, x in vars(model).items() if isinstance(x, al.Variable | al.nn.LoRA)
    }
    stored = {x.name: x for x in original.graph.initializer}
    if not weights or not weights.keys() <= stored.keys():
        raise ValueError(
            "expected a module that `load(..., trainable=True)` made from this ONNX model"
        )
    result = ModelProto()
    result.CopyFrom(original)
    for proto in result.graph.initializer:
        if proto.name in weights:
            value = dense(weights[proto.name])
            if value.shape != tuple(proto.dims):
                raise ValueError(
                    f"initializer '{proto.name}': expected shape {tuple(proto.dims)}, "
                    f"got {value.shape}"
                )
            _store(proto, al.astype(value, read_dtype(proto.data_type)))
    for proto in _get_all_tensors(result):
        if proto.data_location == TensorProto.EXTERNAL:
            value = read_weight(proto, locate)
            _store(proto, value if isinstance(value, Tensor) else value.packed)
    if sum(len(x.raw_data) for x in result.graph.initializer) > _LARGEST_FILE:
        raise ValueError(
            "the weights exceed the 2 GiB that an ONNX file can hold; use al.save_checkpoint"
        )
    _core.write_atomically(os.fsencode(target), lambda append: append(result.SerializeToString()))


def _store(proto: TensorProto, value: Tensor) -> None:
    for field in ("float_data", "double_data", "int32_data", "external_data", "data_location"):
        proto.ClearField(field)
    # NumPy has no bfloat16.
    proto.raw_data = (
        (al.bitcast(value, al.uint16) if value.dtype == al.bfloat16 else value).numpy().tobytes()
    )


def _without(source: ModelProto, names: Mapping[str, object]) -> ModelProto:
    """A copy whose initializers of these names are empty."""
    model = ModelProto()
    model.CopyFrom(source)
    for weight in model.graph.initializer:
        if weight.name in names:
            weight.CopyFrom(TensorProto(name=weight.name))
    return ModelProto.FromString(model.SerializeToString())  # Only a new message frees the memory.


def _all_nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _all_nodes(attribute.g)
