"""Reading ONNX's protocol buffers: models, tensors, attributes and element types."""

import functools
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError
from onnx import AttributeProto, ModelProto, TensorProto, helper, numpy_helper

import alnico as al
from alnico._core import untraced

from ._values import NarrowIntegers

_DTYPES: dict[int, al.DType] = {
    TensorProto.BOOL: al.bool,
    TensorProto.INT8: al.int8,
    TensorProto.INT16: al.int16,
    TensorProto.INT32: al.int32,
    TensorProto.INT64: al.int64,
    TensorProto.UINT8: al.uint8,
    TensorProto.UINT16: al.uint16,
    TensorProto.UINT32: al.uint32,
    TensorProto.UINT64: al.uint64,
    TensorProto.FLOAT16: al.float16,
    TensorProto.BFLOAT16: al.bfloat16,
    TensorProto.FLOAT: al.float32,
    TensorProto.DOUBLE: al.float64,
    TensorProto.COMPLEX64: al.complex64,
    TensorProto.COMPLEX128: al.complex128,
}
# The bits of each, and whether it is signed.
_NARROW_TYPES: dict[int, tuple[int, bool]] = {
    TensorProto.INT2: (2, True),
    TensorProto.INT4: (4, True),
    TensorProto.UINT2: (2, False),
    TensorProto.UINT4: (4, False),
}

# Finds the file that holds external data, given its location in a model.
Locate = Callable[[str], Path]


def read_model(
    source: str | os.PathLike[str] | bytes | ModelProto,
) -> tuple[ModelProto, Locate]:
    """The model without its external data, and what finds those."""
    path = None
    if isinstance(source, ModelProto):
        model, name = source, "the ModelProto"
    else:
        if isinstance(source, str | os.PathLike):
            path = Path(source)
            source = path.read_bytes()
        elif not isinstance(source, bytes | bytearray | memoryview):
            raise TypeError(f"expected a path, bytes or a ModelProto, got {type(source).__name__}")
        name = f"'{path}'" if path else "the data"
        try:
            model = ModelProto.FromString(bytes(source))
        except DecodeError:
            raise ValueError(f"{name} is not an ONNX model, or is damaged") from None
    if not model.graph.output:
        raise ValueError(f"{name} is not an ONNX model: it has no graph with outputs")
    if not model.opset_import:
        raise ValueError(f"{name} is not a whole ONNX model: it names no operator set")
    return model, functools.cache(functools.partial(_locate, path))


def read_dtype(code: int) -> al.DType:
    """The element type for a `TensorProto.DataType`."""
    if code not in _DTYPES:
        known = code in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(code).lower() if known else code
        raise NotImplementedError(f"the element type {name} is not supported")
    return _DTYPES[code]


def type_code(dtype: al.DType) -> int:
    """The `TensorProto.DataType` for an element type."""
    return next(code for code, own in _DTYPES.items() if own == dtype)


def read_tensor(proto: TensorProto, locate: Locate) -> al.Tensor:
    """A stored tensor, from the model or from a file beside it."""
    read_dtype(proto.data_type)
    if any(size < 0 for size in proto.dims):
        raise ValueError(f"shape {tuple(proto.dims)} has a negative size")
    if proto.data_location == TensorProto.EXTERNAL:
        array = _read_external(proto, locate)
    else:
        array = numpy_helper.to_array(proto)
    return from_array(array)


def read_weight(proto: TensorProto, locate: Locate) -> al.Tensor | NarrowIntegers:
    """An initializer, which may also hold integers of less than a byte."""
    if proto.data_type not in _NARROW_TYPES or any(size < 0 for size in proto.dims):
        return read_tensor(proto, locate)
    bits, is_signed = _NARROW_TYPES[proto.data_type]
    as_bytes = TensorProto()
    as_bytes.CopyFrom(proto)
    as_bytes.data_type = TensorProto.UINT8
    as_bytes.dims[:] = [-(-math.prod(proto.dims) * bits // 8)]
    return NarrowIntegers(read_tensor(as_bytes, locate), tuple(proto.dims), bits, is_signed)


def from_array(array: np.ndarray) -> al.Tensor:
    """An eager tensor, from an array of one of the types that the onnx package uses."""
    dtype = read_dtype(helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("=")))
    if dtype == al.bfloat16:  # NumPy cannot export this type.
        array = array.astype(np.float32)
    return untraced(lambda: al.asarray(array, dtype=dtype))


def read_attribute(proto: AttributeProto, locate: Locate) -> Any:
    """An attribute as a number, a string, a tensor or a list of numbers."""
    value = helper.get_attribute_value(proto)
    if isinstance(value, TensorProto):
        return read_tensor(value, locate)
    return value.decode() if isinstance(value, bytes) else value


def _locate(model_path: Path | None, location: str) -> Path:
    if model_path is None:
        raise ValueError(f"its data is in the file '{location}', so load the model by its path")
    path = (model_path.parent / location).resolve()
    is_beside = path.is_relative_to(model_path.parent.resolve())
    if not (is_beside or _is_cached_with(model_path, location, path)):
        raise ValueError(f"its data file '{location}' lies outside the model's folder")
    if not path.is_file():
        raise FileNotFoundError(f"its data file '{model_path.parent / location}' is missing")
    return path


def _is_cached_with(model_path: Path, location: str, target: Path) -> bool:
    """Whether `location` is a link that a download cache made to its own store.

    huggingface_hub links <repo>/snapshots/<commit>/... to <repo>/blobs/<etag>, which for a large
    file is a link in turn to blobs/<2 hex digits>/<hash>, beside all the repositories.
    """
    if os.path.isabs(location) or os.path.normpath(location).startswith(os.pardir + os.sep):
        return False
    if target.is_relative_to(model_path.resolve().parent):
        return True
    stores = [model_path.resolve().parent.parent]  # If the model itself lies in the shared store.
    for folder in model_path.parent.resolve().parents:
        if folder.name == "snapshots":
            if target.parent == (folder.parent / "blobs").resolve():
                return True
            stores.append(folder.parent.parent / "blobs")
    return bool(re.fullmatch("[0-9a-f]{2}", target.parent.name)) and any(
        store.name == "blobs" and store.resolve() == target.parent.parent for store in stores
    )


def _read_external(proto: TensorProto, locate: Locate) -> np.ndarray:
    fields = {entry.key: entry.value for entry in proto.external_data}
    path = locate(location := fields.get("location", ""))
    dtype = helper.tensor_dtype_to_np_dtype(proto.data_type)
    count, offset = math.prod(proto.dims), int(fields.get("offset", 0))
    length = count * dtype.itemsize
    if int(fields.get("length", length)) != length:
        raise ValueError(f"its shape needs {length} bytes, but it declares {fields['length']}")
    if not 0 <= offset <= path.stat().st_size - length:
        raise ValueError(f"its data file '{location}' has no {length} bytes at offset {offset}")
    return np.fromfile(path, dtype, count, offset=offset).reshape(proto.dims)
