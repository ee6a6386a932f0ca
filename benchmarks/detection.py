"""Compare suppression and ROI pooling with ONNX Runtime, in time and in peak memory."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx.parser

import _engines
import alnico as al
from _timing import compare, describe_machine, parse_rows, print_heading, print_row, ratio_row

TARGET = 1.5

Case = tuple[str, str, dict[str, np.ndarray]]


def corners(rng: np.random.Generator, count: int, extent: float, side: float) -> np.ndarray:
    first = rng.uniform(0, extent - side, (count, 2))
    return np.float32(np.c_[first, first + rng.uniform(side / 10, side, (count, 2))])


def suppression(classes: int, threshold: float | None) -> Case:
    rng = np.random.default_rng(0)
    feeds = {
        "boxes": corners(rng, 8400, 640, 200)[None],
        "scores": np.float32(rng.beta(0.5, 20, (1, classes, 8400))),  # Few are high.
        "limit": np.array([100]),
        "overlap": np.float32([0.5]),
    } | ({} if threshold is None else {"least": np.float32([threshold])})
    above = "with no threshold" if threshold is None else f"above {threshold}"
    title = f"`NonMaxSuppression`, 8,400 boxes and {classes} classes {above}"
    return title, f"NonMaxSuppression({', '.join(feeds)})", feeds


def regions(node: str) -> Case:
    rng = np.random.default_rng(0)
    rois, images = corners(rng, 300, 600, 400), np.zeros(300, np.int64)
    feeds = {"x": rng.standard_normal((1, 512, 38, 50), np.float32)}
    if node.startswith("RoiAlign"):
        feeds |= {"rois": rois, "images": images}
    else:
        feeds |= {"rois": np.float32(np.c_[images, rois])}
    title = f"`{node.partition('<')[0]}`, 300 regions of 512x38x50"
    return title, f"{node}, spatial_scale = 0.0625>({', '.join(feeds)})", feeds


CASES: dict[str, Callable[[], Case]] = {
    "threshold": lambda: suppression(80, 0.25),
    "no_threshold": lambda: suppression(4, None),
    "max_pool": lambda: regions("MaxRoiPool<pooled_shape = [7, 7]"),
    "align": lambda: regions("RoiAlign<output_height = 7, output_width = 7"),
}


def measure(case: Case, folder: Path) -> None:
    title, node, feeds = case
    types = {"float32": "float", "int64": "int64"}
    ports = ", ".join(f"{types[x.dtype.name]}{list(x.shape)} {name}" for name, x in feeds.items())
    text = f'<ir_version: 10, opset_import: ["": 18]> m ({ports}) => (y) {{ y = {node} }}'
    onnx.save(onnx.parser.parse_model(text), path := folder / "model.onnx")
    np.savez(inputs := folder / "inputs.npz", **feeds)

    threads = al.get_num_threads()
    ours, theirs = (load(path, threads) for load in _engines.ENGINES.values())
    np.testing.assert_allclose(ours(**feeds)[0], theirs(**feeds)[0], atol=1e-4)
    times = compare(lambda: ours(**feeds), lambda: theirs(**feeds), rounds=3)
    print_row(ratio_row(title, *(t * 1e3 for t in times), "ms", TARGET))
    commands = (
        [sys.executable, _engines.__file__, engine, str(threads), path, inputs]
        for engine in _engines.ENGINES
    )
    peaks = (int(subprocess.check_output(command)) / 1e6 for command in commands)
    print_row(ratio_row("The same, peak memory of the process", *peaks, "MB", TARGET))


if __name__ == "__main__":
    names = parse_rows(argparse.ArgumentParser(description=__doc__), CASES).rows
    print(describe_machine(), end="\n\n")
    print_heading(["Work", "alnico", "ONNX Runtime", "Ratio", "Target", "Met"])
    with tempfile.TemporaryDirectory() as folder:
        for name in names:
            measure(CASES[name](), Path(folder))
