"""The back end of `torch.compile`."""

import copy
import pkgutil
import sys
import tomllib
import warnings
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close

import alnico.torch
from alnico.torch._segment import Segment

pytestmark = pytest.mark.filterwarnings("error:alnico leaves")


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


@pytest.fixture
def packings(monkeypatch):
    """How many weights each compilation packed."""
    counts, original = [], Segment._compile
    monkeypatch.setattr(
        Segment,
        "_compile",
        lambda self, weights: counts.append(len(weights)) or original(self, weights),
    )
    return counts


def compiled(function, **options):
    return torch.compile(function, backend=alnico.torch.backend, **options)


def test_the_entry_point_names_the_back_end():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert (
        pkgutil.resolve_name(project["entry-points"]["torch_dynamo_backends"]["alnico"])
        is alnico.torch.backend
    )


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(
            nn.Conv2d(3, 8, 3, bias=False),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.GroupNorm(2, 8, eps=0.1),
            nn.AdaptiveAvgPool2d(2),
        )
        self.table, self.norm = nn.Embedding(5, 8, padding_idx=1), nn.LayerNorm(8, eps=0.1)

    def forward(self, x, ids):
        x = self.norm(self.image(x).flatten(2).mT + self.table(ids))[:, None]
        return F.gelu(F.scaled_dot_product_attention(x, x, x, is_causal=True))


def test_training_follows_pytorch():
    theirs = Mixed()
    ours = copy.deepcopy(theirs)
    pairs = [
        (run, torch.optim.SGD(model.parameters(), 0.1))
        for run, model in ((compiled(ours), ours), (theirs, theirs))
    ]
    for _ in range(3):
        x, ids = (
            torch.randn(2, 3, 8, 8).to(memory_format=torch.channels_last),
            torch.randint(5, (2, 4)),
        )
        for run, optimizer in pairs:
            optimizer.zero_grad()
            run(x, ids).mul_(2).square().mean().backward()
            optimizer.step()
    assert_close(ours.state_dict(), theirs.state_dict())


def test_sizes_and_numbers_that_vary(packings):
    def function(x, shift):
        return x.reshape(x.shape[0] * 2, -1).softmax(0) + shift, x.shape[0] + shift

    fast = compiled(function, dynamic=True)
    for size, shift in (3, 5), (4, -2), (9, 7):
        x = torch.randn(size, 6)
        assert_close(fast(x, shift), function(x, shift))
    assert len(packings) == 1


def test_tensors_that_the_function_makes():
    def function(x):
        return torch.cat([torch.tensor([]), x * torch.tensor([1.0, 2.0])])

    x = torch.randn(3, 2)
    assert_close(compiled(function)(x), function(x))


def test_views_and_writes_alias_as_in_pytorch():
    def function(x):
        x[0] += 1
        y = x.T.sin()
        return x[1:], y, y[0], y.clone(), x.clone(), torch.zeros(2)

    x = torch.randn(3, 4)
    twin, fast = x.clone(), compiled(function)
    for _ in range(2):
        found, wanted = fast(x), function(twin)
        for i, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
            assert ours.stride() == theirs.stride()
            ours += i
            theirs += i
        assert_close((found, x), (wanted, twin))


@pytest.mark.parametrize("is_mapped", [False, True] if sys.platform == "linux" else [False])
@torch.no_grad()
def test_changed_weights_are_seen_and_others_are_packed_once(packings, is_mapped, tmp_path):
    model, x = nn.Sequential(nn.Linear(16, 16), nn.Linear(16, 4)), torch.randn(2, 16)
    weight, fast = model[0].weight, compiled(model)
    if is_mapped:
        torch.save(weight, tmp_path / "weight.pt")
        weight.data = torch.load(tmp_path / "weight.pt", mmap=True)

    def run(times):
        for _ in range(times):
            assert_close(fast(x), model(x))

    run(3)
    assert packings == [4]
    weight.add_(1)
    run(2)
    weight.add_(1)
    run(2)
    assert packings == [4, 3]
    run(8)
    assert packings == [4, 3, 4]
    # These change no version.
    weight.data.mul_(2)
    run(1)
    model[1].weight.data[3, 5] = 9
    run(1)
    model[1].bias.data = torch.ones(4)
    run(1)
    assert packings[3:] == [3, 2, 1]


@pytest.mark.parametrize("is_early", [False, True])
@torch.no_grad()
def test_a_weight_that_numpy_shares_is_read_in_place(packings, is_early):
    model, x = nn.Sequential(nn.Linear(16, 16)), torch.randn(2, 16)
    fast = compiled(model)
    if not is_early:
        fast(x)
    array = model[0].weight.numpy()
    for _ in range(8):
        assert_close(fast(x), model(x))
        array[3, 5] += 1
    assert packings == ([1] if is_early else [2, 1])


@torch.no_grad()
def test_modules_that_share_code_keep_their_own_weights(packings):
    models, x = [nn.Sequential(nn.Linear(4, 4)) for _ in range(2)], torch.randn(2, 4)
    fast = compiled(lambda model, x: model(x))
    for model in models * 4:
        assert_close(fast(model, x), model(x))
    assert packings == [2, 0, 2]


@torch.library.custom_op("alnico_tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x * 2


twice.register_fake(torch.empty_like)
twice.register_autograd(lambda _, gradient: twice(gradient))


def test_what_we_lack_runs_in_pytorch_with_one_warning():
    def function(x):
        y = x.sin()
        return twice(twice(y.T).cos().T + y).sum()

    x = torch.randn(3, 4, requires_grad=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours = compiled(function)(x)
        assert_close(torch.autograd.grad(ours, x), torch.autograd.grad(function(x), x))
    assert_close(ours, function(x))
    told = [str(x.message) for x in caught if "alnico" in str(x.message)]
    assert told == ["alnico leaves these operators to PyTorch: alnico_tests.twice"]


def test_dropout_follows_pytorchs_seed_and_its_gradient_agrees():
    fast, x = compiled(lambda x: F.dropout(x, 0.5)), torch.ones(1000, requires_grad=True)
    torch.manual_seed(1)
    first, second = fast(x), fast(x)
    torch.manual_seed(1)
    assert torch.equal(fast(x), first)
    assert not torch.equal(first, second)
    assert torch.equal(*torch.autograd.grad(first.sum(), x), first)


def test_options():
    x = torch.full((2, 2), 1 + 2**-10)
    assert compiled(lambda x: x @ x, options={"precision": "bfloat16"})(x).tolist() == [[2, 2]] * 2
    with pytest.raises(Exception, match="speed"):
        compiled(lambda x: x + 1, options={"speed": 11})(x)
