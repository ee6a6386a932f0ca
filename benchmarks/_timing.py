"""Timing beside a peer, and the table that reports it."""

import argparse
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import alnico as al

THREADS = 2
RATIO_COLUMNS = ["Work", "alnico", "Peer", "Ratio", "Target", "Met"]
# Long enough for one library's spinning workers to go to sleep before the next is timed.
PAUSE_SECONDS = 0.15


def seconds(function: Callable[[], object]) -> float:
    """The time of one call."""
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def compare(
    *functions: Callable[[], object], rounds: int = 7, block_seconds: float = 0.4
) -> list[float]:
    """The median seconds per call of each function, over alternating blocks of calls."""
    samples: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds):
        for function, times in zip(functions, samples, strict=True):
            time.sleep(PAUSE_SECONDS)
            function()  # Wakes the workers and refills the caches.
            deadline = time.perf_counter() + block_seconds
            times.append(seconds(function))
            while time.perf_counter() < deadline:
                times.append(seconds(function))
    return [statistics.median(times) for times in samples]


def describe_machine() -> str:
    """The CPU, and how alnico uses it."""
    if sys.platform == "darwin":
        name = subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    else:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        names = (line.partition(":")[2] for line in lines if line.startswith("model name"))
        name = next(names, platform.machine())
    return f"{name.strip()}, {al.cpu_instruction_set()} kernels, {al.get_num_threads()} threads"


def parse_rows(parser: argparse.ArgumentParser, names: Collection[str]) -> argparse.Namespace:
    """The command line, with `rows`: the benchmarks that it names, or else all of them."""
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(names)} (default: all)")
    args = parser.parse_args()
    if unknown := set(args.rows).difference(names):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    args.rows = args.rows or list(names)
    return args


def target_row(work: str, figures: Sequence[str], target: str, is_met: bool) -> list[str]:
    """The cells of a row that ends with a target and its verdict."""
    return [work, *figures, target, "yes" if is_met else "NO"]


def ratio_row(work: str, ours: float, theirs: float, unit: str, target: float) -> list[str]:
    """The cells that compare two figures with a target for their ratio."""
    figures = [f"{x:.{1 + (x < 10)}f} {unit}" for x in (ours, theirs)]
    ratio = ours / theirs
    return target_row(work, [*figures, f"{ratio:.2f}x"], f"at most {target}x", ratio <= target)


def format_row(cells: Sequence[str]) -> str:
    """One row of a Markdown table."""
    return f"| {' | '.join(cells)} |"


def print_row(cells: Sequence[str]) -> None:
    """Print one row of a Markdown table."""
    print(format_row(cells), flush=True)


def print_heading(cells: Sequence[str]) -> None:
    """Print the first rows of a Markdown table."""
    print_row(cells)
    print_row(["---"] * len(cells))
