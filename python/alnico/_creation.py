"""Functions that make tensors. While a graph is traced, they add nodes to it."""

from typing import Any

import numpy as np

from ._core import Tensor, apply, as_tensor
from ._dtypes import float32
from ._typing import DTypeLike, ShapeLike, TensorLike


def asarray(obj: Any, /, *, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of an array, a number or nested sequences of numbers."""
    x = as_tensor(np.asarray(obj) if isinstance(obj, list | tuple) else obj)
    if dtype is None and isinstance(obj, list | tuple) and x.dtype.name == "float64":
        dtype = float32
    return x if dtype is None else astype(x, dtype)


def astype(x: TensorLike, dtype: DTypeLike, /) -> Tensor:
    """Converts to another type."""
    return apply("astype", x, dtype=dtype)


def full(shape: ShapeLike, fill_value: TensorLike, *, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor filled with one value."""
    return apply("full", fill_value, shape=shape, dtype=dtype)


def zeros(shape: ShapeLike, *, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0.0, dtype=dtype)


def ones(shape: ShapeLike, *, dtype: DTypeLike | None = None) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1.0, dtype=dtype)
