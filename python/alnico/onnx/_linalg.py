"""Einstein summation and determinants."""

import alnico as al
from alnico import Tensor

from ._registry import operator
from ._shape import iota
from ._values import cast


@operator("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return al.einsum(equation, *operands)


@operator("Det", folding="never")
def determinant(x: Tensor) -> Tensor:
    places = iota(x.shape[-1])

    def eliminate(k: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        a, product = state
        best = al.argmax(al.where(places >= k, abs(a[..., k]), -1), axis=-1, keepdims=True)
        order = al.where(places == k, best, al.where(places == best, k, places))
        a = al.take_along_axis(a, al.broadcast_to(order[..., None], a.shape), axis=-2)
        row = a[..., k, :]
        factors = al.where(places > k, al.divide_no_nan(a[..., k], row[..., k, None]), 0)
        pivot = al.where(best[..., 0] == k, row[..., k], -row[..., k])
        return a - factors[..., None] * row[..., None, :], product * pivot

    initial = cast(x, al.float64), al.ones(x.shape[:-2], dtype=al.float64)
    return cast(al.for_loop(0, x.shape[-1], eliminate, initial)[1], x.dtype)
