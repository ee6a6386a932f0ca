"""Ordinary calls over types, layouts and sizes, each written once for alnico, NumPy and PyTorch."""

import functools
import operator
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import torch

import alnico as al

LONG = 1 << 20
FLOATS = "float32", "float64", "float16", "bfloat16"
INTEGERS = "uint8", "int16", "int32", "int64"


class Operand(NamedTuple):
    """Numbers spread evenly from `low` up to `high`."""

    dtype: str
    shape: tuple[int, ...]
    low: float
    high: float


class Case(NamedTuple):
    """`function` takes a library and the operands. Random results cannot be compared."""

    name: str
    function: Callable[..., Any]
    operands: tuple[Operand, ...]
    has_numpy: bool
    is_random: bool


@functools.cache
def _jitted_gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    return al.jit(al.grad(lambda x: al.sum(al.maximum(function(ALNICO, x), 0))))


def _torch_gradient(function: Callable[..., Any], x: torch.Tensor) -> torch.Tensor:
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(PYTORCH, x).relu().sum(), x)[0]


def _torch_extreme(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis=None: function(x, () if axis is None else axis)


ALNICO = SimpleNamespace(**vars(al.nn) | vars(al))
vars(ALNICO).update(
    uniform=lambda count: al.random.uniform(size=count),
    normal=lambda count: al.random.normal(size=count),
    integers=lambda count: al.random.integers(1000, size=count),
    gradient=lambda function, x: _jitted_gradient(function)(x),
)

_generator = np.random.default_rng(0)
NUMPY = SimpleNamespace(**vars(np) | {"fft": np.fft})
vars(NUMPY).update(
    uniform=lambda count: _generator.random(count, np.float32),
    normal=lambda count: _generator.standard_normal(count, np.float32),
    integers=lambda count: _generator.integers(1000, size=count),
    # alnico's sorts are stable, which only positions can show.
    argsort=lambda x: np.argsort(x, stable=True),
)

PYTORCH = SimpleNamespace(**vars(torch.nn.functional) | vars(torch))
vars(PYTORCH).update(
    argsort=lambda x: torch.argsort(x, stable=True),
    ascontiguousarray=torch.Tensor.contiguous,
    astype=torch.Tensor.to,
    copy=torch.clone,
    count_nonzero=lambda x, axis=None: torch.count_nonzero(x, axis),
    embedding=torch.nn.functional.embedding,
    gradient=_torch_gradient,
    integers=lambda count: torch.randint(1000, (count,)),
    max=_torch_extreme(torch.amax),
    min=_torch_extreme(torch.amin),
    nonzero=lambda x: torch.nonzero(x, as_tuple=True),
    normal=torch.randn,
    permute_dims=torch.permute,
    repeat=torch.repeat_interleave,
    sort=lambda x, axis=-1: torch.sort(x, axis).values,
    take_along_axis=lambda x, i, axis: torch.gather(x, axis, i),
    uniform=torch.rand,
    unique_counts=lambda x: torch.unique(x, return_counts=True),
    var=lambda x, axis=None: torch.var(x, axis, correction=0),
)


def _of(dtype: str, *shape: int, low: float = -4, high: float = 4) -> Operand:
    return Operand(dtype, shape, low, high)


def _whole(dtype: str, *shape: int, low: int = 0, high: int = 100) -> Operand:
    return Operand(dtype, shape, low, high)


def _case(
    name: str,
    function: Callable[..., Any],
    *operands: Operand,
    numpy: bool = True,
    random: bool = False,
) -> Case:
    if operands:
        shapes = ", ".join("x".join(map(str, x.shape)) for x in operands)
        name = f"{name} ({operands[0].dtype} {shapes})"
    has_numpy = numpy and all(x.dtype != "bfloat16" for x in operands)
    return Case(name, function, operands, has_numpy, random)


def _named(name: str, *operands: Operand, numpy: bool = True, **keywords: Any) -> Case:
    """The function of that name in each library."""
    find = operator.attrgetter(name)
    label = " ".join([name, *(f"{key}={value}" for key, value in keywords.items())])
    return _case(label, lambda m, *x: find(m)(*x, **keywords), *operands, numpy=numpy)


_DOMAINS = {
    (-4, 4): "exp exp2 expm1 sin cos tan atan sinh cosh tanh asinh floor round abs sign isnan",
    (0.01, 50): "log log2 log10 log1p sqrt reciprocal",
    (-0.99, 0.99): "asin acos atanh",
    (1, 50): "acosh",
}


def _functions() -> Iterator[Case]:
    for dtype in "float32", "float64":
        for (low, high), names in _DOMAINS.items():
            for name in names.split():
                yield _named(name, _of(dtype, LONG // 4, low=low, high=high))
        x, positive = _of(dtype, LONG // 4), _of(dtype, LONG // 4, low=0.1)
        for name in "pow", "atan2", "hypot", "remainder", "logaddexp":
            yield _named(name, positive, x)
        for name in "erf", "sigmoid", "gelu", "silu", "softplus":
            yield _named(name, x, numpy=False)
    for dtype in "float16", "bfloat16":
        for name in "exp", "tanh", "sin", "abs", "sigmoid", "gelu", "relu":
            yield _named(name, _of(dtype, LONG), numpy=False)
    for name in "abs", "exp", "conj":
        yield _case(
            name, lambda m, a, name=name: getattr(m, name)(a) + 1, _of("complex64", LONG // 4)
        )


def _arithmetic() -> Iterator[Case]:
    for dtype in *FLOATS, *INTEGERS:
        x = (_of if dtype in FLOATS else _whole)(dtype, LONG)
        yield _case("a + b", lambda m, a, b: a + b, x, x)
        yield _case("a * 3", lambda m, a: a * 3, x)
        yield _case("a < b", lambda m, a, b: a < b, x, x)
        yield _case("clip", lambda m, a: m.clip(a, 1, 3), x)
        yield _named("where", _whole("bool", LONG, high=2), x, x)._replace(name=f"where ({dtype})")
    for dtype in INTEGERS:
        x = _whole(dtype, LONG)
        yield _case("a // 7", lambda m, a: a // 7, x)
        yield _case("a % 10", lambda m, a: a % 10, x)
        yield _case("a // b", lambda m, a, b: a // b, x, x._replace(low=1))
        yield _case("a >> 2", lambda m, a: a >> 2, x)
    for dtype in "complex64", "complex128":
        x = _of(dtype, LONG // 4)
        yield _case("a * b", lambda m, a, b: a * b, x, x)
        yield _case("a / b", lambda m, a, b: a / b, x, x)
    for length in 8, 4096:
        x = _of("float32", length)
        yield _case("a + b", lambda m, a, b: a + b, x, x)
        yield _case("a * 0.5", lambda m, a: a * 0.5, x)
        yield _named("exp", x)
        yield _named("sum", x)
        yield _named("mean", x)
    for shape in (1024, 1024), (LONG // 4, 3):
        x = _of("float32", *shape)
        yield _case("add a row", lambda m, a, b: a + b, x, x._replace(shape=shape[1:]))
        yield _case("add a column", lambda m, a, b: a + b, x, x._replace(shape=(shape[0], 1)))
    x = _of("float32", 1024, 1024)
    yield _case("a + a.T", lambda m, a: a + a.T, x)
    yield _case("every other column + 1", lambda m, a: a[:, ::2] + 1, x)
    flags = _whole("bool", LONG, high=2)
    yield _case("a & b", lambda m, a, b: a & b, flags, flags)
    for source, target in [
        ("float32", "float16"),
        ("float32", "bfloat16"),
        ("float32", "float64"),
        ("float32", "int32"),
        ("float32", "uint8"),
        ("float64", "int64"),
        ("uint8", "float32"),
        ("int64", "float32"),
        ("int64", "int32"),
        ("bool", "float32"),
    ]:
        yield _case(
            f"cast to {target}",
            lambda m, a, target=target: m.astype(a, getattr(m, target)),
            _whole(source, LONG),
            numpy=target != "bfloat16",
        )


def _reductions() -> Iterator[Case]:
    for dtype in *FLOATS, *INTEGERS:
        x = _whole(dtype, 1024, 1024, high=1 if dtype == "float16" else 100)
        for axis in 0, 1:
            yield _named("sum", x, axis=axis)
        yield _named("max", x)
        yield _named("argmax", x, axis=1)
    for dtype in FLOATS:
        yield _named("mean", _of(dtype, 1024, 1024, low=0), axis=1)
        yield _named("var", _of(dtype, 1024, 1024), axis=1)
    for name in "sum", "count_nonzero", "any", "all":
        yield _named(name, _whole("bool", LONG, high=2))
    for axis in 0, 1:
        yield _named("any", _whole("bool", 1024, 1024, high=1), axis=axis)
        yield _named("count_nonzero", _whole("int32", 1024, 1024, high=2), axis=axis)
    for shape in (LONG // 4, 3), (LONG // 16, 10), (4, LONG // 4), (256, 5, 512), (256, 512, 4):
        for name in "sum", "max", "argmax":
            for axis in range(2):
                yield _named(name, _of("float32", *shape, low=0), axis=axis)
    x = _of("float32", 1024, 1024, low=0)
    yield _named("argmin", x, axis=0)
    yield _named("prod", x._replace(low=0.99, high=1.01), axis=1)
    yield _named("nansum", x)
    for axis in 0, 1:
        yield _named("cumsum", x, axis=axis)
        yield _case(
            f"softmax axis={axis}", lambda m, a, axis=axis: m.softmax(a, axis), x, numpy=False
        )
    yield _case("log_softmax", lambda m, a: m.log_softmax(a, -1), x, numpy=False)
    yield _case("logsumexp", lambda m, a: m.logsumexp(a, -1), x, numpy=False)
    yield _case(
        "softmax", lambda m, a: m.softmax(a, -1), _of("float32", LONG // 16, 10), numpy=False
    )
    yield _case("softmax", lambda m, a: m.softmax(a, -1), _of("bfloat16", 1024, 1024), numpy=False)
    yield _named("cumsum", _whole("int32", LONG), axis=0)


def _products() -> Iterator[Case]:
    def product(dtype: str, a: tuple[int, ...], b: tuple[int, ...]) -> Case:
        operands = (_whole(dtype, *x, high=4 if "int" in dtype else 1) for x in (a, b))
        return _case("a @ b", lambda m, a, b: a @ b, *operands, numpy=dtype != "float16")

    for dtype in FLOATS:
        yield product(dtype, (2048, 2048), (2048,))
        yield product(dtype, (2048,), (2048, 2048))
        yield product(dtype, (LONG // 16,), (LONG // 16,))
    for dtype in "float32", "float64", "complex64", "complex128":
        yield product(dtype, (384, 384), (384, 384))
        yield product(dtype, (8, 8), (8, 8))
        for side in 3, 8, 24:
            yield product(dtype, *[(LONG // 8 // side**2, side, side)] * 2)
    yield product("complex64", (1024, 1024), (1024,))
    yield product("float32", (100_000, 3), (3, 3))
    yield product("float32", (20_000, 4, 4), (20_000, 4, 1))
    yield product("float32", (8, 1024), (1024, 1024))
    yield product("int32", (128, 128), (128, 128))
    for dtype in "float32", "float64":
        yield _case("a.T @ a", lambda m, a: a.T @ a, _of(dtype, 20_000, 16, low=0))
    yield _named("outer", *[_of("float32", 1024)] * 2)


def _assign(x: Any, key: Any, value: Any) -> Any:
    x[key] = value
    return x


def _movement() -> Iterator[Case]:
    for dtype in "uint8", "float16", "float32", "float64":
        for name, shape, axes in [
            ("HWC to CHW", (480, 640, 3), (2, 0, 1)),
            ("CHW to HWC", (3, 480, 640), (1, 2, 0)),
            ("transpose", (1000, 1000), (1, 0)),
        ]:
            yield _case(
                name,
                lambda m, a, axes=axes: m.ascontiguousarray(m.permute_dims(a, axes)),
                _whole(dtype, *shape),
            )
    x, image = _of("float32", 1024, 1024), _whole("uint8", 480, 640, 3)
    yield _named("copy", x)
    yield _named("tril", x)
    yield _case("roll", lambda m, a: m.roll(a, 3, 1), x)
    yield _case("mirror", lambda m, a: m.copy(m.flip(a, (1,))), image)
    yield _case("RGB to BGR", lambda m, a: m.copy(m.flip(a, (2,))), image)
    yield _case("tile", lambda m, a: m.tile(a, (8, 8)), _of("float32", 128, 128))
    yield _case("repeat", lambda m, a: m.repeat(a, 4), _of("float32", LONG // 4))
    yield _case("concat", lambda m, a: m.concat([a, a], axis=1), x)
    yield _case("stack of 1,000", lambda m, a: m.stack([a] * 1000), _of("float32", 64))
    yield _case(
        "stack of columns", lambda m, a: m.stack([a] * 3, axis=1), _of("float32", LONG // 4)
    )
    yield _case(
        "rows by index",
        lambda m, a, i: a[i],
        _of("float32", 30_000, 64),
        _whole("int64", 8192, high=30_000),
    )
    yield _case(
        "elements by index",
        lambda m, a, i: a[i],
        _of("float32", LONG),
        _whole("int64", LONG // 4, high=LONG),
    )
    yield _named("take_along_axis", x, _whole("int64", 1024, 256, high=1024), axis=1)
    yield _case("by mask", lambda m, a, mask: a[mask], x, _whole("bool", 1024, 1024, high=2))
    yield _case(
        "assign by mask",
        lambda m, a, mask: _assign(a, mask, 0),
        x,
        _whole("bool", 1024, 1024, high=2),
    )
    yield _named("nonzero", _whole("bool", LONG, high=2))
    small = _of("float32", 16, 16)
    yield _case("a[3]", lambda m, a: a[3], small)
    yield _case("a[2:9, 1:5]", lambda m, a: a[2:9, 1:5], small)
    yield _case("a[3, 4] = 1", lambda m, a: _assign(a, (3, 4), 1.0), small)
    yield _case("a[3] = b", lambda m, a, b: _assign(a, 3, b), small, _of("float32", 16))
    yield _case("reshape", lambda m, a: m.reshape(a, (4, 64)), small)


def _creation() -> Iterator[Case]:
    for count in 16, LONG:
        yield _case(f"ones ({count})", lambda m, n=count: m.ones(n, dtype=m.float32))
        yield _case(f"arange ({count})", lambda m, n=count: m.arange(n))
        yield _case(f"linspace ({count})", lambda m, n=count: m.linspace(0, 1, n, dtype=m.float32))
        for name in "uniform", "normal", "integers":
            draw = operator.methodcaller(name, count)
            yield _case(f"random {name} ({count})", draw, random=True)
    yield _case("zeros (16)", lambda m: m.zeros(16, dtype=m.float32))
    for side in 4, 1024:
        yield _case(f"eye ({side})", lambda m, n=side: m.eye(n, dtype=m.float32))


def _order() -> Iterator[Case]:
    for x in (
        _of("float32", LONG // 4),
        _of("float64", LONG // 4),
        _whole("int32", LONG // 4, high=1 << 30),
    ):
        yield _named("sort", x)
        yield _named("argsort", x)
    yield _named("sort", _whole("int64", LONG // 4, high=1 << 40))
    yield _named("sort", _whole("uint8", LONG // 4))
    for shape in (256, 1000), (16384, 16):
        yield _named("sort", _of("float32", *shape))
        yield _named("argsort", _of("float32", *shape))
    yield _named("sort", _of("float32", 512, 512), axis=0)
    yield _case("topk", lambda m, a: m.topk(a, 10)[0], _of("float32", 32, 30_000), numpy=False)
    for high in 100, 100_000:
        x = _whole("int64", LONG // 4, high=high)
        yield _named("unique_counts", x)._replace(name=f"unique_counts (int64 below {high})")
    yield _named("bincount", _whole("int64", LONG // 4))
    yield _case(
        "searchsorted",
        lambda m, a: m.searchsorted(m.arange(1000), a),
        _whole("int64", LONG // 8, high=1000),
    )
    yield _named("isin", _whole("int64", LONG // 8, high=1000), _whole("int64", 100, high=1000))


def _fourier() -> Iterator[Case]:
    for length in 64, 97, 400, 1009, 1024, 65536, 100_000:
        shape = max(LONG // 8 // length, 1), length
        yield _named("fft.fft", _of("complex64", *shape))
        yield _named("fft.rfft", _of("float32", *shape))
    for length in 400, 1024, 65536:
        yield _named("fft.fft", _of("complex128", LONG // 8 // length, length))
    yield _named("fft.irfft", _of("complex64", 256, 257))
    yield _named("fft.fftn", _of("complex64", 512, 512))


def _layers() -> Iterator[Case]:
    x = _of("float32", 8, 32, 56, 56)
    for name, function in [
        ("avg_pool2d 2", lambda m, a: m.avg_pool2d(a, 2)),
        ("avg_pool2d 3, 1", lambda m, a: m.avg_pool2d(a, 3, 1, 1)),
        ("max_pool2d", lambda m, a: m.max_pool2d(a, 3, 2, 1)),
        ("nearest resize", lambda m, a: m.interpolate(a, (112, 112))),
        ("bilinear resize", lambda m, a: m.interpolate(a, (112, 112), mode="bilinear")),
        ("layer_norm", lambda m, a: m.layer_norm(a, (56,))),
        ("group_norm", lambda m, a: m.group_norm(a, 8)),
    ]:
        yield _case(name, function, x, numpy=False)
        yield _case(
            f"gradient of {name}", lambda m, a, f=function: m.gradient(f, a), x, numpy=False
        )


FAMILIES = {
    "functions": _functions,
    "arithmetic": _arithmetic,
    "reductions": _reductions,
    "products": _products,
    "movement": _movement,
    "creation": _creation,
    "order": _order,
    "fourier": _fourier,
    "layers": _layers,
}
