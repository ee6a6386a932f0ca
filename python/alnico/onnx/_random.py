"""Random numbers. They follow ONNX's distributions, and no other runtime's stream."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import alnico as al
from alnico import Tensor
from alnico._core import untraced

from ._reader import read_dtype
from ._registry import operator
from ._values import Dim, cast, is_known, known, to_number


def _source(seed: float | None) -> Any:
    """A node with a seed has a state of its own, which each run advances."""
    if seed is None:
        return al.random
    return untraced(lambda: al.random.Generator(*struct.unpack("<I", struct.pack("<f", seed))))


def _random(name: str) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Registers an operator, and its form that takes the shape and type of a tensor."""

    def register(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @operator(f"{name}Like", folding="never")
        def like(x: Tensor, *, dtype: int = 0, **options: Any) -> Tensor:
            y = function(shape=x.shape, dtype=dtype or 1, **options)
            return y if dtype else cast(y, x.dtype)

        return operator(name, folding="never")(function)

    return register


@_random("RandomUniform")
def uniform(
    *,
    shape: Sequence[Dim],
    dtype: int = 1,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return _source(seed).uniform(low, high, tuple(shape), dtype=read_dtype(dtype))


@_random("RandomNormal")
def normal(
    *,
    shape: Sequence[Dim],
    dtype: int = 1,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    return _source(seed).normal(mean, scale, tuple(shape), dtype=read_dtype(dtype))


@operator("Bernoulli", folding="never")
def bernoulli(p: Tensor, *, dtype: int = 0, seed: float | None = None) -> Tensor:
    return cast(uniform(shape=p.shape, seed=seed) < p, read_dtype(dtype) if dtype else p.dtype)


@operator("Multinomial", folding="never")
def multinomial(
    logits: Tensor, *, dtype: int = 6, sample_size: int = 1, seed: float | None = None
) -> Tensor:
    totals = al.cumulative_sum(al.nn.softmax(cast(logits, al.float32)), axis=1)[:, None]
    draws = uniform(shape=(logits.shape[0], sample_size, 1), seed=seed) * totals[..., -1:]
    return cast(al.sum(totals[..., :-1] <= draws, axis=-1), read_dtype(dtype))


@operator("Dropout", folding="never")
def dropout(
    x: Tensor,
    ratio: Tensor | float = 0.5,
    training_mode: Tensor | None = None,
    *,
    seed: int | None = None,
) -> tuple[Tensor, Tensor]:
    if training_mode is None or (is_known(training_mode) and not to_number(training_mode)):
        return x, al.broadcast_to(known(True), x.shape)
    share = al.where(training_mode, ratio, 0.0)
    keeps = uniform(shape=x.shape, seed=seed) >= share
    return cast(al.where(keeps, x / (1 - share), 0), x.dtype), keeps
