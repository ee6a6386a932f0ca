"""The methods of `Tensor` that reach its elements from the host, in one of three layouts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numpy.typing import NDArray

from alnico import _core
from alnico._core import Tensor
from alnico._ops.creation import astype, empty
from alnico._typing import TensorLike

from .dtypes import bfloat16, float32


@contextmanager
def map(self: Tensor, mode: str, *, layout: str = "nchw") -> Iterator[NDArray[Any]]:
    """The elements as a row-major NumPy array, to "read" or to "write", within a `with` block.

    The tensor's shape is taken as (N, C, spatial...). The array's is the same for "nchw",
    (N, spatial..., C) for "nhwc", and (ceil(C / 4), N, spatial..., 4) for "nc4hw4". It starts
    with the present contents, and writes reach the tensor by the end of the block. bfloat16 is
    mapped as float32.
    """
    if mode not in ("read", "write"):
        raise ValueError(f"map: expected the mode 'read' or 'write', got {mode!r}")
    array = _core.map_to_host(self, layout, mode == "write").numpy()
    if mode == "read":
        array = array.view()
        array.flags.writeable = False
        yield array
        return
    if not array.flags.writeable:  # A snapshot of a variable.
        array = array.copy()
    try:
        yield array
    finally:
        copy_from_host(self, array, layout=layout)


def copy_from_host(self: Tensor, source: TensorLike, *, layout: str = "nchw") -> None:
    """Overwrites the elements with those of an array in a layout, shaped as for `map` or flat."""
    source = _core.as_tensor(source)
    if (self.dtype, source.dtype) == (bfloat16, float32):
        source = astype(source, bfloat16)
    _core.copy_from_host(self, source, layout)


def copy_to_host(self: Tensor, out: TensorLike | None = None, *, layout: str = "nchw") -> Any:
    """Copies the elements in a layout to `out`, shaped as for `map` or flat, and returns that.

    Without `out`, it returns a new NumPy array.
    """
    target = empty(_core.stored_shape(self, layout), dtype=self.dtype) if out is None else out
    _core.copy_to_host(self, target, layout)
    return _core.as_tensor(target).numpy() if out is None else out


def add_methods() -> None:
    """Makes the functions here methods of `Tensor`."""
    for method in (map, copy_from_host, copy_to_host):
        setattr(Tensor, method.__name__, method)
