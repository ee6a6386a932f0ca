"""The settings of a GGUF file, and where its tensors lie."""

import itertools
import math
import struct
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGUFValueType

import alnico as al
from alnico._weights.ggml import BLOCK_TYPES

FLOAT_TYPES = {"F32": al.float32, "F16": al.float16, "BF16": al.bfloat16}
TYPES = [*FLOAT_TYPES, *BLOCK_TYPES]
_LENGTH = struct.Struct("<Q")


class Place(NamedTuple):
    path: Path
    type_name: str
    start: int
    shape_in_bytes: tuple[int, ...]


def read_header(path: Path) -> tuple[dict[str, Any], dict[str, Place]]:
    """A malformed file raises `ValueError`. No page of the file stays mapped."""
    try:
        reader = _Reader(path)
        settings = {
            name: reader.arrays[name] if name in reader.arrays else field.contents()
            for name, field in reader.fields.items()
        }
    except (KeyError, OverflowError, ValueError) as error:
        raise ValueError(f"cannot read '{path}' as GGUF: {error}") from None
    return settings, reader.places


class _Reader(gguf.GGUFReader):
    """Checks what the file claims against its size, and reads each array in one go.

    The base class makes NumPy arrays of every element, which takes seconds for a vocabulary.
    """

    def __init__(self, path: Path) -> None:
        self.arrays: dict[str, Any] = {}
        self.places: dict[str, Place] = {}
        self._path = path
        self._array: Any = None  # The value of the field that is being read, if it is one.
        super().__init__(path)

    def _require(self, end: int, what: str = "its header") -> None:
        if end > len(self.data):
            raise ValueError(f"it is cut short: {what} needs {end} bytes of its {len(self.data)}")

    def _get(self, offset: int, dtype: Any, count: int = 1, override_order: Any = None) -> Any:
        if self.byte_order == "S":
            raise ValueError("it is big-endian")
        self._require(int(offset) + int(count) * np.dtype(dtype).itemsize)
        return np.frombuffer(self.data, dtype, int(count), int(offset))

    def _get_field_parts(self, orig_offs: int, raw_type: int) -> Any:
        if raw_type != GGUFValueType.ARRAY:
            return super()._get_field_parts(orig_offs, raw_type)
        kind = GGUFValueType(int(self._get(orig_offs, np.uint32)[0]))
        count, first = int(self._get(orig_offs + 4, np.uint64)[0]), orig_offs + 12
        if kind == GGUFValueType.STRING:
            self._array, end = self._strings(first, count)
        elif kind == GGUFValueType.ARRAY:
            raise ValueError("it has an array of arrays")
        else:
            self._array = self._get(first, self.gguf_scalar_to_np[kind], count).copy()
            end = first + self._array.nbytes
        return end - orig_offs, [], [], [GGUFValueType.ARRAY, kind]

    def _strings(self, end: int, count: int) -> tuple[list[str], int]:
        self._require(end + count * _LENGTH.size)
        data, strings = self.data.data, []
        last_length = len(data) - _LENGTH.size
        for _ in range(count):
            if end > last_length:
                self._require(end + _LENGTH.size)
            start = end + _LENGTH.size
            end = start + _LENGTH.unpack_from(data, end)[0]
            strings.append(str(data[start:end], "utf-8", "replace"))
        self._require(end)
        return strings, end

    def _push_field(self, field: gguf.ReaderField, skip_sum: bool = False) -> int:
        if field.types[0] == GGUFValueType.ARRAY:
            self.arrays[field.name] = self._array
        return super()._push_field(field, skip_sum)

    def _build_tensor_info(self, offs: int, count: int) -> tuple[int, list[gguf.ReaderField]]:
        self._require(offs + int(count) * _LENGTH.size)
        return super()._build_tensor_info(offs, count)

    def _build_tensors(self, start_offs: int, fields: list[gguf.ReaderField]) -> None:
        known = {kind.value: kind for kind in gguf.GGMLQuantizationType}
        for field in fields:
            name = field.name
            sizes, (number,), (offset,) = (part.tolist() for part in field.parts[3:])
            type_name = known[number].name if number in known else number
            if type_name not in TYPES:
                raise ValueError(
                    f"the tensor '{name}' has the type {type_name}, "
                    f"which is not one of {', '.join(TYPES)}"
                )
            block_length, block_bytes = gguf.GGML_QUANT_SIZES[known[number]]
            if len(sizes) not in (1, 2) or 0 in sizes or sizes[0] % block_length:
                raise ValueError(f"the {type_name} tensor '{name}' cannot have sizes {sizes[:4]}")
            if name in self.places or offset % int(self.alignment):
                raise ValueError(f"the tensor '{name}' is repeated or misaligned")
            start = int(start_offs) + offset
            shape = (*sizes[1:], sizes[0] // block_length * block_bytes)
            self._require(start + math.prod(shape), f"the tensor '{name}'")
            self.places[name] = Place(self._path, type_name, start, shape)
        in_order = sorted(self.places.items(), key=lambda entry: entry[1].start)
        for (name, place), (other, following) in itertools.pairwise(in_order):
            if place.start + math.prod(place.shape_in_bytes) > following.start:
                raise ValueError(f"the tensors '{name}' and '{other}' overlap")
