"""Functions of one example, applied to a batch."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from alnico import _core
from alnico._core import Tensor, as_tensor
from alnico._ops.manipulation import broadcast_to, moveaxis
from alnico._typing import SizeLike

from . import tree
from .jit import traced_once


def vmap(
    function: Callable[..., Any],
    /,
    in_axes: Any = 0,
    out_axes: Any = 0,
    *,
    axis_size: SizeLike | None = None,
) -> Callable[..., Any]:
    """A function that applies `function` to each item along an axis, and stacks the results.

    `in_axes` gives that axis: one for all, or a tuple with an entry for each positional argument,
    which may go on into its containers. None passes an argument whole to every item. Tensors among
    keyword arguments are mapped along axis 0. `out_axes` places the axis in the results likewise.
    `axis_size` is the number of items, which is needed only if no argument is mapped.

    It traces `function` once, and makes each operation work on all items. The function may read
    variables, but cannot assign to them.
    """

    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves: list[Any] = []
        structure = tree.flatten((args, kwargs), tree.is_tensor, leaves)
        assert isinstance(structure, tree.Branch)
        positional, named = structure.children
        axes = [*_axes(in_axes, positional, "in_axes"), *(0 for _ in tree.paths(named))]
        operands = {i: _items(leaves[i], axis) for i, axis in enumerate(axes) if axis is not None}
        size = (
            next((x.shape[0] for x in operands.values()), None) if axis_size is None else axis_size
        )
        if size is None:
            raise ValueError("vmap: expected a tensor to map over, or an 'axis_size'")
        of_one: list[Any] = []
        returned: list[tree.Structure] = []

        def body(*items: Tensor) -> list[Any]:
            given = dict(enumerate(leaves)) | dict(zip(operands, items, strict=True))
            own_args, own_kwargs = tree.unflatten(structure, iter(given.values()))
            returned.append(tree.flatten(function(*own_args, **own_kwargs), tree.is_value, of_one))
            if any(map(_core.was_written, items)):
                raise ValueError("vmap: the function writes to a mapped argument; write to a copy")
            return of_one

        results = _core.vmap(body, list(operands.values()), size)
        placed = (
            _stacked(result, result.ndim > getattr(item, "ndim", 0), size, axis)
            for result, item, axis in zip(
                results, of_one, _axes(out_axes, returned[0], "out_axes"), strict=True
            )
        )
        return tree.unflatten(returned[0], iter(list(placed)))

    return functools.wraps(function, updated=())(traced_once(mapped))


def _axes(given: Any, structure: tree.Structure, name: str) -> Iterator[int | None]:
    """The axis of each leaf, from a tree that may stop short of the leaves."""
    if given is None or isinstance(given, int | np.integer):
        if isinstance(structure, tree.Branch):
            for child in structure.children:
                yield from _axes(given, child, name)
        elif structure is None:
            yield None if given is None else int(given)
        elif given is not None and (
            tree.is_number(structure.value) or isinstance(structure.value, tree.Structured)
        ):
            kind = type(structure.value).__name__
            raise ValueError(f"vmap: a {kind} has no axis to map over; give it None in '{name}'")
        return
    parts = tree.children_like(structure, given)
    if parts is None:
        raise ValueError(
            f"vmap: expected an int, None, or containers like those of the values for '{name}', "
            f"got {given!r}"
        )
    for child, part in parts:
        yield from _axes(part, child, name)


def _items(x: Any, axis: int) -> Tensor:
    x = as_tensor(x)
    if not -x.ndim <= axis < x.ndim:
        raise ValueError(f"vmap: cannot map over axis {axis} of shape {x.shape}")
    return moveaxis(x, axis, 0) if axis else x


def _stacked(result: Tensor, is_mapped: bool, size: SizeLike, axis: int | None) -> Tensor:
    if axis is None:
        if is_mapped:
            raise ValueError("vmap: 'out_axes' is None for a result that depends on the item")
        return result
    if not is_mapped:
        result = broadcast_to(result, (size, *result.shape)).copy()
    return moveaxis(result, 0, axis) if axis else result
