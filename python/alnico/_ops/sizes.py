"""Arithmetic on unknown sizes beyond their own operators, which the importers share.

A truth value is 0 or 1. It becomes a plain int wherever the sizes' ranges decide it.
"""

from collections.abc import Callable

from alnico._core import Size, Tensor, apply, same_size, size_max, size_min

Dim = int | Size

# Sums of a few sizes of this magnitude stay within int64.
_LARGEST_READ = 2**60


def less(a: Dim, b: Dim) -> Dim:
    return size_min(size_max(b - a, 0), 1)


def equal(a: Dim, b: Dim) -> Dim:
    return 1 - less(a, b) - less(b, a)


COMPARISONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "==": equal,
    "!=": lambda a, b: 1 - equal(a, b),
    "<": less,
    ">": lambda a, b: less(b, a),
    "<=": lambda a, b: 1 - less(b, a),
    ">=": lambda a, b: 1 - less(a, b),
}


def magnitude(a: Dim) -> Dim:
    return size_max(a, -a)


def select(condition: Dim, a: Dim, b: Dim) -> Dim:
    return condition * a + (1 - condition) * b


def truncating_divide(a: Dim, b: Dim) -> Dim:
    return size_max(a, 0) // b - size_max(-a, 0) // b


def is_divisor(number: Dim) -> bool:
    """Whether sizes can be divided by this: it is never negative, and not always zero."""
    return not same_size(number, 0) and same_size(size_min(number, 0), 0)


def read_size(x: Tensor, *, signed: bool = False) -> Dim:
    """An integer scalar of the graph as a size, which is read when the graph runs."""
    if not signed:
        return apply("read_size", x).shape[0]
    # A size is never negative, so each sign is read on its own.
    x = apply("minimum", apply("maximum", x, -_LARGEST_READ), _LARGEST_READ)
    return read_size(apply("maximum", x, 0)) - read_size(apply("maximum", -x, 0))
