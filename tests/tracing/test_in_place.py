"""Variables are updated where they lie on every device, and a failed run leaves them alone."""

import numpy as np
import pytest

import alnico as al
from harness import sample

devices = pytest.mark.parametrize("device", al.devices())
# Metal leaves its memory to MPSGraph, and reports a whole graph as one step.
scheduled_devices = pytest.mark.parametrize("device", [d for d in al.devices() if d != "metal"])
ROWS = 1000


def step_sizes(function, *arguments, device):
    """The most elements that each step writes, for the steps that are not a scatter."""
    profile = al.jit(function).compile(*arguments, device=device).profile(*arguments, repeats=1)
    return [np.prod(s.results[0].shape) for s in profile.steps if s.name != "scatter"]


@scheduled_devices
def test_writing_rows_copies_nothing_else(device):
    cache = al.Variable(al.zeros((ROWS, 8)))

    def step(row, position):
        cache.assign(al.slice_update(cache, row, [position]))
        cache[position + 1] = row[0] * 2
        return cache[position]

    assert max(step_sizes(step, np.ones((1, 8), "f4"), np.int64(3), device=device)) <= 8
    assert cache.numpy().sum(1)[2:6].tolist() == [0, 8, 16, 0]


@scheduled_devices
def test_scatters_into_an_intermediate_take_its_buffer(device):
    def function(x, rows):
        y = x * 2
        y[rows] = 1
        y[rows + 1] = 3
        return y

    sizes = step_sizes(function, sample((ROWS, 8)), np.array([5, 9]), device=device)
    assert sizes.count(ROWS * 8) == 1


@devices
def test_a_scatter_leaves_what_is_still_read(device):
    x, cache = sample((6, 4)), al.Variable(sample((6, 4), seed=1))
    before = cache.numpy().copy()

    def function(x, i):
        y, old = x + 1, cache[::-1]
        z = al.slice_update(y, x[:1], [i])
        cache.assign(al.slice_update(cache, x[:1], [i]))
        return y, z, old + cache

    y, z, mixed = al.jit(function, device=device)(x, np.int64(2))
    after = np.concatenate([before[:2], x[:1], before[3:]])
    np.testing.assert_array_equal(y.numpy(), x + 1)
    np.testing.assert_array_equal(z.numpy(), np.concatenate([x[:2] + 1, x[:1], x[3:] + 1]))
    np.testing.assert_array_equal(mixed.numpy(), before[::-1] + after)


@devices
def test_variables_can_trade_values(device):
    a, b = al.Variable(np.arange(3.0, dtype="f4")), al.Variable(np.full(3, 7, "f4"))

    @al.jit(device=device)
    def step():
        first, second = a + 0, b + 0
        a.assign(second)
        b.assign(first + second)

    wanted = np.arange(3.0), np.full(3, 7.0)
    for _ in range(6):
        step()
        wanted = wanted[1], wanted[0] + wanted[1]
    assert (a.tolist(), b.tolist()) == (wanted[0].tolist(), wanted[1].tolist())


@devices
def test_failed_runs_between_good_ones_change_nothing(device):
    """Enough runs for a GPU to replay them, with snapshots that make the variables move."""
    total, cache = al.Variable(al.zeros(4)), al.Variable(al.zeros((8, 4)))

    @al.jit(device=device)
    def step(rows, values, read):
        cache[rows] = values
        cache[2:4] += 1
        cache.assign(al.index_add(cache, 0, rows, values))
        total.assign(total * 0.5 + cache[read])

    rng, snapshots = np.random.default_rng(0), []
    wanted_total, wanted_cache = np.zeros(4, "f4"), np.zeros((8, 4), "f4")
    for run in range(80):
        rows, read = rng.integers(0, 9, 3), rng.integers(0, 10, ())
        values = rng.integers(-4, 4, (3, 4)).astype("f4")
        if max(*rows, read) >= 8:
            with pytest.raises(IndexError):
                step(rows, values, read)
        else:
            step(rows, values, read)
            wanted_cache[rows] = values
            wanted_cache[2:4] += 1
            np.add.at(wanted_cache, rows, values)
            wanted_total = wanted_total * np.float32(0.5) + wanted_cache[read]
        assert (cache.tolist(), total.tolist()) == (wanted_cache.tolist(), wanted_total.tolist())
        if run % 25 == 24:
            snapshots.append((cache[:], wanted_cache.copy()))
    for snapshot, wanted in snapshots:
        np.testing.assert_array_equal(snapshot.numpy(), wanted)


@devices
def test_an_error_behind_an_input_changes_nothing(device):
    total = al.Variable(al.zeros(2))
    step = al.jit(lambda x: total.assign(total + x), device=device)
    table = al.asarray(np.ones((3, 2), "f4"), device=device)
    step(table[0])
    with pytest.raises(IndexError):
        step(al.take(table, al.asarray(np.int64(7), device=device), axis=0))
    assert total.tolist() == [1, 1]
