"""Pictures of graphs: Graphviz's language, and SVG that needs no other program."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from alnico import _core

MAX_NOTEBOOK_BOXES = 2000

_COLORS = {"input": "#d5e8d4", "output": "#ffe6cc", "operation": "#dae8fc"}
_LETTER, _HEIGHT, _GAP, _PITCH = 7.3, 36, 20, 64  # In pixels.


class Box(NamedTuple):
    """A node. Constants have no box, so `sources` leaves them out."""

    kind: str
    title: str
    type: str
    sources: Sequence[int]


def boxes_of(graph: _core.Graph | _core.Executable, output_names: Sequence[str] = ()) -> list[Box]:
    """Each box after its sources."""
    nodes, outputs = _core.outline(graph)
    boxes: list[Box] = []
    places: dict[int, int] = {}

    def add(kind: str, title: str, type: str, sources: Sequence[int]) -> None:
        title, type = (re.sub(r"[\x00-\x1f]", " ", text) for text in (title, type))
        type = type if len(type) <= 60 else f"{type[:57]}..."
        boxes.append(Box(kind, title, type, [places[i] for i in sources if i in places]))

    for index, (operation, name, type, sources) in enumerate(nodes):
        if operation == "constant":
            continue
        is_input = operation == "placeholder"
        add("input" if is_input else "operation", name or operation, type, sources)
        places[index] = len(boxes) - 1
    for name, source in zip(output_names, outputs, strict=False):
        add("output", name, nodes[source][2], [source])
    return boxes


def to_dot(boxes: Sequence[Box]) -> str:
    """The text for Graphviz's `dot`."""
    lines = ["digraph {", '  node [shape=box, style="rounded,filled", fontname=monospace];']
    for i, box in enumerate(boxes):
        label = r"\n".join(
            re.sub(r'["\\]', r"\\\g<0>", text).replace("&", "&amp;")
            for text in (box.title, box.type)
        )
        lines.append(f'  n{i} [label="{label}", fillcolor="{_COLORS[box.kind]}"];')
        lines += [f"  n{source} -> n{i};" for source in box.sources]
    return "\n".join([*lines, "}\n"])


def to_svg(boxes: Sequence[Box]) -> str:
    """A drawing in rows, from the inputs down."""
    widths = [_LETTER * max(len(box.title), len(box.type)) + 16 for box in boxes]
    rows = _rows(boxes)
    xs, edge = [0.0] * len(boxes), defaultdict[int, float](float)
    for i in sorted(range(len(boxes)), key=rows.__getitem__):
        below_sources = sum(xs[source] for source in boxes[i].sources) / max(
            len(boxes[i].sources), 1
        )
        xs[i] = max(below_sources, edge[rows[i]] + _GAP + widths[i] / 2)
        edge[rows[i]] = xs[i] + widths[i] / 2

    lines, shapes = [], []
    for i, box in enumerate(boxes):
        x, y = xs[i], _GAP + rows[i] * _PITCH
        for source in box.sources:
            top, bow = (
                _GAP + rows[source] * _PITCH + _HEIGHT,
                0 if rows[i] - rows[source] == 1 else -widths[i] * 0.7,
            )
            lines.append(
                f"M{xs[source]:.0f} {top}C{xs[source] + bow:.0f} {top + _GAP} "
                f"{x + bow:.0f} {y - _GAP} {x:.0f} {y}"
            )
        shapes.append(
            f'<rect x="{x - widths[i] / 2:.0f}" y="{y}" width="{widths[i]:.0f}" height="{_HEIGHT}" '
            f'rx="6" fill="{_COLORS[box.kind]}" stroke="#666"/>'
            f'<text x="{x:.0f}" y="{y + 15}" font-weight="bold">{_escape(box.title)}</text>'
            f'<text x="{x:.0f}" y="{y + 29}">{_escape(box.type)}</text>'
        )
    width, height = max(edge.values(), default=0) + _GAP, len(edge) * _PITCH + _GAP
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{height}" '
        'font-family="monospace" font-size="12" text-anchor="middle">'
        f'<path d="{"".join(lines)}" fill="none" stroke="#888"/>{"".join(shapes)}</svg>'
    )


def for_notebook(boxes: Sequence[Box]) -> str | None:
    """Nothing for a graph too large to read, so that a notebook shows its text instead."""
    return to_svg(boxes) if len(boxes) <= MAX_NOTEBOOK_BOXES else None


def _escape(text: str) -> str:
    import html  # Its tables would slow every import of alnico.

    return html.escape(text)


def _rows(boxes: Sequence[Box]) -> list[int]:
    """Each box goes below its sources, and then sinks to just above its first reader."""
    rows: list[int] = []
    for box in boxes:
        rows.append(max((rows[source] + 1 for source in box.sources), default=0))
    lowest: dict[int, int] = {}
    for i in reversed(range(len(boxes))):
        rows[i] = lowest.get(i, rows[i])
        for source in boxes[i].sources:
            lowest[source] = min(lowest.get(source, rows[i]), rows[i] - 1)
    return rows
