"""Views, joining, splitting and padding."""

import math
from collections.abc import Sequence
from typing import Any

import torch

import alnico as al
from alnico import Tensor, nn
from alnico._core import size_max, size_min
from alnico._ops.sizes import Dim

from ._registry import Site, rule
from ._values import along, cast, memory_order, with_axis

_TO_THE_END = 2**62  # PyTorch writes the largest int64.

rule("view _unsafe_view view_copy _reshape_alias _reshape_copy")(
    lambda x, shape, *_: al.reshape(x, shape)
)
rule("permute permute_copy")(lambda x, axes: al.permute_dims(x, axes))
rule("transpose.int")(lambda x, a, b: al.swapaxes(x, a, b) if x.ndim else x)
rule("t")(lambda x: x.mT if x.ndim == 2 else x)
rule("unsqueeze")(al.expand_dims)
rule("flip")(lambda x, axes: al.flip(x, axis=axes) if x.ndim and axes else x)
rule("repeat")(al.tile)
rule("split_with_sizes")(al.split_with_sizes)
rule("unbind.int unbind_copy.int")(
    lambda x, axis: al.unstack(x, axis=axis) if x.shape[axis] != 0 else []
)
rule("pixel_shuffle")(nn.pixel_shuffle)
rule("pixel_unshuffle")(nn.pixel_unshuffle)
rule("roll")(lambda x, shifts, axes: al.roll(x, shifts, axis=axes or None) if x.ndim else x)


@rule("expand")
def expand(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    old = [1] * (len(shape) - x.ndim) + list(x.shape)
    return al.broadcast_to(
        x, [kept if new == -1 else new for kept, new in zip(old, shape, strict=True)]
    )


@rule("squeeze.dims")
def squeeze(x: Tensor, axes: Sequence[int], *, at: Site) -> Tensor:
    # An unknown size that happens to be 1 stays, as it did when the program was exported.
    sizes = at.fake_operand(0).shape
    if at.fake.ndim == x.ndim:
        return x
    return al.squeeze(x, [i for i in axes if isinstance(sizes[i], int) and sizes[i] == 1])


rule("squeeze.dim")(lambda x, axis, *, at: al.squeeze(x, axis) if at.fake.ndim < x.ndim else x)


def key_for(axis: int, x: Tensor, index: Any) -> tuple[Any, ...]:
    """The subscript that applies an index to one axis."""
    return (*[slice(None)] * (axis % x.ndim), index)


def _range(start: Dim | None, stop: Dim | None, step: int) -> slice:
    is_open = isinstance(stop, int) and stop >= _TO_THE_END
    return slice(None if start == 0 else start, None if is_open else stop, step)


rule("select.int")(lambda x, axis, index: x[key_for(axis, x, index)])
rule("slice.Tensor")(lambda x, axis, *bounds: x[key_for(axis, x, _range(*bounds))])


@rule("narrow_copy")
def narrow(x: Tensor, axis: int, start: Dim, length: Dim) -> Tensor:
    return x[key_for(axis, x, slice(start, None))][key_for(axis, x, slice(length))]


@rule("slice_scatter")
def slice_scatter(x: Tensor, values: Tensor, axis: int, *bounds: Any) -> Tensor:
    part = _range(*bounds)
    return al.slice_scatter(x, cast(values, x.dtype), axis, part.start, part.stop, part.step)


@rule("select_scatter")
def select_scatter(x: Tensor, values: Tensor, axis: int, index: Dim) -> Tensor:
    result = al.asarray(x, copy=True)
    result[key_for(axis, x, index)] = cast(values, x.dtype)
    return result


@rule("cat")
def concat(parts: Sequence[Tensor], axis: int, *, at: Site) -> Tensor:
    # An empty vector may be joined with tensors of any rank.
    return al.concat([cast(x, at.dtype) for x in parts if x.ndim == at.fake.ndim], axis=axis)


@rule("unfold")
def unfold(x: Tensor, axis: int, size: Dim, step: Dim) -> Tensor:
    return al.unfold(x, axis, size, step) if x.ndim else x[None][:size]


def _diagonal_key(x: Tensor, offset: int) -> tuple[Any, ...]:
    down, across = max(-offset, 0), max(offset, 0)
    steps = al.arange(size_max(size_min(x.shape[-2] - down, x.shape[-1] - across), 0))
    return ..., steps + down, steps + across


@rule("diagonal")
def diagonal(x: Tensor, offset: int, first: int, second: int) -> Tensor:
    x = al.moveaxis(x, (first, second), (-2, -1))
    return x[_diagonal_key(x, offset)]


@rule("diagonal_scatter")
def diagonal_scatter(x: Tensor, values: Tensor, offset: int, first: int, second: int) -> Tensor:
    result = al.asarray(al.moveaxis(x, (first, second), (-2, -1)), copy=True)
    result[_diagonal_key(result, offset)] = values
    return al.moveaxis(result, (-2, -1), (first, second))


def _strided_places(
    fake: torch.Tensor, shape: Sequence[Dim], strides: Sequence[Dim], offset: Dim | None
) -> tuple[list[int], Tensor]:
    """The order of an operand's axes in memory, and where in that memory a view's elements lie."""
    order = memory_order(fake)
    if fake.storage_offset() != 0 or not fake.permute(order).is_contiguous():
        raise NotImplementedError("its operand is a view with gaps")
    reach = [offset or 0, *shape, *strides, fake.numel()]
    if all(isinstance(n, int) for n in reach) and math.prod(shape) > 0:
        last = (offset or 0) + sum((n - 1) * step for n, step in zip(shape, strides, strict=True))
        if last >= fake.numel():
            raise NotImplementedError("it reaches beyond its operand")
    places = cast(0 if offset is None else offset, al.int64)
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        places = places + along(al.arange(size) * stride, axis, len(shape))
    return order, places


@rule("as_strided as_strided_copy")
def as_strided(x: Tensor, *view: Any, at: Site) -> Tensor:
    order, places = _strided_places(at.fake_operand(0), *view)
    return al.take(al.permute_dims(x, order), places)


@rule("as_strided_scatter")
def as_strided_scatter(x: Tensor, values: Tensor, *view: Any, at: Site) -> Tensor:
    order, places = _strided_places(at.fake_operand(0), *view)
    stored = al.permute_dims(x, order)
    written = al.index_put(al.reshape(stored, -1), [places], values)
    return al.moveaxis(al.reshape(written, stored.shape), range(x.ndim), order)


@rule("resize")
def resize(x: Tensor, shape: Sequence[Dim]) -> Tensor:
    flat, count = al.reshape(with_axis(x), -1), math.prod(shape)
    return al.reshape(al.pad(flat, (0, size_max(count - x.size, 0)))[:count], shape)


rule("resize_as")(lambda x, like: resize(x, like.shape))


def _pad(x: Tensor, counts: Sequence[Dim], mode: str, value: Any = 0) -> Tensor:
    """`counts` has a pair for each axis, from the last. A negative count crops."""
    pairs = [(0, 0)] * (x.ndim - len(counts) // 2) + list(
        zip(counts[-2::-2], counts[::-2], strict=True)
    )
    if not pairs:
        return x
    widths = [[size_max(n, 0) for n in pair] for pair in pairs]
    x = al.pad(x, widths, mode, constant_values=value)
    for axis, pair in enumerate(pairs):
        before, after = (size_max(-n, 0) for n in pair)
        if (before, after) != (0, 0):
            x = x[key_for(axis, x, slice(before, x.shape[axis] - after))]
    return x


rule("constant_pad_nd")(lambda x, counts, value: _pad(x, counts, "constant", cast(value, x.dtype)))
rule("reflection_pad1d reflection_pad2d reflection_pad3d")(
    lambda x, counts: _pad(x, counts, "reflect")
)
rule("replication_pad1d replication_pad2d replication_pad3d")(
    lambda x, counts: _pad(x, counts, "edge")
)
