"""Running the operations that take a random state and give a new one."""

from typing import Any

from ._core import apply
from ._typing import TensorLike


def draw(operation: str, state: Any, *operands: TensorLike, **attributes: Any) -> Any:
    return apply(operation, state, *operands, **attributes)
