"""Time ResNet-50 and MiniLM beside ONNX Runtime and OpenVINO, in float32."""

import argparse
import functools
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil

import _engines
import alnico as al
from _engines import ENGINES, load_openvino
from _networks import images, minilm_path, resnet50_path, tokens
from _page import add_publish_option, report
from _race import COLUMNS, caption, race
from _timing import THREADS, parse_rows, ratio_row, seconds, target_row

Row = list[str]
Inputs = dict[str, np.ndarray]


def limit_row(work: str, ours: float, theirs: float, unit: str, limit: float) -> Row:
    figures = [f"{ours:.1f} {unit}", f"{theirs:.1f} {unit}", "", ""]
    return target_row(work, figures, f"at most {limit} {unit}", ours <= limit)


def speed(
    name: str, path: Path, cases: dict[str, Inputs], target: float, args: argparse.Namespace
) -> Iterator[Row]:
    models = [load(path, args.threads) for load in (*ENGINES.values(), load_openvino)]
    for size, inputs in cases.items():
        cells, ratio = race(models, inputs, rounds=2 if args.quick else 9, block_seconds=0.3)
        yield target_row(f"{name}, {size}", cells, f"at most {target}x", ratio <= target)
        if args.profile:
            print(f"\n{models[0].profile(*inputs.values(), repeats=5 if args.quick else 20)}\n")


def resnet50(args: argparse.Namespace) -> Iterator[Row]:
    cases = {f"batch {batch}": images(batch) for batch in args.batch}
    return speed("ResNet-50", resnet50_path(), cases, 0.85, args)


def minilm(args: argparse.Namespace) -> Iterator[Row]:
    cases = {f"{length} tokens": tokens(1, length) for length in args.tokens}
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
        row = ratio_row(f"{name}, peak memory", peaks[0] / 1e6, peaks[1] / 1e6, "MB", 1.5)
        yield [*row[:3], "", *row[3:]]


BENCHMARKS: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {
    "resnet50": resnet50,
    "minilm": minilm,
    "new-length": new_length,
    "growth": growth,
    "peak": peak,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, nargs="+", default=[1, 8], help="ResNet-50's")
    parser.add_argument("--tokens", type=int, nargs="+", default=[16, 128, 512], help="MiniLM's")
    parser.add_argument("--threads", type=int, default=THREADS, help="threads for each engine")
    parser.add_argument("--profile", action="store_true", help="also print the time of each step")
    parser.add_argument("--quick", action="store_true", help="take fewer samples")
    add_publish_option(parser)
    args = parse_rows(parser, BENCHMARKS)

    al.set_num_threads(args.threads)
    rows = (row for name in args.rows for row in BENCHMARKS[name](args))
    report("models", caption(), [*COLUMNS, "Target", "Met"], rows, args.publish)


if __name__ == "__main__":
    main()
