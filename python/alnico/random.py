"""Random numbers from the counter-based generator Philox 4x32-10.

A state gives the same bits on every device and with any number of threads. Each function takes one
as `state`:

- A plain tensor, from `state()`, is left as it is. The function returns `(values, new_state)`.
- An `al.Variable` that holds one is advanced, and the function returns the values alone. Under
  `jit` this happens on every call.
- The default is such a variable, which `seed` sets. A `Generator` has one of its own.

`size` defaults to the shape of the broadcast parameters, which may be tensors.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ._core import Tensor, as_tensor
from ._ops.drawing import GLOBAL_STATE, draw
from ._tracing.tree import Structured
from ._tracing.variable import Variable
from ._typing import DTypeLike, ShapeLike, TensorLike

__all__ = [
    "Generator",
    "bernoulli",
    "bits",
    "integers",
    "normal",
    "seed",
    "state",
    "truncated_normal",
    "uniform",
]


def state(seed: int, /, counter: int = 0) -> Tensor:
    """The state for a 64-bit key and a 128-bit counter: uint64 [low half, high half, key]."""
    seed, counter = operator.index(seed), operator.index(counter)
    if not (0 <= seed < 2**64 and 0 <= counter < 2**128):
        raise ValueError(
            f"state: expected a seed in [0, 2**64) and a counter in [0, 2**128), "
            f"got {seed} and {counter}"
        )
    return as_tensor(np.array([counter % 2**64, counter >> 64, seed], np.uint64))


def seed(seed: int, /) -> None:
    """Sets the state that the functions use by default."""
    GLOBAL_STATE.assign(state(seed))


def bits(size: ShapeLike = (), *, state: TensorLike | None = None) -> Any:
    """The generator's own uint32 words, of which each step of the counter gives four."""
    return draw("random_bits", state, shape=size)


def uniform(
    low: TensorLike = 0.0,
    high: TensorLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    state: TensorLike | None = None,
) -> Any:
    """Floats spread evenly from `low` up to `high`, which is excluded."""
    return draw("random_uniform", state, low, high, shape=size, dtype=dtype)


def integers(
    low: TensorLike,
    high: TensorLike | None = None,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    state: TensorLike | None = None,
) -> Any:
    """Integers from `low` up to `high`, which is excluded; or from 0 up to `low`."""
    bounds = (0, low) if high is None else (low, high)
    return draw("random_integers", state, *bounds, shape=size, dtype=dtype)


def bernoulli(
    p: TensorLike = 0.5,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    state: TensorLike | None = None,
) -> Any:
    """True with probability `p`, as bool unless `dtype` is given."""
    return draw("random_bernoulli", state, p, shape=size, dtype=dtype)


def normal(
    loc: TensorLike = 0.0,
    scale: TensorLike = 1.0,
    size: ShapeLike | None = None,
    *,
    method: str = "box_muller",
    dtype: DTypeLike | None = None,
    state: TensorLike | None = None,
) -> Any:
    """Normal floats of mean `loc` and deviation `scale`, by "box_muller" or "inverse_cdf"."""
    return draw("random_normal", state, loc, scale, method=method, shape=size, dtype=dtype)


def truncated_normal(
    loc: TensorLike = 0.0,
    scale: TensorLike = 1.0,
    size: ShapeLike | None = None,
    *,
    lower: float = -2.0,
    upper: float = 2.0,
    dtype: DTypeLike | None = None,
    state: TensorLike | None = None,
) -> Any:
    """Like `normal`, but only from `loc + lower * scale` to `loc + upper * scale`."""
    options = {"lower": lower, "upper": upper, "shape": size, "dtype": dtype}
    return draw("random_truncated_normal", state, loc, scale, **options)


def _method(function: Callable[..., Any]) -> Callable[..., Tensor]:
    @functools.wraps(function)
    def method(self: "Generator", /, *arguments: Any, **options: Any) -> Tensor:
        return function(*arguments, state=self.state, **options)

    return method


class Generator(Structured):
    """A stream of random numbers. Its methods are this module's functions, on its own `state`."""

    def __init__(self, seed: int, /, name: str = "") -> None:
        self.state = Variable(state(seed), name, trainable=False)

    bits = _method(bits)
    uniform = _method(uniform)
    integers = _method(integers)
    bernoulli = _method(bernoulli)
    normal = _method(normal)
    truncated_normal = _method(truncated_normal)
