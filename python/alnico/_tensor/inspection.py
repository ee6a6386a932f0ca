"""Facts about types and devices."""

from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from alnico import _core
from alnico._core import DType, Size, Tensor, as_tensor
from alnico._typing import DTypeLike, TensorLike

from . import dtypes

_SIGNED = (dtypes.int8, dtypes.int16, dtypes.int32, dtypes.int64)
_UNSIGNED = (dtypes.uint8, dtypes.uint16, dtypes.uint32, dtypes.uint64)
_HALVES = (dtypes.float16, dtypes.bfloat16)
_FLOATS = (*_HALVES, dtypes.float32, dtypes.float64)
_COMPLEX = (dtypes.complex64, dtypes.complex128)
_KINDS = {
    "bool": (dtypes.bool,),
    "signed integer": _SIGNED,
    "unsigned integer": _UNSIGNED,
    "integral": _SIGNED + _UNSIGNED,
    "real floating": _FLOATS,
    "complex floating": _COMPLEX,
    "numeric": _SIGNED + _UNSIGNED + _FLOATS + _COMPLEX,
}


class FloatInfo(NamedTuple):
    """The limits of a float type."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    """The limits of an integer type."""

    bits: int
    max: int
    min: int
    dtype: DType


class Info:
    """The Array API's inspection namespace."""

    def capabilities(self) -> dict[str, Any]:
        """Which optional parts of the standard work."""
        return {
            "boolean indexing": True,
            "data-dependent shapes": True,
            "max dimensions": _core.MAX_RANK,
        }

    def default_device(self) -> str:
        """The device on which tensors are made."""
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        """The devices that can be used here."""
        return _core.devices()

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """The types that Python's numbers and indices take."""
        _core.require_device(device or self.default_device())
        return {
            "real floating": dtypes.float32,
            "complex floating": dtypes.complex64,
            "integral": dtypes.int64,
            "indexing": dtypes.int64,
        }

    def dtypes(
        self, *, device: str | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's types of a kind, by name. It does not list float16 and bfloat16."""
        _core.require_device(device or self.default_device())
        return {
            dtype.name: dtype
            for dtype in _KINDS["bool"] + _KINDS["numeric"]
            if dtype not in _HALVES and (kind is None or isdtype(dtype, kind))
        }


def __array_namespace_info__() -> Info:
    """The Array API's inspection namespace."""
    return Info()


def isdtype(dtype: DTypeLike, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether a type is another, is of a kind such as "integral", or is any of a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return _core.dtype(dtype) is _core.dtype(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: expected a kind among {', '.join(_KINDS)}, got {kind!r}")
    return _core.dtype(dtype) in _KINDS[kind]


def result_type(*arrays_and_dtypes: TensorLike | DTypeLike) -> DType:
    """The type in which tensors, types and Python numbers combine."""
    if not arrays_and_dtypes:
        raise ValueError("result_type: expected at least one tensor or dtype")
    typed: list[DType] = []
    literals: list[DType] = []
    for x in arrays_and_dtypes:
        if type(x) in (bool, int, float, complex, Size):
            literals.append(dtypes.int64 if isinstance(x, Size) else _core.dtype(type(x)))
        else:
            typed.append(_dtype_of(x))
    return reduce(_core.promote_literal, literals, reduce(_core.promote, typed, dtypes.bool))


def can_cast(from_: TensorLike | DTypeLike, to: DTypeLike, /) -> bool:
    """Whether one type promotes to another of its family. Floats and complex numbers are one."""
    source, target = _dtype_of(from_), _core.dtype(to)
    if source is dtypes.uint64:
        return target is source
    if source in _SIGNED and target in _UNSIGNED:
        return False
    families = ("bool", "integral", ("real floating", "complex floating"))
    return (
        any(isdtype(source, kind) and isdtype(target, kind) for kind in families)
        and _core.promote(source, target) is target
    )


def finfo(type: TensorLike | DTypeLike, /) -> FloatInfo:
    """The limits of a float type, or of the parts of a complex one."""
    dtype = _dtype_of(type)
    if dtype is dtypes.bfloat16:
        largest = (2 - 2.0**-7) * 2.0**127
        return FloatInfo(16, 2.0**-7, largest, -largest, 2.0**-126, dtype)
    if dtype not in _FLOATS + _COMPLEX:
        raise ValueError(f"finfo: expected a float or complex type, got {dtype}")
    info = np.finfo(dtype.name)
    limits = (float(info.eps), float(info.max), float(info.min), float(info.smallest_normal))
    return FloatInfo(info.bits, *limits, _core.dtype(info.dtype))


def iinfo(type: TensorLike | DTypeLike, /) -> IntegerInfo:
    """The limits of an integer type."""
    dtype = _dtype_of(type)
    if dtype not in _KINDS["integral"]:
        raise ValueError(f"iinfo: expected an integer type, got {dtype}")
    info = np.iinfo(dtype.name)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def _dtype_of(x: Any) -> DType:
    is_array = isinstance(x, Tensor | np.generic) or hasattr(type(x), "__dlpack__")
    return as_tensor(x).dtype if is_array else _core.dtype(x)
