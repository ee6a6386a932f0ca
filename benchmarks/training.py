"""Time training steps and GPT-2's generation beside PyTorch, in float32, as a Markdown table."""

import argparse
import functools
import itertools
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch

import _trainers
import alnico as al
from _page import add_publish_option, report
from _timing import RATIO_COLUMNS, THREADS, compare, describe_machine, parse_rows, ratio_row
from _trainers import LIBRARIES, Trainer, batch

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))
from generate import GPT2, MODEL

Row = list[str]


def training(title: str, network: str, args: argparse.Namespace, **options: float) -> Iterator[Row]:
    ours, theirs = (Trainer(engine, network, **options) for engine in LIBRARIES)
    ours.load(theirs)
    steps = [functools.partial(trainer.step, *batch(network)) for trainer in (ours, theirs)]
    for _ in range(3):  # The later losses check the gradients and the updates too.
        found, wanted = (float(step()) for step in steps)
        np.testing.assert_allclose(found, wanted, rtol=0.02 if options else 1e-3)
    mine, peer = compare(*steps, rounds=2 if args.quick else 7, block_seconds=1)
    yield ratio_row(f"{title}, training step", mine * 1e3, peer * 1e3, "ms", 0.7)
    if args.profile:
        print(f"\n{ours.step.compile(*batch(network)).profile(*batch(network), repeats=5)}\n")
    if not options and not args.quick:
        command = [sys.executable, _trainers.__file__]
        peaks = [
            int(subprocess.check_output([*command, e, str(args.threads), network]))
            for e in LIBRARIES
        ]
        yield ratio_row(f"{title}, peak memory", peaks[0] / 1e6, peaks[1] / 1e6, "MB", 1.0)


def gpt2(args: argparse.Namespace) -> Iterator[Row]:
    from transformers import GPT2LMHeadModel

    ours, theirs = GPT2(), GPT2LMHeadModel.from_pretrained(MODEL)
    prompt, count = list(range(1000, 1032)), 96

    def their_tokens() -> Iterator[int]:
        tokens, cache = torch.tensor([prompt]), None
        while True:
            with torch.inference_mode():
                output = theirs(tokens, cache=cache)
            tokens, cache = output.logits[:, -1:].argmax(-1), output.cache
            yield int(tokens)

    def endless(tokens: Callable[[], Iterator[int]]) -> Callable[[], int]:
        runs = (itertools.islice(tokens(), count) for _ in itertools.count())
        return itertools.chain.from_iterable(runs).__next__

    mine, peer = endless(lambda: ours.generate(prompt)), endless(their_tokens)
    assert [mine() for _ in range(16)] == [peer() for _ in range(16)]
    weights = torch.cat([x.detach().flatten() for x in theirs.parameters()])
    reads = weights.sum, functools.partial(al.sum, al.asarray(weights))
    token, their_token, *read = compare(mine, peer, *reads, rounds=2 if args.quick else 7)
    yield ratio_row(
        "GPT-2, a token, against one read of its weights", token * 1e3, min(read) * 1e3, "ms", 1.3
    )
    yield ratio_row(
        "GPT-2, a token, against `transformers`", token * 1e3, their_token * 1e3, "ms", 1.0
    )


BENCHMARKS: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {
    "resnet18": functools.partial(training, "ResNet-18", "resnet18"),
    "transformer": functools.partial(training, "Transformer", "transformer"),
    "dropout": functools.partial(training, "Transformer with dropout", "transformer", dropout=0.1),
    "gpt2": gpt2,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=THREADS, help="threads for both libraries")
    parser.add_argument("--profile", action="store_true", help="also print the time of each step")
    parser.add_argument("--quick", action="store_true", help="take fewer samples")
    add_publish_option(parser)
    args = parse_rows(parser, BENCHMARKS)

    al.set_num_threads(args.threads)
    torch.set_num_threads(args.threads)
    rows = (row for name in args.rows for row in BENCHMARKS[name](args))
    caption = f"{describe_machine()}; PyTorch {torch.__version__}"
    report("training", caption, RATIO_COLUMNS, rows, args.publish)


if __name__ == "__main__":
    main()
