"""Random numbers. They follow PyTorch's distributions, and not its stream."""

from collections.abc import Sequence
from typing import Any

import alnico as al
from alnico import Tensor, nn
from alnico._ops.sizes import Dim

from ._registry import Site, rule
from ._values import cast, wide_type


def _uniform(shape: Sequence[Dim], at: Site, dtype: al.DType | None = None) -> Tensor:
    return al.random.uniform(size=shape, dtype=dtype or at.dtype, state=at.setting.random_state)


def _normal(shape: Sequence[Dim], at: Site) -> Tensor:
    return al.random.normal(size=shape, dtype=at.dtype, state=at.setting.random_state)


def _integers(low: Dim, high: Dim, shape: Sequence[Dim], *, at: Site) -> Tensor:
    return al.random.integers(low, high, shape, state=at.setting.random_state)


def _shape_of(*parameters: Any) -> Sequence[Any]:
    return al.broadcast_shapes(*(getattr(x, "shape", ()) for x in parameters))


def dropout(x: Tensor, rate: float, at: Site) -> Tensor:
    """`x` with some elements dropped, if the program runs as it was exported."""
    is_on = at.setting.training and rate > 0
    return nn.dropout(x, rate, state=at.setting.random_state) if is_on else x


rule("rand")(lambda shape, *, at: _uniform(shape, at))
rule("rand_like")(lambda x, *, at: _uniform(x.shape, at))
rule("randn")(lambda shape, *, at: _normal(shape, at))
rule("randn_like")(lambda x, *, at: _normal(x.shape, at))
rule("uniform")(lambda x, low, high, *, at: low + (high - low) * _uniform(x.shape, at))
rule("normal_functional")(lambda x, mean, spread, *, at: mean + spread * _normal(x.shape, at))
rule("normal.float_float")(lambda mean, spread, shape, *, at: mean + spread * _normal(shape, at))
rule("normal.Tensor_float normal.float_Tensor normal.Tensor_Tensor")(
    lambda mean, spread, *, at: al.stop_gradient(
        mean + spread * _normal(_shape_of(mean, spread), at)
    )
)
rule("exponential")(
    lambda x, rate, *, at: -al.log1p(-_uniform(x.shape, at, wide_type(at.dtype))) / rate
)
rule("bernoulli")(lambda p, *, at: _uniform(p.shape, at, al.float32) < p)
rule("bernoulli.p bernoulli.Tensor")(lambda x, p, *, at: _uniform(x.shape, at, al.float32) < p)
rule("randint.low")(_integers)
rule("randint")(lambda high, shape, *, at: _integers(0, high, shape, at=at))
rule("randint_like")(lambda x, high, *, at: _integers(0, high, x.shape, at=at))
rule("randint_like.low_dtype")(lambda x, low, high, *, at: _integers(low, high, x.shape, at=at))
rule("randperm")(lambda count, *, at: al.argsort(_uniform([count], at, al.float64)))


@rule("native_dropout")
def native_dropout(
    x: Tensor, rate: float, is_on: bool | None, *, at: Site
) -> tuple[Tensor, Tensor]:
    if is_on is False or not at.setting.training:
        return x, al.ones(x.shape, dtype=al.bool)
    keeps = al.random.bernoulli(1 - rate, x.shape, state=at.setting.random_state)
    return al.where(keeps, x * (1 / (1 - rate) if rate < 1 else 0), 0), keeps


@rule("rrelu_with_noise_functional")
def random_leaky_relu(
    x: Tensor, noise: Tensor, low: float, high: float, is_on: bool, _: Any, *, at: Site
) -> tuple[Tensor, Tensor]:
    if not (is_on and at.setting.training):
        return nn.leaky_relu(x, (low + high) / 2), noise
    slopes = al.where(x > 0, 1, low + (high - low) * _uniform(x.shape, at))
    return x * slopes, slopes


@rule("multinomial")
def multinomial(weights: Tensor, count: int, replacement: bool, *, at: Site) -> Tensor:
    # Each class gets an exponential waiting time, and the earliest win.
    weights = cast(weights, al.float32)
    if replacement:
        weights = al.broadcast_to(
            weights[..., None, :], (*weights.shape[:-1], count, weights.shape[-1])
        )
    waits = -al.log1p(-_uniform(weights.shape, at, al.float32))
    rates = al.where(weights > 0, weights / waits, -1)
    return al.argmax(rates, axis=-1) if replacement else al.topk(rates, count).indices
