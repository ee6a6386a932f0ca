"""Time published ONNX models beside ONNX Runtime and OpenVINO."""

import argparse
import functools
import statistics
import time
from collections.abc import Callable, Iterator
from importlib.metadata import files
from pathlib import Path

import numpy as np

import alnico as al
import alnico.onnx  # So that importing it is not timed.
from _engines import ENGINES, Model, load_openvino
from _exports import EXPORTERS, SOURCES, Feeds, Source, exported, gpt2_feeds
from _mobile import seeded
from _networks import (
    LIGHT_NETWORKS,
    assert_similar,
    images,
    light_network,
    minilm_path,
    resnet50_path,
    statically_quantized,
    tokens,
)
from _page import add_publish_option, report
from _race import COLUMNS, assert_close, caption, race
from _timing import PAUSE_SECONDS, THREADS, parse_rows

# Gives a file, and its inputs at each size.
Case = Callable[[], tuple[Path, dict[str, Feeds]]]

DECODED_TOKENS = 48


def light(name: str) -> tuple[Path, dict[str, Feeds]]:
    path, feeds = light_network(name)
    return path, {"1x224": feeds}


def quantized() -> tuple[Path, dict[str, Feeds]]:
    return minilm_path("model_quantized"), {"1x16": tokens(1, 16), "8x128": tokens(8, 128)}


def export(name: str, exporter: str) -> tuple[Path, dict[str, Feeds]]:
    source = SOURCES[name]
    return exported(name, exporter), {f"{a}x{b}": source.feeds(a, b) for a, b in source.sizes}


def mobile(name: str, side: int) -> tuple[Path, dict[str, Feeds]]:
    source = Source(
        functools.partial(seeded, name), SOURCES["mobilenet"].feeds, {}, ((1, side),) * 2
    )
    return exported(name, "torchscript", source), {f"1x{side}": source.feeds(1, side)}


def ocr(task: str, *shape: int) -> tuple[Path, dict[str, Feeds]]:
    """One of the models that come with RapidOCR."""
    (path,) = (x.locate() for x in files("rapidocr") or () if x.match(f"*_{task}_*.onnx"))
    pixels = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    return Path(path), {"x".join(map(str, shape)): {"x": pixels}}


def static_int8(case: Case) -> tuple[Path, dict[str, Feeds]]:
    path, sizes = case()
    return statically_quantized(path, next(iter(sizes.values()))), sizes


CASES: dict[str, Case] = {
    **{name: functools.partial(light, name) for name in LIGHT_NETWORKS},
    "minilm-int8": quantized,
    **{f"{n}-{e}": functools.partial(export, n, e) for n in SOURCES for e in EXPORTERS},
    "mobilenet-v3": functools.partial(mobile, "mobilenet-v3", 224),
    "efficientnet": functools.partial(mobile, "efficientnet", 224),
    "yolo": functools.partial(mobile, "yolo", 640),
    "ocr-detector": functools.partial(ocr, "det", 1, 3, 736, 736),
    "ocr-recogniser": functools.partial(ocr, "rec", 6, 3, 48, 320),
    "resnet50-int8": lambda: static_int8(lambda: (resnet50_path(), {"1x224": images(1)})),
    "mobilenet-int8": lambda: static_int8(functools.partial(export, "mobilenet", "torchscript")),
}


def start(
    load: Callable[[Path, int], Model], path: Path, feeds: Feeds, threads: int
) -> tuple[Model, float]:
    """A model, and the seconds until its first result."""
    time.sleep(PAUSE_SECONDS)
    begin = time.perf_counter()
    model = load(path, threads)
    model(**feeds)
    return model, time.perf_counter() - begin


def decode(model: Model, past: int) -> Iterator[float]:
    """The seconds for each token, with a cache of a length that the model has not yet seen."""
    time.sleep(PAUSE_SECONDS)
    feeds = gpt2_feeds(1, past)
    for _ in range(DECODED_TOKENS // 3):
        begin = time.perf_counter()
        logits, *cache = model(**feeds)
        feeds = dict(zip(feeds, [np.asarray(logits).argmax(-1), *cache], strict=True))
        yield time.perf_counter() - begin


def measure(name: str, args: argparse.Namespace) -> Iterator[list[str]]:
    path, sizes = CASES[name]()
    for file in {path, *path.parent.glob(f"{path.name}.data")}:
        file.read_bytes()  # Both engines find it in the page cache.
    first = next(iter(sizes.values()))
    (ours, mine), (theirs, peer) = (
        start(load, path, first, args.threads) for load in ENGINES.values()
    )
    start_ratio = f"{mine / peer:.2f}x"
    models = ours, theirs, load_openvino(path, args.threads)
    check = assert_similar if name.endswith("int8") else assert_close
    for size, feeds in sizes.items():
        cells, _ = race(models, feeds, check, rounds=args.rounds, block_seconds=0.2)
        yield [f"{name}, {size}", *cells, start_ratio if feeds is first else ""]
    if name.startswith("gpt2"):
        times: tuple[list[float], list[float]] = [], []
        for past in range(70, 70 + DECODED_TOKENS, DECODED_TOKENS // 3):
            for model, own in zip((ours, theirs), times, strict=True):
                own += decode(model, past)
        mine, peer = (statistics.median(own) * 1e3 for own in times)
        cells = f"{mine:.1f} ms", f"{peer:.1f} ms", "", f"{mine / peer:.2f}x", ""
        yield [f"{name}, each token as the cache grows", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=THREADS, help="threads for each engine")
    parser.add_argument("--rounds", type=int, default=5, help="blocks of calls for each engine")
    add_publish_option(parser)
    args = parse_rows(parser, CASES)

    al.set_num_threads(args.threads)
    rows = (row for name in args.rows for row in measure(name, args))
    report("zoo", caption(), [*COLUMNS, "Import"], rows, args.publish)


if __name__ == "__main__":
    main()
