"""Published models as ONNX files from both of PyTorch's exporters, kept in build/models."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from _networks import CACHE

Feeds = dict[str, np.ndarray]

EXPORTERS = ("torchscript", "dynamo")
GPT2_LAYERS = 12


class Source(NamedTuple):
    """A network, its inputs for a batch and a length, their unknown sizes, and two sizes to try."""

    build: Callable[[], tuple[Any, Callable[..., Any]]]
    feeds: Callable[[int, int], Feeds]
    axes: dict[str, dict[int, str]]
    sizes: tuple[tuple[int, int], tuple[int, int]]


def _tokens(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).integers(1000, 20000, shape)


def _normal(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def _pretrained(kind: str, name: str, **options: Any) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(name, **options)


def _distilbert() -> tuple[Any, Callable[..., Any]]:
    model = _pretrained("AutoModel", "distilbert/distilbert-base-uncased")
    return model, lambda ids, mask: model(ids, mask).last_hidden_state


def _text(batch: int, length: int) -> Feeds:
    mask = np.ones((batch, length), np.int64)
    mask[1:, length // 2 :] = 0
    return {"input_ids": _tokens(batch, length), "attention_mask": mask}


def _t5() -> tuple[Any, Callable[..., Any]]:
    # The dynamo exporter fails on this model's fused attention.
    model = _pretrained("AutoModelForSeq2SeqLM", "google-t5/t5-small", attn_implementation="eager")
    return model, lambda ids, mask, target: model(ids, mask, target, use_cache=False).logits


def _gpt2() -> tuple[Any, Callable[..., Any]]:
    import transformers

    model = _pretrained("AutoModelForCausalLM", "openai-community/gpt2")

    def forward(ids: Any, *past: Any) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(GPT2_LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(ids, past_key_values=cache).logits
        return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    return model, forward


def gpt2_feeds(length: int, past: int) -> Feeds:
    """New tokens, and the keys and values of earlier ones."""
    cache = {f"past{i}": _normal(1, 12, past, 64) for i in range(2 * GPT2_LAYERS)}
    return {"input_ids": _tokens(1, length), **cache}


def _mobilenet() -> tuple[Any, Callable[..., Any]]:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.MobileNetV2Config(num_labels=1000, tf_padding=False)
    model = transformers.MobileNetV2ForImageClassification(config)
    # Without real statistics, the activations of a random network fade to nothing.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 96, 96))
    return model, lambda pixels: model(pixels).logits


def _resnet50() -> tuple[Any, Callable[..., Any]]:
    model = _pretrained("AutoModelForImageClassification", "microsoft/resnet-50")
    return model, lambda pixels: model(pixels).logits


_TEXT_AXES = {0: "batch", 1: "length"}

SOURCES = {
    "distilbert": Source(
        _distilbert,
        _text,
        {"input_ids": _TEXT_AXES, "attention_mask": _TEXT_AXES},
        ((1, 16), (2, 128)),
    ),
    "t5-small": Source(
        _t5,
        lambda batch, length: {**_text(batch, length), "target": _tokens(batch, length // 2)},
        {"input_ids": _TEXT_AXES, "attention_mask": _TEXT_AXES, "target": {0: "batch", 1: "made"}},
        ((1, 16), (2, 96)),
    ),
    "gpt2": Source(
        _gpt2,
        gpt2_feeds,
        {"input_ids": {1: "length"}} | {f"past{i}": {2: "past"} for i in range(2 * GPT2_LAYERS)},
        ((1, 64), (32, 8)),
    ),
    "mobilenet": Source(
        _mobilenet,
        lambda batch, side: {"pixels": _normal(batch, 3, side, side)},
        {"pixels": {0: "batch", 2: "height", 3: "width"}},
        ((1, 224), (4, 160)),
    ),
}
RESNET50 = SOURCES["mobilenet"]._replace(build=_resnet50)


def exported(name: str, exporter: str, source: Source | None = None) -> Path:
    """The file of a model, which is exported on first use."""
    path = CACHE / f"{name}-{exporter}" / "model.onnx"
    if not path.exists():
        unfinished = path.parent.with_suffix(".part")
        unfinished.mkdir(parents=True, exist_ok=True)
        _export(source or SOURCES[name], exporter == "dynamo", unfinished / path.name)
        unfinished.rename(path.parent)
    return path


def as_module(source: Source) -> Any:
    """The network in inference mode, as a PyTorch module that takes its inputs by position."""
    import torch

    model, forward = source.build()

    class Network(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, *inputs: Any) -> Any:
            return forward(*inputs)

    return Network().eval()


def _export(source: Source, dynamo: bool, path: Path) -> None:
    import torch

    feeds = source.feeds(*source.sizes[1])
    shapes = tuple(source.axes.get(name, {}) for name in feeds)
    torch.onnx.export(
        as_module(source),
        tuple(map(torch.from_numpy, feeds.values())),
        path,
        input_names=list(feeds),
        dynamo=dynamo,
        verbose=False,
        **({"dynamic_shapes": (shapes,)} if dynamo else {"dynamic_axes": source.axes}),
    )
