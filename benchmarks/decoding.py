"""A token of a language model on a GPU, against the time of one read of its weights."""

import argparse
from collections.abc import Iterator

import numpy as np
import torch

import alnico as al
from _seeded import LLAMA_1B, LLAMA_8B, Seeded, seeded_model
from _timing import RATIO_COLUMNS, compare, parse_rows, print_heading, print_row, ratio_row

# The settings, the quantisation, and the target after each number of tokens.
MODELS = {
    "1b": (LLAMA_1B, None, {128: 1.6, 4096: 1.9}),
    "8b": (LLAMA_8B, None, {128: 1.25}),
    "8b-int4": (LLAMA_8B, "int4", {128: 1.7}),
}
BYTES_PER_WEIGHT = {None: 2, "int4": 0.5 + 2 / 32}


def weights_read(settings: dict[str, object]) -> int:
    """The weights that one token reads: all but an embedding that is only looked up."""
    checkpoint = Seeded(settings)
    counts = {name: int(np.prod(shape)) for name, shape in checkpoint.names.items()}
    is_looked_up = not checkpoint.config.ties_embeddings
    return sum(counts.values()) - is_looked_up * counts["model.embed_tokens.weight"]


def measure(name: str) -> Iterator[list[str]]:
    settings, quantize, targets = MODELS[name]
    model = seeded_model(settings, device="cuda", quantize=quantize, context=max(targets) + 1)
    as_many = torch.ones(
        int(weights_read(settings) * BYTES_PER_WEIGHT[quantize]) // 4, device="cuda"
    )
    tokens = np.random.default_rng(0).integers(0, 100_000, max(targets) + 1)
    for length, target in targets.items():
        model.truncate(0)
        in_one_go = np.asarray(model.feed(tokens[: length + 1]).numpy())

        def decode(length: int = length) -> np.ndarray:
            model.truncate(length)
            return model.feed(tokens[length : length + 1]).numpy()

        assert np.corrcoef(decode(), in_one_go)[0, 1] > 0.99  # The two share few kernels.
        ours, read = compare(decode, lambda: as_many.sum().item(), rounds=3, block_seconds=0.2)
        yield ratio_row(f"{name}, after {length:,} tokens", ours * 1e6, read * 1e6, "µs", target)


def main() -> None:
    rows = parse_rows(argparse.ArgumentParser(description=__doc__), MODELS).rows
    print_heading([*RATIO_COLUMNS[:2], "One read", *RATIO_COLUMNS[3:]])
    for name in rows:
        for row in measure(name):
            print_row(row)
        al.trim_cache()


if __name__ == "__main__":
    main()
