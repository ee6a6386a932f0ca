"""Operators that find equal elements."""

import math
from collections.abc import Sequence

import numpy as np

import alnico as al
from alnico import Tensor

from ._registry import operator, require
from ._shape import iota, reshape
from ._values import cast, known


@operator("Unique", folding="never")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> list[Tensor]:
    items = reshape(x, math.prod(x.shape)) if axis is None else al.moveaxis(x, axis, 0)
    count, width = items.shape[0], math.prod(items.shape[1:])
    rows = reshape(items, count, width)
    # Stable sorts from the last column to the first put the rows in lexicographic order.
    order = al.for_loop(
        0, width, lambda i, at: at[al.argsort(rows[at, width - 1 - i])], iota(count)
    )
    ordered = rows[order]
    is_new = al.any(ordered != al.roll(ordered, 1, axis=0), axis=1) | (iota(count) == 0)
    starts = al.argwhere(is_new)[:, 0]
    first, counts = order[starts], al.concat([starts, al.full((1,), count)])[1:] - starts
    inverse = al.scatter(order, 0, order, al.cumulative_sum(is_new) - 1)
    if not sorted:
        by_first = al.argsort(first)
        first, counts, inverse = first[by_first], counts[by_first], al.argsort(by_first)[inverse]
    return [items[first] if axis is None else al.take(x, first, axis=axis), first, inverse, counts]


@operator("TfIdfVectorizer", folding="never")
def count_ngrams(
    x: Tensor,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> Tensor:
    require("mode", mode, ("TF", "IDF", "TFIDF"))
    tokens, length = al.expand_dims(x, -1), x.shape[-1]
    parts = []
    for size, flat in enumerate(np.split(np.array(pool_int64s), ngram_counts[1:]), 1):
        grams = known(flat.reshape(-1, size))
        counts = al.zeros((*x.shape[:-1], grams.shape[0]), dtype=al.int64)
        is_wanted = min_gram_length <= size <= max_gram_length
        for step in range(1, 2 + (max_skip_count if size > 1 else 0)) if is_wanted else ():
            span = (size - 1) * step
            matches = (iota(length) < length - span)[:, None]
            for i in range(size):
                matches = matches & (al.roll(tokens, -i * step, axis=-2) == grams[:, i])
            counts = counts + al.sum(matches, axis=-2)
        parts.append(counts)
    found = cast(al.concat(parts, axis=-1), al.float32)
    y = al.zeros((*x.shape[:-1], max(ngram_indexes) + 1))
    y = al.index_add(y, -1, known(np.array(ngram_indexes)), found)
    y = al.minimum(y, 1) if mode == "IDF" else y
    return y * known(np.array(weights, np.float32)) if weights and mode != "TF" else y
