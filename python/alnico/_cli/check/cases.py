"""What `alnico check` tries, by family."""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import numpy as np

import alnico as al
from alnico import nn
from alnico._core import apply

# A function, and the shape of each normally distributed float32 input.
Case = tuple[Callable[..., Any], list[tuple[int, ...]]]


class Raises(NamedTuple):
    """A mistake, made with a float32 tensor of shape (4, 3) on the device, and its exception."""

    kind: type[BaseException]
    mistake: Callable[[al.Tensor], Any]


_M, _IMAGES, _HEADS = (37, 70), (2, 8, 13, 11), (2, 3, 19, 16)


def _ints(x: al.Tensor, count: int, dtype: al.DType = al.int64) -> al.Tensor:
    """From 0 up to `count`. Scaling by a power of two is exact, so every device agrees on them."""
    return al.astype(al.astype(abs(x) * 1024, al.int64) % count, dtype)


def _each(names: str, *shapes: tuple[int, ...], space: Any = al, **options: Any) -> dict[str, Case]:
    def case(function: Callable[..., Any]) -> Case:
        return lambda *inputs: function(*inputs, **options), list(shapes)

    return {name: case(getattr(space, name)) for name in names.split()}


def _quantized_product(bits: int) -> Case:
    weight = np.random.default_rng(0).standard_normal((24, 96), np.float32)
    matrix = al.QuantizedMatrix.from_float(weight, bits)
    return lambda x: nn.linear(x, matrix), [(5, 96)]


def _in_type(dtype: al.DType) -> Case:
    def function(a: al.Tensor, b: al.Tensor) -> Any:
        a, b = (al.astype(_ints(x, 4), dtype) for x in (a, b))
        return a * b + a, al.sum(a, axis=0), a @ b.mT

    return function, [(5, 7), (5, 7)]


def _bits(a: al.Tensor, b: al.Tensor) -> Any:
    a, b = _ints(a, 1000) - 500, _ints(b, 7)
    return a // b, a % b, a << b, a >> b, a & b, a ^ b, al.bitwise_count(a)


def _with_nan(function: Callable[..., Any], shape: tuple[int, ...]) -> Case:
    return lambda x: function(al.where(x > 2, al.nan, al.round(x * 4))), [shape]


def _high_bits(dtype: al.DType) -> Case:
    def function(a: al.Tensor, b: al.Tensor) -> Any:
        a, b = ~_ints(a, 100, dtype), _ints(b, 7, dtype)
        return a >> b, a * a, a > b, al.max(a, axis=0), al.astype(a >> 3, al.float32), a[::-1, 1:]

    return function, [_M, _M]


def _gradient(function: Callable[..., Any], *shapes: tuple[int, ...]) -> Case:
    wrt = tuple(range(len(shapes)))
    return al.grad(lambda *inputs: al.sum(al.sin(function(*inputs))), argnums=wrt), list(shapes)


def _drawn(function: Callable[..., Any]) -> Case:
    return lambda x: x + function(size=x.shape, state=al.random.state(7))[0], [_M]


def _large(x: al.Tensor, dtype: al.DType) -> al.Tensor:
    """Integers that float32 would round, with small and negative ones among them."""
    scale = 2 ** (al.iinfo(dtype).bits - 12) + 1
    return al.astype((_ints(x, 1000) - 500) * al.where(x > -1, scale, 1), dtype)


def _moved_integers(dtype: al.DType) -> Case:
    def function(x: al.Tensor, i: al.Tensor) -> Any:
        x, i = _large(x, dtype), _ints(i, 37)
        gathered = x[i[0]], al.take_along_axis(x, i), x[3:, ::-3]
        return *gathered, al.sort(x), al.scatter(x, 1, i, x), al.scatter_add(x, 1, i, x)

    return function, [_M, _M]


def _wide_bits(a: al.Tensor, b: al.Tensor) -> Any:
    a, count = _large(a, al.int64), _ints(b, 66)
    return a << count, a >> count, a & (a >> 9), a ^ count, ~a


def _in_half(function: Callable[..., Any], *shapes: tuple[int, ...]) -> Case:
    return lambda *inputs: function(*(al.astype(x, al.float16) for x in inputs)), list(shapes)


def _hidden_nan(q: al.Tensor, k: al.Tensor) -> Any:
    visible = al.arange(19) < 15
    keys = al.where(visible[:, None], k, al.nan)
    return nn.scaled_dot_product_attention(q, keys, k, visible & (q[0, 0, :, :1] > -1))


def _cache(rows: al.Tensor) -> Any:
    def step(i: al.Tensor, cache: al.Tensor) -> al.Tensor:
        return al.slice_update(cache, rows + cache[:, :1], (i * 3,), axes=(1,))

    return al.for_loop(0, 3, step, al.tile(rows, (1, 256, 1)) * 2)


def _known_faults() -> dict[str, Case]:
    """One case for each guard against a fault that has been seen in MPSGraph."""
    attention, deep = nn.scaled_dot_product_attention, (2, 3, 2, 1, 2, 3)
    return {
        **{
            f"large {name} in lookups": _moved_integers(getattr(al, name))
            for name in ("int32", "int64")
        },
        "64-bit shifts and masks": (_wide_bits, [_M, _M]),
        "large integer constants": (lambda x: _ints(x, 9) + (2**53 + 1), [_M]),
        "ties in rounding": (lambda x: al.round(al.floor(x * 4) / 2), [_M]),
        "empty operands": (lambda x: (al.sum(x[:0], axis=0), x[:, :0] @ x[:0]), [_M]),
        "outer axes at rank 6": (
            lambda x: (al.sum(x, axis=0), al.cumulative_sum(x, axis=0), al.sort(x, axis=0)),
            [deep],
        ),
        "padding at rank 5": (
            lambda x: al.pad(x, ((0, 0), (0, 0), (1, 0), (0, 0), (0, 0))),
            [(1, 1, 2, 128, 512)],
        ),
        "long inner size": (al.matmul, [(16, 32767), (32767, 16)]),
        "long outer size": (al.matmul, [(2, 8), (8, 50257)]),
        "half linear layer": _in_half(al.matmul, (6, 6, 634), (634, 634)),
        "half batched product": _in_half(lambda a, b: a @ b.mT, _HEADS, _HEADS),
        "half product of slices": _in_half(lambda a, b: a[:2, :45] @ b[:, :45].mT, _M, _M),
        "half sums in float32": _in_half(
            lambda x: (abs(x) @ abs(x).mT, nn.conv1d(*[abs(x)[..., None]] * 2)), (2, 16384)
        ),
        "product with unit axes": (al.matmul, [(2, 1, 2, 1, 2), (2, 4)]),
        "long complex product": (
            lambda a, b: al.complex(a, b) @ al.complex(b, a).mT,
            [(3, 2100), (3, 2100)],
        ),
        "wide kernel": (nn.conv1d, [(1, 2, 300), (3, 2, 256)]),
        "many channels": (nn.conv1d, [(1, 2, 3), (65537, 2, 1)]),
        "depthwise output padding": (
            lambda x, w: nn.conv_transpose2d(x, w, stride=2, output_padding=1, groups=8),
            [_IMAGES, (8, 1, 3, 3)],
        ),
        "infinity in pooling": _with_nan(lambda x: nn.max_pool2d(1 / x, 2), _IMAGES),
        "half attention": _in_half(attention, _HEADS, _HEADS, _HEADS),
        "half causal attention": _in_half(lambda q: attention(q, q, q, is_causal=True), _HEADS),
        "hidden NaN keys": (_hidden_nan, [_HEADS, _HEADS]),
        "half hidden NaN keys": _in_half(_hidden_nan, _HEADS, _HEADS),
        "writes in place": (_cache, [(4, 1, 32)]),
    }


def _cancelled(x: al.Tensor) -> Any:
    negate = al.jit(al.negative).compile(x, device=x.device)
    run = negate.run_async(x, wait=[(al.Event(), 1)])
    run.cancel()
    return run.result()


def _errors() -> dict[str, Raises]:
    """These also cross from the library to the Python module, which must know their types."""
    return {
        "shapes": Raises(ValueError, lambda x: x @ x),
        "types": Raises(TypeError, lambda x: x & x),
        "indices": Raises(IndexError, lambda x: al.take(x, al.asarray([4]), axis=0).numpy()),
        "memory": Raises(MemoryError, lambda x: al.broadcast_to(x[0, 0], (2**58,)) + 1),
        "files": Raises(OSError, lambda x: al.load("/no such folder/model.alnico")),
        "cancellation": Raises(CancelledError, _cancelled),
    }


def families() -> dict[str, dict[str, Any]]:
    """Each entry of a family is a `Case` or a `Raises`."""
    weights = np.random.default_rng(0).integers(-128, 128, (70, 40), np.int8)
    types = "int8 uint8 int16 int32 uint32 int64 float16 bfloat16 float64 complex64"
    return {
        "elementwise": {
            **_each("abs exp expm1 sin cos tanh erf atan asinh floor ceil round sign", _M),
            **_each("add subtract multiply divide maximum minimum atan2 less equal", _M, (70,)),
            "log, sqrt, pow": (lambda x: (al.log(abs(x)), al.sqrt(abs(x)), abs(x) ** x), [_M]),
            "where, clip": (lambda x: al.where(x > 0, al.clip(x, 0.2, 1), -x), [_M]),
            "NaN and infinity": (lambda x: (al.log(x), x / 0, al.maximum(al.sqrt(x), 0)), [_M]),
            "integers": (_bits, [_M, _M]),
        },
        "types": {name: _in_type(getattr(al, name)) for name in types.split()},
        "edge cases": {
            **{f"uint{n}": _high_bits(getattr(al, f"uint{n}")) for n in (8, 16, 32, 64)},
            **_each("remainder floor_divide copysign hypot nextafter", _M, _M),
            "saturation": _with_nan(lambda x: al.astype(x * 40, al.int8), _M),
            "ties and NaN in a sort": _with_nan(lambda x: al.argsort(x, axis=0), (300, 5)),
            "NaN in extremes": _with_nan(lambda x: (al.argmax(x, axis=1), *al.cummin(x, 1)), _M),
            "NaN in pooling": _with_nan(lambda x: nn.max_pool2d(x, 3, 2, 1), _IMAGES),
            "duplicate indices": (lambda x, i: al.scatter(x, 1, _ints(i, 9), i), [_M, _M]),
        },
        "reductions": {
            **_each("sum mean max min var argmax argmin", _IMAGES, axis=1),
            **_each("prod std nanmax", _IMAGES, axis=-1),
            "any, all": (lambda x: (al.any(x > 2, axis=0), al.all(x > -2, axis=1)), [_M]),
        },
        "scans": _each("cumulative_sum cumulative_prod cumulative_max cumulative_min", _M, axis=1),
        "sorting": {
            **_each("sort argsort", _M),
            **_each("topk", _M, k=5),
            "searchsorted": (lambda a, b: al.searchsorted(al.sort(a), b), [(50,), _M]),
        },
        "shapes": {
            "views": (lambda x: al.reshape(al.flip(x.mT[:, 1::2], axis=2), (2, -1)) + 1, [_IMAGES]),
            "concat, tile": (lambda a, b: al.tile(al.concat([a, b], axis=1), (2, 1)), [_M, _M]),
            **_each("pad", _M, pad_width=2, mode="reflect"),
            **_each("roll", _M, shift=3, axis=1),
            **_each("tril", _M),
            **_each("depth_to_space", _IMAGES, block_size=2),
        },
        "indexing": {
            "take": (lambda x, i: x[_ints(i, 37)], [_M, (9, 2)]),
            "take_along_axis": (lambda x, i: al.take_along_axis(x, _ints(i, 70)), [_M, _M]),
            "scatter_add": (lambda x, i: al.scatter_add(x, 1, _ints(i, 70), i), [_M, _M]),
            "nonzero": (lambda x: x[x > 1], [_M]),
            "unique": (lambda x: tuple(al.unique_counts(_ints(x, 20))), [_M]),
        },
        "products": {
            "matmul": (al.matmul, [_M, (70, 45)]),
            "batched matmul": (lambda a, b: a @ b.mT, [_HEADS, _HEADS]),
            "vector": (al.matmul, [_M, (70,)]),
            "constant weight": (lambda x: nn.relu(x @ weights.astype(np.float32) + 1), [_M]),
            "inv": (lambda x: al.inv(x + 8 * al.eye(6)), [(3, 6, 6)]),
        },
        "convolution": {
            **_each("conv1d", (2, 8, 30), (5, 8, 4), space=nn, stride=2),
            **_each("conv2d", _IMAGES, (20, 8, 3, 3), (20,), space=nn, padding=1),
            **_each("conv3d", (1, 3, 5, 6, 7), (4, 3, 2, 3, 2), space=nn, dilation=2),
            **_each("conv_transpose2d", _IMAGES, (8, 3, 3, 2), space=nn, stride=2, groups=2),
            **_each("depthwise_conv2d", _IMAGES, (1, 8, 3, 3), space=nn, padding="same"),
        },
        "pooling": _each("max_pool2d avg_pool2d", _IMAGES, space=nn, kernel_size=3, stride=2),
        "layers": {
            **_each("relu gelu silu sigmoid elu hardswish softmax log_softmax", _M, space=nn),
            **_each("layer_norm rms_norm", _M, space=nn, normalized_shape=(70,)),
            **_each("group_norm", _IMAGES, space=nn, num_groups=2),
            "cross_entropy": (lambda x, y: nn.cross_entropy(x, _ints(y, 70)), [_M, (37,)]),
        },
        "attention": {
            **_each("scaled_dot_product_attention", *[_HEADS] * 3, space=nn, is_causal=True),
            "biased": (nn.scaled_dot_product_attention, [*[_HEADS] * 3, (19, 19)]),
            "masked": (
                lambda q, k, m: nn.scaled_dot_product_attention(q, k, k, m > -1),
                [_HEADS, _HEADS, (19, 19)],
            ),
        },
        "recurrent": {
            name: (getattr(nn, name), [(4, 2, 5), (3 * gates, 5), (3 * gates, 3)])
            for name, gates in (("rnn", 1), ("gru", 3), ("lstm", 4))
        },
        "images": {
            **_each("resize", _IMAGES, space=al.image, size=(20, 7)),
            **_each("grid_sample", _IMAGES, (2, 5, 6, 2), space=nn),
            **_each("non_max_suppression", (30, 4), (30,), space=al.image, iou_threshold=0.3),
        },
        "fourier": _each("rfft rfftn", (6, 30), space=al.fft)
        | {
            "fft, ifft": (lambda a, b: al.fft.ifft(al.fft.fft(al.complex(a, b)), axis=0), [_M, _M]),
        },
        "random": {name: _drawn(getattr(al.random, name)) for name in ("uniform", "normal")},
        "quantisation": {
            "round trip": (lambda x: al.dequantize(al.quantize(x, 1 / 32, 3), 1 / 32, 3), [_M]),
            **{f"{bits}-bit matrix": _quantized_product(bits) for bits in (4, 8)},
            "integer_matmul": (
                lambda x: apply("integer_matmul", _ints(x, 256, al.uint8), weights, 9, 0),
                [_M],
            ),
        },
        "sparse": {
            "coo_array": (
                lambda v, i, x: (
                    al.sparse.coo_array((v, (_ints(v, 9), _ints(i, 37))), shape=(9, 37)) @ x
                ),
                [(50,), (50,), _M],
            ),
        },
        "control flow": {
            "cond": (lambda x: al.cond(x[0, 0] > 0, al.exp, al.sin, x), [_M]),
            "while_loop": (
                lambda x: al.while_loop(lambda s: al.max(s) < 50, lambda s: s * 2, x),
                [_M],
            ),
            "for_loop": (lambda x: al.for_loop(0, 5, lambda i, y: y / 2 + x[i], x[0]), [_M]),
            "scan": (lambda s, x: al.scan(lambda s, x: (s / 2 + x, s), s, x), [(70,), _M]),
        },
        "gradients": {
            "matmul": _gradient(lambda a, b: a @ b / 8, _M, (70, 9)),
            "conv2d": _gradient(
                lambda x, w: nn.max_pool2d(nn.conv2d(x, w / 8), 2), _IMAGES, (4, 8, 3, 3)
            ),
            "layer_norm": _gradient(lambda x: nn.gelu(nn.layer_norm(x, (70,))), _M),
            "attention": _gradient(nn.scaled_dot_product_attention, _HEADS, _HEADS, _HEADS),
        },
        "known faults": _known_faults(),
        "errors": _errors(),
    }


def workloads() -> dict[str, Case]:
    """What is timed."""
    return {
        "matmul, 1024 x 1024": (al.matmul, [(1024, 1024)] * 2),
        "conv2d, 64 x 56 x 56": (nn.conv2d, [(8, 64, 56, 56), (64, 64, 3, 3)]),
        "attention, 512 tokens": (nn.scaled_dot_product_attention, [(1, 12, 512, 64)] * 3),
        "gelu, 4 million": (nn.gelu, [(2048, 2048)]),
        "add, 1 number": (al.add, [(1,), (1,)]),
    }
