"""Reductions, running totals and softmax."""

import functools
from collections.abc import Callable, Sequence

import alnico as al
from alnico import Tensor
from alnico._core import apply, size_max

from ._registry import operator
from ._shape import along, flatten, iota, normalize_axis, pad, reshape
from ._values import Int, Ints, cast, is_float, widen

Reduction = Callable[[Tensor, Sequence[int], bool], Tensor]


def reduce(operation: str, x: Tensor, axes: Sequence[int], keepdims: bool = True) -> Tensor:
    """Apply one of alnico's reductions."""
    return apply(operation, x, axes=list(axes), keepdims=keepdims)


def extreme(operation: str, x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    """The "max" or "min", which for no elements is the type's limit."""
    may_be_empty = any(not isinstance(x.shape[axis], int) or x.shape[axis] == 0 for axis in axes)
    return apply(operation, x, axes=axes, keepdims=keepdims, allow_empty=may_be_empty or None)


def _log_sum_exp(x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
    return apply("logsumexp", x, axes=axes, keepdims=keepdims)


def _of_sum(before: str | None, after: str | None) -> Reduction:
    def reduction(x: Tensor, axes: Sequence[int], keepdims: bool) -> Tensor:
        total = reduce("sum", apply(before, x) if before else x, axes, keepdims)
        return apply(after, total) if after else total

    return reduction


def _in_floats(reduction: Reduction) -> Reduction:
    return lambda x, *rest: reduction(x if is_float(x) else cast(x, al.float64), *rest)


_REDUCTIONS: dict[str, Reduction] = {
    "ReduceL1": _of_sum("abs", None),
    "ReduceL2": _in_floats(_of_sum("square", "sqrt")),
    "ReduceLogSum": _in_floats(_of_sum(None, "log")),
    "ReduceLogSumExp": _in_floats(_log_sum_exp),
    "ReduceMax": functools.partial(extreme, "max"),
    "ReduceMean": _in_floats(functools.partial(reduce, "mean")),
    "ReduceMin": functools.partial(extreme, "min"),
    "ReduceProd": functools.partial(reduce, "prod"),
    "ReduceSum": _of_sum(None, None),
    "ReduceSumSquare": _of_sum("square", None),
}


def _reduce_node(
    reduction: Reduction,
    x: Tensor,
    axes: Ints = (),
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    if x.ndim == 0 or (not axes and not noop_with_empty_axes):  # A scalar's axes do not matter.
        axes = range(x.ndim)
    axes = sorted({normalize_axis(axis, x.ndim) for axis in axes})
    # A mean is one step, which accumulates in float32 anyway, and a cast would hide a norm.
    operand = x if reduction is _REDUCTIONS["ReduceMean"] else widen(x)
    return cast(reduction(operand, axes, bool(keepdims)), x.dtype)


def _never_empty(x: Tensor, axis: int) -> Tensor:
    return pad(x, [0, size_max(1 - x.shape[axis], 0)], 0, [axis])


def _position(
    operation: str, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Tensor:
    if any(size == 0 and i != normalize_axis(axis, x.ndim) for i, size in enumerate(x.shape)):
        x = _never_empty(x, axis)  # No position is asked for, so it is no error that there is none.
    if select_last_index:
        x = apply("flip", x, axes=[axis])
    found = apply(operation, x, axis=axis, keepdims=bool(keepdims))
    return x.shape[axis] - 1 - found if select_last_index else found


def _running_total(
    operation: str, x: Tensor, axis: Int, *, exclusive: int = 0, reverse: int = 0
) -> Tensor:
    return apply(operation, x, axis=axis, dtype=x.dtype, exclusive=exclusive, reverse=reverse)


def _softmax(operation: str, x: Tensor, *, axis: int = -1) -> Tensor:
    if operation != "hardmax":
        return apply(operation, x, axis=axis)
    places = along(normalize_axis(axis, x.ndim), x.ndim, iota(x.shape[axis]))
    return cast(al.argmax(_never_empty(x, axis), axis=axis, keepdims=True) == places, x.dtype)


def flat_softmax(operation: str, x: Tensor, *, axis: int = 1) -> Tensor:
    """Before opset 13, softmax covers `axis` and all the axes after it."""
    if normalize_axis(axis, x.ndim) == x.ndim - 1:
        return _softmax(operation, x)
    return reshape(_softmax(operation, flatten(x, axis=axis)), *x.shape)


for _name, _reduction in _REDUCTIONS.items():
    operator(_name)(functools.partial(_reduce_node, _reduction))

reduce_mean = functools.partial(_reduce_node, _REDUCTIONS["ReduceMean"])

operator("ArgMax")(functools.partial(_position, "argmax"))
operator("ArgMin")(functools.partial(_position, "argmin"))
operator("CumSum")(functools.partial(_running_total, "cumulative_sum"))
operator("CumProd")(functools.partial(_running_total, "cumulative_prod"))

for _name, _operation in (
    ("Softmax", "softmax"),
    ("LogSoftmax", "log_softmax"),
    ("Hardmax", "hardmax"),
):
    operator(_name)(functools.partial(flat_softmax, _operation))
    operator(_name, since=13)(functools.partial(_softmax, _operation))


@operator("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return reduce("mean", x, range(2, x.ndim))


@operator("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return reduce("max", x, range(2, x.ndim))


@operator("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int = 2) -> Tensor:
    return cast(reduce("sum", abs(widen(x)) ** p, range(2, x.ndim)) ** (1 / p), x.dtype)
