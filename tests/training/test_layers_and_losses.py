"""Layers and losses against their namesakes in PyTorch."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves, tree_map_only

import alnico as al
from alnico import nn
from harness import sample
from with_torch import check_torch


def assert_close(ours, theirs):
    np.testing.assert_allclose(ours, theirs.detach(), rtol=1e-4, atol=1e-5)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


PADDING = np.array([[False] * 4, [False, False, True, True]])
ATTENDED = normal(2, 3, 8), normal(2, 4, 8), -normal(2, 4, 8)
LAYERS = [
    ("RMSNorm", (5,), {}, [normal(3, 5)], {}),
    ("GroupNorm", (2, 6), {}, [normal(2, 6, 5)], {}),
    ("ConvTranspose1d", (4, 6, 3, 2, 1, 1, 2), {}, [normal(2, 4, 5)], {}),
    ("ConvTranspose2d", (2, 3, (2, 3)), {"dilation": 2}, [normal(2, 2, 3, 4)], {}),
    ("ConvTranspose3d", (2, 1, 2), {"bias": False}, [normal(1, 2, 2, 3, 2)], {}),
    (
        "LSTM",
        (3, 4, 2),
        {"bidirectional": True},
        [normal(5, 2, 3), (normal(4, 2, 4), -normal(4, 2, 4))],
        {},
    ),
    ("LSTM", (3, 4), {"bias": False}, [normal(5, 3)], {}),
    ("GRU", (3, 4, 2), {"batch_first": True, "bidirectional": True}, [normal(2, 5, 3)], {}),
    ("GRU", (3, 4), {}, [normal(5, 3), normal(1, 4)], {}),
    ("MultiheadAttention", (8, 2), {"batch_first": True}, ATTENDED, {"key_padding_mask": PADDING}),
    (
        "MultiheadAttention",
        (8, 2),
        {"batch_first": True},
        ATTENDED,
        {"attn_mask": normal(4, 3, 4), "need_weights": False},
    ),
    (
        "MultiheadAttention",
        (8, 4),
        {"bias": False},
        [normal(3, 2, 8)] * 3,
        {"attn_mask": ~np.tri(3, dtype=bool), "average_attn_weights": False},
    ),
    ("MultiheadAttention", (8, 2), {}, [normal(3, 8)] * 3, {}),
]


@pytest.mark.parametrize(
    ("name", "sizes", "options", "inputs", "keywords"), LAYERS, ids=[x[0] for x in LAYERS]
)
def test_layers_follow_pytorch(name, sizes, options, inputs, keywords):
    ours, theirs = (getattr(library, name)(*sizes, **options) for library in (nn, torch.nn))
    assert list(ours.parameters()) == [key for key, _ in theirs.named_parameters()]
    for key, x in theirs.named_parameters():
        x.data += torch.from_numpy(normal(*x.shape)) / 4
        ours.parameters()[key].assign(x.detach())
    args, kwargs = tree_map_only(np.ndarray, torch.from_numpy, (inputs, keywords))
    wanted = tree_leaves(theirs(*args, **kwargs))
    for a, b in zip(tree_leaves(ours(*inputs, **keywords)), wanted, strict=True):
        assert a is None if b is None else not assert_close(a, b)
    wanted[0].sin().sum().backward()
    found = al.grad(lambda layer: al.sum(al.sin(tree_leaves(layer(*inputs, **keywords))[0])))(ours)
    for key, x in theirs.named_parameters():
        assert_close(found[key], x.grad)


def test_layers_drop_out_only_in_training():
    x = normal(6, 2, 8)
    for layer, inputs in (
        (nn.GRU(8, 8, 2, dropout=0.5), [x]),
        (nn.MultiheadAttention(8, 2, 0.5), [x] * 3),
    ):
        plain = layer(*inputs)[0]
        assert al.all(layer(*inputs)[0] == plain)
        assert al.any(layer(*inputs, training=True)[0] != plain)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
def test_losses_follow_pytorch(reduction):
    x, y = normal(3, 4) * 3, sample((3, 4), "float32")
    p, q = (
        np.float32([[0, 1, 0.3, 0.9], [0, 1, 0.5, 1e-9]]),
        np.float32([[0, 1, 0.2, 1], [1, 0, 0, 1]]),
    )
    check_torch("mse_loss", x, y, reduction=reduction)
    check_torch("l1_loss", x, y, reduction=reduction)
    check_torch("huber_loss", x, y, reduction=reduction, delta=2.0)
    check_torch("binary_cross_entropy", p, q, p[1] + 1, reduction=reduction)
    check_torch("binary_cross_entropy_with_logits", x[:2] * 30, q, reduction=reduction)
    check_torch("kl_div", x[:2], q, reduction=reduction.replace("mean", "batchmean"))
    check_torch(
        "kl_div", x, x[::-1] / 3, reduction=reduction.replace("mean", "batchmean"), log_target=True
    )


@pytest.mark.parametrize(
    "name", ["huber_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits", "l1_loss"]
)
def test_gradients_of_losses(name):
    x, y = torch.tensor([0.0, 1, 0.25, 0.5], requires_grad=True), torch.tensor([0.0, 1, 1, 0.5])
    options = {"pos_weight": torch.full((4,), 3.0)} if "logits" in name else {}
    getattr(F, name)(x, y, **options).backward()
    found = al.grad(lambda x: getattr(nn, name)(x, y, **options))(x.detach())
    # At 0 and 1, PyTorch's clamped quotient gives 0 where the slope's limit is 1 or -1.
    inner = slice(2 * (name == "binary_cross_entropy"), None)
    assert_close(found[inner], x.grad[inner])
    assert al.all(al.isfinite(found))


@pytest.mark.parametrize("is_joined", [False, True])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_ctc_follows_pytorch(reduction, is_joined):
    logits = torch.tensor(normal(7, 4, 5), requires_grad=True)
    steps, lengths = [7, 5, 2, 4], [3, 0, 2, 2]  # The third target does not fit.
    targets = torch.tensor(
        [1, 1, 4, 3, 3, 0, 3] if is_joined else [[1, 1, 4], [-1] * 3, [3, 3, 9], [0, 3, 9]]
    )
    operands = targets, steps, lengths, 2, reduction

    def ours(x, **options):
        return nn.ctc_loss(nn.log_softmax(x), *operands, **options)

    assert_close(ours(logits.detach()), F.ctc_loss(logits.log_softmax(2), *operands))
    F.ctc_loss(logits.log_softmax(2), *operands, zero_infinity=True).sum().backward()
    assert_close(
        al.grad(lambda x: al.sum(ours(x, zero_infinity=True)))(logits.detach()), logits.grad
    )


def test_wrong_arguments_are_named():
    x = normal(4, 1)
    with pytest.raises(
        ValueError, match=r"mse_loss: expected a target of shape \(4, 1\), got \(4,\)"
    ):
        nn.mse_loss(x, x[:, 0])
    with pytest.raises(ValueError, match="for 'reduction', got 'average'"):
        nn.l1_loss(x, x, reduction="average")
    with pytest.raises(ValueError, match="cannot divide 8 features among 3 heads"):
        nn.MultiheadAttention(8, 3)
    with pytest.raises(ValueError, match=r"expected a state of shape \(2, batch, units\)"):
        nn.GRU(1, 2, 2)(x[None], normal(1, 4, 2))
    with pytest.raises(IndexError):
        nn.ctc_loss(normal(3, 1, 4), [[1]], [4], [1])
