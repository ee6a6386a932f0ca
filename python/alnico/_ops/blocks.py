"""Splitting, padding, and moving blocks between axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from alnico._core import Tensor, apply
from alnico._typing import Axes, ShapeLike, SizeLike, TensorLike

from .operands import several


def split(
    x: TensorLike, /, indices_or_sections: int | Sequence[SizeLike], axis: int = 0
) -> list[Tensor]:
    """Views of so many equal parts of an axis, or of the parts between the given indices."""
    return _split(x, indices_or_sections, axis=axis)


def array_split(
    x: TensorLike, /, indices_or_sections: int | Sequence[SizeLike], axis: int = 0
) -> list[Tensor]:
    """Like `split`, but the first parts are one longer if the axis does not divide evenly."""
    return _split(x, indices_or_sections, axis=axis, uneven=True)


def split_with_sizes(x: TensorLike, /, sizes: Sequence[SizeLike], axis: int = 0) -> list[Tensor]:
    """Views of parts with the given sizes, which add up to that of the axis."""
    return list(several(apply("split", x, sizes=sizes, axis=axis)))


def _split(x: TensorLike, parts: Any, **options: Any) -> list[Tensor]:
    options["cuts" if np.ndim(parts) else "sections"] = parts
    return list(several(apply("split", x, **options)))


def pad(
    x: TensorLike,
    /,
    pad_width: ShapeLike | Sequence[Sequence[SizeLike]],
    mode: str = "constant",
    *,
    constant_values: TensorLike = 0,
) -> Tensor:
    """Extends each axis by `pad_width`: a count, a (before, after) pair, or a pair for each axis.

    `mode` is "constant", "edge", "reflect", "symmetric" or "wrap", as in NumPy; or "antiwrap",
    which wraps and changes the sign each time.
    """
    widths = np.atleast_2d(np.array(pad_width, object))
    if widths.ndim != 2 or widths.shape[1] not in (1, 2):
        raise ValueError(f"pad: expected counts or (before, after) pairs, got {pad_width}")
    before, after = list(widths[:, 0]), list(widths[:, -1])
    return apply("extend", x, constant_values, before=before, after=after, mode=mode)


def space_to_depth(
    x: TensorLike,
    /,
    block_size: Axes,
    *,
    axes: Sequence[int] = (-2, -1),
    depth_axis: int = -3,
    pixel_shuffle: bool = False,
) -> Tensor:
    """Moves each block of `axes` into the depth axis, in row-major order.

    The old depth varies fastest, or with `pixel_shuffle` the position in the block does.
    """
    return _move("space_to_axis", x, block_size, axes, depth_axis, pixel_shuffle)


def depth_to_space(
    x: TensorLike,
    /,
    block_size: Axes,
    *,
    axes: Sequence[int] = (-2, -1),
    depth_axis: int = -3,
    pixel_shuffle: bool = False,
) -> Tensor:
    """The inverse of `space_to_depth`."""
    return _move("axis_to_space", x, block_size, axes, depth_axis, pixel_shuffle)


def space_to_batch(
    x: TensorLike,
    /,
    block_size: Axes,
    *,
    axes: Sequence[int] | None = None,
    batch_axis: int = 0,
    pixel_shuffle: bool = False,
) -> Tensor:
    """Like `space_to_depth`, into the batch axis. `axes` defaults to the last ones, or last two."""
    return _move("space_to_axis", x, block_size, axes, batch_axis, pixel_shuffle)


def batch_to_space(
    x: TensorLike,
    /,
    block_size: Axes,
    *,
    axes: Sequence[int] | None = None,
    batch_axis: int = 0,
    pixel_shuffle: bool = False,
) -> Tensor:
    """The inverse of `space_to_batch`."""
    return _move("axis_to_space", x, block_size, axes, batch_axis, pixel_shuffle)


def _move(
    name: str, x: TensorLike, block: Axes, axes: Sequence[int] | None, axis: int, shuffle: bool
) -> Tensor:
    if axes is None:
        axes = range(-len(block) if isinstance(block, Sequence) else -2, 0)
    return apply(name, x, block=block, axes=axes, axis=axis, pixel_shuffle=shuffle)
