"""Attention over a cache and rotary embeddings, against NumPy in float64."""

import numpy as np
import pytest

import alnico as al
from alnico import nn
from harness import check, check_error, sample


def attend(query, keys, values, start, window):
    out = np.zeros((*query.shape[:-1], values.shape[-1]))
    starts = np.broadcast_to(start, query.shape[:-3])
    for *batch, head, i in np.ndindex(query.shape[:-1]):
        end = int(starts[*batch]) + i + 1
        seen = (
            *batch,
            head * keys.shape[-3] // query.shape[-3],
            slice(max(end - (window or end), 0), max(end, 0)),
        )
        scores = keys[seen] @ query[*batch, head, i] / np.sqrt(query.shape[-1])
        if scores.size:
            weights = np.exp(scores - scores.max())
            out[*batch, head, i] = weights @ values[seen] / weights.sum()
    return out


@pytest.mark.parametrize(
    ("types", "heads", "groups", "tokens", "depth", "capacity", "start", "window"),
    [
        ("float32 float16", 6, 2, 1, 64, 1400, 1301, None),
        ("float32 float16", 6, 2, 70, 64, 700, 611, None),
        ("float32 float16", 4, 1, 1, 40, 900, 800, 530),
        ("float32 bfloat16", 10, 1, 3, 24, 50, 0, None),
        ("float32 float32", 2, 2, 130, 16, 300, 90, 37),
        ("float32 float32", 2, 1, 5, 3, 4, -2, None),
        ("float32 float32", 2, 1, 2, 8, 4, 9, 3),
        ("bfloat16 bfloat16", 8, 2, 1, 64, 1400, 1301, None),
        ("bfloat16 bfloat16", 2, 1, 2, 256, 300, 100, 70),
        ("float16 float16", 4, 2, 150, 32, 400, 201, 100),
        ("float16 float16", 4, 2, 67, 128, 100, 0, None),
        ("float64 float64", 2, 1, 2, 4, 6, 3, None),
    ],
)
def test_cached_attention(types, heads, groups, tokens, depth, capacity, start, window):
    of_query, of_cache = types.split()
    query = sample((heads, tokens, depth), of_query, -1, 1)
    keys, values = (sample((groups, capacity, depth), of_cache, -2, 2, seed) for seed in (1, 2))
    keys[:, max(start + tokens, 0) :] = values[:, max(start + tokens, 0) :] = np.nan
    check(
        lambda xp, *operands: nn.cached_attention(*operands, window=window),
        *(query, keys, values, np.int64(start)),
        want=attend(*(x.astype("float64") for x in (query, keys, values)), start, window),
        dtype=of_query,
        tolerance=8,
    )


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("tokens", [1, 20])
def test_each_sequence_has_its_own_start(dtype, tokens):
    operands = (
        sample((2, 4, tokens, 32), dtype, -1, 1),
        sample((2, 2, 40, 32), dtype),
        sample((2, 2, 40, 16), dtype, -1, 1),
        np.array([17, 2], np.int32),
    )
    check(
        lambda xp, *x: nn.cached_attention(*x),
        *operands,
        want=lambda *x: attend(*x, None),
        dtype=dtype,
        tolerance=8,
    )


def test_the_result_does_not_depend_on_the_threads():
    operands = (
        sample((4, 1, 64)),
        sample((1, 3000, 64)),
        sample((1, 3000, 64), seed=1),
        np.int64(2900),
    )
    function = al.jit(nn.cached_attention)
    results = [function.compile(*operands, threads=n)(*operands)[0].numpy() for n in (1, 3)]
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(("size", "per_feature"), [(40, False), (40, True), (6, False)])
def test_rotary_embedding(dtype, interleaved, size, per_feature):
    x, angles = sample((3, 5, 40), dtype, -1, 1), sample((5, size // 2), "float64")
    cos, sin = np.cos(angles).astype(dtype), np.sin(angles).astype(dtype)
    first, second = (
        (slice(0, size, 2), slice(1, size, 2))
        if interleaved
        else (slice(size // 2), slice(size // 2, size))
    )
    wanted = x.astype("float64")
    turned = (wanted[..., first] + 1j * wanted[..., second]) * (
        cos.astype("f8") + 1j * sin.astype("f8")
    )
    wanted[..., first], wanted[..., second] = turned.real, turned.imag
    if per_feature:
        cos, sin = (np.repeat(t, 2, -1) if interleaved else np.tile(t, 2) for t in (cos, sin))
    check(
        lambda xp, *x: nn.rotary_embedding(*x, interleaved=interleaved, size=size),
        x,
        cos,
        sin,
        want=wanted,
        dtype=dtype,
    )


def test_errors():
    q, cache = sample((3, 1, 8)), sample((2, 5, 8))
    check_error(
        ValueError,
        lambda xp, q, k: nn.cached_attention(q, k, k, 0),
        q,
        cache,
        match="share 2 heads",
    )
    check_error(
        ValueError, lambda xp, k: nn.cached_attention(k, k, k, 0, window=0), cache, match="window"
    )
    check_error(
        ValueError,
        lambda xp, x, t: nn.rotary_embedding(x, t, t),
        q,
        sample((3,)),
        match="4 or 8 entries",
    )
