"""Language models of published shapes with seeded weights, which need no download."""

import zlib
from typing import Any

import numpy as np

import alnico as al
from alnico.lm import Model
from alnico.lm._config import read_config
from alnico.lm._loading import build
from alnico.lm._text import Text
from alnico.lm._weights import Checkpoint

_LLAMA_3 = {
    "model_type": "llama",
    "vocab_size": 128256,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "rms_norm_eps": 1e-5,
    "rope_theta": 500000.0,
    "max_position_embeddings": 8192,
}
LLAMA_1B = _LLAMA_3 | {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "tie_word_embeddings": True,
}
LLAMA_8B = _LLAMA_3 | {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}

# Drawing billions of numbers would take minutes, so each matrix repeats a prime number of them,
# from a place of its own.
_DRAWS = 4_194_301


class Seeded(Checkpoint):
    """A Llama of the given Hugging Face settings."""

    def __init__(self, settings: dict[str, Any], dtype: al.DType = al.bfloat16) -> None:
        self.source, self.text = "a seeded model", Text()
        self.config = config = read_config(settings, self.source)
        draws = np.random.default_rng(0).standard_normal(_DRAWS, np.float32)
        self._draws = al.astype(draws * 0.02, dtype)
        width, inner = config.width, config.feed_forward_width
        layer = {
            "input_layernorm": (width,),
            "self_attn.q_proj": (config.heads * config.depth, width),
            "self_attn.k_proj": (config.groups * config.depth, width),
            "self_attn.v_proj": (config.groups * config.depth, width),
            "self_attn.o_proj": (width, config.heads * config.depth),
            "post_attention_layernorm": (width,),
            "mlp.gate_proj": (inner, width),
            "mlp.up_proj": (inner, width),
            "mlp.down_proj": (width, inner),
        }
        shapes = {"model.embed_tokens": (config.vocabulary, width), "model.norm": (width,)}
        if not config.ties_embeddings:
            shapes["lm_head"] = (config.vocabulary, width)
        for index in range(len(config.windows)):
            shapes |= {f"model.layers.{index}.{name}": shape for name, shape in layer.items()}
        self.names = self._shapes = {f"{name}.weight": shape for name, shape in shapes.items()}

    def read(self, stored_name: str) -> al.Tensor:
        shape = self._shapes[stored_name]
        if len(shape) == 1:
            return al.ones(shape, dtype=self._draws.dtype)
        first = zlib.crc32(stored_name.encode()) % _DRAWS
        last = first + shape[0] * shape[1]
        return al.reshape(al.tile(self._draws, (last // _DRAWS + 1,))[first:last], shape)


def seeded_model(settings: dict[str, Any], dtype: al.DType = al.bfloat16, **options: Any) -> Model:
    """The options are those of `alnico.lm.load`."""
    return build(Seeded(settings, dtype), **options)
