"""Resizing."""

from fractions import Fraction

import numpy as np

import alnico as al
from alnico import Tensor
from alnico._core import apply, same_size, size_max, size_min

from ._registry import operator, require
from ._shape import along, iota, normalize_axis
from ._values import (
    AnyValue,
    Dim,
    Ints,
    Sizes,
    cast,
    from_elements,
    is_float,
    is_known,
    known,
    to_numbers,
    to_sizes,
    to_tensor,
    widen,
)

_ALIGNMENTS = {
    "asymmetric": "origin",
    "align_corners": "corners",
    "half_pixel": "edges",
    "half_pixel_symmetric": "middle",
    "pytorch_half_pixel": "edges_if_several",
    "tf_half_pixel_for_nn": "origin",
    "tf_crop_and_resize": "corners",
}
_POLICIES = {"stretch": None, "not_larger": al.min, "not_smaller": al.max}
_ROUNDINGS = {
    "round_prefer_floor": "half_down",
    "round_prefer_ceil": "half_up",
    "floor": "floor",
    "ceil": "ceil",
}


@operator("Resize", since=11, folding="if_small")
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: AnyValue | None = None,
    sizes: Sizes = (),
    *,
    antialias: int = 0,
    axes: Ints | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Tensor:
    placement = coordinate_transformation_mode
    require("coordinate_transformation_mode", placement, _ALIGNMENTS)
    require("keep_aspect_ratio_policy", keep_aspect_ratio_policy, _POLICIES)
    require("mode", mode, ("nearest", "linear", "cubic"))
    require("nearest_mode", nearest_mode, _ROUNDINGS)
    axes = range(x.ndim) if axes is None else [normalize_axis(axis, x.ndim) for axis in axes]
    old = [x.shape[axis] for axis in axes]
    factors = None if scales is None or to_tensor(scales).shape == (0,) else to_tensor(scales)
    if sorted([0 if factors is None else factors.shape[0], len(sizes)]) != [0, len(axes)]:
        raise ValueError(f"expected either {len(axes)} scales or {len(axes)} sizes")

    # Scales are float32, so positions round as they do in other runtimes.
    extents = to_tensor(from_elements(old, al.float32))
    if factors is None:
        factors = to_tensor(from_elements(sizes, al.float32)) / extents
        if choose := _POLICIES[keep_aspect_ratio_policy]:
            factors = al.broadcast_to(choose(factors), factors.shape)
            sizes = to_sizes(al.floor(factors * extents + 0.5))
    elif is_known(factors):
        sizes = list(map(_scaled, old, to_numbers(factors)))
    else:
        sizes = to_sizes(al.floor(factors * extents))

    y = x if mode == "nearest" or is_float(x) else cast(x, al.float32)
    outside = []
    for i, (axis, size) in enumerate(zip(axes, sizes, strict=True)):
        mapping = [factors[i : i + 1]]
        is_cropped = placement == "tf_crop_and_resize"
        if (
            same_size(size, old[i])
            and not is_cropped
            and (not is_known(factors) or to_numbers(factors)[i] == 1)
        ):
            continue
        if is_cropped:
            if roi is None:
                raise ValueError("the input 'roi' is missing")
            start, stop = (widen(roi[at]) * (extents[i] - 1) for at in (i, len(axes) + i))
            last = to_tensor(from_elements(size - 1, al.float32))
            places = start + al.where(last == 0, 0.5, iota(size) / last) * (stop - start)
            outside.append(along(axis, x.ndim, (places < 0) | (places > extents[i] - 1)))
            y = _sampled(y, axis, places, mode, nearest_mode, cubic_coeff_a, exclude_outside, 1.0)
        elif antialias and mode != "nearest":
            places = _places(old[i], size, factors[i], placement)
            y = _sampled(
                y,
                axis,
                places,
                mode,
                nearest_mode,
                cubic_coeff_a,
                exclude_outside,
                al.minimum(factors[i], 1),
            )
        else:
            if placement == "tf_half_pixel_for_nn":
                mapping.append(known([-0.5]))
            y = apply(
                "resize",
                y,
                *mapping,
                sizes=size,
                axes=axis,
                alignment=_ALIGNMENTS[placement],
                mode=mode,
                rounding=_ROUNDINGS[nearest_mode],
                cubic_a=cubic_coeff_a,
                exclude_outside=exclude_outside,
            )
    for is_outside in outside:
        y = al.where(is_outside, extrapolation_value, y)
    return cast(y if is_float(x) or mode == "nearest" else al.round(y), x.dtype)


def _places(old: Dim, new: Dim, scale: Tensor, placement: str) -> Tensor:
    """Where along the old axis each new pixel lies."""
    i, alignment = cast(iota(new), al.float32), _ALIGNMENTS[placement]
    if alignment == "corners":
        return i * (old - 1) / size_max(new - 1, 1)
    if alignment == "origin":
        return i / scale
    if alignment == "middle":
        return ((i * 2 - (new - 1)) / scale + (old - 1)) * 0.5
    places = (i + 0.5) / scale - 0.5
    return places * size_min(new - 1, 1) if alignment == "edges_if_several" else places


def _sampled(
    x: Tensor,
    axis: int,
    places: Tensor,
    mode: str,
    rounding: str,
    a: float,
    exclude_outside: int,
    narrowing: Tensor | float,
) -> Tensor:
    """Read `x` at any places, through a filter that is 1 / `narrowing` times as wide as usual."""
    last = x.shape[axis] - 1
    if mode == "nearest":
        shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(rounding, 0)
        nearest = (al.ceil if rounding in ("ceil", "round_prefer_floor") else al.floor)(
            places + shift
        )
        return al.take(x, cast(al.clip(nearest, 0, last), al.int64), axis=axis)
    radius = 1 if mode == "linear" else 2
    reach = to_sizes(al.ceil(radius / narrowing))[0] if isinstance(narrowing, Tensor) else radius
    taps = al.floor(places) + (iota(2 * reach)[:, None] + 1 - reach)
    d = abs(taps - places) * narrowing
    if mode == "linear":
        weights = al.maximum(1 - d, 0)
    else:
        far = al.where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0)
        weights = al.where(d <= 1, (d * (a + 2) - (a + 3)) * d * d + 1, far)
    if exclude_outside:
        weights = al.where((taps >= 0) & (taps <= last), weights, 0)
    weights = al.divide_no_nan(weights, al.sum(weights, axis=0))
    return apply("blend", x, cast(al.clip(taps, 0, last), al.int64), weights, axis=axis)


@operator("Upsample", folding="if_small")
@operator("Resize", since=10, folding="if_small")
def upsample(x: Tensor, scales: AnyValue | list[float], *, mode: str = "nearest") -> Tensor:
    return resize(
        x,
        None,
        known(scales) if isinstance(scales, list) else scales,
        mode=mode,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )


def _scaled(size: Dim, scale: float) -> Dim:
    """floor(size * scale), for the fraction that the float32 scale stands for, such as 7/10."""
    if not scale > 0:
        raise ValueError(f"expected positive scales, got {scale}")
    ratio = Fraction(scale).limit_denominator(4096)
    if np.float32(float(ratio)) != np.float32(scale):
        ratio = Fraction(scale)
    return size * ratio.numerator // ratio.denominator
