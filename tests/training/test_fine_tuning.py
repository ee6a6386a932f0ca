"""Optimisers' options, mixed precision, LoRA, partial checkpoints and trainable ONNX models."""

import math
import pickle

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import numpy_helper

import alnico as al
import alnico.onnx
from alnico import nn


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def small_model():
    al.random.seed(0)
    return nn.Sequential(nn.Linear(32, 64), nn.gelu, nn.Linear(64, 4))


def values(holder):
    return {name: x.numpy().copy() for name, x in holder.variables().items()}


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_groups_accumulation_clipping_and_a_schedule_follow_pytorch(name):
    import torch

    starts = [normal(3).astype("float64"), normal(2, 2).astype("float64")]
    ours, theirs = (
        list(map(al.Variable, starts)),
        [torch.tensor(x, requires_grad=True) for x in starts],
    )

    def groups(a, b):
        return [{"params": [a], "lr": 0.3}, {"params": [b], "weight_decay": 0.0}]

    schedule = al.optim.cosine_schedule(5, warmup=2, final=0.1)
    optimizer = getattr(al.optim, name)(
        groups(*ours), 0.1, weight_decay=0.2, accumulate=3, max_grad_norm=2.0, schedule=schedule
    )
    peer = getattr(torch.optim, name)(groups(*theirs), 0.1, weight_decay=0.2)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        peer,
        lambda i: i / 2 if i < 2 else 0.1 + 0.45 * (1 + math.cos(math.pi * min((i - 2) / 3, 1))),
    )
    step = al.jit(lambda k: optimizer.minimize(sum(al.sum(al.sin(k * x)) for x in ours)))
    for call in range(1, 22):
        step(np.float64(call / 5))
        (sum((call / 5 * x).sin().sum() for x in theirs) / 3).backward()
        if call % 3 == 0:
            torch.nn.utils.clip_grad_norm_(theirs, 2.0)
            peer.step()
            peer.zero_grad()
            scheduler.step()
        assert optimizer.step.item() == call // 3
        for a, b in zip(ours, theirs, strict=True):
            np.testing.assert_allclose(a, b.detach(), rtol=1e-10)


def test_schedules():
    def factors(schedule):
        return [pickle.loads(pickle.dumps(schedule))(i).item() for i in range(8)]

    assert factors(al.optim.warmup_schedule(4)) == [0, 0.25, 0.5, 0.75, 1, 1, 1, 1]
    assert factors(al.optim.linear_schedule(6, warmup=2)) == [0, 0.5, 1, 0.75, 0.5, 0.25, 0, 0]
    assert factors(al.optim.cosine_schedule(3)) == pytest.approx([1, 0.75, 0.25, 0, 0, 0, 0, 0])


def test_clipping_keeps_structures_and_types():
    gradients = {"a": np.float16([300, 0]), "b": [np.float32([400]), None]}
    assert al.optim.global_norm(gradients).item() == 500
    clipped = al.optim.clip_by_global_norm(gradients, 5.0)
    assert (clipped["a"].dtype, clipped["a"].tolist(), clipped["b"][1]) == (
        al.float16,
        [3, 0],
        None,
    )
    assert al.optim.clip_by_global_norm(gradients, 501.0)["b"][0].tolist() == [400]


def test_wrong_options_are_named():
    model = small_model()
    with pytest.raises(ValueError, match="positive 'accumulate', got 0"):
        al.optim.Adam(model, accumulate=0)
    with pytest.raises(ValueError, match=r"got \['params', 'rate'\]"):
        al.optim.Adam([{"params": model, "rate": 1}])
    with pytest.raises(ValueError, match="given twice"):
        al.optim.Adam([{"params": model}, {"params": model[0]}])
    with pytest.raises(ValueError, match="warmup <= steps"):
        al.optim.linear_schedule(3, warmup=4)


def test_loss_scaling_rescues_small_float16_gradients():
    x, tiny = normal(8, 32), 2.0**-24

    def change(**options):
        model, precision = small_model(), options.pop("precision", "float16")
        before, optimizer = model[0].weight.numpy().copy(), al.optim.SGD(model, 1 / tiny, **options)
        al.jit(lambda x: optimizer.minimize(al.mean(model(x)) * tiny)).compile(
            x, precision=precision
        )(x)
        assert model[0].weight.dtype == al.float32
        return model[0].weight.numpy() - before

    exact = change(precision="exact")
    assert not change().any()
    np.testing.assert_allclose(
        change(loss_scale=2.0**24), exact, atol=2.0**-8 * np.abs(exact).max()
    )


def test_a_step_that_overflows_is_skipped_and_the_scale_adapts():
    model = small_model()
    optimizer = al.optim.AdamW(model, loss_scale=8.0, accumulate=2)
    step = al.jit(lambda x: optimizer.minimize(al.mean(model(x))))
    good, bad = normal(2, 32), np.full((2, 32), np.inf, np.float32)
    step(good), step(good)
    before = values(model) | values(optimizer)
    step(bad), step(good)
    after = values(model) | values(optimizer)
    changed = [name for name in before if not np.array_equal(before[name], after[name])]
    assert changed == ["optimizer.loss_scale", "optimizer.good_steps"]
    assert optimizer.loss_scale.item() == 4
    optimizer.variables()["optimizer.good_steps"].assign(1999)
    step(good), step(good)
    assert (optimizer.loss_scale.item(), optimizer.step.item()) == (8, 2)


def test_a_run_resumes_in_the_middle_of_an_accumulation(tmp_path):
    def make():
        model = small_model()
        optimizer = al.optim.AdamW(
            [{"params": model[0], "lr": 0.1}, {"params": model[2]}],
            accumulate=2,
            schedule=al.optim.linear_schedule(4),
        )
        return model, optimizer, al.jit(lambda x: optimizer.minimize(al.mean(model(x) ** 2)))

    (*first, step), (*second, resumed) = make(), make()
    for rows in 1, 2, 3:
        step(normal(rows, 32))
    al.save_checkpoint(tmp_path / "state", *first)
    assert al.load_checkpoint(tmp_path / "state", *second) == ([], [])
    step(normal(4, 32)), resumed(normal(4, 32))
    np.testing.assert_equal(values(second[0]), values(first[0]))


def test_a_checkpoint_loads_in_part(tmp_path):
    model, path = small_model(), tmp_path / "weights.safetensors"
    kept = model[2].weight.numpy().copy()
    al.save_safetensors(
        path,
        {"0.weight": normal(64, 32), "0.bias": normal(64), "head": normal(2)},
        metadata={"a": "b"},
    )
    with pytest.raises(ValueError, match=r"has no '2\.weight', '2\.bias'"):
        al.load_checkpoint(path, model)
    result = al.load_checkpoint(path, model, strict=False)
    assert (result.missing, result.unused) == (["2.weight", "2.bias"], ["head"])
    np.testing.assert_equal(
        [model[0].weight.numpy(), model[2].weight.numpy()], [normal(64, 32), kept]
    )


@pytest.mark.parametrize("quantize", [None, "int4"])
def test_lora_trains_only_its_factors_and_merges(quantize):
    model, x = small_model(), normal(8, 32)
    original = model[0].weight.numpy().copy()
    assert nn.add_lora(model, "0", rank=2, alpha=6, quantize=quantize) == ["0.weight"]
    assert list(model.parameters()) == ["0.weight.lora_A", "0.weight.lora_B"]
    assert ("0.weight" in model.variables()) == (quantize is None)
    base = al.QuantizedMatrix.from_float(original).dequantize().numpy() if quantize else original
    np.testing.assert_allclose(model[0](x), x @ base.T + model[0].bias.numpy(), atol=1e-5)

    optimizer = al.optim.Adam(model, 0.03)
    step = al.jit(lambda: optimizer.minimize(nn.mse_loss(model(x), normal(8, 4))))
    losses = [step().item() for _ in range(40)]
    assert losses[-1] < 0.7 * losses[0]
    a, b, tuned = model[0].weight.lora_A.numpy(), model[0].weight.lora_B.numpy(), model(x)
    nn.merge_lora(model)
    np.testing.assert_allclose(model.variables()["0.weight"], base + 3 * b @ a, atol=1e-5)
    np.testing.assert_allclose(model(x), tuned, atol=1e-4)


def test_lora_finds_linear_layers_and_refuses_before_it_changes_any():
    model = nn.Sequential(nn.Embedding(5, 8), nn.MultiheadAttention(8, 2))
    with pytest.raises(ValueError, match=r"'query' matches no matrix; they begin with 0\.weight"):
        nn.add_lora(model, ["out_proj", "query"])
    with pytest.raises(ValueError, match=r"cannot quantise '1\.in_proj_weight'"):
        nn.add_lora(model, quantize="int8")
    assert len(model.parameters()) == 5
    x = normal(3, 8)
    before = model[1](x, x, x)[0]
    assert nn.add_lora(model) == ["1.in_proj_weight", "1.out_proj.weight"]
    np.testing.assert_allclose(model[1](x, x, x)[0], before, atol=1e-6)


@pytest.fixture
def onnx_file(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        net (float[batch, 32] x) => (float[batch, 2] y) <float[1] two = {2}, float limit = {9}> {
            a = MatMul(x, first)
            b = BatchNormalization(a, gain, bias, mean, variance)
            c = Pow(b, two)
            d = Min(c, limit)
            y = Gemm <transB = 1> (d, second)
        }""")
    weights = {
        "first": normal(32, 32) / 6,
        "second": normal(2, 32) / 6,
        "variance": normal(32) ** 2 + 1,
    }
    weights |= {name: normal(32) / k for k, name in enumerate(("gain", "bias", "mean"), 1)}
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in weights.items())
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=200)
    return tmp_path / "model.onnx"


def run_onnx(path, x):
    return onnxruntime.InferenceSession(path).run(None, {"x": x})[0]


@pytest.mark.parametrize("lora", [None, {}, {"quantize": "int8"}])
def test_an_onnx_model_trains_and_its_weights_go_back(onnx_file, tmp_path, lora):
    net, x = alnico.onnx.load(onnx_file, trainable=True), normal(8, 32)
    assert list(net.parameters()) == ["first", "second", "gain", "bias"]
    assert net.variables().keys() - net.parameters().keys() == {"mean", "variance"}
    np.testing.assert_allclose(net(x=x)[0], run_onnx(onnx_file, x), atol=1e-5)
    if lora is not None:
        assert nn.add_lora(net, **lora) == ["first", "second"]
    optimizer = al.optim.Adam(net, 0.01)
    step = al.jit(lambda x: optimizer.minimize(nn.mse_loss(net(x)[0], normal(8, 2))))
    losses = [step(x).item() for _ in range(30)]
    assert losses[-1] < losses[0] / 2
    (tmp_path / "elsewhere").mkdir()
    alnico.onnx.save_weights(net, onnx_file, tmp_path / "elsewhere" / "tuned.onnx")
    np.testing.assert_allclose(
        run_onnx(tmp_path / "elsewhere" / "tuned.onnx", x[:3]), net(x[:3])[0], atol=1e-4
    )


def test_wrong_uses_of_a_trainable_onnx_model(onnx_file, tmp_path):
    net = alnico.onnx.load(onnx_file, trainable=True)
    with pytest.raises(TypeError, match="input 'x': expected float32, got float64"):
        net(np.ones((2, 32)))
    with pytest.raises(TypeError, match=r"expected the inputs \['x'\]"):
        net()
    with pytest.raises(ValueError, match="made from this ONNX model"):
        alnico.onnx.save_weights(small_model(), onnx_file, tmp_path / "tuned.onnx")
