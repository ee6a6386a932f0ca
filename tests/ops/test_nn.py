"""The functions of `al.nn`, against PyTorch in float64."""

import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import FLOATS, check, check_error, sample
from with_torch import by_torch, check_torch


@pytest.mark.parametrize(
    "name",
    [
        "relu",
        "leaky_relu",
        "elu",
        "gelu",
        "sigmoid",
        "hardsigmoid",
        "logsigmoid",
        "silu",
        "hardswish",
    ],
)
def test_activations(name):
    for dtype in FLOATS:
        x = np.append(sample((40,), dtype), np.array([0, -200, 200, np.nan], dtype))
        check_torch(name, x, dtype=dtype)


def test_activations_with_options():
    x = sample((2, 3, 4))
    check_torch("leaky_relu", x, negative_slope=0.1)
    check_torch("elu", x, alpha=0.5)
    check_torch("gelu", x, approximate="tanh")
    check_torch("prelu", x, sample((3,)))
    check_torch("prelu", x[0, 0], sample((1,)))


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "softmin"])
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax(name, axis):
    for dtype in FLOATS:
        check_torch(name, sample((3, 2, 19), dtype, 990, 1000), dtype=dtype, options=[axis])


def test_layers():
    x, channels = sample((2, 3, 5)), [sample((3,), low=1, seed=seed) for seed in range(4)]
    check_torch("linear", x, sample((4, 5)), sample((4,)), tolerance=32)
    check_torch("batch_norm", x, *channels, eps=0.1)
    check_torch("layer_norm", x, options=[(3, 5)])
    check_torch("scaled_dot_product_attention", x / 4, x / 3, x, is_causal=True)


@pytest.mark.filterwarnings("ignore:Using padding")
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_windows(axes):
    x = sample((2, 4, *(7, 6, 5)[:axes]), low=-1, high=1)
    weight = sample((6, 2, *(2,) * axes), low=-1, high=1)
    check_torch(f"conv{axes}d", x, weight, sample((6,)), stride=2, padding=1, dilation=2, groups=2)
    check_torch(f"conv{axes}d", x, weight, padding="same", dilation=3, groups=2)
    check_torch(f"max_pool{axes}d", x, options=[3, 2, 1], ceil_mode=True)
    check_torch(f"avg_pool{axes}d", x, options=[2])
    check_error(
        ValueError, lambda xp, x: getattr(xp.nn, f"max_pool{axes}d")(x[None], 2), x, match="rank"
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_group_and_rms_norm(dtype):
    x, weight, bias = sample((2, 6, 5), dtype), sample((6,), dtype), sample((6,), dtype, seed=1)
    check_torch("group_norm", x, options=[3], dtype=dtype)
    check_torch("group_norm", x[..., 0], options=[1], dtype=dtype)
    check_torch("rms_norm", x, options=[(6, 5)], eps=0.01, dtype=dtype)

    def affine(nn, x, weight, bias):
        return nn.group_norm(x, 2, weight, bias), nn.rms_norm(x.mT, (6,), weight, 1e-3)

    want = by_torch(lambda torch, *x: affine(torch.nn.functional, *x))
    check(lambda xp, *x: affine(xp.nn, *x), x, weight, bias, want=want, dtype=dtype, tolerance=16)
    check_error(ValueError, lambda xp, x: xp.nn.group_norm(x, 4), x, match="4 groups")
    check_error(ValueError, lambda xp, x, w: xp.nn.group_norm(x, 2, w[1:]), x, weight)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("label_smoothing", [0.0, 0.2])
def test_cross_entropy(reduction, label_smoothing):
    options = {"reduction": reduction, "label_smoothing": label_smoothing}
    logits, weight = sample((4, 5, 3)) * 20, sample((5,), low=0.5, high=2)
    classes, soft = sample((4, 3), "int64", 0, 4), sample((4, 5, 3), low=0, high=0.4)
    for target in classes, soft:
        check_torch("cross_entropy", logits, target, **options)
        check_torch("cross_entropy", logits, target, weight, **options)
        check_torch("cross_entropy", logits[0, :, 0], target[0, ..., 0], **options)
    check_torch("cross_entropy", logits, classes, weight, ignore_index=2, **options)
    check_torch("cross_entropy", logits, np.where(classes == 1, -100, classes), **options)


def test_cross_entropy_along_any_axis_and_its_errors():
    logits, classes = sample((4, 3, 5)), sample((4, 3), "int32", 0, 4)
    want = by_torch(lambda torch, x, y: torch.nn.functional.cross_entropy(x.mT, y.long()))

    def loss(**options):
        return lambda xp, x, y: xp.nn.cross_entropy(x, y, **{"axis": -1} | options)

    check(loss(), logits, classes, want=want, dtype="float32")
    check_error(IndexError, loss(), logits, classes + 5)
    check_error(ValueError, loss(axis=1), logits, classes, match="class indices")
    check_error(ValueError, loss(reduction="average"), logits, classes, match="'mean', 'sum' or")
    check_error(ValueError, loss(label_smoothing=2), logits, classes, match="label_smoothing")


@pytest.mark.parametrize("mask_shape", [None, (4, 5), (2, 1, 4, 5), (6, 1, 5)])
def test_grouped_heads(mask_shape):
    query, key, value = sample((2, 6, 4, 3)) / 4, sample((2, 2, 5, 3)), sample((2, 2, 5, 7))
    masks = [sample(mask_shape)] if mask_shape else []
    options = {"enable_gqa": True, "is_causal": not masks, "tolerance": 16}
    check_torch("scaled_dot_product_attention", query, key, value, *masks, **options)
    check_error(
        ValueError,
        lambda xp, q, k: xp.nn.scaled_dot_product_attention(q[:, 1:], k, k, enable_gqa=True),
        query,
        key,
    )


def test_gradients_of_norms_and_losses():
    x, weight = sample((2, 4, 3), "float64"), sample((4,), "float64", 0.5, 2)
    classes = np.array([[0, 3, -100], [1, 1, 2]])
    check_gradient(lambda x, w: al.nn.group_norm(x, 2, w, w * w), x, weight)
    check_gradient(lambda x, w: al.nn.rms_norm(x.mT, 4, w), x, weight)
    check_gradient(lambda x, w: al.nn.cross_entropy(x, classes, w, label_smoothing=0.1), x, weight)
    check_gradient(lambda x: al.nn.cross_entropy(x, classes), x, order=2)
    check_gradient(lambda x, y: al.nn.cross_entropy(x, y, reduction="none"), x, x[::-1] / 4)


def test_amsgrad():
    import torch

    theirs, ours = torch.zeros(5, dtype=torch.float64), al.Variable(np.zeros(5))
    options = {"lr": 0.1, "betas": (0.9, 0.5), "amsgrad": True}
    reference, optimizer = torch.optim.AdamW([theirs], **options), al.optim.AdamW([ours], **options)
    for step in range(6):
        gradient = sample((5,), "float64", seed=step) / (step + 1)
        theirs.grad = torch.from_numpy(gradient)
        reference.step()
        optimizer.update([gradient])
    np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-12)
