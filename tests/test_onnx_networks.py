"""Whole networks against ONNX Runtime."""

import math
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from _networks import images, minilm_path, resnet50_path, tokens
from onnx_models import check, normal

LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"


def test_minilm():
    executable = check(minilm_path(), tokens(1, 7), tokens(3, 50))
    assert executable.outputs[0].shape == ("batch_size", "sequence_length", 384)
    steps = [step.name for step in executable.profile(**tokens(1, 7), repeats=1).steps]
    for operation, count in ("attention", 6), ("gelu", 6), ("layer_norm", 13):
        assert sum(operation in step for step in steps) == count


def test_resnet50():
    executable = check(resnet50_path(), images(1), images(2), levels=[1])
    assert "batch_norm" not in executable.explain((1, 3, 224, 224))


def with_seeded_weights(model):
    """These files fill each weight with one number, which would hide most errors."""
    graph, rng = model.graph, np.random.default_rng(0)
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape = shapes[node.input[0]]
        fan_in = math.prod(shape[1:])
        weight = rng.random(shape, np.float32)
        weight = (weight - 0.5) * math.sqrt(12 / fan_in) if fan_in > 1 else weight + 0.5
        graph.initializer.append(numpy_helper.from_array(weight, node.output[0]))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":  # A saturated softmax would hide them too.
        graph.output.add(name=graph.node[-1].input[0])
    model.ir_version = 7
    return model


@pytest.mark.parametrize(
    "name", ["densenet121", "inception_v1", "inception_v2", "shufflenet", "squeezenet"]
)
def test_light_network(name):
    model = with_seeded_weights(onnx.load(LIGHT / f"light_{name}.onnx"))
    weights = {tensor.name for tensor in model.graph.initializer}
    (port,) = (port.name for port in model.graph.input if port.name not in weights)
    check(model, {port: normal(1, 3, 224, 224)}, levels=[1])
