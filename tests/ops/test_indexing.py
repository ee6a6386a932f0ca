"""NumPy's indexing, for reading and writing, and the functions that gather and scatter."""

import random

import numpy as np
import pytest

import alnico as al
from harness import DTYPES, REALS, check, check_error, sample


def random_key(rng, shape):
    """A key for `shape`, and the arrays in it, which stand in the key as their numbers."""
    key, arrays, axis = [], [], 0
    count = rng.randrange(4)  # The length to which index arrays broadcast.

    def add_array(array):
        key.append([len(arrays)])
        arrays.append(array)

    while axis < len(shape) and (rng.random() < 0.9 or ... in key):
        size, kind = (
            shape[axis],
            rng.choice(["int", "slice", "slice", "new", "dots", "array", "mask"]),
        )
        if kind == "new":
            key.append(None)
        elif kind == "dots" and ... not in key:
            key.append(...)
            axis += rng.randrange(len(shape) - axis + 1)
        elif kind == "int" and size:
            key.append(rng.randrange(-size, size))
            axis += 1
        elif kind == "array" and size:
            array_shape = rng.choice([(), (1,), (count,), (2, 1), (2, count)])
            add_array(
                sample(array_shape, rng.choice(["int8", "int64"]), -size, size - 1, rng.random())
            )
            axis += 1
        elif kind == "mask":
            mask = np.zeros(shape[axis : axis + rng.choice([1, 1, 2])], bool)
            if mask.size >= count:
                mask.flat[rng.sample(range(mask.size), count)] = True
                add_array(mask)
                axis += mask.ndim
        else:
            bounds = [rng.choice([None, rng.randint(-size - 2, size + 2)]) for _ in range(2)]
            key.append(slice(*bounds, rng.choice([None, 1, 2, -1, -3])))
            axis += 1
    return lambda given: tuple(given[k[0]] if isinstance(k, list) else k for k in key), arrays


def assign(x, key, values):
    x[key] = values
    return x


@pytest.mark.parametrize("seed", range(150))
def test_random_keys(seed):
    rng = random.Random(seed)
    shape = tuple(rng.choice([0, 1, 2, 3, 3, 4, 4, 5, 5]) for _ in range(rng.randrange(5)))
    x = sample(shape, rng.choice(DTYPES), -100, 100)
    key, arrays = random_key(rng, shape)
    check(lambda xp, x, *arrays: x[key(arrays)], x, *arrays, exact=True)

    selected = np.shape(x[key(arrays)])
    values = sample(selected[rng.choice([0, 0, 1, 9]) :], x.dtype.name, -100, 100, seed=1)
    check(lambda xp, x, v, *arrays: assign(x, key(arrays), v), x, values, *arrays, exact=True)


@pytest.mark.parametrize(
    "key",
    [
        True,
        (..., False),
        (0, True),
        [],
        [1, 0, 1],
        [True, False],
        ([[0], [1]], slice(None), [2, 0]),
        (0, slice(None), [1, 2]),
        (slice(None), [0], ..., [1]),
        (np.int8(1), range(2)),
        slice(-(10**30), 10**30, 10**30),
    ],
    ids=repr,
)
def test_special_keys(key):
    check(lambda xp, x: x[key], sample((2, 3, 4)))
    check(lambda xp, x: assign(x, key, 7), sample((2, 3, 4)))


def test_an_empty_axis_of_a_mask_fits_any():
    mask = np.zeros((2, 0), bool)
    check(lambda xp, x: (x[mask], assign(x, mask, 1)), sample((2, 3, 4)))


def test_sizes_work_as_indices_and_bounds():
    check(
        lambda xp, x, y: (x[y.shape[0]], x[-y.shape[0] :, : y.shape[0] - 1]),
        sample((4, 5)),
        sample((3,)),
    )
    check(lambda xp, x, y: assign(x, slice(y.shape[0]), y), sample((5,)), sample((3,)))


def test_results_of_masks_can_be_used():
    x = sample((4, 5))
    check(lambda xp, x: xp.mean(x[x > 0]) * xp.ones_like(x[x < 0]), x)
    check(lambda xp, x: assign(x, x > 0, -x[x > 0]), x)


def test_augmented_assignment():
    def case(xp, x, index):
        x[1:] += 1
        x[:, ::-2] *= x[:, :1]
        x[index] -= 2  # Once for each distinct index.
        x[x > 0] /= 2
        return x

    check(case, sample((3, 4)), np.array([0, 0, 2]))


def test_assignment_converts_as_numpy_does():
    check(lambda xp, x: assign(x, 0, 2.7), sample((2, 2), "int32"))
    check(lambda xp, x: assign(x, 0, [0.1, 2]), sample((2, 2), "float64"), exact=True)
    check(lambda xp, x, v: assign(x, 0, v), sample((2, 2), "int32"), sample((1, 1, 2)))
    check_error(OverflowError, lambda xp, x: assign(x, 0, 300), sample((2,), "int8"))
    check_error(TypeError, lambda xp, x: assign(x, 0, 1j), sample((2,)), match="complex")
    check_error(ValueError, lambda xp, x: assign(x, 0, x), sample((2, 3)))


@pytest.mark.parametrize(
    "key",
    [
        2,
        -3,
        10**30,
        (0, 3),
        (0, 0, 0),
        (..., ...),
        1.0,
        "a",
        [2],
        ([0], [3]),
        ([1], [-4]),
        [0.5],
        np.array([2**64 - 1], "uint64"),
    ],
    ids=repr,
)
def test_bad_keys_raise_index_error(key):
    check_error(IndexError, lambda xp, x: x[key], sample((2, 3)))
    check_error(IndexError, lambda xp, x: assign(x, key, 1), sample((2, 3)))


def test_keys_of_the_wrong_shape():
    for key in [[True], np.ones((3, 2), bool), ([0, 1], [0, 1, 2])]:
        check_error(IndexError, lambda xp, x, key=key: x[key], sample((2, 3)), unknown_sizes=False)
    check_error(ValueError, lambda xp, x: x[::0], sample((2,)), match="step")


def test_a_failed_write_changes_nothing():
    x = al.zeros(3)
    with pytest.raises(IndexError):
        x[[0, 1, 3]] = 1
    assert x.tolist() == [0, 0, 0]


def test_a_write_may_use_its_target_as_key_and_values():
    x = np.array([2, 0, 1, 3])
    check(
        lambda xp, x: assign(x, x, x[::-1]), x, want=lambda x: assign(x, x.copy(), x[::-1].copy())
    )
    check(
        lambda xp, x: assign(x, x[::-1], False),
        np.array([True, False, True, True]),
        want=lambda x: assign(x, x[::-1].copy(), False),
    )


@pytest.mark.parametrize("dtype", DTYPES)
def test_take_and_nonzero(dtype):
    x = sample((3, 4, 2), dtype, -1, 1)
    check(
        lambda xp, x, i: (xp.take(x, i, axis=1), xp.take(x, i)), x, sample((2, 3), "int32", -4, 3)
    )
    check(lambda xp, x, i: xp.take_along_axis(x, i, axis=1), x, sample((1, 5, 2), "int64", -4, 3))
    check(
        lambda xp, x: (*xp.nonzero(x), xp.argwhere(x), xp.argwhere(x[0, 0, 0]), xp.argwhere(x[:0])),
        x,
    )


@pytest.mark.parametrize("reduce", ["none", "sum", "prod", "amin", "amax"])
@pytest.mark.parametrize("axis", [0, 1])
def test_scatter(reduce, axis):
    combine = {
        "none": lambda _, new: new,
        "sum": np.add,
        "prod": np.multiply,
        "amin": np.minimum,
        "amax": np.maximum,
    }[reduce]

    def want(x, index, values):
        x = x.copy()
        for position in np.ndindex(index.shape):
            target = (*position[:axis], index[position], *position[axis + 1 :])
            x[target] = combine(x[target], values[position])
        return x

    def case(xp, x, index, values):
        if reduce == "none":
            return xp.scatter(x, axis, index, values)
        return xp.scatter_reduce(x, axis, index, values, reduce)

    index = sample((3, 4), "int64", -3, 2)
    for dtype in ["bool", *REALS]:
        check(case, sample((4, 5), dtype), index, sample((3, 4), dtype), want=want)
    check(case, sample((4, 5)), index, sample((4, 6)), want=want)


def test_functions_that_return_an_updated_copy():
    def added(x, key, values):
        x = x.copy()
        np.add.at(x, key, values)
        return x

    x, i, j = sample((3, 4, 2)), np.array([0, 2, 0, -1]), np.array([1, 3, 1, 0])
    v = sample((4, 2))
    check(
        lambda xp, x, i, v: xp.index_add(x, 1, i, v),
        x,
        i,
        x,
        want=lambda x, i, v: added(x, (slice(None), i), v),
    )
    check(
        lambda xp, x, i, j, v: xp.index_put(x, (i, j), v),
        x,
        i,
        j,
        v,
        want=lambda x, i, j, v: assign(x.copy(), (i, j), v),
    )
    check(
        lambda xp, x, i, j, v: xp.index_put(x, (i, j), v, True),
        x,
        i,
        j,
        v,
        want=lambda x, i, j, v: added(x, (i, j), v),
    )
    for bounds in [(1, 3, 1), (None, None, -2), (3, 1, 1), (None, None, 1)]:
        key = (slice(None), slice(*bounds))
        check(
            lambda xp, x, v, b=bounds: xp.slice_scatter(x, v, 1, *b),
            x,
            v[0],
            want=lambda x, v, key=key: assign(x.copy(), key, v),
        )
