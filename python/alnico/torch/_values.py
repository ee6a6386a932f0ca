"""What flows along the edges of a PyTorch graph while it is translated.

A tensor is a traced tensor, a symbolic int or bool is an `al.Size`, and a symbolic float is a
float64 scalar of the graph. Constants and lists stay what they are.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily

import alnico as al
from alnico import Tensor
from alnico._core import apply, dtype, untraced

_TYPE_NAMES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 "
    "float16 bfloat16 float32 float64 complex64 complex128"
)
_DTYPES = {getattr(torch, name): dtype(name) for name in _TYPE_NAMES.split()}


def read_dtype(given: torch.dtype) -> al.DType:
    """Our type for one of PyTorch's."""
    if given not in _DTYPES:
        raise NotImplementedError(f"the element type {given} is not supported")
    return _DTYPES[given]


def require_dense(x: torch.Tensor) -> None:
    """Refuses the kinds of tensor that are more than a strided array."""
    if x.layout != torch.strided or x.is_nested:
        raise NotImplementedError("sparse and nested tensors are not supported")
    read_dtype(x.dtype)


def from_torch(x: torch.Tensor) -> Tensor:
    """An eager tensor with the same elements, which shares the memory of one on the CPU."""
    require_dense(x)
    if x.is_meta:
        raise ValueError("a weight is on PyTorch's meta device, so it has no elements")
    with unset_fake_temporarily():  # `torch.compile` calls its back end with that mode on.
        return untraced(lambda: al.from_dlpack(x.detach().cpu().resolve_conj().resolve_neg()))


def formula_of(size: int | torch.SymInt) -> int | str:
    """A size as a number, or else as its formula in PyTorch's symbols."""
    return size if isinstance(size, int) else int(text) if (text := str(size)).isdecimal() else text


def cast(x: Any, to: al.DType) -> Tensor:
    """A tensor, a number or a size, as a tensor of this type."""
    if not isinstance(x, Tensor):
        return apply(
            "astype", al.asarray(x, dtype=al.float64 if type(x) is float else None), dtype=to
        )
    return x if x.dtype == to else apply("astype", x, dtype=to)


def wide_type(narrow: al.DType) -> al.DType:
    """The type for work of several steps."""
    return al.float32 if narrow in (al.float16, al.bfloat16) else narrow


def widen(x: Tensor) -> Tensor:
    """`x` in its `wide_type`."""
    return cast(x, wide_type(x.dtype))


def with_axis(x: Tensor) -> Tensor:
    """`x`, or a scalar as a vector, since PyTorch lets an operator name axis 0 of a scalar."""
    return x if x.ndim else x[None]


def per_axis(values: Sequence[Any], count: int) -> list[Any]:
    """One number for each axis, where a single one may stand for all."""
    return list(values) * count if len(values) == 1 else list(values)


def along(vector: Tensor, axis: int, rank: int) -> Tensor:
    """A vector that broadcasts along one axis of a tensor of this rank."""
    return al.reshape(vector, [vector.shape[0] if i == axis % rank else 1 for i in range(rank)])


def memory_order(fake: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost. Those of size 1 stay in place."""
    sizes, strides = (
        [n if isinstance(n, int) else n.node.hint for n in numbers]
        for numbers in (fake.shape, fake.stride())
    )
    if None in sizes or None in strides:  # They depend on data.
        return list(range(fake.ndim))
    moves = [size > 1 and stride > 0 for size, stride in zip(sizes, strides, strict=True)]
    moved = iter(sorted((i for i in range(fake.ndim) if moves[i]), key=lambda i: -strides[i]))
    return [next(moved) if moves[i] else i for i in range(fake.ndim)]


def inverse(order: Sequence[int]) -> list[int]:
    """The permutation that undoes another."""
    return sorted(range(len(order)), key=order.__getitem__)
