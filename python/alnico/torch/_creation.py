"""Making and converting tensors."""

from collections.abc import Sequence
from typing import Any

import alnico as al
from alnico import Tensor
from alnico._core import apply, size_max
from alnico._ops.sizes import Dim, read_size

from ._registry import Site, rule
from ._values import cast

# The graph is functional, so nothing writes to what these share. Types are converted afterwards.
rule("alias clone _to_copy lift_fresh lift_fresh_copy lift prims.convert_element_type")(
    lambda x, *_: x
)
rule("detach detach_copy")(al.stop_gradient)


def filled(shape: Sequence[Dim], value: Any, dtype: al.DType) -> Tensor:
    """A tensor of one number, which may be symbolic."""
    return al.broadcast_to(cast(value, dtype), shape)


rule("full")(lambda shape, value, *, at: filled(shape, value, at.dtype))
rule("full_like fill.Scalar fill.Tensor")(lambda x, value, *, at: filled(x.shape, value, at.dtype))
rule("scalar_tensor")(lambda value, *, at: cast(value, at.dtype))
rule("empty.memory_format empty_strided empty_permuted zeros _efficientzerotensor")(
    lambda shape, *_, at: filled(shape, 0, at.dtype)
)
rule("empty_like zeros_like")(lambda x, *, at: filled(x.shape, 0, at.dtype))
rule("new_empty_strided")(lambda _, shape, strides, *, at: filled(shape, 0, at.dtype))
rule("copy")(lambda x, source, _, *, at: filled(x.shape, source, at.dtype))
rule("view.dtype")(lambda x, _, *, at: al.bitcast(x, at.dtype))
rule("tril")(lambda x, k: al.tril(x, k=k))
rule("triu")(lambda x, k: al.triu(x, k=k))


@rule("arange.start_step")
def arange(start: Any, stop: Any, step: Any, *, at: Site) -> Tensor:
    count = at.fake.shape[0]
    is_whole = all(isinstance(n, int | al.Size) for n in (start, stop, step))
    if not isinstance(count, int) and is_whole and isinstance(step, int):
        count = size_max(-((start - stop) // step) if step > 0 else -((stop - start) // -step), 0)
    elif not isinstance(count, int):
        span = al.ceil((cast(stop, al.float64) - start) / step)
        count = read_size(al.maximum(cast(span, al.int64), 0))
    places = apply("arange", 0, count, 1)
    if is_whole and (start, step) == (0, 1):
        return places
    exact = al.int64 if is_whole or al.isdtype(at.dtype, "integral") else al.float64
    return cast(start, exact) + cast(places, exact) * cast(step, exact)


@rule("tril_indices triu_indices")
def triangle(rows: Dim, columns: Dim, offset: Dim, *, at: Site) -> Tensor:
    keep = al.tril if "tril" in at.node.target.name() else al.triu
    is_outside = ~keep(al.ones((rows, columns), dtype=al.bool), k=offset)
    count = at.fake.shape[1]
    if not isinstance(count, int):
        return al.argwhere(~is_outside).mT
    places = al.argsort(al.reshape(cast(is_outside, al.int8), -1))[:count]
    return al.stack([places // size_max(columns, 1), places % size_max(columns, 1)])
