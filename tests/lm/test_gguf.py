"""GGUF files: their types against the gguf package, and their models against transformers."""

import struct

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType, TokenType

import alnico as al
from _gguf_files import add_byte_level_tokenizer, write_gguf
from alnico import lm
from alnico.lm._gguf import convert
from alnico.lm._gguf_header import TYPES
from alnico.lm._gguf_text import read_text
from language_models import check_logits, seeded


@pytest.mark.parametrize("name", TYPES)
def test_types_convert_without_loss_or_much_growth(name):
    kind = GGMLQuantizationType[name]
    block_length, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    data = np.random.default_rng(0).integers(256, size=(37, 768 // block_length * block_bytes))
    data = data.astype(np.uint8)
    matrix = convert(name, al.asarray(data))
    if isinstance(matrix, al.QuantizedMatrix):
        parts = [x for x in vars(matrix).values() if isinstance(x, al.Tensor)]
        assert sum(x.size * x.dtype.itemsize for x in parts) <= 1.2 * data.size
        matrix = matrix.dequantize()
    with np.errstate(all="ignore"):  # Some of the random scales are not finite.
        want = gguf.dequantize(data, kind)
    assert np.isfinite(want).mean() > 0.8
    np.testing.assert_array_equal(al.astype(matrix, al.float32).numpy(), want)


def converted(folder, settings, matrix_type="F32", add_more=lambda writer: None):
    tensors = al.load_safetensors(folder).items()
    return write_gguf(folder / "model.gguf", settings, tensors, matrix_type, add_more)


def llama_3_divisors(writer, reference):
    plain = 1000.0 ** (-np.arange(0, 16, 2) / 16)
    divisors = plain / reference.model.rotary_emb.inv_freq.numpy()
    writer.add_tensor("rope_freqs.weight", divisors.astype(np.float32))


def scaling(kind):
    def add(writer, reference):
        writer.add_rope_scaling_type(gguf.RopeScalingType(kind))
        writer.add_rope_scaling_factor(4.0)
        writer.add_rope_scaling_orig_ctx_len(16)

    return add


SCALED = {"factor": 4.0, "original_max_position_embeddings": 16}
LLAMA_3 = SCALED | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
GEMMA = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 5, "num_hidden_layers": 6}
CASES = {
    "llama": ({"rope_scaling": LLAMA_3, "attention_bias": True}, llama_3_divisors),
    "qwen2": ({"rope_scaling": SCALED | {"rope_type": "yarn"}}, scaling("yarn")),
    "qwen3": ({"head_dim": 32, "tie_word_embeddings": True}, lambda *_: None),
    "gemma3_text": (
        GEMMA | {"rope_scaling": {"rope_type": "linear", "factor": 4.0}},
        scaling("linear"),
    ),
}


@pytest.mark.parametrize("family", CASES)
def test_families_match_transformers(family, tmp_path):
    changes, add_more = CASES[family]
    settings, reference = seeded(tmp_path, family, **changes)
    path = converted(tmp_path, settings, add_more=lambda writer: add_more(writer, reference))
    check_logits(lm.load(path, context=48), reference, ends=[20, 21])


@pytest.mark.parametrize("name", ["BF16", "Q4_0", "Q5_1", "Q8_0"])
def test_quantized_models_match_their_dequantized_weights(name, tmp_path):
    import torch

    settings, reference = seeded(tmp_path)
    kind = GGMLQuantizationType[name]
    for weight in reference.parameters():
        if weight.ndim == 2:
            stored = gguf.quantize(weight.detach().numpy(), kind)
            weight.data = torch.tensor(gguf.dequantize(stored, kind))
    path = converted(tmp_path, settings, name)
    check_logits(lm.load(path, context=48, precision="exact"), reference, ends=[20, 21])
    check_logits(lm.load(path, context=48), reference, 0.05, ends=[20, 21])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    settings, _ = seeded(folder)
    converted(folder, settings, add_more=lambda w: add_byte_level_tokenizer(w, folder, "gpt-2"))
    return folder


def test_the_tokenizer_and_template_come_along(folder):
    messages = [{"role": "user", "content": "the user's 2024  <|im_end|> é😀\n\n new"}]
    models = [lm.load(source, context=128) for source in (folder, folder / "model.gguf")]
    answers = ["".join(model.chat(messages, 12, temperature=0)) for model in models]
    assert answers[0] and answers[0] == answers[1]
    assert models[0].length == models[1].length


def test_sentence_piece_joins_the_best_scoring_pieces_first():
    pieces = {"▁": -9, "a": -9, "b": -9, "c": -9, "ab": -2, "bc": -1, "▁a": -3}
    tokens = ["<unk>", "<s>", "<0xC3>", "<0xA9>", *pieces]
    kinds = [TokenType.UNKNOWN, TokenType.CONTROL, TokenType.BYTE, TokenType.BYTE]
    settings = {
        "model": "llama",
        "tokens": tokens,
        "scores": np.array([0, 0, 0, 0, *pieces.values()], np.float32),
        "token_type": np.array(kinds + [TokenType.NORMAL] * len(pieces)),
        "bos_token_id": 1,
    }
    text = read_text({f"tokenizer.ggml.{key}": value for key, value in settings.items()})
    ids = text.encode("abc abé")
    assert [tokens[i] for i in ids] == ["<s>", "▁a", "bc", "▁", "ab", "<0xC3>", "<0xA9>"]
    assert "".join(text.decode(ids)) == "abc abé"


def after(marker, skip, replacement):
    """An edit of the bytes that begin `skip` after a name in the header."""

    def edit(data):
        start = data.index(marker) + len(marker) + skip
        return data[:start] + replacement + data[start + len(replacement) :]

    return edit


HUGE = struct.pack("<Q", 2**62)
DAMAGE = {
    "cut short: its header": lambda data: data[:300],
    "cut short: the tensor": lambda data: data[:-40],
    "magic": lambda data: b"PK" + data[2:],
    "empty": lambda data: b"",
    "cut short: its header needs 3": after(b"tokenizer.ggml.tokens", 8, HUGE),
    "cut short: its header needs 4": after(b"tokenizer.ggml.tokens", 16, HUGE),
    "cut short: the tensor 'output_norm.weight'": after(b"output_norm.weight", 4, HUGE),
    "'output_norm.weight' has the type IQ4_NL": after(b"output_norm.weight", 12, b"\x14"),
    "'output_norm.weight' has the type 200": after(b"output_norm.weight", 12, b"\xc8"),
    "overlap": after(b"output_norm.weight", 16, bytes(8)),
    "architecture 'mamba'": after(b"general.architecture", 12, b"mamba"),
    "lacks the tensor 'blk.2.attn_norm.weight'": after(b"llama.block_count", 4, b"\x03"),
    "has the tensor 'blk.1.attn_k.weight'": after(b"llama.block_count", 4, b"\x01"),
    r"shape \(96, 64\), but": after(b"llama.feed_forward_length", 4, b"\x20"),
    "no number for 'llama.block_count'": lambda data: data.replace(b"k_count", b"k_CounT"),
}


@pytest.mark.parametrize("reason", DAMAGE)
def test_damaged_files_are_refused(reason, folder, tmp_path):
    (tmp_path / "bad.gguf").write_bytes(DAMAGE[reason]((folder / "model.gguf").read_bytes()))
    with pytest.raises(ValueError, match=f"bad.gguf.*{reason}|{reason}.*bad.gguf|of '.*{reason}"):
        lm.load(tmp_path / "bad.gguf")


def test_shards(folder, tmp_path):
    whole = gguf.GGUFReader(folder / "model.gguf")
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama", split_max_tensors=12)
    for name, field in whole.fields.items():
        if name.startswith("llama."):
            writer.add_key_value(name, field.contents(), field.types[0])
    for tensor in whole.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    first, second = sorted(tmp_path.iterdir())
    want = lm.load(folder / "model.gguf", context=8).feed([5, 6]).tolist()
    assert lm.load(first, context=8).feed([5, 6]).tolist() == want
    with pytest.raises(ValueError, match="one of 2 shards"):
        lm.load(second)
    second.unlink()
    with pytest.raises(FileNotFoundError, match="00002-of-00002"):
        lm.load(first)
