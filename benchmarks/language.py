"""Language models on the CPU beside llama.cpp, on the same GGUF files.

It needs llama.cpp built for this processor, and keeps 8 GB of files in build/models:

    CMAKE_ARGS=-DGGML_NATIVE=ON pip install --no-binary llama-cpp-python llama-cpp-python
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import alnico as al
import alnico.lm
from _gguf_files import LlamaCpp, convert_smollm, quantize, write_gguf
from _seeded import LLAMA_1B, Seeded
from _timing import (
    RATIO_COLUMNS,
    THREADS,
    compare,
    describe_machine,
    parse_rows,
    print_heading,
    print_row,
    ratio_row,
    target_row,
)
from alnico.lm._folder import download

ROOT = Path(__file__).parents[1]
FILES = ROOT / "build" / "models"
SMOLLM = "HuggingFaceTB/SmolLM2-360M-Instruct"
MODELS = ("360M", "1B")
KINDS = ("F16", "Q8_0", "Q4_0", "Q4_K_M")
CONTEXT, PROMPT, LONG_PROMPT, SCORED_TOKENS = 4096, 512, 4000, 256
# Before anything is timed, the engines' logits must point the same way.
LEAST_CORRELATION = 0.98

Row = list[str]

MEASURE_MEMORY = """
import resource, sys, psutil, alnico.lm
before = psutil.Process().memory_info().rss
model = alnico.lm.load(sys.argv[1], context=16)
model.feed([1])
status = psutil.Process().memory_info()
if sys.platform == "linux":  # There, the usage that the kernel reports includes the parent's.
    peak = next(int(s.split()[1]) for s in open("/proc/self/status") if "VmHWM" in s) * 1024
else:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(status.rss - before, peak - before)
"""


def gguf_file(model: str, kind: str) -> Path:
    path = FILES / f"{'SmolLM2-360M' if model == '360M' else 'seeded-1B'}-{kind}.gguf"
    if path.exists():
        return path
    FILES.mkdir(parents=True, exist_ok=True)
    source = None if kind == "F16" else gguf_file(model, "F16")
    print(f"Writing {path}", file=sys.stderr)
    if source:
        return quantize(source, path, kind)
    if model == "360M":
        return convert_smollm(download(SMOLLM), path)
    seeded = Seeded(LLAMA_1B)
    return write_gguf(path, LLAMA_1B, ((name, seeded.read(name)) for name in seeded.names))


def peer(path: Path, flash_attention: bool) -> LlamaCpp:
    return LlamaCpp(
        path, CONTEXT, n_threads=THREADS, n_threads_batch=THREADS, flash_attn=flash_attention
    )


def feed_from(engine: Any, start: int, tokens: Sequence[int]) -> np.ndarray:
    engine.truncate(start)
    return np.asarray(engine.feed(tokens))


def speeds(model: str, kind: str, rows: Sequence[str], rounds: int) -> Iterator[Row]:
    """The peer's time is the better of those with and without its flash attention."""
    path, title = gguf_file(model, kind), f"{model} {kind}"
    ours = alnico.lm.load(path, context=CONTEXT)
    engines = [ours, peer(path, True), peer(path, False)]
    tokens = np.random.default_rng(0).integers(ours.vocabulary, size=LONG_PROMPT + 1).tolist()

    def fill(start: int, stop: int) -> None:
        logits = [feed_from(engine, start, tokens[start:stop]) for engine in engines]
        assert np.corrcoef(logits).min() > LEAST_CORRELATION, f"{title}: the logits differ"

    def token_row(length: int) -> Row:
        cache_bytes = sum(x.size * x.dtype.itemsize for x in ours.executable.variables.values())
        as_much = al.ones((path.stat().st_size + cache_bytes * length // CONTEXT) // 4)
        steps = (partial(feed_from, engine, length, [tokens[length]]) for engine in engines)
        own, *theirs, one_read = compare(*steps, partial(al.sum, as_much), rounds=rounds)
        target = max(0.9, round(1.15 * one_read / min(theirs), 2))
        work = f"{title}, a token after {length:,} (one read: {one_read * 1e3:.1f} ms)"
        return ratio_row(work, own * 1e3, min(theirs) * 1e3, "ms", target)

    fill(0, PROMPT)
    if "prompt" in rows:
        prompts = (partial(feed_from, engine, 0, tokens[:PROMPT]) for engine in engines)
        own, *theirs = compare(*prompts, rounds=rounds)
        yield ratio_row(f"{title}, a prompt of {PROMPT}", own * 1e3, min(theirs) * 1e3, "ms", 0.75)
    if "token" in rows:
        yield token_row(PROMPT)
    if "long" in rows:
        fill(PROMPT, LONG_PROMPT)
        yield token_row(LONG_PROMPT)


@cache
def reference() -> tuple[list[int], np.ndarray]:
    """Some prose, and the logits of transformers in float32 after each of its tokens."""
    import torch
    import transformers

    text = (ROOT / "examples" / "sentences.txt").read_text()
    tokens = transformers.AutoTokenizer.from_pretrained(download(SMOLLM)).encode(text)
    tokens = tokens[:SCORED_TOKENS]
    model = transformers.AutoModelForCausalLM.from_pretrained(download(SMOLLM), dtype=torch.float32)
    with torch.no_grad():
        return tokens, model(torch.tensor([tokens])).logits[0].numpy()


def divergence(engine: Any) -> float:
    """The mean of KL(reference || engine), a token at a time."""
    tokens, wanted = reference()
    got = np.stack([np.asarray(engine.feed([token])) for token in tokens])
    p, q = (x - np.logaddexp.reduce(x, -1, float, keepdims=True) for x in (wanted, got))
    return float((np.exp(p) * (p - q)).sum(-1).mean())


def divergences(kind: str) -> Iterator[Row]:
    path = gguf_file("360M", kind)
    theirs = min(divergence(peer(path, flash)) for flash in (True, False))
    cases = [(kind, partial(alnico.lm.load, path), 1.1)]
    if kind == "Q4_0":
        cases.append(("our int4 beside Q4_0", partial(alnico.lm.load, SMOLLM, quantize="int4"), 1))
    for title, load, target in cases:
        ours = divergence(load())
        figures = [f"{ours:.2g}", f"{theirs:.2g}", f"{ours / theirs:.2f}x"]
        is_met = ours <= target * theirs
        yield target_row(f"360M {title}, divergence", figures, f"at most {target}x", is_met)


def memory(model: str, kind: str) -> Iterator[Row]:
    """What loading and one token add to a process, beside the size of the file."""
    path = gguf_file(model, kind)
    report = subprocess.check_output([sys.executable, "-c", MEASURE_MEMORY, path])
    resident, peak = (int(figure) / 1e6 for figure in report.split())
    size = path.stat().st_size / 1e6
    yield ratio_row(f"{model} {kind}, resident memory beside the file", resident, size, "MB", 1.3)
    yield ratio_row(f"{model} {kind}, peak memory beside the file", peak, size, "MB", 1.6)


def seconds_to_first_token(arguments: Sequence[Any]) -> float:
    command = [sys.executable, "-m", "alnico", "chat", *arguments, f"--threads={THREADS}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    start = time.perf_counter()
    with subprocess.Popen([*command, "--max-tokens=1"], bufsize=0, **pipes) as process:
        process.stdin.write(b"What is the capital of France?\n")
        first = process.stdout.read(1)
        elapsed = time.perf_counter() - start
        errors = process.communicate()[1]
    assert first and process.returncode == 0, errors
    return elapsed


def starts(rounds: int) -> Iterator[Row]:
    converted = FILES / "SmolLM2-360M-int4.alnico"
    sources = {
        "Q4_0": [gguf_file("360M", "Q4_0")],
        "quantised while loading": [SMOLLM, "--quantize=int4"],
        "converted to int4": [converted],
    }
    alnico.lm.load(SMOLLM, quantize="int4").save(converted)
    for title, arguments in sources.items():
        taken = statistics.median(seconds_to_first_token(arguments) for _ in range(rounds))
        work = f"360M {title}, from the command to the first token"
        yield target_row(work, [f"{taken:.2f} s", "", ""], "under 2 s", taken < 2)


def measure(args: argparse.Namespace) -> Iterator[Row]:
    for model in args.models:
        for kind in args.kinds:
            if {"prompt", "token", "long"} & set(args.rows):
                yield from speeds(model, kind, args.rows, args.rounds)
            if "divergence" in args.rows and model == "360M":
                yield from divergences(kind)
            if "memory" in args.rows:
                yield from memory(model, kind)
    if "start" in args.rows:
        yield from starts(args.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--rounds", type=int, default=3)
    args = parse_rows(parser, ["prompt", "token", "long", "divergence", "memory", "start"])
    al.set_num_threads(THREADS)
    print(describe_machine(), end="\n\n")
    print_heading(RATIO_COLUMNS)
    for row in measure(args):
        print_row(row)


if __name__ == "__main__":
    main()
