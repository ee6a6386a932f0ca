"""Resizing."""

from fractions import Fraction

import numpy as np

import alnico as al
from alnico import Tensor
from alnico._core import apply, same_size

from ._registry import operator, require
from ._shape import normalize_axis
from ._values import Dim, Floats, Ints, Sizes, from_elements, is_float, to_tensor

_ALIGNMENTS = {
    "asymmetric": "origin",
    "align_corners": "corners",
    "half_pixel": "edges",
    "half_pixel_symmetric": "middle",
    "pytorch_half_pixel": "edges_if_several",
    "tf_half_pixel_for_nn": "origin",
}
_ROUNDINGS = {
    "round_prefer_floor": "half_down",
    "round_prefer_ceil": "half_up",
    "floor": "floor",
    "ceil": "ceil",
}


@operator("Resize", since=11)
def resize(
    x: Tensor,
    roi: Tensor | None = None,  # This and extrapolation_value serve a mode that is refused.
    scales: Floats = (),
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
    require("antialias", antialias, (0,))
    require("coordinate_transformation_mode", coordinate_transformation_mode, _ALIGNMENTS)
    require("keep_aspect_ratio_policy", keep_aspect_ratio_policy, ("stretch",))
    require("mode", mode, ("nearest", "linear", "cubic"))
    require("nearest_mode", nearest_mode, _ROUNDINGS)
    if mode != "nearest" and not is_float(x):
        raise NotImplementedError(f"mode={mode!r} is not supported for {x.dtype}")
    axes = range(x.ndim) if axes is None else [normalize_axis(axis, x.ndim) for axis in axes]
    if sorted([len(scales), len(sizes)]) != [0, len(axes)]:
        raise ValueError(f"expected either {len(axes)} scales or {len(axes)} sizes")

    for i, axis in enumerate(axes):
        size = sizes[i] if sizes else _scaled(x.shape[axis], scales[i])
        if scales[i] == 1 if scales else same_size(size, x.shape[axis]):
            continue
        # Scales are float32, so positions round as they do in other runtimes.
        old, new = (to_tensor(from_elements(n, al.float32)) for n in (x.shape[axis], size))
        mapping = [al.asarray([scales[i]]) if scales else al.reshape(new / old, 1)]
        if coordinate_transformation_mode == "tf_half_pixel_for_nn":
            mapping.append(al.asarray([-0.5]))
        x = apply(
            "resize",
            x,
            *mapping,
            sizes=size,
            axes=axis,
            alignment=_ALIGNMENTS[coordinate_transformation_mode],
            mode=mode,
            rounding=_ROUNDINGS[nearest_mode],
            cubic_a=cubic_coeff_a,
            exclude_outside=exclude_outside,
        )
    return x


@operator("Upsample")
@operator("Resize", since=10)
def upsample(x: Tensor, scales: Floats, *, mode: str = "nearest") -> Tensor:
    return resize(
        x,
        None,
        scales,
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
