"""Views, their strides, and what a write through one does to the others."""

import operator
import random

import numpy as np
import pytest

import alnico as al
from harness import check, check_error, sample

VIEWS = [
    lambda xp, x: x[...],
    lambda xp, x: x[None],
    lambda xp, x: x[..., ::-1] if x.ndim else x,
    lambda xp, x: x[1:] if x.ndim else x,
    lambda xp, x: x[..., ::2] if x.ndim else x,
    lambda xp, x: x[None, ...][0, ...],
    lambda xp, x: xp.moveaxis(x, 0, -1) if x.ndim else x,
    lambda xp, x: xp.flip(x[None]),
    lambda xp, x: xp.reshape(x, (x.size,)),  # A view or a copy, as the strides decide.
]


@pytest.mark.parametrize("seed", range(60))
def test_random_writes_through_views(seed):
    def case(xp, x):
        rng = random.Random(seed)
        views = [xp.asarray(x, copy=True) if xp is al else x.copy()]
        snapshots = []
        for step in range(8):
            views.append(rng.choice(VIEWS)(xp, rng.choice(views)))
            target = rng.choice(views)
            if rng.random() < 0.5:
                target += step
            else:
                target[...] = xp.flip(target[None])[0, ...]
            snapshots.append(rng.choice(views) * 1)
        return (*views, *snapshots)

    check(case, sample((4, 3, 6), "int32", 0, 1000))


def test_writes_through_a_reshape_at_high_rank():
    def case(xp, x):
        x = xp.asarray(x, copy=True)
        xp.reshape(x[1], (-1,))[::2] = 0
        return x

    check(case, sample((2, 3) + (1,) * 12 + (2,)))


def test_writes_through_windows_and_broadcasts():
    def case(xp, x):
        xp.unfold(x, 0, 2, 3)[:, 1] = -1
        xp.broadcast_to(x, (2, x.shape[0]))[1, :1] = -2
        return x

    def want(x):
        x[:] = [-2, -1, 2, 3, -1, 5]
        return x

    check(case, np.arange(6), want=want)


def test_a_view_that_repeats_elements_refuses_writes():
    for key in [..., [0], (slice(None), 0)]:
        check_error(
            ValueError,
            lambda xp, x, key=key: operator.setitem(xp.broadcast_to(x, (2, 3)), key, 1),
            sample((3,)),
            match="repeats",
        )
    check_error(
        ValueError, lambda xp, x: operator.iadd(xp.broadcast_to(x, (2, 3)), 1), sample((3,))
    )


@pytest.mark.parametrize(
    "function",
    [
        operator.pos,
        al.conj,
        al.real,
        al.clip,
        lambda x: x * 1,
        lambda x: x[[0, 1, 2]],
        lambda x: al.astype(x, x.dtype),
        lambda x: al.asarray(x, copy=True),
        lambda x: al.reshape(x, -1, copy=True),
        lambda x: al.concat([x]),
        lambda x: al.tile(x, 1),
        lambda x: al.repeat(x, 1),
        lambda x: al.roll(x, 0),
        lambda x: al.diff(x, n=0),
        lambda x: al.sum(x, axis=()),
        lambda x: al.meshgrid(x)[0],
        lambda x: al.slice_scatter(x, x),
    ],
)
def test_copies_do_not_alias(function):
    def case(xp, x):
        function(x)[...] = 9
        return x

    check(case, sample((3,)), want=lambda x: x)


def test_strides_and_offsets():
    array = np.arange(24, dtype="int16").reshape(2, 3, 4)
    x = al.asarray(array, copy=True)
    for view in [lambda x: x, lambda x: x[1], lambda x: x[:, ::-2, 1:], lambda x: x.mT]:
        assert view(x).strides == view(array).strides
        assert view(x).storage_offset() == view(array).flat[0]
        assert view(x).is_contiguous() == view(array).flags.c_contiguous
        assert al.ascontiguousarray(view(x)).is_contiguous()
        assert al.ascontiguousarray(view(x)).tolist() == view(array).tolist()
    assert al.broadcast_to(x[0, 0], (5, 4)).strides == (0, 2)
    assert x.mT[:0].is_contiguous()
    assert x[:1, :1].is_contiguous()
    assert al.ascontiguousarray(x) is x
    assert al.ascontiguousarray(x[0, 0, 0]).shape == ()


def test_as_strided():
    x = al.arange(6, dtype=al.int32)
    view = al.as_strided(x[3:], (2, 3), (-12, 4))
    assert view.tolist() == [[3, 4, 5], [0, 1, 2]]
    view[1, 0] = 9
    assert x[0].item() == 9
    for shape, strides in [
        ((4,), (4,)),
        ((5,), (-4,)),
        ((2,), (2,)),
        ((2,), (4, 4)),
        ((-1,), (4,)),
        ((2**40, 2**40), (0, 0)),
        ((2**61,), (2**62,)),
    ]:
        with pytest.raises(ValueError, match=r"strides|size|large"):
            al.as_strided(x[3:], shape, strides)
    with pytest.raises(TypeError, match="as_strided"):
        al.jit(lambda x: al.as_strided(x, (1,), (4,)))(x)


def test_iteration_gives_views():
    x = al.zeros((2, 3))
    for number, row in enumerate(x):
        row += number
    assert (len(x), x.tolist()) == (2, [[0] * 3, [1] * 3])
    assert (1 in x, 2 in x, [row[0].item() for row in reversed(x)]) == (True, False, [1, 0])
    with pytest.raises(TypeError, match="rank 0"):
        iter(x[0, 0])
