"""Weights stay in memory once and at their own width, and saving or inlining recovers them."""

import gc
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import alnico as al
from alnico import nn
from alnico._core import apply
from harness import sample

ROWS, COLUMNS = 203, 1200


def steps(exe, *shapes):
    return [step.name for step in exe.profile(*map(sample, shapes), repeats=1).steps]


def assert_product(found, x, matrix):
    """Each of the terms may be off by a rounding of float32."""
    x, matrix = x.astype("float64"), matrix.astype("float64")
    bound = 4 * np.finfo("float32").eps * (np.abs(x) @ np.abs(matrix))
    assert (np.abs(found.numpy() - x @ matrix) <= bound).all()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("as_variable", [False, True])
def test_products_survive_saving_and_inlining(dtype, order, as_variable):
    matrix = np.asarray(sample((COLUMNS, ROWS), dtype), order=order)
    stored = matrix.T if order == "F" else matrix
    weight = al.Variable(stored) if as_variable else al.asarray(stored)
    layer = al.jit(lambda x: x @ (weight.mT if order == "F" else weight))
    exe = layer.compile(al.Spec(("rows", COLUMNS)))
    assert steps(exe, (1, COLUMNS)) == ["matmul"]
    assert "pack" not in exe.to_dot()
    inlined = al.jit(lambda x: exe(x), optimization_level=0)
    for run in exe, pickle.loads(pickle.dumps(exe)), inlined:
        for rows in 1, 7, 70:
            x = sample((rows, COLUMNS))
            assert_product(run(x)[0], x, matrix)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_integer_products_survive_saving_and_inlining(dtype):
    matrix, zeros = sample((COLUMNS + 1, ROWS), dtype, -128, 127), sample((ROWS,), dtype)
    x = sample((5, COLUMNS + 1), "uint8", 0, 255)
    exe = al.jit(lambda x: apply("integer_matmul", x, matrix, 7, zeros)).compile(x)
    inlined = al.jit(lambda x: exe(x), optimization_level=0)
    for run in exe, pickle.loads(pickle.dumps(exe)), inlined:
        assert np.array_equal(run(x)[0].numpy(), (x - np.int64(7)) @ (matrix - zeros.astype(int)))


def test_a_weight_with_other_readers_stays_whole():
    table, rows = sample((ROWS, COLUMNS)), np.array([3, 200])
    tied = al.jit(lambda i: nn.linear(nn.embedding(i, table), table))
    assert_product(tied(rows), table[rows], table.T)


@pytest.mark.parametrize(
    ("dtype", "low", "high"), [("int8", -128, 127), ("int8", -8, 7), ("uint8", 0, 255)]
)
@pytest.mark.parametrize("grid", [(1, 1), (ROWS, 1), (ROWS, 15)])
@pytest.mark.parametrize("transposed", [False, True])
def test_dequantising_before_a_product_becomes_a_quantised_one(dtype, low, high, grid, transposed):
    parts = [
        sample((ROWS, COLUMNS), dtype, low, high),
        sample(grid, low=0.5, high=1),
        sample(grid, dtype, 1, 4),
    ]
    codes, scales, zeros = (np.kron(p, np.ones(np.array(parts[0].shape) // p.shape)) for p in parts)

    x = sample((5, COLUMNS))
    with al.Graph() as graph:
        given = graph.placeholder(x.shape, "float32")
        constants = [graph.constant(p.T if transposed else p) for p in parts]
        weight = al.dequantize(*constants)
        result = given @ (weight if transposed else weight.mT)
    exe = graph.compile([given], [result])
    assert steps(exe, x.shape) == ["quantized_matmul"]
    assert_product(exe(x)[0], x, ((codes - zeros) * scales).T)


def resident_megabytes():
    gc.collect()
    al.trim_cache()
    status = Path("/proc/self/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0]) / 1024


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8", "int4"])
def test_a_loaded_model_holds_little_more_than_its_file(dtype, tmp_path):
    def save(weight):
        weight = (
            al.QuantizedMatrix.from_float(weight) if dtype == "int4" else al.astype(weight, dtype)
        )

        def layer(x):
            if dtype == "int8":
                return apply("integer_matmul", al.astype(x, al.int8), weight, 0, 0)
            return nn.linear(x, weight)

        al.jit(layer).compile(al.Spec((1, 4096))).save(path)

    path = tmp_path / "layer.alnico"
    save(sample((4096, 4096)))
    before = resident_megabytes()
    exe = al.load(path)
    exe(sample((1, 4096)))
    assert resident_megabytes() - before < 1.3 * path.stat().st_size / 2**20


def rms_norm(x, weight):
    return weight * (x * al.rsqrt(al.mean(x**2, axis=-1, keepdims=True) + 1e-6))


def rotate_by_features(x, cos, sin):
    return x * cos + al.concat([-x[..., 4:], x[..., :4]], axis=-1) * sin


def rotate_by_pairs(x, cos, sin):
    a, b = x[..., :4], x[..., 4:]
    return al.concat([a * cos - b * sin, a * sin + b * cos], axis=-1)


@pytest.mark.parametrize(
    ("function", "shapes", "name"),
    [
        (rms_norm, [(3, 8), (8,)], "rms_norm"),
        (lambda x: x / al.sqrt(al.mean(x * x, axis=1, keepdims=True) + 1e-6), [(3, 8)], "rms_norm"),
        (rotate_by_features, [(2, 3, 8), (3, 8), (3, 8)], "rotary_embedding"),
        (rotate_by_pairs, [(2, 3, 8), (3, 4), (1, 3, 4)], "rotary_embedding"),
        (lambda x, y: x * nn.sigmoid(x) * y, [(3, 8), (3, 8)], "silu+multiply"),
        # Near misses.
        (rotate_by_features, [(3, 8), (2, 3, 8), (3, 8)], None),
        (
            lambda x, t: x * t + al.concat([x[..., 4:], -x[..., :4]], axis=-1) * t,
            [(3, 8), (8,)],
            None,
        ),
        (lambda x: x / al.sqrt(al.mean(x * x, axis=0, keepdims=True) + 1e-6), [(3, 8)], None),
    ],
)
def test_the_layers_of_a_decoder_are_recognised(function, shapes, name):
    operands = [sample(shape, seed=i) for i, shape in enumerate(shapes)]
    exe = al.jit(function).compile(*operands)
    found = steps(exe, *shapes)
    assert found == [name] if name else not {"rms_norm", "rotary_embedding"} & set(found)
    wanted = function(*(al.asarray(x, dtype=al.float64) for x in operands))
    np.testing.assert_allclose(exe(*operands)[0].numpy(), wanted.numpy(), rtol=1e-5, atol=1e-5)
