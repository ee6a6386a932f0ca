"""Functions that make tensors. While a graph is traced, they add nodes to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from alnico import _core
from alnico._core import Size, Tensor, apply, as_tensor
from alnico._tensor.dtypes import bfloat16, complex64, float32, float64
from alnico._typing import DTypeLike, Scalar, ShapeLike, SizeLike, SupportsDLPack, TensorLike

_NUMBERS = (bool, int, float, complex, Size)
_LISTS = (list, tuple, range)
_ARRAYS = (Tensor, np.generic, np.ndarray)


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor of an array, a buffer, a number, or nested sequences of those.

    It shares an array's memory where it can, unless `copy` is true. Arrays keep their type;
    Python floats become float32, and ints int64.
    """
    if isinstance(obj, _LISTS):
        x, is_shared = _from_list(obj, dtype), False
    elif isinstance(obj, _NUMBERS) and not isinstance(obj, np.generic):
        x, is_shared = apply("full", obj, shape=(), dtype=dtype), False
    else:
        array = obj if hasattr(obj, "__dlpack__") else _from_buffer(obj)
        x = as_tensor(array)
        is_shared = True
        if copy is False and isinstance(array, np.ndarray) and array.size:
            is_shared = x.dtype is bfloat16 or np.may_share_memory(array, x)
        elif copy is False and x is not array and x.dtype.name == "bool" and x.size:
            is_shared = _core.may_overlap(_core.as_target(array), x)
    if dtype is not None and x.dtype is not _core.dtype(dtype):
        x, is_shared = apply("astype", x, dtype=dtype), False
    if (moved := _placed(x, device)) is not x:
        x, is_shared = moved, False
    if copy is False and not is_shared:
        raise ValueError(
            f"asarray: this {type(obj).__name__} cannot become a {x.dtype} tensor without a copy"
        )
    graph = _core.current_graph()
    if graph is not None and not _core.is_traced(x) and (copy or x is not obj):
        return graph.constant(x)
    return apply("copy", x) if copy and is_shared else x


def array(obj: Any, /, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """Like `asarray`, but always a copy."""
    return asarray(obj, dtype, device=device, copy=True)


def copy(x: TensorLike, /) -> Tensor:
    """A row-major copy."""
    return apply("copy", x)


def from_dlpack(
    x: SupportsDLPack, /, *, device: str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor that shares the memory of another library's, unless `copy` is true.

    With `device="cpu"`, a producer on a device that alnico lacks is asked for a copy on the host.
    """
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"from_dlpack: {type(x).__name__} has no __dlpack__ method")
    if device == "cpu" and not isinstance(x, Tensor) and not _is_reachable(x):
        return asarray(_OnHost(x, copy))
    return asarray(x, device=device, copy=copy)


# DLPack's numbers for kinds of device.
_DLPACK_CPU = 1
_DLPACK_DEVICES = {_DLPACK_CPU: "cpu", 2: "cuda", 3: "cpu", 8: "metal"}


def _is_reachable(producer: Any) -> bool:
    if not hasattr(producer, "__dlpack_device__"):
        return True
    kind = _DLPACK_DEVICES.get(int(producer.__dlpack_device__()[0]))
    return kind == "cpu" or any(name.partition(":")[0] == kind for name in _core.devices())


class _OnHost:
    """A DLPack producer that asks another to bring its elements to the host."""

    def __init__(self, producer: Any, copy: bool | None) -> None:
        self._producer, self._copy = producer, copy

    def __dlpack__(self, **options: Any) -> Any:
        try:
            return self._producer.__dlpack__(dl_device=(_DLPACK_CPU, 0), copy=self._copy, **options)
        except TypeError as error:
            raise BufferError("from_dlpack: the producer cannot copy to the host") from error


def astype(
    x: TensorLike, dtype: DTypeLike, /, *, copy: bool = True, device: str | None = None
) -> Tensor:
    """Converts to another type. Floats saturate in integer types, and NaN becomes 0."""
    if not copy and isinstance(x, Tensor) and x.dtype is _core.dtype(dtype):
        return _placed(x, device)
    return _placed(apply("astype", x, dtype=dtype), device)


def full(
    shape: ShapeLike,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A tensor filled with one value."""
    if device not in (None, "cpu"):  # Only the one value travels.
        fill_value = _placed(apply("full", fill_value, shape=(), dtype=dtype), device)
    return _placed(apply("full", fill_value, shape=shape, dtype=dtype), device)


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """A tensor of zeros, by default float32."""
    return full(shape, 0.0, dtype=dtype, device=device)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """A tensor of ones, by default float32."""
    return full(shape, 1.0, dtype=dtype, device=device)


def empty(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: str | None = None) -> Tensor:
    """A tensor whose elements are not specified, by default float32."""
    return zeros(shape, dtype=dtype, device=device)


def full_like(
    x: TensorLike,
    /,
    fill_value: TensorLike,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A tensor of the shape and type of `x`, filled with one value."""
    x = as_tensor(x)
    dtype = x.dtype if dtype is None else dtype
    return full(x.shape, fill_value, dtype=dtype, device=x.device if device is None else device)


def zeros_like(
    x: TensorLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """Zeros of the shape and type of `x`."""
    return full_like(x, 0, dtype=dtype, device=device)


def ones_like(
    x: TensorLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """Ones of the shape and type of `x`."""
    return full_like(x, 1, dtype=dtype, device=device)


def empty_like(
    x: TensorLike, /, dtype: DTypeLike | None = None, *, device: str | None = None
) -> Tensor:
    """A tensor of the shape and type of `x`, whose elements are not specified."""
    return zeros_like(x, dtype=dtype, device=device)


def arange(
    start: Scalar,
    /,
    stop: Scalar | None = None,
    step: Scalar = 1,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """Evenly spaced numbers from `start` up to, and without, `stop`; or from 0 up to `start`."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    numbers = [x.item() if isinstance(x, _ARRAYS) else x for x in bounds]
    return _placed(apply("arange", *numbers, dtype=dtype), device)


def linspace(
    start: TensorLike,
    stop: TensorLike,
    /,
    num: SizeLike = 50,
    endpoint: bool = True,
    *,
    dtype: DTypeLike | None = None,
    device: str | None = None,
) -> Tensor:
    """`num` evenly spaced numbers from `start` to `stop`, which `endpoint` includes."""
    return _placed(
        apply("linspace", start, stop, count=num, endpoint=endpoint, dtype=dtype), device
    )


def logspace(
    start: TensorLike,
    stop: TensorLike,
    /,
    num: SizeLike = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike | None = None,
) -> Tensor:
    """`base` to the powers of a `linspace`."""
    powers = base ** linspace(start, stop, num, endpoint, dtype=float64)
    return astype(powers, float32 if dtype is None else dtype)


def eye(
    n_rows: SizeLike,
    n_cols: SizeLike | None = None,
    /,
    k: SizeLike = 0,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
) -> Tensor:
    """A matrix with ones on diagonal `k`, which is above the main one if positive."""
    return _placed(
        apply("eye", rows=n_rows, columns=n_rows if n_cols is None else n_cols, k=k, dtype=dtype),
        device,
    )


def identity(n: SizeLike, /, dtype: DTypeLike | None = None) -> Tensor:
    """The identity matrix."""
    return eye(n, dtype=dtype)


def tril(x: TensorLike, /, k: SizeLike = 0) -> Tensor:
    """A copy of each matrix with zeros above diagonal `k`."""
    return apply("tril", x, k=k)


def triu(x: TensorLike, /, k: SizeLike = 0) -> Tensor:
    """A copy of each matrix with zeros below diagonal `k`."""
    return apply("triu", x, k=k)


def meshgrid(*arrays: TensorLike, indexing: str = "xy") -> tuple[Tensor, ...]:
    """The coordinates of a grid. Vector i runs along axis i, but "xy" swaps the first two."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: expected 'xy' or 'ij' for 'indexing', got {indexing!r}")
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [as_tensor(arrays[axis]).size for axis in axes]
    lines = (
        apply("reshape", x, shape=[shape[axis]] + [1] * (len(axes) - 1 - axis))
        for x, axis in zip(arrays, axes, strict=True)
    )
    return tuple(apply("copy", apply("broadcast_to", line, shape=shape)) for line in lines)


def _placed(x: Tensor, device: str | None) -> Tensor:
    return x if device is None else x.to_device(str(device))


def _from_buffer(obj: Any) -> Any:
    array = np.asarray(memoryview(obj) if isinstance(obj, bytes) else obj)
    if array.dtype.kind in "OSU":
        raise TypeError(
            f"asarray: expected an array, numbers or a buffer, got {type(obj).__name__}"
        )
    return array


def _from_list(items: Sequence[Any], dtype: DTypeLike | None) -> Tensor:
    first: Any = items
    for _ in range(_core.MAX_RANK):
        first = first[0] if isinstance(first, _LISTS) and first else first
    if isinstance(first, _LISTS) and first:
        raise ValueError(f"asarray: a tensor has at most {_core.MAX_RANK} axes")
    try:
        array = None if isinstance(first, Tensor) else np.asarray(items)
    except TypeError:  # A later item is traced.
        array = None
    if array is None or array.dtype.kind == "O":
        parts = (
            x if dtype is None and isinstance(x, _NUMBERS) else asarray(x, dtype=dtype)
            for x in items
        )
        return apply("stack", *parts)
    if dtype is not None and "int" in _core.dtype(dtype).name and array.dtype.kind in "iuf":
        array = np.asarray(items, _core.dtype(dtype).name)  # This refuses what does not fit.
    x = as_tensor(_from_buffer(array))
    if dtype is None and array.dtype.kind in "fc" and not hasattr(first, "dtype"):
        return astype(x, float32 if array.dtype.kind == "f" else complex64)
    return x


def _unpickle(dtype: str, shape: tuple[int, ...], elements: bytes) -> Tensor:
    """Pickles name this function, so it keeps its name and its arguments."""
    return _core.from_bytes(dtype, shape, elements)


def band_part(x: TensorLike, /, lower: TensorLike, upper: TensorLike) -> Tensor:
    """Zeroes all but the diagonal and so many below and above it. A negative count keeps all."""
    return apply("band_part", x, lower, upper)


def coordinates(shape: ShapeLike, /, axis: int, *, dtype: DTypeLike | None = None) -> Tensor:
    """Each element's position along an axis, as int64 unless `dtype` is given."""
    return apply("coordinates", shape=shape, axis=axis, dtype=dtype)


def bitcast(x: TensorLike, /, dtype: DTypeLike) -> Tensor:
    """A copy of the bytes as another type. The last axis takes up any difference in size."""
    return apply("bitcast", x, dtype=dtype)
