"""The float32 kernels of training, at sizes that cross their blocks, against PyTorch in float64."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import alnico as al
from alnico import nn
from alnico._core import apply
from harness import sample, scattered


def compare(ours, theirs, *shapes):
    """Checks the value and every gradient, for dense and scattered inputs and any thread count."""
    arrays = [sample(shape, low=-1, high=1, seed=i) for i, shape in enumerate(shapes)]
    leaves = [torch.tensor(array, dtype=torch.float64, requires_grad=True) for array in arrays]
    value = theirs(*leaves)
    seed = sample(tuple(value.shape), low=-1, high=1, seed=9)
    expected = [value.detach(), *torch.autograd.grad(value, leaves, torch.tensor(seed).double())]

    def both(seed, *tensors):
        def loss(*tensors):
            value = ours(*tensors)
            return al.sum(value * seed), value

        gradients, value = al.grad(loss, range(len(tensors)), has_aux=True)(*tensors)
        return value, *gradients

    def strided(seed, *tensors):
        return both(seed, *(al.flip(al.permute_dims(x, range(x.ndim)[::-1])) for x in tensors))

    threads = al.get_num_threads()
    try:
        al.set_num_threads(3)
        results = al.jit(both)(seed, *arrays)
        others = al.jit(strided)(seed, *(scattered(np.flip(x).T) for x in arrays))
        al.set_num_threads(1)
        alone = al.jit(both)(seed, *arrays)
    finally:
        al.set_num_threads(threads)
    for found, other, single, wanted in zip(results, others, alone, expected, strict=True):
        bound = 3e-5 * max(1, wanted.abs().max())
        np.testing.assert_allclose(found.numpy(), wanted, rtol=0, atol=bound)
        np.testing.assert_allclose(other.numpy(), wanted, rtol=0, atol=bound)
        np.testing.assert_array_equal(found.numpy(), single.numpy())


@pytest.mark.parametrize(
    ("x", "weight", "options"),
    [
        ((2, 3, 33, 30), (20, 3, 7, 7), {"stride": 2, "padding": 3}),
        ((5, 70, 4, 3), (90, 70, 3, 3), {"padding": 1}),
        ((5, 32, 16, 17), (40, 32, 3, 3), {"padding": 1}),
        ((3, 40, 9, 8), (530, 40, 3, 3), {"stride": 2, "padding": 1}),
        ((3, 300, 7, 8), (17, 300, 1, 1), {"stride": 2}),
        ((2, 36, 11, 12), (40, 18, 5, 4), {"stride": (3, 2), "dilation": (2, 1), "groups": 2}),
        ((3, 37, 14, 9), (37, 1, 3, 3), {"stride": 2, "padding": 1, "groups": 37}),
        ((2, 4, 9, 9), (12, 1, 3, 3), {"padding": 4, "groups": 4}),
        ((2, 3, 17, 16), (24, 3, 8, 8), {"stride": 8}),
        ((2, 20, 400), (9, 20, 31), {"stride": 3, "padding": 15}),
        ((1, 17, 5, 6, 7), (18, 17, 3, 2, 3), {"stride": (1, 2, 2), "padding": 1}),
    ],
)
def test_convolutions(x, weight, options):
    name = f"conv{len(x) - 2}d"
    ours, theirs = getattr(nn, name), getattr(functional, name)
    compare(lambda *a: ours(*a, **options), lambda *a: theirs(*a, **options), x, weight, weight[:1])


@pytest.mark.parametrize(
    ("stride", "dilation", "pad", "extra"), [(1, 1, 4, 0), (2, 1, 1, 1), (4, 2, 3, 3), (1, 3, 0, 2)]
)
def test_transposed_convolutions(stride, dilation, pad, extra):
    compare(
        lambda *a: apply(
            "conv_transpose",
            *a,
            strides=stride,
            dilations=dilation,
            pads=pad,
            output_padding=extra,
            groups=2,
        ),
        lambda *a: functional.conv_transpose2d(*a, None, stride, pad, extra, 2, dilation),
        (2, 34, 9, 7),
        (34, 5, 3, 4),
    )


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"), [(3, 300, 70), (600, 70, 300), (700, 600, 9), (1100, 20, 530)]
)
def test_linear_layers(rows, inputs, outputs):
    compare(nn.linear, functional.linear, (2, rows, inputs), (outputs, inputs), (outputs,))
    compare(al.matmul, torch.matmul, (2, rows, inputs), (2, inputs, outputs))


@pytest.mark.parametrize("window", [(2, 2, 0), (3, 2, 1), (3, 1, 1, 2)])
def test_max_pooling(window):
    compare(
        lambda a: nn.max_pool2d(a, *window, ceil_mode=True),
        lambda a: functional.max_pool2d(a, *window, ceil_mode=True),
        (3, 21, 9, 8),
    )


@pytest.mark.parametrize(("queries", "keys"), [(1, 70), (150, 150), (37, 600), (200, 33)])
@pytest.mark.parametrize("masking", ["none", "causal", "bool", "added"])
def test_attention(queries, keys, masking):
    shapes = [(2, 3, queries, 20), (2, 1, keys, 20), (1, 3, keys, 70)]
    keeps = sample((2, 1, queries, keys), "bool") | (np.arange(keys) == 0)

    def attend(function, convert, *operands):
        masks = [convert(keeps)] if masking == "bool" else []
        return function(*operands, *masks, is_causal=masking == "causal")

    compare(
        lambda *a: attend(nn.scaled_dot_product_attention, al.asarray, *a),
        lambda *a: attend(functional.scaled_dot_product_attention, torch.tensor, *a),
        *shapes,
        *([(3, 1, keys)] if masking == "added" else []),
    )


@pytest.mark.parametrize("row", [(37,), (3, 100)])
def test_layer_norm(row):
    compare(
        lambda a, w, b: nn.layer_norm(a + 30, row, w, b),
        lambda a, w, b: functional.layer_norm(a + 30, row, w, b),
        (7, 50, *row),
        row,
        row,
    )


@pytest.mark.parametrize("shape", [(50, 7), (4, 70, 9, 11)])
def test_batch_norm(shape):
    compare(
        lambda a, w, b: nn.batch_norm(a + 30, None, None, w, b, training=True),
        lambda a, w, b: functional.batch_norm(a + 30, None, None, w, b, training=True),
        shape,
        shape[1:2],
        shape[1:2],
    )


def test_batch_statistics_when_the_first_items_are_unlike_the_rest():
    x = np.random.default_rng(0).standard_normal((4096, 3)) + 1e3
    x[:256] += 1e4
    x = x.astype(np.float32)
    wanted = (x - x.mean(0, dtype=float)) / x.std(0, dtype=float)
    for device in al.devices():
        found = al.jit(lambda x: nn.batch_norm(x, None, None, training=True))(
            al.asarray(x, device=device)
        )
        np.testing.assert_allclose(found.numpy(), wanted, rtol=1e-5)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu(approximate):
    compare(
        lambda a: nn.gelu(a * 8, approximate=approximate),
        lambda a: functional.gelu(a * 8, approximate=approximate),
        (3000,),
    )


def test_a_projection_split_into_heads():
    def split(xp, x):
        q, k, v = xp.moveaxis(xp.reshape(x, (2, 5, 3, 4, 6)), (2, 3), (0, 2))
        return q * k + v + q[:, :1]

    compare(lambda x: split(al, x), lambda x: split(torch, x), (2, 5, 72))
