"""Learning-rate schedules: functions from the number of steps taken to a factor on the rate."""

import functools
import math
from collections.abc import Callable

from ._core import Tensor, apply
from ._ops.elementwise import clip, cos, where
from ._typing import TensorLike

Schedule = Callable[[Tensor], TensorLike]


def warmup_schedule(warmup: int, /) -> Schedule:
    """A factor that rises in a straight line from 0 to 1 over `warmup` steps, and stays there."""
    return linear_schedule(warmup, warmup=warmup, final=1.0)


def linear_schedule(steps: int, /, *, warmup: int = 0, final: float = 0.0) -> Schedule:
    """After any warm-up, a factor that falls in a straight line to `final`, at step `steps`."""
    return _schedule(steps, warmup, final, is_cosine=False)


def cosine_schedule(steps: int, /, *, warmup: int = 0, final: float = 0.0) -> Schedule:
    """After any warm-up, a factor that falls as half a cosine to `final`, at step `steps`."""
    return _schedule(steps, warmup, final, is_cosine=True)


def _schedule(steps: int, warmup: int, final: float, is_cosine: bool) -> Schedule:
    if not 0 <= warmup <= steps or not 0 <= final < math.inf:
        raise ValueError(
            f"expected 0 <= warmup <= steps and a final factor of at least 0, got {warmup}, "
            f"{steps} and {final}"
        )
    return functools.partial(
        _factor, steps, warmup, final, is_cosine
    )  # Unlike a closure, it pickles.


def _factor(steps: int, warmup: int, final: float, is_cosine: bool, step: TensorLike) -> Tensor:
    taken = apply("astype", step, dtype="float64")
    progress = clip((taken - warmup) / max(steps - warmup, 1), 0, 1)
    left = (1 + cos(math.pi * progress)) / 2 if is_cosine else 1 - progress
    return where(taken < warmup, taken / max(warmup, 1), final + (1 - final) * left)
