"""Guesses about what only a run can tell, such as a rank, and the checks that go with them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from alnico import Tensor
from alnico._core import apply, size_at

from ._values import Dim, NotConstantError

_TYPICAL_SIZE = 1024

USE_A_SESSION = "run it with alnico.onnx.InferenceSession"


@dataclass
class Assumptions:
    """Those that were made in one graph, branch or loop body."""

    are_allowed: bool
    checks: list[tuple[Dim, str]] = field(default_factory=list)

    def guard(self, results: Sequence[Tensor]) -> list[Tensor]:
        """The results, of which the first now needs all the checks.

        So they run even if nothing but its shape was read from a tensor with a guessed rank.
        """
        results = list(results)
        for condition, message in self.checks if results else ():
            results[0] = apply("assume", results[0], condition=condition, message=message)
        return results


_current: ContextVar[Assumptions] = ContextVar("assumptions")


@contextmanager
def collecting(*, allowed: bool | None = None) -> Iterator[Assumptions]:
    """Surrounds a graph or a body. By default it may guess if what is around it may."""
    own = Assumptions(_current.get().are_allowed if allowed is None else allowed)
    token = _current.set(own)
    try:
        yield own
    finally:
        _current.reset(token)


def typically(size: Dim) -> int:
    """What a size is when all unknown ones are large."""
    return size_at(size, _TYPICAL_SIZE)


def assuming(condition: Dim, x: Tensor, message: str) -> Tensor:
    """`x`, which is right only where the condition is not 0. Other runs fail with the message."""
    if isinstance(condition, int) and condition != 0:
        return x
    if not _current.get().are_allowed:
        raise NotConstantError(message)
    _current.get().checks.append((condition, message))
    return apply("assume", x, condition=condition, message=message)


def assuming_rank(condition: Dim, x: Tensor, what: str) -> Tensor:
    """`x`, whose rank is right only where the condition is not 0."""
    return assuming(
        condition,
        x,
        f"these inputs would change the rank of {what}; load the ONNX model with the inputs' "
        f"sizes in shapes=, or {USE_A_SESSION}",
    )
