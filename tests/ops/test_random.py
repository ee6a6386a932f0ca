"""Random numbers: the bits against Philox in Python, and the distributions against their laws."""

import math
import os
import subprocess
import sys
from statistics import NormalDist

import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import FLOATS, check, check_error, sample

STATE = al.random.state(7).numpy()
COUNT = 100_000


def philox(counter, key):
    words = [counter >> shift & 0xFFFFFFFF for shift in (0, 32, 64, 96)]
    keys = key & 0xFFFFFFFF, key >> 32
    for _ in range(10):
        (a, b), (c, d) = divmod(words[0] * 0xD2511F53, 2**32), divmod(words[2] * 0xCD9E8D57, 2**32)
        words = [c ^ words[1] ^ keys[0], d, a ^ words[3] ^ keys[1], b]
        keys = (keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32
    return words


def assert_follows(values, cdf):
    """Kolmogorov and Smirnov's test, which a true sample fails once in a thousand seeds."""
    values = np.sort(values.numpy().astype("float64"))
    levels = np.array([cdf(x) for x in values[::20]])
    assert np.abs(levels - np.arange(0, 1, 20 / len(values))).max() < 1.95 / math.sqrt(len(values))


def test_the_published_answer():
    words, _ = al.random.bits(4, state=al.random.state(0))
    assert words.numpy().tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


@pytest.mark.parametrize("counter", [0, 2**32 - 3, 2**64 - 9, 2**128 - 2])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 51)])
def test_bits(counter, shape):
    key, count = 0xFEDCBA9876543210, math.prod(shape)
    steps = -(-count // 4)
    words = [word for i in range(steps) for word in philox(counter + i, key)]
    after = al.random.state(key, (counter + steps) % 2**128).numpy()
    check(
        lambda xp, state, like: xp.random.bits(like.shape, state=state),
        al.random.state(key, counter).numpy(),
        np.zeros(shape),
        want=(np.array(words[:count], "uint32").reshape(shape), after),
    )


def test_bits_depend_on_neither_threads_nor_instruction_set():
    script = (
        "import alnico as al, zlib;"
        "words, _ = al.random.bits(300_007, state=al.random.state(5, 2**64 - 999));"
        "print(zlib.crc32(words.numpy()))"
    )
    settings = [
        {"ALNICO_ISA": name, "ALNICO_NUM_THREADS": str(threads)}
        for threads, name in enumerate(al._core.cpu_instruction_sets(), 1)
    ]
    sums = {
        int(subprocess.check_output([sys.executable, "-c", script], env=os.environ | setting))
        for setting in [{}, *settings]
    }
    assert len(sums) == 1


@pytest.mark.parametrize(
    "draw",
    [
        lambda xp, x, state: xp.random.uniform(x, 9, state=state),
        lambda xp, x, state: xp.random.normal(x, 2, (2, *x.shape), state=state),
        lambda xp, x, state: xp.random.normal(1, abs(x), method="inverse_cdf", state=state),
        lambda xp, x, state: xp.random.truncated_normal(x, state=state),
        lambda xp, x, state: xp.random.bernoulli(x / 8 + 0.5, state=state),
        lambda xp, x, state: xp.random.integers(-3, 99, x.shape, state=state),
        lambda xp, x, state: xp.nn.dropout(x, 0.3, state=state),
    ],
)
def test_every_mode_draws_the_same(draw):
    x = sample((5, 7))
    values, state = draw(al, al.asarray(x), al.asarray(STATE))
    check(draw, x, STATE, want=(values.numpy(), state.numpy()))
    assert not al.all(draw(al, al.asarray(x), state)[0] == values)


def test_a_state_in_a_variable_advances():
    def twice(draw):
        return al.stack([draw(), draw()])

    state, want = STATE, []
    for _ in range(6):
        values, state = al.random.normal(size=3, state=state)
        want.append(values.numpy())

    rng, variable = al.random.Generator(7), al.Variable(STATE)
    al.random.seed(7)
    for draw in (
        lambda: rng.normal(size=3),
        lambda: al.random.normal(size=3, state=variable),
        lambda: al.random.normal(size=3),
    ):
        compiled = al.jit(lambda: twice(draw))
        found = al.concat([compiled(), twice(draw), compiled()])
        np.testing.assert_array_equal(found.numpy(), want)


def test_draws_in_a_plain_graph_are_all_different():
    al.random.seed(0)
    graph = al.Graph()
    x = graph.placeholder((None,), al.float32)
    masks = [al.nn.dropout(x), al.nn.dropout(x)]
    with graph:
        masks += [al.random.bernoulli(size=x.shape, dtype=al.float32) * 2 for _ in range(2)]
    runs = [graph.run({x: al.ones(99)}, targets) for targets in (masks, masks[:1], masks)]
    drawn = [tuple(y.tolist()) for run in runs for y in run]
    assert len({*drawn, *(tuple(2 - y for y in mask) for mask in drawn)}) == 18


def test_gradients():
    x, scale = sample((3, 4)), sample((4,), low=5, high=6)
    check_gradient(lambda x: al.nn.dropout(x, 0.4, state=STATE), x)
    check_gradient(lambda x: al.nn.dropout(x, 1, state=STATE), x)
    check_gradient(lambda p: al._core.apply("normal_quantile", p), x / 10 + 0.5, order=2)
    for draw in al.random.uniform, al.random.normal, al.random.truncated_normal:
        check_gradient(lambda *x: draw(*x, state=STATE), x, scale, single=False)


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform(dtype):
    values, _ = al.random.uniform(1, 2, COUNT, dtype=dtype, state=STATE)
    assert values.dtype.name == dtype
    assert 1 <= al.min(values) < al.max(values) < 2
    if dtype != "bfloat16":  # Its steps are wider than the test's bound.
        assert_follows(values, lambda x: x - 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normal(dtype):
    law = NormalDist(3, 2)
    for method in "box_muller", "inverse_cdf":
        values, _ = al.random.normal(3, 2, COUNT, method=method, dtype=dtype, state=STATE)
        assert_follows(values, law.cdf)
    for lower, upper in (-2, 2), (-0.5, math.inf), (6, 7), (-15, -14):
        options = {"lower": lower, "upper": upper, "dtype": dtype, "state": STATE}
        values, _ = al.random.truncated_normal(3, 2, COUNT, **options)
        assert 3 + 2 * lower <= al.min(values) < al.max(values) <= 3 + 2 * upper

        def tail(z):
            return math.erfc(math.copysign(1, lower + upper) * z / math.sqrt(2))

        whole = tail(upper) - tail(lower)
        assert_follows(values, lambda x: (tail((x - 3) / 2) - tail(lower)) / whole)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_normal_quantile(dtype):
    p = np.array([1e-30, 1e-7, 0.01, 0.3, 0.5, 0.75, 1 - 2**-24], dtype)
    want = np.vectorize(NormalDist().inv_cdf)
    check(lambda xp, p: al._core.apply("normal_quantile", p), p, want=want, dtype=dtype)


def test_integers_and_bernoulli():
    values, _ = al.random.integers(-2, 3, COUNT, dtype=al.int8, state=STATE)
    assert np.abs(np.bincount(values.numpy() + 2) / COUNT - [0.2] * 5).max() < 0.005
    values, _ = al.random.integers(256, size=COUNT, dtype=al.uint8, state=STATE)
    assert (al.min(values), al.max(values)) == (0, 255)
    values, _ = al.random.bernoulli(np.array([0, 0.1, 1]), (COUNT, 3), state=STATE)
    np.testing.assert_allclose(values.numpy().mean(0), [0, 0.1, 1], rtol=0.03)


@pytest.mark.parametrize("dtype", FLOATS)
def test_dropout(dtype):
    x = al.full(COUNT, 3, dtype=dtype)
    y, state = al.nn.dropout(x, 0.25, state=STATE)
    values, counts = np.unique(y.numpy().astype("float32"), return_counts=True)
    assert (y.dtype, values.tolist()) == (x.dtype, [0, 4])
    assert abs(counts[0] / COUNT - 0.25) < 0.005
    assert al.all(al.nn.dropout(x, al.asarray(0.25), state=STATE)[0] == y)
    assert al.all(al.nn.dropout(x, 0, state=state)[0] == x)
    assert al.all(al.nn.dropout(x, 1, state=state)[0] == 0)
    assert al.all(al.nn.dropout(x, training=False, state=state)[0] == x)
    assert al.all(al.nn.dropout(x, training=False) == x)
    assert not al.all(al.nn.dropout(x) == al.nn.dropout(x))


@pytest.mark.parametrize(
    ("error", "draw"),
    [
        (ValueError, lambda xp, s: xp.random.uniform(2, 1, state=s)),
        (ValueError, lambda xp, s: xp.random.uniform(xp.zeros(3), 1, 2, state=s)),
        (ValueError, lambda xp, s: xp.random.uniform(size=-1, state=s)),
        (ValueError, lambda xp, s: xp.random.uniform(state=s[1:])),
        (TypeError, lambda xp, s: xp.random.uniform(state=7)),
        (TypeError, lambda xp, s: xp.random.uniform(dtype=xp.int32, state=s)),
        (ValueError, lambda xp, s: xp.random.integers(3, 3, state=s)),
        (OverflowError, lambda xp, s: xp.random.integers(257, dtype=xp.uint8, state=s)),
        (ValueError, lambda xp, s: xp.random.normal(0, -1, state=s)),
        (ValueError, lambda xp, s: xp.random.normal(method="ziggurat", state=s)),
        (ValueError, lambda xp, s: xp.random.truncated_normal(lower=2, state=s)),
        (ValueError, lambda xp, s: xp.nn.dropout(xp.ones(2), 1.5, state=s)),
        (ValueError, lambda xp, s: xp.random.state(-1)),
    ],
)
def test_refusals(error, draw):
    check_error(error, draw, STATE)
