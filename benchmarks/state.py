"""The time of a step that writes one row of a variable, which should not depend on its size."""

import argparse
from collections.abc import Callable

import numpy as np

import alnico as al
from _timing import RATIO_COLUMNS, compare, print_heading, print_row, ratio_row

ROW = 1024
# Timing on a GPU varies by a few hundredths.
TARGET = 1.05


def row_writer(megabytes: int, device: str) -> Callable[[], None]:
    """A step over a variable of that size, which has been checked once."""
    cache = al.Variable(al.zeros((megabytes * 2**20 // (4 * ROW), ROW), device=device))

    @al.jit(device=device)
    def write(row: al.Tensor, position: al.Tensor) -> None:
        cache.assign(al.slice_update(cache, row * 2, [position]))

    row, position = al.ones((1, ROW), device=device), al.asarray(np.int64(7), device=device)

    def step() -> None:
        write(row, position)
        al.synchronize(device)

    step()
    assert al.sum(cache).item() == al.sum(cache[7]).item() == 2 * ROW
    return step


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="*", default=al.devices())
    print_heading([RATIO_COLUMNS[0], "1 GB", "1 MB", *RATIO_COLUMNS[3:]])
    for device in parser.parse_args().devices:
        large, small = compare(row_writer(1024, device), row_writer(1, device), block_seconds=0.1)
        print_row(ratio_row(f"One row, on {device}", large * 1e6, small * 1e6, "µs", TARGET))


if __name__ == "__main__":
    main()
