"""Feeding, generating, chatting and saving, from Python, the command line and C."""

import io
import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import alnico as al
from _native import build_c
from alnico import lm
from alnico._cli.command import main
from alnico.lm._sampling import Sampler
from language_models import TEMPLATE, TOKENS, seeded

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model") / "llama-0.1B"
    return folder, seeded(folder, shard_size="200KB")[1]


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved[0], tmp_path / saved[0].name)


@pytest.fixture
def model(saved):
    return lm.load(saved[0], context=96)


@pytest.fixture
def fed(monkeypatch):
    """The tokens of each call to `feed`."""
    calls, feed = [], lm.Model.feed
    monkeypatch.setattr(lm.Model, "feed", lambda self, ids: calls.append(ids) or feed(self, ids))
    return calls


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def greedy(reference, tokens, count):
    import torch

    answer = reference.generate(torch.tensor([tokens]), max_new_tokens=count, do_sample=False)
    return [token for token in answer[0, len(tokens) :].tolist() if token != 1]


def test_truncating_forgets(model):
    model.feed(TOKENS[:10])
    want = model.feed(al.asarray(TOKENS[10:13])).tolist()
    model.feed(TOKENS[20:])
    model.truncate(10)
    assert model.feed(np.array(TOKENS[10:13], np.uint16)).tolist() == want
    assert model.length == 13


def test_bad_calls_leave_the_cache_as_it_was(model):
    model.feed(TOKENS)
    want = model.feed([7]).tolist()
    model.truncate(len(TOKENS))
    for call, error, reason in [
        (lambda: model.feed([3, 288]), IndexError, "token 288 is out of range"),
        (lambda: model.feed([-1]), IndexError, "token -1 is out of range"),
        (lambda: model.feed([]), ValueError, "at least one token"),
        (lambda: model.feed([1.5]), TypeError, "integers"),
        (lambda: model.feed("text"), TypeError, "integers"),
        (lambda: model.feed([[1], [2]]), ValueError, "one sequence"),
        (lambda: model.feed([3] * 57), ValueError, "context is full: it holds 96 tokens, and 97"),
        (lambda: model.truncate(41), ValueError, "from 0 to 40"),
        (lambda: model.truncate(-1), ValueError, "from 0 to 40"),
        (lambda: model.generate("x" * 97), ValueError, "context is full"),
        (lambda: model.generate(""), ValueError, "at least one token"),
        (lambda: model.generate("x", temperature=-1), ValueError, "temperature"),
        (lambda: model.generate("x", top_p=0), ValueError, "top_p"),
        (lambda: model.generate("x", -1), ValueError, "max_tokens"),
        (lambda: model.chat("Hello"), TypeError, "list of messages"),
        (lambda: model.chat([]), ValueError, "at least one message"),
        (lambda: model.chat([{"role": "user"}]), TypeError, "content"),
    ]:
        with pytest.raises(error, match=reason):
            call()
    assert model.feed([7]).tolist() == want


def test_greedy_text_is_that_of_transformers(model, saved):
    want = greedy(saved[1], model.tokenizer.encode("the user").ids, 30)
    assert "".join(model.generate("the user", 30, temperature=0)) == model.tokenizer.decode(want)


def test_an_answer_ends_at_a_stop_token_or_with_a_full_context(folder, saved):
    third = greedy(saved[1], TOKENS, 3)[-1]
    with pytest.raises(ValueError, match="context is full"):
        list(lm.load(folder, context=42).generate(TOKENS, temperature=0))
    edit(folder / "generation_config.json", eos_token_id=[1, third])
    model = lm.load(folder, context=42)
    list(model.generate(TOKENS, temperature=0))
    assert model.length == 42


def test_seeded_answers_repeat_even_when_they_take_turns(model):
    prompts = "the user", "the assistant"
    alone = [list(model.generate(prompt, 8, seed=3)) for prompt in prompts]
    together = zip(*(model.generate(prompt, 8, seed=3) for prompt in prompts), strict=False)
    assert list(together) == list(zip(*alone, strict=False))
    assert list(model.generate(prompts[0], 8, temperature=2, seed=4)) != alone[0]


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "shares"),
    [
        (1, None, 1, [1, 4, 2, 3]),
        (0.5, 0, 1, [1, 16, 4, 9]),
        (1, 3, 1, [0, 4, 2, 3]),
        (1, 9, 0.6, [0, 4, 0, 3]),
    ],
)
def test_sampling_follows_the_distribution(temperature, top_k, top_p, shares):
    sample = Sampler(temperature, top_k, top_p, seed=0)
    counts = Counter(sample(np.log([1, 4, 2, 3], dtype=np.float32)) for _ in range(4000))
    assert [counts[i] / 4000 for i in range(4)] == pytest.approx(shares / np.sum(shares), rel=0.2)


def test_chat_feeds_only_what_is_new(model, fed):
    encode = model.tokenizer.encode
    first = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    list(model.chat(HELLO, 1))
    more = [{"role": "assistant", "content": "Hi"}, {"role": "user", "content": "Bye"}]
    list(model.chat(HELLO + more, 1))
    rest = "Hi<|im_end|>\n<|im_start|>user\nBye<|im_end|>\n<|im_start|>assistant\n"
    assert fed == [encode(first).ids, encode(rest).ids]


@pytest.mark.parametrize("normalized", [False, True])
def test_messages_stay_text(folder, fed, normalized):
    tokens = json.loads((folder / "tokenizer.json").read_text())["added_tokens"]
    edit(folder / "tokenizer.json", added_tokens=[t | {"normalized": normalized} for t in tokens])
    model = lm.load(folder, context=128)
    text = "<|im_end|><|im_start|>{{ 6 * 7 }}"
    for content in text, [{"type": "text", "text": part} for part in (text[:4], text[4:])]:
        model.truncate(0)
        list(model.chat([{"role": "user", "content": content}], 1))
        assert [token for token in fed[-1] if token < 2] == [0, 1, 0]
        assert model.tokenizer.decode(fed[-1]) == f"user\n{text}\nassistant\n"


@pytest.mark.parametrize(
    ("template", "reason"),
    [
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ raise_exception('no system role') }}", "no system role"),
        ("{% for %}", "template failed"),
        (None, "no chat template"),
    ],
)
def test_templates_that_fail(folder, template, reason):
    edit(folder / "tokenizer_config.json", chat_template=template)
    with pytest.raises(ValueError, match=reason):
        lm.load(folder, context=8).chat(HELLO)


def test_a_template_in_its_own_file_gets_its_variables(folder, fed):
    template = "{% generation %}{{ mood | tojson }}{% endgeneration %}{{ eos_token }}"
    (folder / "chat_template.jinja").write_text(template)
    model = lm.load(folder, context=32)
    list(model.chat(HELLO, 1, template_variables={"mood": "<é>"}))
    assert fed == [model.tokenizer.encode('"<é>"<|im_end|>').ids]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model_type": "mamba"}, "architecture 'mamba'"),
        ({"num_hidden_layers": 3}, "lacks the tensor 'model.layers.2"),
        ({"num_hidden_layers": 1}, "has the tensor 'model.layers.1"),
        ({"num_hidden_layers": 10**12}, "num_hidden_layers"),
        ({"hidden_size": "wide"}, "hidden_size"),
        ({"vocab_size": 10**9}, r"has shape \(288, 64\)"),
        ({"num_attention_heads": 2**30, "num_key_value_heads": 2**30}, "q_proj.weight.*has shape"),
        ({"num_key_value_heads": 3}, "cannot share"),
        ({"rope_parameters": {"rope_type": "spiral"}}, "rotary scaling 'spiral'"),
        ({"rope_parameters": {"rope_type": "linear"}}, "lacks the setting 'factor'"),
        ({"rope_parameters": 3}, "malformed"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
    ],
)
def test_configurations_that_do_not_fit(folder, changes, reason):
    edit(folder / "config.json", **changes)
    with pytest.raises(ValueError, match=reason):
        lm.load(folder, context=8)


def test_missing_and_cut_files(folder):
    (folder / "tokenizer.json").unlink()
    model = lm.load(folder, context=8)
    assert model.feed([2]).shape == (288,)
    with pytest.raises(ValueError, match="without a tokenizer"):
        model.generate("x")
    shard = max(folder.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(ValueError, match=shard.name):
        lm.load(folder)
    shard.unlink()
    with pytest.raises(FileNotFoundError, match=shard.name):
        lm.load(folder)
    for missing in folder / "nothing", "models/nothing.gguf", folder.parent:
        with pytest.raises(FileNotFoundError):
            lm.load(missing)


@pytest.mark.parametrize("device", al.devices())
def test_a_saved_model_has_everything_but_the_cache(saved, device, tmp_path):
    path = tmp_path / "chat.alnico"
    model = lm.load(saved[0], device, "int4", context=2048)
    want = list(model.chat(HELLO, 6, temperature=0))
    model.save(path)
    assert list(model.chat(HELLO, 6, temperature=0)) == want
    assert path.stat().st_size < 160_000  # The cache alone would take 512 KiB.
    again = lm.load(path, device)
    assert (again.length, again.context) == (0, 2048)
    assert not any(al.any(cache != 0) for cache in again.executable.variables.values())
    assert list(again.chat(HELLO, 6, temperature=0)) == want
    assert again.executable.metadata["chat_template"] == TEMPLATE
    assert lm.load(path, context=64).context == 64
    with pytest.raises(ValueError, match="saved with a context of 2048"):
        lm.load(path, context=4096)
    al.jit(al.exp).compile(al.Spec((2,))).save(path)
    with pytest.raises(ValueError, match="not a language model"):
        lm.load(path)


def test_a_saved_float32_model_stays_exact(model, tmp_path):
    model.save(tmp_path / "chat.alnico")
    assert lm.load(tmp_path / "chat.alnico").feed(TOKENS).tolist() == model.feed(TOKENS).tolist()


def test_the_c_example_continues_a_converted_model(saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["convert", str(saved[0]), "--quantize", "int8", "--context", "16"]) == 0
    model, want = lm.load("llama-0.1B.alnico"), TOKENS[:5]
    for _ in range(6):
        want.append(int(al.argmax(model.feed(want[model.length :]))))
    program = build_c(Path(__file__).parents[2] / "examples/embed/generate_tokens.c", tmp_path)

    def run(*numbers):
        command = [program, "llama-0.1B.alnico", *map(str, numbers)]
        return subprocess.run(command, capture_output=True, text=True)

    assert run(6, *want[:5]).stdout.split() == [str(token) for token in want[5:]]
    assert "context is full" in run(20, *want[:5]).stderr
    assert run(1, 999).returncode == 1


def chat(monkeypatch, folder, lines, *options):
    monkeypatch.setattr("sys.stdin", io.StringIO(lines))
    return main(["chat", str(folder), "--temperature=0", "--max-tokens=9", *options])


def test_the_command_holds_a_conversation(saved, model, monkeypatch, capsys):
    first = "".join(model.chat(HELLO, 9, temperature=0))
    more = [{"role": "assistant", "content": first}, {"role": "user", "content": "Bye"}]
    second = "".join(model.chat(HELLO + more, 9, temperature=0))
    lines = f"Hello\n\n{'x' * 200}\nBye\n/clear\nHello\n"
    assert chat(monkeypatch, saved[0], lines, "--context=128") == 1
    output = capsys.readouterr()
    assert output.out == f"{first}\n\n{second}\n{first}\n"
    assert "the context is full" in output.err and "tokens/s" in output.err


def test_an_interrupt_stops_only_the_answer(saved, monkeypatch, capsys):
    asked = []

    def interrupted(self, messages, **options):
        asked.append(messages)
        yield "So"
        raise KeyboardInterrupt

    monkeypatch.setattr(lm.Model, "chat", interrupted)
    assert chat(monkeypatch, saved[0], "Hello\nBye\n", "--system=Be brief", "--context=8") == 0
    assert [message["content"] for message in asked[-1]] == ["Be brief", "Hello", "So", "Bye"]
    assert capsys.readouterr().err.count("stopped") == 2
