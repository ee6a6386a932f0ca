"""Resizing."""

import alnico as al
from alnico import Tensor
from alnico._core import apply, same_size
from alnico._ops.operands import several

from ._registry import operator, require
from ._shape import normalize_axis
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
# With a scale such as 2 or 1.5 the product is not rounded, so the new size is a formula.
_MOST_EXACT_NUMERATOR = 256
_POLICIES = {"stretch": None, "not_larger": al.min, "not_smaller": al.max}
_RADII = {"linear": 1, "cubic": 2}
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

    # ONNX Runtime copies a tensor whose shape stays, even if its scales are a little above 1.
    used = factors
    if not is_known(factors) or 1 < max(to_numbers(factors), default=1) < 2:
        used = al.where(al.all(to_tensor(from_elements(sizes, al.float32)) == extents), 1, factors)

    y = x if mode == "nearest" or is_float(x) else cast(x, al.float32)
    options = {
        "mode": mode,
        "rounding": _ROUNDINGS[nearest_mode],
        "cubic_a": cubic_coeff_a,
        "exclude_outside": exclude_outside,
    }
    alignment, outside = _ALIGNMENTS[placement], []
    for i, (axis, size) in enumerate(zip(axes, sizes, strict=True)):
        is_cropped = placement == "tf_crop_and_resize"
        keeps_scale = not is_known(factors) or to_numbers(factors)[i] == 1
        if same_size(size, old[i]) and keeps_scale and not is_cropped:
            continue
        if is_cropped:
            if roi is None:
                raise ValueError("the input 'roi' is missing")
            region = roi[i :: len(axes)]
            y, is_outside = several(
                apply("resize_region", y, region, axis=axis, size=size, **options)
            )
            outside.append(is_outside)
        elif antialias and mode != "nearest":
            (reach,) = to_sizes(al.ceil(_RADII[mode] / al.minimum(used[i], 1)))
            window = {"axis": axis, "size": size, "reach": reach, "alignment": alignment}
            y = apply("antialiased_resize", y, used[i], **window, **options)
        else:
            offsets = [known([-0.5])] if placement == "tf_half_pixel_for_nn" else []
            window = {"axes": axis, "sizes": size, "alignment": alignment}
            y = apply("resize", y, used[i : i + 1], *offsets, **window, **options)
    for is_outside in outside:
        y = al.where(is_outside, extrapolation_value, y)
    return cast(y if is_float(x) or mode == "nearest" else al.round(y), x.dtype)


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
    """floor(size * scale), with the product rounded to float32 as in ONNX Runtime."""
    if not scale > 0:
        raise ValueError(f"expected positive scales, got {scale}")
    numerator, denominator = scale.as_integer_ratio()
    if not isinstance(size, int) and numerator <= _MOST_EXACT_NUMERATOR:
        return size * numerator // denominator
    return to_sizes(al.floor(to_tensor(from_elements([size], al.float32)) * scale))[0]
