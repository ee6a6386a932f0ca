"""Runs one case in every way that alnico can, against NumPy.

A case is a function of a namespace and some arrays:

    check(lambda xp, a, b: xp.sum(a * b, axis=0), sample((3, 4)), sample((4,)))

It runs on every device: eagerly, eagerly on views with gaps and reversed axes, under `jit` at both
optimisation levels, and compiled with unknown sizes, saved and loaded. It also runs as one item
of a batch, under `vmap`.
"""

import pickle
import warnings
import zlib

import ml_dtypes
import numpy as np
import pytest

import alnico as al
from alnico import _core

SIGNED = ["int8", "int16", "int32", "int64"]
UNSIGNED = ["uint8", "uint16", "uint32", "uint64"]
INTEGERS = SIGNED + UNSIGNED
HALVES = ["float16", "bfloat16"]
FLOATS = [*HALVES, "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
REALS = INTEGERS + FLOATS
DTYPES = ["bool", *REALS, *COMPLEX]


def sample(shape, dtype="float32", low=-4, high=4, seed=0):
    """Random values that depend only on the arguments."""
    rng = np.random.default_rng(zlib.crc32(repr((shape, dtype, low, high, seed)).encode()))
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in INTEGERS:
        low = max(low, 0) if dtype in UNSIGNED else low
        return np.asarray(rng.integers(low, high, shape, dtype=dtype, endpoint=True))
    values = rng.uniform(low, high, shape)
    if dtype in COMPLEX:
        values = values + 1j * rng.uniform(low, high, shape)
    return np.asarray(values).astype(dtype)


def summing(terms, largest=1):
    """The `tolerance` for a sum of terms up to some size. Its errors add like a random walk."""
    return largest * terms**0.5


def error_bound(dtype, tolerance, roundings):
    """Half types compute in float32, so only their roundings cost epsilons of their own."""
    own = float(ml_dtypes.finfo(dtype).eps)
    if np.dtype(dtype).name not in HALVES:
        return tolerance * own
    return tolerance * float(np.finfo("float32").eps) + min(roundings, tolerance) * own


def check(
    case, *arrays, want=None, dtype=None, tolerance=4, roundings=1, exact=False, unknown_sizes=True
):
    """Compares every run of `case(al, *arrays)` with `case(numpy, *arrays)`.

    `want` replaces the NumPy run, with a function of the arrays or with the result itself. The
    reference gets floats in double precision, and may differ by `tolerance` epsilons of the type
    that computes the result, relative to each element plus 1. A half type adds one of its own
    epsilons for each of the `roundings` on the way. If `exact`, the reference gets the arrays as
    they are, and even the signs of zeros must agree. The result's type must be `dtype`, by default
    NumPy's. Writes to the arguments must agree too.
    """
    arrays = [np.asarray(array) for array in arrays]
    written = [array.copy() if exact else _widened(array) for array in arrays]
    expected = _reference(case, want, written)
    if dtype is not None:
        dtypes = [dtype] * len(expected)
    else:
        dtypes = [x.dtype for x in _reference(case, want, [array.copy() for array in arrays])]

    for mode, run, layout, writes in _modes(case, unknown_sizes):
        for device in al.devices():
            tensors = [al.asarray(layout(array), device=device) for array in arrays]
            try:
                results = _as_tuple(run(device, *tensors))
                for result, value, wanted in zip(results, expected, dtypes, strict=True):
                    assert_close(result, value, wanted, tolerance, exact, roundings)
                for tensor, before, after in zip(tensors, arrays, written, strict=True):
                    assert_close(
                        tensor,
                        after if writes else before,
                        before.dtype,
                        tolerance,
                        exact,
                        roundings,
                    )
            except Exception as error:
                error.add_note(
                    f"{mode} on {device}, with {[(a.dtype.name, a.shape) for a in arrays]}"
                )
                raise

    for mapped, results in _batched_runs(case, arrays):
        try:
            for result, value, wanted in zip(results, expected, dtypes, strict=True):
                assert_close(result, value, wanted, tolerance, exact, roundings)
        except Exception as error:
            error.add_note(f"vmap over {mapped}, with {[(a.dtype.name, a.shape) for a in arrays]}")
            raise


def _batched_runs(case, arrays):
    """The results for the second of two items, with all arguments mapped and with each alone."""

    def function(*tensors):
        return _as_tuple(case(al, *map(al.copy, tensors)))

    everything = range(len(arrays))
    for mapped in {tuple(everything), *((i,) for i in everything)} - {()}:
        first = [np.flip(x) if i in mapped else x for i, x in enumerate(arrays)]
        try:
            ranks = [x.ndim for x in (*function(*map(al.asarray, first)), *arrays)]
        except (ValueError, IndexError):  # Such as offsets that no longer rise.
            first, ranks = arrays, []
        if _core.MAX_RANK in ranks:
            return
        batch = [np.stack([first[i], x]) if i in mapped else x for i, x in enumerate(arrays)]
        try:
            results = al.vmap(function, [0 if i in mapped else None for i in everything])(*batch)
        except TypeError as error:
            if "results of different shapes" not in str(error):  # As `nonzero` gives.
                raise
        else:
            yield mapped, [result[1] for result in results]


def check_error(error, case, *arrays, match=None, unknown_sizes=True):
    """Every run of `case(al, *arrays)` must raise `error`, no later than when it is read."""
    for _, run, layout, _ in _modes(case, unknown_sizes):
        for device in al.devices():
            tensors = [al.asarray(layout(np.asarray(array)), device=device) for array in arrays]
            with pytest.raises(error, match=match):
                for result in _as_tuple(run(device, *tensors)):
                    result.numpy()


def assert_close(result, expected, dtype, tolerance=4, exact=False, roundings=1):
    """Compares a tensor's type, shape and elements with a reference, as `check` does."""
    dtype = np.dtype(dtype)
    assert (result.dtype.name, result.shape) == (dtype.name, np.shape(expected))
    with np.errstate(all="ignore"):
        actual, expected = _widened(result.numpy()), _widened(np.asarray(expected).astype(dtype))
    if dtype.name in FLOATS + COMPLEX and not exact:
        bound = error_bound(dtype, tolerance, roundings)
        np.testing.assert_allclose(actual, expected, rtol=bound, atol=bound)
        return
    np.testing.assert_array_equal(actual, expected)
    if dtype.name in FLOATS:
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual)[numbers], np.signbit(expected)[numbers])


def scattered(array):
    """An equal array in column-major order, with gaps, and with every other axis reversed."""
    room = np.zeros(
        [2 * size + 1 for size in array.shape] if array.ndim < 6 else array.shape,
        array.dtype,
        order="F",
    )
    steps = [slice(1, None, 2) if array.ndim < 6 else slice(None)] * array.ndim
    view = room[(*steps, ...)][(*(slice(None, None, (-1) ** i) for i in range(array.ndim)), ...)]
    view[...] = array
    return view


def _modes(case, unknown_sizes):
    """Each is a name, a runner, how it lays out its inputs, and whether it writes to them."""

    def function(*tensors):
        return case(al, *tensors)

    def eager(device, *tensors):
        return function(*tensors)

    def jitted(level):
        return lambda device, *tensors: al.jit(function, optimization_level=level)(*tensors)

    def compiled(device, *tensors):
        specs = [al.Spec((None,) * x.ndim, x.dtype) for x in tensors]
        saved = pickle.dumps(al.jit(function).compile(*specs, device=device))
        return pickle.loads(saved)(*tensors)

    def dense(array):
        return array.copy(order="C")

    yield "eager", eager, dense, True
    yield "eager with strides", eager, scattered, True
    yield "level 0", jitted(0), dense, True
    yield "level 1", jitted(1), dense, True
    if unknown_sizes:
        yield "unknown sizes", compiled, scattered, False


def _reference(case, want, arrays):
    with warnings.catch_warnings(action="ignore"):
        result = case(np, *arrays) if want is None else want(*arrays) if callable(want) else want
    return [np.array(x) for x in _as_tuple(result)]


def _as_tuple(result):
    return tuple(result) if isinstance(result, tuple) else (result,)


def _widened(array):
    name = array.dtype.name
    return array.astype("float64" if name in FLOATS else "complex128" if name in COMPLEX else name)
