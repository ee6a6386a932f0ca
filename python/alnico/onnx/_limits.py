"""The limits that keep a small file from asking for any amount of work on import."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from onnx import GraphProto

MAX_CONSTANT_BYTES = 1 << 32
MAX_DEPTH = 32  # Of functions and bodies.
MAX_NODES = 1_000_000
MAX_SEQUENCE_LENGTH = 100_000
MAX_UNROLLED = 10_000


class LimitError(ValueError):
    """The model is past one of the limits, however it is imported."""


class Unrolling:
    """Counts how often one import translates each body. Nested loops multiply that."""

    def __init__(self) -> None:
        self._bodies: dict[int, GraphProto] = {}  # Holding them keeps their ids apart.
        self._counts: Counter[int] = Counter()
        self._expected = 1

    def count(self, body: GraphProto) -> None:
        """Note one more translation."""
        self._bodies[id(body)] = body
        self._counts[id(body)] += 1
        _check_unrolled(body, self._counts[id(body)])

    @contextmanager
    def expecting(self, body: GraphProto, steps: int) -> Iterator[None]:
        """Surrounds a loop of known length, so that too long a one is refused before it starts."""
        outer = self._expected
        _check_unrolled(body, outer * steps)
        self._expected = outer * max(steps, 1)
        try:
            yield
        finally:
            self._expected = outer


def _check_unrolled(body: GraphProto, times: int) -> None:
    if times > MAX_UNROLLED or times * len(body.node) > MAX_NODES:
        raise LimitError(
            f"its body would be unrolled {times:,} times, counting the loops around it; "
            f"the limit is {MAX_UNROLLED:,} steps, and {MAX_NODES:,} nodes"
        )
