"""Time eager operations, jit and the import beside their peers, and print a Markdown table."""

import argparse
import functools
import subprocess
import sys
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import torch

import alnico as al
from _page import add_publish_option, report
from _timing import THREADS, compare, describe_machine, parse_rows, target_row

Call = Callable[[], Any]
# A row: its name, the unit's name and size, alnico's call, and each peer's call and target ratio.
Work = tuple[str, tuple[str, float], Call, dict[str, tuple[Call, float]]]

MILLISECONDS = ("ms", 1e-3)
SMALL_CALLS = 1000
SIDE = 4096


def operands(*shape: int) -> tuple[np.ndarray, torch.Tensor, al.Tensor]:
    """The same elements for each library, in memory that it allocated itself."""
    array = np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
    return array, torch.from_numpy(array).clone(), al.asarray(array, copy=True)


def small() -> Iterator[Work]:
    def add_many(a: Any, b: Any) -> Any:
        for _ in range(SMALL_CALLS - 1):
            a + b
        return a + b

    (_, t, x), (_, u, y) = operands(8), operands(8)
    peers = {"PyTorch": (functools.partial(add_many, t, u), 1.0)}
    yield "Add, 8 elements", ("µs", 1e-6 * SMALL_CALLS), functools.partial(add_many, x, y), peers


def numpy_softmax(a: np.ndarray) -> np.ndarray:
    weights = np.exp(a - a.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return weights


def row(name: str, ours: Call, numpy_call: Call, torch_call: Call) -> Work:
    return name, MILLISECONDS, ours, {"NumPy": (numpy_call, 1.0), "PyTorch": (torch_call, 1.0)}


def large() -> Iterator[Work]:
    (a, t, x), (b, u, y) = operands(SIDE, SIDE), operands(SIDE, SIDE)
    yield row("Add", lambda: x + y, lambda: a + b, lambda: t + u)
    yield row("`exp`", lambda: al.exp(x), lambda: np.exp(a), t.exp)
    yield row("`sum`, axis 0", lambda: al.sum(x, axis=0), lambda: a.sum(0), lambda: t.sum(0))
    yield row("`sum`, axis 1", lambda: al.sum(x, axis=1), lambda: a.sum(1), lambda: t.sum(1))
    yield row("Transposed copy", lambda: al.ascontiguousarray(x.T), a.T.copy, t.T.contiguous)
    yield row("Softmax", lambda: al.nn.softmax(x), lambda: numpy_softmax(a), lambda: t.softmax(-1))


def sort() -> Iterator[Work]:
    a, t, x = operands(SIDE, SIDE)
    yield row("Sort", lambda: al.sort(x), lambda: np.sort(a), lambda: t.sort().values)


def matmul() -> Iterator[Work]:
    (a, t, x), (b, u, y) = operands(2048, 2048), operands(2048, 2048)
    yield row("Matrix product, 2048x2048", lambda: x @ y, lambda: a @ b, lambda: t @ u)


def jit() -> Iterator[Work]:
    import jax

    def formula(sigmoid: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda a: sigmoid(a * 1.5 + a) * a - 2

    a, t, x = operands(SIDE, SIDE)
    j, compiled = jax.numpy.array(a), jax.jit(formula(jax.nn.sigmoid))
    peers = {
        "PyTorch": (functools.partial(formula(torch.sigmoid), t), 0.25),
        "jax.jit": (lambda: compiled(j).block_until_ready(), 1.0),
    }
    ours = functools.partial(al.jit(formula(al.nn.sigmoid)), x)
    yield "`jit` of `sigmoid(a*1.5+a)*a-2`", MILLISECONDS, ours, peers


def startup() -> Iterator[Work]:
    def run(module: str) -> Call:
        return lambda: subprocess.check_call([sys.executable, "-c", f"import {module}"])

    yield (
        "Starting Python and importing",
        MILLISECONDS,
        run("alnico"),
        {"NumPy": (run("numpy"), 1.3)},
    )


GROUPS = {group.__name__: group for group in (small, large, sort, matmul, jit, startup)}


def measure(work: Work, quick: bool) -> list[str]:
    name, (unit, size), ours, peers = work
    result = np.asarray(ours())
    for call, _ in peers.values():
        expected = np.asarray(call())
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
    calls = [call for call, _ in peers.values()]
    mine, *theirs = compare(ours, *calls, rounds=2 if quick else 5, block_seconds=0.25)
    cells, targets, is_met = [], {}, True
    for (peer, (_, target)), seconds in zip(peers.items(), theirs, strict=True):
        cells.append(f"{peer} {seconds / size:.1f} {unit}: {mine / seconds:.2f}x")
        targets[f"{target}x"] = None
        is_met &= mine <= target * seconds
    figures = f"{mine / size:.1f} {unit}", "; ".join(cells)
    return target_row(name, figures, f"at most {' and '.join(targets)}", is_met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="take fewer samples")
    add_publish_option(parser)
    args = parse_rows(parser, GROUPS)

    al.set_num_threads(THREADS)
    torch.set_num_threads(THREADS)
    rows = (measure(work, args.quick) for group in args.rows for work in GROUPS[group]())
    peers = ", ".join(f"{name} {version(name)}" for name in ("numpy", "torch", "jax"))
    heading = ["Work", "alnico", "Peers, and alnico's time over theirs", "Target", "Met"]
    report("eager", f"{describe_machine()}; {peers}", heading, rows, args.publish)


if __name__ == "__main__":
    main()
