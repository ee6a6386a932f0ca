"""What the compiler rewrites, and what it must leave alone."""

import math
import re

import numpy as np
import pytest

import alnico as al
from compiling import check, compile_function, count, normal

X, GAIN, SHIFT = normal(3, 5, 24), normal(24), normal(24, seed=1)
IMAGE, FILTERS = normal(2, 6, 9, 9), normal(6, 6, 3, 3)
STATISTICS = normal(6), normal(6, seed=1) ** 2 + 0.1, normal(6, seed=2), normal(6, seed=3)
ROOT_2, TANH_SCALE = math.sqrt(2), math.sqrt(2 / math.pi)


def test_constants_are_folded():
    graph = al.Graph()
    x = graph.placeholder(("n", 24))
    y = x + al.exp(graph.constant(GAIN)) @ al.tanh(graph.constant(normal(24, 24)))
    folded, plain = (graph.compile([x], [y], optimization_level=level) for level in (1, 0))
    assert "1 step," in folded.explain((5, 24))
    assert "tanh" in plain.explain((5, 24))
    for executable in folded, plain:
        expected = X[0] + np.exp(GAIN) @ np.tanh(normal(24, 24))
        np.testing.assert_allclose(executable(X[0])[0].numpy(), expected, atol=1e-4)


def test_a_huge_constant_is_not_folded():
    graph = al.Graph()
    column = graph.constant(np.ones((200_000, 1), np.float32))
    assert graph.compile([], [column * column.mT]).outputs[0].shape == (200_000, 200_000)


def test_dead_code_is_removed():
    assert count(check(lambda xp, x: (xp.exp(x), xp.tanh(x))[1], X), "exp") == 0


def test_common_subexpressions_are_shared():
    assert count(check(lambda xp, x: x @ x.mT + xp.tanh(x @ x.mT), X), "matmul") == 1


def test_calls_that_differ_are_not_shared():
    check(lambda xp, x: (xp.sum(x, axis=0), xp.sum(x, axis=1), x - GAIN, GAIN - x), X)
    zeros = compile_function(lambda xp, x: (1 / (x * 0.0), 1 / (x * -0.0)), X)(abs(X))
    assert [np.unique(result.numpy()).tolist() for result in zeros] == [[np.inf], [-np.inf]]


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: x * 0,
        lambda xp, x: x - x,
        lambda xp, x: x / x,
        lambda xp, x: 1 / (x + 0),
        lambda xp, x: 1 / (x * 1),
        lambda xp, x: xp.exp(xp.log(x)),
        lambda xp, x: xp.relu(x) + x**2,
        lambda xp, x: x**0.5 * xp.isnan(x),
        lambda xp, x: x * np.ones((1, 1), np.float32),
    ],
)
def test_rewrites_keep_edge_values(function):
    check(function, np.float32([np.nan, np.inf, -0.0, 0.0, -2.0, 3.0]))


def test_views_are_merged_in_order():
    def function(xp, x):
        y = xp.permute_dims(xp.permute_dims(x, (1, 2, 0)), (0, 2, 1))
        return y, xp.reshape(xp.reshape(y, (-1,)), (x.shape[1], -1))

    check(function, X, unknown=[3, 5])


def test_the_arena_is_reused():
    def chain(xp, x):
        for _ in range(20):
            x = xp.tanh(x @ normal(64, 64))
        return x

    text = compile_function(chain, x := normal(256, 64)).explain()
    assert 0 < int(re.search(r"arena of ([\d,]+)", text)[1].replace(",", "")) <= 3 * x.nbytes


def test_an_elementwise_chain_is_one_step():
    assert len(check(lambda xp, x: xp.sigmoid(x * 1.5 + x) * x - GAIN, X)) == 1


def test_batch_norm_activation_and_residual_join_the_convolution():
    def block(xp, x):
        y = xp.relu(xp.conv(x, FILTERS))
        z = xp.conv(y, FILTERS, pads=(1, 1, 1, 1)) + GAIN[:6, None, None]
        return xp.relu(xp.batch_norm(z, *STATISTICS) + y)

    steps = check(block, IMAGE, unknown=[2, 9])
    assert count(steps, "multiply") == count(steps, "batch_norm") == 0
    assert count([step for step in steps if not count([step], "conv")], "add") == 0


@pytest.mark.parametrize(
    "after",
    [
        lambda xp, y: (y, xp.batch_norm(y, *STATISTICS)),
        lambda xp, y: xp.batch_norm(xp.relu(y), *STATISTICS),
        lambda xp, y: y * normal(7),
        lambda xp, y: y * normal(1, 1, 6, 1, 1),
        lambda xp, y: normal(6, 1, 1) - y,
        lambda xp, y: (y - 2) / normal(6, 1, 1) * 3,
        lambda xp, y: 2 / (y * y + 1),
    ],
)
def test_only_per_channel_scales_and_shifts_are_folded(after):
    check(lambda xp, x: after(xp, xp.conv(x, FILTERS)), IMAGE)


@pytest.mark.parametrize(
    ("dtype", "size", "is_folded"),
    [("float16", 1, True), ("float16", 1e4, False), ("bfloat16", 1, False)],
)
def test_a_half_batch_norm_is_folded_unless_the_weights_would_suffer(dtype, size, is_folded):
    """Large weights meet small inputs, so that only their product with the scale overflows."""
    x, filters, mean, variance = (
        al.asarray(y, dtype=dtype)
        for y in (IMAGE / size / 8, FILTERS * size, STATISTICS[0], np.full(6, 1 / 400))
    )
    exe = al.jit(lambda x: al.nn.batch_norm(al.nn.conv2d(x, filters), mean, variance)).compile(x)
    assert ("multiply" not in exe.explain()) == is_folded

    exact = [al.astype(y, al.float64).numpy() for y in (x, filters, mean, variance)]
    windows = np.lib.stride_tricks.sliding_window_view(exact[0], (3, 3), (2, 3))
    sums = np.einsum("ncyxij,kcij->nyxk", windows, exact[1])
    wanted = np.moveaxis((sums - exact[2]) / np.sqrt(exact[3] + 1e-5), -1, 1)
    bound = al.finfo(dtype).eps * abs(wanted).max()
    np.testing.assert_allclose(exe(x)[0].tolist(), wanted, rtol=0, atol=bound)


def test_convolutions_that_share_weights_are_scaled_apart():
    check(lambda xp, x: (xp.conv(x, FILTERS) * 2, xp.conv(-x, FILTERS) * 3), IMAGE)


def standardize(xp, x, axis=-1, divide=lambda xp, c, v: c / xp.sqrt(v), power=2):
    centered = x - xp.mean(x, axis=axis, keepdims=True)
    return divide(xp, centered, xp.mean(centered**power, axis=axis, keepdims=True) + 1e-3)


def softmax(xp, x, peak_axis=-1, axis=-1):
    weights = xp.exp(x - xp.max(x, axis=peak_axis, keepdims=True))
    return weights / xp.sum(weights, axis=axis, keepdims=True)


def tanh_gelu(xp, x, inner):
    return 0.5 * x * (1 + xp.tanh(inner))


SPELLINGS = [
    ("layer_norm", lambda xp, x: standardize(xp, x)),
    ("layer_norm", lambda xp, x: standardize(xp, x) * GAIN + SHIFT),
    ("layer_norm", lambda xp, x: SHIFT + GAIN * standardize(xp, x)),
    ("layer_norm", lambda xp, x: standardize(xp, x) * normal(3, 1, 1) + SHIFT),
    ("layer_norm", lambda xp, x: standardize(xp, x, (1, 2))),
    ("layer_norm", lambda xp, x: standardize(xp, x, divide=lambda xp, c, v: c * v**-0.5)),
    ("layer_norm", lambda xp, x: standardize(xp, x, divide=lambda xp, c, v: 1 / xp.sqrt(v) * c)),
    ("gelu", lambda xp, x: x * (xp.erf(x / ROOT_2) + 1) * 0.5),
    ("gelu", lambda xp, x: 0.5 * x * (1 + xp.erf(x * 0.70710677))),
    ("gelu", lambda xp, x: x * ((xp.erf(x / ROOT_2) + 1) / 2)),
    ("gelu", lambda xp, x: tanh_gelu(xp, x, TANH_SCALE * (x + 0.044715 * x**3))),
    ("gelu", lambda xp, x: tanh_gelu(xp, x, x * TANH_SCALE * (1 + 0.044715 * x * x))),
    ("softmax", softmax),
]
NEAR_MISSES = [
    ("layer_norm", lambda xp, x: standardize(xp, x, 1)),
    ("layer_norm", lambda xp, x: standardize(xp, x, power=4)),
    ("layer_norm", lambda xp, x: standardize(xp, x, divide=lambda xp, c, v: c / v)),
    ("layer_norm", lambda xp, x: standardize(xp, x, divide=lambda xp, c, v: x / xp.sqrt(v))),
    ("gelu", lambda xp, x: x * (xp.erf(x / 1.41) + 1) * 0.5),
    ("gelu", lambda xp, x: x * (xp.erf(x / ROOT_2) + 1) * 0.6),
    ("gelu", lambda xp, x: x * (xp.erf(-x / ROOT_2) + 1) * 0.5),
    ("gelu", lambda xp, x: GAIN * (xp.erf(x / ROOT_2) + 1) * 0.5),
    ("gelu", lambda xp, x: tanh_gelu(xp, x, TANH_SCALE * (x + 0.05 * x**3))),
    ("gelu", lambda xp, x: tanh_gelu(xp, x, TANH_SCALE * (x + 0.044715 * x**2))),
    ("softmax", lambda xp, x: softmax(xp, x, 1, 2)),
]


@pytest.mark.parametrize(("operation", "function"), SPELLINGS)
def test_spellings_are_recognised(operation, function):
    assert count(check(function, X, unknown=[3, 5]), operation) == 1


@pytest.mark.parametrize(("operation", "function"), NEAR_MISSES)
def test_near_misses_are_left_alone(operation, function):
    assert count(check(function, X, unknown=[3, 5]), operation) == 0


def test_softmax_along_an_inner_axis():
    check(lambda xp, x: softmax(xp, x, 1, 1), X)


def without_nan(xp, weights):
    return xp.where(xp.isnan(weights), 0, weights)


@pytest.mark.parametrize(
    ("fused", "weights"),
    [
        (True, lambda xp, q, k, keep: xp.softmax(q @ k.mT)),
        (True, lambda xp, q, k, keep: softmax(xp, q @ k.mT / 4)),
        (True, lambda xp, q, k, keep: xp.softmax((q * 0.5) @ (k.mT * -0.25))),
        (True, lambda xp, q, k, keep: xp.softmax(q @ k.mT / 4 + xp.where(keep, 0, -10.0))),
        (True, lambda xp, q, k, keep: xp.softmax(xp.where(keep, 0, -math.inf) + q @ k.mT)),
        (True, lambda xp, q, k, keep: xp.softmax(xp.where(keep, q @ k.mT, -3e38))),
        (True, lambda xp, q, k, keep: xp.softmax(xp.where(~keep, -1.0, q @ k.mT))),
        (True, lambda xp, q, k, keep: xp.softmax(q @ k.mT + normal(4, 1, 1, 7, 11))),
        (True, lambda xp, q, k, m: without_nan(xp, xp.softmax(xp.where(m, q @ k.mT, -math.inf)))),
        (True, lambda xp, q, k, keep: xp.softmax(q @ k.mT + normal(3, 7, 11) + keep * 5.0)),
        (True, lambda xp, q, k, keep: xp.softmax(xp.where(keep, q @ k.mT + normal(3, 7, 11), -9))),
        (False, lambda xp, q, k, keep: xp.softmax(q @ k.mT, axis=-2)),
        (False, lambda xp, q, k, keep: xp.softmax(xp.tanh(q @ k.mT))),
        (False, lambda xp, q, k, keep: xp.softmax(q @ k.mT * normal(7, 11))),
        (False, lambda xp, q, k, keep: xp.softmax(q @ k.mT) * keep),
    ],
)
def test_attention_is_recognised(fused, weights):
    keep = normal(2, 1, 7, 11) > 0
    keep[0, 0, 3] = False
    inputs = normal(2, 3, 7, 16), normal(2, 3, 11, 16), normal(2, 3, 11, 5), keep
    steps = check(lambda xp, q, k, v, m: weights(xp, q, k, m) @ v, *inputs, unknown=[2, 7, 11])
    assert count(steps, "attention") == fused


@pytest.mark.parametrize("unknown", [(), (2, 7)])
@pytest.mark.parametrize(
    ("fused", "weights"),
    [
        # As in DeBERTa, and in BART.
        (True, lambda xp, s, m, b, apart: xp.softmax(xp.where(m, -3e38, apart(s + b)))),
        (True, lambda xp, s, m, b, apart: xp.softmax(xp.reshape(apart(s) + m * -9.0, s.shape))),
        (True, lambda xp, s, m, b, apart: xp.softmax(apart(s))),
        (True, lambda xp, s, m, b, apart: xp.softmax(xp.where(m, -3e38, apart(s + b[0])))),
        (False, lambda xp, s, m, b, apart: xp.softmax(xp.reshape(s, (s.shape[0], 1, -1)))),
    ],
)
def test_attention_with_the_heads_folded_into_the_batch(fused, weights, unknown):
    def function(xp, x, bias, hidden):
        batch, heads, length, width = x.shape
        folded = xp.reshape(x, (batch * heads, length, width))
        scores = folded @ (folded.mT / 4)

        def apart(y):
            return xp.reshape(y, (batch, heads, length, length))

        found = weights(xp, scores, hidden, xp.reshape(bias, scores.shape), apart)
        return xp.reshape(found, scores.shape) @ folded

    inputs = normal(2, 3, 7, 16), normal(2, 3, 7, 7), normal(2, 1, 7, 7) > 0.5
    assert count(check(function, *inputs, unknown=unknown), "attention") == fused


@pytest.mark.parametrize(("fused", "regrouped"), [(True, (2, 4, 3)), (False, (2, 3, 4))])
def test_attention_over_shifted_windows(fused, regrouped):
    """As in Swin, a bias for each head comes before the windows get an axis for their mask."""

    def function(xp, x, bias, mask):
        scores = x @ x.mT + bias
        masked = xp.reshape(scores, (*regrouped, 7, 7)) + mask
        return xp.softmax(xp.reshape(masked, scores.shape)) @ x

    inputs = normal(8, 3, 7, 16), normal(1, 3, 7, 7), normal(regrouped[1], 1, 7, 7)
    assert count(check(function, *inputs), "attention") == fused


def test_attention_weights_that_are_also_an_output():
    check(lambda xp, x: (weights := xp.softmax(x @ x.mT / 8), weights @ x), X)


@pytest.mark.parametrize(("precision", "error"), [("float16", 0.01), ("bfloat16", 0.08)])
def test_half_precision_narrows_products_and_keeps_the_signature(precision, error):
    rng = np.random.default_rng(0)
    x, w = (
        rng.standard_normal((2, 5, 16), np.float32),
        rng.standard_normal((16, 16), np.float32) / 4,
    )
    hidden = np.float32([0, 0, 0, 1, 1]) * np.finfo(np.float32).min

    def function(x, hidden):
        y = al.nn.layer_norm(al.nn.gelu(x @ w + 1) + x, 16)
        y = al.nn.scaled_dot_product_attention(y, y, y, hidden)
        return y, al.sum(al.square(y * 1000))  # This would overflow in float16.

    exact, narrow = (al.jit(function).compile(x, hidden, precision=p) for p in ("exact", precision))
    assert narrow.outputs == exact.outputs
    for found, wanted in zip(narrow(x, hidden), exact(x, hidden), strict=True):
        np.testing.assert_allclose(found.numpy(), wanted.numpy(), rtol=error, atol=error)
        assert (found.numpy() != wanted.numpy()).any()
