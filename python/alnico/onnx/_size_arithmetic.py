"""Operators on arrays of unknown sizes, which give sizes again.

Whatever is declined here runs on tensors instead, and its result is read back when the model runs.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import alnico as al
from alnico._core import size_max, size_min, untraced
from alnico._ops import sizes

from ._reader import read_dtype
from ._values import (
    SMALL,
    Dim,
    SizeArray,
    Value,
    from_elements,
    is_float,
    is_known,
    is_small,
    known,
    to_numbers,
    to_tensor,
)

_VAST = 2**31 - 1

Run = Callable[[Sequence[Value | None]], Sequence[Value]]


_COMPARISONS = {
    "Equal": sizes.COMPARISONS["=="],
    "Less": sizes.COMPARISONS["<"],
    "Greater": sizes.COMPARISONS[">"],
    "LessOrEqual": sizes.COMPARISONS["<="],
    "GreaterOrEqual": sizes.COMPARISONS[">="],
}
_ARITHMETIC: dict[str, Callable[..., Dim]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": sizes.truncating_divide,
    "Mod": lambda a, b: a % b,
    "Neg": lambda a: -a,
    "Abs": sizes.magnitude,
    "Min": lambda *dims: functools.reduce(size_min, dims),
    "Max": lambda *dims: functools.reduce(size_max, dims),
    "Not": lambda a: 1 - a,
    "And": size_min,
    "Or": size_max,
    "Where": sizes.select,
}
# Operators that only move the elements of their first input, or for Concat of every input.
_MOVES = frozenset(
    {"Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze"}
    | {"Tile", "Transpose", "Unsqueeze"}
)


def evaluate_on_sizes(
    name: str, inputs: Sequence[Value | None], attributes: dict[str, Any], run: Run
) -> Sequence[Value] | None:
    """The results of an operator with unknown sizes among its inputs, if they are sizes too."""
    if not any(isinstance(x, SizeArray) for x in inputs):
        return None
    count = 1 if (name in _MOVES and name != "Concat") or name == "ReduceProd" else len(inputs)
    data, rest = inputs[:count], inputs[count:]
    arrays = [array for x in data if (array := _elements(x)) is not None]
    if len(arrays) < count or not all(x is None or is_known(x) for x in rest):
        return None
    last = data[-1]
    assert isinstance(last, al.Tensor | SizeArray)

    if name in ("Expand", "Tile") and any(
        x is None or math.prod(to_numbers(x)) > SMALL for x in rest
    ):
        return None
    if name in _MOVES:
        return _move(
            arrays, last.dtype, lambda positions: untraced(lambda: run([*positions, *rest]))
        )
    if name == "Cast" and attributes.keys() <= {"to", "saturate"}:
        dtype = read_dtype(attributes["to"])
        wide = dtype in (al.int32, al.int64, al.float32, al.float64)
        return [from_elements(arrays[0], dtype)] if wide else None
    if name == "ReduceProd" and arrays[0].ndim == 1 and not attributes.get("noop_with_empty_axes"):
        (result,) = run([known(np.ones(arrays[0].shape)), *rest])
        assert isinstance(result, al.Tensor)
        product = np.array(math.prod(arrays[0]), dtype=object)
        return [from_elements(product.reshape([1] * result.ndim), last.dtype)]

    function = _COMPARISONS.get(name) or _ARITHMETIC.get(name)
    if not function or any(attributes.values()):
        return None
    if name in ("Div", "Mod") and (
        is_float(last) or not all(map(sizes.is_divisor, arrays[1].flat))
    ):
        return None
    if not _is_safe(name, arrays):
        return None
    try:
        elements = np.frompyfunc(function, len(arrays), 1)(*arrays)
    except OverflowError:
        return None
    return [from_elements(elements, al.bool if name in _COMPARISONS else last.dtype)]


def _is_safe(name: str, arrays: Sequence[np.ndarray]) -> bool:
    """Whether the result can be a formula of sizes, which neither wraps nor has special values."""
    if name == "Where":
        # A -1 means something else than a size to Reshape, and so does the largest int64 to Slice.
        choices = zip(*(x.flat for x in np.broadcast_arrays(*arrays)), strict=True)
        return all(
            isinstance(truth, int) or all(0 <= n < _VAST for n in both if isinstance(n, int))
            for truth, *both in choices
        )
    numbers = (n for array in arrays for n in array.flat if isinstance(n, int))
    return name in ("Min", "Max") or all(abs(n) < 2 * _VAST for n in numbers)


def _elements(value: Value | None) -> np.ndarray | None:
    """The value as an array of ints and sizes, if it is one."""
    if isinstance(value, SizeArray):
        return value.elements
    if value is None or not is_known(value):
        return None
    numbers = to_numbers(value)
    if not all(float(number).is_integer() for number in numbers):
        return None
    if is_float(value) and any(abs(number) > 2**24 for number in numbers):
        return None
    return np.array([int(number) for number in numbers], dtype=object).reshape(
        to_tensor(value).shape
    )


def _move(arrays: list[np.ndarray], dtype: al.DType, run: Run) -> Sequence[Value] | None:
    """Run the operator on the elements' positions, to see where each one goes."""
    pool = np.concatenate([array.ravel() for array in arrays])
    positions, start = [], 0
    for array in arrays:
        positions.append(known(np.arange(start, start + array.size).reshape(array.shape)))
        start += array.size
    moved = []
    for result in run(positions):
        if not isinstance(result, al.Tensor) or not is_small(result):
            return None
        moved.append(from_elements(pool[result.numpy()], dtype))
    return moved
