"""Tables of results, and their place in docs/performance.md."""

import argparse
import re
import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from _timing import format_row, print_heading, print_row

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
UNPUBLISHED = ("Target", "Met")  # These are for whoever tunes, and not for readers of the manual.
CHARTED = {"models": "Headline models", "zoo": "Published ONNX models"}


def add_publish_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--publish", action="store_true", help=f"put the rows into {PAGE.name}")


def report(
    name: str, caption: str, heading: Sequence[str], rows: Iterable[Sequence[str]], publish: bool
) -> None:
    """Print a table row by row. Publishing replaces the rows of the same work, and adds others."""
    print(f"{caption}\n")
    print_heading(heading)
    measured = {}
    for row in rows:
        print_row(row)
        measured[row[0]] = _published(heading, row)
    if not publish:
        return
    page = PAGE.read_text()
    body = {row[0]: row for row in _table(page, name)[2:]} | measured
    columns = _published(heading, heading)
    lines = map(format_row, [columns, ["---"] * len(columns), *body.values()])
    block = _block(page, name)
    page = "\n".join([page[: block.start(1)], f"{caption}.\n", *lines, "", page[block.end(1) :]])
    PAGE.write_text(page)
    if name in CHARTED:
        _draw(page)


def _published(heading: Sequence[str], row: Sequence[str]) -> list[str]:
    return [cell for name, cell in zip(heading, row, strict=False) if name not in UNPUBLISHED]


def _block(page: str, name: str) -> re.Match[str]:
    (block,) = re.finditer(f"<!-- {name} -->(.*?)<!-- end -->", page, re.DOTALL)
    return block


def _table(page: str, name: str) -> list[list[str]]:
    lines = (line for line in _block(page, name)[1].splitlines() if line.startswith("|"))
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]


def _ratios(page: str, name: str) -> dict[str, float]:
    """The rows in which both peers ran."""
    heading, *rows = _table(page, name) or [[]]
    cells = (dict(zip(heading, row, strict=True)) for row in rows[1:])
    return {row["Work"]: float(row["Ratio"].removesuffix("x")) for row in cells if row["OpenVINO"]}


def _draw(page: str) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    groups = {title: found for name, title in CHARTED.items() if (found := _ratios(page, name))}
    count = sum(map(len, groups.values()))
    figure = Figure((7.5, 1.3 + 0.2 * count), layout="constrained")
    axes = figure.subplots()
    for title, ratios in groups.items():
        label = f"{title}: geometric mean {statistics.geometric_mean(ratios.values()):.2f}x"
        bars = axes.barh(list(ratios), list(ratios.values()), label=label)
        axes.bar_label(bars, fmt="%.2f", padding=-26, color="white")
    axes.axvline(1, color="black", linewidth=1, zorder=0)
    axes.set(ylim=(count - 0.4, -0.6), xlim=(0, max(1.1, axes.get_xlim()[1] + 0.05)))
    axes.set_xlabel("alnico's time over the faster peer's (shorter is better)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", frameon=False)
    # Text stays text, and equal figures give equal files.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "alnico"}):
        figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})
