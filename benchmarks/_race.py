"""One ONNX file in alnico, ONNX Runtime and OpenVINO."""

import functools
from collections.abc import Callable, Sequence
from importlib.metadata import version

import numpy as np

from _engines import Model
from _timing import compare, describe_machine

COLUMNS = ["Work", "alnico", "ONNX Runtime", "OpenVINO", "Ratio"]


def caption() -> str:
    peers = f"ONNX Runtime {version('onnxruntime')} and OpenVINO {version('openvino')}"
    return f"{describe_machine()}; {peers}"


def assert_close(actual: np.ndarray, expected: np.ndarray) -> None:
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def race(
    models: Sequence[Model],
    inputs: dict[str, np.ndarray],
    check: Callable[[np.ndarray, np.ndarray], None] = assert_close,
    **timing: float,
) -> tuple[list[str], float]:
    """The cells after the first, and the ratio to the faster peer. Outputs are checked first."""
    ours, reference, other = (model(**inputs) for model in models)
    for outputs in ours, other:
        for actual, expected in zip(outputs, reference, strict=True):
            check(np.asarray(actual), expected)
    times = compare(*(functools.partial(model, **inputs) for model in models), **timing)
    ratio = times[0] / min(times[1:])
    return [*(f"{time * 1e3:.1f} ms" for time in times), f"{ratio:.2f}x"], ratio
