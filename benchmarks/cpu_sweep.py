"""Ordinary eager calls on one thread, beside the faster of NumPy and PyTorch."""

import argparse
import functools
import os
import statistics
import timeit
from collections.abc import Callable, Iterator
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # NumPy reads it as it loads.

import numpy as np
import torch

import alnico as al
from _cpu_cases import ALNICO, FAMILIES, NUMPY, PYTORCH, Case, Operand
from _page import add_publish_option, report
from _timing import describe_machine, parse_rows, print_heading, print_row

USUAL, WORST = 2, 4  # Nearly all ratios should be below the first, and all below the second.
ROUNDS, BLOCK_SECONDS = 5, 0.003
# Relative to the norm. The peers round at other places, and some sum in the narrow type.
TOLERANCES = {
    torch.float16: 2e-3,
    torch.bfloat16: 2e-2,
    torch.float32: 1e-4,
    torch.complex64: 1e-4,
    torch.float64: 1e-12,
    torch.complex128: 1e-12,
}


def random(operand: Operand) -> torch.Tensor:
    dtype = getattr(torch, operand.dtype)
    if dtype.is_complex:
        part = operand._replace(dtype="float64")
        return torch.complex(random(part), random(part)).to(dtype)
    values = torch.empty(operand.shape, dtype=torch.float64).uniform_(operand.low, operand.high)
    return (values if dtype.is_floating_point else values.floor()).to(dtype)


def calls_of(case: Case) -> list[Callable[[], Any]]:
    """alnico's, PyTorch's and, if it has one, NumPy's. They share their operands' memory."""
    operands = [random(x) for x in case.operands]
    libraries = [(ALNICO, map(al.from_dlpack, operands)), (PYTORCH, operands)]
    if case.has_numpy:
        libraries.append((NUMPY, (x.numpy() for x in operands)))
    return [functools.partial(case.function, library, *own) for library, own in libraries]


def check(case: Case, ours: Any, theirs: Any) -> None:
    pairs = zip(ours, theirs, strict=True) if isinstance(ours, tuple) else [(ours, theirs)]
    for found, wanted in pairs:
        assert found.shape == wanted.shape, case.name
        if case.is_random:
            continue
        exact = wanted.to(torch.complex128)
        error = (torch.from_dlpack(al.astype(found, al.complex128)) - exact).norm()
        assert error <= TOLERANCES.get(wanted.dtype, 0) * exact.norm(), case.name


def median_times(calls: list[Callable[[], Any]]) -> list[float]:
    """Over alternating blocks. No library has other threads, so they need no pause between."""
    counts = [int(BLOCK_SECONDS / timeit.timeit(call, number=1)) + 1 for call in calls]
    rounds = [
        [timeit.timeit(call, number=n) / n for call, n in zip(calls, counts, strict=True)]
        for _ in range(ROUNDS)
    ]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def measure(family: str, words: list[str], above: float) -> Iterator[float]:
    """The ratio for each case that has one of the words in its name. It prints the high ones."""
    for case in FAMILIES[family]():
        if not any(word in case.name for word in words):
            continue
        calls = calls_of(case)
        results = [call() for call in calls]
        check(case, *results[:2])
        del results
        times = median_times(calls)
        ratio = times[0] / min(times[1:])
        if ratio > above:
            cells = [f"{time * 1e6:.1f} µs" for time in times]
            print_row([case.name, *cells, *[""] * (3 - len(cells)), f"{ratio:.2f}x"])
        yield ratio


def summary(work: str, ratios: list[float]) -> list[str]:
    beyond = (str(sum(ratio > limit for ratio in ratios)) for limit in (USUAL, WORST))
    mean = statistics.geometric_mean(ratios)
    return [work, str(len(ratios)), f"{mean:.2f}x", *beyond, f"{max(ratios):.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--words", nargs="+", default=[""], help="run only cases with one of these")
    parser.add_argument("--above", type=float, default=USUAL, help="list cases above this ratio")
    add_publish_option(parser)
    args = parse_rows(parser, FAMILIES)
    al.set_num_threads(1)
    torch.set_num_threads(1)
    torch.manual_seed(0)

    print_heading(["Work", "alnico", "PyTorch", "NumPy", "Ratio"])
    found = {family: list(measure(family, args.words, args.above)) for family in args.rows}
    found["all"] = [ratio for ratios in found.values() for ratio in ratios]
    print()
    report(
        "sweep",
        f"{describe_machine()}; NumPy {np.__version__} and PyTorch {torch.__version__}",
        ["Work", "Calls", "Geometric mean", f"Above {USUAL}x", f"Above {WORST}x", "Worst"],
        (summary(family, ratios) for family, ratios in found.items() if ratios),
        args.publish,
    )


if __name__ == "__main__":
    main()
