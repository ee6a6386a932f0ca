"""Functions that rearrange elements."""

from collections.abc import Sequence
from functools import reduce
from typing import cast

from alnico import _core
from alnico._core import Tensor, apply, as_tensor
from alnico._tensor.inspection import result_type
from alnico._typing import Axes, ShapeLike, SizeLike, TensorLike


def reshape(x: TensorLike, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape, in which one size may be -1.

    It is a view where the strides allow, unless `copy` is true; `copy=False` insists on one.
    """
    if copy is None:
        return apply("reshape", x, shape=shape)
    x = apply("copy", x) if copy else as_tensor(x)
    result = apply("reshape", x, shape=shape)
    if not _core.shares_base(result, x):
        raise ValueError(f"reshape: this view of shape {x.shape} needs a copy to become {shape}")
    return result


def permute_dims(x: TensorLike, /, axes: Sequence[int]) -> Tensor:
    """A view whose axis i is axis `axes[i]` of `x`."""
    return apply("permute_dims", x, axes=axes)


def transpose(x: TensorLike, /, axes: Sequence[int] | None = None) -> Tensor:
    """`permute_dims`, which by default reverses the axes."""
    return permute_dims(x, range(as_tensor(x).ndim)[::-1] if axes is None else axes)


def ravel(x: TensorLike, /) -> Tensor:
    """All elements along one axis, in row-major order. It is a view where the strides allow."""
    return reshape(x, -1)


def atleast_1d(x: TensorLike, /) -> Tensor:
    """A view in which a scalar has one axis."""
    return _at_least(1, x)


def atleast_2d(x: TensorLike, /) -> Tensor:
    """A view in which a scalar or a vector is one row."""
    return _at_least(2, x)


def _at_least(rank: int, x: TensorLike) -> Tensor:
    x = as_tensor(x)
    return expand_dims(x, range(rank - x.ndim))


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """A view with the last two axes swapped."""
    return apply("matrix_transpose", x)


def moveaxis(x: TensorLike, /, source: Axes, destination: Axes) -> Tensor:
    """A view with some axes moved to new positions, and the others in their order."""
    return apply("moveaxis", x, source=source, destination=destination)


def swapaxes(x: TensorLike, /, axis1: int, axis2: int) -> Tensor:
    """A view with two axes swapped."""
    return apply("swapaxes", x, first=axis1, second=axis2)


def flip(x: TensorLike, /, axis: Axes | None = None) -> Tensor:
    """A view that is reversed along some axes, by default all."""
    return apply("flip", x, axes=axis)


def broadcast_to(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """A view that repeats `x` to fill a shape."""
    return apply("broadcast_to", x, shape=shape)


def broadcast_shapes(*shapes: ShapeLike) -> tuple[SizeLike, ...]:
    """The shape that the given ones broadcast to."""
    return reduce(_core.broadcast_shapes, shapes, ())


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    """Views of the tensors in the shape that they all broadcast to."""
    tensors = [as_tensor(x) for x in arrays]
    shape = broadcast_shapes(*(x.shape for x in tensors))
    return tuple(broadcast_to(x, shape) for x in tensors)


def expand_dims(x: TensorLike, /, axis: Axes = 0) -> Tensor:
    """A view with new axes of size 1, at the given positions of the result."""
    return apply("expand_dims", x, axes=axis)


def squeeze(x: TensorLike, /, axis: Axes | None = None) -> Tensor:
    """A view without the given axes, which must have size 1; by default, without all such axes."""
    if axis is None:
        shape = as_tensor(x).shape
        if not all(isinstance(size, int) for size in shape):
            raise ValueError(f"squeeze: expected an 'axis', since shape {shape} has unknown sizes")
        axis = [i for i, size in enumerate(shape) if size == 1]
    return apply("squeeze", x, axes=axis)


def unfold(x: TensorLike, /, axis: int, size: SizeLike, step: SizeLike) -> Tensor:
    """A view of all complete windows along an axis. A new last axis runs through each window."""
    return apply("unfold", x, axis=axis, size=size, step=step)


def unstack(x: TensorLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """Views of the slices along an axis."""
    slices = cast(Tensor | tuple[Tensor, ...], apply("unstack", x, axis=axis))
    return slices if isinstance(slices, tuple) else (slices,)


def as_strided(x: TensorLike, /, shape: ShapeLike, strides: ShapeLike) -> Tensor:
    """A view from the first element of an eager `x`, with strides in bytes.

    It must lie within the storage of `x`.
    """
    return _core.as_strided(x, shape, strides)


def ascontiguousarray(x: TensorLike, /) -> Tensor:
    """`x` itself if it is contiguous, else a row-major copy. A traced tensor is always copied."""
    x = as_tensor(x)
    return x if not _core.is_traced(x) and x.is_contiguous() else apply("copy", x)


def concat(
    arrays: Sequence[TensorLike], /, axis: int | None = 0, *, interleave: bool = False
) -> Tensor:
    """Joins tensors along an existing axis, or flattened if that is None.

    With `interleave` they broadcast to one shape, and give one slice each in turn.
    """
    if axis is None:
        arrays = [reshape(x, -1) for x in arrays]
    return apply("concat_interleaved" if interleave else "concat", *arrays, axis=axis)


def concatenate(arrays: Sequence[TensorLike], /, axis: int | None = 0) -> Tensor:
    """`concat`, under NumPy's older name."""
    return concat(arrays, axis)


def append(x: TensorLike, /, values: TensorLike, axis: int | None = None) -> Tensor:
    """`x` followed by `values` along an axis, or both flattened if that is None."""
    return concat([x, values], axis)


def hstack(arrays: Sequence[TensorLike], /) -> Tensor:
    """Joins vectors end to end, and other tensors along axis 1."""
    parts = [atleast_1d(x) for x in arrays]
    return concat(parts, 1 if parts and parts[0].ndim > 1 else 0)


def vstack(arrays: Sequence[TensorLike], /) -> Tensor:
    """Joins tensors along axis 0. A vector counts as a row."""
    return concat([atleast_2d(x) for x in arrays])


def column_stack(arrays: Sequence[TensorLike], /) -> Tensor:
    """Joins matrices side by side. A vector counts as a column."""
    return concat([x if as_tensor(x).ndim > 1 else reshape(x, (-1, 1)) for x in arrays], 1)


def stack(arrays: Sequence[TensorLike], /, axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    return apply("stack", *arrays, axis=axis)


def roll(x: TensorLike, /, shift: ShapeLike, axis: Axes | None = None) -> Tensor:
    """Shifts elements cyclically along some axes, or in row-major order if `axis` is None."""
    return apply("roll", x, shifts=shift, axes=axis)


def tile(x: TensorLike, repetitions: ShapeLike, /) -> Tensor:
    """Repeats the whole tensor, so many times along each of the last axes."""
    return apply("tile", x, repetitions=repetitions)


def repeat(x: TensorLike, repeats: TensorLike, /, axis: int | None = None) -> Tensor:
    """Repeats each slice along an axis, or each element, by one count or by a count for each."""
    return apply("repeat", x, repeats, axis=axis)


def diff(
    x: TensorLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: TensorLike | None = None,
    append: TensorLike | None = None,
) -> Tensor:
    """The differences of neighbours, taken `n` times, after joining `prepend` and `append`."""
    if prepend is not None or append is not None:
        x = as_tensor(x)
        edge = (*x.shape[:axis], 1, *x.shape[axis:][1:])

        def spread(part: TensorLike) -> TensorLike:
            return (
                part
                if getattr(part, "ndim", 0)
                else apply("full", part, shape=edge, dtype=result_type(x, part))
            )

        x = concat([spread(part) for part in (prepend, x, append) if part is not None], axis=axis)
    return apply("diff", x, axis=axis, n=n)
