"""What ONNX Runtime's quantisers and optimisers make of three kinds of network."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from onnxruntime import quantization
from onnxruntime.transformers import float16, optimizer
from torch import nn

import alnico.onnx
from onnx_models import Samples, normal, reference

pytestmark = pytest.mark.filterwarnings("ignore")


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(
            nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU6(), nn.MaxPool2d(2)
        )
        self.second = nn.Conv2d(8, 8, 3, padding=1)
        self.third = nn.Sequential(nn.Conv2d(8, 8, 1), nn.LeakyReLU(), nn.AvgPool2d(2))
        self.head = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 5), nn.Softmax(1))

    def forward(self, x):
        x = self.first(x)
        x = self.third((self.second(x) + x).relu())
        return self.head(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1) * 8)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(6, 16, bidirectional=True), nn.GRU(32, 8)
        self.head = nn.Linear(8, 5)

    def forward(self, x):
        return self.head(self.gru(self.lstm(x)[0])[0])


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"hidden_size": 32, "num_attention_heads": 4, "intermediate_size": 64}
        config = transformers.BertConfig(
            vocab_size=50, num_hidden_layers=1, attn_implementation="eager", **sizes
        )
        self.bert = transformers.BertModel(config)

    def forward(self, x):
        return self.bert(x).last_hidden_state


INPUTS = {
    Convolutional: normal(2, 3, 12, 12),
    Recurrent: normal(7, 2, 6),
    Transformer: np.arange(14).reshape(2, 7),
}


def dynamic(weight_type, **options):
    def tool(source, target, feeds):
        quantization.quantize_dynamic(
            source, target, weight_type=weight_type, reduce_range=True, **options
        )

    return tool


def static(form):
    def tool(source, target, feeds):
        types = {"activation_type": quantization.QuantType.QUInt8, "reduce_range": True}
        quantization.quantize_static(source, target, Samples(feeds), form, **types)

    return tool


def optimize_graph(source, target, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(target), 4
    onnxruntime.InferenceSession(source, options)


def optimize_transformer(source, target, feeds):
    model = optimizer.optimize_model(str(source), "bert", 4, 32, opt_level=0).model
    if all(opset.domain != "com.microsoft" for opset in model.opset_import):
        model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    onnx.save(model, target)


def to_float16(source, target, feeds):
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


BYTES = {"DefaultTensorType": onnx.TensorProto.FLOAT}
# The steps, and the error that their roundings explain, as a share of the results' range.
TOOLS = {
    "graph optimiser": ([optimize_graph], 1e-4),
    "transformer optimiser": ([optimize_transformer], 1e-4),
    "float16": ([optimize_transformer, to_float16], 5e-3),
    "dynamic": ([dynamic(quantization.QuantType.QUInt8)], 0.02),
    "dynamic by channel, optimised": (
        [dynamic(quantization.QuantType.QInt8, per_channel=True), optimize_graph],
        0.02,
    ),
    "optimised, dynamic": (
        [optimize_transformer, dynamic(quantization.QuantType.QUInt8, extra_options=BYTES)],
        0.02,
    ),
    "operators": ([static(quantization.QuantFormat.QOperator)], 0.02),
    "QDQ, optimised": ([static(quantization.QuantFormat.QDQ), optimize_graph], 0.02),
}


@pytest.fixture(scope="module", params=INPUTS)
def exported(request, tmp_path_factory):
    torch.manual_seed(0)
    path, x = tmp_path_factory.mktemp("export") / "model.onnx", INPUTS[request.param]
    network = request.param().eval()
    options = {"input_names": ["x"], "opset_version": 17, "dynamo": False}
    torch.onnx.export(network, (torch.tensor(x),), path, **options)
    return path, {"x": x}


@pytest.mark.parametrize("name", TOOLS)
def test_tool(exported, name, tmp_path):
    (path, feeds), (steps, share) = exported, TOOLS[name]
    for i, step in enumerate(steps):
        step(path, path := tmp_path / f"{i}.onnx", feeds)
    (expected,) = reference(path).run(None, feeds)
    (actual,) = alnico.onnx.load(path)(**feeds)
    np.testing.assert_allclose(actual.numpy(), expected, atol=share * np.ptp(expected), strict=True)
