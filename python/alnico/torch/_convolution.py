"""Convolution and pooling."""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import alnico as al
from alnico import Tensor, nn
from alnico._ops.sizes import Dim

from ._registry import rule
from ._values import along, cast, per_axis

Ints = Sequence[int]


@rule("convolution")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    is_transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Tensor:
    rank = weight.ndim - 2
    stride, padding, dilation = (per_axis(counts, rank) for counts in (stride, padding, dilation))
    if not is_transposed:
        return getattr(nn, f"conv{rank}d")(x, weight, bias, stride, padding, dilation, groups)
    function = getattr(nn, f"conv_transpose{rank}d")
    return function(
        x, weight, bias, stride, padding, per_axis(output_padding, rank), groups, dilation
    )


def _batched(rank: int, function: Callable[..., Any], x: Tensor) -> Any:
    """Applies a function of (batch, channels, ...) to an input that may lack the batch axis."""
    if x.ndim == rank + 2:
        return function(x)
    results = function(x[None])
    return results[0] if isinstance(results, Tensor) else [y[0] for y in results]


def max_pool(
    rank: int, x: Tensor, kernel: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil_mode: bool
) -> tuple[Tensor, Tensor]:
    """The maxima, and from a second operation their positions, which are seldom used."""
    window = [per_axis(counts, rank) for counts in (kernel, stride or kernel, padding, dilation)]
    pool = getattr(nn, f"max_pool{rank}d")
    return _batched(
        rank, lambda x: (pool(x, *window, ceil_mode), pool(x, *window, ceil_mode, True)[1]), x
    )


def avg_pool(
    rank: int,
    x: Tensor,
    kernel: Ints,
    stride: Ints,
    padding: Ints,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Tensor:
    window = [per_axis(counts, rank) for counts in (kernel, stride or kernel, padding)]
    pool = getattr(nn, f"avg_pool{rank}d")
    if divisor is None:
        return _batched(rank, lambda x: pool(x, *window, ceil_mode, counts_padding), x)
    means = _batched(rank, lambda x: pool(x, *window, ceil_mode, False), x)
    for axis, size, step, margin in zip(range(-rank, 0), *window, strict=True):
        starts = al.arange(means.shape[axis]) * step - margin
        cells = al.minimum(starts + size, x.shape[axis]) - al.maximum(starts, 0)
        means = means * along(cast(cells, x.dtype), axis, x.ndim)
    return means / divisor


def _cells(size: Dim, count: Dim) -> tuple[Tensor, Tensor]:
    """For each adaptive window, its positions along an axis, and which of them are inside it."""
    windows = al.arange(count)[:, None]
    starts, stops = windows * size // count, ((windows + 1) * size + count - 1) // count
    places = starts + al.arange((size + count - 1) // count + 1)
    return al.minimum(places, stops - 1), places < stops


def adaptive_avg_pool(x: Tensor, counts: Sequence[Dim]) -> Tensor:
    rank = len(counts)
    if all(count == 1 for count in counts):
        return al.mean(x, axis=tuple(range(-rank, 0)), keepdims=True)
    sizes = x.shape[-rank:]
    is_known = all(isinstance(n, int) and n > 0 for n in (*sizes, *counts))
    if is_known and not any(map(operator.mod, sizes, counts)):
        kernel = [size // count for size, count in zip(sizes, counts, strict=True)]
        return avg_pool(rank, x, kernel, kernel, [0], False, True, None)
    for axis, count in enumerate(counts, x.ndim - rank):
        places, is_inside = _cells(x.shape[axis], count)
        is_inside = is_inside[(..., *[None] * (x.ndim - 1 - axis))]
        total = al.sum(al.where(is_inside, al.take(x, places, axis=axis), 0), axis=axis + 1)
        x = total / al.sum(is_inside, axis=1)
    return x


def _largest(x: Tensor, windows: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The maximum of each window and its flat position, given each axis's (..., windows, cells)."""
    rank = len(windows)
    flat: Any = 0
    for i, (places, size) in enumerate(zip(windows, x.shape[-rank:], strict=True)):
        shape: list[Any] = [1] * (2 * rank)
        shape[i], shape[rank + i] = places.shape[-2:]
        flat = flat * size + al.reshape(places, (*places.shape[:-2], *shape))
    outer, counts = x.shape[:-rank], flat.shape[-2 * rank : -rank]
    cells = math.prod(flat.shape[-rank:])
    flat = al.broadcast_to(flat, (*outer, *flat.shape[-2 * rank :]))
    rows = al.reshape(x, (*outer, math.prod(x.shape[-rank:])))
    found = al.take_along_axis(rows, al.reshape(flat, (*outer, math.prod(counts) * cells)))
    found, flat = (al.reshape(part, (*outer, *counts, cells)) for part in (found, flat))
    best = al.argmax(found, axis=-1, keepdims=True)
    return al.take_along_axis(found, best)[..., 0], al.take_along_axis(flat, best)[..., 0]


@rule("adaptive_max_pool2d adaptive_max_pool3d")
def adaptive_max_pool(x: Tensor, counts: Sequence[Dim]) -> tuple[Tensor, Tensor]:
    sizes = x.shape[-len(counts) :]
    return _largest(x, [_cells(*pair)[0] for pair in zip(sizes, counts, strict=True)])


@rule("fractional_max_pool2d fractional_max_pool3d")
def fractional_max_pool(
    x: Tensor, kernel: Ints, counts: Ints, samples: Tensor
) -> tuple[Tensor, Tensor]:
    rank = len(counts)
    samples = al.flip(samples, axis=-1) if rank == 2 else samples  # There the width comes first.
    samples = al.stop_gradient(samples if x.ndim == rank + 2 else samples[0])
    windows = []
    for axis, (size, cells, count) in enumerate(zip(x.shape[-rank:], kernel, counts, strict=True)):
        pitch = cast(size - cells, samples.dtype) / max(count - 1, 1)
        phase, steps = samples[..., axis, None], al.arange(count)
        starts = cast((steps + phase) * pitch, al.int64) - cast(phase * pitch, al.int64)
        windows.append(
            al.where(steps == count - 1, size - cells, starts)[..., None] + al.arange(cells)
        )
    return _largest(x, windows)


@rule("max_unpool2d max_unpool3d")
def max_unpool(x: Tensor, places: Tensor, sizes: Sequence[Dim], *_: Ints) -> Tensor:
    outer = x.shape[: -len(sizes)]
    x, places = (al.reshape(y, (*outer, math.prod(x.shape[-len(sizes) :]))) for y in (x, places))
    fixed, blank = al.stop_gradient(x), al.zeros((*outer, math.prod(sizes)), dtype=x.dtype)
    # Of several values for one place only one is stored, but PyTorch gives each the gradient.
    moved = al.scatter_reduce(blank, -1, places, al.where(al.isfinite(x), x - fixed, 0), "sum")
    return al.reshape(al.scatter_reduce(blank, -1, places, fixed, "set") + moved, (*outer, *sizes))


for _rank in (2, 3):
    rule(f"max_pool{_rank}d_with_indices")(functools.partial(max_pool, _rank))
    rule(f"avg_pool{_rank}d")(functools.partial(avg_pool, _rank))
    rule(f"_adaptive_avg_pool{_rank}d")(adaptive_avg_pool)


@rule("im2col")
def to_columns(x: Tensor, *window: Ints) -> Tensor:
    return _batched(2, lambda x: nn.unfold(x, *(per_axis(counts, 2) for counts in window)), x)


@rule("col2im")
def from_columns(x: Tensor, size: Sequence[Dim], *window: Ints) -> Tensor:
    return _batched(1, lambda x: nn.fold(x, size, *(per_axis(counts, 2) for counts in window)), x)
