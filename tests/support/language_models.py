"""Small seeded language models as transformers saves them, with a tokenizer and a template."""

import json

import numpy as np
import tokenizers

SPECIAL = ["<|im_start|>", "<|im_end|>"]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
SIZES = {
    "vocab_size": 288,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000.0,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "pad_token_id": None,
}
TOKENS = np.random.default_rng(0).integers(2, SIZES["vocab_size"], 40).tolist()


def seeded(folder, family="llama", dtype="float32", shard_size="1GB", **changes):
    """Saves a model, and gives its settings and its float32 twin in transformers."""
    import torch
    import transformers

    settings = {"model_type": family, **SIZES, **changes}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**json.loads(json.dumps(settings)))
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for weight in model.parameters():
        # At their usual start, attention is nearly uniform, biases are 0 and norms do nothing.
        weight += torch.randn_like(weight) * (0.2 if weight.ndim == 1 else weight.shape[1] ** -0.5)
        weight.copy_(weight.to(getattr(torch, dtype)))
    model.to(getattr(torch, dtype)).save_pretrained(folder, max_shard_size=shard_size)
    write_tokenizer(folder)
    return settings, transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def write_tokenizer(folder):
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    text = (
        "the user asks the assistant, and the assistant answers the user in 2024 with nothing new"
    )
    tokenizer.train_from_iterator([text], SIZES["vocab_size"], 1, False, SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"chat_template": TEMPLATE, "eos_token": SPECIAL[1]}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))


def logits_of(reference, tokens=TOKENS):
    import torch

    with torch.no_grad():
        return reference(torch.tensor([tokens])).logits[0].numpy()


def check_logits(model, reference, tolerance=2e-5, ends=(17, 18, 19, 22, 40)):
    """Feeds a prompt, single tokens and runs. The tolerance is a share of the logits' norm."""
    model.truncate(0)
    for end in ends:
        got = model.feed(TOKENS[model.length : end]).numpy()
        want = logits_of(reference, TOKENS[:end])[-1]
        assert got.dtype == np.float32 and got.shape == want.shape
        assert np.linalg.norm(got - want) <= tolerance * np.linalg.norm(want), end
