"""Operations that every rank calls in the same order, eagerly or under `jit`."""

import functools
import zlib
from collections.abc import Sequence

from alnico import _core
from alnico._core import Tensor
from alnico._ops.manipulation import reshape
from alnico._tensor.dtypes import bfloat16, float16
from alnico._tensor.dtypes import bool as bool_
from alnico._tracing.variable import Variable
from alnico._typing import TensorLike

from ._job import MPI, agree, reads_cuda_memory, size, world

_REDUCTIONS = {"sum": "SUM", "mean": "SUM", "min": "MIN", "max": "MAX"}
_HALVES = (float16, bfloat16)
# MPI counts in 32 bits, and needs room for a second copy of what it reduces.
_MOST_ELEMENTS = 1 << 24

# Every exchange reads and assigns this. So a graph neither drops one, nor reorders two, nor keeps a
# result from an earlier run, any of which could differ between the ranks.
_order = _core.untraced(lambda: Variable(0, "distributed.order"))


def all_reduce(x: TensorLike, /, op: str = "sum") -> Tensor:
    """The "sum", "mean", "min" or "max" of every rank's tensor, on every rank.

    Half types are combined in float32. It has no gradient.
    """
    if op not in _REDUCTIONS:
        raise ValueError(f"expected 'op' to be one of {', '.join(_REDUCTIONS)}, got {op!r}")
    return reduce_together([_core.as_tensor(x)], op)[0]


def broadcast(x: TensorLike, /, root: int = 0) -> Tensor:
    """The tensor of the rank `root`. The others pass one of the same shape and type."""
    if not 0 <= root < size():
        raise ValueError(f"expected 'root' to be a rank below {size()}, got {root}")
    tensor = _core.as_tensor(x)
    if not world:
        return _core.apply("copy", tensor)
    return _core.apply(
        "astype", _exchange("broadcast", root, "", [_widened(tensor)])[0], dtype=tensor.dtype
    )


def barrier() -> None:
    """Waits until every rank has come here."""
    if world:
        _exchange("barrier", "all", "", [])


def reduce_together(tensors: Sequence[Tensor], op: str, label: str = "") -> list[Tensor]:
    """`all_reduce` of each, in one exchange. The ranks must also agree on the label."""
    if any(x.dtype == bool_ for x in tensors):
        raise TypeError("all_reduce: expected numbers, got bool")
    wide = [_widened(x) for x in tensors]
    totals = _exchange("all_reduce", op, label, wide) if world else wide
    results = [total / size() if op == "mean" else _core.apply("copy", total) for total in totals]
    return [
        _core.apply("astype", result, dtype=x.dtype) if x.dtype in _HALVES else result
        for x, result in zip(tensors, results, strict=True)
    ]


def _widened(x: Tensor) -> Tensor:
    """MPI has no half types."""
    return _core.apply("astype", x, dtype="float32") if x.dtype in _HALVES else x


def _exchange(kind: str, how: str | int, label: str, tensors: Sequence[Tensor]) -> list[Tensor]:
    function = _host_function(kind, how, label)
    order, *results = _core.host_call(function, reads_cuda_memory(), _order, *tensors)
    _order.assign(order)
    return results


@functools.cache
def _host_function(kind: str, how: str | int, label: str) -> int:
    def exchange(order: Tensor, *tensors: Tensor) -> None:
        types = [f"{x.dtype.name}{list(x.shape)}" for x in tensors]
        digest = zlib.crc32(repr((label, types)).encode())
        agree(f"{kind}({how}) [{digest:08x}] of {' '.join(types) or 'nothing'}")
        for x in tensors:
            flat = reshape(x, -1)
            for start in range(0, flat.size, _MOST_ELEMENTS):
                part = flat[start : start + _MOST_ELEMENTS]
                if kind == "broadcast":
                    world.Bcast([part, MPI.BYTE], how)
                else:
                    world.Allreduce(MPI.IN_PLACE, part, getattr(MPI, _REDUCTIONS[str(how)]))

    return _core.add_host_function(exchange)
