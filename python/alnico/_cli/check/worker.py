"""The child process of `alnico check`, which a device may abort or hang.

Its argument is a JSON request. It answers in marked lines of JSON, among whatever the device
prints. Each adds facts about a case, and the last of them gives its `fault`.
"""

import importlib
import json
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import alnico as al
from alnico import _core
from alnico._cli.check.cases import Case, Raises

MARK = "alnico check: "
TIMINGS = "timings"  # The name of a family that is timed, and not compared.

_TOLERANCES = {al.float16: 4e-3, al.bfloat16: 3e-2}  # Of the largest value.
_TIMED_RUNS = 7


def serve(cases: str, device: str, family: str, names: list[str]) -> None:
    """Run some cases of a family of the module `cases`."""
    module = importlib.import_module(cases)
    known = module.workloads() if family == TIMINGS else module.families()[family]
    for name in names:
        case = known[name]
        if family == TIMINGS:
            _answer(name, fault=None, milliseconds=_time(case, device))
        elif isinstance(case, Raises):
            _answer(name, fault=_wrong_exception(case, device))
        else:
            _answer(name, fault=_difference(name, case, device))


def _answer(name: str, **facts: Any) -> None:
    print(f"\n{MARK}{json.dumps([name, facts])}", flush=True)


def _inputs(shapes: list[tuple[int, ...]]) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:200]}"


def _time(case: Case, device: str) -> float:
    function, shapes = case
    inputs = [al.asarray(x, device=device) for x in _inputs(shapes)]
    executable = al.jit(function).compile(*inputs, device=device)
    seconds = []
    for _ in range(_TIMED_RUNS):
        start = time.perf_counter()
        executable(*inputs)
        al.synchronize(device)
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds) * 1e3


def _wrong_exception(case: Raises, device: str) -> str | None:
    try:
        case.mistake(al.ones((4, 3), device=device))
    except case.kind:
        return None
    except Exception as error:
        return f"expected {case.kind.__name__}, got {_describe(error)}"
    return f"expected {case.kind.__name__}, got no error"


def _difference(name: str, case: Case, device: str) -> str | None:
    function, shapes = case
    inputs = _inputs(shapes)
    mode = "reference"
    try:
        with al.Graph() as graph:
            ports = [graph.placeholder(shape) for shape in shapes]
            outputs = list(_leaves(function(*ports)))
        reference = graph.compile(ports, outputs, optimization_level=0)
        nodes, _ = _core.outline(reference._compiled)
        _answer(name, operations=[node[0] for node in nodes])
        expected = reference(*inputs)
        for mode in "compiled", "eager":
            run = graph.compile(ports, outputs, device=device) if mode == "compiled" else function
            results = _leaves(run(*(al.asarray(x, device=device) for x in inputs)))
            for actual, wanted in zip(results, expected, strict=True):
                _compare(actual, wanted)
    except Exception as error:  # Whatever goes wrong is a finding.
        return f"{mode}: {_describe(error)}"
    return None


def _leaves(results: Any) -> Iterator[al.Tensor]:
    if isinstance(results, al.Tensor):
        yield results
    else:
        for part in results:
            yield from _leaves(part)


def _compare(actual: al.Tensor, expected: al.Tensor) -> None:
    specs = [al.Spec(x.shape, x.dtype) for x in (actual, expected)]
    if specs[0] != specs[1]:
        raise AssertionError(f"got {specs[0]}, expected {specs[1]}")
    ours, theirs = actual.numpy(), expected.numpy()
    wrong = ours != theirs
    if theirs.dtype.kind in "fc":
        largest = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        tolerance = _TOLERANCES.get(expected.dtype, 1e-4) * largest
        wrong = ~np.isclose(ours, theirs, rtol=0, atol=tolerance, equal_nan=True)
    if wrong.any():
        raise AssertionError(
            f"{wrong.sum()} of {wrong.size} differ, such as {ours[wrong][0]} for {theirs[wrong][0]}"
        )


if __name__ == "__main__":
    serve(**json.loads(sys.argv[1]))
