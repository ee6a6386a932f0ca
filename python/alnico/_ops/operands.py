"""Helpers for passing operands to `apply`."""

from alnico._core import Tensor
from alnico._typing import TensorLike


def given(*operands: TensorLike | None) -> list[TensorLike]:
    """The operands that are not None."""
    return [operand for operand in operands if operand is not None]


def several(results: Tensor | tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """What `apply` gave, as a tuple even if it was one result."""
    return results if isinstance(results, tuple) else (results,)
