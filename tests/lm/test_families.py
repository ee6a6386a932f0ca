"""Each family against transformers."""

import json

import pytest

import alnico as al
from alnico import lm
from language_models import TOKENS, check_logits, logits_of, seeded

LLAMA_3 = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 32}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}
GEMMA = {
    "head_dim": 32,
    "query_pre_attn_scalar": 24,
    "sliding_window": 5,
    "sliding_window_pattern": 2,
    "rope_local_base_freq": 50.0,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    "final_logit_softcapping": 3.0,
}
CASES = {
    "llama": ("llama", {}),
    "llama-biases": ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4}),
    "llama-3": (
        "llama",
        {
            "tie_word_embeddings": True,
            "rope_scaling": {"rope_type": "llama3", "factor": 8.0, **LLAMA_3},
        },
    ),
    "llama-linear": ("llama", {"rope_scaling": {"type": "linear", "factor": 2.0}}),
    "mistral": ("mistral", {"sliding_window": 7, "head_dim": 8}),
    "mistral-unwindowed": ("mistral", {"sliding_window": None}),
    "qwen2": ("qwen2", {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}),
    "qwen2-yarn": ("qwen2", {"sliding_window": 6, "max_window_layers": 0, "rope_scaling": YARN}),
    "qwen3": (
        "qwen3",
        {"head_dim": 32, "rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 1.0}},
    ),
    "gemma3": ("gemma3_text", GEMMA),
}


@pytest.mark.parametrize("case", CASES)
def test_logits_match_in_old_and_new_configurations(case, tmp_path):
    family, changes = CASES[case]
    settings, reference = seeded(tmp_path, family, **changes)
    check_logits(lm.load(tmp_path, context=48), reference)
    (tmp_path / "config.json").write_text(json.dumps(settings))
    check_logits(lm.load(tmp_path, context=48), reference, ends=[40])


@pytest.mark.parametrize("length", [10, 40])
def test_dynamic_scaling_follows_the_length(length, tmp_path):
    scaling = {"rope_type": "dynamic", "factor": 3.0}
    _, reference = seeded(tmp_path, max_position_embeddings=16, rope_scaling=scaling)
    check_logits(lm.load(tmp_path, context=48), reference, ends=[length])


@pytest.mark.parametrize("device", al.devices())
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_half_weights_in_shards(dtype, device, tmp_path):
    _, reference = seeded(tmp_path, "gemma3_text", dtype, shard_size="40KB", **GEMMA)
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    check_logits(lm.load(tmp_path, device, context=300, precision="exact"), reference, ends=[8, 9])
    check_logits(lm.load(tmp_path, device, context=300), reference, 0.03, ends=[8, 9])


@pytest.mark.parametrize("device", al.devices())
@pytest.mark.parametrize(("quantize", "bits"), [("int8", 8), ("int4", 4)])
def test_quantizing_is_only_rounding_the_weights(quantize, bits, device, tmp_path):
    import torch

    _, reference = seeded(tmp_path, "qwen2")
    for name, weight in reference.named_parameters():
        if weight.ndim == 2:
            own_bits = 8 if name == "lm_head.weight" else bits
            rounded = al.QuantizedMatrix.from_float(weight.detach().numpy(), own_bits).dequantize()
            weight.data = torch.tensor(rounded.numpy())
    check_logits(lm.load(tmp_path, device, quantize, 48, "exact"), reference, ends=[8, 9])
    check_logits(lm.load(tmp_path, device, quantize, 48), reference, 0.05, ends=[8, 9])


def test_the_text_model_of_gemma_with_vision(tmp_path):
    settings, reference = seeded(tmp_path, "gemma3_text", **GEMMA)
    tensors = {f"language_model.{k}": v for k, v in al.load_safetensors(tmp_path).items()}
    al.save_safetensors(tmp_path / "model.safetensors", tensors | {"vision_tower.w": al.ones(3)})
    config = {"model_type": "gemma3", "text_config": settings}
    (tmp_path / "config.json").write_text(json.dumps(config))
    check_logits(lm.load(tmp_path, context=48), reference, ends=[20])


def test_a_prompt_longer_than_one_run(tmp_path):
    _, reference = seeded(tmp_path)
    tokens = TOKENS * 14
    got = lm.load(tmp_path, context=len(tokens)).feed(tokens).numpy()
    assert got == pytest.approx(logits_of(reference, tokens)[-1], abs=2e-4)
