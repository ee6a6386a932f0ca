"""Gradients at zeros, infinities and far tails, and those of lookups and loops."""

import math

import numpy as np
import pytest
import torch

import alnico as al
from alnico import nn
from gradients import check_gradient
from harness import sample

INF = math.inf


def hessian(function, x):
    rows = [al.grad(lambda x, i=i: al.grad(function)(x)[i])(x) for i in range(x.shape[0])]
    return al.stack(rows).tolist()


# Each function's slopes towards -inf and inf. Its second derivative tends to 0 at both.
TAILS = {
    "atan": (al.atan, 0, 0),
    "asinh": (al.asinh, 0, 0),
    "acosh": (lambda x: al.acosh(abs(x)), 0, 0),
    "erf": (al.erf, 0, 0),
    "tanh": (al.tanh, 0, 0),
    "log": (lambda x: al.log(abs(x)), 0, 0),
    "log1p": (lambda x: al.log1p(abs(x)), 0, 0),
    "sqrt": (lambda x: al.sqrt(abs(x)), 0, 0),
    "rsqrt": (lambda x: al.rsqrt(abs(x)), 0, 0),
    "reciprocal": (al.reciprocal, 0, 0),
    "exp": (lambda x: al.exp(-abs(x)), 0, 0),
    "exp2": (lambda x: al.exp2(-abs(x)), 0, 0),
    "pow": (lambda x: abs(x) ** -1.5, 0, 0),
    "hypot": (lambda x: al.hypot(x, 1.0), -1, 1),
    "atan2": (lambda x: al.atan2(x, 1.0), 0, 0),
    "atan2 by x": (lambda x: al.atan2(1.0, x), 0, 0),
    "softplus": (lambda x: al.logaddexp(x, 0.0), 0, 1),
    "sigmoid": (nn.sigmoid, 0, 0),
    "logsigmoid": (nn.logsigmoid, 1, 0),
    "silu": (nn.silu, 0, 1),
    "gelu": (nn.gelu, 0, 1),
    "tanh gelu": (lambda x: nn.gelu(x, approximate="tanh"), 0, 1),
    "elu": (nn.elu, 0, 1),
    "relu": (nn.relu, 0, 1),
    "leaky_relu": (lambda x: nn.leaky_relu(x, 0.5), 0.5, 1),
    "prelu": (lambda x: nn.prelu(x, al.asarray([0.5])), 0.5, 1),
    "hardsigmoid": (nn.hardsigmoid, 0, 0),
    "hardswish": (nn.hardswish, 0, 1),
}


@pytest.mark.parametrize("name", TAILS)
def test_slopes_reach_their_limits(name):
    function, left, right = TAILS[name]
    first = al.grad(lambda x: al.sum(function(x)))
    second = al.grad(lambda x: al.sum(first(x)))
    for dtype, far in ("float32", 1e30), ("float64", 1e200):
        x = np.array([-INF, -far, far, INF], dtype)
        for level in 0, 1:
            slopes, bends = al.jit(lambda x: (first(x), second(x)), optimization_level=level)(x)
            np.testing.assert_allclose(slopes, [left, left, right, right], atol=1e-7)
            np.testing.assert_allclose(bends, 0, atol=1e-7)


def test_powers_at_zero():
    by_base, by_exponent = al.grad(al.pow, 0), al.grad(al.pow, 1)
    assert al.grad(by_base, 1)(23.0, 0.0).item() == pytest.approx(1 / 23)
    assert al.grad(by_exponent, 0)(23.0, 0.0).item() == pytest.approx(1 / 23)
    assert [by_base(0.0, p).item() for p in (0.0, 1.0, 2.0)] == [0, 1, 0]
    assert [al.grad(by_base)(0.0, p).item() for p in (0.0, 1.0, 2.0, 3.0)] == [0, 0, 2, 0]
    points = (0.0, 0.0), (0.0, 2.0), (INF, -1.0), (0.5, INF)
    assert [by_exponent(x, p).item() for x, p in points] == [0, 0, 0, 0]


def test_products_with_zeros_and_infinities():
    def scattered(x):
        return al.sum(al.scatter_reduce(al.ones(1), 0, al.asarray([0, 0, 0]), x, "prod"))

    for product in al.prod, scattered, lambda x: al.cumulative_prod(x)[-1]:
        for a, b, c in (2.0, 0.0, 3.0), (0.0, 0.0, 3.0), (0.0, 0.0, 0.0):
            x = al.asarray([a, b, c])
            assert al.grad(product)(x).tolist() == [b * c, a * c, a * b]
            assert hessian(product, x) == [[0, c, b], [c, 0, a], [b, a, 0]]
    assert al.grad(al.prod)(al.asarray([INF, 2.0])).tolist() == [2, INF]
    assert al.grad(al.prod)(al.full(2, 2.0**-100)).tolist() == [2.0**-100] * 2


def test_sums_of_logarithms_of_zero():
    def total(x):
        return al.logaddexp(al.logaddexp(x[0], x[1]), x[2])

    x = al.asarray([-INF, -INF, 2.0])
    assert al.grad(total)(x).tolist() == [0, 0, 1]
    assert hessian(total, x) == [[0] * 3] * 3
    assert hessian(lambda x: al.logaddexp(x[0], x[1]), al.ones(2))[0] == [0.25, -0.25]
    assert al.grad(lambda x: al.hypot(x[0], x[1]))(al.zeros(2)).tolist() == [0, 0]


def test_second_derivatives_of_attention_with_a_masked_row():
    q, k, v = (sample((3, 4), "float64", -1, 1, seed) for seed in range(3))
    allowed = np.array([[True, False, True], [False] * 3, [True] * 3])

    def second(mask):
        first = al.grad(lambda q: al.sum(nn.scaled_dot_product_attention(q, k, v, mask) ** 2))
        return al.grad(lambda q: al.sum(first(q) ** 2))(q).numpy()

    assert np.isfinite(second(allowed)).all()
    np.testing.assert_allclose(second(np.where(allowed, 0, -INF)), second(allowed), atol=1e-12)


@pytest.mark.parametrize("causal", [False, True])
def test_long_float64_attention_goes_in_blocks(causal):
    q, k, v = (sample((2, 1100, 2), "float64", -1, 1, seed) for seed in range(3))
    mask = None if causal else sample((1100, 1100), "float64")

    def loss(q, k, v):
        return al.sum(nn.scaled_dot_product_attention(q, k, v, mask, is_causal=causal) ** 2)

    given = [torch.tensor(x, requires_grad=True) for x in (q, k, v)]
    bias = None if causal else torch.tensor(mask)
    y = torch.nn.functional.scaled_dot_product_attention(*given, bias, is_causal=causal)
    wanted = torch.autograd.grad((y**2).sum(), given)
    for found, expected in zip(al.grad(loss, (0, 1, 2))(q, k, v), wanted, strict=True):
        np.testing.assert_allclose(found, expected.numpy(), atol=1e-10)

    spec = al.Spec((8000, 4), al.float64)
    executable = al.jit(lambda x: nn.scaled_dot_product_attention(x, x, x)).compile(spec)
    assert executable._compiled.explain([spec.shape])[1] < 100e6


def test_values_that_the_loss_ignores_have_no_gradient():
    def step(s):
        return 2 * s[0], al.sqrt(al.sum(s[0] ** 2))

    def looped(x):
        return al.sum(al.for_loop(0, 3, lambda i, s: step(s), (x, 0.0))[0])

    def scanned(x):
        return al.sum(al.scan(lambda s, _: (step(s), step(s)[1]), (x, 0.0), al.zeros(3))[0][0])

    def branched(x):
        norm = step((x,))[1]
        return al.sum(al.cond(x[0] == 0, lambda: (8 * x, norm), lambda: (x, norm))[0])

    for loss in looped, scanned, branched:
        assert al.grad(loss)(al.zeros(2)).tolist() == [8, 8]


def test_lookups_add_up():
    rows = np.array([3, -1, 3, 0])

    def function(x):
        picked = x[2] * x[-1] + x[2] + x[5:7][0] * x[6:4:-1][1] + al.sum(x[rows], axis=0)
        along = al.take_along_axis(x, np.array([[1, 1], [1, 30]]), axis=0)
        viewed = x[rows, rows % 2] * x.T[:, 7][0] + al.reshape(x, (-1,))[9]
        return picked, along * al.take_along_axis(x, np.array([[4, 1]]), axis=0), viewed

    check_gradient(function, sample((32, 2), low=-1, high=1), order=2)
    check_gradient(lambda x: (*function(x), al.sin(x)), sample((32, 2), low=-1, high=1))


def test_loops_that_look_rows_up():
    def function(xs, table):
        def derived(i):
            return (2 * xs).T[:, i] * al.sin(table[1:])[i % 2]

        def body(i, total):
            return al.tanh(total + xs[i] * table[i * i % 3] + xs[i, i % 2] + xs[0] + derived(i))

        return al.for_loop(0, 5, body, al.zeros(2, dtype=xs.dtype))

    check_gradient(
        function, sample((5, 2), low=-1, high=1), sample((3, 2), low=-1, high=1), order=2
    )


def test_an_unrolled_loop_scatters_once():
    gradient = al.grad(lambda xs: sum(al.sum(al.sin(xs[i])) for i in range(64)))
    xs = sample((64, 1000))
    executable = al.jit(gradient).compile(xs)
    np.testing.assert_allclose(executable(xs)[0], np.cos(xs), atol=1e-6)
    assert executable.explain().count("[64, 1000]") < 10
