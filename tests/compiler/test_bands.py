"""Large images go through neighbouring layers a few rows at a time."""

import numpy as np
import pytest

import alnico as al
from compiling import assert_matches, compile_function, normal


def block(size, stride, dilation, pads):
    """An inverted residual, after a layer that puts the channels innermost."""
    first, widen, narrow = normal(8, 3, 1, 1), normal(36, 8, 1, 1), normal(8, 36, 1, 1) / 6
    filters, scale = normal(36, 1, size, size), normal(36, 1, 1)
    window = {"strides": [stride] * 2, "dilations": [dilation, 1], "pads": pads, "groups": 36}

    def layers(xp, x):
        x = xp.conv(x, first)
        y = xp.maximum(xp.conv(x, widen) + scale, 0) * scale + 1
        y = xp.maximum(xp.conv(y, filters, **window), -1) * x[:, :1, :1, :1]
        y = xp.conv(y, narrow)
        return y + x if y.shape == x.shape else y

    return layers


@pytest.mark.parametrize(
    "window",
    [
        (3, 1, 1, [1, 1, 1, 1]),
        (3, 2, 1, [0, 0, 1, 1]),
        (5, 1, 2, [4, 2, 4, 2]),
        (7, 1, 1, [0, 3, 6, 0]),
        (2, 3, 1, [1, 0, 0, 1]),
        (1, 1, 1, [0, 0, 0, 0]),
    ],
)
@pytest.mark.parametrize("shape", [(1, 3, 83, 90), (3, 3, 5, 600)])
def test_bands_give_the_whole_result(window, shape):
    x, layers = normal(*shape), block(*window)
    results = []
    for threads in 1, 3, 16:
        executable = compile_function(layers, x, threads=threads)
        results.append(executable(x)[0].numpy())
    assert_matches(executable, layers, x)
    assert all(np.array_equal(results[0], other) for other in results)
    steps = [step.name for step in executable.profile(x, repeats=1).steps]
    assert any("direct" in name and "depthwise" in name for name in steps)


def test_an_image_with_another_reader_is_stored():
    x, widen, filters = normal(1, 3, 80, 80), normal(32, 3, 1, 1), normal(32, 1, 3, 3)

    def layers(xp, x):
        y = xp.conv(x, widen)
        return xp.conv(y, filters, pads=[1] * 4, groups=32) + y

    assert_matches(compile_function(layers, x, threads=1), layers, x)


def test_variables_are_read_whole_before_they_change():
    x, widen, filters = normal(1, 32, 80, 80), normal(32, 32, 1, 1) / 6, normal(32, 1, 3, 3)
    state = al.Variable(x)

    def advanced(x):
        return al.nn.conv2d(al.nn.conv2d(x, widen), filters, padding=1, groups=32) * 0.5 + x

    al.jit(lambda: state.assign(advanced(state)), threads=1)()
    np.testing.assert_allclose(state.numpy(), advanced(x), atol=1e-4)
