"""alnico behind ONNX's back-end interface, `onnx.backend.base`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, defs, helper, numpy_helper
from onnx.backend import base

import alnico as al

from ._functions import check_operators
from ._graph import translate
from ._ports import flatten_outputs, free_inputs
from ._reader import from_array, read_model, type_code
from ._values import SMALL, Absent, NotConstantError, TensorList, Value, is_float

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_CACHE_SIZE = 16

# With the length of each output: None for a tensor, and -1 for an optional value that is absent.
_Import = tuple[al.Executable, list[int | None]]


class BackendRep(base.BackendRep):
    """A model that is imported for the shapes that it is run with.

    So it also takes what `alnico.onnx.load` cannot: sequences, optional values, and inputs that
    give axes. Such an input becomes a constant, and another value imports the model again.
    """

    def __init__(self, model: ModelProto, **options: Any) -> None:
        self._model, self._locate = read_model(model)
        check_operators(self._model)
        self._options = options
        self._constants: set[str] = set()
        self._imports: dict[Any, _Import] = {}

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs as arrays, by position or name, for a list or dict of inputs, or for one."""
        ports = free_inputs(self._model.graph)
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(ports):
                raise TypeError(f"expected {len(ports)} inputs, {list(ports)}, got {len(listed)}")
            inputs = dict(zip(ports, listed, strict=True))
        values = {name: _to_value(x) for name, x in inputs.items()}
        executable, lengths = self._import(values)
        tensors = [
            x for name, v in values.items() if name not in self._constants for x in _items(v)
        ]
        arrays = iter(map(_to_array, executable(*tensors)))

        def take(length: int | None) -> Any:
            if length is None:
                return next(arrays)
            return None if length < 0 else [next(arrays) for _ in range(length)]

        results = map(take, lengths)
        return base.namedtupledict("Outputs", [x.name for x in self._model.graph.output])(*results)

    def _import(self, values: Mapping[str, Value]) -> _Import:
        # Axes and the like are small, are more often integers, and come last.
        small = [
            (is_float(x), -i, name)
            for i, (name, x) in enumerate(values.items())
            if isinstance(x, al.Tensor) and x.size <= SMALL
        ]
        candidates = [
            name for *_, name in sorted(small, reverse=True) if name not in self._constants
        ]
        while True:
            key = tuple(self._describe(name, value) for name, value in values.items())
            try:
                self._imports[key] = found = self._imports.pop(key, None) or self._compile(values)
            except NotConstantError:
                if not candidates:
                    raise
                self._constants.add(candidates.pop())
                continue
            for stale in list(self._imports)[:-_CACHE_SIZE]:
                del self._imports[stale]
            return found

    def _describe(self, name: str, value: Value) -> tuple[Any, ...]:
        """All that an import takes from an input."""
        is_constant = name in self._constants
        items = ((x.shape, x.dtype, is_constant and x.numpy().tobytes()) for x in _items(value))
        return name, type(value), *items

    def _compile(self, values: Mapping[str, Value]) -> _Import:
        graph, given = al.Graph(), dict(values)
        placeholders: list[al.Tensor] = []
        for name, value in values.items():
            if name not in self._constants and not isinstance(value, Absent):
                items = tuple(graph.placeholder(x.shape, x.dtype) for x in _items(value))
                given[name] = TensorList(items) if isinstance(value, TensorList) else items[0]
                placeholders += items
        outputs = translate(self._model, self._locate, graph, given)
        lengths = [
            len(x.items) if isinstance(x, TensorList) else -1 if isinstance(x, Absent) else None
            for x in outputs.values()
        ]
        flat = flatten_outputs(graph, outputs)
        return graph.compile(placeholders, flat, **self._options), lengths


class Backend(base.Backend):
    """The devices are "CPU", "CUDA", "CUDA:N" and "METAL"."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether this machine has the device."""
        return device.lower().removesuffix(":0") in [d.removesuffix(":0") for d in al.devices()]

    @classmethod
    def is_compatible(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether alnico has the device and all the model's operators."""
        try:
            check_operators(model)
        except NotImplementedError:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """A model that is ready to run. Of the keywords, those of `Graph.compile` are passed on."""
        names = "optimization_level", "precision", "profile", "threads", "verbose"
        options = {name: kwargs[name] for name in names if name in kwargs}
        return BackendRep(model, device=device.lower().replace("cpu:0", "cpu"), **options)

    @classmethod
    def run_node(
        cls,
        node: NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, in the newest opset unless `opset_version` gives another."""

        def ports(names: Sequence[str]) -> list[Any]:
            return [helper.make_value_info(name, TypeProto()) for name in names if name]

        graph = helper.make_graph([node], "node", ports(node.input), ports(node.output))
        opset = helper.make_opsetid("", kwargs.get("opset_version", defs.onnx_opset_version()))
        if isinstance(inputs, list | tuple):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        model = helper.make_model(graph, opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(inputs)


def _to_value(x: Any) -> Value:
    if x is None:
        return Absent()
    if isinstance(x, list):
        return TensorList(tuple(map(_to_value, x)))
    return from_array(numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x))


def _items(value: Value) -> Sequence[Any]:
    if isinstance(value, TensorList):
        return value.items
    return () if isinstance(value, Absent) else (value,)


def _to_array(x: al.Tensor) -> np.ndarray:
    return x.numpy().astype(helper.tensor_dtype_to_np_dtype(type_code(x.dtype)), copy=False)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
