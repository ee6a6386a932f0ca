"""A self-test of a device, whose report belongs in a bug report."""

import platform
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import alnico as al
from alnico import nn
from alnico._core import VERSION, apply, require_device

# A function, and the shape of each normally distributed float32 input.
Case = tuple[Callable[..., Any], list[tuple[int, ...]]]

_TOLERANCES = {al.float16: 4e-3, al.bfloat16: 3e-2}  # Of the largest value.
_M, _IMAGES, _HEADS = (37, 70), (2, 8, 13, 11), (2, 3, 19, 16)


def _ints(x: al.Tensor, count: int, dtype: al.DType = al.int64) -> al.Tensor:
    """From 0 up to `count`. Scaling by a power of two is exact, so every device agrees on them."""
    return al.astype(al.astype(abs(x) * 1024, al.int64) % count, dtype)


def _each(names: str, *shapes: tuple[int, ...], space: Any = al, **options: Any) -> dict[str, Case]:
    def case(function: Callable[..., Any]) -> Case:
        return lambda *inputs: function(*inputs, **options), list(shapes)

    return {name: case(getattr(space, name)) for name in names.split()}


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


def _families() -> dict[str, dict[str, Case]]:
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
    }


def check(device: str) -> bool:
    """Print how each family of operations fares, and return whether all passed.

    Each case runs on the device, eagerly and compiled, against the CPU's unoptimised reference.
    """
    require_device(device)
    print(f"alnico {VERSION}, Python {platform.python_version()}, NumPy {np.__version__}")
    print(f"{platform.platform()}, {al.cpu_instruction_set()}, {al.get_num_threads()} threads")
    print(f"Checking {device} against the CPU at level 0. Devices: {', '.join(al.devices())}")
    total = failed = 0
    for family, cases in _families().items():
        faults = {name: fault for name, case in cases.items() if (fault := _fault(case, device))}
        total, failed = total + len(cases), failed + len(faults)
        print(
            f"{family:14}{len(cases) - len(faults):3} of {len(cases):<3}",
            "FAILED" if faults else "ok",
            flush=True,
        )
        for name, fault in faults.items():
            print(f"    {name}, {fault}")
    print(f"{failed} of {total} checks failed" if failed else f"All {total} checks passed")
    return not failed


def _fault(case: Case, device: str) -> str | None:
    function, shapes = case
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(shape, np.float32) for shape in shapes]
    mode = "reference"
    try:
        with al.Graph() as graph:
            ports = [graph.placeholder(shape) for shape in shapes]
            outputs = list(_leaves(function(*ports)))
        expected = graph.compile(ports, outputs, optimization_level=0)(*inputs)
        for mode in "compiled", "eager":
            run = graph.compile(ports, outputs, device=device) if mode == "compiled" else function
            results = _leaves(run(*(al.asarray(x, device=device) for x in inputs)))
            for actual, wanted in zip(results, expected, strict=True):
                _compare(actual, wanted)
    except Exception as error:  # Whatever goes wrong is a finding.
        return f"{mode}: {type(error).__name__}: {' '.join(str(error).split())[:200]}"
    return None


def _leaves(results: Any) -> Iterator[al.Tensor]:
    if isinstance(results, al.Tensor):
        yield results
    else:
        for part in results:
            yield from _leaves(part)


def _compare(actual: al.Tensor, expected: al.Tensor) -> None:
    specs = [al.Spec(x.shape, x.dtype) for x in (actual, expected)]
    if specs[0] != specs[1]:
        raise AssertionError(f"got {specs[0]}, expected {specs[1]}")
    ours, theirs = actual.numpy(), expected.numpy()
    wrong = ours != theirs
    if theirs.dtype.kind in "fc":
        largest = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        tolerance = _TOLERANCES.get(expected.dtype, 1e-4) * largest
        wrong = ~np.isclose(ours, theirs, rtol=0, atol=tolerance, equal_nan=True)
    if wrong.any():
        raise AssertionError(
            f"{wrong.sum()} of {wrong.size} differ, such as {ours[wrong][0]} for {theirs[wrong][0]}"
        )
