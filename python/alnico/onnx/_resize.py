"""Resizing, one axis at a time, as weighted lookups."""

from collections.abc import Callable
from fractions import Fraction

import numpy as np

import alnico as al
from alnico import Tensor
from alnico._core import apply, same_size

from ._elementwise import clip, where
from ._registry import operator, require
from ._shape import along, iota, normalize_axis
from ._values import Dim, Floats, Ints, Sizes, cast, from_elements, is_float, to_tensor

# Where output position x lies in the input, given the scale and the old and new lengths.
_COORDINATES: dict[str, Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]] = {
    "asymmetric": lambda x, scale, old, new: x / scale,
    "align_corners": lambda x, scale, old, new: x * (old - 1) / clip(new - 1, 1),
    "half_pixel": lambda x, scale, old, new: (x + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda x, scale, old, new: (x + 0.5 - new / 2) / scale + old / 2 - 0.5,
    "pytorch_half_pixel": lambda x, scale, old, new: where(new > 1, (x + 0.5) / scale - 0.5, 0),
    "tf_half_pixel_for_nn": lambda x, scale, old, new: (x + 0.5) / scale,
}
_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: apply("ceil", x - 0.5),
    "round_prefer_ceil": lambda x: apply("floor", x + 0.5),
    "floor": lambda x: apply("floor", x),
    "ceil": lambda x: apply("ceil", x),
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
    require("coordinate_transformation_mode", coordinate_transformation_mode, _COORDINATES)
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
        old, new = (to_tensor(from_elements(n, al.float32)) for n in (x.shape[axis], size))
        scale = al.asarray(scales[i]) if scales else new / old
        transform = _COORDINATES[coordinate_transformation_mode]
        source = transform(cast(iota(size), al.float32), scale, old, new)
        if mode == "nearest":
            x = _look_up(x, axis, _ROUNDINGS[nearest_mode](source))
            continue

        offsets = (0, 1) if mode == "linear" else (-1, 0, 1, 2)
        taps = [apply("floor", source) + offset for offset in offsets]
        distances = [abs(tap - source) for tap in taps]
        weights = [1 - d if mode == "linear" else _cubic(d, cubic_coeff_a) for d in distances]
        if exclude_outside:
            weights = [
                where((t < 0) | (t >= old), 0, w) for t, w in zip(taps, weights, strict=True)
            ]
            weights = [weight / sum(weights) for weight in weights]
        terms = [
            _look_up(x, axis, tap) * along(axis, x.ndim, cast(weight, x.dtype))
            for tap, weight in zip(taps, weights, strict=True)
        ]
        x = sum(terms[1:], terms[0])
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


def _look_up(x: Tensor, axis: int, positions: Tensor) -> Tensor:
    indices = apply("minimum", clip(cast(positions, al.int64), 0), x.shape[axis] - 1)
    return apply("take", x, indices, axis=axis)


def _cubic(distance: Tensor, a: float) -> Tensor:
    """Keys' cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return where(distance <= 1, near, far)
