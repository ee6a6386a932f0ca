"""Seeded random layers, with sizes that leave tiles and vectors partly filled."""

import math
import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import alnico as al
from alnico import _core
from compiling import assert_matches, check, compile_function, count, normal

ACTIVATIONS = [
    lambda xp, y: y,
    lambda xp, y: xp.relu(y),
    lambda xp, y: xp.gelu(y),
    lambda xp, y: xp.silu(y),
    lambda xp, y: xp.hardswish(y),
    lambda xp, y: y * xp.sigmoid(y),
    lambda xp, y: xp.minimum(xp.maximum(y, 0), 6),
]


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def __call__(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def window(self, kernel):
        """The attributes of a window, and spatial sizes that it fits."""
        strides, dilations = (
            [self(*pool) for _ in kernel] for pool in ((1, 1, 2, 3), (1, 1, 1, 2))
        )
        pads = [self(0, size // 2, size - 1) for size in kernel * 2]
        extras = (0, 1, 4, 9, 22) if len(kernel) < 3 else (0, 1, 4)
        sizes = [(k - 1) * d + 1 + self(*extras) for k, d in zip(kernel, dilations, strict=True)]
        return {"strides": strides, "dilations": dilations, "pads": pads}, sizes


def seeds(number):
    return pytest.mark.parametrize("seed", range(number))


def check_convolution(draw, x, weight, **window):
    weight /= math.sqrt(weight[0].size)
    bias, activation = draw.normal(len(weight), *[1] * (x.ndim - 2)), draw(*ACTIVATIONS)
    residual, is_constant = draw(False, True), draw(True, True, True, False)

    def layer(xp, x, given):
        y = xp.conv(x, weight if is_constant else given, **window) + bias
        return activation(xp, y + xp.conv(x, weight[::-1], **window) if residual else y)

    check(layer, x, weight, tolerance=1e-4)


@seeds(60)
def test_convolution(seed):
    draw = Draw(seed)
    kernel = [draw(1, 2, 3, 3, 5) for _ in range(draw(1, 2, 2, 2, 2, 3))]
    window, sizes = draw.window(kernel)
    groups, inputs, outputs = draw(1, 1, 1, 2, 3), draw(1, 3, 8, 17, 40), draw(1, 7, 16, 33, 70)
    x = draw.normal(draw(0, 1, 1, 1, 2, 3), groups * inputs, *sizes)
    check_convolution(
        draw, x, draw.normal(groups * outputs, inputs, *kernel), groups=groups, **window
    )


@seeds(12)
def test_convolution_in_narrow_groups(seed):
    draw = Draw(seed)
    kernel, width, groups = [draw(1, 3)] * draw(1, 2, 2), draw(2, 4, 8), draw(2, 5, 32)
    window, sizes = draw.window(kernel)
    x, weight = draw.normal(2, groups * width, *sizes), draw.normal(groups * width, width, *kernel)
    check_convolution(draw, x, weight, groups=groups, **window)


SAME = {"strides": [1, 1], "dilations": [1, 1], "pads": [1] * 4}


@seeds(12)
def test_parts_are_written_into_their_concatenation(seed):
    draw = Draw(seed)
    channels, activation = draw(1, 5, 32), draw(*ACTIVATIONS)
    x = draw.normal(draw(1, 2), channels, draw(1, 9), draw(1, 12))
    full, own = draw.normal(draw(1, 19), channels, 3, 3) / 9, draw.normal(channels, 1, 3, 3)

    def network(xp, x):
        parts = [
            activation(xp, xp.conv(x, full, **SAME)),
            activation(xp, xp.conv(x, own, groups=channels, **SAME)),
            xp.max_pool(x, kernel=[3, 3], **SAME),
        ]
        inner = xp.concat(parts, axis=1)
        last = xp.avg_pool(inner * 2, kernel=[3, 3], count_include_pad=False, **SAME)
        return xp.concat([inner, last], axis=1)

    assert count(check(network, x, tolerance=1e-4), "concat") == 0


def test_concatenation_copies_the_parts_that_cannot_be_in_place():
    first, second = normal(6, 6, 3, 3), normal(6, 12, 3, 3)

    def network(xp, x):
        shared, residual = xp.conv(x, first, **SAME), xp.conv(x, -first, **SAME) + x
        pair = xp.concat([xp.max_pool(x, kernel=[3, 3], **SAME), shared], axis=1)
        grown = xp.conv(pair, second, **SAME)
        whole = xp.concat([x, pair, grown, residual, pair], axis=1)
        return whole, shared, pair, xp.concat([x, pair, grown, residual, pair, x], axis=1)

    check(network, normal(2, 6, 5, 4))


@seeds(12)
def test_softmax_along_any_axis(seed):
    draw = Draw(seed)
    x = draw.normal(draw(1, 3), draw(1, 2, 21, 300), draw(1, 3, 17), draw(2, 70)) * 9
    x.flat[::1001], x.flat[7::3001] = -np.inf, draw(0, np.nan)
    axes, axis = tuple(draw.rng.permutation(4).tolist()), draw(0, 1, 1, 2)
    steps = check(lambda xp, x: xp.softmax(xp.permute_dims(x, axes), axis=axis), x)
    assert count(steps, "softmax") == 1


def rounded(x):
    return np.float32(x).astype(ml_dtypes.bfloat16).astype(float)


@seeds(16)
def test_fast_precision_rounds_only_the_operands(seed, monkeypatch):
    monkeypatch.setenv("ALNICO_BFLOAT16", "always")
    draw = Draw(seed)
    if seed % 2:
        x = draw.normal(2, draw(1, 7, 50), draw(1, 2, 33, 1100))
        weight, window = draw.normal(x.shape[-1], draw(1, 20, 70)), None
    else:
        kernel, groups = [draw(1, 2, 5)] * draw(1, 2), draw(1, 1, 3)
        channels = draw(3, 4, 17, 40) if groups == 1 else 6
        window, sizes = draw.window(kernel)
        window["groups"] = groups
        x = draw.normal(2, groups * channels, *sizes)
        weight = draw.normal(groups * draw(7, 33), channels, *kernel)

    def layer(xp, x, weight=weight):
        return xp.gelu((xp.conv(x, weight, **window) if window else x @ weight) + 0.3)

    fast = compile_function(layer, x, unknown=[len(x)] * (x.shape.count(2) == 1), precision="fast")
    assert "bfloat16]" in fast.explain(x.shape)
    assert_matches(fast, lambda xp, x: layer(xp, rounded(x), rounded(weight)), x)
    assert_matches(compile_function(layer, x), layer, x)


@seeds(20)
def test_depthwise_convolution(seed):
    draw = Draw(seed)
    kernel, channels = [draw(3, 3, 5, 7)] * 2, draw(2, 7, 16, 35, 96)
    window, sizes = draw.window(kernel)
    x, weight = draw.normal(2, channels, *sizes), draw.normal(channels * draw(1, 1, 2), 1, *kernel)
    check_convolution(draw, x, weight, groups=channels, **window)


@seeds(20)
def test_wide_convolution(seed):
    """The shapes of real networks, for which the compiler has special methods."""
    draw = Draw(seed)
    size, channels = draw(1, 3, 3), draw(32, 64, 72, 130)
    x = draw.normal(draw(1, 2), channels, draw(3, 7, 14, 29), draw(3, 8, 15, 30))
    weight = draw.normal(draw(32, 64, 100, 136), channels, size, size)
    check_convolution(draw, x, weight, pads=[draw(0, size // 2)] * 4, strides=[draw(1, 1, 2)] * 2)


@seeds(40)
def test_pooling(seed):
    draw = Draw(seed)
    kernel = [draw(1, 2, 3, 4) for _ in range(draw(1, 2, 2, 2, 3))]
    window, sizes = draw.window(kernel)
    x = draw.normal(draw(0, 1, 2, 2), draw(1, 5, 16, 37), *sizes) - 2
    x.flat[::211] = np.nan
    window["kernel"], include = kernel, draw(False, True)
    check(lambda xp, x: xp.max_pool(x, **window), x)
    check(lambda xp, x: xp.avg_pool(x, count_include_pad=include, **window), x)


@pytest.mark.parametrize("level", [0, 1])
def test_pooling_window_far_larger_than_its_input(level):
    """EfficientNet is exported like this. The cells outside the input must cost nothing."""
    x, window = normal(2, 5, 7, 7), {"kernel": 10**6, "ceil_mode": True}
    pools = compile_function(
        lambda xp, x: (xp.avg_pool(x, **window), xp.max_pool(x, **window)),
        x,
        optimization_level=level,
    )
    axes = {"axis": (2, 3), "keepdims": True}
    assert_matches(pools, lambda xp, x: (x.mean(**axes), x.max(**axes)), x)


def test_channel_shuffle_between_convolutions():
    def network(xp, x):
        groups = xp.reshape(xp.conv(x, normal(12, 5, 1, 1)), (2, 3, 4, 6, 7))
        shuffled = xp.reshape(xp.permute_dims(groups, (0, 2, 1, 3, 4)), (2, 12, 6, 7))
        return xp.conv(shuffled, normal(8, 12, 3, 3))

    check(network, normal(2, 5, 6, 7))


@seeds(60)
def test_matmul(seed):
    draw = Draw(seed)
    m, k, n = (draw(0, 1, 1, 2, 7, 16, 31, 65, 130, 400) for _ in range(3))
    left, right = draw(((), ()), ((3,), ()), ((), (2,)), ((2, 1), (3,)), ((2, 3), (2, 3)))
    a, b = draw.normal(*left, m, k), draw.normal(*right, k, n) / np.float32(math.sqrt(k + 1))
    bias, activation = draw.normal(*draw((n,), (n,), (m, 1), (m, n), ())), draw(*ACTIVATIONS)
    check(lambda xp, a, b: activation(xp, a @ b + bias), a, b, unknown=[m])
    check(lambda xp, a: activation(xp, a @ b + bias), a, unknown=[m] if m != k else [])
    check(lambda xp, a, b: a.mT @ b.mT, a.mT.copy(), b.mT.copy())


@pytest.mark.parametrize("dtype", ["f2", "f8", "i4", "i8"])
def test_products_of_other_types(dtype):
    x, weight = ((normal(*shape) * 3).astype(dtype) for shape in ((2, 5, 9, 9), (4, 5, 3, 3)))
    tolerance = {"f2": 2e-3, "f8": 1e-14}.get(dtype, 0)
    check(lambda xp, x: (x @ x, xp.conv(x, weight)), x, tolerance=tolerance)


def test_nan_stays_in_its_rows():
    x = normal(37, 50)
    x[5, 7] = x[36, 49] = np.nan
    check(lambda xp, x: xp.relu(x @ normal(50, 70) + normal(70)), x)
    check(lambda xp, x: (xp.softmax(x), xp.layer_norm(x, normal(50), normal(50))), x)


@seeds(40)
def test_attention(seed):
    draw = Draw(seed)
    queries, keys = draw(0, 1, 5, 33, 130), draw(0, 1, 7, 64, 129, 600)
    depth, width, heads, causal = (
        draw(1, 8, 32, 70),
        draw(1, 9, 32, 80),
        draw(1, 3),
        draw(False, True),
    )
    inputs = [draw.normal(2, 3, queries, depth)]
    inputs += [draw.normal(2, heads, keys, size) for size in (depth, width)]
    noise = draw.normal(*draw((2, 1, 1, keys), (queries, keys), (2, 3, queries, 1)))
    inputs += draw([], [noise > 0], [noise], [np.where(noise > 0, noise, -np.inf)])
    check(lambda xp, *inputs: xp.attention(*inputs, causal=causal), *inputs)


@seeds(20)
def test_normalisation(seed):
    draw = Draw(seed)
    width = draw(2, 7, 16, 33, 384, 5000)
    x, gain, shift = (
        draw.normal(draw(0, 1, 3), 5, width) * 8,
        draw.normal(width),
        draw.normal(width),
    )
    axis = draw(0, 1, 2)
    check(lambda xp, x, y: xp.layer_norm(x + y, gain, shift), x, x[::-1] + 30, tolerance=1e-4)
    check(lambda xp, x: xp.softmax(x * 4, axis=axis), x)


STEPS = [
    lambda xp, a, b: a + b,
    lambda xp, a, b: a - b * 0.5,
    lambda xp, a, b: a * xp.tanh(b),
    lambda xp, a, b: a / (abs(b) + 1),
    lambda xp, a, b: xp.maximum(a, b),
    lambda xp, a, b: xp.where(xp.isnan(a), b, -a),
    lambda xp, a, b: xp.sigmoid(a),
    lambda xp, a, b: xp.exp(-a * a),
    lambda xp, a, b: xp.erf(a) + xp.sqrt(b * b + 1),
    lambda xp, a, b: xp.log(a * a + 2),
    lambda xp, a, b: xp.permute_dims(xp.permute_dims(a, (2, 0, 1)) * 2, (1, 2, 0)),
    lambda xp, a, b: b + xp.mean(a, axis=-1, keepdims=True),
    lambda xp, a, b: b - xp.sum(a, axis=0, keepdims=True),
    lambda xp, a, b: xp.max(a, axis=1, keepdims=True),
    lambda xp, a, b: xp.reshape(xp.reshape(a, (math.prod(a.shape),)) + 1, a.shape),
]


@seeds(80)
def test_fused_graph(seed):
    """Values are broadcast, used several times, and returned from the middle of a chain."""
    draw = Draw(seed)
    shape = draw(0, 1, 2, 3, 3), draw(1, 4, 19), draw(1, 5, 64, 1031)
    inputs = [draw.normal(*shape), *(draw.normal(*(draw(1, n) for n in shape)) for _ in range(2))]
    inputs[0].flat[:1] = draw(np.nan, 1, 1)
    program = [(draw(*STEPS), draw(-1, -1, -2, 0), draw(*range(3 + i))) for i in range(12)]
    outputs = -1, draw(*range(15)), draw(*range(15))

    def graph(xp, *inputs):
        values = list(inputs)
        for step, a, b in program:
            values.append(step(xp, values[a], values[b]))
        return tuple(values[i] for i in outputs)

    check(graph, *inputs, unknown=draw([], shape), tolerance=1e-4)


def test_results_do_not_depend_on_the_thread_count():
    def network(xp, x):
        y = xp.relu(xp.conv(x, normal(64, 64, 3, 3) / 24, pads=[1] * 4))
        y = xp.conv(xp.conv(y, normal(64, 1, 3, 3), groups=64), normal(96, 64, 1, 1) / 8)
        rows = xp.reshape(y, (2, 96, -1)).mT
        rows = xp.layer_norm(xp.gelu(rows @ normal(96, 80)), normal(80), normal(80))
        z = xp.attention(rows, rows, rows)
        sums = (xp.sum(z, axis=axis) for axis in (None, 0, 1, 2))
        return z, xp.softmax(z, axis=1), rows.mT @ z, *sums

    x, before = normal(2, 64, 23, 29), al.get_num_threads()
    results = []
    try:
        for threads in 1, 2, 3, 7:
            al.set_num_threads(threads)
            results.append([y.numpy().tobytes() for y in compile_function(network, x)(x)])
    finally:
        al.set_num_threads(before)
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize(
    "name", [name for name in _core.cpu_instruction_sets() if name != al.cpu_instruction_set()]
)
def test_other_instruction_set(name):
    script = f"""if True:
        import alnico, pytest
        assert alnico.cpu_instruction_set() == {name!r}
        raise SystemExit(pytest.main([{__file__!r}, "-qx", "-k", "not other_instruction_set"]))"""
    environment = os.environ | {"ALNICO_ISA": name}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
