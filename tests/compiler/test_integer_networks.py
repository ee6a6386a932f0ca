"""Quantised convolutions run in integers, and what follows them stays in 8 bits."""

import numpy as np
import pytest

import alnico as al
from alnico._core import apply
from compiling import NUMPY

TYPES = np.int8, np.uint8


class Quantized:
    """Random bytes. The scale is a power of two, so that floats give the exact result too."""

    def __init__(self, rng, *shape, by_output=False):
        self.dtype = TYPES[rng.integers(2)]
        limits, grid = (
            np.iinfo(self.dtype),
            (shape[0], *[1] * (len(shape) - 1)) if by_output else (),
        )
        self.bytes = rng.integers(limits.min, limits.max, shape, self.dtype, endpoint=True)
        self.zero = rng.integers(limits.min + 100, limits.max - 100, grid, self.dtype)
        self.scale = np.float32(2.0 ** -rng.integers(4, 7, grid))
        self.values = (self.bytes.astype(float) - self.zero) * self.scale

    def dequantized(self, x=None):
        x = al.asarray(self.bytes, copy=True) if x is None else x
        return al.dequantize(x, self.scale, self.zero)


def quantized(values, scale, zero):
    limits = np.iinfo(zero.dtype)
    return (np.rint(values / scale) + zero).clip(limits.min, limits.max).astype(zero.dtype)


def run(function, *inputs):
    """The result, and the names of the steps that are not copies."""
    specs = [al.Spec(("batch", *x.shape[1:]), x.dtype) for x in inputs]
    executable = al.jit(function).compile(*specs)
    steps = [step.name.partition("[")[0] for step in executable.profile(*inputs, repeats=1).steps]
    return executable(*inputs)[0].numpy(), [name for name in steps if name != "copy"]


@pytest.mark.parametrize("seed", range(24))
def test_convolution_with_its_requantization(seed):
    rng = np.random.default_rng(seed)
    groups, channels, outputs = [(1, 3, 21), (1, 20, 40), (2, 5, 9), (19, 1, 1)][seed % 4]
    axes, size = 1 + seed % 3, rng.integers(1, 4)
    x = Quantized(rng, 2, groups * channels, *[7] * axes)
    weight = Quantized(rng, groups * outputs, channels, *[size] * axes, by_output=seed % 2)
    bias = np.float32(rng.integers(-99, 99, (groups * outputs, *[1] * axes)) / 8)
    window = {
        "strides": rng.integers(1, 3, axes).tolist(),
        "dilations": rng.integers(1, 3, axes).tolist(),
        "pads": rng.integers(0, 3, 2 * axes).tolist(),
        "groups": groups,
    }
    scale, zero = np.float32(0.5), TYPES[seed % 2](20)

    def layer(given):
        y = apply("conv", x.dequantized(given), weight.dequantized(), **window) + bias
        return al.quantize(al.clip(y, -3.2, 40), scale, zero, zero.dtype)

    found, steps = run(layer, x.bytes)
    wanted = (NUMPY.conv(x.values, weight.values, **window) + bias).clip(-3.2, 40)
    np.testing.assert_array_equal(found, quantized(wanted, scale, zero), strict=True)
    assert steps == ["integer_conv"]


@pytest.mark.parametrize("seed", range(6))
def test_sums_and_pooling_read_bytes(seed):
    rng = np.random.default_rng(seed)
    a, b = (Quantized(rng, 2, 11, 6, 5) for _ in range(2))
    window = {"kernel": (3, 3), "strides": (2, 2), "dilations": (1, 1), "pads": (1, 1, 1, 1)}

    def layer(x, y):
        total = al.quantize(
            al.nn.relu(a.dequantized(x) + b.dequantized(y)), a.scale, a.zero, a.dtype
        )
        return al.quantize(
            apply("max_pool", a.dequantized(total), **window), a.scale, a.zero, a.dtype
        )

    found, steps = run(layer, a.bytes, b.bytes)
    total = quantized((a.values + b.values).clip(0), a.scale, a.zero)
    np.testing.assert_array_equal(found, NUMPY.max_pool(total.astype(float), **window))
    assert steps == ["integer_add", "max_pool"]


@pytest.mark.parametrize(
    "after",
    [
        lambda y: y + np.float32(np.arange(6)),  # It varies along the width.
        lambda y: y * y,
        lambda y: y - 0.25,
        lambda y: (y + 1).clip(5, 3),
        lambda y: y.clip(200, None),
        lambda y: y * -2,
    ],
)
def test_other_work_before_quantizing_keeps_its_meaning(after):
    rng = np.random.default_rng(0)
    x, weight = Quantized(rng, 2, 4, 6, 6), Quantized(rng, 6, 4, 1, 1)

    def layer(given):
        y = after(apply("conv", x.dequantized(given), weight.dequantized()))
        return al.quantize(y, 0.5, np.uint8(9), al.uint8)

    wanted = after(np.float32(NUMPY.conv(x.values, weight.values)))
    np.testing.assert_array_equal(run(layer, x.bytes)[0], quantized(wanted, 0.5, np.uint8(9)))
