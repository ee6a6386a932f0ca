"""Classes as vectors."""

from alnico._core import Tensor, apply
from alnico._typing import DTypeLike, SizeLike, TensorLike


def one_hot(
    indices: TensorLike,
    /,
    num_classes: SizeLike,
    *,
    axis: int = -1,
    on_value: TensorLike = 1,
    off_value: TensorLike = 0,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """A new axis that holds `on_value` at each index. `dtype` defaults to that of the values."""
    return apply("one_hot", indices, on_value, off_value, count=num_classes, axis=axis, dtype=dtype)
