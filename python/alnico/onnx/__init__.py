"""Import ONNX models. This module needs the `onnx` extra."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, overload

try:
    from onnx import ModelProto
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "alnico.onnx needs the 'onnx' package: pip install onnx", name=error.name
    ) from error

from alnico import Executable, Graph
from alnico.nn._imported import ImportedModel

# Importing a family registers its operators.
from . import (  # noqa: F401
    _control,
    _convolution,
    _detection,
    _elementwise,
    _indexing,
    _language,
    _layers,
    _linalg,
    _microsoft,
    _microsoft_quantized,
    _quantization,
    _random,
    _recurrent,
    _reduction,
    _resize,
    _sequences,
    _sets,
    _shape,
    _signal,
    _sub_byte,
    backend,
)
from ._assumptions import USE_A_SESSION
from ._graph import translate
from ._ports import declare_inputs, read_metadata
from ._reader import read_model
from ._session import (
    ExecutionMode,
    GraphOptimizationLevel,
    InferenceSession,
    SessionOptions,
    get_available_providers,
    get_device,
)
from ._trainable import load_trainable, save_weights
from ._values import NotConstantError

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "SessionOptions",
    "backend",
    "get_available_providers",
    "get_device",
    "load",
    "save_weights",
]


_Model = str | os.PathLike[str] | bytes | ModelProto
_Shapes = Mapping[str, Sequence[int | str | None]] | None


@overload
def load(
    model: _Model, *, shapes: _Shapes = None, trainable: Literal[False] = False, **options: Any
) -> Executable: ...
@overload
def load(
    model: _Model, *, shapes: _Shapes = None, trainable: Literal[True], **options: Any
) -> ImportedModel: ...
def load(
    model: _Model, *, shapes: _Shapes = None, trainable: bool = False, **options: Any
) -> Executable | ImportedModel:
    """Compile an ONNX model, given as a path, as the bytes of a file or as a `ModelProto`.

    The executable's inputs and outputs have the model's names, and its `metadata` are the
    model's. `shapes` replaces the declared shapes of the inputs that it names. `options` are those
    of `Graph.compile`, such as `device` and `optimization_level`. With `trainable`, the result is
    an `nn.Module` whose variables are the model's float initializers, under their own names.

    Raises `NotImplementedError`, which lists every missing operator, for a model that alnico
    cannot run, and `ValueError` for one that is malformed. An executable has fixed ranks, so a
    model whose inputs decide a rank, an axis or a sequence's length needs `InferenceSession`.
    """
    source, locate = read_model(model)
    graph = Graph()
    try:
        if trainable:
            return load_trainable(source, locate, shapes or {}, options)
        inputs = declare_inputs(source, graph, shapes or {})
        with graph:
            outputs = translate(source, locate, graph, inputs)
    except NotConstantError as error:
        raise NotImplementedError(
            f"{error}; to decide that as the model runs, {USE_A_SESSION}"
        ) from None
    metadata = read_metadata(source)
    del source  # Compilation packs a second copy of the weights.
    executable = graph.compile(list(inputs.values()), outputs, **options)
    executable.metadata.update(metadata)
    return executable
