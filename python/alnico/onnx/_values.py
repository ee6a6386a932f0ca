"""What flows along a model's edges while it is imported, and the forms that operators ask for.

Exporters compute shapes with ordinary operators, but the compiler needs them as sizes. So a value
is mostly one of three things: a small eager tensor, on which operators run at once; a small array
of sizes of which some are unknown; or a tensor in the graph.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from onnx import GraphProto

import alnico as al
from alnico import Tensor
from alnico._core import apply, is_traced, untraced
from alnico._ops.sizes import Dim, read_size
from alnico.nn import LoRA

from ._limits import Unrolling

# The most elements that a value outside the graph may have: room for any shape or list of pads.
SMALL = 64


@dataclass(frozen=True)
class SizeArray:
    """An array of ints and unknown sizes that stands for a tensor of type `dtype`."""

    elements: np.ndarray
    dtype: al.DType


@dataclass(frozen=True)
class TensorList:
    """One of ONNX's sequences."""

    items: tuple["Value", ...]


@dataclass(frozen=True)
class NarrowIntegers:
    """An initializer with several integers in each byte, which only dequantising operators take."""

    packed: Tensor
    shape: tuple[int, ...]
    bits: int
    is_signed: bool


class Absent:
    """An optional value that is empty. One that is not is just its element."""


Value = Tensor | SizeArray | TensorList | NarrowIntegers | Absent | LoRA


@dataclass(frozen=True)
class Body:
    """A branch or the body of a loop. `run` translates it once more, for the given inputs.

    Without `unrolling`, no graph is being built, and `run` computes the results at once.
    """

    run: Callable[..., list[Value]]
    source: GraphProto
    unrolling: Unrolling | None

    def expecting(self, steps: int) -> AbstractContextManager[None]:
        """Surrounds at least so many calls of `run`. Too many are refused now."""
        return self.unrolling.expecting(self.source, steps) if self.unrolling else nullcontext()


class NotConstantError(NotImplementedError):
    """A value that decides the form of the graph is not known on import."""


def known(value: Any) -> Tensor:
    """An eager tensor, whatever is being traced."""
    return untraced(lambda: al.asarray(value))


def from_elements(elements: Any, dtype: al.DType = al.int64) -> Value:
    """The value that holds these ints and sizes."""
    array = np.asarray(elements, dtype=object)
    if any(isinstance(element, al.Size) for element in array.flat):
        return SizeArray(array, dtype)
    return untraced(lambda: cast(al.asarray(array.astype(np.int64)), dtype))


def is_known(value: Value) -> bool:
    """Whether the value is an eager tensor."""
    return isinstance(value, Tensor) and not is_traced(value)


def is_small(x: Tensor) -> bool:
    """Whether an eager tensor may stay outside the graph."""
    count = math.prod(x.shape)
    return isinstance(count, int) and count <= SMALL


def is_float(x: Value) -> bool:
    """Whether the value has a real floating-point type."""
    return getattr(x, "dtype", None) in (al.float16, al.bfloat16, al.float32, al.float64)


def cast(x: Tensor, dtype: al.DType) -> Tensor:
    """`x` in a type that it may already have."""
    return x if x.dtype == dtype else apply("astype", x, dtype=dtype)


def widen(x: Tensor) -> Tensor:
    """`x` in float32 if it has a half type, for work of several steps."""
    return cast(x, al.float32) if x.dtype in (al.float16, al.bfloat16) else x


def to_tensor(value: Value) -> Tensor:
    """The value as a tensor."""
    if isinstance(value, Tensor):
        return value
    if isinstance(value, LoRA):
        return value.merged()
    if isinstance(value, NarrowIntegers):
        name = f"{'int' if value.is_signed else 'uint'}{value.bits}"
        raise NotImplementedError(f"the element type {name} is not supported here")
    if not isinstance(value, SizeArray):
        raise TypeError("expected a tensor, got a sequence or an empty optional value")
    sizes = apply("sizes", values=list(value.elements.flat), shape=value.elements.shape)
    return cast(sizes, value.dtype)


def to_numbers(value: Value) -> list[Any]:
    """The elements of a value that must be known on import."""
    x = to_tensor(value)
    if 0 in x.shape:
        return []
    if is_traced(x):
        raise NotConstantError("it must be a constant")
    return list(x.numpy().ravel().tolist())


def to_number(value: Value) -> Any:
    """The only element of a value that must be known on import."""
    return _only(to_numbers(value))


def to_sizes(value: Value, *, signed: bool = False) -> list[Dim]:
    """The elements of a value as sizes. Those of a tensor in the graph are read when it runs."""
    if isinstance(value, SizeArray):
        return list(value.elements.flat)
    if is_known(value):
        return [int(number) for number in to_numbers(value)]
    value = to_tensor(value)
    count = math.prod(value.shape)
    if not isinstance(count, int) or count > SMALL:
        raise NotConstantError(f"it must have a known length of at most {SMALL}")
    flat = apply("reshape", cast(value, al.int64), shape=[count])
    return [read_size(apply("take", flat, i), signed=signed) for i in range(count)]


def to_offsets(value: Value) -> list[Dim]:
    """The elements of a value as sizes that may be negative."""
    # Exporters write the limits of int64 for "to the end", and those overflow in any arithmetic.
    sizes = to_sizes(value, signed=True)
    return [min(max(n, -(2**62)), 2**62) if isinstance(n, int) else n for n in sizes]


def _to_items(value: Value) -> Sequence[Value]:
    if not isinstance(value, TensorList):
        raise TypeError("expected a sequence")
    return value.items


def _only(items: list[Any]) -> Any:
    if len(items) != 1:
        raise ValueError(f"expected one element, got {len(items)}")
    return items[0]


# An operator's parameter gets a tensor, unless it is annotated with one of these.
Int = Annotated[int, to_number]
Ints = Annotated[Sequence[int], to_numbers]
Count = Annotated[Dim, lambda value: _only(to_sizes(value))]
Sizes = Annotated[Sequence[Dim], to_sizes]
Offsets = Annotated[Sequence[Dim], to_offsets]
Weight = Annotated[
    Tensor | LoRA, lambda value: value if isinstance(value, LoRA) else to_tensor(value)
]
AnyValue = Annotated[Value, lambda value: value]
Items = Annotated[Sequence[Value], _to_items]
