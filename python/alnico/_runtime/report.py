"""What an executable tells of itself: types, steps and their times."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from alnico._core import DType
from alnico._tensor.dtypes import float32


class Spec(NamedTuple):
    """A shape and a type. A name or None in the shape is an unknown size."""

    shape: tuple[int | str | None, ...]
    dtype: DType = float32

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.dtype}[{sizes}]"


class Step(NamedTuple):
    """One kernel launch. Its name lists the operations that were fused into it."""

    name: str
    device: str
    inputs: tuple[Spec, ...]
    results: tuple[Spec, ...]
    flops: float
    seconds: float
    note: str = ""

    @property
    def gflops(self) -> float:
        """Billions of operations a second, counted as the operation is defined."""
        return self.flops / self.seconds / 1e9 if self.seconds else 0.0


class Profile(NamedTuple):
    """The median time of each step of a run. It prints as a table."""

    steps: tuple[Step, ...]
    arena_bytes: int

    @property
    def seconds(self) -> float:
        """The time of all steps."""
        return sum(step.seconds for step in self.steps)

    def __repr__(self) -> str:
        total = self.seconds or 1.0
        rows = [
            (
                step.name,
                f"{step.seconds * 1e3:9.3f}",
                f"{step.seconds / total:6.1%}",
                f"{step.gflops:7.1f}" if step.flops else "",
                _signature(step),
            )
            for step in self.steps
        ]
        table = _table([("step", f"{'ms':>9}", f"{'share':>6}", "GFLOP/s", "types"), *rows])
        return f"{table}\n{_summary(self.steps, self.arena_bytes)}, {self.seconds * 1e3:.3f} ms"


def read_steps(rows: Iterable[Any]) -> tuple[Step, ...]:
    def specs(pairs: Iterable[Any]) -> tuple[Spec, ...]:
        return tuple(Spec(*pair) for pair in pairs)

    return tuple(
        Step(name, device, specs(inputs), specs(results), *rest)
        for name, device, inputs, results, *rest in rows
    )


def explanation(steps: Sequence[Step], arena_bytes: int, complete: bool) -> str:
    rows = [
        (step.name, step.device, _signature(step) + (step.note and f"  ({step.note})"))
        for step in steps
    ]
    lines = [_table([("step", "device", "types"), *rows]), _summary(steps, arena_bytes)]
    if not complete:
        lines.append("Later steps depend on sizes that only a run can tell.")
    return "\n".join(lines)


def _signature(step: Step) -> str:
    return f"{', '.join(map(str, step.inputs))} -> {', '.join(map(str, step.results))}"


def _summary(steps: Sequence[Step], arena_bytes: int) -> str:
    return f"{len(steps)} step{'' if len(steps) == 1 else 's'}, arena of {arena_bytes:,} bytes"


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
