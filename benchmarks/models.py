"""Time ResNet-50 and MiniLM beside ONNX Runtime, in float32, and print a Markdown table."""

import argparse
import functools
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime
import psutil

import _engines
import alnico as al
from _engines import ENGINES
from _networks import images, minilm_path, resnet50_path, tokens
from _timing import (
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
Inputs = dict[str, np.ndarray]


def limit_row(work: str, ours: float, theirs: float, unit: str, limit: float) -> Row:
    figures = [f"{ours:.1f} {unit}", f"{theirs:.1f} {unit}", ""]
    return [work, *figures, f"at most {limit} {unit}", "yes" if ours <= limit else "NO"]


def speed(
    name: str, path: Path, cases: dict[str, Inputs], target: float, args: argparse.Namespace
) -> Iterator[Row]:
    ours, theirs = (load(path, args.threads) for load in ENGINES.values())
    for size, inputs in cases.items():
        result, expected = ours(**inputs)[0].numpy(), theirs(**inputs)[0]
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-4 * np.abs(expected).max())
        calls = (functools.partial(model, **inputs) for model in (ours, theirs))
        mine, peer = compare(*calls, rounds=2 if args.quick else 7)
        yield ratio_row(f"{name}, {size}", mine * 1e3, peer * 1e3, "ms", target)
        if args.profile:
            print(f"\n{ours.profile(*inputs.values(), repeats=5 if args.quick else 20)}\n")


def resnet50(args: argparse.Namespace) -> Iterator[Row]:
    cases = {f"batch {batch}": images(batch) for batch in args.batch}
    return speed("ResNet-50", resnet50_path(), cases, 1.0, args)


def minilm(args: argparse.Namespace) -> Iterator[Row]:
    cases = {f"{batch}x128 tokens": tokens(batch, 128) for batch in args.batch}
    return speed("MiniLM", minilm_path(), cases, 0.9, args)


def new_length(args: argparse.Namespace) -> Iterator[Row]:
    delays = []
    for load in ENGINES.values():
        model = load(minilm_path(), args.threads)
        model(**tokens(1, 128))
        extra = []
        for length in range(9, 256, 60 if args.quick else 12):
            call = functools.partial(model, **tokens(1, length))
            extra.append(seconds(call) - statistics.median(seconds(call) for _ in range(5)))
        delays.append(statistics.median(extra) * 1e3)
    yield limit_row("MiniLM, first call at a new length, over a warm one", *delays, "ms", 10)


def growth(args: argparse.Namespace) -> Iterator[Row]:
    calls = 150 if args.quick else 1000
    gains = []
    for load in ENGINES.values():
        model = load(minilm_path(), args.threads)
        resident = []
        for length in np.random.default_rng(0).integers(1, 257, calls):
            model(**tokens(1, length))
            resident.append(psutil.Process().memory_info().rss)
        gains.append((max(resident[49:]) - resident[49]) / 1e6)
    work = f"MiniLM, memory growth over calls 50 to {calls:,} at random lengths"
    yield limit_row(work, *gains, "MB", 100)


def peak(args: argparse.Namespace) -> Iterator[Row]:
    cases = ("ResNet-50", resnet50_path(), images(1)), ("MiniLM", minilm_path(), tokens(1, 128))
    for name, path, inputs in cases:
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/inputs.npz", **inputs)
            arguments = str(args.threads), path, f"{folder}/inputs.npz"
            peaks = [
                int(subprocess.check_output([sys.executable, _engines.__file__, e, *arguments]))
                for e in ENGINES
            ]
        yield ratio_row(f"{name}, peak memory", peaks[0] / 1e6, peaks[1] / 1e6, "MB", 1.5)


BENCHMARKS: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {
    "resnet50": resnet50,
    "minilm": minilm,
    "new-length": new_length,
    "growth": growth,
    "peak": peak,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 8], help="batch sizes to time")
    parser.add_argument("--threads", type=int, default=THREADS, help="threads for both engines")
    parser.add_argument("--profile", action="store_true", help="also print the time of each step")
    parser.add_argument("--quick", action="store_true", help="take fewer samples")
    args = parse_rows(parser, BENCHMARKS)

    al.set_num_threads(args.threads)
    print(f"{describe_machine()}; ONNX Runtime {onnxruntime.__version__}\n")
    print_heading(["Work", "alnico", "ONNX Runtime", "Ratio", "Target", "Met"])
    for name in args.rows:
        for row in BENCHMARKS[name](args):
            print_row(row)


if __name__ == "__main__":
    main()
