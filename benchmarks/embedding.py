"""What matters to a program that embeds alnico: loading, small runs, layouts and size."""

import argparse
import ctypes
import itertools
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import alnico as al
import alnico.onnx
from _engines import load_onnxruntime
from _native import build_c
from _networks import minilm_path, tokens
from _page import add_publish_option, report
from _timing import RATIO_COLUMNS, THREADS, compare, describe_machine, ratio_row, target_row

HERE = Path(__file__).parent
LIBRARY = Path(
    al.get_library_dir(), "libalnico.dylib" if sys.platform == "darwin" else "libalnico.so"
)
LAYOUTS = ["NHWC", "NCHW", "NC4HW4"]

# Each load has a process of its own, as an application's first has. Imports are not timed.
FIRST_RESULT = """
import sys, time, numpy, {engine}, _engines
inputs, start = dict(numpy.load(sys.argv[2])), time.perf_counter()
model = {load}
model(**inputs)
print(time.perf_counter() - start)
"""

Row = list[str]


def loading(folder: Path) -> Iterator[Row]:
    inputs, saved, onnx_path = tokens(1, 16), folder / "minilm.alnico", minilm_path()
    np.savez(folder / "inputs.npz", **inputs)
    alnico.onnx.load(onnx_path).save(saved)
    wanted = load_onnxruntime(onnx_path, THREADS)(**inputs)[0]
    np.testing.assert_allclose(al.load(saved)(**inputs)[0].numpy(), wanted, atol=1e-4)

    def first_result(engine: str, load: str, path: Path) -> float:
        script = FIRST_RESULT.format(engine=engine, load=load)
        command = [sys.executable, "-c", script, path, folder / "inputs.npz"]
        return float(subprocess.check_output(command, cwd=HERE))

    cases = [
        ("alnico", f"alnico.load(sys.argv[1], threads={THREADS})", saved),
        ("alnico", f"alnico.load(sys.argv[1], threads={THREADS}, mmap=True)", saved),
        ("onnxruntime", f"_engines.load_onnxruntime(sys.argv[1], {THREADS})", onnx_path),
    ]
    rounds = [[first_result(*case) for case in cases] for _ in range(9)]
    read, mapped, peer = (1e3 * statistics.median(times) for times in zip(*rounds, strict=True))
    yield ratio_row(
        "Load MiniLM and get the first result, beside ONNX Runtime", read, peer, "ms", 0.5
    )
    yield ratio_row("The same with `mmap`", mapped, peer, "ms", 0.5)


def small_runs(folder: Path) -> Iterator[Row]:
    program = build_c(HERE / "small_run.c", folder)
    for length, arguments in ("known", []), ("unknown", ["n"]):
        time, allocations = map(float, subprocess.check_output([program, *arguments]).split())
        counted = f"{allocations:g} allocations" if allocations >= 0 else "allocations not counted"
        work = f"Add 16 floats from C into a buffer, {length} length"
        figures = f"{time:.0f} ns, {counted}", "", ""
        yield target_row(work, figures, "under 1 µs, none", time < 1000 and allocations <= 0)


class ElementType(ctypes.Structure):
    _fields_ = (("code", ctypes.c_int), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16))


def conversions() -> Iterator[Row]:
    library = ctypes.CDLL(str(LIBRARY))
    library.alnico_set_threads(1)  # Like memcpy.
    library.alnico_Tensor_createWith.restype = ctypes.c_void_p
    values = np.random.default_rng(0).random((1, 64, 224, 224), np.float32)
    blocks = values.reshape(16, 4, 224, 224)
    forms = [np.moveaxis(values, 1, -1).copy(), values, np.moveaxis(blocks, 1, -1).copy()]

    def borrow(array: np.ndarray, layout: int) -> ctypes.c_void_p:
        shape = (ctypes.c_int * 4)(*forms[min(layout, 1)].shape)
        arguments = shape, ctypes.c_size_t(4), ElementType(2, 32, 1), array.ctypes, layout
        return ctypes.c_void_p(library.alnico_Tensor_createWith(*arguments))

    for a, b in itertools.permutations(range(3), 2):
        target = np.zeros_like(forms[b])
        pair = borrow(forms[a], a), borrow(target, b)
        library.alnico_Tensor_copyToHostTensor(*pair)
        np.testing.assert_array_equal(target, forms[b])
        ours, peer = compare(
            lambda pair=pair: library.alnico_Tensor_copyToHostTensor(*pair),
            lambda a=a, target=target: ctypes.memmove(
                target.ctypes, forms[a].ctypes, target.nbytes
            ),
            rounds=5,
            block_seconds=0.1,
        )
        work = f"{LAYOUTS[a]} to {LAYOUTS[b]}, beside `memcpy`"
        yield ratio_row(work, ours * 1e3, peer * 1e3, "ms", 2)
        for tensor in pair:
            library.alnico_Tensor_destroy(tensor)


def size(folder: Path) -> Iterator[Row]:
    stripped = Path(shutil.copy(LIBRARY, folder))
    subprocess.run(["strip", "-x", stripped], check=True)
    megabytes = stripped.stat().st_size / 1e6
    figures = f"{megabytes:.1f} MB", "", ""
    yield target_row("Stripped `libalnico`", figures, "under 10 MB", megabytes < 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_publish_option(parser)
    args = parser.parse_args()

    al.set_num_threads(THREADS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = itertools.chain(loading(folder), small_runs(folder), conversions(), size(folder))
        report("embedding", describe_machine(), RATIO_COLUMNS, rows, args.publish)


if __name__ == "__main__":
    main()
