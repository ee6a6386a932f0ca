"""alnico behind ONNX's back-end interface, `onnx.backend.base`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, TypeProto, defs, helper, numpy_helper
from onnx.backend import base

import alnico as al

from ._functions import check_operators
from ._ports import free_inputs, to_arrays
from ._program import Program
from ._reader import from_array, read_model
from ._values import Absent, TensorList, Value

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class BackendRep(base.BackendRep):
    """A model that is imported for the inputs that it is run with.

    So it also takes what `alnico.onnx.load` cannot: sequences, optional values, and inputs that
    give axes.
    """

    def __init__(self, model: ModelProto, **options: Any) -> None:
        self._model, locate = read_model(model)
        self._program = Program(self._model, locate, options)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs as arrays, by position or name, for a list or dict of inputs, or for one."""
        ports = free_inputs(self._model.graph)
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(ports):
                raise TypeError(f"expected {len(ports)} inputs, {list(ports)}, got {len(listed)}")
            inputs = dict(zip(ports, listed, strict=True))
        results = self._program.run({name: _to_value(x) for name, x in inputs.items()})
        names = [port.name for port in self._model.graph.output]
        return base.namedtupledict("Outputs", names)(*map(to_arrays, results))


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


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
