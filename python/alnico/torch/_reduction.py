"""Reductions, running totals and sorting."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import alnico as al
from alnico import Tensor, nn
from alnico._core import size_max
from alnico._ops.sizes import Dim

from ._registry import Site, rule
from ._shape import key_for
from ._values import along, cast, widen, with_axis

Axes = int | Sequence[int] | None


def _over(x: Tensor, axes: Axes, keepdims: bool) -> dict[str, Any]:
    """The options of a reduction. In PyTorch an empty list stands for all axes."""
    is_whole = x.ndim == 0 or (axes != 0 and not axes)
    return {"axis": None if is_whole else axes, "keepdims": keepdims}


def _reduction(names: str, function: Callable[..., Tensor]) -> None:
    @rule(names)
    def reduce(x: Tensor, axes: Axes = None, keepdims: bool = False, *, at: Site) -> Tensor:
        return function(cast(x, at.dtype), **_over(x, axes, keepdims))


_reduction("sum sum.dim_IntList", al.sum)
_reduction("mean mean.dim", al.mean)
_reduction("prod prod.dim_int", al.prod)
_reduction("amax max", al.max)
_reduction("amin min", al.min)
_reduction("any any.dim", al.any)
_reduction("all all.dim", al.all)
rule("any.dims")(lambda x, axes, keep: x != 0 if axes == [] else al.any(x, **_over(x, axes, keep)))
rule("argmax")(lambda x, axis, keep: al.argmax(x, **_over(x, axis, keep)))
rule("argmin")(lambda x, axis, keep: al.argmin(x, **_over(x, axis, keep)))
rule("_softmax softmax.int")(
    lambda x, axis, _, *, at: nn.softmax(cast(with_axis(x), at.dtype), axis)
)
rule("_log_softmax log_softmax.int")(
    lambda x, axis, _, *, at: nn.log_softmax(cast(with_axis(x), at.dtype), axis)
)
rule("cumsum")(lambda x, axis, *, at: al.cumulative_sum(cast(with_axis(x), at.dtype), axis=axis))
rule("cumprod")(lambda x, axis, *, at: al.cumulative_prod(cast(with_axis(x), at.dtype), axis=axis))
rule("cummax")(lambda x, axis: al.cummax(with_axis(x), axis))
rule("cummin")(lambda x, axis: al.cummin(with_axis(x), axis))
rule("topk")(lambda x, k, axis, largest, _: al.topk(with_axis(x), k, axis, largest))


@rule("_safe_softmax")
def safe_softmax(x: Tensor, axis: int, _: Any, *, at: Site) -> Tensor:
    """A row that is all masked gives zeros."""
    x = cast(with_axis(x), at.dtype)
    is_masked = al.all(x == -al.inf, axis=axis, keepdims=True)
    return al.where(is_masked, 0, nn.softmax(al.where(is_masked, 0, x), axis))


@rule("var.correction")
def variance(x: Tensor, axes: Axes, *, correction: float | None, keepdim: bool) -> Tensor:
    options = _over(x, axes, keepdim)
    centred = widen(x) - al.mean(widen(x), **_over(x, axes, True))
    total = al.sum(al.real(centred * al.conj(centred)), **options)
    count = x.size if options["axis"] is None else math.prod(x.shape[i] for i in options["axis"])
    return total / al.maximum(
        cast(count, total.dtype) - (1 if correction is None else correction), 0
    )


@rule("std.correction")
def deviation(x: Tensor, axes: Axes, *, correction: float | None, keepdim: bool) -> Tensor:
    return root(variance(x, axes, correction=correction, keepdim=keepdim), 2)


@rule("var_mean.correction std_mean.correction")
def with_mean(x: Tensor, axes: Axes, *, correction: float | None, keepdim: bool, at: Site) -> Any:
    spread = deviation if "std" in at.node.target.name() else variance
    return spread(x, axes, correction=correction, keepdim=keepdim), al.mean(
        x, **_over(x, axes, keepdim)
    )


def root(x: Tensor, degree: float) -> Tensor:
    """`x ** (1 / degree)`, with the slope 0 at 0 that PyTorch gives norms."""
    safe = al.where(x == 0, 1, x)
    return al.where(
        x == 0,
        0.0 if degree > 0 else al.inf,
        al.sqrt(safe) if degree == 2 else safe ** (1 / degree),
    )


@rule("linalg_vector_norm")
def norm(x: Tensor, order: float, axes: Axes, keepdims: bool, *, at: Site) -> Tensor:
    options = _over(x, axes, keepdims)
    is_complex = al.isdtype(x.dtype, "complex floating")
    x = widen(cast(abs(x) if is_complex else x, at.dtype))
    if order == 2:
        return root(al.sum(x * x, **options), 2)
    if math.isinf(order):
        return (al.max if order > 0 else al.min)(abs(x), **options)
    if order in (0, 1):
        return al.sum(abs(x) if order else x != 0, **options)
    powers = al.where(x == 0, 0.0 if order > 0 else al.inf, abs(al.where(x == 0, 1, x)) ** order)
    return root(al.sum(powers, **options), order)


def _picked(x: Tensor, index: Tensor, axis: int, keepdims: bool) -> tuple[Tensor, Tensor]:
    """The elements at positions that keep their axis, and those positions."""
    values = al.take_along_axis(with_axis(x), index, axis=axis)
    return (values, index) if keepdims else (al.squeeze(values, axis), al.squeeze(index, axis))


@rule("max.dim min.dim")
def extreme(x: Tensor, axis: int, keepdims: bool, *, at: Site) -> tuple[Tensor, Tensor]:
    find = al.argmax if "max" in at.node.target.name() else al.argmin
    return _picked(x, find(with_axis(x), axis=axis, keepdims=True), axis, keepdims)


@rule("sort")
def sort(x: Tensor, axis: int, descending: bool) -> tuple[Tensor, Tensor]:
    x = with_axis(x)
    if descending:  # `topk` takes NaN for the largest, as PyTorch does.
        return al.topk(x, x.shape[axis], axis)
    return _picked(x, al.argsort(x, axis=axis), axis, True)


rule("sort.stable")(lambda x, *, dim, descending: sort(x, dim, descending))


@rule("kthvalue")
def kth_value(x: Tensor, k: Dim, axis: int, keepdims: bool) -> tuple[Tensor, Tensor]:
    order = al.argsort(with_axis(x), axis=axis)
    return _picked(x, order[key_for(axis, order, slice(k - 1, k))], axis, keepdims)


@rule("median.dim nanmedian.dim")
def median(x: Tensor, axis: int, keepdims: bool, *, at: Site) -> tuple[Tensor, Tensor]:
    rows = with_axis(x)
    count = al.sum(~al.isnan(rows), axis=axis, keepdims=True)
    place = al.maximum(count - 1, 0) // 2
    if "nan" not in at.node.target.name():  # NaN is sorted to the end.
        place = al.where(count < rows.shape[axis], count, place)
    return _picked(
        x, al.take_along_axis(al.argsort(rows, axis=axis), place, axis=axis), axis, keepdims
    )


@rule("median nanmedian")
def whole_median(x: Tensor, *, at: Site) -> Any:
    return al.nan if x.size == 0 else median(al.reshape(x, -1), 0, False, at=at)[0]


@rule("mode")
def mode(x: Tensor, axis: int, keepdims: bool) -> tuple[Tensor, Tensor]:
    values, order = sort(x, axis, False)
    places = along(al.arange(values.shape[axis]), axis, values.ndim)
    starts = al.where(values != al.roll(values, 1, axis=axis), places, 0)
    last = al.argmax(places - al.cumulative_max(starts, axis=axis), axis=axis, keepdims=True)
    return _picked(x, al.take_along_axis(order, last, axis=axis), axis, keepdims)


@rule("logcumsumexp")
def log_cumulative_sum_exp(x: Tensor, axis: int) -> Tensor:
    def add(total: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
        total = al.logaddexp(total, row)
        return total, total

    # The gradient takes differences of totals, which float32 would round too much.
    rows = cast(al.moveaxis(with_axis(x), axis, 0), al.result_type(x, al.float64))
    start = al.full(rows.shape[1:], -al.inf, dtype=rows.dtype)
    return al.moveaxis(al.scan(add, start, rows)[1], 0, axis)


@rule("_cdist_forward")
def distances(a: Tensor, b: Tensor, order: float, _: int | None, *, at: Site) -> Tensor:
    gaps = a[..., :, None, :] - b[..., None, :, :]
    return norm(gaps, 1 if gaps.shape[-1] == 0 else order, -1, False, at=at)


@rule("_pdist_forward")
def pairwise_distances(x: Tensor, order: float, *, at: Site) -> Tensor:
    count = x.shape[0]
    is_repeat = al.tril(al.ones((count, count), dtype=al.int8))
    pairs = al.argsort(al.reshape(is_repeat, count * count))[: count * size_max(count - 1, 0) // 2]
    return al.take(distances(x, x, order, None, at=at), pairs)
