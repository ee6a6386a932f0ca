"""Compiling a function at both optimisation levels, and comparing it with NumPy in float64.

A function under test takes a namespace and then its inputs, so that one text serves both sides.
"""

import math
from types import SimpleNamespace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import alnico as al
from alnico._core import apply


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def _windows(x, fill, kernel, strides, dilations, pads):
    """An array of shape (batch, channels, positions..., kernel...)."""
    count = len(kernel)
    sides = [(0, 0), (0, 0), *zip(pads[:count], pads[count:], strict=True)]
    x = np.pad(x, sides, constant_values=fill)
    spans = [(size - 1) * step + 1 for size, step in zip(kernel, dilations, strict=True)]
    steps = [slice(None, None, step) for step in (1, 1, *strides, *dilations)]
    return sliding_window_view(x, spans, range(2, x.ndim))[tuple(steps)]


def _conv(x, weight, *, strides=(1, 1), dilations=(1, 1), pads=(0, 0, 0, 0), groups=1):
    patches = _windows(x, 0, weight.shape[2:], strides, dilations, pads)
    axes = [1, *range(x.ndim, patches.ndim)], range(1, x.ndim)
    pairs = zip(np.split(patches, groups, 1), np.split(weight, groups), strict=True)
    return np.moveaxis(np.concatenate([np.tensordot(*pair, axes) for pair in pairs], -1), -1, 1)


def _max_pool(x, *, kernel, **window):
    cells = _windows(x, -np.inf, kernel, **window)
    return cells.max(tuple(range(x.ndim, cells.ndim)))


def _avg_pool(x, *, kernel, count_include_pad, **window):
    cells = _windows(x, 0, kernel, **window)
    counted = _windows(np.ones_like(x), count_include_pad, kernel, **window)
    axes = tuple(range(x.ndim, cells.ndim))
    return cells.sum(axes) / counted.sum(axes)


def _softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return weights / weights.sum(axis, keepdims=True)


def _layer_norm(x, weight, bias):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(
        x.var(-1, keepdims=True) + 1e-5
    ) * weight + bias


def _batch_norm(x, *statistics):
    mean, variance, weight, bias = (v.reshape(-1, *[1] * (x.ndim - 2)) for v in statistics)
    return (x - mean) / np.sqrt(variance + 1e-5) * weight + bias


def _attention(query, key, value, mask=None, causal=False):
    scores = query @ key.mT / math.sqrt(query.shape[-1])
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    return np.where((scores == -np.inf).all(-1, keepdims=True), 0, _softmax(scores)) @ value


_erf = np.vectorize(math.erf, otypes=[float])
_LAYERS = {
    "attention": _attention,
    "avg_pool": _avg_pool,
    "batch_norm": _batch_norm,
    "conv": _conv,
    "erf": _erf,
    "gelu": lambda x: x / 2 * (1 + _erf(x / math.sqrt(2))),
    "hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "layer_norm": _layer_norm,
    "max_pool": _max_pool,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softmax": _softmax,
}
NUMPY = SimpleNamespace(**vars(np) | _LAYERS)
ALNICO = SimpleNamespace(
    **vars(al)
    | {name: lambda *x, _name=name, **options: apply(_name, *x, **options) for name in _LAYERS}
)


def compile_function(function, *inputs, unknown=(), **options):
    """Compiles for inputs like these. Every size in `unknown` becomes a named, unknown size."""
    graph = al.Graph()
    placeholders = [
        graph.placeholder([f"n{n}" if n in unknown else n for n in x.shape], x.dtype)
        for x in inputs
    ]
    results = function(ALNICO, *placeholders)
    return graph.compile(placeholders, results if type(results) is tuple else [results], **options)


def assert_matches(executable, function, *inputs, tolerance=2e-5):
    """Each result is within `tolerance` of the largest finite value, and has the same others."""
    with np.errstate(all="ignore"):
        wanted = function(NUMPY, *(x.astype(float) if x.dtype.kind == "f" else x for x in inputs))
    wanted = wanted if type(wanted) is tuple else [wanted]
    for actual, expected in zip(executable(*inputs), map(np.asarray, wanted), strict=True):
        assert actual.shape == expected.shape
        limit = tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(actual.numpy(), expected, rtol=0, atol=limit)


def check(function, *inputs, unknown=(), tolerance=2e-5):
    """Checks both levels, and returns the operations in each step of level 1."""
    for level in 0, 1:
        executable = compile_function(function, *inputs, unknown=unknown, optimization_level=level)
        assert_matches(executable, function, *inputs, tolerance=tolerance)
    rows = executable.explain(*(x.shape for x in inputs)).splitlines()[1:-1]
    return [row.split()[0].split("+") for row in rows]


def count(steps, operation):
    """How often the steps perform an operation, by any of its methods."""
    return sum(operation in name for step in steps for name in step)
