"""A token of a quantised ONNX language model, beside ONNX Runtime on the same file.

The model builder of `onnxruntime-genai` writes the files, which are kept in build/models. Both
engines keep the cache in place: alnico in variables, and ONNX Runtime in bound buffers.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime

import alnico as al
import alnico.onnx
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
from alnico.lm._folder import download

FILES = Path(__file__).parents[1] / "build" / "models"
MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
CACHE_SHAPE, PROMPT = (1, 5, 1024, 64), 512
# Both round their activations to 8 bits, each in its own way.
LEAST_CORRELATION = 0.99

Feeds = dict[str, np.ndarray]
Engine = Callable[[Feeds], np.ndarray]


def onnx_file(precision: str) -> Path:
    folder = FILES / f"SmolLM2-360M-{precision}"
    if not (folder / "model.onnx").exists():
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        paths = ["-i", download(MODEL), "-o", folder, "-c", folder / "cache"]
        options = ["-p", precision, "--extra_options", "hf_token=false"]
        subprocess.run([*builder, *paths, *options], check=True, capture_output=True)
    return folder / "model.onnx"


def past_name(present: str) -> str:
    return present.replace("present", "past_key_values")


def ours(path: Path) -> Engine:
    model = alnico.onnx.load(path)
    caches = {
        past_name(port.name): al.Variable(al.zeros(CACHE_SHAPE)) for port in model.outputs[1:]
    }

    @al.jit
    def step(input_ids: al.Tensor, attention_mask: al.Tensor) -> al.Tensor:
        logits, *updated = model(input_ids=input_ids, attention_mask=attention_mask, **caches)
        for cache, value in zip(caches.values(), updated, strict=True):
            cache.assign(value)
        return logits

    decoder = step.compile(al.Spec((1, "new"), al.int64), al.Spec((1, "all"), al.int64))
    return lambda feeds: decoder(**feeds)[0].numpy()


def theirs(path: Path) -> Engine:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(path, options)
    binding = session.io_binding()
    caches = {
        port.name: onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(CACHE_SHAPE, np.float32))
        for port in session.get_outputs()[1:]
    }
    binding.bind_output("logits")
    for name, cache in caches.items():
        binding.bind_ortvalue_input(past_name(name), cache)
        binding.bind_ortvalue_output(name, cache)

    def step(feeds: Feeds, caches: object = caches) -> np.ndarray:
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")  # Its shape may have changed.
        session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()

    return step


def feeds_for(tokens: np.ndarray, length: int) -> Feeds:
    return {"input_ids": tokens[None], "attention_mask": np.ones((1, length), np.int64)}


def measure(precision: str) -> list[str]:
    path = onnx_file(precision)
    engines = ours(path), theirs(path)
    tokens = np.random.default_rng(0).integers(1000, 40_000, PROMPT + 1)
    last = feeds_for(tokens[PROMPT:], PROMPT + 1)
    for feeds in feeds_for(tokens[:PROMPT], PROMPT), last:
        logits = [engine(feeds)[0, -1] for engine in engines]
        assert np.corrcoef(logits).min() > LEAST_CORRELATION, f"{precision}: the logits differ"
    times = compare(*(lambda engine=engine: engine(last) for engine in engines), rounds=5)
    work = f"360M {precision}, a token after {PROMPT}"
    return ratio_row(work, *(t * 1e3 for t in times), "ms", 0.9)


def main() -> None:
    rows = parse_rows(argparse.ArgumentParser(description=__doc__), ["int4", "int8"]).rows
    al.set_num_threads(THREADS)
    print(f"{describe_machine()}; ONNX Runtime {onnxruntime.__version__}\n")
    print_heading(RATIO_COLUMNS)
    for precision in rows:
        print_row(measure(precision))


if __name__ == "__main__":
    main()
