"""GGML's quantised types as quantised matrices, without loss.

A row is a series of blocks, each with its codes and scales. Their fields are only regrouped here:
the codes into the planes that `pack_codes` makes, and the scales into matrices.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import alnico as al
from alnico import QuantizedMatrix, Tensor

# The bytes of each field, as (rows, blocks, bytes).
Fields = dict[str, Tensor]


class BlockType(NamedTuple):
    length: int  # The elements of a block.
    layout: dict[str, int]  # The bytes of each field, in their order.
    regroup: Callable[[Fields], QuantizedMatrix]

    @property
    def size(self) -> int:
        """The bytes of a block."""
        return sum(self.layout.values())

    def to_matrix(self, data: Tensor) -> QuantizedMatrix:
        """The matrix whose rows are those of the bytes in `data`."""
        blocks = al.reshape(data, (data.shape[0], -1, self.size))
        bounds = itertools.pairwise(itertools.accumulate(self.layout.values(), initial=0))
        parts = (blocks[..., start:stop] for start, stop in bounds)
        return self.regroup(dict(zip(self.layout, parts, strict=True)))


def _by_row(x: Tensor) -> Tensor:
    return al.reshape(x, (x.shape[0], -1))


def _plane(field: Tensor, width: int, run: int) -> Tensor:
    """The `width` bits that a field holds of each code, in the codes' order.

    GGML fills the lowest bits of a `run` of bytes before it comes back for their next bits, where
    a plane fills one byte after another.
    """
    per_byte = 8 // width
    words = _by_row(al.bitcast(field, f"uint{8 * per_byte}"))
    lowest_bits = sum(((1 << width) - 1) << (8 * i) for i in range(per_byte))
    # Multiplying by this lines up those bits of each byte in the word's highest byte.
    gather = sum(1 << (8 * (per_byte - 1 - i) + width * i) for i in range(per_byte))
    passes = []
    for shift in range(0, 8, width):
        lined_up = (words & (lowest_bits << shift)) * (gather >> shift)
        packed = al.astype(lined_up >> (8 * (per_byte - 1)), al.uint8)
        passes.append(al.reshape(packed, (packed.shape[0], -1, run // per_byte)))
    # The passes take turns in short pieces, which are far quicker to move as single elements.
    piece = f"uint{8 * min(run // per_byte, 8)}"
    return al.bitcast(al.concat([al.bitcast(x, piece) for x in passes], axis=-1), al.uint8)


def _matrix(planes: list[Tensor], bits: int, zero_point: int, **tables: Tensor) -> QuantizedMatrix:
    codes = al.concat([_by_row(x) for x in planes], axis=1) if planes[1:] else _by_row(planes[0])
    by_row = {name: _by_row(table) for name, table in tables.items()}
    return QuantizedMatrix(codes, bits=bits, zero_point=zero_point, **by_row)


def _half(field: Tensor) -> Tensor:
    return al.bitcast(field, al.float16)


def _q4_or_q5(fields: Fields) -> QuantizedMatrix:
    planes, bits, scales = [_plane(fields["low"], 4, run=16)], 4, _half(fields["scale"])
    if "high" in fields:
        planes, bits = [*planes, fields["high"]], 5
    if "offset" in fields:
        return _matrix(planes, bits, 0, scales=scales, offsets=_half(fields["offset"]))
    return _matrix(planes, bits, 2 ** (bits - 1), scales=scales)


def _q8(fields: Fields) -> QuantizedMatrix:
    return _matrix([_by_row(fields["codes"]) ^ 128], 8, 128, scales=_half(fields["scale"]))


def _with_minima(
    fields: Fields, planes: list[Tensor], bits: int, scales: Tensor, minima: Tensor
) -> QuantizedMatrix:
    """For the K types that subtract a multiple of the block's offset from each group."""
    of_blocks = {"block_scales": _half(fields["scale"]), "block_offsets": -_half(fields["offset"])}
    return _matrix(planes, bits, 0, scales=scales, offsets=minima, **of_blocks)


def _q2_k(fields: Fields) -> QuantizedMatrix:
    groups = fields["groups"]
    return _with_minima(fields, [_plane(fields["low"], 2, run=32)], 2, groups & 15, groups >> 4)


def _q3_k(fields: Fields) -> QuantizedMatrix:
    # Sixteen scales of 6 bits: their low halves in eight bytes, and their top two bits in four.
    halves, tops = fields["groups"][..., :8], fields["groups"][..., 8:]
    low = al.concat([halves & 15, halves >> 4], axis=-1)
    high = al.concat([(tops >> shift) & 3 for shift in (0, 2, 4, 6)], axis=-1)
    scales = al.astype(low | (high << 4), al.int8) - 32
    planes = [_plane(fields["low"], 2, run=32), _plane(fields["high"], 1, run=32)]
    return _matrix(planes, 3, 4, scales=scales, block_scales=_half(fields["scale"]))


def _q4_or_q5_k(fields: Fields) -> QuantizedMatrix:
    # Eight scales and minima of 6 bits. The first four of each have a byte to themselves, whose
    # spare bits top up the last four's half bytes.
    scales, minima, halves = al.split(fields["groups"], 3, axis=-1)
    scales = al.concat([scales & 63, (halves & 15) | (scales >> 6 << 4)], axis=-1)
    minima = al.concat([minima & 63, (halves >> 4) | (minima >> 6 << 4)], axis=-1)
    planes, bits = [_plane(fields["low"], 4, run=32)], 4
    if "high" in fields:
        planes, bits = [*planes, _plane(fields["high"], 1, run=32)], 5
    return _with_minima(fields, planes, bits, scales, minima)


def _q6_k(fields: Fields) -> QuantizedMatrix:
    planes = [_plane(fields["low"], 4, run=64), _plane(fields["high"], 2, run=32)]
    scales = al.bitcast(fields["groups"], al.int8)
    return _matrix(planes, 6, 32, scales=scales, block_scales=_half(fields["scale"]))


def _looked_up(field: Tensor, levels: list[int], scales: Tensor) -> QuantizedMatrix:
    """Codes of 4 bits that stand for uneven levels become those levels, in 8 bits."""
    indices = _by_row(al.concat([field & 15, field >> 4], axis=-1))
    codes = al.dequantize_lut(indices, al.asarray([x + 128 for x in levels], dtype=al.uint8))
    return _matrix([codes], 8, 128, scales=scales)


def _iq4_nl(fields: Fields) -> QuantizedMatrix:
    levels = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113]
    return _looked_up(fields["low"], levels, _half(fields["scale"]))


def _mxfp4(fields: Fields) -> QuantizedMatrix:
    doubled = [0, 1, 2, 3, 4, 6, 8, 12]  # The magnitudes of a 4-bit float.
    halved_powers = al.asarray([2.0 ** (exponent - 128) for exponent in range(256)])
    scales = al.dequantize_lut(fields["exponent"], halved_powers)
    return _looked_up(fields["low"], doubled + [-x for x in doubled], scales)


_K_HEADER = {"scale": 2, "offset": 2, "groups": 12}
BLOCK_TYPES = {
    "Q4_0": BlockType(32, {"scale": 2, "low": 16}, _q4_or_q5),
    "Q4_1": BlockType(32, {"scale": 2, "offset": 2, "low": 16}, _q4_or_q5),
    "Q5_0": BlockType(32, {"scale": 2, "high": 4, "low": 16}, _q4_or_q5),
    "Q5_1": BlockType(32, {"scale": 2, "offset": 2, "high": 4, "low": 16}, _q4_or_q5),
    "Q8_0": BlockType(32, {"scale": 2, "codes": 32}, _q8),
    "Q2_K": BlockType(256, {"groups": 16, "low": 64, "scale": 2, "offset": 2}, _q2_k),
    "Q3_K": BlockType(256, {"high": 32, "low": 64, "groups": 12, "scale": 2}, _q3_k),
    "Q4_K": BlockType(256, _K_HEADER | {"low": 128}, _q4_or_q5_k),
    "Q5_K": BlockType(256, _K_HEADER | {"high": 32, "low": 128}, _q4_or_q5_k),
    "Q6_K": BlockType(256, {"low": 128, "high": 64, "groups": 16, "scale": 2}, _q6_k),
}
# These take twice their stored size as matrices.
LOOKUP_TYPES = {
    "IQ4_NL": BlockType(32, {"scale": 2, "low": 16}, _iq4_nl),
    "MXFP4": BlockType(32, {"exponent": 1, "low": 16}, _mxfp4),
}
