"""GGUF files, as llama.cpp writes them."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import alnico as al
from alnico._weights.ggml import BLOCK_TYPES

from ._config import Config, read_config
from ._gguf_header import FLOAT_TYPES, read_header
from ._gguf_text import read_text
from ._weights import EMBEDDING, HEAD, Checkpoint, Matrix

# Mistral's files say "llama".
_FAMILIES = {"llama": "llama", "qwen2": "qwen2", "qwen3": "qwen3", "gemma3": "gemma3_text"}
# From the names of Hugging Face to those of GGUF.
_REQUIRED_SETTINGS = {
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_hidden_layers": "block_count",
    "num_attention_heads": "attention.head_count",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
}
_SETTINGS = _REQUIRED_SETTINGS | {
    "num_key_value_heads": "attention.head_count_kv",
    "head_dim": "attention.key_length",
    "max_position_embeddings": "context_length",
    "sliding_window_pattern": "attention.sliding_window_pattern",
    "final_logit_softcapping": "final_logit_softcapping",
    "rope_local_base_freq": "rope.freq_base_swa",
}
_ROTARY_SETTINGS = {
    "rope_theta": "rope.freq_base",
    "factor": "rope.scaling.factor",
    "original_max_position_embeddings": "rope.scaling.original_context_length",
    "attention_factor": "rope.scaling.yarn_attn_factor",
    "beta_fast": "rope.scaling.yarn_beta_fast",
    "beta_slow": "rope.scaling.yarn_beta_slow",
    "truncate": "rope.scaling.yarn_truncate",
}
_MODULES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}
_GEMMA_MODULES = _MODULES | {
    "post_attention_layernorm": "post_attention_norm",
    "pre_feedforward_layernorm": "ffn_norm",
    "post_feedforward_layernorm": "post_ffw_norm",
}
_ROTARY_DIVISORS = "rope_freqs.weight"  # Llama 3's scaling, worked out for each pair.
# Files do not say how Gemma 3 scales its queries, and only the model of this depth differs.
_GEMMA_27B_LAYERS = 62


class GgufFile(Checkpoint):
    def __init__(self, path: Path) -> None:
        self.source = str(path)
        header, self._places = read_header(path)
        for shard in _other_shards(path, header):
            self._places |= read_header(shard)[1]
        architecture = str(header.get("general.architecture"))
        if architecture not in _FAMILIES:
            raise ValueError(
                f"'{path}': the architecture {architecture!r} is not one of {', '.join(_FAMILIES)}"
            )
        self._modules = _GEMMA_MODULES if architecture == "gemma3" else _MODULES
        self.names = self._places.keys() - {_ROTARY_DIVISORS}
        self.config = self._read_config(header, architecture)
        self.text = read_text(header)

    def stored_name(self, name: str) -> str:
        module, _, kind = name.rpartition(".")
        if not module.startswith("model.layers."):
            return f"{self._modules[module]}.{kind}"
        _, _, layer, module = module.split(".", 3)
        return f"blk.{layer}.{self._modules[module]}.{kind}"

    def read(self, stored_name: str) -> Matrix:
        path, type_name, start, shape = self._places[stored_name]
        return convert(type_name, al.asarray(np.memmap(path, np.uint8, "r", start, shape)))

    def _read_config(self, header: Mapping[str, Any], architecture: str) -> Config:
        def translated(names: Mapping[str, str]) -> dict[str, Any]:
            keys = {name: f"{architecture}.{key}" for name, key in names.items()}
            return {name: header[key] for name, key in keys.items() if key in header}

        def number(key: str, default: Any = 0) -> Any:
            value = header.get(f"{architecture}.{key}", default)
            if not isinstance(value, int | float):
                raise ValueError(f"'{self.source}' has no number for '{architecture}.{key}'")
            return value

        for key in _REQUIRED_SETTINGS.values():
            number(key, default=None)
        if number("expert_count"):
            raise ValueError(f"'{self.source}' is a mixture of experts, which is not supported")
        embedding = self._places.get(self.stored_name(EMBEDDING))
        if embedding is None:
            raise ValueError(f"'{self.source}' lacks the tensor '{self.stored_name(EMBEDDING)}'")

        head_width = number("embedding_length") // (number("attention.head_count") or 1)
        depth = number("attention.key_length", head_width)
        rotary = translated(_ROTARY_SETTINGS)
        scaling = str(header.get(f"{architecture}.rope.scaling.type", "linear"))
        rotary["rope_type"] = scaling if scaling != "none" and "factor" in rotary else "default"
        rotary["partial_rotary_factor"] = number("rope.dimension_count", depth) / (depth or 1)
        is_27b = number("block_count") == _GEMMA_27B_LAYERS
        settings = {
            "model_type": _FAMILIES[architecture],
            "vocab_size": embedding.shape_in_bytes[0],
            "tie_word_embeddings": self.stored_name(HEAD) not in self.names,
            "num_key_value_heads": None,
            "head_dim": depth,
            "sliding_window": number("attention.sliding_window") or None,
            "query_pre_attn_scalar": head_width if is_27b else depth,
            "rope_parameters": rotary,
        }
        config = read_config(settings | translated(_SETTINGS), self.source)
        # The converter has added Gemma's 1 to its norms, and made Llama's rotary pairs neighbours.
        config = dataclasses.replace(config, norm_offset=0, interleaved=architecture == "llama")
        if _ROTARY_DIVISORS not in self._places:
            return config
        divisors, frequencies = self.read(_ROTARY_DIVISORS), config.rotary.frequencies
        if divisors.shape != frequencies.shape:
            raise ValueError(
                f"the tensor '{_ROTARY_DIVISORS}' of '{self.source}' has shape {divisors.shape}, "
                f"but the configuration needs {frequencies.shape}"
            )
        assert isinstance(divisors, al.Tensor)
        slowed = dataclasses.replace(config.rotary, frequencies=frequencies / divisors.numpy())
        return dataclasses.replace(config, rotary=slowed, windowed_rotary=slowed)


def convert(type_name: str, data: al.Tensor) -> Matrix:
    """The tensor whose rows are those of the bytes in `data`."""
    if type_name in FLOAT_TYPES:
        return al.bitcast(data, FLOAT_TYPES[type_name])
    matrix = BLOCK_TYPES[type_name].to_matrix(al.reshape(data, (-1, data.shape[-1])))
    return matrix if data.ndim == 2 else matrix.dequantize()[0]


def _other_shards(path: Path, header: Mapping[str, Any]) -> list[Path]:
    count = header.get("split.count", 1)
    if type(count) is not int or count <= 1:
        return []
    first = f"-00001-of-{count:05}.gguf"
    if not path.name.endswith(first) or count >= 10**5:
        raise ValueError(f"'{path}' is one of {count} shards: load the one that ends in '{first}'")
    stem = path.name.removesuffix(first)
    return [path.with_name(f"{stem}-{i:05}-of-{count:05}.gguf") for i in range(2, count + 1)]
