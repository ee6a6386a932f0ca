"""State: in graphs, under jit, in bodies, and between threads."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import alnico as al
from harness import sample

levels = pytest.mark.parametrize("level", [0, 1])


def address(variable):
    return variable.numpy().ctypes.data


def test_eager_use():
    source = np.float32([1, 2])
    v = al.Variable(source, "v")
    source[0] = 9
    before = v.numpy()
    v += 1
    v[1] = 5
    v[1:] += 2
    assert (before.tolist(), (v * 2).tolist(), v.name, v.shape) == ([1, 2], [4, 14], "v", (2,))
    with pytest.raises(ValueError, match="read-only"):
        v[:][0] = 1
    for twin in copy.deepcopy(v), pickle.loads(pickle.dumps(v)):
        twin.assign(twin * 0)
        assert (twin.name, twin.tolist(), v.tolist()) == ("v", [0, 0], [2, 7])


@pytest.mark.parametrize(
    ("value", "error"), [(np.ones(3, "f4"), ValueError), (np.ones(2), TypeError)]
)
def test_the_type_is_fixed(value, error):
    v = al.Variable(np.float32([1, 2]), "speed")
    exe = lambda: al.jit(v.assign).compile(al.Spec((None,), value.dtype))(value)  # noqa: E731
    for attempt in lambda: v.assign(value), lambda: al.jit(v.assign)(value), exe:
        with pytest.raises(error, match="speed"):
            attempt()
    assert v.tolist() == [1, 2]


def test_a_graph_assigns_only_what_a_run_needs():
    g = al.Graph()
    v, x = g.variable(np.float32(1)), g.placeholder(())
    update = g.assign(v, v + x)
    y = v * 10
    exe = g.compile([], [y])
    assert g.run({}, [y])[0].item() == 10
    assert [r.item() for r in g.run({x: 2.0}, [update, y])] == [3, 10]
    assert g.run({x: 1.0}, [al.depends(y, [update])])[0].item() == 30
    assert (v.item(), exe()[0].item()) == (4, 40)
    g.run({}, [g.assign(v, 5), g.assign(v, 6)][::-1])
    assert v.item() == 6


@levels
def test_jit_assigns_in_program_order(level):
    a, b = al.Variable(1.0), al.Variable(10.0)

    @al.jit(optimization_level=level)
    def step(x, total):
        old = a * 1
        a.assign(b)
        b.assign(old)
        total += a * x

    total, other = al.Variable(0.0), al.Variable(0.5)
    step(np.float32(1), total)
    step(np.float32(2), total)
    step(np.float32(1), other)
    assert [v.item() for v in (a, b, total, other)] == [10, 1, 12, 10.5]


def test_updates_are_in_place_unless_someone_holds_the_value():
    v, cache = al.Variable(sample((50, 8))), al.Variable(al.zeros((50, 8)))

    @al.jit
    def step(row, position):
        v.assign(v * 0.5 + row)
        cache.assign(al.slice_update(cache, row, [position]))
        cache[0] = cache[0] + 1
        return al.sum(cache)

    row, places = np.ones((1, 8), "f4"), (address(v), address(cache))
    first = step(row, np.int64(3))
    assert step(row, np.int64(4)).item() == 32
    assert (address(v), address(cache)) == places
    held = v.numpy()
    kept = held.copy()
    step(v[:1], np.int64(5))
    np.testing.assert_array_equal(held, kept)
    np.testing.assert_array_equal(v.numpy(), kept * 0.5 + kept[:1])
    assert first.item() == 16


def test_an_update_that_reads_other_elements_sees_the_old_ones():
    start = sample((40, 40))
    v = al.Variable(start)
    al.jit(lambda: v.assign(v.mT + al.flip(v) + v[0]))()
    np.testing.assert_array_equal(v.numpy(), start.T + start[::-1, ::-1] + start[0])


@levels
def test_a_failed_run_changes_nothing(level):
    count, cache = al.Variable(0), al.Variable(al.zeros((4, 2)))

    @al.jit(optimization_level=level)
    def step(write, read):
        count.assign(count + 1)
        cache[write] = 1
        cache[1:3] += 2
        return cache[read]

    for indices in (0, 9), (9, 0):
        with pytest.raises(IndexError):
            step(*map(np.int64, indices))
        assert (count.item(), cache.numpy().any()) == (0, False)
    step(np.int64(1), np.int64(0))
    assert (count.item(), cache[:, 0].tolist()) == (1, [0, 3, 2, 0])


def test_packed_weights_follow_their_variables():
    w, k, a = (
        al.Variable(sample((16, 32))),
        al.Variable(sample((4, 4, 1, 1))),
        sample((1, 4, 3, 32)),
    )
    exe = al.jit(lambda a: al.nn.conv2d(a, k) @ w.mT).compile(a)
    for change in lambda: None, lambda: w.assign(w + 1), al.jit(lambda: k.assign(k * 2)):
        change()
        want = np.einsum("nchw,oc,vw->nohv", a.astype("f8"), k.numpy()[..., 0, 0], w.numpy())
        np.testing.assert_allclose(exe(a)[0].numpy(), want, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("mode", ["eager", "jit", "graph"])
def test_bodies_read_and_assign(mode):
    total, odd, scale = al.Variable(0), al.Variable(0), al.Variable(2)

    def count(n):
        def step(i, last):
            total.assign(total + i * scale)
            return al.cond(i % 2 == 1, lambda: odd.assign(odd + 1), lambda: last)

        return al.for_loop(0, n, step, 0)

    if mode == "graph":
        g = al.Graph()
        n = g.placeholder((), al.int64)
        (last,) = g.run({n: 5}, [count(n)])
    else:
        last = (al.jit(count) if mode == "jit" else count)(np.int64(5))
    assert (total.item(), odd.item(), last.item()) == (20, 2, 2)


def test_inlined_functions_keep_their_assignments():
    v = al.Variable(0.0)
    bump = al.jit(lambda x: v.assign(v + x) * 2)
    exe = bump.compile(al.Spec((), al.float32))
    assert al.jit(lambda: exe(1.0)[0] + exe(1.0)[0])().item() == 6
    g = al.Graph()
    x = g.placeholder(())
    y, z = bump(x), exe(x)[0]
    assert [g.run({x: 1.0}, [t])[0].item() for t in (y, z)] == [6, 8]


def test_a_traced_view_of_a_variable_cannot_be_written():
    v = al.Variable(al.zeros((2, 2)))

    def write():
        v[0][0] = 1

    with pytest.raises(ValueError, match="variable"):
        al.jit(write)()
    with pytest.raises(TypeError, match="no elements"):
        al.jit(lambda: float(al.Variable(1.0)))()


def test_runs_that_assign_are_serialised_with_readers():
    a, b = al.Variable(al.zeros(20000)), al.Variable(al.zeros(20000))
    write = al.jit(lambda: (a.assign(a + 1), b.assign(b - 1))[:0])
    read = al.jit(lambda: al.max(al.abs(a + b)))

    def work(i):
        write()
        whole = a.numpy()
        return read().item() + np.ptp(whole)

    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(work, range(400)))
    assert (a[0].item(), b[-1].item()) == (400, -400)
