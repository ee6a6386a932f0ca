"""Sequences whose lengths are known on import, and optional values."""

from collections.abc import Iterable
from typing import Any

import alnico as al
from alnico import Tensor
from alnico._core import is_traced

from ._limits import MAX_SEQUENCE_LENGTH, LimitError
from ._registry import operator
from ._shape import reshape
from ._values import (
    Absent,
    AnyValue,
    Body,
    Int,
    Items,
    NotConstantError,
    TensorList,
    Value,
    known,
    to_number,
    to_sizes,
    to_tensor,
)


def _sequence(items: Iterable[Value]) -> TensorList:
    return TensorList(tuple(items))


def _position(position: int, count: int, *, end_is_valid: bool = False) -> int:
    if not -count <= position < count + end_is_valid:
        raise ValueError(f"position {position} is out of range for a sequence of {count}")
    return position + count if position < 0 else position


@operator("SequenceEmpty")
def empty(*, dtype: int = 1) -> TensorList:
    return _sequence(())


@operator("SequenceConstruct")
def construct(*items: AnyValue) -> TensorList:
    return _sequence(items)


@operator("SequenceLength")
def length(items: Items) -> Tensor:
    return known(len(items))


@operator("SequenceAt")
def item_at(items: Items, position: Tensor) -> Value:
    if not is_traced(position):
        return items[_position(to_number(position), len(items))]
    if len({str(to_tensor(item).shape) for item in items}) != 1:
        to_number(position)  # Only items of one shape can be chosen from at run time.
    return al.stack(list(map(to_tensor, items)))[reshape(position)]


@operator("SequenceInsert")
def insert(items: Items, item: AnyValue, position: Int | None = None) -> TensorList:
    at = len(items) if position is None else _position(position, len(items), end_is_valid=True)
    return _sequence([*items[:at], item, *items[at:]])


@operator("SequenceErase")
def erase(items: Items, position: Int = -1) -> TensorList:
    at = _position(position, len(items))
    return _sequence([*items[:at], *items[at + 1 :]])


@operator("SequenceMap", folding="never")
def map_items(items: Items, *others: AnyValue, body: Body) -> list[TensorList]:
    columns = [x.items if isinstance(x, TensorList) else [x] * len(items) for x in others]
    with body.expecting(len(items)):
        rows = [body.run(*row) for row in zip(items, *columns, strict=True)]
    return [_sequence(row[i] for row in rows) for i in range(len(body.source.output))]


@operator("ConcatFromSequence")
def concat(items: Items, *, axis: int, new_axis: int = 0) -> Tensor:
    return (al.stack if new_axis else al.concat)(list(map(to_tensor, items)), axis=axis)


@operator("SplitToSequence")
def split(
    x: Tensor, split: AnyValue | None = None, *, axis: int = 0, keepdims: int = 1
) -> TensorList:
    sizes = [1] if split is None else to_sizes(split)
    if split is None or to_tensor(split).ndim == 0:
        total, chunk = x.shape[axis], sizes[0]
        count = (total + chunk - 1) // chunk
        if not isinstance(count, int):
            raise NotConstantError(
                f"the sequence's length, {count}, must be known on import; "
                "give the inputs' sizes in shapes="
            )
        if count > MAX_SEQUENCE_LENGTH:
            raise LimitError(f"it makes {count:,} items, and the limit is {MAX_SEQUENCE_LENGTH:,}")
        sizes = [chunk] * (count - 1) + [total - chunk * (count - 1)][:count]
    parts = al.split_with_sizes(x, sizes, axis)
    return _sequence(al.squeeze(p, axis) if split is None and not keepdims else p for p in parts)


@operator("Optional")
def optional(value: AnyValue | None = None, *, type: Any = None) -> Value:
    return Absent() if value is None else value


@operator("OptionalHasElement")
def has_element(value: AnyValue | None = None) -> Tensor:
    return known(value is not None and not isinstance(value, Absent))


@operator("OptionalGetElement")
def get_element(value: AnyValue) -> Value:
    if isinstance(value, Absent):
        raise ValueError("the optional value is empty")
    return value
