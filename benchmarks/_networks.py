"""The benchmarked models as ONNX files, and inputs for them. The tests use them too."""

import itertools
import os
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper

import alnico as al

CACHE = Path(__file__).resolve().parent.parent / "build" / "models"


def minilm_path() -> Path:
    """all-MiniLM-L6-v2, a six-layer BERT."""
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def resnet50_path() -> Path:
    """ResNet-50 with timm's weights, any batch size, and its batch normalisations unfolded."""
    path = CACHE / "resnet50.onnx"
    if not path.exists():
        weights = al.load_safetensors(hf_hub_download("timm/resnet50.a1_in1k", "model.safetensors"))
        CACHE.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}.partial")
        partial.write_bytes(
            _resnet50({k: v.numpy() for k, v in weights.items()}).SerializeToString()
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
