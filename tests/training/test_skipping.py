"""Which parameters an optimiser moves, and how it treats half and complex types."""

import pickle

import numpy as np
import pytest
import torch

import alnico as al
from alnico import nn

OPTIMIZERS = {
    "SGD": {"momentum": 0.9, "weight_decay": 0.1},
    "Adam": {"weight_decay": 0.1, "amsgrad": True},
    "AdamW": {},
}


def pair(name, values, **options):
    ours = [al.Variable(value) for value in values]
    theirs = [torch.tensor(value, requires_grad=True) for value in values]
    options = {"lr": 0.1} | OPTIMIZERS[name] | options
    optimizers = (
        getattr(al.optim, name)(ours, **options),
        getattr(torch.optim, name)(theirs, **options),
    )
    return ours, theirs, *optimizers


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_unreached_and_frozen_parameters_are_skipped_as_in_pytorch(name):
    ours, theirs, optimizer, peer = pair(name, [np.array(x) for x in (1.0, 2.0, 3.0)])

    @al.jit
    def step(reaches):
        a, b, c = ours
        return optimizer.minimize(a * a * (b if reaches else al.stop_gradient(b)) + c * c)

    for reaches, trains in [(False, True), (False, False), (True, False), (True, True)] * 2:
        ours[2].trainable = theirs[2].requires_grad = trains
        step(reaches)
        a, b, c = theirs
        peer.zero_grad()
        (a * a * (b if reaches else b.detach()) + c * c).backward()
        peer.step()
        np.testing.assert_allclose([x.item() for x in ours], [x.item() for x in theirs], rtol=1e-9)


def test_a_parameter_that_was_frozen_from_the_start_can_be_unfrozen():
    layer = nn.Linear(1, 1)
    layer.bias.trainable, layer.bias = False, al.zeros(1)
    optimizer = al.optim.Adam(layer, lr=0.1)
    step = al.jit(lambda x: optimizer.minimize(al.sum(layer(x))))
    for trains, bias in (False, 0), (True, -0.1), (False, -0.1), (True, -0.2):
        layer.bias.trainable = trains
        step(al.ones(1))
        assert layer.bias.item() == pytest.approx(bias)
    optimizer.update({"weight": al.ones((1, 1)), "bias": None})
    assert layer.bias.item() == pytest.approx(-0.2)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_complex_parameters_move_as_in_pytorch(name):
    (ours,), (theirs,), optimizer, peer = pair(name, [np.array([0j, 1 - 2j])])
    for gradient in np.array([[3 + 4j, 1j], [1 - 9j, 2]]):
        optimizer.update([gradient])
        theirs.grad = torch.tensor(gradient)
        peer.step()
        np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), rtol=1e-9)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_small_updates_of_half_types_add_up(name, dtype, tmp_path):
    weight = al.Variable(1.0, "w", dtype=dtype)
    optimizer = getattr(al.optim, name)([weight], lr=1e-4)
    for _ in range(1000):
        optimizer.update([al.ones((), dtype=dtype)])
    assert weight.item() == pytest.approx(0.9, abs=2**-9)
    weight.assign(al.asarray(4.0, dtype=dtype))  # This must win over the master copy.
    optimizer.update([al.ones((), dtype=dtype)])
    assert weight.item() == 4

    # Release 0.1 saved neither master copies nor skipped steps.
    state = {
        k: v for k, v in optimizer.variables().items() if "master" not in k and "skip" not in k
    }
    al.save_checkpoint(tmp_path / "old", weight, state)
    al.load_checkpoint(tmp_path / "old", weight, optimizer)
    optimizer.update([al.ones((), dtype=dtype)])
    assert weight.item() == 4


def test_setting_a_variable_assigns():
    layer = nn.Linear(2, 1)
    weight, optimizer = layer.weight, al.optim.SGD(layer)
    layer.weight = al.zeros((1, 2))
    assert layer.parameters()["weight"] is weight and weight.tolist() == [[0, 0]]
    with pytest.raises(ValueError, match=r"set it to an al\.Variable"):
        layer.weight = al.zeros(3)
    for own in optimizer, pickle.loads(pickle.dumps(optimizer)):
        own.lr.assign(al.asarray(0.5))
        assert own.lr.item() == 0.5
