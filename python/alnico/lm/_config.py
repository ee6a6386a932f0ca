"""What sets one decoder apart from another, read from a Hugging Face configuration."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from alnico import Tensor, nn

from ._rotary import Rotary, read_rotary

_MOST_LAYERS = 1024
_MOST_DEPTH = 4096
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "silu": nn.silu,
    "gelu": nn.gelu,
    "gelu_pytorch_tanh": partial(nn.gelu, approximate="tanh"),
}
# What a configuration of each family means when it leaves a setting out.
_QWEN = {"sliding_window": 4096, "max_window_layers": 28, "max_position_embeddings": 32768}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": {"max_position_embeddings": 2048},
    "mistral": {
        "num_key_value_heads": 8,
        "sliding_window": 4096,
        "max_position_embeddings": 131072,
    },
    "qwen2": _QWEN,
    "qwen3": _QWEN | {"head_dim": 128},
    "gemma3_text": {
        "vocab_size": 262208,
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "query_pre_attn_scalar": 256,
        "hidden_activation": "gelu_pytorch_tanh",
        "tie_word_embeddings": True,
        "sliding_window": 4096,
        "sliding_window_pattern": 6,
        "rope_theta": 1e6,
        "rope_local_base_freq": 1e4,
        "max_position_embeddings": 131072,
    },
}


@dataclass(frozen=True)
class Config:
    vocabulary: int
    width: int
    feed_forward_width: int
    heads: int
    groups: int  # The heads of keys and values.
    depth: int  # The features of a head.
    windows: tuple[int | None, ...]  # For each layer, how many tokens it sees, or None for all.
    rotary: Rotary
    windowed_rotary: Rotary
    eps: float
    activation: Callable[[Tensor], Tensor]
    attention_scale: float
    ties_embeddings: bool
    normalizes_heads: bool  # Queries and keys, before they are rotated.
    normalizes_branches: bool  # What attention and the feed-forward layer add.
    embedding_scale: float
    norm_offset: float  # Added to the stored weights of each norm.
    logit_cap: float | None
    interleaved: bool = False  # Whether rotary pairs are neighbours.


def read_config(given: Mapping[str, Any], source: str) -> Config:
    """From the contents of a config.json. Errors name `source`."""
    try:
        return _read(given)
    except KeyError as error:
        raise ValueError(f"'{source}' lacks the setting {error}") from None
    except ValueError as error:
        raise ValueError(f"'{source}': {error}") from None
    except (ArithmeticError, AttributeError, TypeError) as error:
        raise ValueError(f"'{source}' has a malformed setting: {error}") from None


def _read(given: Mapping[str, Any]) -> Config:
    family = given["model_type"]
    if family == "gemma3":  # The text model is one part of it.
        family, given = "gemma3_text", given["text_config"]
    if family not in _DEFAULTS:
        raise ValueError(f"the architecture {family!r} is not one of {', '.join(_DEFAULTS)}")
    settings = {"rms_norm_eps": 1e-6, "rope_theta": 1e4, **_DEFAULTS[family], **given}
    for name in ("quantization_config", "attn_logit_softcapping", "use_bidirectional_attention"):
        if settings.get(name):
            raise ValueError(f"models with the setting '{name}' are not supported")
    activation = settings.get("hidden_activation") or settings.get("hidden_act", "silu")
    if activation not in _ACTIVATIONS:
        raise ValueError(f"the activation {activation!r} is not one of {', '.join(_ACTIVATIONS)}")

    width, heads = _count(settings, "hidden_size"), _count(settings, "num_attention_heads")
    groups = _count(settings, "num_key_value_heads", default=heads)
    if heads % groups:
        raise ValueError(f"{heads} heads cannot share {groups} heads of keys and values evenly")
    depth = _count(settings, "head_dim", default=width // heads, most=_MOST_DEPTH)
    is_gemma = family == "gemma3_text"
    rotary, windowed_rotary = _rotaries(settings, depth, is_gemma)
    cap = settings.get("final_logit_softcapping")
    return Config(
        vocabulary=_count(settings, "vocab_size"),
        width=width,
        feed_forward_width=_count(settings, "intermediate_size"),
        heads=heads,
        groups=groups,
        depth=depth,
        windows=_windows(settings, family),
        rotary=rotary,
        windowed_rotary=windowed_rotary,
        eps=float(settings["rms_norm_eps"]),
        activation=_ACTIVATIONS[activation],
        attention_scale=1 / math.sqrt(settings["query_pre_attn_scalar"] if is_gemma else depth),
        ties_embeddings=bool(settings.get("tie_word_embeddings")),
        normalizes_heads=is_gemma or family == "qwen3",
        normalizes_branches=is_gemma,
        embedding_scale=math.sqrt(width) if is_gemma else 1,
        norm_offset=1 if is_gemma else 0,
        logit_cap=float(cap) if cap else None,
    )


def _count(
    settings: Mapping[str, Any], name: str, default: int | None = None, most: int = 2**31 - 1
) -> int:
    count = settings[name] if default is None or settings.get(name) is not None else default
    if type(count) is not int or not 1 <= count <= most:
        raise ValueError(f"expected an integer from 1 to {most} for '{name}', got {count!r:.80}")
    return count


def _windows(settings: Mapping[str, Any], family: str) -> tuple[int | None, ...]:
    layers = range(_count(settings, "num_hidden_layers", most=_MOST_LAYERS))
    is_qwen = family.startswith("qwen")
    may_slide = settings.get("use_sliding_window") if is_qwen else family != "llama"
    if not may_slide or settings["sliding_window"] is None:
        slides = [False] * len(layers)
    elif kinds := settings.get("layer_types"):
        if len(kinds) != len(layers):
            raise ValueError(f"'layer_types' has {len(kinds)} entries for {len(layers)} layers")
        slides = [kind == "sliding_attention" for kind in kinds]
    elif is_qwen:
        slides = [layer >= settings["max_window_layers"] for layer in layers]
    elif family == "gemma3_text":
        slides = [(layer + 1) % _count(settings, "sliding_window_pattern") != 0 for layer in layers]
    else:
        slides = [True] * len(layers)
    return tuple(_count(settings, "sliding_window") if each else None for each in slides)


def _rotaries(settings: Mapping[str, Any], depth: int, is_gemma: bool) -> tuple[Rotary, Rotary]:
    """For layers that see everything, and for those with a window."""
    # Transformers 5 gathers in `rope_parameters` what earlier versions keep in several settings.
    given = settings.get("rope_parameters") or {}
    length = _count(settings, "max_position_embeddings")
    full = {
        "rope_theta": settings["rope_theta"],
        **given.get("full_attention", given),
        **(settings.get("rope_scaling") or {}),
    }
    rotary = read_rotary(full, depth, length)
    if not is_gemma:
        return rotary, rotary
    sliding = {"rope_theta": settings["rope_local_base_freq"], **given.get("sliding_attention", {})}
    return rotary, read_rotary(sliding, depth, length)
