"""Writing GGUF files as llama.cpp's converter does, and quantising them with llama.cpp itself."""

import ctypes
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import gguf
import numpy as np

import alnico as al

_ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
}


def write_gguf(
    path: Path,
    settings: dict[str, Any],
    tensors: Iterable[tuple[str, al.Tensor]],
    matrix_type: str = "F16",
    add_more: Callable[[gguf.GGUFWriter], object] = lambda writer: None,
) -> Path:
    """From the settings and the named tensors of a Hugging Face model.

    `add_more` may add a tokenizer, or other settings.
    """
    family, heads = settings["model_type"], settings["num_attention_heads"]
    depth = settings.get("head_dim") or settings["hidden_size"] // heads
    unfinished = path.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, gguf.MODEL_ARCH_NAMES[_ARCHITECTURES[family]])
    writer.add_vocab_size(settings["vocab_size"])
    writer.add_context_length(settings["max_position_embeddings"])
    writer.add_embedding_length(settings["hidden_size"])
    writer.add_feed_forward_length(settings["intermediate_size"])
    writer.add_block_count(settings["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(settings["num_key_value_heads"])
    writer.add_key_length(depth)
    writer.add_value_length(depth)
    writer.add_layer_norm_rms_eps(settings["rms_norm_eps"])
    writer.add_rope_freq_base(settings["rope_theta"])
    if family == "gemma3_text":
        writer.add_sliding_window(settings["sliding_window"])
    add_more(writer)
    if gguf.Keys.Tokenizer.MODEL not in writer.kv_data[0]:
        writer.add_tokenizer_model("none")

    names = gguf.get_tensor_name_map(_ARCHITECTURES[family], settings["num_hidden_layers"])
    for name, tensor in tensors:
        array = al.astype(tensor, al.float32).numpy()
        if family == "llama" and (".q_proj." in name or ".k_proj." in name):
            halves = array.reshape(-1, 2, depth // 2, *array.shape[1:])
            array = halves.swapaxes(1, 2).reshape(array.shape)
        if family == "gemma3_text" and name.endswith("norm.weight"):
            array = array + 1
        kind = gguf.GGMLQuantizationType[matrix_type if array.ndim == 2 else "F32"]
        stored_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(stored_name, gguf.quantize(array, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return unfinished.replace(path)


def add_byte_level_tokenizer(writer: gguf.GGUFWriter, folder: Path, split: str) -> None:
    """The tokenizer and template of a Hugging Face folder. `split` names its pre-tokenizer."""
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | added
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(split)
    writer.add_token_list(tokens)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if token in added else kinds.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def convert_smollm(folder: Path, path: Path) -> Path:
    settings = json.loads((folder / "config.json").read_bytes())
    tensors = al.load_safetensors(folder, mmap=True).items()
    return write_gguf(
        path, settings, tensors, "F16", lambda w: add_byte_level_tokenizer(w, folder, "smollm")
    )


def quantize(source: Path, target: Path, kind: str) -> Path:
    """`kind` is a mixture such as "Q4_K_M"."""
    import llama_cpp
    from llama_cpp._logger import set_verbose

    set_verbose(False)
    options = llama_cpp.llama_model_quantize_default_params()
    options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
    unfinished = target.with_suffix(".part")
    if llama_cpp.llama_model_quantize(bytes(source), bytes(unfinished), ctypes.byref(options)):
        raise RuntimeError(f"llama.cpp could not quantise {source} to {kind}")
    return unfinished.replace(target)


class LlamaCpp:
    """llama.cpp, with the methods of an `alnico.lm.Model`."""

    def __init__(self, path: Path, context: int, **options: Any) -> None:
        import llama_cpp

        self._llama = llama_cpp.Llama(str(path), n_ctx=context, verbose=False, **options)

    def feed(self, tokens: Iterable[int]) -> np.ndarray:
        self._llama.eval(list(tokens))
        logits = self._llama._ctx.get_logits_ith(-1)
        return np.ctypeslib.as_array(logits, (self._llama.n_vocab(),)).copy()

    def truncate(self, length: int) -> None:
        self._llama.n_tokens = length

    def encode(self, text: str) -> list[int]:
        return self._llama.tokenize(text.encode(), add_bos=False, special=True)
