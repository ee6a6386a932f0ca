"""Reading and writing by index."""

from collections.abc import Sequence
from typing import Any

import alnico as al
from alnico import Tensor, nn
from alnico._core import size_max
from alnico._ops.sizes import Dim

from ._creation import filled
from ._registry import rule
from ._values import along, cast, with_axis

Indices = Sequence[Tensor | None]

_REDUCTIONS = {"add": "sum", "multiply": "prod", "mean": "sum"}

rule("index_select")(lambda x, axis, index: al.take(with_axis(x), with_axis(index), axis=axis))
rule("take")(lambda x, index: al.take(x, index))
rule("nonzero")(lambda x: al.argwhere(x) if x.ndim else al.argwhere(x[None])[:, :0])
rule("repeat_interleave.Tensor")(
    lambda counts, *, output_size: al.repeat(al.arange(counts.size), counts)
)


@rule("embedding")
def embedding(weight: Any, index: Tensor, padding: int, by_frequency: bool, _: bool) -> Tensor:
    rows = nn.embedding(index, weight)
    if by_frequency:  # Only the gradient is divided by the count.
        counts = al.index_add(
            al.zeros(weight.shape[0]), 0, al.reshape(index, -1), al.ones(index.size)
        )
        rows = al.stop_gradient(rows) + (rows - al.stop_gradient(rows)) / counts[index][..., None]
    if padding < 0:
        return rows
    return al.where((index == padding)[..., None], al.stop_gradient(rows), rows)


@rule("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    weight: Tensor,
    index: Tensor,
    offsets: Tensor,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    factors: Tensor | None,
    includes_last: bool,
    padding: int,
) -> tuple[Tensor, None, None, None]:
    count = offsets.shape[0] - includes_last
    rows = embedding(weight, index, -1, by_frequency, sparse)
    bags = (
        al.searchsorted(offsets, al.arange(index.shape[0], dtype=offsets.dtype), side="right") - 1
    )
    bags = al.where(index == padding, count, bags)  # What is left out goes to one more bag.
    sizes = al.index_add(al.zeros(count + 1), 0, bags, al.ones(index.shape))[:, None]
    reduction = ("sum", "mean", "amax")[mode]
    start = filled((count + 1, weight.shape[1]), -al.inf if reduction == "amax" else 0, rows.dtype)
    rows = rows if factors is None else rows * factors[:, None]
    total = al.index_reduce(start, 0, bags, rows, _REDUCTIONS.get(reduction, reduction))
    total = total / al.maximum(sizes, 1) if reduction == "mean" else total
    return al.where(sizes > 0, total, 0)[:count], None, None, None


def _subscript(indices: Indices) -> tuple[Any, ...]:
    return tuple(
        slice(None) if x is None else cast(x, al.bool) if x.dtype == al.uint8 else x
        for x in indices
    )


rule("index.Tensor _unsafe_index.Tensor")(lambda x, indices: x[_subscript(indices)])


@rule("index_put _unsafe_index_put")
def index_put(x: Tensor, indices: Indices, values: Tensor, accumulate: bool) -> Tensor:
    key, values = _subscript(indices), cast(values, x.dtype)
    given = [part for part in key if isinstance(part, Tensor)]
    if len(given) == 1 and given[0].dtype == al.bool and values.size == 1:
        # One value under a mask needs no size that depends on data.
        first = next(i for i, part in enumerate(key) if part is given[0])
        mask = given[0][(..., *[None] * (x.ndim - first - given[0].ndim))]
        value = al.reshape(values, ())
        return al.where(mask, x + value if accumulate else value, x)
    if not accumulate:
        result = al.asarray(x, copy=True)
        result[key] = values
        return result
    if len(given) == len(key):
        return al.index_put(x, given, values, accumulate=True)
    places = al.reshape(al.arange(x.size), x.shape)[key]
    return al.reshape(al.index_put(al.reshape(x, -1), [places], values, accumulate=True), x.shape)


def _cropped(x: Tensor, shape: Sequence[Dim], kept_axis: int | None = None) -> Tensor:
    """PyTorch lets an index be smaller than the tensors that go with it."""
    sizes = zip(x.shape, shape, strict=True)
    return x[
        tuple(slice(None if i == kept_axis or a == b else b) for i, (a, b) in enumerate(sizes))
    ]


@rule("gather")
def gather(x: Tensor, axis: int, index: Tensor) -> Tensor:
    if index.size == 0:
        return al.zeros(index.shape, dtype=x.dtype)
    x, index = with_axis(x), with_axis(index)
    return al.take_along_axis(_cropped(x, index.shape, axis % x.ndim), index, axis=axis)


def _scatter(x: Tensor, axis: int, index: Tensor, values: Any, reduction: str = "set") -> Tensor:
    if index.size == 0:
        return x
    index, values = with_axis(index), cast(values, x.dtype)
    values = _cropped(values, index.shape) if values.ndim else al.broadcast_to(values, index.shape)
    return al.scatter_reduce(
        with_axis(x), axis, index, values, _REDUCTIONS.get(reduction, reduction)
    )


rule("scatter.src scatter.value")(_scatter)
rule("scatter_add")(lambda x, axis, index, values: _scatter(x, axis, index, values, "sum"))
rule("scatter.reduce scatter.value_reduce")(
    lambda x, axis, index, values, *, reduce: _scatter(x, axis, index, values, reduce)
)


@rule("scatter_reduce.two")
def scatter_reduce(
    x: Tensor, axis: int, index: Tensor, values: Tensor, reduction: str, *, include_self: bool
) -> Tensor:
    if not include_self:
        is_float = al.isdtype(x.dtype, "real floating")
        low, high = (
            (-al.inf, al.inf) if is_float else (al.iinfo(x.dtype).min, al.iinfo(x.dtype).max)
        )
        x = _scatter(
            x, axis, index, {"prod": 1, "amax": low, "amin": high}.get(reduction, 0), "set"
        )
    total = _scatter(x, axis, index, values, reduction)
    if reduction != "mean":
        return total
    counts = _scatter(filled(x.shape, include_self, x.dtype), axis, index, 1, "sum")
    divide = al.floor_divide if al.isdtype(x.dtype, "integral") else al.divide
    return divide(total, al.maximum(counts, 1))


@rule("index_reduce")
def index_reduce(
    x: Tensor, axis: int, index: Tensor, values: Tensor, reduction: str, *, include_self: bool
) -> Tensor:
    values = with_axis(values)
    index = al.broadcast_to(along(with_axis(index), axis, values.ndim), values.shape)
    return scatter_reduce(x, axis, index, values, reduction, include_self=include_self)


@rule("index_add")
def index_add(x: Tensor, axis: int, index: Tensor, values: Tensor, *, alpha: Any) -> Tensor:
    values = with_axis(values if alpha == 1 else values * alpha)
    return al.index_add(with_axis(x), axis, with_axis(index), values)


@rule("put")
def put(x: Tensor, index: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    flat, index, values = (al.reshape(part, part.size) for part in (x, index, values))
    return al.reshape(al.index_put(flat, [index], values, accumulate), x.shape)


@rule("masked_select")
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = al.broadcast_arrays(with_axis(x), mask)
    return x[mask]


@rule("masked_scatter")
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    x, mask = al.broadcast_arrays(x, mask)
    if source.size == 0:
        return x
    places = al.reshape(al.cumulative_sum(al.reshape(mask, -1), exclusive=True), x.shape)
    return al.where(mask, al.take(source, al.where(mask, places, 0)), x)


@rule("nonzero_static")
def nonzero_static(x: Tensor, *, size: Dim, fill_value: int) -> Tensor:
    found = al.argwhere(x) if x.ndim else al.argwhere(x[None])[:, :0]
    padded = al.pad(found, ((0, size_max(size, 0)), (0, 0)), constant_values=fill_value)
    return al.reshape(padded[:size], (size, x.ndim))


@rule("searchsorted.Tensor searchsorted.Scalar")
def searchsorted(
    sequence: Tensor,
    values: Any,
    *,
    out_int32: bool,
    right: bool,
    side: str | None,
    sorter: Tensor | None,
) -> Tensor:
    sequence = sequence if sorter is None else al.take_along_axis(sequence, sorter)
    is_right, values = right or side == "right", al.asarray(values)
    if sequence.ndim == 1:
        return al.searchsorted(sequence, values, side="right" if is_right else "left")
    rows, values = sequence[..., None, :], values[..., None]
    return al.sum(~(rows > values) if is_right else ~(rows >= values), axis=-1)


@rule("bucketize.Tensor bucketize.Scalar")
def bucketize(values: Any, boundaries: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    return al.searchsorted(boundaries, values, side="right" if right else "left")


@rule("_unique2")
def unique(
    x: Tensor, _: bool, wants_inverse: bool, wants_counts: bool
) -> tuple[Tensor | None, ...]:
    found = al.unique_all(x)
    return (
        found.values,
        found.inverse_indices if wants_inverse else None,
        found.counts if wants_counts else None,
    )


@rule("unique_consecutive")
def unique_consecutive(x: Tensor, wants_inverse: bool, wants_counts: bool, axis: int | None) -> Any:
    rows = al.reshape(x, x.size) if axis is None else al.moveaxis(x, axis, 0)
    differs = al.any(rows != al.roll(rows, 1, axis=0), axis=tuple(range(1, rows.ndim)))
    begins = differs | (al.arange(rows.shape[0]) == 0)
    (starts,) = al.nonzero(begins)
    groups = al.cumulative_sum(begins) - 1
    counts = al.index_add(al.zeros_like(starts), 0, groups, al.ones_like(groups))
    return (
        al.moveaxis(rows[starts], 0, axis or 0),
        (al.reshape(groups, x.shape) if axis is None else groups) if wants_inverse else None,
        counts if wants_counts else None,
    )


@rule("histc")
def histogram(x: Tensor, bins: int, low: float, high: float) -> Tensor:
    x = al.stop_gradient(al.reshape(x, x.size))
    first, last = (
        (al.min(x), al.max(x))
        if low == high and x.size != 0
        else (cast(low, x.dtype), cast(high, x.dtype))
    )
    first, last = al.where(first == last, first - 1, first), al.where(first == last, last + 1, last)
    places = al.clip(cast((x - first) * bins / (last - first), al.int64), 0, bins - 1)
    return al.index_add(
        al.zeros(bins, dtype=x.dtype), 0, places, cast((x >= first) & (x <= last), x.dtype)
    )
