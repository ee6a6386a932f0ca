"""Whole networks against ONNX Runtime."""

import onnxruntime
import pytest

import alnico.onnx
from _exports import EXPORTERS, SOURCES, exported
from _networks import (
    LIGHT_NETWORKS,
    assert_similar,
    images,
    light_network,
    minilm_path,
    resnet50_path,
    tokens,
)
from onnx_models import assert_close, check

HEAVY = "bvlc_alexnet", "resnet50", "vgg19", "zfnet512"


def test_minilm():
    executable = check(minilm_path(), tokens(1, 7), tokens(3, 50))
    assert executable.outputs[0].shape == ("batch_size", "sequence_length", 384)
    steps = [step.name for step in executable.profile(**tokens(1, 7), repeats=1).steps]
    for operation, count in ("attention", 6), ("gelu", 6), ("layer_norm", 13):
        assert sum(operation in step for step in steps) == count


def test_resnet50():
    executable = check(resnet50_path(), images(1), images(2), levels=[1])
    assert "batch_norm" not in executable.explain((1, 3, 224, 224))


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.models] * (name in HEAVY)) for name in LIGHT_NETWORKS],
)
def test_light_network(name):
    path, feeds = light_network(name)
    check(path, feeds, levels=[1])


def test_quantized_minilm():
    path = minilm_path("model_quantized")
    executable, session = alnico.onnx.load(path), onnxruntime.InferenceSession(path)
    for feeds in tokens(1, 7), tokens(3, 50):
        assert_similar(executable(**feeds)[0].numpy(), session.run(None, feeds)[0])
    assert executable.explain(*[(1, 7)] * 3).count("integer_matmul") == 36


@pytest.mark.models
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("name", SOURCES)
def test_exported_model(name, exporter, tmp_path):
    feeds = [SOURCES[name].feeds(*size) for size in SOURCES[name].sizes]
    executable = check(exported(name, exporter), *feeds, levels=[1])
    assert "only a run can tell" not in executable.explain(*(x.shape for x in feeds[0].values()))
    executable.save(tmp_path / "model.alnico")
    saved = alnico.load(tmp_path / "model.alnico")
    assert_close(saved(**feeds[0])[0], executable(**feeds[0])[0].numpy())
