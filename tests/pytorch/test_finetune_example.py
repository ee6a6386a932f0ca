"""`examples/finetune.py`, with the real model."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import alnico as al
import finetune


@pytest.mark.torch_sweep
def test_the_first_losses_are_pytorchs():
    args = finetune.parser.parse_args([])
    data = finetune.Data(args)
    module = finetune.pretrained(args, data.labels)
    tuner = finetune.Tuner(module, 10, args)
    optimizer = torch.optim.AdamW(module.parameters(), finetune.RATE)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 1, 10)
    for step in range(5):
        ids, mask, labels = batch = data.batch_of_step(step)
        loss = module(torch.tensor(ids), torch.tensor(mask), labels=torch.tensor(labels)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        assert tuner.step(*batch)[0].item() == pytest.approx(loss.item(), rel=1e-4)


@pytest.mark.torch_sweep
@pytest.mark.parametrize("options", [[], ["--lora", "8", "--dropout"]])
def test_it_resumes_learns_and_writes_both_forms(tmp_path, options):
    command = [sys.executable, finetune.__file__, "-o", tmp_path, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("Epoch 1"))
        process.send_signal(signal.SIGINT)
        assert "Run the same command" in process.stdout.read()
    assert process.returncode == 130
    lines = subprocess.check_output(command, text=True).splitlines()
    assert lines[2].startswith("Resuming at step")
    assert float(lines[-2].split()[-1].removesuffix("%")) > 60  # Guessing gets 25.
    assert sorted(path.name for path in tmp_path.iterdir()) == ["classifier.alnico", "pytorch"]

    module = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "pytorch")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "pytorch")
    encoded = tokenizer(["Where is my package?"], return_tensors="pt")
    inputs = encoded["input_ids"], encoded["attention_mask"]
    classifier = al.load(tmp_path / "classifier.alnico")
    (logits,) = classifier(*inputs)
    np.testing.assert_allclose(logits, module(*inputs).logits.detach(), atol=1e-4)
    assert json.loads(classifier.metadata["labels"])[logits.numpy().argmax()] == "delivery"


def test_files_as_spreadsheets_save_them(tmp_path):
    def read(text, encoding="utf-8"):
        (file := tmp_path / "examples.csv").write_bytes(text.encode(encoding))
        return finetune.read_examples(finetune.parser.parse_args([str(file)]))

    rows = 'yes,"Café, please"\r\n,\r\n\r\n no , Tea\r\n' * 3
    assert read(f"\ufeffLabel, text \r\n{rows}") == [("Café, please", "yes"), ("Tea", "no")] * 3
    for text, encoding, reason in [
        (f"label,text\n{rows}", "cp1252", "is not UTF-8"),
        ("label;text\nyes;Tea", "utf-8", "needs one column 'text'.* --delimiter"),
        ("text,label\nTea, please,yes", "utf-8", "line 2: expected 2 fields, got 3"),
        ("text,label\nTea,", "utf-8", "line 2: expected both a text and a label"),
        ("text,label\nTea,yes\nMilk,Yes.", "utf-8", "line 3: the label 'Yes.' is spelled 'yes'"),
        ('text,label\n"Tea,yes', "utf-8", "unexpected end of data"),
        ("text,label\n" + "Tea,yes\n" * 9, "utf-8", "2 different labels"),
    ]:
        with pytest.raises(ValueError, match=reason):
            read(text, encoding)


@pytest.mark.torch_sweep
def test_under_mpiexec_it_has_the_same_losses(tmp_path):
    """The last batch is too small to give every rank a share."""
    rows = finetune.SAMPLE_FILE.read_text().splitlines()[:12]
    (tmp_path / "few.csv").write_text("\n".join(rows))
    command = [
        sys.executable,
        finetune.__file__,
        tmp_path / "few.csv",
        "-o",
        tmp_path,
        "--epochs=2",
    ]
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", "2"]
    alone, shared = (subprocess.check_output(x, text=True) for x in (command, launcher + command))
    assert shared == alone and "Epoch 2: loss" in shared
