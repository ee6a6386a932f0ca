"""The benchmarked models as ONNX files, and inputs for them. The tests use them too."""

import itertools
import math
import os
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

import alnico as al

CACHE = Path(__file__).resolve().parent.parent / "build" / "models"
LIGHT_NETWORKS = (
    "bvlc_alexnet",
    "densenet121",
    "inception_v1",
    "inception_v2",
    "resnet50",
    "shufflenet",
    "squeezenet",
    "vgg19",
    "zfnet512",
)


def minilm_path(variant: str = "model") -> Path:
    """all-MiniLM-L6-v2, a six-layer BERT."""
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx"))


def assert_similar(actual: np.ndarray, expected: np.ndarray) -> None:
    """For quantised models, in which one rounding that goes the other way spreads to all values."""
    lengths = np.linalg.norm(actual, axis=-1) * np.linalg.norm(expected, axis=-1)
    assert ((actual * expected).sum(-1) / lengths).min() > 0.98


def light_network(name: str) -> tuple[Path, dict[str, np.ndarray]]:
    """One of the networks in the onnx package, and its input.

    Those files fill each weight with one number, which would hide most errors, so here the weights
    are seeded random numbers.
    """
    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    graph, rng = model.graph, np.random.default_rng(0)
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    (port,) = (port.name for port in graph.input if port.name not in shapes)
    path = CACHE / f"light_{name}.onnx"
    if not path.exists():
        for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
            shape = shapes[node.input[0]]
            fan_in = math.prod(shape[1:])
            weight = rng.random(shape, np.float32)
            weight = (weight - 0.5) * math.sqrt(12 / fan_in) if fan_in > 1 else weight + 0.5
            graph.initializer.append(numpy_helper.from_array(weight, node.output[0]))
            graph.node.remove(node)
        graph.ClearField(
            "input"
        )  # Weights that are inputs too would stop a peer from folding them.
        graph.input.append(helper.make_tensor_value_info(port, TensorProto.FLOAT, [1, 3, 224, 224]))
        if graph.node[-1].op_type == "Softmax":  # A saturated softmax would hide errors too.
            graph.output.add(name=graph.node[-1].input[0])
        model.ir_version = 7
        _save(model, path)
    return path, {port: images(1)["images"]}


def _save(model: onnx.ModelProto, path: Path) -> None:
    CACHE.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(f".{os.getpid()}.partial")
    partial.write_bytes(model.SerializeToString())
    partial.replace(path)


def resnet50_path() -> Path:
    """ResNet-50 with timm's weights, any batch size, and its batch normalisations unfolded."""
    path = CACHE / "resnet50.onnx"
    if not path.exists():
        weights = al.load_safetensors(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))
        _save(_resnet50({k: v.numpy() for k, v in weights.items()}), path)
    return path


def statically_quantized(source: Path, inputs: dict[str, np.ndarray]) -> Path:
    """A model as ONNX Runtime's `quantize_static` writes it, calibrated on one set of inputs.

    The weights have 7 bits, since its products saturate with more on CPUs that lack VNNI.
    """
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):
        samples = iter([inputs])

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.samples, None)

    path = source.with_suffix(".int8.onnx")
    if not path.exists():
        partial = path.with_suffix(f".{os.getpid()}.partial.onnx")
        quantization.quant_pre_process(source, partial, skip_symbolic_shape=True)
        quantization.quantize_static(
            partial,
            partial,
            Calibration(),
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
        partial.replace(path)
    return path


def tokens(batch: int, length: int) -> dict[str, np.ndarray]:
    """MiniLM's inputs. Each sentence after the first ends in more padding."""
    lengths = np.maximum(length - 3 * np.arange(batch), 1)
    return {
        "input_ids": np.random.default_rng(0).integers(1000, 30000, (batch, length)),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
        "token_type_ids": np.zeros((batch, length), np.int64),
    }


def images(batch: int) -> dict[str, np.ndarray]:
    """ResNet-50's input."""
    return {"images": np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)}


def _resnet50(weights: dict[str, np.ndarray]) -> onnx.ModelProto:
    nodes = []

    def node(operator: str, *inputs: str, **attributes: object) -> str:
        name = f"{operator}_{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv_norm(x: str, conv: str, norm: str, stride: int = 1) -> str:
        size = weights[f"{conv}.weight"].shape[-1]
        window = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [stride] * 2}
        statistics = (f"{norm}.{x}" for x in ("weight", "bias", "running_mean", "running_var"))
        return node("BatchNormalization", node("Conv", x, f"{conv}.weight", **window), *statistics)

    x = node("Relu", conv_norm("images", "conv1", "bn1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], pads=[1] * 4, strides=[2, 2])
    for stage, blocks in enumerate((3, 4, 6, 3), 1):
        for block in range(blocks):
            name, stride = f"layer{stage}.{block}", 2 if stage > 1 and block == 0 else 1
            y = node("Relu", conv_norm(x, f"{name}.conv1", f"{name}.bn1"))
            y = node("Relu", conv_norm(y, f"{name}.conv2", f"{name}.bn2", stride))
            y = conv_norm(y, f"{name}.conv3", f"{name}.bn3")
            if block == 0:
                x = conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
            x = node("Relu", node("Add", y, x))
    features = node("Flatten", node("GlobalAveragePool", x))
    nodes.append(helper.make_node("Gemm", [features, "fc.weight", "fc.bias"], ["logits"], transB=1))

    used = set(itertools.chain.from_iterable(node.input for node in nodes))
    graph = helper.make_graph(
        nodes,
        "resnet50",
        [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])],
        [numpy_helper.from_array(array, name) for name, array in weights.items() if name in used],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
