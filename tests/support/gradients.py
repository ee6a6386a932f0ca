"""Checks gradients against central differences in float64.

    check_gradient(lambda a, b: al.sin(a) * b, sample((3, 4)), sample((4,)))

The function may give any tensors. Floating-point arrays are differentiated by, and others are
passed as they are. It runs eagerly, at level 0, with unknown sizes and in float32; through
`vjp` and `checkpoint`; inside and outside `vmap`; and in forward mode.
"""

import numpy as np

import alnico as al


def check_gradient(function, *arrays, order=1, tolerance=1e-6, unknown_sizes=True, single=True):
    """`order=2` also checks the gradient of the gradient. `single=False` leaves float32 out."""
    arrays = [_with_precision(np.asarray(array), 64) for array in arrays]
    argnums = [i for i, array in enumerate(arrays) if array.dtype.kind in "fc"]
    weights = [
        _noise(y.shape, y.dtype.name, i)
        for i, y in enumerate(_results(function, *map(al.asarray, arrays)))
    ]

    def loss(*tensors):
        results = _results(function, *tensors)
        return sum(
            al.sum(al.real(y * al.astype(al.asarray(w), y.dtype)))
            for y, w in zip(results, weights, strict=True)
        )

    expected = [_differences(loss, arrays, i) for i in argnums]
    gradient = al.grad(loss, argnums)
    floats, pairs = [arrays[i] for i in argnums], [np.stack([x, x]) for x in arrays]

    def of_floats(*tensors):
        given = dict(zip(argnums, tensors, strict=True))
        return loss(*(given.get(i, al.asarray(x)) for i, x in enumerate(arrays)))

    def total(*batch):
        return al.vmap(loss)(*batch) @ al.asarray([3, 1], al.float64)

    _check_tangents(of_floats, floats, expected, tolerance)
    modes = {
        "eager": lambda: gradient(*arrays),
        "level 0": lambda: al.jit(gradient, optimization_level=0)(*arrays),
        "vjp": lambda: al.vjp(of_floats, *floats)[1](1.0),
        "checkpoint": lambda: al.grad(al.checkpoint(loss), argnums)(*arrays),
        "vmap of grad": lambda: _second_items(lambda: al.vmap(gradient)(*pairs)),
        "grad of vmap": lambda: _second_items(lambda: al.grad(total, argnums)(*pairs)),
    }
    if unknown_sizes:
        specs = [al.Spec((None,) * x.ndim, x.dtype) for x in arrays]
        modes["unknown sizes"] = lambda: al.jit(gradient).compile(*specs)(*arrays)
    if single:
        modes["float32"] = lambda: gradient(*[_with_precision(x, 32) for x in arrays])
    for mode, run in modes.items():
        if (gradients := run()) is None:
            continue
        for i, found, wanted in zip(argnums, gradients, expected, strict=True):
            given = _with_precision(arrays[i], 32 if mode == "float32" else 64)
            assert (found.dtype.name, found.shape) == (given.dtype.name, given.shape), mode
            bound = max(tolerance, 1e-4) if mode == "float32" else tolerance
            scale = max(1, np.abs(wanted).max(initial=0))
            np.testing.assert_allclose(
                found.numpy(),
                wanted,
                rtol=bound,
                atol=bound * scale,
                err_msg=f"{mode}, argument {i}",
            )
    if order > 1:
        check_gradient(
            al.jit(gradient),
            *arrays,
            order=order - 1,
            tolerance=tolerance,
            unknown_sizes=unknown_sizes,
            single=single,
        )


def _check_tangents(loss, arrays, gradients, tolerance):
    """The slope in a random direction is its inner product with the gradient."""
    tangents = [_noise(x.shape, x.dtype.name, 100 + i) for i, x in enumerate(arrays)]
    terms = np.concatenate(
        [(t.conj() * g).real.ravel() for t, g in zip(tangents, gradients, strict=True)]
    )
    found = al.jvp(loss, arrays, tangents)[1]
    bound = tolerance * max(1, np.abs(terms).sum())
    np.testing.assert_allclose(found.numpy(), terms.sum(), rtol=0, atol=bound, err_msg="jvp")


def _second_items(run):
    """An operation whose shapes depend on data, such as a mask, cannot be batched."""
    try:
        return [x[1] for x in run()]
    except TypeError as error:
        if "results of different shapes" not in str(error):
            raise
        return None


def _results(function, *tensors):
    results = function(*tensors)
    results = results if isinstance(results, tuple | list) else [results]
    return [y for y in results if al.isdtype(y.dtype, ("real floating", "complex floating"))]


def _with_precision(array, bits):
    kind = array.dtype.kind
    return array.astype({"f": f"float{bits}", "c": f"complex{2 * bits}"}.get(kind, array.dtype))


def _noise(shape, dtype, seed):
    real, imaginary = np.random.default_rng(seed).uniform(-1, 1, (2, *shape))
    return np.asarray(real + 1j * imaginary if "complex" in dtype else real)


def _differences(loss, arrays, position, step=1e-6):
    moved = [array.copy() for array in arrays]
    x, tensors = moved[position], [al.asarray(array) for array in moved]
    result = np.zeros_like(x)
    for index in np.ndindex(x.shape):
        for direction in (1, 1j) if x.dtype.kind == "c" else (1,):
            x[index] = arrays[position][index] + step * direction
            above = float(loss(*tensors))
            x[index] = arrays[position][index] - step * direction
            result[index] += direction * (above - float(loss(*tensors))) / (2 * step)
            x[index] = arrays[position][index]
    return result
