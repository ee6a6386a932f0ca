"""Ordinary operations, each written once for alnico and PyTorch."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch

import alnico as al


class Operand(NamedTuple):
    """Normal numbers, or with a `bound`, integers below it."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    bound: int = 0


class Case(NamedTuple):
    """`function` takes a library and the operands, of which the first few may get `gradients`."""

    name: str
    function: Callable[..., Any]
    operands: tuple[Operand, ...]
    gradients: int = 0


ALNICO = SimpleNamespace(**vars(al.nn) | vars(al))
ALNICO.cumsum = lambda x, axis: al.cumulative_sum(x, axis=axis)
PYTORCH = SimpleNamespace(**vars(torch) | vars(torch.nn.functional))
vars(PYTORCH).update(
    max=torch.amax,
    sort=lambda x: torch.sort(x).values,
    argsort=lambda x: torch.argsort(x, stable=True),
    astype=torch.Tensor.to,
    ascontiguousarray=torch.Tensor.contiguous,
    permute_dims=torch.permute,
    take_along_axis=lambda x, i, axis: torch.gather(x, axis, i),
    softmax=lambda x, axis=-1: torch.softmax(x, axis),
    log_softmax=lambda x, axis=-1: torch.log_softmax(x, axis),
    tanh=torch.tanh,
    var=lambda x, axis: torch.var(x, axis, correction=0),
    flip=lambda x, axis: torch.flip(x, (axis,)),
    roll=lambda x, shift, axis: torch.roll(x, shift, axis),
)


def _half(*shape: int) -> Operand:
    return Operand(shape, "float16")


def _single(*shape: int) -> Operand:
    return Operand(shape)


def _indices(bound: int, *shape: int) -> Operand:
    return Operand(shape, "int64", bound)


def _case(name: str, function: Callable[..., Any], *operands: Operand) -> Case:
    shapes = ", ".join("x".join(map(str, x.shape)) for x in operands)
    return Case(f"{name} ({operands[0].dtype} {shapes})", function, operands)


def _with_gradients(count: int, *description: Any) -> Iterator[Case]:
    case = _case(*description)
    yield case
    yield case._replace(name=f"gradient of {case.name}", gradients=count)


def _elementwise() -> Iterator[Case]:
    for x in _single(4096, 4096), _half(4096, 8192):
        row = x._replace(shape=x.shape[1:])
        yield _case("add", lambda m, a, b: a + b, x, x)
        yield _case("add a row", lambda m, a, b: a + b, x, row)
        yield _case("tanh", lambda m, a: m.tanh(a), x)
        yield _case("where", lambda m, a, b: m.where(a > 0, a, b), x, x)
        yield from _with_gradients(1, "gelu", lambda m, a: m.gelu(a), x)
        yield _case("transpose", lambda m, a: m.ascontiguousarray(a.mT), x)
    x = _single(4096, 4096)
    yield _case("cast", lambda m, a: m.astype(a, m.float16), x)
    yield _case("concat", lambda m, a, b: m.concat([a, b], axis=1), x, x)
    yield _case("flip", lambda m, a: m.flip(a, axis=1), x)
    yield _case("roll", lambda m, a: m.roll(a, 3, axis=1), x)
    yield _case("tril", lambda m, a: m.tril(a), x)
    yield _case(
        "channels last",
        lambda m, a: m.ascontiguousarray(m.permute_dims(a, (0, 2, 3, 1))),
        _half(64, 128, 56, 56),
    )


def _reductions() -> Iterator[Case]:
    for x in _single(4096, 4096), _single(1 << 20, 16), _single(16, 1 << 20), _half(8192, 3000):
        for axis in 0, 1:
            yield _case(f"sum over {axis}", lambda m, a, axis=axis: m.sum(a, axis=axis), x)
    x = _single(4096, 4096)
    yield _case("sum of all", lambda m, a: m.sum(a), x)
    yield _case("max", lambda m, a: m.max(a, axis=1), x)
    yield _case("mean over the middle", lambda m, a: m.mean(a, axis=1), _single(64, 512, 768))
    yield _case("cumsum", lambda m, a: m.cumsum(a, axis=0), _single(1 << 24))
    yield _case("any", lambda m, a: m.any(a > 3, axis=1), x)
    for axis in 0, 1:
        yield _case(f"var over {axis}", lambda m, a, axis=axis: m.var(a, axis=axis), x)
        yield _case(f"argmax over {axis}", lambda m, a, axis=axis: m.argmax(a, axis=axis), x)
        yield _case(f"cumsum over {axis}", lambda m, a, axis=axis: m.cumsum(a, axis=axis), x)


def _layers() -> Iterator[Case]:
    for x in _half(16384, 1024), _single(2048, 8192):
        weight = x._replace(shape=x.shape[1:])
        yield from _with_gradients(1, "softmax", lambda m, a: m.softmax(a), x)
        yield from _with_gradients(
            3, "layer norm", lambda m, a, w, b: m.layer_norm(a, w.shape, w, b), x, weight, weight
        )
        yield from _with_gradients(
            2, "RMS norm", lambda m, a, w: m.rms_norm(a, w.shape, w, 1e-5), x, weight
        )
    yield _case("softmax", lambda m, a: m.softmax(a), _half(65536, 197))
    yield _case("softmax over 0", lambda m, a: m.softmax(a, axis=0), _single(4096, 4096))
    logits = _single(2048, 32000)
    yield _case("log-softmax", lambda m, a: m.log_softmax(a), logits)
    yield from _with_gradients(
        1, "cross-entropy", lambda m, a, i: m.cross_entropy(a, i), logits, _indices(32000, 2048)
    )
    operands = _single(32, 256, 32, 32), _single(256), _single(256)
    yield from _with_gradients(
        3, "group norm", lambda m, a, w, b: m.group_norm(a, 32, w, b), *operands
    )
    yield from _with_gradients(
        3,
        "batch norm",
        lambda m, a, w, b: m.batch_norm(a, None, None, w, b, training=True),
        *operands,
    )
    operands = _half(8192, 1024), _half(4096, 1024), _half(4096)
    yield from _with_gradients(3, "linear", lambda m, a, w, b: m.linear(a, w, b), *operands)
    yield _case("batched product", lambda m, a, b: a @ b, _half(256, 256, 64), _half(256, 64, 256))
    yield _case("matrix by vector", lambda m, a, b: a @ b, _single(8192, 8192), _single(8192))


def _attention() -> Iterator[Case]:
    def attend(m: Any, *operands: Any) -> Any:
        return m.scaled_dot_product_attention(*operands)

    def causal(m: Any, *operands: Any) -> Any:
        return m.scaled_dot_product_attention(*operands, is_causal=True)

    for x in _half(8, 12, 1024, 64), _half(2, 16, 4096, 128), _single(8, 12, 512, 64):
        yield from _with_gradients(3, "causal attention", causal, x, x, x)
    short, keys = _half(64, 12, 197, 64), _half(1, 32, 32768, 128)
    yield from _with_gradients(3, "attention", attend, short, short, short)
    for x in _half(8, 16, 729, 72), _half(4, 8, 2048, 256):
        yield from _with_gradients(3, "attention", attend, x, x, x)
    yield _case("attention", attend, _half(1, 32, 1, 128), keys, keys)


def _images() -> Iterator[Case]:
    x = _half(32, 128, 56, 56)
    for name, function, weight in [
        ("convolution", lambda m, a, w: m.conv2d(a, w, padding=1), _half(128, 128, 3, 3)),
        ("depthwise", lambda m, a, w: m.conv2d(a, w, padding=3, groups=128), _half(128, 1, 7, 7)),
        (
            "strided depthwise",
            lambda m, a, w: m.conv2d(a, w, stride=2, padding=1, groups=128),
            _half(128, 1, 3, 3),
        ),
        (
            "transposed convolution",
            lambda m, a, w: m.conv_transpose2d(a, w, stride=2, padding=1),
            _half(128, 64, 4, 4),
        ),
    ]:
        yield from _with_gradients(2, name, function, x, weight)
    for name, function in [
        ("max pooling", lambda m, a: m.max_pool2d(a, 3, 2, 1)),
        ("average pooling", lambda m, a: m.avg_pool2d(a, 2)),
        ("padded average pooling", lambda m, a: m.avg_pool2d(a, 3, 1, 1)),
        ("bilinear resize", lambda m, a: m.interpolate(a, (112, 112), mode="bilinear")),
        ("nearest resize", lambda m, a: m.interpolate(a, (112, 112))),
    ]:
        yield from _with_gradients(1, name, function, x)
    yield _case("pixel shuffle", lambda m, a: m.pixel_shuffle(a, 2), x)


def _indexing() -> Iterator[Case]:
    million = 1_000_000
    yield from _with_gradients(
        1,
        "embedding",
        lambda m, a, i: m.embedding(i, a),
        _single(50000, 768),
        _indices(50000, 16, 1024),
    )
    yield from _with_gradients(
        1,
        "embedding of few kinds",
        lambda m, a, i: m.embedding(i, a),
        _single(4, 768),
        _indices(4, 64, 512),
    )
    yield from _with_gradients(
        1,
        "gather",
        lambda m, a, i: m.take_along_axis(a, i, axis=1),
        _single(4096, 4096),
        _indices(4096, 4096, 128),
    )
    yield _case(
        "scatter-add",
        lambda m, a, i, v: m.scatter_add(a, 0, i, v),
        _single(100_000),
        _indices(100_000, million),
        _single(million),
    )
    yield _case(
        "index-add",
        lambda m, a, i, v: m.index_add(a, 0, i, v),
        _single(100_000, 64),
        _indices(100_000, 500_000),
        _single(500_000, 64),
    )
    for x in _single(8 * million), _single(4096, 1024), _single(million // 4, 32):
        yield _case("sort", lambda m, a: m.sort(a), x)
    yield _case("argsort", lambda m, a: m.argsort(a), _indices(1 << 40, million))
    yield _case("top 50", lambda m, a: m.topk(a, 50)[0], _single(64, 50000))


CASES = [*_elementwise(), *_reductions(), *_layers(), *_attention(), *_images(), *_indexing()]
