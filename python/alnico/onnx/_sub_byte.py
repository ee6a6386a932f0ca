"""Operators on weights whose codes share bytes. Their matrices stay packed in memory."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated

import alnico as al
from alnico import QuantizedMatrix, Tensor, nn
from alnico._core import untraced
from alnico._weights.ggml import BLOCK_TYPES, LOOKUP_TYPES

from . import _quantization
from ._reader import read_dtype
from ._registry import operator, require
from ._shape import normalize_axis, reshape
from ._values import NarrowIntegers, cast, to_tensor, widen

Codes = Annotated[
    Tensor | NarrowIntegers, lambda x: x if isinstance(x, NarrowIntegers) else to_tensor(x)
]

_INT8_ACCURACY = 4
# A matrix with smaller groups is quicker as floats.
_LEAST_GROUP = 16


def _unpacked(packed: Tensor, bits: int, count: int) -> Tensor:
    """The first `count` codes along the last axis."""
    fields = [(packed >> shift) & (2**bits - 1) for shift in range(0, 8, bits)]
    codes = reshape(al.stack(fields, axis=-1), *packed.shape[:-1], packed.shape[-1] * len(fields))
    return codes[..., :count]


def _widened(x: Tensor | NarrowIntegers) -> Tensor:
    """With a byte for each code."""
    if isinstance(x, Tensor):
        return x
    codes = reshape(_unpacked(x.packed, x.bits, math.prod(x.shape)), *x.shape)
    sign = 2 ** (x.bits - 1)
    return cast(codes ^ sign, al.int8) - sign if x.is_signed else codes


def _matrix(packed: Tensor, bits: int, scales: Tensor, zeros: Tensor | None) -> QuantizedMatrix:
    """Without `zeros`, which has the shape of `scales`, the middle code stands for 0."""
    middle = 2 ** (bits - 1)
    offsets = None if zeros is None else (middle - cast(zeros, al.float32)) * widen(scales)
    return QuantizedMatrix(packed, scales, bits, middle, offsets)


@operator("com.microsoft.MatMulNBits")
def matmul_n_bits(
    x: Tensor,
    codes: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    group_indices: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Tensor:
    require("bits", bits, (2, 4, 8))
    require("weight_prepacked", weight_prepacked, (0,))
    if group_indices is not None:
        raise NotImplementedError("the input 'g_idx' is not supported")
    groups = -(-K // block_size)
    if zeros is not None:
        zeros = reshape(zeros, N, -1)
        zeros = _unpacked(zeros, bits, groups) if zeros.dtype == al.uint8 else zeros
    codes = reshape(codes, N, groups * block_size * bits // 8)
    matrix = _matrix(codes, bits, reshape(scales, N, groups), zeros)
    if K % block_size:  # The last group is stored whole.
        x = al.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, -K % block_size)])
    y = matrix._apply("quantized_matmul", x, round_activations=accuracy_level == _INT8_ACCURACY)
    return y if bias is None else y + bias


def _narrow_matrix(
    x: Tensor | NarrowIntegers,
    scales: Tensor,
    zeros: Tensor | NarrowIntegers | None,
    axis: int,
    block_size: int,
) -> QuantizedMatrix | None:
    """A matrix whose rows run along `axis` of `x`, if `x` is one with whole groups."""
    if not isinstance(x, NarrowIntegers) or len(x.shape) != 2 or 0 in x.shape:
        return None
    if block_size < _LEAST_GROUP or block_size % 4 or x.shape[axis] % block_size:
        return None
    middle = 2 ** (x.bits - 1)

    def along_rows(table: Tensor) -> Tensor:
        return al.moveaxis(table, axis, 1)

    def unsigned(codes: NarrowIntegers) -> Tensor:
        """Signed codes are moved up by the middle one."""
        plain = _widened(dataclasses.replace(codes, is_signed=False))
        return along_rows(plain ^ middle if codes.is_signed else plain)

    if isinstance(zeros, Tensor):
        raise TypeError("expected a zero point of the same type as the codes")
    packed = untraced(lambda: al.pack_codes(unsigned(x), x.bits))
    scales = al.asarray(along_rows(scales), copy=True)
    if zeros is None:
        return QuantizedMatrix(packed, scales, x.bits, middle if x.is_signed else 0)
    points = untraced(lambda: unsigned(zeros))
    if (lowest := int(points.numpy().min())) == points.numpy().max():
        return QuantizedMatrix(packed, scales, x.bits, lowest)
    return _matrix(packed, x.bits, scales, points)


@operator("com.microsoft.DequantizeLinear")
@operator("DequantizeLinear")
def dequantize(
    x: Codes,
    scale: Tensor,
    zero: Codes | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    if matrix := _narrow_matrix(x, scale, zero, axis, block_size):
        whole = matrix.dequantize(read_dtype(output_dtype) if output_dtype else scale.dtype)
        return whole if normalize_axis(axis, 2) == 1 else whole.T
    return _quantization.dequantize(
        _widened(x),
        scale,
        None if zero is None else _widened(zero),
        axis=axis,
        block_size=block_size,
        output_dtype=output_dtype,
    )


@operator("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(
    data: Codes,
    indices: Tensor,
    scales: Tensor,
    zeros: Codes | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    rank = len(data.shape)
    gather_axis, quantize_axis = (normalize_axis(a, rank) for a in (gather_axis, quantize_axis))
    is_table = (rank, gather_axis, quantize_axis) == (2, 0, 1)
    matrix = _narrow_matrix(data, scales, zeros, 1, block_size) if is_table else None
    if isinstance(data, Tensor):  # Its codes and zero points are packed along the last axis.
        require("bits", bits, (2, 4, 8))
        length = data.shape[-1] * 8 // bits
        points = None if zeros is None else _unpacked(_widened(zeros), bits, scales.shape[-1])
        if is_table and length % block_size == 0:
            matrix = _matrix(data, bits, scales, points)
        else:
            data = _unpacked(data, bits, length)
            zeros = al.full((), 2 ** (bits - 1), dtype=al.uint8) if points is None else points

    # An index that is out of range gives zeros.
    is_inside = (indices >= -data.shape[gather_axis]) & (indices < data.shape[gather_axis])
    indices = al.where(is_inside, indices, 0)
    if matrix:
        rows = cast(nn.embedding(indices, matrix), scales.dtype)
    else:
        whole = dequantize(data, scales, zeros, axis=quantize_axis, block_size=block_size)
        rows = al.take(whole, indices, axis=gather_axis)
    return al.where(reshape(is_inside, *indices.shape, *[1] * (rank - gather_axis - 1)), rows, 0)


@operator("DequantizePacked")
def dequantize_packed(
    x: Tensor, *, format: str, shape: Sequence[int], output_dtype: int = 1
) -> Tensor:
    types = {f"gguf:{name.lower()}": kind for name, kind in (BLOCK_TYPES | LOOKUP_TYPES).items()}
    require("format", format, types)
    kind, dtype = types[format], read_dtype(output_dtype)
    if not shape or min(shape) < 0 or shape[-1] % kind.length:
        raise ValueError(f"expected rows of whole blocks of {kind.length}, got shape {shape}")
    rows, row_bytes = math.prod(shape[:-1]), shape[-1] // kind.length * kind.size
    data = reshape(x, rows, row_bytes)
    if 0 in shape:
        return al.zeros(tuple(shape), dtype=dtype)
    whole = kind.to_matrix(data).dequantize(dtype)
    return whole if len(shape) == 2 else reshape(whole, *shape)
