"""`alnico.torch.load`: what a program keeps, its files, and its errors."""

import copy
import pickle
import subprocess
import sys
import weakref

import numpy as np
import pytest
import torch
from torch import nn
from torch._higher_order_ops.scan import scan
from torch.export import Dim
from torch.nn import functional as F

import alnico as al
import alnico.torch
from alnico._cli.command import main


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


class Function(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, x):
        return self.function(self, x)


def assert_close(ours, theirs):
    theirs = torch.utils._pytree.tree_leaves(theirs)
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, torch.as_tensor(b).detach(), rtol=1e-4, atol=1e-5)


def test_nested_inputs_and_outputs_and_named_sizes():
    class Nested(nn.Module):
        def forward(self, batch, power, *, gain):
            total = batch["a"] + batch["more"][0][1:]
            return {"sum": total * gain, "none": None, "rest": (total**power, total.shape[0] * 2)}

    def inputs(n):
        return {"a": torch.randn(n, 2), "more": [torch.randn(n + 1, 2)]}

    n, gain = Dim("n", max=9), torch.tensor(3.0)
    shapes = {"batch": {"a": {0: n}, "more": [{0: n + 1}]}, "power": None, "gain": None}
    exe = alnico.torch.load(
        Nested(), {"batch": inputs(3), "power": 2, "gain": gain}, dynamic_shapes=shapes
    )
    assert [(x.name, x.shape) for x in exe.inputs] == [
        ("batch.a", ("n", 2)),
        ("batch.more.0", ("n + 1", 2)),
        ("gain", ()),
    ]
    assert [x.name for x in exe.outputs] == ["sum", "rest.0", "rest.1"]
    for size in 2, 7:
        batch = inputs(size)
        wanted = Nested()(batch, 2, gain=gain)
        wanted = wanted["sum"], wanted["rest"]
        assert_close(exe(batch, 2, gain=gain), wanted)
        assert_close(exe(batch["a"], *batch["more"], gain), wanted)
    with pytest.raises(ValueError, match="exported for power=2, got 3"):
        exe(batch, 3, gain=gain)
    with pytest.raises(TypeError, match="missing input 'gain'"):
        exe(batch, 2)
    with pytest.raises(ValueError, match=r"axis 0 of input 'batch\.a' must be at most 9"):
        exe(inputs(10), gain=gain)
    with pytest.raises(ValueError, match=r"axis 0 of input 'batch\.more\.0' must be"):
        exe(torch.ones(3, 2), torch.ones(2, 2), gain)


@pytest.mark.parametrize("trainable", [False, True])
def test_a_branch_that_the_export_took_is_checked(trainable):
    module = Function(lambda _, x: x + 1 if x.shape[0] % 2 == 0 else x - 1)
    exe = alnico.torch.load(module, torch.ones(4), dynamic_shapes=[[Dim.AUTO]], trainable=trainable)
    assert exe(torch.ones(6))[0].tolist() == [2] * 6
    with pytest.raises(ValueError, match="exported for inputs with"):
        exe(torch.ones(5))


def test_buffers_change_and_files_keep_them(tmp_path):
    def forward(self, x):
        self.total += x.sum(0)
        x.mul_(2)
        return self.norm(x) + self.total

    module = Function(forward, norm=nn.BatchNorm1d(3), total=nn.Buffer(torch.zeros(3)))
    exe = alnico.torch.load(copy.deepcopy(module), torch.randn(4, 3))
    assert [x.name for x in exe.outputs] == ["output", "x.updated"]
    for _ in range(2):
        x = torch.randn(4, 3)
        assert_close(exe(x.clone()), (module(x), x))
        exe.save(tmp_path / "model.alnico")
        exe = pickle.loads(pickle.dumps(al.load(tmp_path / "model.alnico")))
    assert set(exe.variables) == dict(module.named_buffers()).keys()
    assert_close(
        [exe.variables[name] for name, _ in module.named_buffers()], list(module.buffers())
    )


def test_branches_and_loops():
    def forward(self, x):
        y = torch.cond(x.sum() > 0, lambda x: self.layer(x), lambda x: x.cos(), (x,))
        count, z = torch.while_loop(
            lambda i, z: z.abs().sum() < 50, lambda i, z: (i + 1, z * 2), (torch.tensor(0), y)
        )
        return z, count, scan(lambda total, row: (total + row, total * row), x[0].clone(), x)

    module = Function(forward, layer=nn.Linear(2, 2).requires_grad_(False))
    exe = alnico.torch.load(module, torch.rand(3, 2), dynamic_shapes=[{0: Dim("n", min=2)}])
    for x in torch.rand(3, 2), -torch.rand(5, 2):
        y = module.layer(x) if x.sum() > 0 else x.cos()
        count = next(i for i in range(99) if (y * 2**i).abs().sum() >= 50)
        totals = x[0] + x.cumsum(0)
        assert_close(exe(x), (y * 2**count, count, totals[-1], (totals - x) * x))


def test_sizes_that_depend_on_data_or_on_floats():
    def forward(_, x):
        count = (x > 0).sum().item()
        torch._check(count <= 6)
        wider = F.interpolate(x[None, None], scale_factor=1.5, mode="linear")
        return x[x > 0], torch.arange(count), wider, x * x.shape[0] ** -0.5

    exe = alnico.torch.load(Function(forward), torch.randn(4), dynamic_shapes=[[Dim.DYNAMIC]])
    x = torch.randn(7)
    assert_close(exe(x), forward(None, x))
    with pytest.raises(ValueError, match="<= 6"):
        exe(torch.ones(7))


def test_half_layers_with_inexact_numbers_are_recognised():
    """PyTorch multiplies a half type by a number in float32, so the import has casts there."""

    def forward(self, x):
        y = torch.softmax(x * 0.3 @ x.mT, -1) @ x
        return 0.5 * y * (1.0 + torch.tanh(0.7978845608 * (y + 0.044715 * torch.pow(y, 3.0))))

    module, x = Function(forward), torch.randn(2, 9, 16).half()
    exe = alnico.torch.load(module, x)
    assert all(name in exe.explain() for name in ("attention", "gelu"))
    np.testing.assert_allclose(exe(x)[0].numpy(), module(x.double()), atol=4e-3)


def test_layers_stay_whole():
    def forward(self, x):
        x = self.gru(self.lstm(self.encoder(self.conv(x.mT).mT))[0])[0]
        return F.rms_norm(x, [4])

    module = Function(
        forward,
        conv=nn.Conv1d(3, 8, 2),
        encoder=nn.TransformerEncoderLayer(8, 2, 16, batch_first=True),
        lstm=nn.LSTM(8, 3, 2, batch_first=True, bidirectional=True),
        gru=nn.GRU(6, 4, batch_first=True),
    ).eval()
    exe = alnico.torch.load(module, torch.randn(2, 5, 3), dynamic_shapes=[{0: Dim("batch")}])
    x = torch.randn(3, 5, 3)
    assert_close(exe(x), module(x))
    titles = {box.title for box in exe._boxes()}
    assert {"attention", "layer_norm", "rms_norm"} <= titles
    assert "tanh" not in titles


@torch.library.custom_op("alnico_tests::first", mutates_args=())
def first(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


first.register_fake(torch.empty_like)


def test_one_error_lists_every_missing_operator():
    def forward(self, x):
        y = torch.cond(
            x.sum() > 0, lambda x: torch.special.airy_ai(x), lambda x: x + 1, (first(x),)
        )
        return y, self.lstm(x)[0]

    with pytest.raises(
        NotImplementedError,
        match=r"alnico_tests\.first, aten\.lstm\.input \(.*proj_size\), aten\.special_airy_ai",
    ):
        alnico.torch.load(Function(forward, lstm=nn.LSTM(2, 3, proj_size=1)), torch.ones(4, 2))


def test_wrong_arguments(tmp_path):
    (tmp_path / "text.pt2").write_text("hello")
    torch.save({}, tmp_path / "weights.pt2")
    for name in "text.pt2", "weights.pt2":
        with pytest.raises(ValueError, match=f"{name}' is not a"):
            alnico.torch.load(tmp_path / name)
    with pytest.raises(FileNotFoundError):
        alnico.torch.load(tmp_path / "none.pt2")
    with pytest.raises(TypeError, match="needs example inputs"):
        alnico.torch.load(nn.ReLU())
    with pytest.raises(TypeError, match="got dict"):
        alnico.torch.load({})


def test_the_command_line_takes_pt2_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    module, x = nn.Sequential(nn.Linear(3, 2), nn.GELU()), torch.randn(5, 3)
    torch.export.save(
        torch.export.export(module, (x[:2],), dynamic_shapes=[{0: Dim("n")}]), "model.pt2"
    )
    np.save("x.npy", x)
    for line in (
        "inspect model.pt2",
        "bench model.pt2 --repeats 1",
        "convert model.pt2",
        "run model.pt2 x.npy -o y.npy",
    ):
        assert main(line.split()) == 0, line
    assert "gelu" in capsys.readouterr().out
    assert_close([np.load("y.npy")], module(x))
    script = """import alnico, numpy, sys
print(alnico.load("model.alnico")(numpy.load("x.npy"))[0].tolist(), "torch" in sys.modules)"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True)
        == f"{np.load('y.npy').tolist()} False\n"
    )


def tied_model():
    def forward(self, ids):
        x = self.norm(self.table(ids)).tanh()
        with torch.no_grad():
            gate = self.mix(x).sigmoid()
        return self.head(self.mix(x) * gate + x.detach() * self.gain + self.noise)

    module = Function(
        forward,
        table=nn.Embedding(7, 32, padding_idx=0),
        norm=nn.BatchNorm1d(32),
        mix=nn.Linear(32, 32),
        head=nn.Linear(32, 7),
        gain=nn.Parameter(torch.ones(32), requires_grad=False),
        noise=nn.Buffer(torch.randn(32), persistent=False),
    )
    module.head.weight = module.table.weight
    return module


def test_training_follows_pytorch_and_the_weights_go_back():
    module, ids = tied_model(), torch.tensor([0, 3, 5, 3, 1])
    net = alnico.torch.load(module, ids, trainable=True)
    assert list(net.parameters()) == [
        name for name, x in module.named_parameters() if x.requires_grad
    ]
    optimizer, peer = al.optim.SGD(net, 0.01), torch.optim.SGD(module.parameters(), 0.01)
    step = al.jit(lambda ids: optimizer.minimize(al.nn.cross_entropy(net(ids)[0], ids[::-1])))
    for _ in range(3):
        peer.zero_grad()
        (loss := F.cross_entropy(module(ids), ids.flip(0))).backward()
        peer.step()
        assert_close([step(ids)], loss)
    twin = tied_model()
    twin.load_state_dict(alnico.torch.state_dict(net))
    torch.testing.assert_close(twin.state_dict(), module.state_dict(), rtol=1e-4, atol=1e-5)
    assert_close(net(ids, training=False), module.eval()(ids))
    with pytest.raises(ValueError, match="axis 0 of input 'x': expected the size 5, got 2"):
        net(ids[:2])


@pytest.mark.parametrize("quantize", [None, "int8"])
def test_lora_on_an_imported_model(quantize):
    module, ids = tied_model().eval(), torch.tensor([2, 3, 5, 3, 1])
    net = alnico.torch.load(module, ids, trainable=True)
    assert al.nn.add_lora(net, rank=2, quantize=quantize) == [
        "table.weight",
        "mix.weight",
        "head.weight",
    ]
    assert list(net.parameters()) == [
        f"{x}.weight.lora_{y}" for x in ("table", "mix") for y in "AB"
    ]
    optimizer = al.optim.Adam(net, 0.01)
    step = al.jit(lambda: optimizer.minimize(al.nn.cross_entropy(net(ids)[0], ids.flip(0))))
    losses = [step().item() for _ in range(10)]
    assert losses[-1] < losses[0] / 2
    module.load_state_dict(alnico.torch.state_dict(net))
    np.testing.assert_allclose(net(ids)[0], module(ids).detach(), atol=1e-3)


def test_dropout_follows_the_export_and_training():
    def forward(_, x):
        return F.dropout(x, 0.25), F.scaled_dot_product_attention(x, x, x, dropout_p=0.5)

    x = torch.ones(1, 200, 50)
    net = alnico.torch.load(Function(forward), x, trainable=True)
    (first, attended), (second, _) = net(x), net(x)
    assert set(first.numpy().ravel()) == {0, np.float32(1 / 0.75)}
    # Five standard deviations of each mean.
    assert abs(al.mean(first == 0).item() - 0.25) < 5 * np.sqrt(0.25 * 0.75 / x.numel())
    assert abs(al.mean(attended).item() - 1) < 5 / 200 < al.std(attended).item()
    assert al.any(first != second)
    assert_close(net(x, training=False), (x, x))
    assert alnico.torch.state_dict(net) == {}


def test_a_trainable_import_lets_go_of_the_source_weights():
    module = torch.nn.Linear(3, 2)
    storage = weakref.ref(module.weight.untyped_storage())
    net = alnico.torch.load(module, (torch.ones(1, 3),), trainable=True)
    del module
    assert storage() is None
    assert net(al.ones((1, 3)))[0].shape == (1, 2)
