"""The rules that hold for every operation, as seeded random cases against NumPy."""

import itertools
import random

import numpy as np
import pytest

import alnico as al
from harness import COMPLEX, DTYPES, FLOATS, INTEGERS, REALS, check, check_error, sample


def random_shape(rng):
    rank = rng.choice([0, 1, 2, 3, 4, 5, 8, 16])
    long_axes = rng.sample(range(rank), min(rank, 4))
    return tuple(
        rng.choice([0, 1, 2, 2, 3, 3, 5, 5, 17]) if i in long_axes else 1 for i in range(rank)
    )


def promoted(a, b):
    """The rule for tensors, stated without alnico; None if no type holds both."""
    inexact = [name for name in (a, b) if name in FLOATS + COMPLEX]
    if len(inexact) == 1 or a == b:
        return (inexact or [a])[0]
    if "bfloat16" in inexact:
        return np.result_type(*("float32" if name == "bfloat16" else name for name in inexact)).name
    name = np.result_type(a, b).name
    return None if not inexact and name == "float64" else name


@pytest.mark.parametrize("a", DTYPES)
def test_promotion_of_tensors(a):
    for b in DTYPES:
        x, y = sample((3,), a, 0, 5), sample((), b, 0, 5)
        if (dtype := promoted(a, b)) is None:
            check_error(TypeError, lambda xp, x, y: x * y, x, y, match="uint64")
            continue
        check(lambda xp, x, y: x * y, x, y, dtype=dtype)
        assert al.result_type(x, b).name == dtype


@pytest.mark.parametrize("dtype", DTYPES)
def test_promotion_of_python_numbers(dtype):
    inexact = dtype in FLOATS + COMPLEX
    wanted = {
        True: dtype,
        2: "int64" if dtype == "bool" else dtype,
        2.5: dtype if inexact else "float32",
        2j: "complex128" if dtype in ("float64", "complex128") else "complex64",
    }
    x = sample((3,), dtype, 0, 5)
    for number, result in wanted.items():
        check(lambda xp, x, number=number: number * x, x, dtype=result)
        assert al.result_type(number, x).name == result


def test_python_numbers_keep_their_precision_and_must_fit():
    check(lambda xp, x: x + 0.1, sample((3,), "float64"), exact=True)
    check(lambda xp, x: x + 2**70, sample((3,), "float64"), exact=True)
    check(lambda xp, x: x + (2**64 - 9), sample((3,), "uint64"))
    for number in [128, -129, 2**63, 2**70]:
        check_error(OverflowError, lambda xp, x, number=number: x + number, sample((3,), "int8"))


@pytest.mark.parametrize("seed", range(80))
def test_broadcasting_and_reducing_any_shape(seed):
    rng = random.Random(seed)
    shape, dtype = random_shape(rng), rng.choice(REALS)
    other = tuple(rng.choice([1, size]) for size in shape[rng.randint(0, len(shape)) :])
    a, b = sample(shape, dtype), sample(other, dtype, seed=1)
    name = rng.choice(["add", "subtract", "multiply", "maximum", "less", "not_equal"])
    check(lambda xp, a, b: (getattr(xp, name)(a, b), xp.where(b > a, b, a)), a, b)

    axes = tuple(
        axis - rng.choice([0, len(shape)]) for axis in range(len(shape)) if rng.random() < 0.5
    )
    options = {"axis": axes, "keepdims": rng.random() < 0.5}
    check(lambda xp, x: (xp.sum(xp.abs(x), **options), xp.any(x > 3, **options)), a)
    if all(shape[axis] for axis in axes):
        check(lambda xp, x: xp.min(x, **options), a)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_no_rewrite_changes_edge_values(dtype):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1, 60000], dtype)
    check(
        lambda xp, x: (x * 0, x + 0, x - x, x / x, x * 1, 0 - x, x * 2 / 2, x**0, x == x),
        x,
        exact=True,
    )


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_reductions_wrap(dtype):
    x = np.full((5, 3), np.iinfo(dtype).max - 1, dtype)
    check(lambda xp, x: (xp.sum(x, axis=0, dtype=dtype), xp.prod(x), x @ x.T), x)


@pytest.mark.parametrize("shape", [(3_000_000, 1), (1_000_000, 3), (200_000, 16)])
def test_long_sums_stay_accurate(shape):
    check(lambda xp, x: xp.sum(x, axis=0), sample(shape, low=0), tolerance=16, unknown_sizes=False)


def test_results_do_not_depend_on_the_thread_count():
    x, index = al.asarray(sample((700, 900))), sample((700, 900), "int64", 0, 9)

    def run():
        results = [
            al.sum(x),
            al.sum(x, axis=0),
            al.var(x, axis=1),
            x @ x.T,
            al.nn.softmax(x, 0),
            al.exp(x.T),
            al.scatter_add(x, 1, index, x),
        ]
        return [result.numpy().tobytes() for result in results]

    before, runs = al.get_num_threads(), []
    try:
        for count in [1, 2, 5]:
            al.set_num_threads(count)
            runs.append(run())
    finally:
        al.set_num_threads(before)
    assert all(a == b for a, b in itertools.pairwise(runs))


def test_a_result_never_changes_afterwards():
    function = al.jit(lambda x: (x, x + 1, al.ones(2)))
    x = al.zeros(2)
    first = function(x)
    x += 5
    for result in function(x):
        result += 1
    assert [result.tolist() for result in first] == [[0, 0], [1, 1], [1, 1]]
    assert function(x)[2].tolist() == [1, 1]
