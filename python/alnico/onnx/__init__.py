"""Import ONNX models. This module needs the `onnx` extra."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

try:
    from onnx import ModelProto
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "alnico.onnx needs the 'onnx' package: pip install onnx", name=error.name
    ) from error

from alnico import Executable, Graph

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
from ._graph import translate
from ._ports import declare_inputs, flatten_outputs
from ._reader import read_model

__all__ = ["backend", "load"]


def load(
    model: str | os.PathLike[str] | bytes | ModelProto,
    *,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    **options: Any,
) -> Executable:
    """Compile an ONNX model, given as a path, as the bytes of a file or as a `ModelProto`.

    The executable's inputs and outputs have the model's names. `shapes` replaces the declared
    shapes of the inputs that it names. `options` are those of `Graph.compile`, such as `device`
    and `optimization_level`.

    Raises `NotImplementedError`, which lists every missing operator, for a model that alnico
    cannot run, and `ValueError` for one that is malformed.
    """
    source, locate = read_model(model)
    graph = Graph()
    inputs = declare_inputs(source, graph, shapes or {})
    outputs = flatten_outputs(graph, translate(source, locate, graph, inputs))
    del source  # Compilation packs a second copy of the weights.
    return graph.compile(list(inputs.values()), outputs, **options)
