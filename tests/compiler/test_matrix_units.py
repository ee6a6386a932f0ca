"""Products, convolutions and attention on emulated AMX.

The choice is made once in a process, so the checks run in one of their own.
"""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np

import alnico as al
from compiling import NUMPY, assert_matches, compile_function, normal


def rounded(x):
    return np.float32(x).astype(ml_dtypes.bfloat16).astype(float)


def check_products():
    for rows, depth, columns in (70, 33, 50), (300, 1100, 20), (9, 64, 600):
        x, weight = normal(rows, depth), normal(depth, columns)
        bias = normal(columns)

        def layer(xp, x, weight=weight):
            return xp.gelu(x @ weight + bias)

        constant = compile_function(layer, x, precision="fast")
        assert "emulated_amx" in constant.explain(x.shape)
        assert_matches(constant, lambda xp, x: layer(xp, rounded(x), rounded(weight)), x)
        if rows >= 64:
            given = compile_function(layer, x, weight, precision="fast")
            assert_matches(given, lambda xp, x, w: layer(xp, rounded(x), rounded(w)), x, weight)
        assert_matches(compile_function(layer, x), layer, x)


def check_convolutions():
    for groups, channels, size in (1, 3, 7), (1, 150, 3), (2, 6, 2):
        x, weight = normal(2, groups * channels, 9, 8), normal(groups * 21, channels, size, size)

        def layer(xp, x, weight=weight):
            return xp.conv(x, weight, pads=[1] * 4, groups=groups)

        fast = compile_function(layer, x, precision="fast")
        assert_matches(fast, lambda xp, x: layer(xp, rounded(x), rounded(weight)), x)


def check_attention():
    for queries, keys, causal in (70, 45, False), (131, 131, True):
        operands = normal(2, queries, 25), normal(2, keys, 25), normal(2, keys, 40)

        def layer(xp, *operands):
            return xp.attention(*operands, causal=causal)

        (found,) = compile_function(layer, *operands, precision="fast")(*operands)
        wanted = layer(NUMPY, *map(rounded, operands))
        # What is left is the rounding of the weights, which sum to 1.
        assert 1e-5 < abs(found.numpy() - wanted).max() < 2**-8 * abs(operands[2]).max()


def check_narrow_weights():
    x, codes = normal(140, 512), np.int8(normal(100, 512) * 20)
    for weight in (
        lambda: al.dequantize(al.asarray(codes, copy=True), 0.25, 0),
        lambda: al.astype(al.asarray(np.float16(codes / 4), copy=True), al.float32),
    ):
        found = al.jit(lambda x: x @ weight().T, precision="fast")(x)
        np.testing.assert_allclose(found, rounded(x) @ (codes / 4).T, atol=1e-3)


def emulating(*command):
    environment = os.environ | {"ALNICO_AMX": "emulate", "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(
        [sys.executable, *command], env=environment, capture_output=True, text=True
    )


def test_bfloat16():
    result = emulating(__file__)
    assert result.returncode == 0, result.stderr


def test_integers():
    tests = os.path.join(os.path.dirname(__file__), "test_integer_networks.py")
    result = emulating("-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", tests)
    assert result.returncode == 0, result.stdout


if __name__ == "__main__":
    check_products()
    check_convolutions()
    check_attention()
    check_narrow_weights()
