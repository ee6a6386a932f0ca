"""Computations that between them use every kind of CUDA kernel, at sizes that cross its blocks."""

import functools

import numpy as np

import alnico as al
from alnico import nn
from harness import sample

HALVES = ["float16", "bfloat16"]
FLOATS = [*HALVES, "float32"]
UNARY = """
    abs negative floor ceil round trunc isnan sqrt exp expm1 log log1p log2 log10 sin cos tan asin
    acos atan sinh cosh tanh asinh atanh erf
"""
ELEMENTARY = """
    sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh
""".split()  # noqa: SIM905
BINARY = """
    add subtract multiply floor_divide remainder pow maximum minimum equal not_equal less less_equal
"""


def together(names, *operands):
    # Stacking fuses nothing, so each is added in, to keep the kernels few.
    results = [getattr(al, name)(*operands) for name in names.split()]
    return sum(al.astype(y, al.float32) * (i + 1) for i, y in enumerate(results))


def floats(a, b):
    others = together("divide atan2 hypot copysign nextafter " + BINARY, a, b)
    return together(UNARY, a) + al.acosh(a + 1), others


def integers(a, b):
    shifts = "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift "
    return together(shifts + BINARY, a, b) + together("abs negative bitwise_invert", a)


def elementary(z):
    total = sum(getattr(al, name)(z) * (i + 1) for i, name in enumerate(ELEMENTARY)) + z ** z[0]
    return al.real(total), al.imag(total)


def adjoints(x, w):
    def loss(x, w):
        y = nn.conv2d(x, w, stride=2, padding=1) ** 2
        z = nn.conv2d(x, w[:, :4, :2], padding="same", dilation=(1, 2), groups=2) ** 2
        return al.sum(y, dtype=al.float32) + al.sum(z, dtype=al.float32) / 4

    return *al.grad(loss, (0, 1))(x, w), nn.conv_transpose1d(x[:, :, 0], w[:8, :, 0], stride=3)


def block(x, w, b):
    y = nn.relu(nn.conv2d(x, w, b, padding=1))
    return nn.max_pool2d(
        nn.relu(nn.conv2d(y, al.tile(w[:, :2], (1, 8, 1, 1)), b, padding=1) + y), 3, 2, 1
    )


def attend(q, k, v, mask=None, **options):
    return nn.scaled_dot_product_attention(al.swapaxes(q, 1, 2), k, v, mask, **options)


def cases():
    """Each is a name, a function, and its arguments."""

    def unit(shape, dtype="float32", seed=0):
        return sample(shape, dtype, -1, 1, seed)

    for t in [*FLOATS, "float64"]:
        yield f"floats {t}", floats, sample((5, 8), t, 0.3, 0.9), sample((8,), t, 0.3, 0.9)
        yield (
            f"linear {t}",
            lambda x, w, b, r: nn.gelu(nn.linear(x, w, b) + r),
            unit((3, 9, 40), t),
            unit((24, 40), t),
            unit((24,), t),
            unit((3, 9, 24), t),
        )
    for t in "int8", "uint16", "int64":
        yield f"integers {t}", integers, sample((4, 5), t), sample((4, 1), t, 0, 3)
    for t in FLOATS:
        yield (
            f"block {t}",
            block,
            unit((2, 3, 9, 10), t),
            unit((16, 3, 3, 3), t) / 4,
            unit((16,), t),
        )
        yield (
            f"rows {t}",
            lambda x, w: nn.softmax(nn.layer_norm(x, w.shape, w, w)),
            unit((9, 328), t),
            unit((328,), t),
        )
    for t in FLOATS:
        yield f"adjoints {t}", adjoints, unit((2, 8, 9, 10), t), unit((16, 8, 3, 3), t) / 4
    for t in HALVES:
        q, k, v = unit((2, 70, 3, 32), t), unit((2, 3, 150, 32), t) * 4, unit((2, 1, 150, 48), t)
        yield f"attention {t}", lambda *a: attend(*a, is_causal=True), q, k, v
    q, k, v = (x.astype("float16") for x in (q, k, v))
    keeps = sample((2, 1, 70, 150), "bool") & (np.arange(70) != 3)[:, None]
    yield "attention kept", attend, q, k, v, keeps
    yield "attention added", attend, q, k, v, unit((3, 1, 150), "float16")
    yield (
        "attention long",
        lambda *a: (attend(*a), attend(*a, is_causal=True)),
        *(unit(shape, "float16") * 2 for shape in [(8, 530, 8, 64), (8, 8, 300, 64), (300, 16)]),
    )
    yield "attention float32", attend, unit((1, 5, 2, 6)), unit((2, 7, 6)), unit((7, 3))
    yield (
        "convolutions",
        lambda x, w: (
            nn.conv1d(x[:, :, 0], w[:, :, 0], padding="same", groups=2),
            nn.conv2d(x, w, stride=2, dilation=2, groups=2),
        ),
        unit((2, 6, 9, 8)),
        unit((4, 3, 2, 2)),
    )
    yield (
        "products",
        lambda a, b: (a @ b, a.mT @ a[0], a[0, 0] @ b, b.mT @ a[0, 0], a[:, :, :0] @ b[:, :0]),
        unit((3, 5, 7)),
        unit((1, 7, 9)),
    )
    x = unit((70, 33, 50))
    yield (
        "reductions",
        lambda x: (
            al.sum(x * x),
            al.max(x, axis=0),
            al.mean(x, axis=(0, 2)),
            al.min(x, axis=-1),
            al.prod(x[:3], axis=0),
            al.argmax(x, axis=1),
            al.any(x > 0.99, axis=2),
        ),
        x,
    )
    yield "scans", lambda x: (al.cumulative_sum(x, axis=1), *al.cummax(x, 0)), x
    yield (
        "long scans",
        lambda x, n: (al.cumulative_sum(x, axis=0), al.cummax(x.mT, 1)[0], al.cumulative_sum(n)),
        unit((5000, 3)),
        sample((2048 * 2048 + 9,), "int64"),
    )
    yield (
        "shapes from data",
        lambda x, n: (
            *al.nonzero(x > 0.9),
            x[x < -2],
            al.repeat(x[:, 0], n, axis=0),
            al.unique_values(n),
        ),
        x,
        sample((70,), "int64", 0, 3),
    )
    yield (
        "inverses",
        lambda a, b: (al.inv(a), al.inv(b), al.imag(al.inv(a + 1j * a.mT))),
        unit((3, 7, 7)),
        unit((2, 300, 300)),
    )
    corners = sample((2, 400, 2), "float32", 0, 9)
    yield (
        "suppression",
        lambda boxes, scores: al._core.apply(
            "non_max_suppression",
            boxes,
            scores,
            al.astype(scores * 99, al.int64) % 3,
            iou_threshold=0.3,
            score_threshold=-0.5,
        ),
        np.concatenate([corners, corners + sample((2, 400, 2), "float32", 1, 4)], -1),
        np.round(unit((2, 400)), 2),
    )
    yield (
        "offsets",
        lambda x: al._core.apply("expand_offsets", x, count=700),
        np.int64([0, 0, 3, 3, 600, 700, 700]),
    )
    index = sample((4, 90, 50), "int64", -33, 32)
    yield (
        "indexing",
        lambda x, i: (
            x[:, i[0, :, :3]],
            al.take_along_axis(x[:4], i, axis=1),
            al.scatter_add(x, 1, i, al.astype(i, x.dtype)),
            al.scatter(x, 1, i, al.astype(i, x.dtype)),
        ),
        x,
        index,
    )
    yield (
        "movement",
        lambda x: (
            al.concat([x, x[::-1]], axis=1),
            al.slice_scatter(x, 0, 1, 2, 9, 3),
            x.mT + al.arange(x.shape[1]),
        ),
        x,
    )
    yield (
        "random",
        lambda s: (*al.random.bits((1001,), state=s), al.random.normal(size=9, state=s)[0]),
        al.random.state(2**40 + 7, 2**64 - 9).numpy(),
    )
    keys = np.where(x > 0.9, np.nan, np.round(x * 9))[:, :, 0].reshape(7, -1)
    yield (
        "sorting",
        lambda x: (
            al.argsort(x, descending=True),
            al.sort(x, axis=0) > 0,
            al.topk(x, 70)[1],
            al.searchsorted(al.sort(x[0]), x, side="right"),
        ),
        keys,
    )
    z = sample((6, 10), "complex64")
    yield (
        "complex",
        lambda z: (
            al.abs(z * z[0] / (z - 1) + al.conj(-z)),
            al.imag(al.sum(z @ z.mT, axis=0)),
            al.real(al.cumulative_sum(z, axis=1)),
            z == al.round(z),
        ),
        z,
    )
    yield (
        "integer products",
        lambda a: (a @ a.mT, a[0, 0] @ a.mT, a @ a[0, 0]),
        sample((2, 3, 300), "int8"),
    )
    yield (
        "fourier",
        lambda z: (al.abs(al.fft.fft(z, axis=0)), al.fft.irfft(al.astype(z, al.complex128))),
        z,
    )
    yield "complex functions", elementary, z / 3
    yield (
        "gradients",
        al.grad(lambda *a: al.sum(block(*a)[:, 1::2] ** 2), (0, 1, 2)),
        unit((2, 3, 9, 10)),
        unit((16, 3, 3, 3)) / 4,
        unit((16,)),
    )


def decoder_layer(x, w, keys, start):
    """From a product of few rows to attention over a cache, for 8 heads in 2 groups."""
    heads = al.permute_dims(al.reshape(nn.linear(nn.rms_norm(x, 1024), w), (-1, 8, 64)), (1, 0, 2))
    query = nn.rotary_embedding(heads, al.cos(x[:, :32]), al.sin(x[:, :32]))
    return nn.cached_attention(query, keys, keys, start, window=500)


def quantized_layers(x, w, rows):
    plain, odd = (al.QuantizedMatrix.from_float(sample((70, 1024)), bits) for bits in (4, 7))
    blocks = al.full((70, 4), 0.5)
    two_level = al.QuantizedMatrix(odd.codes, odd.scales, 7, 0, odd.scales, blocks, blocks)
    results = [nn.linear(nn.rms_norm(x, 1024, w[1]), plain)]
    for matrix in plain, two_level:
        results += [nn.linear(x, matrix, w[:70, 0]), nn.embedding(rows, matrix)]
    return tuple(results)


def normalized_products(x, w):
    """A product does the norm before it, which still runs if something else needs it."""
    alone, shared = (nn.rms_norm(x + shift, 1024, w[shift] * 16) for shift in (0, 1))
    return nn.linear(alone, w, w[:, 0]) + x[:, :512], nn.linear(shared, w), shared


def language_cases():
    for dtype, tokens in ("bfloat16", 1), ("float16", 40), ("float32", 2):
        x, w = sample((tokens, 1024), dtype), (sample((512, 1024)) / 64).astype(dtype)
        yield (
            f"decoder {dtype}",
            decoder_layer,
            x,
            w,
            sample((2, 700, 64), dtype, -1, 1),
            np.int64(610),
        )
        yield f"quantized {dtype}", quantized_layers, x, w, np.array([3, 69])
        if tokens == 1:
            yield f"normalized products {dtype}", normalized_products, x, w


def reduced_rows_and_columns(x, w):
    """Totals of rows that later work uses, beside totals of columns."""
    x = al.astype(x, al.float32)
    centered = x - al.mean(x, axis=-1, keepdims=True)
    unit = centered / al.max(al.abs(centered), axis=-1, keepdims=True)
    return unit * w, al.sum(unit * unit, axis=0), al.min(unit, axis=-1), al.sum(al.abs(x * w))


def gradients_of(function, count):
    """Those of a weighted sum of the result, for the first `count` arguments."""

    def loss(*arguments):
        y = al.astype(function(*arguments), al.float32)
        return al.sum(y * al.cos(al.reshape(al.arange(y.size, dtype=al.float32), y.shape)))

    gradient = al.grad(loss, tuple(range(count)))
    return lambda *arguments: gradient(*arguments)


def depthwise_layers(x, w, b):
    options = {"groups": x.shape[1]}
    return (
        nn.relu(nn.conv2d(x, w, b, padding=(3, 2), **options) + x),
        nn.conv2d(x, w[..., :3, :2], stride=2, dilation=(1, 2), padding=(0, 1), **options),
        nn.conv1d(x[:, :3, 0], w[:3, :, 0], padding="same", groups=3),
        nn.conv_transpose2d(x, w, padding=(1, 2), dilation=(2, 1), **options),
        *gradients_of(lambda w: nn.conv2d(x, w, padding=(3, 2), **options), 1)(w),
        *gradients_of(lambda w: nn.conv2d(x, w, stride=2, dilation=(1, 2), **options), 1)(w),
        *gradients_of(lambda w: nn.conv1d(x[:, :3, 0], w, padding=4, groups=3), 1)(w[:3, :, 0]),
    )


def convolutions_as_products(image, patches, pointwise, bias):
    tokens = nn.conv2d(image, patches, bias, stride=patches.shape[2:])
    return (
        nn.conv2d(tokens, pointwise, bias) + tokens,
        nn.conv2d(al.mean(tokens[:1], axis=(2, 3), keepdims=True), pointwise, bias),
        nn.conv1d(image[:, :, 0], patches[:, :, 0], stride=patches.shape[3]),
        nn.conv2d(image, patches, padding="same"),
    )


def sibling_products(x):
    weights, biases = sample((3, 64, 32), "float16", -1, 1), sample((3, 32), "float16", -1, 1)
    q, k, v = (x @ al.asarray(w) + al.asarray(b) for w, b in zip(weights, biases, strict=True))
    return nn.scaled_dot_product_attention(q / 8, k / 8, v), k


def norms_among_neighbours(x, w):
    summed = x + al.flip(x, axis=0)
    windows = al.reshape(nn.layer_norm(summed, w.shape, w, w), (-1, 2, 5, 7, w.size))
    return summed, al.reshape(al.swapaxes(windows, 1, 2), x.shape), nn.softmax(summed * w)


def long_scatters(x, rows, values):
    each = al.broadcast_to(rows[:, None], values.shape) // (al.arange(x.shape[1]) + 1)
    return (
        al.index_add(x, 0, rows, values),
        al.scatter(x, 0, each, values),
        al.scatter_reduce(x[:, 0], 0, rows % 3, values[:, 0], "amax"),
        al.index_add(x, 0, al.maximum(rows, 250), values),
        al.index_add(x.mT, 1, rows % 2, values.mT),
    )


def training_cases():
    def unit(shape, dtype="float32", seed=0):
        return sample(shape, dtype, -1, 1, seed)

    # Rows in registers, in a stream, and in several blocks; in packs and as single elements.
    for shape, dtype in [
        ((700, 328), "bfloat16"),
        ((9001, 7), "float32"),
        ((130, 40_000), "float32"),
        ((3, 70_001), "float32"),
    ]:
        yield (
            f"rows and columns {shape} {dtype}",
            reduced_rows_and_columns,
            unit(shape, dtype),
            unit(shape[1:]),
        )
    yield (
        "norm gradients",
        gradients_of(lambda x, w, b: nn.gelu(nn.layer_norm(x, 768, w, b)), 3),
        unit((4, 100, 768)),
        unit((768,)),
        unit((768,), seed=1),
    )
    classes = np.where(np.arange(70) % 9, sample((70,), "int64", 0, 1999), -100)
    yield (
        "loss",
        lambda x, y: al.value_and_grad(nn.cross_entropy)(x, y),
        sample((70, 2000), "float16"),
        classes,
    )
    yield (
        "batch norm gradients",
        gradients_of(
            lambda x, w: nn.batch_norm(nn.max_pool2d(x, 3, 2, 1), None, None, w, training=True), 2
        ),
        np.round(sample((6, 16, 37, 30)) * 4),
        unit((16,)),
    )
    yield (
        "lookups",
        lambda x, i: (al.exp(x[i]) + x[i[::-1]], x[:, i % 5]),
        unit((900, 100)),
        sample((800,), "int64", -900, 899),
    )
    yield (
        "other orders",
        lambda x, w: (
            al.exp(x.mT),
            al.ascontiguousarray(al.astype(x.mT, al.float64)),
            nn.batch_norm(x, None, None, w, training=True),
        ),
        unit((3, 50, 2000)),
        unit((50,)),
    )
    yield (
        "images float16",
        lambda x: (
            nn.interpolate(x, (90, 70)),
            nn.interpolate(x[1:], (90, 70), mode="bilinear"),
            nn.avg_pool2d(x, 2),
            nn.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            nn.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
            al.pad(x, ((0, 1), (0, 0), (2, 1), (1, 3)), constant_values=2),
            nn.pixel_shuffle(x, 2),
            nn.interpolate(x, (80, 150)),
            *gradients_of(lambda x: nn.interpolate(x, (80, 100)), 1)(x),
            al.ascontiguousarray(al.permute_dims(x, (0, 2, 3, 1))),
        ),
        unit((5, 32, 40, 50), "float16"),
    )
    yield (
        "convolutions as products",
        convolutions_as_products,
        *(unit(x, "float16") for x in [(9, 3, 101, 110), (24, 3, 2, 4), (24, 24, 1, 1), (24,)]),
    )
    yield (
        "one total twice",
        lambda x: (al.sum(x, axis=0), al.sum(x, axis=0, keepdims=True)),
        unit((40, 6)),
    )
    yield "two kernels", lambda x: (al.exp(x), al.sin(x[1:])), unit((9,))
    yield "sibling products", sibling_products, unit((3, 50, 64), "float16")
    for dtype, width in ("float16", 96), ("float32", 1001), ("bfloat16", 20_000):
        operands = unit((140, width), dtype), unit((width,), dtype)
        yield f"norms among neighbours {dtype}", norms_among_neighbours, *operands
    for dtype, length in ("float16", 9001), ("float32", 100_000), ("int64", 5000), ("uint8", 3000):
        keys = sample((3, length), dtype, 0, 200)
        if dtype.startswith("float"):
            keys[0, 7::2000], keys[1, 30:], keys[2, -1] = np.nan, np.nan, np.inf
        yield (
            f"the first few {dtype}",
            lambda x: (al.topk(x, 40)[1], al.topk(x, 40, largest=False)[1], al.topk(x, 1)[1]),
            keys,
        )
    yield (
        "many alike",
        lambda x: tuple(al.exp(x[4 * n : 4 * n * n + 8]) for n in range(12)),
        unit((600,)),
    )
    yield (
        "long scatters",
        long_scatters,
        unit((300, 5)),
        sample((5000,), "int64", -300, 299),
        unit((5000, 5)),
    )
    for dtype, length in ("float16", 700), ("float32", 9000), ("int8", 100), ("int64", 2049):
        keys = sample((3, length), dtype, -100, 100)
        if dtype.startswith("float"):
            keys[:, ::50], keys[:, 1::50], keys[:, 2::50] = np.nan, -0.0, 0.0
        yield (
            f"long sorts {dtype}",
            lambda x: (al.argsort(x, descending=True), al.sort(x)[:, :90], al.topk(x, 70)[1]),
            keys,
        )
    for dtype in "float16", "float32":
        yield (
            f"depthwise {dtype}",
            depthwise_layers,
            unit((2, 12, 11, 19), dtype),
            unit((12, 1, 7, 5), dtype),
            unit((12,), dtype),
        )

    keeps = sample((2, 1, 70, 150), "bool") & (np.arange(70) != 3)[:, None]
    for dtype, depth, width, mask, options in [
        ("float16", 64, 64, (), {"is_causal": True}),
        ("bfloat16", 128, 128, (unit((3, 1, 150), "bfloat16"),), {}),
        ("float32", 32, 48, (keeps,), {}),
        ("float16", 16, 96, (keeps,), {}),
        ("bfloat16", 80, 32, (), {"is_causal": True}),
        ("float16", 40, 72, (), {}),
        ("float32", 8, 24, (), {}),
        ("float16", 256, 256, (), {"is_causal": True}),
        ("bfloat16", 192, 128, (), {}),
    ]:
        shapes = (2, 70, 3, depth), (2, 3, 150, depth), (2, 1, 150, width)
        gradient = gradients_of(functools.partial(attend, **options), 3)
        yield (
            f"attention gradients {dtype} {depth}",
            gradient,
            *(unit(shape, dtype) + unit(shape, dtype, 1) for shape in shapes),
            *mask,
        )
    yield (
        "attention wide float32",
        attend,
        unit((1, 70, 2, 128)) * 2,
        unit((2, 300, 128)) * 2,
        unit((300, 128)),
    )
    yield (
        "attention of one query",
        attend,
        unit((2, 1, 3, 64)) * 4,
        unit((3, 3000, 64)),
        unit((2, 3, 3000, 32)),
    )


CASES = {
    name: (function, arguments)
    for name, function, *arguments in (*cases(), *language_cases(), *training_cases())
}
