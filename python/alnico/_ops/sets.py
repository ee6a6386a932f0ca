"""Tensors as sets. No NaN equals another, and -0 equals 0."""

from itertools import compress
from typing import Any, NamedTuple

from alnico._core import Tensor, apply
from alnico._typing import TensorLike


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def isin(x1: TensorLike, x2: TensorLike, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` is, or with `invert` is not, among those of `x2`."""
    found = apply("isin", x1, x2)
    return ~found if invert else found


def unique(
    x: TensorLike,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> Any:
    """The distinct values, sorted; or a tuple of them and the chosen parts of `unique_all`."""
    chosen = (return_index, return_inverse, return_counts)
    return tuple(compress(unique_all(x), (True, *chosen))) if any(chosen) else unique_values(x)


def unique_all(x: TensorLike, /) -> UniqueAll:
    """The distinct values, sorted; where each first occurs; each element's index among them; and
    how often each occurs."""
    return UniqueAll(*apply("unique_all", x))


def unique_counts(x: TensorLike, /) -> UniqueCounts:
    """The distinct values, sorted, and how often each occurs."""
    return UniqueCounts(*apply("unique_counts", x))


def unique_inverse(x: TensorLike, /) -> UniqueInverse:
    """The distinct values, sorted, and each element's index among them."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


def unique_values(x: TensorLike, /) -> Tensor:
    """The distinct values, sorted."""
    return unique_counts(x).values
