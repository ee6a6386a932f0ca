"""Long, large, crowded and starved runs. The cases marked `soak` are left to `make soak`."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import alnico as al
from alnico import nn
from harness import sample

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and limits memory")
FILTERS, WEIGHTS = sample((8, 3, 3, 3)) / 8, sample((8, 8)) / 4


def sizes(quick, long):
    return pytest.mark.parametrize("count", [quick, pytest.param(long, marks=pytest.mark.soak)])


def network(x):
    """It has packed weights, threaded kernels, a loop, and a shape that data decide."""
    y = al.reshape(nn.relu(nn.conv2d(x, FILTERS, padding=1)), (x.shape[0], 8, -1)).mT
    y = al.for_loop(0, 2, lambda i, y: nn.layer_norm(y @ WEIGHTS + y, 8), y)
    y = nn.scaled_dot_product_attention(y, y, y)
    return y[y > 0.1]


def compiled():
    return al.jit(network).compile(al.Spec((None, 3, None, 6), al.float32))


def images(seed):
    return sample((1 + seed % 5, 3, 3 + seed % 31, 6), seed=seed % 155)


def in_a_new_process(function, *arguments):
    program = f"import {__name__} as m; m.{function.__name__}(*{arguments})"
    program = f"import sys; sys.path = {sys.path!r}; {program}"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=900)


def memory(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * next(int(line.split()[1]) for line in lines if line.startswith(field))


@sizes(320, 10_000)
def test_eight_threads_with_changing_shapes_get_the_results_of_one(count):
    # There are more shapes than plans are kept.
    alone, shared = compiled(), compiled()
    wanted = [alone(images(seed))[0].numpy() for seed in range(155)]

    def run(seed):
        if seed % 50 == 0:
            al.trim_cache()
        results = shared.run_async(images(seed)).result() if seed % 7 == 0 else shared(images(seed))
        np.testing.assert_array_equal(results[0].numpy(), wanted[seed % 155])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(count)))


@pytest.mark.filterwarnings("ignore:.*fork")
@sizes(10, 500)
def test_fork_while_other_threads_are_at_work(count):
    executable, stop = compiled(), threading.Event()
    wanted, total = executable(images(4))[0].numpy(), al.Variable(np.zeros(1 << 16, np.float32))
    advance = al.jit(lambda: total.assign(total + 1)).compile()

    def keep_busy(seed):
        while not stop.is_set():
            executable(images(seed := seed + 1))
            advance()

    def is_sound():
        np.testing.assert_array_equal(executable(images(4))[0].numpy(), wanted)
        try:
            advance()
        except RuntimeError as error:
            return "at the time of fork" in str(error)
        return np.ptp(total.numpy()) == 0

    with ThreadPoolExecutor(2) as pool:
        workers = [pool.submit(keep_busy, seed) for seed in (0, 70)]
        try:
            for _ in range(count):
                time.sleep(0.002)
                if (child := os.fork()) == 0:
                    try:
                        signal.signal(signal.SIGALRM, signal.SIG_DFL)
                        signal.alarm(20)
                        os._exit(not is_sound())
                    finally:
                        os._exit(2)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            stop.set()
        for worker in workers:
            worker.result()


def starve(count):
    import resource

    x, total = sample((24, 3, 60, 6)), al.Variable(np.zeros(1 << 18, np.float32))

    def work():
        def step(x):
            total.assign(total + 1)
            return network(x), al.sort(al.reshape(x, (-1,)) * 2)

        return [y.numpy() for y in al.jit(step)(x)]

    wanted, outcomes = work(), [True]
    limits = resource.getrlimit(resource.RLIMIT_AS)
    for room in np.linspace(0, 12 << 20, count).tolist():
        al.trim_cache()
        resource.setrlimit(resource.RLIMIT_AS, (memory("VmSize") + int(room), limits[1]))
        try:
            found = work()
        except MemoryError:
            found = None
        finally:
            resource.setrlimit(resource.RLIMIT_AS, limits)
        outcomes.append(found is not None)
        assert found is None or all(map(np.array_equal, found, wanted))
        assert (total.numpy() == sum(outcomes)).all()
    assert outcomes[-1] and not all(outcomes)


@on_linux
@sizes(16, 1000)
def test_under_a_memory_cap_a_run_works_or_raises_and_changes_nothing(count):
    in_a_new_process(starve, count)


def assert_flat(step, count):
    for i in range(count // 4):
        step(i)
    before = memory("VmRSS")
    for i in range(count):
        step(i)
    growth = memory("VmRSS") - before
    print(f"{count} of {step.__name__}: {growth} bytes more")
    assert growth < 1 << 20


def operate(count):
    x = al.asarray(sample((4, 8)))

    def ten_operations(i):
        y = al.exp(x[:, : 1 + i % 8] * i) + 1
        y[0] = al.sum(y.mT @ y)
        np.from_dlpack(al.from_dlpack(y.numpy()))
        with pytest.raises(IndexError):
            x[al.asarray([9])]

    assert_flat(ten_operations, count // 10)


def compile_often(count):
    def one_compilation(i):
        w = al.Variable(WEIGHTS)
        function = al.grad(lambda x: al.sum(al.cond(x[0, 0] > 0, al.tanh, al.exp, x @ w)))
        al.jit(function).compile(al.Spec((None, 8), al.float32))(sample((1 + i % 9, 8)))

    assert_flat(one_compilation, count)


@on_linux
@sizes(30_000, 1_000_000)
def test_eager_operations_leave_memory_flat(count):
    in_a_new_process(operate, count)


@on_linux
@sizes(200, 10_000)
def test_compiling_leaves_memory_flat(count):
    in_a_new_process(compile_often, count)


def test_a_view_of_more_than_2_to_the_31_elements():
    x = al.broadcast_to(al.arange(3), (2**31 + 5, 3))
    assert x.size == 3 * (2**31 + 5)
    assert x[2**31 + 4].tolist() == x[al.asarray([-1]), :][0].tolist() == [0, 1, 2]


@pytest.mark.soak
@pytest.mark.parametrize("wrap", [lambda f: f, al.jit], ids=["eager", "compiled"])
def test_a_tensor_of_more_than_2_to_the_31_elements(wrap):
    count = 2**31 + 2**16
    x = al.ones(count, dtype=al.uint8)
    x[-3] = 9
    rows = al.reshape(x, (-1, 2**16))
    for function, wanted in [
        (lambda x: al.sum(x, dtype=al.int64), count + 8),
        (al.argmax, count - 3),
        (lambda x: (x * 2 + 1)[al.asarray([0, count - 3])], [3, 19]),
        (lambda x: al.nonzero(x > 1)[0], [count - 3]),
        (lambda x: al.concat([x[:2], x])[-4:], [1, 9, 1, 1]),
        (lambda x: al.cumulative_sum(x, dtype=al.uint8)[-4:], [253, 6, 7, 8]),
        (lambda x: al.max(al.reshape(x, rows.shape), axis=0)[-4:], [1, 9, 1, 1]),
        (lambda x: al.reshape(al.reshape(x, rows.shape).mT, (-1,))[-2 * rows.shape[0] - 1], 9),
    ]:
        assert wrap(function)(x).tolist() == wanted
