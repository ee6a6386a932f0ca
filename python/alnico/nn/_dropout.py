"""Dropout."""

from typing import Any

from .._drawing import draw
from .._typing import TensorLike


def dropout(
    x: TensorLike,
    /,
    p: TensorLike = 0.5,
    training: bool = True,
    *,
    state: TensorLike | None = None,
) -> Any:
    """Zeroes each element with probability `p` and divides the rest by `1 - p`, if `training`.

    `state` works as in `al.random`: given a plain tensor, this returns the new state too.
    """
    return draw("dropout", state, x, p if training else 0)
