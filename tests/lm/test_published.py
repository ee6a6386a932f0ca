"""SmolLM2 against transformers, and its GGUF files against llama.cpp."""

import numpy as np
import pytest

from _gguf_files import LlamaCpp, convert_smollm, quantize, write_gguf
from _seeded import LLAMA_1B, Seeded
from alnico import lm
from alnico.lm._folder import download
from language_models import logits_of

pytestmark = pytest.mark.models

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
TEXT = "In 1969,  Apollo 11's crew wrote:\n\n\tdef f(x): return x**20  # naïve 月 😀 <|im_end|> "


def error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def test_smollm_matches_transformers():
    import torch
    import transformers

    reference = transformers.AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    tokens = tokenizer.apply_chat_template(QUESTION, add_generation_prompt=True)["input_ids"]
    model = lm.load(NAME, context=128, precision="exact")
    assert error(model.feed(tokens).numpy(), logits_of(reference, tokens)[-1]) < 1e-4
    want = reference.generate(torch.tensor([tokens]), max_new_tokens=20, do_sample=False)
    answer = "".join(model.chat(QUESTION, 20, temperature=0))
    assert answer == tokenizer.decode(want[0, len(tokens) :], skip_special_tokens=True)


def test_smollm_answers_in_4_bits():
    model = lm.load("HuggingFaceTB/SmolLM2-360M-Instruct", quantize="int4", context=128)
    assert "Paris" in "".join(model.chat(QUESTION, 20, temperature=0))


def test_smollm_as_gguf_matches_llama_cpp(tmp_path):
    path = quantize(
        convert_smollm(download(NAME), tmp_path / "f.gguf"), tmp_path / "q.gguf", "Q8_0"
    )
    model, peer = lm.load(path, context=128), LlamaCpp(path, 128)
    tokens = model.tokenizer.encode(TEXT).ids
    assert tokens == peer.encode(TEXT)
    assert error(model.feed(tokens).numpy(), peer.feed(tokens)) < 0.08
    assert "Paris" in "".join(model.chat(QUESTION, 20, temperature=0))


@pytest.mark.parametrize(
    "kind", ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "Q2_K", "Q3_K_M", "Q4_K_M", "Q5_K_M", "Q6_K"]
)
def test_each_mixture_of_llama_cpp_gives_its_logits(kind, tmp_path):
    """SmolLM2's rows do not divide into the K types' blocks, so this model is seeded."""
    sizes = {"vocab_size": 512, "hidden_size": 512, "intermediate_size": 768}
    settings = LLAMA_1B | sizes | {"num_hidden_layers": 2}
    seeded = Seeded(settings)
    tensors = ((name, seeded.read(name)) for name in seeded.names)
    path = quantize(write_gguf(tmp_path / "f.gguf", settings, tensors), tmp_path / "q.gguf", kind)
    peer = LlamaCpp(path, 64)
    models = [lm.load(path, context=64, precision=precision) for precision in ("exact", "fast")]
    for tokens in range(30), [7]:
        want = peer.feed(tokens)  # It rounds activations to 8 bits.
        assert max(error(model.feed(tokens).numpy(), want) for model in models) < 0.03
