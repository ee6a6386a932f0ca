"""Events, which order work that runs on other threads."""

import atexit
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from alnico import _core

Handler = Callable[[Any, BaseException | None], object]

# Handlers need the interpreter, so work in flight ends before it does.
atexit.register(_core.stop_jobs)


class Event:
    """A 64-bit counter that starts at 0 and never decreases. Runs can await it and signal it."""

    __module__ = "alnico"

    def __init__(self) -> None:
        self._event = _core.Event()

    def __repr__(self) -> str:
        return f"<Event at {self.value}>"

    @property
    def value(self) -> int:
        """The highest value that has been signalled."""
        return self._event.value()

    def signal(self, value: int) -> None:
        """Raises the counter to `value`, unless it is there already."""
        self._event.signal(_counter(value))

    def wait(self, value: int, timeout: float | None = None) -> bool:
        """Waits for the counter to reach `value`. Returns False if `timeout` seconds pass first."""
        return self._event.wait(_counter(value), math.inf if timeout is None else timeout)


Milestones = Iterable[tuple[Event, int]]


def _counter(value: int) -> int:
    if not 0 <= operator.index(value) < 2**64:
        raise ValueError(f"an event's values are from 0 to 2**64 - 1, got {value}")
    return operator.index(value)


def read_milestones(name: str, pairs: Milestones) -> list[tuple[_core.Event, int]]:
    """Checks the events and values that a run awaits or signals."""
    milestones = []
    for pair in pairs:
        match pair:
            case (Event() as event, value):
                milestones.append((event._event, _counter(value)))
            case _:
                raise TypeError(f"expected (event, value) pairs for '{name}', got {pair!r}")
    return milestones
