"""NumPy's methods, which are the namespace's functions with the tensor as their first argument."""

import builtins
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from alnico._core import Tensor, apply, is_traced
from alnico._ops import (
    creation,
    elementwise,
    indexing,
    linalg,
    manipulation,
    reduction,
    scan,
    sorting,
)
from alnico._typing import TensorLike


class Methods:
    """What `add_methods` gives `Tensor`."""

    all = reduction.all
    any = reduction.any
    argmax = reduction.argmax
    argmin = reduction.argmin
    argsort = sorting.argsort
    astype = creation.astype
    clip = elementwise.clip
    conj: ClassVar[Callable[[Any], Tensor]] = elementwise.conj
    conjugate: ClassVar[Callable[[Any], Tensor]] = conj
    copy = creation.copy
    cumprod = scan.cumprod
    cumsum = scan.cumsum
    diagonal = linalg.diagonal
    dot = linalg.dot
    max = reduction.max
    mean = reduction.mean
    min = reduction.min
    nonzero = indexing.nonzero
    prod = reduction.prod
    ravel = manipulation.ravel
    repeat = manipulation.repeat
    round = elementwise.round
    searchsorted = sorting.searchsorted
    squeeze = manipulation.squeeze
    std = reduction.std
    sum = reduction.sum
    swapaxes = manipulation.swapaxes
    take = indexing.take
    trace = linalg.trace
    var = reduction.var
    real: Any = property(elementwise.real)
    imag: Any = property(elementwise.imag)

    def reshape(self: Any, /, *shape: Any, copy: bool | None = None) -> Tensor:
        """`reshape`, with the sizes in a sequence or one by one."""
        return manipulation.reshape(self, shape[0] if len(shape) == 1 else shape, copy=copy)

    def transpose(self: Any, /, *axes: Any) -> Tensor:
        """`transpose`, with the axes in a sequence or one by one."""
        return manipulation.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self: Any, /) -> Tensor:
        """A copy of all elements along one axis."""
        return manipulation.ravel(creation.copy(self))

    def fill(self: Any, /, value: TensorLike) -> None:
        """Overwrites every element."""
        self[...] = value

    def sort(self: Any, /, axis: int = -1) -> None:
        """Sorts in place. The function `sort` gives a copy."""
        self[...] = sorting.sort(self, axis)

    @property
    def itemsize(self: Any) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self: Any) -> Any:
        """The bytes of all elements."""
        return self.size * self.itemsize

    @property
    def at(self: Any) -> "At":
        """JAX's updates of a copy: `x.at[key].set(values)`, or `add`, `multiply`, `min`, `max`."""
        return At(self)

    def __round__(self: Any, decimals: int | None = None, /) -> Any:
        return (
            builtins.round(self.item()) if decimals is None else elementwise.round(self, decimals)
        )

    def __divmod__(self: Any, other: TensorLike, /) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __array_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...], kwargs: Any
    ) -> Any:
        # These functions would call the method of their name, with arguments that only NumPy's has.
        name = function.__name__
        if args and isinstance(args[0], Tensor) and (name in _DELEGATING or name in vars(Methods)):
            if is_traced(args[0]):
                raise TypeError(f"numpy.{name} cannot take a traced tensor; use alnico's function")
            args = (np.asarray(args[0]), *args[1:])
        return np.empty(0).__array_function__(function, (np.ndarray,), args, kwargs)


_DELEGATING = {"amax", "amin", "around", "moveaxis", "rollaxis"}


class At:
    """Some elements of a tensor, to be changed in a copy of it."""

    def __init__(self, x: Tensor, key: Any = ...) -> None:
        self._x, self._key = x, key

    def __getitem__(self, key: Any) -> "At":
        return At(self._x, key)

    def set(self, values: TensorLike, /) -> Tensor:
        """A copy with `values` there."""
        result = creation.array(self._x)
        result[self._key] = values
        return result

    def add(self, values: TensorLike, /) -> Tensor:
        """A copy with `values` added there, once for each time that the key names an element."""
        return self._combine(values, "sum")

    def multiply(self, values: TensorLike, /) -> Tensor:
        """The same for a product."""
        return self._combine(values, "prod")

    def min(self, values: TensorLike, /) -> Tensor:
        """The same for a minimum."""
        return self._combine(values, "amin")

    def max(self, values: TensorLike, /) -> Tensor:
        """The same for a maximum."""
        return self._combine(values, "amax")

    def _combine(self, values: TensorLike, reduce: str) -> Tensor:
        x = self._x
        positions = creation.arange(x.size).reshape(x.shape)[self._key]
        terms = manipulation.broadcast_to(apply("astype", values, dtype=x.dtype), positions.shape)
        flat = indexing.index_reduce(x.ravel(), 0, positions.ravel(), terms.ravel(), reduce)
        return flat.reshape(x.shape)


def add_methods() -> None:
    """Makes the members of `Methods` those of `Tensor`."""
    for name, member in vars(Methods).items():
        if name[0] != "_" or name in ("__array_function__", "__divmod__", "__round__"):
            setattr(Tensor, name, member)
