"""Linear algebra beside NumPy, `vmap` beside JAX, and what `checkpoint` saves and costs."""

import argparse
import functools
import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

os.environ["OPENBLAS_NUM_THREADS"] = "2"  # NumPy reads it when it is imported.

import numpy as np

import alnico as al
from _timing import (
    RATIO_COLUMNS,
    THREADS,
    compare,
    describe_machine,
    parse_rows,
    print_heading,
    print_row,
    ratio_row,
)
from alnico import nn

Rows = Iterator[list[str]]
RNG = np.random.default_rng(0)
TIMING = {"rounds": 3, "block_seconds": 0.1}


def race(work: str, ours: Callable[[], Any], theirs: Callable[[], Any], target: float) -> list[str]:
    own, other = compare(ours, theirs, **TIMING)
    return ratio_row(work, own * 1e3, other * 1e3, "ms", target)


def assert_close(actual: Any, expected: Any, tolerance: float) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * abs(expected).max())


def beside_numpy(name: str, work: str, target: float, *arrays: np.ndarray) -> list[str]:
    ours = functools.partial(getattr(al.linalg, name), *map(al.asarray, arrays))
    theirs = functools.partial(getattr(np.linalg, name), *arrays)
    found, wanted = (x if isinstance(x, tuple) else (x,) for x in (ours(), theirs()))
    for actual, expected in zip(found, wanted, strict=True):
        # Eigenvectors and singular vectors may have either sign.
        unsigned = np.abs if name in ("eigh", "svd") else np.asarray
        assert_close(unsigned(actual), unsigned(expected), 1e-6)
    return race(f"`{name}`, {work}, {arrays[0].dtype}", ours, theirs, target)


def factorization(name: str, side: int, target: float) -> Rows:
    a = RNG.standard_normal((side, side))
    if name in ("cholesky", "eigh"):
        a = a @ a.T + np.eye(side)
    arrays = [a, RNG.standard_normal(side)] if name == "solve" else [a]
    for dtype in ("float32", "float64"):
        yield beside_numpy(name, f"{side:,}", target, *(x.astype(dtype) for x in arrays))


def small_systems() -> Rows:
    arrays = RNG.standard_normal((10_000, 4, 4)), RNG.standard_normal((10_000, 4, 1))
    for dtype in ("float32", "float64"):
        yield beside_numpy("solve", "10,000 of 4x4", 0.5, *(x.astype(dtype) for x in arrays))


def example_loss(xp: ModuleType, layers: Any, x: Any, label: Any) -> Any:
    for weight, bias in layers[:-1]:
        x = xp.tanh(x @ weight + bias)
    logits = x @ layers[-1][0] + layers[-1][1]
    return xp.log(xp.exp(logits).sum()) - logits[label]


def per_example_gradients() -> Rows:
    import jax

    for widths, batch in (((784, 128, 10), 128), ((32, 64, 64, 10), 256)):
        layers = [
            (RNG.standard_normal((m, n), "float32") / m**0.5, RNG.standard_normal(n, "float32"))
            for m, n in itertools.pairwise(widths)
        ]
        arguments = (
            layers,
            RNG.standard_normal((batch, widths[0]), "float32"),
            RNG.integers(10, size=batch),
        )

        def compiled(library: Any, xp: ModuleType, arguments: Any = arguments) -> Callable[[], Any]:
            gradient = library.grad(functools.partial(example_loss, xp))
            mapped = library.jit(library.vmap(gradient, (None, 0, 0)))
            return functools.partial(mapped, *jax.tree.map(xp.asarray, arguments))

        ours, theirs = compiled(al, al), compiled(jax, jax.numpy)
        for actual, expected in zip(*(jax.tree.leaves(f()) for f in (ours, theirs)), strict=True):
            assert_close(actual, np.asarray(expected), 1e-5)
        work = f"`vmap(grad)`, {'-'.join(map(str, widths))}, batch {batch}"
        yield race(work, ours, lambda theirs=theirs: jax.block_until_ready(theirs()), 1.0)


class Block(nn.Module):
    """A layer of a decoder, as in GPT-2."""

    def __init__(self, width: int, heads: int) -> None:
        self.heads = heads
        self.norms = [nn.LayerNorm(width), nn.LayerNorm(width)]
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def __call__(self, x: al.Tensor) -> al.Tensor:
        packed = self.qkv(self.norms[0](x)).reshape(*x.shape[:2], 3, self.heads, -1)
        attended = nn.scaled_dot_product_attention(*packed.transpose(2, 0, 3, 1, 4), is_causal=True)
        x = x + self.mix(attended.swapaxes(1, 2).reshape(x.shape))
        return x + self.down(nn.gelu(self.up(self.norms[1](x))))


def checkpointing() -> Rows:
    blocks = [Block(256, 4) for _ in range(12)]
    x = al.asarray(RNG.standard_normal((4, 256, 256), "float32"))

    def compiled(wrap: Callable[[Any], Any]) -> al.Executable:
        def loss(blocks: list[Block], x: al.Tensor) -> al.Tensor:
            for block in blocks:
                x = wrap(block)(x)
            return al.mean(x * x)

        return al.jit(lambda x: al.grad(loss)(blocks, x)).compile(x)

    lean, plain = compiled(al.checkpoint), compiled(lambda block: block)
    for actual, expected in zip(lean(x), plain(x), strict=True):
        assert_close(actual, expected.numpy(), 1e-4)
    arenas = (exe.profile(x, repeats=1).arena_bytes / 2**20 for exe in (lean, plain))
    yield ratio_row("`checkpoint` on 12 blocks: activations", *arenas, "MiB", 0.4)
    yield race("`checkpoint` on 12 blocks: time", lambda: lean(x), lambda: plain(x), 1.4)


def importing() -> Rows:
    def fresh(module: str) -> Callable[[], Any]:
        command = [sys.executable, "-X", f"pycache_prefix={cache}", "-c", f"import {module}"]
        return lambda: subprocess.run(command, check=True, env=environment)

    # Both get their bytecode, as they do when they are installed.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with tempfile.TemporaryDirectory() as cache:
        own, other = compare(fresh("alnico"), fresh("numpy"), rounds=5, block_seconds=0.3)
    yield ratio_row("Starting Python and importing", own * 1e3, other * 1e3, "ms", 1.3)


ROWS: dict[str, Callable[[], Rows]] = {
    **{
        name: functools.partial(factorization, name, 1024, 1.3)
        for name in ("solve", "inv", "cholesky", "qr")
    },
    **{name: functools.partial(factorization, name, 512, 2.5) for name in ("eigh", "svd")},
    "small": small_systems,
    "vmap": per_example_gradients,
    "checkpoint": checkpointing,
    "import": importing,
}


def main() -> None:
    args = parse_rows(argparse.ArgumentParser(description=__doc__), ROWS)
    al.set_num_threads(THREADS)
    print(f"{describe_machine()}; NumPy {np.__version__}\n")
    print_heading(RATIO_COLUMNS)
    for name in args.rows:
        for row in ROWS[name]():
            print_row(row)


if __name__ == "__main__":
    main()
