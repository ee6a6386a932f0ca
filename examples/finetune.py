"""Fine-tune a pretrained text classifier on a CSV file with a column of texts and one of labels.

The model comes from transformers, and alnico trains it. Ctrl-C saves a checkpoint, and the same
command goes on from there. The result is written for PyTorch, and as one .alnico file.
Under mpiexec, each process takes a share of every batch.
"""

import argparse
import csv
import hashlib
import io
import json
import math
import signal
import sys
import textwrap
import threading
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from tqdm import tqdm

import alnico as al
import alnico.distributed as dist
import alnico.torch
from _common import positive, run

MODEL = "distilbert/distilbert-base-uncased"
SAMPLE_FILE = Path(__file__).with_name("messages.csv")  # Model-written, and model-labelled.
HELD_OUT_SHARE = 0.2
WARMUP_SHARE = 0.1
LENGTH_STEP = 8  # Batches are padded to a multiple of this, so that few sizes need a plan.
NO_LABEL = -100  # The loss ignores it.
RATE, LORA_RATE = 5e-5, 1e-3
TOKENS, LABELS = al.Spec(("batch", "length"), al.int64), al.Spec(("batch",), al.int64)


def plain(name: str) -> str:
    """A column's name or a label, without what differs when people type the same word."""
    return unicodedata.normalize("NFKC", name).strip(" .").casefold()


def read_examples(args: argparse.Namespace) -> list[tuple[str, str]]:
    """Each row's text and label."""
    try:
        with open(args.file, newline="", encoding="utf-8-sig") as file:
            reader = csv.reader(file, delimiter=args.delimiter, skipinitialspace=True, strict=True)
            rows = [(reader.line_num, row) for row in reader if any(row)]
    except UnicodeDecodeError:
        raise ValueError(f"'{args.file}' is not UTF-8 text") from None
    except csv.Error as error:
        raise ValueError(f"'{args.file}', line {reader.line_num}: {error}") from None
    header = rows.pop(0)[1] if rows else []
    names, columns = list(map(plain, header)), (args.text_column, args.label_column)
    if missing := [name for name in columns if names.count(plain(name)) != 1]:
        raise ValueError(
            f"'{args.file}' needs one column '{missing[0]}', but its first row is {header}. "
            "See --text-column, --label-column and --delimiter"
        )
    examples, spellings = [], {}
    for line, row in rows:
        place = f"'{args.file}', line {line}"
        if len(row) != len(header):
            raise ValueError(f"{place}: expected {len(header)} fields, got {len(row)}")
        text, label = (row[names.index(plain(name))].strip() for name in columns)
        if not (text and label):
            raise ValueError(f"{place}: expected both a text and a label")
        if (usual := spellings.setdefault(plain(label), label)) != label:
            raise ValueError(f"{place}: the label '{label}' is spelled '{usual}' further up")
        examples.append((text, label))
    if len(spellings) < 2 or len(examples) < 1 / HELD_OUT_SHARE:
        raise ValueError(f"'{args.file}' needs at least 5 rows and 2 different labels")
    return examples


class Data:
    """The examples as batches of (tokens, mask, labels). A step's number decides its batch."""

    def __init__(self, args: argparse.Namespace) -> None:
        self.examples, self.args = read_examples(args), args
        self.labels = sorted({label for _, label in self.examples})
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
        order = np.random.default_rng(args.seed).permutation(len(self.examples))
        self.held_out, self.training = np.split(order, [round(len(order) * HELD_OUT_SHARE)])
        self.steps_per_epoch = math.ceil(len(self.training) / args.batch)

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        texts, labels = zip(*(self.examples[row] for row in rows), strict=True)
        encoded = self.tokenizer(
            list(texts),
            padding=True,
            truncation=True,
            max_length=math.ceil(self.args.length / LENGTH_STEP) * LENGTH_STEP,
            pad_to_multiple_of=LENGTH_STEP,
            return_tensors="np",
        )
        classes = np.array([self.labels.index(label) for label in labels])
        return encoded["input_ids"], encoded["attention_mask"], classes

    def batch_of_step(self, step: int) -> tuple[np.ndarray, ...]:
        epoch, index = divmod(step, self.steps_per_epoch)
        order = np.random.default_rng([self.args.seed, epoch]).permutation(self.training)
        rows = order[index * self.args.batch :][: self.args.batch]
        if dist.rank() < len(rows):
            return self.batch(rows[dist.rank() :: dist.size()])
        return *self.batch(rows[:1])[:2], np.array([NO_LABEL])


def pretrained(args: argparse.Namespace, labels: list[str]) -> Any:
    """The PyTorch model, with a new head for these labels."""
    torch.manual_seed(args.seed)
    return transformers.AutoModelForSequenceClassification.from_pretrained(
        args.model,
        id2label=dict(enumerate(labels)),
        label2id={label: i for i, label in enumerate(labels)},
        ignore_mismatched_sizes=True,
        dtype=torch.float32,
    ).train(args.dropout)


class Tuner:
    """The model in alnico, with its optimiser, compiled for batches of any size."""

    def __init__(self, module: Any, steps: int, args: argparse.Namespace) -> None:
        al.random.seed(args.seed + dist.rank())
        names = "input_ids", "attention_mask"
        self.net = net = alnico.torch.load(
            module,
            {name: torch.ones(2, LENGTH_STEP, dtype=torch.int64) for name in names},
            dynamic_shapes={name: [torch.export.Dim.DYNAMIC] * 2 for name in names},
            trainable=True,
        )
        if args.lora:
            encoder = f"{module.base_model_prefix}."
            head = [x for name, x in net.parameters().items() if not name.startswith(encoder)]
            layers = module.base_model.named_modules(prefix=module.base_model_prefix)
            al.nn.add_lora(
                net, [name for name, x in layers if isinstance(x, torch.nn.Linear)], rank=args.lora
            )
            for variable in head:
                variable.trainable = True
        adam = al.optim.AdamW(
            net,
            args.rate or (LORA_RATE if args.lora else RATE),
            schedule=al.optim.linear_schedule(steps, warmup=int(steps * WARMUP_SHARE)),
            max_grad_norm=1.0,
            loss_scale=2.0**16 if args.precision == "float16" else None,
        )
        self.optimizer = optimizer = dist.DataParallel(adam)

        def step(input_ids: al.Tensor, attention_mask: al.Tensor, labels: al.Tensor) -> al.Tensor:
            logits = net(input_ids, attention_mask)[0]
            # The shares may differ in size, and every example must count the same.
            mean_count = dist.all_reduce(al.sum(labels != NO_LABEL), "mean")
            loss = al.nn.cross_entropy(logits, labels, reduction="sum") / mean_count
            return dist.all_reduce(optimizer.minimize(loss), "mean")

        self.step = al.jit(step).compile(
            TOKENS, TOKENS, LABELS, device=args.device, precision=args.precision
        )

    def classifier(self, **options: Any) -> al.Executable:
        def classify(input_ids: al.Tensor, attention_mask: al.Tensor) -> dict[str, al.Tensor]:
            return {"logits": self.net(input_ids, attention_mask, training=False)[0]}

        return al.jit(classify).compile(TOKENS, TOKENS, **options)


def accuracy(classifier: al.Executable, data: Data) -> float:
    hits = 0
    for start in range(0, len(data.held_out), data.args.batch):
        *inputs, labels = data.batch(data.held_out[start : start + data.args.batch])
        hits += np.sum(classifier(*inputs)[0].numpy().argmax(1) == labels)
    return hits / len(data.held_out)


def checkpoint_path(data: Data) -> Path:
    """Its name depends on the examples and the settings, so that another run never resumes it."""
    settings = {k: v for k, v in vars(data.args).items() if k not in ("file", "output", "device")}
    digest = hashlib.sha256(json.dumps([data.examples, settings]).encode()).hexdigest()
    return data.args.output / f"checkpoint-{digest[:12]}.safetensors"


def train(tuner: Tuner, data: Data, steps: int, checkpoint: Path) -> None:
    # Steps that loss scaling skips do not count in the optimiser, so batches are counted here.
    batches = al.Variable(0, "batches")
    state = tuner.net, tuner.optimizer, batches
    if checkpoint.exists():
        al.load_checkpoint(checkpoint, *state)
        print(f"Resuming at step {batches.item()} of {steps}")
    classifier = tuner.classifier(device=data.args.device)
    # Ctrl-C takes effect between steps, where the state is whole.
    interrupted = threading.Event()
    usual = signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    with tqdm(
        initial=batches.item(), total=steps, unit=" steps", disable=bool(dist.rank()) or None
    ) as progress:
        for index in range(batches.item(), steps):
            (loss,) = tuner.step(*data.batch_of_step(index))
            batches += 1
            progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
            progress.update()
            epoch, within = divmod(index + 1, data.steps_per_epoch)
            if within == 0 and dist.rank() == 0:
                score = accuracy(classifier, data)
                progress.write(
                    f"Epoch {epoch}: loss {loss.item():.3f}, held-out accuracy {score:.1%}"
                )
                sys.stdout.flush()
            if dist.all_reduce(int(interrupted.is_set()), "max"):
                if dist.rank() == 0:
                    al.save_checkpoint(checkpoint, *state)
                progress.write(f"Stopped after step {index + 1}. Run the same command to go on.")
                sys.exit(130)
    signal.signal(signal.SIGINT, usual)


def write_results(tuner: Tuner, module: Any, data: Data) -> None:
    folder, file = data.args.output / "pytorch", data.args.output / "classifier.alnico"
    al.nn.merge_lora(tuner.net)
    tuner.classifier().save(file, freeze=True, metadata={"labels": json.dumps(data.labels)})
    module.load_state_dict(alnico.torch.state_dict(tuner.net))
    unfinished = folder.with_suffix(".part")
    module.save_pretrained(unfinished)
    data.tokenizer.save_pretrained(unfinished)
    folder.mkdir(exist_ok=True)
    for part in unfinished.iterdir():
        part.replace(folder / part.name)
    unfinished.rmdir()
    print(f"Wrote {folder}, for transformers, and {file}")


def main(args: argparse.Namespace) -> None:
    transformers.logging.set_verbosity_error()  # It would report that the head is new.
    transformers.logging.disable_progress_bar()
    if dist.rank() > 0:
        sys.stdout = io.StringIO()  # It would only repeat the first rank.
    data = Data(args)
    args.output.mkdir(parents=True, exist_ok=True)
    print(f"{len(data.training)} examples to train on, {len(data.held_out)} held out")
    print(f"Labels: {textwrap.shorten(', '.join(data.labels), 200)}")
    module, steps = pretrained(args, data.labels), args.epochs * data.steps_per_epoch
    tuner, checkpoint = Tuner(module, steps, args), checkpoint_path(data)
    train(tuner, data, steps, checkpoint)
    if dist.rank() == 0:
        write_results(tuner, module, data)
        checkpoint.unlink(missing_ok=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "file",
    nargs="?",
    type=Path,
    default=SAMPLE_FILE,
    help="a CSV file with a header (default: a model-written sample)",
)
parser.add_argument("--text-column", default="text", help="default: %(default)s")
parser.add_argument("--label-column", default="label", help="default: %(default)s")
parser.add_argument(
    "--delimiter",
    choices=list(",;|\t"),
    default=",",
    metavar="CHARACTER",
    help="a comma (the default), a semicolon, a bar or a tab",
)
parser.add_argument("--model", default=MODEL, help="a hub name or a folder (default: %(default)s)")
parser.add_argument(
    "-o", "--output", type=Path, default=Path("finetuned"), help="a folder (default: %(default)s)"
)
parser.add_argument("--epochs", type=positive, default=5, help="default: %(default)s")
parser.add_argument(
    "--batch", type=positive, default=8, help="examples in a step (default: %(default)s)"
)
parser.add_argument(
    "--length",
    type=positive,
    default=128,
    help="longer texts are cut to about so many tokens (default: %(default)s)",
)
parser.add_argument(
    "--rate",
    type=float,
    help=f"the peak learning rate (default: {RATE}, or {LORA_RATE} with --lora)",
)
parser.add_argument(
    "--lora", type=positive, metavar="RANK", help="train only adapters and the head"
)
parser.add_argument("--dropout", action="store_true", help="train with the model's dropout")
parser.add_argument("--device", default="cpu", help="cpu (the default), cuda or metal")
parser.add_argument(
    "--precision",
    choices=("exact", "bfloat16", "float16"),
    default="exact",
    help="of the products (default: %(default)s)",
)
parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")

if __name__ == "__main__":
    run(main, parser)
