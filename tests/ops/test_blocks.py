"""Splitting, padding, blocks, and the lookups and writes with batch axes, against NumPy."""

import operator

import einops
import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import check, check_error, sample
from with_torch import check_torch


@pytest.mark.parametrize("parts", [1, 3, [2, 5], [4, 1, 99], [-2], []])
def test_split(parts):
    x = sample((2, 6))
    check(lambda xp, x: tuple(xp.split(x, parts, 1)), x)
    check(lambda xp, x: tuple(xp.array_split(x[:, 1:], parts, axis=-1)), x)


def test_split_with_sizes_and_errors():
    x = sample((6, 2))
    want = tuple(np.split(x, [1, 1]))
    check(lambda xp, x: tuple(xp.split_with_sizes(x, [1, 0, x.shape[0] - 1])), x, want=want)
    check_error(ValueError, lambda xp, x: tuple(xp.split(x, 4)), x)
    check_error(ValueError, lambda xp, x: tuple(xp.split(x, 0)), x)
    check_error(ValueError, lambda xp, x: tuple(xp.split_with_sizes(x, [2, 3])), x)


def test_interleave():
    a, b = sample((2, 3)), sample((3,), "int8")
    want = np.empty((2, 9), "float32")
    want[:, ::3], want[:, 1::3], want[:, 2::3] = a, b, -a
    check(lambda xp, a, b: xp.concat([a, b, -a], axis=1, interleave=True), a, b, want=want)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_pad(mode):
    for width in 2, (0, 3), [(1, 0), (0, 0), (9, 11)], [[1], [4], [0]], 0:
        check(lambda xp, x: xp.pad(x, width, mode), sample((2, 1, 4)))
    check(lambda xp, x: xp.pad(x, 1, mode), sample((3,), "bool"))
    check(lambda xp, x: xp.pad(x, (0, x.shape[0]), mode), sample((3,), "float16"), dtype="float16")
    check_gradient(lambda x: al.pad(x, (1, 4), mode), sample((2, 3), "float64"))


def test_pad_options():
    x = np.int8([1, 2, 3])
    want = np.int8([3, -1, -2, -3, 1, 2, 3, -1, -2, -3, 1, 2])
    check(lambda xp, x: xp.pad(x, (4, 5), "antiwrap"), x, want=want)
    check(lambda xp, x: xp.pad(x, 1, constant_values=-7), x)
    check(lambda xp, x: xp.pad(x[:0], 1), x)
    check_error(ValueError, lambda xp, x: xp.pad(x[:0], 1, "edge"), x, match="empty")
    check_error(ValueError, lambda xp, x: xp.pad(x, -1), x, match="at least 0")
    check_error(ValueError, lambda xp, x: xp.pad(x, (1, 2, 3)), x, match="pairs")
    check_error(ValueError, lambda xp, x: xp.pad(x, [(1, 2), (3, 4)]), x, match="1 axes")
    check_error(ValueError, lambda xp, x: xp.pad(x, 1, "mean"), x, match="'wrap' or 'antiwrap'")


@pytest.mark.parametrize(
    ("name", "block", "options", "pattern"),
    [
        ("depth", 2, {}, "n c (h p) (w q) -> n (p q c) h w"),
        ("depth", 2, {"pixel_shuffle": True}, "n c (h p) (w q) -> n (c p q) h w"),
        ("depth", 2, {"axes": (2, 1), "depth_axis": 3}, "n (h q) (w p) c -> n h w (p q c)"),
        ("batch", 2, {}, "n c (h p) (w q) -> (p q n) c h w"),
        (
            "batch",
            (2, 3),
            {"axes": (0, 3), "batch_axis": 1, "pixel_shuffle": True},
            "(h p) n c (w q) -> h (n p q) c w",
        ),
    ],
)
def test_blocks(name, block, options, pattern):
    x, (p, q) = sample((2, 4, 8, 6)), np.broadcast_to(block, 2)
    packed = einops.rearrange(x, pattern, p=p, q=q)
    pack, unpack = getattr(al, f"space_to_{name}"), getattr(al, f"{name}_to_space")
    check(lambda xp, x: pack(x, block, **options), x, want=packed)
    check(lambda xp, x: unpack(x, block, **options), packed, want=x)
    for function in pack, unpack:
        check_error(ValueError, lambda xp, x: function(x, 5, **options), x, match="divide")


def test_pixel_shuffle():
    check_torch("pixel_shuffle", sample((2, 18, 2, 3)), options=[3])
    check_torch("pixel_unshuffle", sample((1, 4, 6)), options=[2])


@pytest.mark.parametrize(("lower", "upper"), [(0, 0), (1, 2), (-1, 0), (2, -1)])
def test_band_part(lower, upper):
    x = sample((2, 4, 5))
    want = np.triu(np.tril(x, 9 if upper < 0 else upper), -9 if lower < 0 else -lower)
    check(lambda xp, x, lower: xp.band_part(x, lower, upper), x, np.int32(lower), want=want)


def test_coordinates_and_one_hot():
    indices = sample((2, 3), "int32", -4, 3)
    check(lambda xp, x: xp.coordinates(x.shape, -2), indices, want=np.indices((2, 3))[0])
    check(lambda xp, x: xp.nn.one_hot(x, 4), indices, want=np.eye(4, dtype="int64")[indices])
    check(
        lambda xp, x: xp.nn.one_hot(x, 4, axis=1, on_value=0.5, off_value=-1, dtype=xp.float64),
        indices,
        want=(np.eye(4) * 1.5 - 1)[indices].swapaxes(1, 2),
    )
    check_error(IndexError, lambda xp, x: xp.nn.one_hot(x + 8, 4), indices)


def test_gather():
    x, pairs = sample((2, 3, 4, 5)), sample((2, 6, 2), "int32", -2, 1)
    first, second = np.moveaxis(pairs, -1, 0)
    check(lambda xp, x: xp.gather_nd(x, pairs), x, want=x[first, second])
    check(lambda xp, x: xp.gather_nd(x, pairs, 1), x, want=x[[[0], [1]], first, second])
    check(lambda xp, x: xp.gather_nd(x, pairs[..., :0], 1), x, want=np.repeat(x[:, None], 6, 1))
    for axis in 1, 2, -1:
        want = np.stack([np.take(x[n], pairs[n], axis % 4 - 1) for n in range(2)])
        check(lambda xp, x, i: xp.take(x, i, axis=axis, batch_dims=1), x, pairs, want=want)
    check_error(IndexError, lambda xp, x: xp.gather_nd(x, np.array([0, 3])), x)
    check_error(ValueError, lambda xp, x: xp.gather_nd(x[:1], pairs, 1), x)
    check_error(ValueError, lambda xp, x: xp.take(x, pairs, axis=0, batch_dims=1), x)
    check_gradient(lambda x: al.gather_nd(x, pairs, 1), x[..., 0].astype("float64"))


COMBINE = {
    "set": lambda old, new: new,
    "sum": operator.add,
    "subtract": operator.sub,
    "prod": operator.mul,
    "divide": lambda old, new: old // new if old.dtype.kind == "i" else old / new,
    "amin": np.minimum,
    "amax": np.maximum,
}


@pytest.mark.parametrize("reduce", COMBINE)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_scatter_modes_with_duplicates(reduce, dtype):
    x, values = sample((2, 3, 4), dtype, -99, 99), sample((2, 5, 4), dtype, 1, 3)
    rows = sample((2, 5), "int64", -3, 2)
    want = x.copy()
    for n, i in np.ndindex(rows.shape):
        want[n, rows[n, i]] = COMBINE[reduce](want[n, rows[n, i]], values[n, i])
    elements = np.broadcast_to(rows[..., None], values.shape)
    cases = [
        lambda x, v: al.scatter_nd(x, rows[..., None], v, reduce, batch_dims=1),
        lambda x, v: al.scatter_reduce(x, 1, elements, v, reduce),
        lambda x, v: al.stack([al.index_reduce(x[n], 0, rows[n], v[n], reduce) for n in (0, 1)]),
    ]
    for case in cases:
        check(lambda xp, x, v: case(x, v), x, values, want=want, tolerance=16)
    if dtype == "float32":
        check_gradient(cases[0], x.astype("float64") / 30, values.astype("float64"))


def test_scatter_errors():
    x = sample((3, 2))
    check_error(ValueError, lambda xp, x: xp.scatter_nd(x, np.array([[0]]), 1, "mean"), x)
    check_error(IndexError, lambda xp, x: xp.scatter_nd(x, np.array([[0, 2]]), 1), x)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("name", "ufunc", "identity"),
    [
        ("sum", np.add, 0),
        ("prod", np.multiply, 1),
        ("max", np.maximum, -np.inf),
        ("min", np.minimum, np.inf),
    ],
)
def test_running_totals(name, ufunc, identity, exclusive, reverse):
    def total(x):
        return getattr(al, f"cumulative_{name}")(x, axis=0, exclusive=exclusive, reverse=reverse)

    x = sample((5, 3), "float64")
    x[1, 0] = x[1, 1] = x[3, 1] = 0  # A product's gradient must not divide by these.
    x[1, 1] += 1e-3 * (name != "prod")  # Extremes have no gradient at ties.
    spans = [x[i + exclusive :] if reverse else x[: i + 1 - exclusive] for i in range(5)]
    want = np.stack([ufunc.reduce(span, initial=identity) for span in spans])
    check(lambda xp, x: total(x), x, want=want)
    check_gradient(lambda x: total(x)[1:-1] ** 2, x, order=2)


def test_exclusive_extremes_of_other_types():
    def case(xp, x):
        return xp.cumulative_max(x, exclusive=True), xp.cumulative_min(x, exclusive=True)

    check(case, np.int8([3, 5]), want=(np.int8([-128, 3]), np.int8([127, 3])))
    check(case, np.array([True, False]), want=(np.array([False, True]), np.array([True, True])))


def test_gradients_of_sorts_and_transforms():
    x, z = sample((3, 4), "float64"), sample((3, 4), "complex128")
    check_gradient(lambda x: al.sort(x, axis=0, descending=True), x)
    check_gradient(lambda x: al.topk(x, 2).values, x)
    check_gradient(lambda x: al.cummax(x, 1).values, x)
    check_gradient(lambda z: al.cumulative_prod(z, axis=1), z)
    check_gradient(lambda x: al.fft.rfftn(x, s=(2, 5), norm="ortho"), x)
    check_gradient(lambda z: al.fft.irfft(z, n=5), z)
    check_gradient(lambda z: al.fft.ifftn(z), z)


@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_hermitian_transforms_of_several_axes(norm):
    x = sample((3, 5), "float64")
    opposite = {"backward": "forward", "forward": "backward"}.get(norm, norm)
    half = np.fft.rfftn(x, norm=opposite).conj()
    check(lambda xp, x: xp.fft.ihfftn(x, norm=norm), x, want=half, tolerance=32)
    check(lambda xp, z: xp.fft.hfftn(z, s=(3, 5), norm=norm), half, want=x, tolerance=32)


def test_an_empty_tensor_of_a_wrong_shape_is_refused():
    check_error(ValueError, lambda xp, x: xp.split(x, 2, axis=1), sample((0, 3)))
    check_error(ValueError, lambda xp, x: al.nn.fold(x, (3, 3), 2), sample((0, 4, 5)))
    # The count of elements is right here too.
    check_error(ValueError, lambda xp, x: al.nn.fold(x, (3, 3), 2), sample((1, 9, 0)))
