"""Time PyTorch models in alnico, imported, compiled and fine-tuned, as a Markdown table."""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import _fine_tuners
import alnico as al
import alnico.onnx
import alnico.torch
from _exports import RESNET50, SOURCES, as_module, exported
from _race import assert_close
from _timing import (
    PAUSE_SECONDS,
    RATIO_COLUMNS,
    THREADS,
    compare,
    describe_machine,
    parse_rows,
    print_heading,
    print_row,
    ratio_row,
    seconds,
)

Row = list[str]

BACKENDS = ("alnico", "inductor")
NETWORKS = SOURCES | {"resnet50": RESNET50}
# For GPT-2 these are the new and the cached tokens, and otherwise a batch and a length or side.
SIZES = {
    "resnet50": (1, 224),
    "distilbert": (1, 128),
    "mobilenet": (1, 224),
    "t5-small": (1, 96),
    "gpt2": (32, 8),
}


def build(name: str) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
    source = NETWORKS[name]
    return as_module(source), tuple(map(torch.from_numpy, source.feeds(*SIZES[name]).values()))


@torch.no_grad()
def race(models: list[Any], module: torch.nn.Module, inputs: Any, rounds: int) -> list[float]:
    """The milliseconds of each model, whose outputs are first checked against the module's."""
    wanted = tree_leaves(module(*inputs))
    for model in models:
        for actual, expected in zip(tree_leaves(model(*inputs)), wanted, strict=True):
            assert_close(np.asarray(actual), expected.numpy())
    calls = (functools.partial(model, *inputs) for model in models)
    return [1e3 * median for median in compare(*calls, rounds=rounds, block_seconds=0.2)]


def load(args: argparse.Namespace) -> Iterator[Row]:
    for name in args.models:
        source, (module, inputs) = NETWORKS[name], build(name)
        example = source.feeds(*source.sizes[1])
        axes = (dict.fromkeys(source.axes[key], torch.export.Dim.AUTO) for key in example)
        ours = alnico.torch.load(
            module, tuple(map(torch.from_numpy, example.values())), dynamic_shapes=(tuple(axes),)
        )
        from_onnx = alnico.onnx.load(exported(name, "torchscript", source))
        mine, peer = race([ours, from_onnx], module, inputs, args.rounds)
        yield ratio_row(f"{name}, `load`, against alnico from ONNX", mine, peer, "ms", 1.05)


@torch.no_grad()
def compiled(args: argparse.Namespace) -> Iterator[Row]:
    for backend in BACKENDS:  # What each does once in a process is not timed.
        torch.compile(lambda x: x.sin() + 1, backend=backend)(torch.ones(64))
    for name in args.models:
        torch.compiler.reset()
        module, inputs = build(name)
        models = [torch.compile(module, backend=backend) for backend in BACKENDS]
        mine, peer = (seconds(functools.partial(model, *inputs)) for model in models)
        yield ratio_row(f"{name}, first result, against Inductor", mine, peer, "s", 0.33)
        mine, peer = race(models, module, inputs, args.rounds)
        yield ratio_row(f"{name}, `torch.compile`, against Inductor", mine, peer, "ms", 0.8)


def title(args: argparse.Namespace) -> str:
    return f"Fine-tuning with dropout {args.dropout}"


def step(args: argparse.Namespace) -> Iterator[Row]:
    steps = [_fine_tuners.fine_tuner(x, args.dropout) for x in _fine_tuners.ENGINES]
    for _ in range(2):  # The second loss checks the gradients and the update too.
        found, *wanted = (each() for each in steps)
        np.testing.assert_allclose(wanted, found, rtol=0.1 if args.dropout else 1e-3)
    # A step is so long that it is a block by itself, and needs no call to warm it.
    pause = functools.partial(time.sleep, PAUSE_SECONDS)
    times = [[pause() or seconds(each) for each in steps] for _ in range(args.rounds)]
    mine, *peers = np.median(times, axis=0)
    for engine, peer in zip(_fine_tuners.ENGINES[1:], peers, strict=True):
        yield ratio_row(f"{title(args)}, a step, against {engine}", mine, peer, "s", 0.75)


def memory(args: argparse.Namespace) -> Iterator[Row]:
    command, settings = (
        [sys.executable, _fine_tuners.__file__],
        [str(args.threads), str(args.dropout)],
    )
    mine, *peers = (
        int(subprocess.check_output([*command, x, *settings])) / 1e6 for x in _fine_tuners.ENGINES
    )
    for engine, peer in zip(_fine_tuners.ENGINES[1:], peers, strict=True):
        yield ratio_row(f"{title(args)}, peak memory, against {engine}", mine, peer, "MB", 1.0)


BENCHMARKS: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {
    "load": load,
    "compile": compiled,
    "step": step,
    "memory": memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs="+", choices=SIZES, default=list(SIZES), help="for inference"
    )
    parser.add_argument(
        "--dropout", type=float, default=0.1, help="in fine-tuning (default: DistilBERT's own)"
    )
    parser.add_argument("--threads", type=int, default=THREADS, help="threads for both libraries")
    parser.add_argument("--rounds", type=int, default=7, help="blocks of calls for each library")
    parser.add_argument("--cache", help="a folder for Inductor's kernels (default: an empty one)")
    args = parse_rows(parser, BENCHMARKS)

    al.set_num_threads(args.threads)
    torch.set_num_threads(args.threads)
    print(f"{describe_machine()}; PyTorch {torch.__version__}\n")
    print_heading(RATIO_COLUMNS)
    with tempfile.TemporaryDirectory() as empty:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = args.cache or empty
        for name in args.rows:
            for row in BENCHMARKS[name](args):
                print_row(row)


if __name__ == "__main__":
    main()
