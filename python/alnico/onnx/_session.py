"""ONNX Runtime's `InferenceSession`, for code that was written against it."""

import enum
import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, TypeProto, ValueInfoProto, helper, shape_inference

import alnico as al

from ._nodes import Located
from ._ports import declared_type, free_inputs, read_metadata, to_arrays
from ._program import Program
from ._reader import from_array, read_model
from ._values import Absent, TensorList, Value

_CPU = "CPUExecutionProvider"
# The kind of device for each provider, best first.
_DEVICES = {"CUDAExecutionProvider": "cuda", "CoreMLExecutionProvider": "metal", _CPU: "cpu"}

Providers = Sequence[str | tuple[str, Mapping[str, Any]]]


class GraphOptimizationLevel(enum.IntEnum):
    """ONNX Runtime's levels. A session optimises at all of them."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """ONNX Runtime's modes. A session runs one operator after another in both."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass
class SessionOptions:
    """Options of a session. ONNX Runtime's own object serves too.

    `intra_op_num_threads` limits the threads of a run, and 0 means all. Any other attribute may be
    set, and has no effect.
    """

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: int = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: int = ExecutionMode.ORT_SEQUENTIAL
    log_severity_level: int = 2

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Accepts one of ONNX Runtime's tuning settings, which has no effect."""


@dataclass(frozen=True)
class NodeArg:
    """An input or output. Its type is like "tensor(float)", and a size may be a name or None."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What a model says of itself."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str] = field(default_factory=dict)


def get_available_providers() -> list[str]:
    """The providers for this machine's devices, best first."""
    kinds = {device.partition(":")[0] for device in al.devices()}
    return [provider for provider, kind in _DEVICES.items() if kind in kinds]


def get_device() -> str:
    """Whether this machine has a CUDA device: "GPU" if so, and otherwise "CPU"."""
    return "GPU" if "CUDAExecutionProvider" in get_available_providers() else "CPU"


class InferenceSession:
    """An ONNX model behind the interface of `onnxruntime.InferenceSession`.

    It also runs what `load` cannot, such as inputs without a rank, and ranks or axes that data
    decide. Any number of threads may call `run`.

    The first of `providers` that this machine has chooses the device: "CUDAExecutionProvider", with
    the option "device_id"; "CoreMLExecutionProvider", for Metal; or "CPUExecutionProvider", which
    is the default.
    """

    __module__ = "alnico.onnx"

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | ModelProto,
        sess_options: Any = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: Any,
    ) -> None:
        self._model, self._locate = read_model(path_or_bytes)
        self._options = SessionOptions() if sess_options is None else sess_options
        source = self._model.graph
        self._inputs = {port.name: _Input(port) for port in source.input}
        self._required = free_inputs(source)
        self._positions = {port.name: i for i, port in enumerate(source.output)}
        self._outputs: list[NodeArg] = []
        self.set_providers(providers, provider_options)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """The named outputs as NumPy arrays, or all of them for None.

        An input is an array or nested lists. A sequence is a list of those, and an absent optional
        value is None. An initializer that the model lists among its inputs may be given too.
        """
        for name in output_names or ():
            if name not in self._positions:
                raise ValueError(f"there is no output '{name}', only {list(self._positions)}")
        values: dict[str, Value] = {}
        for name, given in input_feed.items():
            if name not in self._inputs:
                raise ValueError(f"there is no input '{name}', only {list(self._required)}")
            with Located(f"input '{name}'"):
                values[name] = self._inputs[name].convert(given)
        for name in self._required.keys() - values.keys():
            if not self._required[name].HasField("optional_type"):
                raise ValueError(f"the input '{name}' is missing; got {list(input_feed)}")
            values[name] = Absent()
        results = self._program.run(values)
        if output_names:
            results = [results[self._positions[name]] for name in output_names]
        return list(map(to_arrays, results))

    def get_inputs(self) -> list[NodeArg]:
        """The inputs that have no initializer."""
        return [_describe(name, declared) for name, declared in self._required.items()]

    def get_outputs(self) -> list[NodeArg]:
        """The outputs, as the model declares them."""
        if not self._outputs:
            ports = self._model.graph.output
            if not all(port.type.WhichOneof("value") for port in ports):
                ports = shape_inference.infer_shapes(self._model).graph.output
            self._outputs = [_describe(port.name, port.type) for port in ports]
        return list(self._outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have an initializer, which `run` may replace."""
        ports = self._model.graph.input
        return [_describe(p.name, p.type) for p in ports if p.name not in self._required]

    def get_modelmeta(self) -> ModelMetadata:
        """The model's producer, names, descriptions, version and `custom_metadata_map`."""
        model = self._model
        return ModelMetadata(
            producer_name=model.producer_name,
            graph_name=model.graph.name,
            graph_description=model.graph.doc_string,
            domain=model.domain,
            description=model.doc_string,
            # ONNX Runtime gives the largest int64 for a model without a version.
            version=model.model_version if model.HasField("model_version") else 2**63 - 1,
            custom_metadata_map=read_metadata(model),
        )

    def get_session_options(self) -> Any:
        """The options that the session was made with."""
        return self._options

    def get_providers(self) -> list[str]:
        """The provider in use, followed by the CPU's if that is another."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, Any]]:
        """The options of each of those providers."""
        return {name: dict(options) for name, options in self._providers.items()}

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Compile the model again, for the first of these providers that this machine has."""
        provider, settings = _choose_provider(providers or [_CPU], provider_options)
        device = _DEVICES[provider]
        if device == "cuda":
            device = f"cuda:{int(settings.get('device_id', 0))}"
        options = {"device": device, "threads": max(self._options.intra_op_num_threads, 0)}
        program = Program(self._model, self._locate, options)
        if all(declared.tensor_type.HasField("shape") for declared in self._required.values()):
            signature = {}
            for name, declared in self._required.items():
                with Located(f"input '{name}'"):
                    signature[name] = declared_type(declared)
            program.prepare(signature)
        self._program = program
        self._providers: dict[str, Mapping[str, Any]] = {provider: settings} | {_CPU: {}}


def _choose_provider(
    providers: Providers, options: Sequence[Mapping[str, Any]] | None
) -> tuple[str, Mapping[str, Any]]:
    if isinstance(providers, str) or (options and len(options) != len(providers)):
        raise ValueError("expected a list of providers, and as many provider_options if any")
    for i, provider in enumerate(providers):
        if isinstance(provider, str):
            provider = provider, options[i] if options else {}
        # Asking for the CPU does not wake the GPUs.
        if provider[0] == _CPU or provider[0] in get_available_providers():
            return provider
        warnings.warn(
            f"the provider '{provider[0]}' is not available, only {get_available_providers()}",
            stacklevel=4,
        )
    return _CPU, {}


class _Input:
    """Checks what is given for an input. As in ONNX Runtime, names of sizes bind nothing."""

    def __init__(self, port: ValueInfoProto) -> None:
        declared = port.type
        self._is_optional = declared.HasField("optional_type")
        if self._is_optional:
            declared = declared.optional_type.elem_type
        self._is_sequence = declared.HasField("sequence_type")
        if self._is_sequence:
            declared = declared.sequence_type.elem_type
        self._code = declared.tensor_type.elem_type
        has_shape = declared.tensor_type.HasField("shape") and not self._is_sequence
        self._shape = _declared_sizes(declared) if has_shape else None

    def convert(self, given: Any) -> Value:
        if given is None and self._is_optional:
            return Absent()
        if self._is_sequence:
            return TensorList(tuple(map(self._tensor, given)))
        return self._tensor(given)

    def _tensor(self, given: Any) -> al.Tensor:
        dtype = helper.tensor_dtype_to_np_dtype(self._code)
        if given is None:
            raise ValueError("expected an array, got None")
        array = np.asarray(given, None if hasattr(given, "dtype") else dtype)
        if array.dtype.newbyteorder("=") != dtype:
            raise ValueError(f"expected the type {dtype}, got {array.dtype}")
        # ONNX Runtime takes a declared scalar to be of any shape.
        if self._shape and (
            array.ndim != len(self._shape)
            or any(
                isinstance(a, int) and a != b for a, b in zip(self._shape, array.shape, strict=True)
            )
        ):
            raise ValueError(f"expected the shape {self._shape}, got {list(array.shape)}")
        return from_array(array)


def _declared_sizes(declared: TypeProto) -> list[int | str | None]:
    return [
        size.dim_value
        if size.HasField("dim_value") and size.dim_value >= 0
        else size.dim_param or None
        for size in declared.tensor_type.shape.dim
    ]


def _type_name(declared: TypeProto) -> str:
    if declared.HasField("sequence_type"):
        return f"seq({_type_name(declared.sequence_type.elem_type)})"
    if declared.HasField("optional_type"):
        return f"optional({_type_name(declared.optional_type.elem_type)})"
    return f"tensor({TensorProto.DataType.Name(declared.tensor_type.elem_type).lower()})"


def _describe(name: str, declared: TypeProto) -> NodeArg:
    inner = declared.optional_type.elem_type if declared.HasField("optional_type") else declared
    return NodeArg(name, _type_name(declared), _declared_sizes(inner))
