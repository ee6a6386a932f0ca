"""Faults that users of other tensor libraries have met, each with its neighbours."""

import operator

import numpy as np
import pytest

from alnico._core import apply
from harness import FLOATS, INTEGERS, check, check_error, sample


@pytest.mark.parametrize("axis", range(5))
def test_padding_large_planes_at_rank_5(axis):
    before = [int(i == axis) for i in range(5)]
    check(
        lambda xp, x: apply("pad", x, 0, before=before, after=[0] * 5),
        sample((1, 1, 3, 128, 512)),
        want=lambda x: np.pad(x, [(count, 0) for count in before]),
        exact=True,
    )


@pytest.mark.parametrize(("dtype", "depth"), [("float32", 32767), ("float64", 4097)])
def test_a_long_product_stays_within_its_operands(dtype, depth):
    a, b = np.ones((3, 16, depth), dtype), np.ones((3, depth, 16), dtype)
    a[2] = b[2] = np.nan
    want = np.full((2, 16, 16), depth, dtype)
    check(lambda xp, a, b: a[:2, ...] @ b[:2, ...], a, b, want=want, exact=True)


@pytest.mark.parametrize(
    "x", [np.int32([-(2**24 + 5), -(2**24 + 4)]), np.int64([-(2**53 + 1), -(2**53)])]
)
def test_integers_do_not_pass_through_floats(x):
    def case(xp, x):
        rounded = (xp.floor(x), xp.ceil(x), xp.round(x), xp.trunc(x), xp.clip(x, max=0), x**1)
        reduced = (xp.sum(x), xp.min(x), xp.argmax(x), x @ xp.ones_like(x))
        return xp.abs(x), x // 1, x % 7, x == x[1], *rounded, *reduced

    check(case, x)


@pytest.mark.parametrize("index", [4, -5, 2**40])
def test_an_out_of_range_lookup_raises(index):
    for case in [
        lambda xp, x, i: xp.take(x, i, axis=0),
        lambda xp, x, i: xp.take_along_axis(x, i[:, None], axis=0),
        lambda xp, x, i: x[i],
        lambda xp, x, i: x.T[i * 0, i],
        lambda xp, x, i: xp.scatter(x, 0, i[:, None], 0),
        lambda xp, x, i: xp.index_add(x, 0, i, 1),
        lambda xp, x, i: xp.index_put(x, (i,), 1),
    ]:
        check_error(
            IndexError, case, np.ones((4, 3), "float32"), np.array([index]), match=str(index)
        )


@pytest.mark.parametrize("size", [5, 5000])
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
def test_fused_kernels_follow_negative_strides(size, dtype):
    def case(xp, x, y):
        y[::-1] = 3 * x[::-1] + 1
        return y, xp.max(x[::-2] * 2)

    check(case, (np.arange(size) % 20).astype(dtype), np.zeros(size, dtype))


@pytest.mark.parametrize(
    "write", [lambda target, source: operator.setitem(target, ..., source), operator.iadd]
)
@pytest.mark.parametrize(
    "views",
    [
        lambda x: (x[1:], x[:-1]),
        lambda x: (x[:-1], x[1:]),
        lambda x: (x, x[::-1]),
        lambda x: (x, x.T if x.ndim == 2 else x),
        lambda x: (x, x[0]),
    ],
)
def test_overlapping_writes_read_first(write, views):
    def case(xp, x):
        write(*views(x))
        return x

    check(case, np.arange(90000).reshape(300, 300))
    check(case, np.arange(100000))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("position", [0, 1, 36, 2999])
def test_reductions_keep_nan(dtype, position):
    x = sample((2, 3000), dtype)
    x[1, position] = np.nan
    names = ["max", "min", "argmax", "argmin"]
    check(
        lambda xp, x: tuple(
            getattr(xp, name)(x, axis=axis) for name in names for axis in (None, 0, 1)
        ),
        x,
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_accumulate_in_float32(dtype):
    x = np.ones((80000, 2), dtype)
    x[::2] = 3
    check(
        lambda xp, x: (
            xp.mean(x),
            xp.mean(x, axis=0),
            xp.var(x),
            xp.std(x * 300),
            xp.sum(x[:9000]),
            x[:5000].T @ x[:5000],
        ),
        x,
        dtype=dtype,
        tolerance=1,
    )


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "mask", [np.array([[True, True], [False, False]]), np.array([[0, 0], [-np.inf, -np.inf]])]
)
def test_a_fully_masked_attention_row_is_zero(dtype, mask):
    ones, values = np.ones((1, 1, 2, 2), dtype), np.array([[[[1, 2], [3, 4]]]], dtype)
    mask = mask if mask.dtype == bool else mask.astype(dtype)
    want = np.array([[[[2, 3], [0, 0]]]], dtype)
    check(
        lambda xp, *arrays: xp.nn.scaled_dot_product_attention(*arrays),
        ones,
        ones,
        values,
        mask,
        want=want,
    )


@pytest.mark.parametrize(
    "types",
    [
        ("int32", "bool"),
        ("int32", "float32"),
        ("float16", "float32"),
        ("bool", "float32"),
        ("int16", "int8", "int16"),
    ],
)
def test_casts_that_lose_information_are_kept(types):
    def case(xp, x):
        for dtype in types:
            x = xp.astype(x, dtype)
        return x

    check(case, np.float32([-0.75, 0.5, 1.5, 300.1]), exact=True)


@pytest.mark.parametrize(("include", "want"), [(True, [3, 9, 6]), (False, [4.5, 9, 12])])
def test_average_pooling_counts_no_cell_beyond_the_padding(include, want):
    x, want = np.float32([[[3, 6, 9, 12]]]), np.float32([[want]])
    check(lambda xp, x: xp.nn.avg_pool1d(x, 3, 2, 1, True, include), x, want=want)
    check(
        lambda xp, x: xp.nn.avg_pool2d(x, (3, 1), (2, 1), (1, 0), True, include),
        x[..., None],
        want=want[..., None],
    )


@pytest.mark.parametrize("copies", [1, 64])
def test_variance_does_not_cancel(copies):
    x = np.float32([[50000, 50002] * copies])
    check(
        lambda xp, x: xp.nn.layer_norm(x, 2 * copies),
        x,
        want=(x - 50001) / np.float32(np.sqrt(1 + 1e-5)),
    )
    check(lambda xp, x: (xp.var(x), xp.std(x, axis=1)), x)


@pytest.mark.parametrize("length", [3, 9, 100])
def test_a_constant_row_normalises_to_zeros(length):
    # With BERT's epsilon, a mean that is off in its last bit would give ones.
    x = np.repeat(np.float32([[1000.1], [-77.7], [12345.678]]), length, axis=1)
    check(lambda xp, x: xp.nn.layer_norm(x, length, eps=1e-12), x, want=np.zeros_like(x))


@pytest.mark.parametrize("dtype", ["int32", "float16", "float32", "complex64"])
def test_products_over_an_empty_axis(dtype):
    a, b = np.ones((2, 0), dtype), np.ones((0, 3), dtype)
    check(
        lambda xp, a, b: (
            a @ b,
            xp.vecdot(a[0], a[0]),
            xp.tensordot(a, b, axes=1),
            b.T @ a[0],
            b @ b.T,
        ),
        a,
        b,
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_division_by_zero(dtype):
    a, b = np.array([8, 5, np.iinfo(dtype).min], dtype), np.array([2, 0, -1]).astype(dtype)
    check(lambda xp, a, b: (a // b, a % b, a // 0), a, b)


@pytest.mark.parametrize("dtype", ["int32", "float16", "float32"])
def test_scatters_with_repeated_indices(dtype):
    def case(xp, x, index, ones):
        return (
            xp.scatter_add(x, 0, index, ones),
            xp.index_add(x, 0, index, ones),
            xp.index_put(x, (index,), ones, True),
        )

    want = (np.full(4, 50000, dtype),) * 3
    check(
        case,
        np.zeros(4, dtype),
        np.arange(200000) % 4,
        np.ones(200000, dtype),
        want=want,
        exact=True,
    )
