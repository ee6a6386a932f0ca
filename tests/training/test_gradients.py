"""Gradients of the core operations, against finite differences and PyTorch."""

import numpy as np
import pytest

import alnico as al
from alnico import nn
from alnico._core import apply
from gradients import check_gradient
from harness import sample


def x(*shape, low=-2, high=2, seed=0):
    return sample(shape, "float64", low, high, seed)


def z(*shape, seed=0):
    return sample(shape, "complex128", 0.2, 0.8, seed)


ANALYTIC = (
    "sqrt exp log tanh sin cos expm1 log1p log2 log10 tan asin acos atan sinh cosh asinh atanh"
)


@pytest.mark.parametrize("name", [*ANALYTIC.split(), "negative", "square", "reciprocal", "abs"])
def test_functions_of_real_and_complex_numbers(name):
    check_gradient(getattr(al, name), x(3, low=0.2, high=0.8), order=2)
    check_gradient(getattr(al, name), z(3))


@pytest.mark.parametrize("name", ["acosh", "sign", "real", "imag", "conj", "round"])
def test_complex_parts(name):
    check_gradient(getattr(al, name), z(3) + 1)
    check_gradient(getattr(al, name), x(3, low=1.1, high=1.4))


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "subtract",
        "multiply",
        "divide",
        "pow",
        "maximum",
        "minimum",
        "atan2",
        "hypot",
        "logaddexp",
        "remainder",
        "floor_divide",
        "copysign",
    ],
)
def test_binary_functions_broadcast(name):
    check_gradient(getattr(al, name), x(2, 1, 3, low=0.5), x(2, 1, low=0.5, seed=1), order=2)


@pytest.mark.parametrize("name", ["add", "multiply", "divide", "pow", "matmul", "vecdot"])
def test_binary_functions_of_complex_numbers(name):
    check_gradient(getattr(al, name), z(2, 2), z(2, 2, seed=1), order=2)
    check_gradient(getattr(al, name), x(2, 2, low=0.5), z(2, 2, seed=1))


@pytest.mark.parametrize(
    "function",
    [
        *(al.erf, nn.relu, nn.sigmoid, nn.silu, nn.hardswish, nn.hardsigmoid, nn.logsigmoid),
        *(nn.elu, nn.leaky_relu, nn.gelu, nn.softmax, nn.log_softmax, nn.softmin),
        lambda a: nn.gelu(a, approximate="tanh"),
        lambda a: al.clip(a, -1, 1),
        lambda a: al.where(a > 0, a * a, al.sin(a)),
    ],
)
def test_activations(function):
    check_gradient(function, x(2, 4, low=-4, high=4), order=2)


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "mean", "var", "std"])
@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (1, True), ((0, 2), False)])
def test_reductions(name, axis, keepdims):
    check_gradient(
        lambda a: getattr(al, name)(a, axis=axis, keepdims=keepdims), x(2, 3, 2), order=2
    )


def test_a_product_with_zeros():
    check_gradient(lambda a: al.prod(a, axis=1), [[0.0, 2, 3], [0, 0, 3], [0, 0, 0]], order=2)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: al.reshape(a, (-1, 2)),
        lambda a: al.permute_dims(a, (2, 0, 1)),
        lambda a: al.broadcast_to(a[:, :1], (2, 2, 3, 4)),
        lambda a: a[1, ::-2, 1:],
        lambda a: a[-1, 5:],
        lambda a: a[..., 3:0:-2] * a[..., :2],
        lambda a: al.unfold(a, 2, 2, 1),
        lambda a: al.concat([a, a * a, a[:, :1]], axis=1),
        lambda a: al.stack([al.roll(a, 1, axis=2), al.flip(a)]),
        lambda a: al.tile(a, (2, 1, 1)),
        lambda a: apply("pad", a, a[0, 0, 0], before=(0, 1, 2), after=(1, 0, 1)),
        lambda a: al.tril(a),
        lambda a: a[[1, 1, 0], :, [3, 3, 0]],
        lambda a: a[a > 0],
        lambda a: al.take(a, al.asarray([2, 2, -1]), axis=2),
        lambda a: al.take_along_axis(a, al.asarray([[[1, 1, 0]]]), axis=2),
        lambda a: al.slice_scatter(a, a[:, :, :2] ** 2, 2, 1, 4, 2),
        lambda a: al.dynamic_slice(a, [al.asarray(1), -3], (2, 2), axes=(1, 2)),
        lambda a: al.slice_update(a, al.sin(a[:1, :2]), [al.asarray(1), 1]),
    ],
)
def test_rearrangements(function):
    check_gradient(lambda a: al.sin(function(a)), x(2, 3, 4), order=2)


def test_writes_inside_the_function():
    def function(a, b):
        a = a * 1
        a[0] = b
        a[:, 1] *= b[:2]
        return a

    check_gradient(function, x(2, 3), x(3), order=2)


@pytest.mark.parametrize("reduce", [None, "sum", "prod", "amin", "amax"])
def test_scatters_with_duplicates(reduce):
    def function(a, index, values):
        if reduce is None:
            return al.scatter(a, 1, index, values)
        return al.scatter_reduce(a, 1, index, values, reduce)

    values = x(2, 4, seed=1)
    values[0, 1] = 0
    check_gradient(function, x(3, 3), np.array([[0, 2, -1, 0], [1, 1, 1, 2]]), values)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((3,), (3,)),
        ((3,), (2, 3, 2)),
        ((2, 2, 3), (3,)),
        ((2, 2, 3), (3, 2)),
        ((2, 1, 2, 3), (2, 3, 2)),
    ],
)
def test_products(a, b):
    check_gradient(al.matmul, x(*a), x(*b, seed=1), order=2)


def test_layers():
    check_gradient(nn.linear, x(2, 2, 3), x(4, 3), x(4), order=2)
    check_gradient(
        lambda a, w, b: nn.layer_norm(a, (2, 3), w, b),
        x(2, 2, 3),
        x(2, 3),
        x(2, 3, seed=1),
        order=2,
    )
    check_gradient(nn.batch_norm, x(2, 3, 2), x(3), x(3, low=1), x(3, seed=1), x(3, seed=2))
    check_gradient(
        lambda *a: apply("batch_norm_training", *a), x(2, 3, 2), x(3), x(3, seed=1), order=2
    )
    check_gradient(nn.prelu, x(2, 3), x(3))


@pytest.mark.parametrize("mask", [None, x(3, 4), np.tril(np.ones((3, 4), bool), -1)])
@pytest.mark.parametrize("causal", [False, True])
def test_attention(mask, causal):
    def function(*operands):
        return nn.scaled_dot_product_attention(*operands, is_causal=causal)

    masks = [] if mask is None else [mask]
    check_gradient(function, x(2, 3, 2), x(1, 4, 2), x(2, 4, 3), *masks, order=1 + causal)


WINDOWS = [
    {},
    {"strides": 2, "pads": 1},
    {"strides": (3, 2), "dilations": (1, 2), "pads": (0, 3, 2, 1)},
    {"strides": (1, 4), "dilations": (2, 1), "groups": 2},
]


@pytest.mark.parametrize("options", WINDOWS)
def test_convolutions(options):
    weight = x(2, 2 // options.get("groups", 1), 2, 3)
    check_gradient(lambda *a: apply("conv", *a, **options), x(1, 2, 4, 6), weight, order=2)
    check_gradient(
        lambda *a: apply("conv_transpose", *a, **options), x(1, 2, 2, 3), weight, order=2
    )


@pytest.mark.parametrize("name", ["max_pool", "avg_pool"])
@pytest.mark.parametrize(
    "options", [{"kernel": 2}, {"kernel": 3, "strides": 2, "pads": 1, "ceil_mode": True}]
)
def test_pooling(name, options):
    check_gradient(lambda a: apply(name, a, **options) ** 2, x(1, 2, 4, 5), order=2)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": (4, 6), "strides": (2, 3), "pads": (1, 0, 2, 3), "count_include_pad": False},
        {"kernel": (2, 1), "strides": (3, 4)},
        {"kernel": 2, "strides": (2, 1), "dilations": (2, 3), "ceil_mode": True},
        {"kernel": (9, 7), "ceil_mode": True},
    ],
)
def test_average_pooling_with_gaps_and_overlaps(options):
    check_gradient(lambda a: apply("avg_pool", a, **options) ** 2, x(1, 1, 6, 7))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (nn.relu, lambda t, a: t.relu(a)),
        (nn.leaky_relu, lambda t, a: t.nn.functional.leaky_relu(a)),
        (nn.elu, lambda t, a: t.nn.functional.elu(a)),
        (nn.sigmoid, lambda t, a: t.sigmoid(a)),
        (nn.silu, lambda t, a: t.nn.functional.silu(a)),
        (nn.logsigmoid, lambda t, a: t.nn.functional.logsigmoid(a)),
        (nn.gelu, lambda t, a: t.nn.functional.gelu(a)),
        (lambda a: nn.hardsigmoid(a * 3), lambda t, a: t.nn.functional.hardsigmoid(a * 3)),
        (lambda a: nn.hardswish(a * 3), lambda t, a: t.nn.functional.hardswish(a * 3)),
        (lambda a: al.atan2(a, al.flip(a)), lambda t, a: t.atan2(a, a.flip(-1))),
        (lambda a: al.std(a[..., 3:7]), lambda t, a: a[..., 3:7].std(correction=0)),
        (al.abs, lambda t, a: a.abs()),
        (al.max, lambda t, a: a.amax()),
        (lambda a: a**0 + a**1 + a**2, lambda t, a: a**0 + a**1 + a**2),
        (lambda a: al.clip(a, 0, 1), lambda t, a: a.clip(0, 1)),
        (lambda a: al.maximum(a, al.flip(a)), lambda t, a: t.maximum(a, a.flip(-1))),
        (lambda a: nn.max_pool1d(a, 3, 1, 1), lambda t, a: t.max_pool1d(a, 3, 1, 1)),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ties_kinks_and_large_values_follow_pytorch(ours, theirs, dtype):
    import torch

    a = np.array([[[-900, 900, 900, 0, 0, 0, 0, 1, 1, -1]]], dtype)
    leaf = torch.tensor(a, requires_grad=True)
    theirs(torch, leaf).sum().backward()
    found = al.grad(lambda a: al.sum(ours(a)))(a)
    np.testing.assert_allclose(found.numpy(), leaf.grad.numpy(), rtol=1e-6, atol=1e-30)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_types_keep_their_type(dtype):
    a, w = sample((4, 8), dtype, -1, 1), sample((8, 8), dtype, -1, 1)
    gradient = al.grad(lambda a, w: al.mean(nn.layer_norm(nn.gelu(a @ w), 8) * a), (0, 1))
    for found, wanted in zip(gradient(a, w), gradient(a.astype("f8"), w.astype("f8")), strict=True):
        assert found.dtype.name == dtype
        np.testing.assert_allclose(found.numpy().astype("f8"), wanted.numpy(), atol=0.01)


def test_structures_argnums_and_aux():
    def loss(weights, scale, a):
        return al.sum(weights["w"] * a + weights["b"][0]) * scale, {"a": a}

    weights = {"w": np.ones(2), "b": [np.ones(1), np.ones(3)]}
    (value, aux), (by_weights, by_scale) = al.value_and_grad(loss, (0, 1), has_aux=True)(
        weights, 2.0, a=np.array([3.0, 4.0])
    )
    assert (value.item(), by_scale.item(), aux["a"].tolist()) == (18, 9, [3, 4])
    assert by_weights["w"].tolist() == [6, 8]
    assert [b.tolist() for b in by_weights["b"]] == [[4], [0, 0, 0]]


def test_nesting_keeps_captured_values_apart():
    assert al.grad(al.grad(al.grad(lambda a: a**4)))(2.0).item() == 48
    assert al.grad(lambda a: a * al.grad(lambda b: a + b)(a))(1.0).item() == 1
    assert al.grad(lambda a: a * al.stop_gradient(a))(3.0).item() == 3


def test_a_captured_tensor_is_read_again_on_each_call():
    scale = al.asarray(2.0)
    gradient = al.grad(lambda a: a * scale)
    assert gradient(1.0).item() == 2
    scale[...] = 5
    assert gradient(1.0).item() == 5


def test_graph_gradients():
    g = al.Graph()
    a, unused = g.placeholder(("n",)), g.placeholder((2,))
    w = g.variable(np.float32(3))
    hidden = a * w
    found = g.gradients(hidden * hidden, [a, w, hidden, unused], np.float32([1, 10]))
    results = g.run({a: np.float32([1, 2]), unused: np.float32([0, 0])}, found)
    assert [r.tolist() for r in results] == [[18, 360], 246, [6, 120], [0, 0]]


@pytest.mark.parametrize(
    ("function", "argument", "message"),
    [
        (lambda a: a, np.ones(2), "scalar"),
        (lambda a: a * 1j, 1.0, "scalar"),
        (lambda a: a * 1.0, 1, "differentiate by"),
        (lambda a: al.while_loop(lambda s: s < 9, lambda s: s * 2, a), 1.0, "while_loop"),
    ],
)
def test_what_has_no_gradient_says_so(function, argument, message):
    with pytest.raises(TypeError, match=message):
        al.grad(function)(argument)
