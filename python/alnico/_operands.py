"""Helpers for passing operands to `apply`."""

from ._typing import TensorLike


def given(*operands: TensorLike | None) -> list[TensorLike]:
    """The operands that are not None."""
    return [operand for operand in operands if operand is not None]
