import numpy as np
import pytest

import alnico as al
from harness import check, sample

X = sample((3, 4))

METHODS = {
    "reductions": lambda x: (x.sum(), x.sum(0), x.mean(axis=1, keepdims=True), x.prod(1)),
    "extremes": lambda x: (x.max(), x.min(1), x.argmax(), x.argmin(0)),
    "spread": lambda x: (x.std(), x.var(0, ddof=1)),
    "truth": lambda x: ((x > 0).any(), (x > 0).all(1), *(x > 0).nonzero()),
    "reshape": lambda x: (x.reshape(2, 6), x.reshape((6, -1)), x.reshape(-1), x.flatten()),
    "axes": lambda x: (x.transpose(), x.transpose(1, 0), x.swapaxes(0, 1), x[None].squeeze(0)),
    "running": lambda x: (x.cumsum(), x.cumprod(1), x.argsort(0)),
    "products": lambda x: (x.dot(x.T), x.trace(), x.diagonal(1)),
    "elements": lambda x: (x.clip(-1, 1), x.round(), x.astype("int32"), x.real, x.imag, x.conj()),
    "copies": lambda x: (x.copy(), x.repeat(2, 0), x.take(np.array([5, 0])), x.ravel()),
}


@pytest.mark.parametrize("name", METHODS)
def test_methods(name):
    check(lambda xp, x: METHODS[name](x), X, tolerance=32)


@pytest.mark.parametrize("name", METHODS)
def test_methods_of_variables(name):
    variable = al.Variable(X)
    for results in (METHODS[name](variable), al.jit(lambda: METHODS[name](variable))()):
        for found, wanted in zip(results, METHODS[name](X), strict=True):
            np.testing.assert_allclose(found.numpy(), wanted, rtol=1e-5, atol=1e-5)


def test_methods_that_write():
    def case(xp, x, y):
        x.sort(0)
        y[1].fill(7)
        flat = x.flatten()
        flat[0] = 9
        return flat

    check(case, X, X + 1)


def test_at_changes_a_copy():
    rows = np.array([0, 2, 0])

    def want(x):
        put, added, capped = x.copy(), x.copy(), x.copy()
        put[1:, 2] = 5
        np.add.at(added, rows, x)
        np.minimum.at(capped, (rows, 1), 0)
        return put, added, capped

    check(lambda xp, x: (x.at[1:, 2].set(5), x.at[rows].add(x), x.at[rows, 1].min(0)), X, want=want)


def test_numpy_functions_still_take_tensors():
    x = al.asarray(X)
    for function in (np.sum, np.mean, np.std, np.amax, np.transpose, np.cumsum, np.sort, np.median):
        np.testing.assert_array_equal(function(x), function(X))
    np.testing.assert_array_equal(np.concatenate([x, x]), np.concatenate([X, X]))
    with pytest.raises(TypeError, match=r"numpy\.sum cannot take a traced tensor"):
        al.jit(lambda x: np.sum(x))(x)


@pytest.mark.parametrize(
    ("holder", "name", "ours"),
    [
        (al, "arctan2", "al.atan2"),
        (al, "cat", "al.concat"),
        (al, "softmax", "al.nn.softmax"),
        (al.random, "randn", "normal"),
        (al.random.Generator(0), "standard_normal", "normal"),
        (al.ones(2), "unsqueeze", "al.expand_dims"),
        (al.ones(2), "exp", "al.exp"),
        (al.Variable([1.0]), "backward", "al.grad"),
    ],
)
def test_a_missing_name_gives_ours(holder, name, ours):
    with pytest.raises(AttributeError, match=f"no attribute '{name}'; use {ours}"):
        getattr(holder, name)
