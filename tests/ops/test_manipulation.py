"""Functions that rearrange elements."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from harness import DTYPES, check, check_error, sample

CASES = {
    "reshape": lambda xp, x: (
        xp.reshape(x, (-1,)),
        xp.reshape(x, (x.shape[2], x.shape[1], 2), copy=True),
    ),
    "permute": lambda xp, x: (xp.permute_dims(x, (2, 0, -2)), x.mT, x[0].T, xp.swapaxes(x, 0, -1)),
    "moveaxis": lambda xp, x: (xp.moveaxis(x, 0, -1), xp.moveaxis(x, (2, 0), (1, 2))),
    "flip": lambda xp, x: (xp.flip(x), xp.flip(x, axis=1), xp.flip(x, axis=(0, -1))),
    "expand": lambda xp, x: (xp.expand_dims(x, (0, -1)), xp.squeeze(x[:1], 0)),
    "broadcast": lambda xp, x: (
        xp.broadcast_to(x[:1], (3, *x.shape)),
        *xp.broadcast_arrays(x, x[0, :, :1]),
    ),
    "concat": lambda xp, x: (
        xp.concat([x, x[:1]]),
        xp.concat([x, x], axis=-1),
        xp.concat([x, x[0]], axis=None),
    ),
    "stack": lambda xp, x: (xp.stack([x]), xp.stack([x, xp.flip(x)], axis=-1)),
    "roll": lambda xp, x: (xp.roll(x, 5), xp.roll(x, -1, axis=1), xp.roll(x, (1, 9), axis=(0, 2))),
    "tile": lambda xp, x: (xp.tile(x, (2,)), xp.tile(x, (2, 1, 3, 1)), xp.tile(x, (0, 1))),
    "repeat": lambda xp, x: (
        xp.repeat(x, 2),
        xp.repeat(x, 3, axis=1),
        xp.repeat(x, xp.asarray([0, 3]), axis=0),
    ),
    "diff": lambda xp, x: (xp.diff(x), xp.diff(x, axis=0, n=2, prepend=x), xp.diff(x, n=9)),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 0, 1)])
def test_against_numpy(name, shape):
    for dtype in ["bool", "int16", "float32", "complex128"]:
        check(CASES[name], sample(shape, dtype), exact=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_unstack_and_unfold(dtype):
    x = sample((2, 7, 1), dtype)
    check(lambda xp, x: (*xp.unstack(x, axis=1), *xp.unstack(x, axis=-1)), x, unknown_sizes=False)
    check(
        lambda xp, x: xp.unfold(x, 1, 3, 2), x, want=lambda x: sliding_window_view(x, 3, 1)[:, ::2]
    )
    check(lambda xp, x: xp.unfold(x, 0, 3, 1), x, want=np.zeros((0, 7, 1, 3), dtype))


def test_diff_takes_numbers_at_its_ends():
    check(lambda xp, x: xp.diff(x, prepend=0, append=x[0, 0]), sample((2, 3)), dtype="float32")


def test_repeat_by_counts():
    check(
        lambda xp, x, n: xp.repeat(x, n, axis=1) + 1, sample((2, 3)), np.array([2, 0, 1], "uint8")
    )
    check(lambda xp, x, n: xp.repeat(x, n), sample((2, 3)), np.array([2]))
    check_error(
        ValueError,
        lambda xp, x, n: xp.repeat(x, n),
        sample((2,)),
        np.array([1, -1]),
        match="negative",
    )


def test_highest_rank():
    x = sample((2,) + (1,) * 14 + (3,))
    check(lambda xp, x: (xp.tile(x, (2,) + (1,) * 15), xp.repeat(x, 2, axis=7), xp.roll(x, 1)), x)


@pytest.mark.parametrize(
    ("error", "match", "case"),
    [
        (ValueError, "reshape", lambda xp, x: xp.reshape(x, (4, -1))),
        (
            ValueError,
            "needs a copy",
            lambda xp, x: (
                xp.reshape(x.T, (-1,), copy=False) + xp.reshape(x[:, :2], (-1,), copy=False)
            ),
        ),
        (ValueError, "twice", lambda xp, x: xp.permute_dims(x, (0, 0))),
        (IndexError, "axis 2", lambda xp, x: xp.flip(x, axis=2)),
        (ValueError, "squeeze|reshape", lambda xp, x: xp.squeeze(x, 0)),
        (ValueError, "stack|concat", lambda xp, x: xp.stack([x, x.T])),
        (ValueError, "broadcast", lambda xp, x: xp.broadcast_to(x, (2, 4))),
        (ValueError, "negative", lambda xp, x: xp.tile(x, (-1,))),
        (ValueError, "at least 1", lambda xp, x: xp.unfold(x, 0, 1, 0)),
    ],
)
def test_refusals(error, match, case):
    check_error(error, case, sample((2, 3)), match=match)
