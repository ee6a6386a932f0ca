"""Products and lookups with quantised matrices, against NumPy in float64."""

import dataclasses

import numpy as np
import pytest

import alnico as al
from alnico import nn
from harness import check, check_error, sample, summing


def packed(codes, bits):
    """The format, written out bit by bit."""
    planes, shift = [], 0
    for width in (w for w in (8, 4, 2, 1) if bits & w):
        digits = codes[..., None] >> (shift + np.arange(width)) & 1
        planes.append(np.packbits(digits.reshape(len(codes), -1), axis=1, bitorder="little"))
        shift += width
    return np.concatenate(planes, axis=1)


def quantized(rows, length, bits, group, form="scales", scale_type="float16"):
    """A random matrix, and its elements in float64."""
    codes = sample((rows, length), "int64", 0, 2**bits - 1)
    grid, zero_point = (rows, length // group), 2 ** (bits - 1) * (form != "offsets")
    parts = {"scales": sample(grid, scale_type, -1, 1) / 2**bits}
    if "offsets" in form:
        parts["offsets"] = sample(grid, scale_type, -1, 1, seed=1)
    if "blocks" in form:
        for name, kind in zip(list(parts), ("int8", "uint8"), strict=False):
            parts[name] = sample(grid, kind, -63, 63)
            parts[f"block_{name}"] = sample((rows, grid[1] // 2), scale_type, -1, 1) / 256 / 2**bits

    def spread(name, default):
        x = parts.get(name, np.full((rows, 1), default)).astype("float64")
        return np.repeat(x, length // x.shape[1], axis=1)

    scales, offsets = (spread(x, 0) * spread(f"block_{x}", 1) for x in ("scales", "offsets"))
    tensors = {name: al.asarray(x) for name, x in parts.items()}
    matrix = al.QuantizedMatrix(
        al.asarray(packed(codes, bits)), bits=bits, zero_point=zero_point, **tensors
    )
    return matrix, (codes - zero_point) * scales + offsets


FORMATS = [
    (4, 32, "scales", "float16"),
    (8, 32, "scales", "float16"),
    (4, 32, "offsets", "float16"),
    (5, 32, "offsets", "float32"),
    (4, 32, "blocks with offsets", "float16"),
    (6, 16, "blocks", "float16"),
    (3, 16, "blocks", "float16"),
    (2, 16, "blocks with offsets", "float16"),
    (7, 64, "scales", "bfloat16"),
    (8, 8, "offsets", "float32"),
    (4, 192, "scales", "float32"),
]
formats = pytest.mark.parametrize(("bits", "group", "form", "scale_type"), FORMATS)


@pytest.mark.parametrize("bits", range(2, 9))
def test_packing(bits):
    codes = sample((3, 24), "int32", 0, 2**bits - 1)
    check(
        lambda xp, x: al.pack_codes(x, bits), codes, want=packed(codes, bits), unknown_sizes=False
    )


@formats
def test_products_and_lookups(bits, group, form, scale_type):
    matrix, elements = quantized(37, 192, bits, group, form, scale_type)
    for shape in (192,), (3, 192), (2, 19, 192):
        x = sample(shape, low=-1, high=1)
        check(
            lambda xp, x: nn.linear(x, matrix),
            x,
            want=lambda x: x @ elements.T,
            dtype="float32",
            tolerance=64,
        )
    rows = np.array([[0, 36], [-1, 5]])
    check(lambda xp, i: nn.embedding(i, matrix), rows, want=elements[rows], dtype="float32")


@formats
@pytest.mark.parametrize("device", al.devices())
def test_fast_products_stay_within_the_rounding_of_activations(
    bits, group, form, scale_type, device
):
    matrix, elements = quantized(101, 1344, bits, group, form, scale_type)
    bias = sample((101,))
    layer = al.jit(lambda x, y: nn.relu(nn.linear(x, matrix, bias) + y))
    exe = layer.compile(al.Spec(("n", 1344)), al.Spec(("n", 101)), precision="fast", device=device)
    for rows in 1, 2, 5, 16, 75:
        x, y = sample((rows, 1344)), sample((rows, 101))
        x[:, :32] = 0
        # Each activation is off by at most half of 4 / 127, and the errors are independent.
        bound = 5 * (4 / 127 / np.sqrt(12)) * np.linalg.norm(elements, axis=1)
        error = exe(x, y)[0].numpy() - np.maximum(x @ elements.T + bias + y, 0)
        assert (np.abs(error) <= bound).all()
        x[0, 40] = np.nan
        assert np.isnan(exe(x, y)[0].numpy()).any(axis=1).tolist() == [True] + [False] * (rows - 1)


@formats
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_activations(bits, group, form, scale_type, dtype):
    matrix, elements = quantized(21, 1152, bits, group, form, scale_type)
    for rows in 1, 3:
        x = sample((rows, 1152), dtype, -1, 1)
        wanted = x.astype("float64") @ elements.T
        tolerance = summing(1152)
        check(lambda xp, x: nn.linear(x, matrix), x, want=wanted, dtype=dtype, tolerance=tolerance)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_types_and_lengths(dtype):
    for bits, length, group in (4, 256, 32), (8, 50, 50), (4, 6, 2):
        matrix, elements = quantized(9, length, bits, group)
        for rows in 0, 1, 20:
            x = sample((rows, length), dtype, -1, 1)
            wanted = x.astype("float64") @ elements.T
            tolerance = 2**31 if dtype == "float64" else 8  # The matrix is computed in float32.
            check(
                lambda xp, x: nn.linear(x, matrix), x, want=wanted, dtype=dtype, tolerance=tolerance
            )


def test_the_gradient_reaches_the_activations():
    matrix, elements = quantized(24, 64, 4, 32)
    x, weights = sample((3, 64)), sample((3, 24))
    gradient = al.grad(lambda x: al.sum(nn.linear(x, matrix) * weights))
    check(
        lambda xp, x: gradient(x),
        x,
        want=weights @ elements,
        dtype="float32",
        tolerance=32,
        unknown_sizes=False,
    )
    with pytest.raises(TypeError, match="no gradient"):
        al.grad(lambda s: al.sum(nn.linear(x, dataclasses.replace(matrix, scales=s))))(
            matrix.scales
        )


@pytest.mark.parametrize("bits", [2, 4, 6, 8])
@pytest.mark.parametrize("level", [None, 0])
def test_quantising_beats_scaling_by_the_extreme(bits, level):
    weight = np.random.default_rng(0).standard_normal((40, 96), np.float32)
    weight[3, :32] = 0
    function = lambda w: al.QuantizedMatrix.from_float(w, bits).dequantize()  # noqa: E731
    found = (function if level is None else al.jit(function, optimization_level=level))(weight)
    groups, half = weight.reshape(-1, 32).astype("float64"), 2 ** (bits - 1)
    scales = np.take_along_axis(groups, np.abs(groups).argmax(1)[:, None], 1) / -half + 1e-30
    plain = np.clip(np.round(groups / scales), -half, half - 1) * scales
    assert np.square(found.numpy() - weight).sum() < 0.97 * np.square(plain - groups).sum()
    assert not found.numpy()[3, :32].any()


def test_errors():
    matrix, _ = quantized(4, 64, 4, 32)
    check_error(IndexError, lambda xp, i: nn.embedding(i, matrix), np.array([4]))
    check_error(
        ValueError, lambda xp, x: nn.linear(x, matrix), sample((2, 63)), match="64 features"
    )
    for change, message in [
        ({"bits": 9}, "from 2 to 8"),
        ({"bits": 3}, "3-bit codes"),
        ({"zero_point": 16}, "from 0 to 15"),
        ({"scales": al.ones((4, 3))}, "divides 64"),
        ({"offsets": al.ones((4, 1))}, "offsets of shape"),
    ]:
        with pytest.raises(ValueError, match=message):
            dataclasses.replace(matrix, **change).dequantize()
