"""Layers, optimisers and checkpoints."""

import numpy as np
import pytest
import safetensors.numpy
import torch

import alnico as al
from _trainers import Trainer, batch
from alnico import nn
from harness import sample


def small_model(seed):
    al.random.seed(seed)
    return nn.Sequential(
        nn.Conv1d(2, 4, 3),
        nn.BatchNorm(4),
        nn.relu,
        nn.Dropout(0.25),
        nn.LayerNorm(4),
        nn.Linear(4, 3),
    )


def make_step(model, optimizer):
    return al.jit(lambda x: optimizer.minimize(al.mean(model(x, training=True) ** 2)))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {}),
        ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
        ("SGD", {"momentum": 0.5, "nesterov": True}),
        ("Adam", {"weight_decay": 0.1, "eps": 0.01}),
        ("Adam", {"betas": (0.5, 0.6), "amsgrad": True}),
        ("AdamW", {}),
    ],
)
@pytest.mark.parametrize("mode", ["eager", "jit", "graph"])
def test_optimizers_follow_pytorch(name, options, mode):
    start = sample((5,), "float64")
    ours, theirs = al.Variable(start), torch.tensor(start, requires_grad=True)
    optimizer = getattr(al.optim, name)([ours], 0.1, **options)
    peer = getattr(torch.optim, name)([theirs], 0.1, **options)

    def loss(w):
        return al.sum(al.sin(w) * w)

    with al.Graph() as g:
        target = optimizer.minimize(loss(ours))
    step = {
        "eager": lambda: optimizer.update([al.grad(loss)(ours)]),
        "jit": al.jit(lambda: optimizer.minimize(loss(ours))),
        "graph": lambda: g.run({}, [target]),
    }[mode]
    for i in range(6):
        optimizer.lr = peer.param_groups[0]["lr"] = 0.1 / (i + 1)
        step()
        peer.zero_grad()
        (theirs.sin() * theirs).sum().backward()
        peer.step()
    np.testing.assert_allclose(ours.numpy(), theirs.detach(), rtol=1e-12)


@pytest.mark.parametrize(("network", "width"), [("resnet18", 8), ("transformer", 16)])
def test_whole_networks_train_as_in_pytorch(network, width):
    torch.manual_seed(0)
    ours, theirs = (Trainer(engine, network, width=width) for engine in ("alnico", "pytorch"))
    ours.load(theirs)
    data = batch(network, 4)
    for _ in range(3):
        np.testing.assert_allclose(float(ours.step(*data)), float(theirs.step(*data)), rtol=1e-4)
    state = theirs.model.state_dict()
    for name, variable in ours.model.variables().items():
        # Adam makes a full step out of the rounding noise in the keys' bias, which has no gradient.
        if name in state and not name.endswith("mix.bias"):
            np.testing.assert_allclose(variable.numpy(), state[name], atol=3e-4, err_msg=name)


def test_names_and_parameters():
    class Tied(nn.Module):
        def __init__(self):
            self.parts = {"body": [small_model(0)]}
            self.again = self.parts["body"][0][-1].weight
            self.fixed = al.Variable(1.0, trainable=False)

    model = Tied()
    assert all(variable.name == name for name, variable in model.variables().items())
    layers = "0", "1", "4", "5"
    assert list(model.parameters()) == [
        f"parts.body.0.{i}.{x}" for i in layers for x in ("weight", "bias")
    ]
    assert set(model.variables()) - set(model.parameters()) == {
        *(f"parts.body.0.{name}" for name in ("1.running_mean", "1.running_var", "3.state")),
        "fixed",
    }


def test_the_gradient_of_a_layer_is_a_dict():
    layer, x = nn.Linear(3, 2), sample((4, 3))
    found = al.grad(lambda layer, x: al.sum(layer(x)))(layer, x)
    np.testing.assert_allclose(found["weight"].numpy(), [x.sum(0)] * 2, rtol=1e-6)
    assert found["bias"].tolist() == [4, 4]


@pytest.mark.parametrize("mode", ["eager", "jit", "graph"])
def test_each_call_drops_afresh_and_moves_the_statistics(mode):
    model, peer, x = (
        nn.Sequential(nn.BatchNorm(3), nn.Dropout()),
        torch.nn.BatchNorm1d(3),
        sample((40, 3)),
    )
    g = al.Graph()
    feed = g.placeholder(("n", 3))
    exe = g.compile([feed], [model(feed, training=True)])
    run = {"eager": model, "jit": al.jit(model), "graph": lambda x, training: exe(x)[0]}[mode]
    first, second = (run(x, training=True).numpy() == 0 for _ in range(2))
    assert (first != second).any() and 0.3 < first.mean() < 0.7
    for _ in range(2):
        peer(torch.tensor(x))
    np.testing.assert_allclose(model(x).numpy(), peer.eval()(torch.tensor(x)).detach(), atol=1e-6)


def test_resuming_gives_the_same_bits(tmp_path):
    path, x = tmp_path / "état 1.safetensors", sample((5, 2, 6))
    runs = []
    for seed in 0, 1:
        model = small_model(seed)
        optimizer = al.optim.AdamW(model, 0.01 + seed)
        step = make_step(model, optimizer)
        for _ in range(3):
            step(x)
        (al.load_checkpoint if seed else al.save_checkpoint)(path, model, optimizer)
        runs.append(
            [step(x).item() for _ in range(3)] + [v.tolist() for v in model.variables().values()]
        )
    assert runs[0] == runs[1]
    assert set(safetensors.numpy.load_file(path)) == {
        v.name for holder in (model, optimizer) for v in holder.variables().values()
    }


def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path):
    path = tmp_path / "checkpoint"
    al.save_checkpoint(path, {"a": al.Variable(1.0), "b": al.Variable([1.0])})
    a = al.Variable(2.0, "a")
    for other, message in (
        (al.Variable(0.0, "b"), "'b': expected"),
        (al.Variable(0.0, "c"), "no 'c'"),
    ):
        with pytest.raises(ValueError, match=message):
            al.load_checkpoint(path, a, other)
    with pytest.raises(ValueError, match="two variables"):
        al.save_checkpoint(path, nn.Linear(1, 1), nn.Linear(1, 1))
    assert a.item() == 2


def test_half_precision_leaves_the_update_in_float32():
    w, x = al.Variable(al.ones((4, 4))), np.full((2, 4), 1e-3, np.float32)
    optimizer = al.optim.Adam([w], 1e-5)  # Too small a step for float16, on any scale.
    al.jit(lambda x: optimizer.minimize(al.sum(x @ w))).compile(x, precision="float16")(x)
    np.testing.assert_allclose(w.numpy(), 1 - 1e-5, rtol=1e-7)


def test_half_parameters_have_float32_state():
    w = al.Variable(al.ones(2, dtype=al.float16))
    optimizer = al.optim.Adam({"w": w}, 0.25)
    optimizer.update({"w": np.float16([1e-4, -1e-4])})  # Its square is 0 in float16.
    assert w.tolist() == [0.75, 1.25]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda w: al.optim.SGD([w], -1), "lr"),
        (lambda w: al.optim.SGD([w, w]), "twice"),
        (lambda w: al.optim.SGD([w * 1]), "Variable"),
        (lambda w: al.optim.Adam([w], betas=(0.9, 1)), "betas"),
        (lambda w: al.optim.SGD({"w": w}).update({}), "'w'"),
        (lambda w: al.optim.SGD([w]).update([al.ones(1)]), "shape"),
        (lambda w: al.optim.SGD([w]).minimize(al.sum(w)), "traced"),
        (lambda w: nn.Conv2d(3, 4, 3, groups=2), "groups"),
        (lambda w: nn.Dropout(2), "probability"),
        (lambda w: nn.BatchNorm(2)(w[None], training=True), "more than one"),
    ],
)
def test_misuse(attempt, message):
    with pytest.raises((TypeError, ValueError), match=message):
        attempt(al.Variable([1.0, 2.0]))
