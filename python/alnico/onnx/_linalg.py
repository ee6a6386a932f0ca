"""Determinants, and Einstein summation as one batched matrix product for each further operand."""

import math
import re
from collections.abc import Sequence

import alnico as al
from alnico import Tensor
from alnico._core import size_broadcast

from ._reduction import reduce
from ._registry import operator
from ._shape import along, expand, iota, reshape, transpose
from ._values import cast

# Each axis has a letter. Those that an ellipsis stands for are numbered from the end.
Labels = Sequence[str | int]


@operator("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"'{equation}' does not have {len(operands)} operands")
    labels = [
        _labels(term, x.ndim - len(term.replace("...", "")))
        for term, x in zip(terms, operands, strict=True)
    ]
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = _labels(right, max(sum(isinstance(label, int) for label in own) for own in labels))
    if [len(own) for own in labels] != [x.ndim for x in operands]:
        raise ValueError(f"'{equation}' does not fit shapes {[x.shape for x in operands]}")

    result, held = _diagonal(operands[0], labels[0])
    for i in range(1, len(operands)):
        needed = set(output).union(*labels[i + 1 :])
        result, held = _contract(result, held, *_diagonal(operands[i], labels[i]), needed)
    return _arrange(result, held, output)


def _labels(term: str, hidden: int) -> Labels:
    if not re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", term):
        raise ValueError(f"cannot read the subscripts '{term}'")
    before, ellipsis, after = term.partition("...")
    return [*before, *range(-hidden if ellipsis else 0, 0), *after]


def _diagonal(x: Tensor, held: Labels) -> tuple[Tensor, Labels]:
    """Keep the elements at which the axes with one label have one index."""
    sizes = dict(zip(held, x.shape, strict=True))
    if len(sizes) == len(held):
        return x, held
    places = {
        label: along(i, len(sizes), iota(size)) for i, (label, size) in enumerate(sizes.items())
    }
    return x[tuple(places[label] for label in held)], list(sizes)


def _arrange(x: Tensor, held: Labels, wanted: Labels) -> Tensor:
    """Sum over the axes that are not wanted, and put the others in order."""
    if unwanted := [axis for axis, label in enumerate(held) if label not in wanted]:
        x = reduce("sum", x, unwanted, keepdims=False)
    kept = [label for label in held if label in wanted]
    return transpose(x, perm=[kept.index(label) for label in wanted])


def _contract(
    a: Tensor, a_labels: Labels, b: Tensor, b_labels: Labels, needed: set[str | int]
) -> tuple[Tensor, Labels]:
    batch = [label for label in a_labels if label in b_labels and label in needed]
    inner = [label for label in a_labels if label in b_labels and label not in needed]
    rows = [label for label in a_labels if label not in b_labels and label in needed]
    columns = [label for label in b_labels if label not in a_labels and label in needed]
    sizes = dict(zip(a_labels, a.shape, strict=True))
    for label, size in zip(b_labels, b.shape, strict=True):
        sizes[label] = size_broadcast(sizes.get(label, 1), size)

    def as_matrices(x: Tensor, held: Labels, *sides: Labels) -> Tensor:
        x = _arrange(x, held, [*batch, *sides[0], *sides[1]])
        down, across = ([sizes[label] for label in side] for side in sides)
        x = expand(x, down + across)
        return reshape(x, *x.shape[: len(batch)], math.prod(down), math.prod(across))

    product = as_matrices(a, a_labels, rows, inner) @ as_matrices(b, b_labels, inner, columns)
    held = batch + rows + columns
    return reshape(product, *(sizes[label] for label in held)), held


@operator("Det", folding="never")
def determinant(x: Tensor) -> Tensor:
    places = iota(x.shape[-1])

    def eliminate(k: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        a, product = state
        best = al.argmax(al.where(places >= k, abs(a[..., k]), -1), axis=-1, keepdims=True)
        order = al.where(places == k, best, al.where(places == best, k, places))
        a = al.take_along_axis(a, al.broadcast_to(order[..., None], a.shape), axis=-2)
        row = a[..., k, :]
        factors = al.where(places > k, al.divide_no_nan(a[..., k], row[..., k, None]), 0)
        pivot = al.where(best[..., 0] == k, row[..., k], -row[..., k])
        return a - factors[..., None] * row[..., None, :], product * pivot

    initial = cast(x, al.float64), al.ones(x.shape[:-2], dtype=al.float64)
    return cast(al.for_loop(0, x.shape[-1], eliminate, initial)[1], x.dtype)
