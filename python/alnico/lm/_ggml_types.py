"""GGML's tensor types as alnico's, without loss.

A quantised row is a series of blocks, each with its codes and scales. Their fields are only
regrouped here: the codes into the planes that `al.pack_codes` makes, and the scales into matrices.
"""

from collections.abc import Callable

import numpy as np

import alnico as al

from ._weights import Matrix

_HALF = "<f2"
_SCALE, _OFFSET = ("scale", _HALF), ("offset", _HALF)


def _bytes(name: str, count: int) -> tuple[str, str]:
    return name, f"V{count}"


def _field(blocks: np.ndarray, name: str) -> np.ndarray:
    """Some bytes of each block, as (rows, blocks, bytes)."""
    return np.ascontiguousarray(blocks[name])[..., None].view(np.uint8)


def _plane(blocks: np.ndarray, name: str, width: int, run: int) -> np.ndarray:
    """The `width` bits that a field holds of each code, in the codes' order.

    GGML fills the lowest bits of a `run` of bytes before it comes back for their next bits, where
    a plane fills one byte after another.
    """
    per_byte = 8 // width
    words = _field(blocks, name).view(f"<u{per_byte}").reshape(len(blocks), -1, run // per_byte)
    lowest_bits = sum((1 << width) - 1 << 8 * i for i in range(per_byte))
    # Multiplying by this lines up those bits of each byte in the word's highest byte.
    gather = sum(1 << 8 * (per_byte - 1 - i) + width * i for i in range(per_byte))
    passes = []
    for shift in range(0, 8, width):
        fields = words >> shift
        fields &= lowest_bits
        fields *= gather
        fields >>= 8 * (per_byte - 1)
        passes.append(fields.astype(np.uint8).view(f"V{run // per_byte}"))
    return np.concatenate(passes, axis=-1).view(np.uint8)


def _matrix(
    planes: list[np.ndarray], bits: int, zero_point: int, **tables: np.ndarray
) -> al.QuantizedMatrix:
    def by_row(x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(x).reshape(len(x), -1)

    codes = np.hstack([by_row(plane) for plane in planes]) if planes[1:] else by_row(planes[0])
    tensors = {name: al.asarray(by_row(table)) for name, table in tables.items()}
    return al.QuantizedMatrix(al.asarray(codes), bits=bits, zero_point=zero_point, **tensors)


def _q4_or_q5(blocks: np.ndarray) -> al.QuantizedMatrix:
    fields = blocks.dtype.names or ()
    planes, bits = [_plane(blocks, "low", 4, run=16)], 4
    if "high" in fields:
        planes, bits = [*planes, _field(blocks, "high")], 5
    if "offset" in fields:
        return _matrix(planes, bits, 0, scales=blocks["scale"], offsets=blocks["offset"])
    return _matrix(planes, bits, 2 ** (bits - 1), scales=blocks["scale"])


def _q8(blocks: np.ndarray) -> al.QuantizedMatrix:
    return _matrix([_field(blocks, "codes") ^ 128], 8, 128, scales=blocks["scale"])


def _with_minima(
    blocks: np.ndarray, planes: list[np.ndarray], bits: int, scales: np.ndarray, minima: np.ndarray
) -> al.QuantizedMatrix:
    """For the K types that subtract a multiple of the block's offset from each group."""
    of_blocks = {"block_scales": blocks["scale"], "block_offsets": -blocks["offset"]}
    return _matrix(planes, bits, 0, scales=scales, offsets=minima, **of_blocks)


def _q2_k(blocks: np.ndarray) -> al.QuantizedMatrix:
    groups = _field(blocks, "groups")
    return _with_minima(blocks, [_plane(blocks, "low", 2, run=32)], 2, groups & 15, groups >> 4)


def _q3_k(blocks: np.ndarray) -> al.QuantizedMatrix:
    # Sixteen scales of 6 bits: their low halves in eight bytes, and their top two bits in four.
    low, high = np.split(_field(blocks, "groups"), [8], axis=-1)
    low = np.concatenate([low & 15, low >> 4], axis=-1)
    high = np.concatenate([high >> shift & 3 for shift in (0, 2, 4, 6)], axis=-1)
    scales = (low | high << 4).view(np.int8) - 32
    planes = [_plane(blocks, "low", 2, run=32), _plane(blocks, "high", 1, run=32)]
    return _matrix(planes, 3, 4, scales=scales, block_scales=blocks["scale"])


def _q4_or_q5_k(blocks: np.ndarray) -> al.QuantizedMatrix:
    # Eight scales and minima of 6 bits. The first four of each have a byte to themselves, whose
    # spare bits top up the last four's half bytes.
    scales, minima, halves = np.split(_field(blocks, "groups"), 3, axis=-1)
    scales = np.concatenate([scales & 63, halves & 15 | scales >> 6 << 4], axis=-1)
    minima = np.concatenate([minima & 63, halves >> 4 | minima >> 6 << 4], axis=-1)
    planes, bits = [_plane(blocks, "low", 4, run=32)], 4
    if "high" in (blocks.dtype.names or ()):
        planes, bits = [*planes, _plane(blocks, "high", 1, run=32)], 5
    return _with_minima(blocks, planes, bits, scales, minima)


def _q6_k(blocks: np.ndarray) -> al.QuantizedMatrix:
    planes = [_plane(blocks, "low", 4, run=64), _plane(blocks, "high", 2, run=32)]
    scales = _field(blocks, "groups").view(np.int8)
    return _matrix(planes, 6, 32, scales=scales, block_scales=blocks["scale"])


def _bfloat16(elements: np.ndarray) -> al.Tensor:
    return al.bitcast(al.asarray(elements), al.bfloat16)


# The layout of each type's block, and its conversion.
_K_HEADER = [_SCALE, _OFFSET, _bytes("groups", 12)]
TYPES: dict[str, tuple[str | list[tuple[str, str]], Callable[[np.ndarray], Matrix]]] = {
    "F32": ("<f4", al.asarray),
    "F16": (_HALF, al.asarray),
    "BF16": ("<u2", _bfloat16),
    "Q4_0": ([_SCALE, _bytes("low", 16)], _q4_or_q5),
    "Q4_1": ([_SCALE, _OFFSET, _bytes("low", 16)], _q4_or_q5),
    "Q5_0": ([_SCALE, _bytes("high", 4), _bytes("low", 16)], _q4_or_q5),
    "Q5_1": ([_SCALE, _OFFSET, _bytes("high", 4), _bytes("low", 16)], _q4_or_q5),
    "Q8_0": ([_SCALE, _bytes("codes", 32)], _q8),
    "Q2_K": ([_bytes("groups", 16), _bytes("low", 64), _SCALE, _OFFSET], _q2_k),
    "Q3_K": ([_bytes("high", 32), _bytes("low", 64), _bytes("groups", 12), _SCALE], _q3_k),
    "Q4_K": ([*_K_HEADER, _bytes("low", 128)], _q4_or_q5_k),
    "Q5_K": ([*_K_HEADER, _bytes("high", 32), _bytes("low", 128)], _q4_or_q5_k),
    "Q6_K": ([_bytes("low", 128), _bytes("high", 64), _bytes("groups", 16), _SCALE], _q6_k),
}


def convert(type_name: str, data: np.ndarray) -> Matrix:
    """The tensor whose rows are those of the bytes in `data`."""
    layout, conversion = TYPES[type_name]
    if data.ndim == 1 and isinstance(layout, list):
        return conversion(data[None].view(layout)).dequantize()[0]  # type: ignore[union-attr]
    return conversion(data.view(layout))
