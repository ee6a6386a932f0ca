"""Measure how tracing and gradients grow with steps, nodes and arguments, and `jit` with shapes."""

import argparse
import multiprocessing
import os
import statistics
import subprocess
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np

import alnico as al
from _engines import peak_resident_bytes
from _timing import describe_machine, parse_rows, print_heading, print_row, seconds, target_row
from alnico import nn

Row = list[str]
Work = Callable[[], Any]

MOST_GROWTH = 15
MOST_MEGABYTES = 80
WIDTH = 256


def rows_of(count: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((count, WIDTH), np.float32)


def warmed(function: Callable[..., Any], x: Any, wanted: Any) -> Work:
    """A call that is compiled already, and whose result has been checked."""
    compiled = al.jit(function)
    np.testing.assert_allclose(compiled(x), wanted, atol=1e-5)
    return lambda: compiled(x)


def loop_gradient(count: int) -> Work:
    def loss(xs: al.Tensor) -> Any:
        return al.for_loop(0, count, lambda i, total: total + al.sum(al.sin(xs[i])), 0.0)

    return warmed(al.grad(loss), xs := rows_of(count), np.cos(xs))


def scan_gradient(count: int) -> Work:
    indices = np.random.default_rng(0).permutation(count)

    def loss(table: al.Tensor) -> Any:
        return al.scan(lambda total, i: (total + al.sum(al.sin(table[i])), ()), 0.0, indices)[0]

    return warmed(al.grad(loss), table := rows_of(count), np.cos(table))


def unrolled_loss(xs: al.Tensor) -> Any:
    return sum(al.sum(al.sin(row)) for row in xs)


def unrolled_gradient(count: int) -> Work:
    return warmed(al.grad(unrolled_loss), xs := rows_of(count), np.cos(xs))


def unrolled_compilation(count: int) -> Work:
    xs = rows_of(count)
    return lambda: warmed(al.grad(unrolled_loss), xs, np.cos(xs))


def chained_slices(count: int) -> Work:
    def last(x: al.Tensor) -> al.Tensor:
        for _ in range(count):
            x = x[1:]
        return x

    return lambda: warmed(last, np.arange(count + 1), [count])


def written_arguments(count: int) -> Work:
    @al.jit
    def bump(tensors: list[al.Tensor]) -> None:
        for x in tensors:
            x += 1

    bump(tensors := [al.zeros(4) for _ in range(count)])
    np.testing.assert_array_equal(tensors, 1)
    return lambda: bump(tensors)


def median_seconds(work: Work, repeats: int = 5) -> float:
    return statistics.median(seconds(work) for _ in range(repeats))


def growth() -> Iterator[Row]:
    cases = {
        "Gradient of a `for_loop` that reads `xs[i]`": (loop_gradient, 500),
        "Gradient of a `scan` that reads rows of a table": (scan_gradient, 500),
        "Gradient of an unrolled loop, each call": (unrolled_gradient, 200),
        "Gradient of an unrolled loop, compiling": (unrolled_compilation, 200),
        "Chained slices, compiling": (chained_slices, 600),
        "Writes to arguments, each call": (written_arguments, 200),
    }
    for name, (make, count) in cases.items():
        small, large = (median_seconds(make(size)) for size in (count, 10 * count))
        result = f"{small * 1e3:.2f} to {large * 1e3:.2f} ms, {large / small:.1f}x"
        work, target = f"{name}, {count:,} to {10 * count:,}", f"at most {MOST_GROWTH}x"
        yield target_row(work, [result], target, large / small <= MOST_GROWTH)


def resident_megabytes() -> float:
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())])) * 1024 / 1e6


def added_by_batch_sizes(kind: str) -> float:
    layer = nn.Linear(2048, 2048, bias=False)
    matrix = layer.weight.numpy().copy()
    function = al.jit((lambda x: x @ matrix.T) if kind == "captured matrix" else layer)
    al.trim_cache()  # What making the layer left there would hide as much growth.
    before = resident_megabytes()
    for batch in range(1, 41):
        if kind == "layer that changes":
            layer.weight += 1e-3
        result = function(al.ones((batch, 2048)))
    added = resident_megabytes() - before
    np.testing.assert_allclose(result[0], layer.weight.numpy().sum(1), atol=1e-2)
    return added


def added_by_attention() -> float:
    x = al.ones((1, 8000, 64), dtype=al.float64)
    before = resident_megabytes()
    np.testing.assert_allclose(nn.scaled_dot_product_attention(x, x, x), 1)
    return peak_resident_bytes() / 1e6 - before


def in_fresh_process(function: Callable[..., float], *arguments: Any) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def memory() -> Iterator[Row]:
    for kind in "layer", "layer that changes", "captured matrix":
        added = in_fresh_process(added_by_batch_sizes, kind)
        work, target = f"40 batch sizes of a 16 MB {kind}", f"under {MOST_MEGABYTES} MB"
        yield target_row(work, [f"{added:.0f} MB"], target, added < MOST_MEGABYTES)
    yield [
        "float64 attention over 8,000 tokens",
        f"{in_fresh_process(added_by_attention):.0f} MB",
        "",
        "",
    ]


def overhead() -> Iterator[Row]:
    x, model = al.ones(4), nn.Sequential(*(nn.Linear(4, 4) for _ in range(500)))
    tiny, given_model = al.jit(lambda x: x + 1), al.jit(lambda model, x: x + 1)
    calls = {
        "A tiny jitted call": lambda: tiny(x),
        "The same, given a module of 1,000 variables": lambda: given_model(model, x),
    }
    for name, call in calls.items():
        np.testing.assert_array_equal(call(), 2)
        yield [name, f"{median_seconds(call, 2000) * 1e6:.1f} µs", "", ""]


if __name__ == "__main__":
    groups = {"growth": growth, "memory": memory, "overhead": overhead}
    names = parse_rows(argparse.ArgumentParser(description=__doc__), groups).rows
    print(describe_machine(), end="\n\n")
    print_heading(["Work", "Result", "Target", "Met"])
    for group in names:
        for cells in groups[group]():
            print_row(cells)
