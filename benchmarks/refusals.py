"""Measure how soon small ONNX files that ask for huge work are refused, and in how much memory."""

import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx.parser

import alnico.onnx
from _engines import peak_resident_bytes
from _timing import describe_machine, print_heading, print_row, target_row

MOST_SECONDS, MOST_MEGABYTES = 1, 200

STEP = "(int64 {0}i, bool {0}go, seq(float[1, 1, 4, 4]) {0}s) => ({0}on, {0}t)"
HUGE_WORK = {
    "Two nested loops of 9,000 steps around `SequenceInsert`": f"""
        n = Constant<value_int = 9000>() none = SequenceEmpty()
        all = Loop<body = outer {STEP.format("a")} {{ aon = Identity(ago)
            at = Loop<body = inner {STEP.format("b")} {{
                bon = Identity(bgo) bt = SequenceInsert(bs, x) }}>(n, , as) }}>(n, , none)
        y = ConcatFromSequence<axis = 0>(all)""",
    "`SplitToSequence` of 10^8 items": """
        n = Constant<value_ints = [100000000]>() long = ConstantOfShape(n)
        all = SplitToSequence(long) y = SequenceLength(all)""",
    "`MaxPool` of 4x4 with a padded kernel of 10^5 squared": """
        y = MaxPool<kernel_shape = [100000, 100000], pads = [50000, 50000, 50000, 50000]>(x)""",
    "`AveragePool` of 4x4 with a million padded windows": """
        y = AveragePool<kernel_shape = [1000, 1000], pads = [999, 999, 999, 999]>(x)""",
    "A constant of 10^12 elements": """
        n = Constant<value_ints = [1000000, 1000000]>() y = ConstantOfShape(n)""",
}
FEEDS = {"x": np.ones((1, 1, 4, 4), np.float32)}


def model_of(name: str) -> onnx.ModelProto:
    header = '<ir_version: 10, opset_import: ["": 18]>'
    return onnx.parser.parse_model(
        f"{header} m (float[1, 1, 4, 4] x) => (y) {{ {HUGE_WORK[name]} }}"
    )


RUNNERS: dict[str, Callable[[str], object]] = {
    "`load`": lambda name: alnico.onnx.load(model_of(name))(**FEEDS),
    "a session": lambda name: alnico.onnx.InferenceSession(model_of(name)).run(None, FEEDS),
}


def refusal(name: str, runner: str) -> tuple[float, float]:
    """The seconds until the error, and the peak megabytes of the whole process."""
    start = time.perf_counter()
    try:
        RUNNERS[runner](name)
    except ValueError as error:
        assert "the limit is" in str(error), error
        return time.perf_counter() - start, peak_resident_bytes() / 1e6
    raise AssertionError(f"{name} was not refused")


if __name__ == "__main__":
    print(describe_machine(), end="\n\n")
    print_heading(["Work", "Refused after", "Peak memory", "Target", "Met"])
    target = f"{MOST_SECONDS} s and {MOST_MEGABYTES} MB"
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for name in HUGE_WORK:
            for runner in RUNNERS:
                seconds, megabytes = pool.submit(refusal, name, runner).result()
                figures = [f"{seconds * 1e3:.0f} ms", f"{megabytes:.0f} MB"]
                is_met = seconds <= MOST_SECONDS and megabytes <= MOST_MEGABYTES
                print_row(target_row(f"{name}, by {runner}", figures, target, is_met))
