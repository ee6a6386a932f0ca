"""Connectionist temporal classification."""

import math
from collections.abc import Sequence

from alnico import _core
from alnico._core import Tensor, apply
from alnico._ops.blocks import pad
from alnico._ops.creation import arange, asarray, astype
from alnico._ops.elementwise import logaddexp, maximum, minimum, where
from alnico._ops.indexing import take, take_along_axis
from alnico._ops.manipulation import reshape
from alnico._ops.scan import cumulative_sum
from alnico._tracing.control import scan
from alnico._typing import TensorLike

from ._loss import reduced

# The logarithm of zero. An infinite one would make gradients NaN.
_IMPOSSIBLE = -1e30


def ctc_loss(
    log_probs: TensorLike,
    /,
    targets: TensorLike,
    input_lengths: TensorLike | Sequence[int],
    target_lengths: TensorLike | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """The negative log-probability of the targets, summed over their alignments with the steps.

    `log_probs` is (steps, batch, classes). `targets` is (batch, longest) with any padding, or all
    of them end to end. "mean" first divides each loss by its target's length. A target that does
    not fit in its steps has an infinite loss, or with `zero_infinity` none, and no gradient.
    """
    x, labels = asarray(log_probs), asarray(targets, dtype="int64")
    steps, lengths = (
        reshape(asarray(n, dtype="int64"), -1) for n in (input_lengths, target_lengths)
    )
    if x.ndim == 2:  # It has no batch axis.
        loss = ctc_loss(x[:, None], labels[None], steps, lengths, blank, reduction, zero_infinity)
        return reshape(loss, ())
    if x.ndim != 3 or labels.ndim not in (1, 2):
        raise ValueError(
            "ctc_loss: expected shapes (steps, batch, classes) and (batch, longest), "
            f"got {x.shape} and {labels.shape}"
        )
    if labels.ndim == 1:
        places = cumulative_sum(lengths, exclusive=True)[:, None] + arange(labels.shape[0])
        labels = take(labels, minimum(places, labels.shape[0] - 1))
    wide = astype(x, _core.promote(x.dtype, "float32"), copy=False)
    loss = -_log_likelihood(wide, labels, steps, lengths, blank)
    loss = where(loss > -_IMPOSSIBLE / 2, 0.0 if zero_infinity else math.inf, loss)
    if reduction == "mean":
        loss = loss / maximum(lengths, 1)
    return astype(reduced("ctc_loss", loss, reduction), x.dtype, copy=False)


def _log_likelihood(
    x: Tensor, labels: Tensor, steps: Tensor, lengths: Tensor, blank: int
) -> Tensor:
    """The forward algorithm, over states that are the labels with blanks around each."""
    states = arange(2 * labels.shape[1] + 1)
    labels = take(pad(labels, ((0, 0), (0, 1))), states // 2, axis=1)
    classes = where((states % 2 == 1) & (states < 2 * lengths[:, None]), labels, blank)
    may_skip = classes != _shifted(classes, 2, blank)  # Equal labels need the blank between them.
    emissions = maximum(take_along_axis(x, classes[None], axis=2), _IMPOSSIBLE)
    # Looking the lengths up makes one that exceeds the steps an error.
    is_running = arange(x.shape[0])[:, None] < take(arange(x.shape[0] + 1), steps)

    def advance(alpha: Tensor, step: tuple[Tensor, Tensor]) -> tuple[Tensor, None]:
        emission, runs = step
        skipping = where(may_skip, _shifted(alpha, 2, _IMPOSSIBLE), _IMPOSSIBLE)
        arriving = logaddexp(logaddexp(alpha, _shifted(alpha, 1, _IMPOSSIBLE)), skipping)
        return where(runs[:, None], maximum(arriving + emission, _IMPOSSIBLE), alpha), None

    start = astype(where(states == 0, 0.0, _IMPOSSIBLE), x.dtype)
    alpha, _ = scan(
        advance, apply("broadcast_to", start, shape=classes.shape), (emissions, is_running)
    )
    # A path ends in the last blank or in the last label.
    ends = logaddexp(alpha, _shifted(alpha, 1, _IMPOSSIBLE))
    return take_along_axis(ends, 2 * lengths[:, None], axis=1)[:, 0]


def _shifted(x: Tensor, count: int, fill: float) -> Tensor:
    return pad(x, ((0, 0), (count, 0)), constant_values=fill)[:, : x.shape[1]]
