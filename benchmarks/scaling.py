"""Measure how near alnico comes to the CPU's limits, and how it behaves at large sizes."""

import argparse
import ctypes
import functools
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

import alnico as al
import alnico.onnx
from _engines import peak_resident_bytes
from _networks import images, minilm_path, resnet50_path, tokens
from _page import add_publish_option, report
from _timing import THREADS, compare, describe_machine, parse_rows, seconds, target_row

Row = list[str]


def row(work: str, result: str, target: str, is_met: bool) -> Row:
    return target_row(work, [result], target, is_met)


def processes(count: int = 1) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def in_fresh_process(function: Callable[..., Any], *arguments: Any, **environment: str) -> Any:
    with mock.patch.dict(os.environ, environment), processes() as pool:
        return pool.submit(function, *arguments).result()


def fast() -> Iterator[Row]:
    cases = {
        "ResNet-50, batch 1": (resnet50_path(), images(1)),
        "MiniLM, 128 tokens": (minilm_path(), tokens(1, 128)),
    }
    for name, (path, inputs) in cases.items():
        with mock.patch.dict(os.environ, ALNICO_BFLOAT16="always"):
            models = [alnico.onnx.load(path, precision=p) for p in ("fast", "exact")]
        found, wanted = (model(**inputs)[0].numpy() for model in models)
        error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
        work = f'`precision="fast"`, {name}'
        yield [f"{work}, error in norm", f"{error:.2%}", "", ""]
        if "emulated" in models[0].explain(*(x.shape for x in inputs.values())):
            result = "unmeasured: this CPU has no bfloat16 products"
            yield [f"{work}, time over float32's", result, "at most 0.65x", ""]
            continue
        rounded, exact = compare(*(functools.partial(model, **inputs) for model in models))
        ratio = rounded / exact
        yield row(f"{work}, time over float32's", f"{ratio:.2f}x", "at most 0.65x", ratio <= 0.65)


def share_of_peak(library: str, side: int) -> tuple[float, float]:
    """GFLOP/s of a product with a constant matrix, and its share of a loop of nothing but FMAs."""
    al.set_num_threads(THREADS)
    a, b = np.random.default_rng(0).standard_normal((2, side, side), np.float32)
    product = al.jit(lambda x: x @ b).compile(a)
    np.testing.assert_allclose(product(a)[0].numpy()[:8], a[:8] @ b.astype(float), atol=1e-3)
    multiply_add, flops, parts = ctypes.CDLL(library).multiply_add, 2 * side**3, 8 * THREADS
    work = [ctypes.c_double(flops / parts)] * parts, [ctypes.c_float(0.5)] * parts
    with ThreadPoolExecutor(THREADS) as pool:
        ours, peak = compare(lambda: product(a), lambda: list(pool.map(multiply_add, *work)))
    return flops / ours / 1e9, peak / ours


def peak() -> Iterator[Row]:
    options = {"avx2": ["-mavx2", "-DLANES=8"], "avx512": ["-mavx512f", "-DLANES=16"]}
    usable = {"avx2": ["avx2"], "avx512": ["avx2", "avx512"]}.get(al.cpu_instruction_set(), [])
    for name in usable:
        with tempfile.TemporaryDirectory() as folder:
            source, library = Path(__file__).with_name("fma_peak.c"), f"{folder}/fma_peak.so"
            flags = ["-O2", "-mfma", *options[name], "-shared", "-fPIC"]
            subprocess.run(["cc", *flags, source, "-o", library], check=True)
            speed, share = in_fresh_process(share_of_peak, library, 2048, ALNICO_ISA=name)
        result = f"{speed:.0f} GFLOP/s, {share:.0%} of the FMA peak"
        work = f"2048x2048 product, {name} kernels"
        yield (
            row(work, result, "at least 85%", share >= 0.85)
            if name == "avx2"
            else [work, result, "", ""]
        )


def attention_bytes(length: int) -> int:
    al.set_num_threads(THREADS)
    before = peak_resident_bytes()
    q, k, v = np.random.default_rng(0).standard_normal((3, 8, length, 64), np.float32)
    al.jit(lambda q, k, v: al.nn.softmax(q @ k.mT / 8) @ v)(q, k, v)
    return peak_resident_bytes() - before


def attention() -> Iterator[Row]:
    sizes = [in_fresh_process(attention_bytes, length) / 1e6 for length in (2048, 4096, 8192)]
    work = "Attention over 2,048, 4,096 and 8,192 tokens, 8 heads of 64: memory with the operands"
    yield row(
        work, ", ".join(f"{size:.0f} MB" for size in sizes), "linear", sizes[2] < 4.4 * sizes[0]
    )


def compile_seconds(nodes: int) -> float:
    """The time to compile and plan a chain of small residual layers, of five nodes each."""
    graph = al.Graph()
    y = x = graph.placeholder(("batch", 8), al.float32)
    weight, bias = graph.placeholder((8, 8), al.float32), graph.placeholder((8,), al.float32)
    for _ in range(nodes // 5):
        y = al.tanh(y @ weight + bias) * bias + y
    return seconds(lambda: graph.compile([x, weight, bias], [y]).specialize((4, 8), (8, 8), (8,)))


def compiling() -> Iterator[Row]:
    rounds = [[in_fresh_process(compile_seconds, n) for n in (10_000, 100_000)] for _ in range(5)]
    small, large = map(statistics.median, zip(*rounds, strict=True))
    result = f"{large:.2f} s, {large / small:.1f}x"
    yield row(
        "Compiling 100,000 nodes, and over 10,000", result, "at most 12x", large <= 12 * small
    )


@functools.cache
def resnet50(threads: int) -> Callable[[], object]:
    return functools.partial(alnico.onnx.load(resnet50_path(), threads=threads), **images(1))


def throughput(threads: int) -> float:
    """Runs a second."""
    start, runs = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 1:
        resnet50(threads)()
        runs += 1
    return runs / elapsed


def warm_up(threads: int) -> None:
    resnet50(threads)()


def threads() -> Iterator[Row]:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    warm_up(cores)
    time.sleep(0.01)
    before = time.process_time()
    time.sleep(1)
    busy = (time.process_time() - before) * 1e3
    yield row("CPU time in the second after a run", f"{busy:.1f} ms", "under 10 ms", busy < 10)

    with processes() as first, processes() as second:
        warm_up(4 * cores)
        for process in first, second:
            process.submit(warm_up, cores).result()

        def together() -> float:
            return sum(
                job.result() for job in [p.submit(throughput, cores) for p in (first, second)]
            )

        rounds = [(throughput(cores), throughput(4 * cores), together()) for _ in range(5)]
    usual, *crowded = map(statistics.median, zip(*rounds, strict=True))
    works = "4 threads a core", "two processes that each use every core"
    for work, rate in zip(works, crowded, strict=True):
        result = f"{rate / usual:.2f}x of a thread a core"
        yield row(
            f"ResNet-50's throughput with {work}", result, "at least 0.8x", rate >= 0.8 * usual
        )


BENCHMARKS = {f.__name__: f for f in (fast, peak, attention, compiling, threads)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_publish_option(parser)
    args = parse_rows(parser, BENCHMARKS)

    al.set_num_threads(THREADS)
    rows = (row for name in args.rows for row in BENCHMARKS[name]())
    report("scaling", describe_machine(), ["Work", "Result", "Target", "Met"], rows, args.publish)


if __name__ == "__main__":
    main()
