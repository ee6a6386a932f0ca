"""alnico and its peers behind one interface.

As a script, this loads a model and runs it in a process that imports nothing else, and prints the
peak resident bytes: `python _engines.py ENGINE THREADS MODEL.onnx INPUTS.npz`.
"""

import functools
import re
import resource
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Model = Callable[..., Sequence[Any]]


def load_alnico(path: Path, threads: int) -> Model:
    import alnico.onnx

    alnico.set_num_threads(threads)
    return alnico.onnx.load(path)


def load_onnxruntime(path: Path, threads: int) -> Model:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda **inputs: session.run(None, inputs)


def load_openvino(path: Path, threads: int) -> Model:
    """OpenVINO is quickest with fixed sizes, so this compiles once for each set of them."""
    import openvino

    core = openvino.Core()
    options = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # It would choose bfloat16 where the CPU has it.
    }

    @functools.cache
    def request(**shapes: tuple[int, ...]) -> Any:
        model = core.read_model(path)
        model.reshape({name: list(shape) for name, shape in shapes.items()})
        return core.compile_model(model, "CPU", options).create_infer_request()

    def run(**inputs: np.ndarray) -> Sequence[Any]:
        compiled = request(**{name: x.shape for name, x in inputs.items()})
        return compiled.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()

    return run


# Loading, memory and changing sizes are compared with ONNX Runtime alone.
ENGINES = {"alnico": load_alnico, "onnxruntime": load_onnxruntime}


def peak_resident_bytes() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, getrusage would also count the peak of the process that started this one.
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


if __name__ == "__main__":
    engine, threads, model_path, inputs_path = sys.argv[1:]
    model = ENGINES[engine](Path(model_path), int(threads))
    for _ in range(3):
        model(**np.load(inputs_path))
    print(peak_resident_bytes())
