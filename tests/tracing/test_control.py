"""Branches and loops inside graphs."""

import signal

import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import check, check_error, sample


@pytest.mark.parametrize("sign", [1, -1])
def test_cond_chooses_a_branch(sign):
    a, b = sign * sample((3,), low=1), sample((3,))
    check(
        lambda xp, a, b: al.cond(al.sum(a) > 0, lambda c: a * c, lambda c: b - c * 2, b),
        a,
        b,
        want=a * b if sign > 0 else -b,
    )


def test_the_other_branch_does_not_run():
    def case(xp, a, i):
        return al.cond(i < 3, lambda: a[i], lambda: -1)

    a = sample((3,))
    check(case, a, 7, want=np.float32(-1))
    check(case, a, 1, want=a[1])
    check_error(IndexError, case, a, -7, match="out of range")


@pytest.mark.parametrize(
    ("yes", "no", "dtype"),
    [(1, 2.5, "float32"), (0.5, 2, "float32"), (True, 3, "int64"), (2, 1j, "complex64")],
)
def test_numbers_of_two_kinds_are_promoted(yes, no, dtype):
    for flag in True, False:
        wanted = np.array(yes if flag else no, dtype)
        check(lambda xp, flag: al.cond(flag, lambda: yes, lambda: no), flag, want=wanted)


@pytest.mark.parametrize(("start", "steps"), [(27, 111), (1, 0)])
def test_while_loop(start, steps):
    def collatz(xp, n):
        def step(state):
            n, count = state
            return al.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

        return al.while_loop(lambda state: state[0] != 1, step, (n, 0))

    check(collatz, start, want=(np.int64(1), np.int64(steps)))


@pytest.mark.parametrize("bounds", [(0, 5, 1), (7, -2, -3), (3, 3, 1), (4, 0, 2)])
def test_for_loop_follows_range(bounds):
    def case(xp, start, stop, step):
        return al.for_loop(start, stop, lambda i, total: total * 10 + i, 0, step=step)

    want = np.int64(0)
    for i in range(*bounds):
        want = want * 10 + i
    check(case, *map(np.int32, bounds), want=want)
    check(lambda xp: case(xp, *bounds), want=want)


def test_carried_values_may_swap_and_results_stay_as_they_were():
    a, b = sample((4,)), sample((4,), seed=1)
    check(
        lambda xp, a, b: al.for_loop(0, 3, lambda i, s: (s[1], s[0] + s[1]), (a, b)),
        a,
        b,
        want=(a + 2 * b, 2 * a + 3 * b),
    )


def test_nested_loops_use_unknown_sizes_and_outer_values():
    def case(xp, a, w):
        def row(i, rows):
            total = al.for_loop(0, a.shape[1], lambda j, t: t + a[i, j] * w[j], al.zeros(()))
            rows[i] = total
            return rows

        return al.for_loop(0, a.shape[0], row, al.zeros(a.shape[:1]))

    check(case, sample((3, 4)), sample((4,)), want=np.matmul, tolerance=16)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [0, 4])
def test_scan(reverse, length):
    def case(xp, a):
        return al.scan(lambda s, x: (s + x, s + x), al.zeros(a.shape[1]), a, reverse=reverse)

    a, step = sample((length, 2)), -1 if reverse else 1
    check(case, a, want=(a.sum(0), a[::step].cumsum(0)[::step]))


def test_a_body_may_have_shapes_that_depend_on_data():
    a = sample((6,))
    want = sum(a[a > i].sum() for i in range(3))
    check(lambda xp, a: al.for_loop(0, 3, lambda i, t: t + al.sum(a[a > i]), 0.0), a, want=want)
    check(lambda xp, a: al.for_loop(0, 2, lambda i, t: t * 2, a[a > 0]), a, want=4 * a[a > 0])


def test_loops_are_not_unrolled():
    w = sample((8, 8), low=-0.1, high=0.1)
    exe = al.jit(lambda a, w: al.for_loop(0, 5000, lambda i, s: al.tanh(s @ w + 1), a)).compile(
        w, w
    )
    assert len(exe.profile(w, w, repeats=1).steps) <= 2
    want = w.astype("f8")
    for _ in range(100):  # It has converged long before.
        want = np.tanh(want @ w + 1)
    np.testing.assert_allclose(exe(w, w)[0].numpy(), want, rtol=1e-5)


def test_an_executable_with_a_loop_can_be_called_in_a_body():
    inner = al.jit(lambda a: al.for_loop(0, a.shape[0], lambda i, s: s + 1, a)).compile(
        al.Spec((None,), al.float32)
    )
    a = sample((3,))
    check(lambda xp, a: al.for_loop(0, 2, lambda i, s: inner(s)[0], a), a, want=a + 6)


def test_a_plain_graph_needs_no_scope():
    g = al.Graph()
    flag, a = g.placeholder((), al.bool), g.placeholder((2,))
    y = al.cond(flag, lambda: a + al.ones(2), lambda: al.for_loop(0, 3, lambda i, s: s * a, a))
    feeds = np.float32([2, 3])
    assert g.run({flag: True, a: feeds}, [y])[0].tolist() == [3, 4]
    assert g.run({flag: False, a: feeds}, [y])[0].tolist() == [16, 81]


@pytest.mark.parametrize("flag", [False, True])
def test_gradient_of_cond(flag):
    def function(flag, a, b):
        return al.cond(flag, lambda: (al.sin(a) * b, a), lambda: (a * a, al.ones_like(a)))

    check_gradient(function, np.array(flag), sample((3,)), sample((3,), seed=1), order=2)


@pytest.mark.parametrize("count", [0, 3])
def test_gradient_of_for_loop(count):
    def function(count, a, w):
        def step(i, state):
            h, total, steps = state
            h = al.cond(i == 1, lambda: h * w[i], lambda: al.tanh(h @ w))
            return h, total + al.sum(h), steps + 1

        return al.for_loop(0, count, step, (a, al.zeros((), dtype=a.dtype), 0))

    a, w = sample((3,), low=-1, high=1), sample((3, 3), low=-1, high=1)
    check_gradient(function, np.array(count), a, w, order=2)
    check_gradient(lambda a, w: function(count, a, w), a, w, order=2)


@pytest.mark.parametrize("reverse", [False, True])
def test_gradient_of_scan(reverse):
    def function(h, inputs, w):
        return al.scan(lambda h, x: (al.sin(h * w + x), h * x), h, inputs, reverse=reverse)

    check_gradient(
        function, sample((2,)), sample((3, 2)), sample((2,), seed=1), order=2, tolerance=1e-5
    )


def test_a_signal_stops_an_endless_eager_loop():
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            al.while_loop(lambda s: s >= 0, lambda s: s * 1, 0)
    finally:
        signal.signal(signal.SIGALRM, previous)


def write_outside(xp, a):
    def body(i, s):
        a[0] = s[1]
        return s

    return al.for_loop(0, 2, body, a)


@pytest.mark.parametrize(
    ("error", "case", "message"),
    [
        (TypeError, lambda xp, a: al.cond(a[0], lambda: a, lambda: a), "predicate"),
        (ValueError, lambda xp, a: al.cond(a > 0, lambda: a, lambda: a), "one element"),
        (TypeError, lambda xp, a: al.cond(a[0] > 0, lambda: a, lambda: (a, a)), "structure"),
        (TypeError, lambda xp, a: al.cond(a[0] > 0, lambda: a, lambda: a > 0), "bool"),
        (ValueError, lambda xp, a: al.cond(a[0] > 9, lambda: a, lambda: a[1:]), "result 0"),
        (ValueError, lambda xp, a: al.cond(a[0] < 9, lambda: a[a > 0], lambda: a), "data"),
        (ValueError, lambda xp, a: al.for_loop(0, 1, lambda i, s: s[1:], a), "expected"),
        (TypeError, lambda xp, a: al.for_loop(0, 2, lambda i, s: s + a[0], 0), "float32"),
        (TypeError, lambda xp, a: al.for_loop(0, 2.5, lambda i, s: s, a), "integer"),
        (ValueError, lambda xp, a: al.for_loop(0, 2, lambda i, s: s, a, step=0), "step"),
        (TypeError, lambda xp, a: al.while_loop(lambda s: s[0], lambda s: s, a), "condition"),
        (ValueError, lambda xp, a: al.scan(lambda s, x: (s, x), 0, (a, a[1:])), "length"),
        (ValueError, write_outside, "cannot write"),
    ],
)
def test_misuse(error, case, message):
    check_error(error, case, sample((3,)), match=message)


def test_a_body_can_take_bool_arrays_and_read_bfloat16():
    halves = al.ones(2, dtype=al.bfloat16)

    def body():
        return al.where(np.array([True, False]), float(halves.numpy().sum()), 0.0)

    assert al.cond(True, body, body).tolist() == [2, 0]
