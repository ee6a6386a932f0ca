"""Sparse matrices, with SciPy's constructors. They multiply dense ones without becoming dense.

The values and the indices are ordinary tensors, so they may be a graph's inputs, and products have
gradients. Entries in one place add up.
"""

import math
from dataclasses import dataclass

from ._core import Tensor, apply, as_tensor
from ._typing import SizeLike, TensorLike

__all__ = ["Matrix", "coo_array", "csc_array", "csr_array"]

_Shape = tuple[SizeLike, SizeLike]


@dataclass(frozen=True, eq=False)
class Matrix:
    """A matrix that holds `data[i]` in row `row[i]` and column `col[i]`. Use it with `@`."""

    data: Tensor
    row: Tensor
    col: Tensor
    shape: _Shape

    __array_ufunc__ = None  # NumPy then leaves `array @ matrix` to this class.

    def __post_init__(self) -> None:
        if len(self.shape) != 2 or any(isinstance(n, int) and n < 0 for n in self.shape):
            raise ValueError(f"sparse: expected a shape of two sizes, got {self.shape}")
        for part in self.data, self.row, self.col:
            if part.ndim != 1 or _differ(part.shape[0], self.data.shape[0]):
                raise ValueError(
                    "sparse: expected values and indices as vectors of one length, got shapes "
                    f"{self.data.shape}, {self.row.shape} and {self.col.shape}"
                )

    @property
    def T(self) -> "Matrix":
        """The transpose."""
        return Matrix(self.data, self.col, self.row, (self.shape[1], self.shape[0]))

    def todense(self) -> Tensor:
        """The same matrix as a tensor."""
        zeros = apply("full", 0, shape=self.shape, dtype=self.data.dtype)
        return apply("index_put", zeros, self.data, self.row, self.col, accumulate=True)

    def __matmul__(self, other: TensorLike) -> Tensor:
        x = as_tensor(other)
        return self._multiply(x, -2 if x.ndim > 1 else -1)

    def __rmatmul__(self, other: TensorLike) -> Tensor:
        return self.T._multiply(as_tensor(other), -1)

    def _multiply(self, x: Tensor, axis: int) -> Tensor:
        """The product with each vector of `x` along an axis."""
        if x.ndim == 0 or _differ(x.shape[axis], self.shape[1]):
            raise ValueError(
                f"sparse: expected size {self.shape[1]} along axis {axis}, got shape {x.shape}"
            )
        x = apply("moveaxis", x, source=axis, destination=0)
        columns = apply("reshape", x, shape=(self.shape[1], math.prod(x.shape[1:])))
        y = apply("sparse_matmul", self.data, self.row, self.col, columns, count=self.shape[0])
        y = apply("reshape", y, shape=(self.shape[0], *x.shape[1:]))
        return apply("moveaxis", y, source=0, destination=axis)


def coo_array(
    entries: tuple[TensorLike, tuple[TensorLike, TensorLike]], /, shape: _Shape
) -> Matrix:
    """The matrix of `(data, (row, col))`, in any order."""
    data, (row, col) = entries
    return Matrix(as_tensor(data), as_tensor(row), as_tensor(col), shape)


def csr_array(entries: tuple[TensorLike, TensorLike, TensorLike], /, shape: _Shape) -> Matrix:
    """The matrix of `(data, indices, indptr)`, whose row i has entries indptr[i]:indptr[i + 1]."""
    data, indices, indptr = map(as_tensor, entries)
    if indptr.ndim != 1 or _differ(indptr.shape[0], shape[0] + 1):
        raise ValueError(f"sparse: expected {shape[0] + 1} offsets, got shape {indptr.shape}")
    offsets = apply("reshape", indptr, shape=shape[0] + 1)  # This checks an unknown size later.
    return Matrix(data, apply("expand_offsets", offsets, count=data.size), indices, shape)


def csc_array(entries: tuple[TensorLike, TensorLike, TensorLike], /, shape: _Shape) -> Matrix:
    """Like `csr_array`, with columns in place of rows."""
    return csr_array(entries, shape[::-1]).T


def _differ(a: SizeLike, b: SizeLike) -> bool:
    return isinstance(a, int) and isinstance(b, int) and a != b
