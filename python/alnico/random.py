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
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core
from ._core import Size, Tensor, apply, as_tensor
from ._ops.creation import asarray
from ._ops.drawing import GLOBAL_STATE, draw
from ._ops.indexing import take
from ._ops.manipulation import moveaxis, reshape
from ._ops.scan import cumsum
from ._ops.sorting import argsort, searchsorted
from ._tensor.inspection import result_type
from ._tracing.tree import Structured
from ._tracing.variable import Variable
from ._typing import DTypeLike, ShapeLike, SizeLike, TensorLike

__all__ = [
    "Generator",
    "bernoulli",
    "bits",
    "categorical",
    "choice",
    "integers",
    "normal",
    "permutation",
    "seed",
    "split",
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


def split(count: SizeLike = 2, /, *, state: TensorLike | None = None) -> Any:
    """The states of so many independent streams, of shape (count, 3). `vmap` can map over them."""
    return draw("random_split", state, count=count)


def permutation(x: TensorLike, /, axis: int = 0, *, state: TensorLike | None = None) -> Any:
    """A copy of `x` shuffled along an axis, or for a number, a shuffled `arange` of it."""
    count, pick = _population(x, axis)
    return _then(draw("random_permutation", state, count=count), pick)


def choice(
    a: TensorLike,
    /,
    size: ShapeLike | None = None,
    replace: bool = True,
    p: TensorLike | None = None,
    axis: int = 0,
    *,
    state: TensorLike | None = None,
) -> Any:
    """Slices of `a` along an axis, or numbers below `a`, drawn evenly or in proportion to `p`."""
    count, pick = _population(a, axis)
    shape = _core.broadcast_shapes(() if size is None else size, ())
    wanted = math.prod(shape)
    if not replace and isinstance(count - wanted, int) and wanted > count:
        raise ValueError(f"choice: cannot draw {wanted} of {count} without replacement")
    if p is None:
        if replace:
            return _then(integers(count, size=shape, state=state), pick)
        return _then(permutation(count, state=state), lambda x: pick(reshape(x[:wanted], shape)))

    weights = _weights(p, count, 1 if replace else wanted)
    if replace:
        totals = cumsum(weights)
        drawn = uniform(size=shape, dtype=weights.dtype, state=state)
        return _then(drawn, lambda u: pick(searchsorted(totals / totals[-1], u, "right")))

    # The first to arrive, of runners whose times are exponential with these rates.
    def earliest(u: Tensor) -> Tensor:
        times = apply("divide_no_nan", -apply("log1p", -u), weights)
        times = apply("where", weights > 0, times, math.inf)
        return pick(reshape(argsort(times)[:wanted], shape))

    return _then(uniform(size=count, dtype=weights.dtype, state=state), earliest)


def categorical(
    logits: TensorLike,
    /,
    axis: int = -1,
    size: ShapeLike | None = None,
    *,
    state: TensorLike | None = None,
) -> Any:
    """Positions along an axis, with the probabilities of its softmax. The other axes broadcast
    to `size`."""
    return draw("random_categorical", state, moveaxis(logits, axis, -1), shape=size)


def _population(x: Any, axis: int) -> tuple[Any, Callable[[Tensor], Tensor]]:
    """How many there are to choose from, and the function from positions to those items."""
    if isinstance(x, int | np.integer | Size):
        return x if isinstance(x, Size) else int(x), lambda positions: positions
    items = asarray(x)
    return moveaxis(items, axis, 0).shape[0], lambda positions: take(items, positions, axis)


def _weights(p: TensorLike, count: SizeLike, least_positive: SizeLike) -> Tensor:
    weights = asarray(p)
    weights = apply("expect_shape", asarray(weights, result_type(weights, "float32")), shape=count)
    if not _core.is_traced(weights):
        values = weights.numpy()
        if not (np.isfinite(values) & (values >= 0)).all():
            raise ValueError("choice: expected finite probabilities that are not negative")
        if np.count_nonzero(values) < least_positive:
            raise ValueError(f"choice: fewer than {least_positive} probabilities are positive")
    return weights


def _then(drawn: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """Changes the values of a draw, which may come with a new state."""
    return (change(drawn[0]), drawn[1]) if isinstance(drawn, tuple) else change(drawn)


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
    split = _method(split)
    permutation = _method(permutation)
    choice = _method(choice)
    categorical = _method(categorical)
