"""Operators that make tensors from shapes, or rearrange elements."""

import math
from collections.abc import Sequence

import numpy as np

import alnico as al
from alnico import Tensor
from alnico._core import apply, same_size, size_broadcast, size_max, size_min
from alnico._ops.sizes import equal

from ._assumptions import assuming_rank, typically
from ._reader import read_dtype
from ._registry import operator, require
from ._values import (
    AnyValue,
    Dim,
    Ints,
    Offsets,
    SizeArray,
    Sizes,
    Value,
    cast,
    from_elements,
    is_float,
    is_known,
    known,
    to_number,
    to_offsets,
    to_sizes,
    to_tensor,
    widen,
)


def normalize_axis(axis: int, rank: int) -> int:
    """Check an axis, and count a negative one from the end."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return axis % rank


def reshape(x: Tensor, *shape: Dim) -> Tensor:
    """`x` with the given sizes."""
    return apply("reshape", x, shape=shape)


def along(axis: int, rank: int, vector: Tensor) -> Tensor:
    """A vector shaped to broadcast along one axis of a tensor of the given rank."""
    return reshape(vector, math.prod(vector.shape), *[1] * (rank - axis - 1))


def iota(count: Dim) -> Tensor:
    """The integers from 0 up to `count`."""
    return apply("iota", count=count)


@operator("Identity")
def identity(x: AnyValue) -> Value:
    return x


@operator("Constant")
def constant(
    *,
    value: Tensor | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
) -> Tensor:
    for numbers, dtype in zip(
        (value_int, value_ints, value_float, value_floats), ("i8", "i8", "f4", "f4"), strict=True
    ):
        if numbers is not None:
            return al.asarray(np.array(numbers, dtype))
    if value is None:
        raise ValueError("it has no value")
    return value


@operator("ConstantOfShape")
def constant_of_shape(shape: Sizes, *, value: Tensor | None = None) -> Tensor:
    return apply("broadcast_to", known(0.0) if value is None else reshape(value), shape=shape)


@operator("EyeLike")
def eye_like(x: Tensor, *, dtype: int = 0, k: int = 0) -> Tensor:
    rows, columns = x.shape
    return al.eye(rows, columns, k=k, dtype=read_dtype(dtype) if dtype else x.dtype)


@operator("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Value:
    return from_elements(x.shape[start:end])


@operator("Size")
def size_of(x: Tensor) -> Value:
    return from_elements(math.prod(x.shape))


@operator("Range", folding="if_small")
def arange(start: AnyValue, limit: AnyValue, delta: AnyValue, *, stash_type: int = 1) -> Tensor:
    require("stash_type", stash_type, (1,))
    first, step = reshape(to_tensor(start)), reshape(to_tensor(delta))
    whole = not is_float(start) or all(
        isinstance(x, SizeArray) or (is_known(x) and to_number(x).is_integer())
        for x in (start, limit, delta)
    )
    if whole and is_known(delta):
        (low,), (high,), (stride,) = (to_sizes(x, signed=True) for x in (start, limit, delta))
        count = size_max((high - low + stride - (1 if to_number(delta) > 0 else -1)) // stride, 0)
    else:
        span = cast(to_tensor(limit), al.float64) - cast(first, al.float64)
        (count,) = to_sizes(apply("maximum", apply("ceil", span / cast(step, al.float64)), 0))
    return cast(cast(iota(count), widen(first).dtype) * step + first, first.dtype)


@operator("Reshape")
def reshape_to(x: Tensor, shape: AnyValue, *, allowzero: int = 0) -> Tensor:
    if isinstance(shape, Tensor) and not is_known(shape):
        # The special values 0 and -1 are resolved before the sizes are read.
        if not allowzero:
            old = [*x.shape, *[0] * shape.shape[0]][: shape.shape[0]]
            shape = apply("where", shape == 0, to_tensor(from_elements(old)), shape)
        free = to_tensor(size_of(x)) // abs(apply("prod", shape))
        return reshape(x, *to_sizes(apply("where", shape == -1, free, shape)))
    sizes = to_sizes(shape)
    if not allowzero:
        sizes = [_copying_zero(size, x, axis) for axis, size in enumerate(sizes)]
    return reshape(x, *sizes)


def _copying_zero(size: Dim, x: Tensor, axis: int) -> Dim:
    """A size of Reshape's result, where 0 stands for the size that `x` has on that axis."""
    if same_size(size, 0):
        return x.shape[axis]
    # Unknown sizes stay plain wherever they can, so that the passes see which of them are equal.
    has_elements = all(isinstance(old, int) and old > 0 for old in x.shape)
    if has_elements and axis < x.ndim:
        return size + equal(size, 0) * x.shape[axis]
    return size


@operator("Flatten")
def flatten(x: Tensor, *, axis: int = 1) -> Tensor:
    axis = axis if axis == x.ndim else normalize_axis(axis, x.ndim)
    return reshape(x, math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze")
def squeeze(x: Tensor, axes: Ints | None = None) -> Tensor:
    if axes is None:
        axes = [axis for axis, size in enumerate(x.shape) if typically(size) == 1]
        for axis, size in enumerate(x.shape):
            is_as_guessed = equal(size, 1) if axis in axes else size - 1
            x = assuming_rank(is_as_guessed, x, "a Squeeze without axes")
    return apply("squeeze", x, axes=axes)


@operator("Unsqueeze")
def unsqueeze(x: Tensor, axes: Ints) -> Tensor:
    return apply("expand_dims", x, axes=axes)


@operator("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return apply("permute_dims", x, axes=list(reversed(range(x.ndim))) if perm is None else perm)


@operator("Expand")
def expand(x: Tensor, shape: Sizes) -> Tensor:
    rank = max(x.ndim, len(shape))
    old, new = ([1] * (rank - len(sizes)) + list(sizes) for sizes in (x.shape, shape))
    if any(
        isinstance(a, int) and isinstance(b, int) and 1 != a != b != 1
        for a, b in zip(old, new, strict=True)
    ):
        raise ValueError(f"shapes {x.shape} and {tuple(shape)} do not broadcast")
    return apply("broadcast_to", x, shape=list(map(size_broadcast, old, new)))


@operator("Tile", folding="if_small")
def tile(x: Tensor, repeats: Sizes) -> Tensor:
    if len(repeats) != x.ndim:
        raise ValueError(f"expected {x.ndim} repeats, got {len(repeats)}")
    return apply("tile", x, repetitions=repeats)


@operator("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    # ONNX Runtime does not mind the other sizes of a part that adds nothing.
    filled = [x for x in parts if x.shape[normalize_axis(axis, x.ndim)] != 0]
    return apply("concat", *(filled or parts), axis=axis)


@operator("Slice")
def slice_axes(
    x: Tensor,
    starts: Offsets,
    ends: AnyValue | list[int],
    axes: Ints | None = None,
    steps: Ints | None = None,
) -> Tensor:
    axes = range(len(starts)) if axes is None else axes
    steps = steps or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, _slice_ends(ends, steps), steps, strict=True):
        size = x.shape[normalize_axis(axis, x.ndim)]
        if step < 0 and not same_size(start, -1):
            start = size_max(start, -size)  # ONNX starts at the first element, Python before it.
        x = apply("slice", x, axis=axis, start=start, stop=end, step=step)
    return x


def _slice_ends(ends: Value | list[int], steps: Sequence[int]) -> Sequence[Dim]:
    """ONNX Runtime reads the largest int32 or int64 as "to the end" in either direction."""
    ends = from_elements(ends) if isinstance(ends, list) else ends
    if all(step > 0 for step in steps):
        return to_offsets(ends)
    largest, beyond = (2**31 - 1, 2**63 - 1), [2**62 if step > 0 else -(2**62) for step in steps]
    if isinstance(ends, Tensor) and not is_known(ends):
        ends = cast(ends, al.int64)
        is_open = (ends == largest[0]) | (ends == largest[1])
        return to_offsets(apply("where", is_open, known(beyond), ends))
    pairs = zip(to_sizes(ends), beyond, strict=True)
    return to_offsets(from_elements([far if end in largest else end for end, far in pairs]))


@operator("Split")
def split_axis(
    x: Tensor, split: Sizes | None = None, *, axis: int = 0, num_outputs: int = 0, outputs: int
) -> list[Tensor]:
    size = x.shape[normalize_axis(axis, x.ndim)]
    if split is None:
        chunk = (size + outputs - 1) // outputs
        split = [size_max(size_min(chunk, size - i * chunk), 0) for i in range(outputs)]
    if len(split) != outputs or num_outputs not in (0, outputs):
        raise ValueError(f"{num_outputs or len(split)} parts do not match {outputs} outputs")
    return al.split_with_sizes(x, split, axis)


@operator("Pad", folding="if_small")
def pad(
    x: Tensor,
    pads: Offsets,
    value: Tensor | float = 0,
    axes: Ints | None = None,
    *,
    mode: str = "constant",
) -> Tensor:
    require("mode", mode, ("constant", "reflect", "edge", "wrap"))
    axes = range(x.ndim) if axes is None else [normalize_axis(axis, x.ndim) for axis in axes]
    if len(pads) != 2 * len(axes):
        raise ValueError(f"expected {2 * len(axes)} pads, got {len(pads)}")
    before: list[Dim] = [0] * x.ndim
    after = before.copy()
    for axis, low, high in zip(axes, pads, pads[len(axes) :], strict=False):
        before[axis], after[axis] = low, high
    grown = [[size_max(count, 0) for count in side] for side in (before, after)]
    if mode == "constant":
        if isinstance(value, Tensor):
            value = 0 if 0 in value.shape else reshape(value)
        return _crop(apply("pad", x, value, before=grown[0], after=grown[1]), before, after)

    return apply("extend", _crop(x, before, after), 0, before=grown[0], after=grown[1], mode=mode)


def _crop(x: Tensor, before: Sequence[Dim], after: Sequence[Dim]) -> Tensor:
    """Remove as many elements as the negative pads say."""
    for axis, sides in enumerate(zip(before, after, strict=True)):
        low, high = (size_max(-count, 0) for count in sides)
        if not same_size(low + high, 0):
            x = apply("slice", x, axis=axis, start=low, stop=size_max(x.shape[axis] - high, 0))
    return x


@operator("CenterCropPad", folding="if_small")
def center_crop_pad(x: Tensor, shape: Sizes, *, axes: Sequence[int] | None = None) -> Tensor:
    axes = range(x.ndim) if axes is None else axes
    growth = [size - x.shape[axis] for size, axis in zip(shape, axes, strict=True)]
    before = [size_max(n, 0) // 2 - size_max(-n, 0) // 2 for n in growth]
    return pad(x, before + [n - b for n, b in zip(growth, before, strict=True)], 0, axes)


@operator("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require("mode", mode, ("DCR", "CRD"))
    return al.depth_to_space(x, blocksize, pixel_shuffle=mode == "CRD")


@operator("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    require("mode", mode, ("DCR", "CRD"))
    return al.space_to_depth(x, blocksize, pixel_shuffle=mode == "CRD")
