"""Weight matrices that stay in memory as small integers."""

from dataclasses import dataclass
from typing import Any

from alnico._core import Tensor, apply
from alnico._typing import DTypeLike, TensorLike

from .creation import arange
from .operands import given


@dataclass(frozen=True, eq=False)
class QuantizedMatrix:
    """A matrix of integer codes of 2 to 8 bits, with a scale for each group along its rows.

    `nn.linear` and `nn.embedding` take one as their weight, and never expand it in memory. An
    element is `(code - zero_point) * scale + offset`. `codes` comes from `pack_codes`. `scales` and
    any `offsets` have the shape (rows, groups). They may themselves be integers, each run of which
    is multiplied by one of `block_scales` or `block_offsets`, of the shape (rows, blocks).
    """

    __module__ = "alnico"

    codes: Tensor
    scales: Tensor
    bits: int
    zero_point: int = 0
    offsets: Tensor | None = None
    block_scales: Tensor | None = None
    block_offsets: Tensor | None = None

    def __post_init__(self) -> None:
        needs_block_offsets = self.offsets is not None and self.block_scales is not None
        if needs_block_offsets != (self.block_offsets is not None):
            raise ValueError("'block_offsets' goes with both 'offsets' and 'block_scales'")

    @classmethod
    def from_float(
        cls, weight: TensorLike, bits: int = 4, group_size: int = 32
    ) -> "QuantizedMatrix":
        """Quantises a matrix, choosing each group's scale for the least squared error."""
        codes, scales = apply("quantize_groups", weight, bits=bits, group_size=group_size)
        return cls(codes, scales, bits, zero_point=2 ** (bits - 1))

    @property
    def shape(self) -> tuple[int, int]:
        """That of the matrix which the codes stand for."""
        return self.codes.shape[0], self.codes.shape[1] * 8 // self.bits

    def dequantize(self, dtype: DTypeLike = "float32") -> Tensor:
        """The whole matrix as floats."""
        return self._apply("quantized_take", arange(self.shape[0]), dtype=dtype)

    def _apply(self, name: str, x: TensorLike, **options: Any) -> Tensor:
        optional = (self.block_scales, self.offsets, self.block_offsets)
        return apply(
            name,
            x,
            self.codes,
            self.scales,
            *(part for operand in optional for part in given(operand)),
            bits=self.bits,
            zero_point=self.zero_point,
            two_level=self.block_scales is not None,
            **options,
        )


def pack_codes(codes: TensorLike, /, bits: int) -> Tensor:
    """Packs integers from 0 to `2**bits - 1` into uint8, along the last axis.

    Codes of 2, 4 or 8 bits fill each byte from its lowest bit, as in ONNX. Others are cut into
    planes of 4, 2 and 1 bits, the widest with the lowest bits, which follow each other in a row.
    """
    return apply("pack_codes", codes, bits=bits)
