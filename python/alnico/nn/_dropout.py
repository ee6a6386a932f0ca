"""Dropout."""

from typing import Any

from alnico._core import as_tensor
from alnico._ops.drawing import draw
from alnico._tracing.variable import Variable
from alnico._typing import TensorLike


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
    if training:
        return draw("dropout", state, x, p)
    y = as_tensor(x)
    return y if state is None or isinstance(state, Variable) else (y, as_tensor(state))
