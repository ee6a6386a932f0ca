"""Positions in matrices and grids, for use as indices."""

import math
from collections.abc import Callable, Sequence

from alnico._core import Tensor, apply, untraced
from alnico._typing import DTypeLike, SizeLike, TensorLike

from .creation import arange, asarray, ones, tril, triu
from .indexing import nonzero
from .manipulation import ravel


def tri(
    n: SizeLike, m: SizeLike | None = None, /, k: SizeLike = 0, dtype: DTypeLike | None = None
) -> Tensor:
    """A matrix with ones on and below diagonal `k`."""
    return tril(ones((n, n if m is None else m), dtype), k)


def tril_indices(n: int, /, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """The rows and the columns of the elements on and below diagonal `k`."""
    return _fixed_positions(tril, n, k, m)


def triu_indices(n: int, /, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """The rows and the columns of the elements on and above diagonal `k`."""
    return _fixed_positions(triu, n, k, m)


def _fixed_positions(
    triangle: Callable[..., Tensor], n: int, k: int, m: int | None
) -> tuple[Tensor, ...]:
    # In a trace, their count would depend on data.
    return untraced(lambda: nonzero(triangle(ones((n, n if m is None else m), "bool"), k)))


def diag_indices(n: SizeLike, /, ndim: int = 2) -> tuple[Tensor, ...]:
    """The coordinates of the main diagonal."""
    return (arange(n),) * ndim


def ix_(*vectors: TensorLike) -> tuple[Tensor, ...]:
    """Indices that select every combination of the positions in some vectors, or masks."""
    lines = [asarray(x) for x in vectors]
    if any(line.ndim != 1 for line in lines):
        raise ValueError(f"ix_: expected vectors, got shapes {[line.shape for line in lines]}")
    lines = [flatnonzero(line) if line.dtype.name == "bool" else line for line in lines]
    return tuple(
        line.reshape(*(1,) * axis, line.size, *(1,) * (len(lines) - 1 - axis))
        for axis, line in enumerate(lines)
    )


def flatnonzero(x: TensorLike, /) -> Tensor:
    """The positions of the nonzero elements, counted in row-major order."""
    return nonzero(ravel(x))[0]


def unravel_index(indices: TensorLike, /, shape: Sequence[SizeLike]) -> tuple[Tensor, ...]:
    """For each axis, the coordinates of positions that are counted in row-major order."""
    rest = apply("wrap_indices", asarray(indices), size=math.prod(shape))
    coordinates = []
    for size in reversed(shape):
        coordinates.append(rest % size)
        rest = rest // size
    return tuple(reversed(coordinates))
