"""Whole networks from transformers and timm, against PyTorch."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import alnico as al
import alnico.torch
from torch_architectures import ARCHITECTURES, dynamic_shapes, seeded

QUICK = {"distilbert"}
NAMES = [x if x in QUICK else pytest.param(x, marks=pytest.mark.torch_sweep) for x in ARCHITECTURES]
# Each is a batch and a length.
EXPORTED, OTHER = (2, 8), (3, 12)


def assert_close(ours, theirs, scale=None):
    theirs = theirs.detach().numpy()
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * (scale or np.abs(theirs).max()))


@pytest.mark.parametrize("name", NAMES)
def test_results_at_three_sizes_and_gradients(name):
    model, make_inputs = seeded(name), ARCHITECTURES[name].inputs
    program = torch.export.export(
        model, (), make_inputs(*EXPORTED), dynamic_shapes=dynamic_shapes(name)
    )
    executable = alnico.torch.load(program)
    for size in EXPORTED, (1, 8), OTHER:
        inputs = make_inputs(*size)
        wanted = tree_leaves(model(**inputs))
        for ours, theirs in zip(executable(**inputs), wanted, strict=True):
            assert_close(ours, theirs)

    net, weights = alnico.torch.load(program, trainable=True), torch.randn_like(wanted[0])
    (wanted[0] * weights).sum().backward()
    found = al.grad(lambda net: al.sum(net(**inputs)[0] * weights))(net)
    gradients = {key: x.grad for key, x in model.named_parameters() if x.requires_grad}
    assert list(found) == list(gradients)
    # Some gradients, such as that of the keys' bias, are zero but for rounding.
    largest = max(x.abs().max().item() for x in gradients.values() if x is not None)
    for key, theirs in gradients.items():
        assert_close(
            found[key], torch.zeros(found[key].shape) if theirs is None else theirs, largest
        )


@pytest.mark.torch_sweep
@pytest.mark.parametrize("name", ["bert", "llama", "t5", "resnet", "swin", "timm-efficientnet"])
@pytest.mark.filterwarnings("error:alnico leaves")
def test_compiled_results_and_gradients(name):
    torch.compiler.reset()
    model = seeded(name)
    fast = torch.compile(model, backend=alnico.torch.backend)
    for size in EXPORTED, OTHER:
        inputs = ARCHITECTURES[name].inputs(*size)
        wanted = tree_leaves(model(**inputs))[0]
        with torch.no_grad():
            assert_close(tree_leaves(fast(**inputs))[0], wanted)
    weights, parameters = torch.randn_like(wanted), list(model.parameters())
    found, gradients = (
        torch.autograd.grad((y * weights).sum(), parameters, materialize_grads=True)
        for y in (tree_leaves(fast(**inputs))[0], wanted)
    )
    largest = max(x.abs().max().item() for x in gradients)
    for ours, theirs in zip(found, gradients, strict=True):
        assert_close(ours, theirs, largest)
