"""Asynchronous runs, events, output buffers, and stopping work."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent import futures

import numpy as np
import pytest

import alnico as al
from saved_models import traced

ONES = np.ones(3, np.float32)
PATIENCE = 30


@pytest.fixture
def double():
    return traced(lambda x: x * 2, ("n",))


def counter():
    """Counts down from its input, for ever if that is negative, and counts its finished runs."""
    runs = al.Variable(0, "runs")

    def count(n):
        runs.assign(runs + 1)
        return al.while_loop(lambda i: i != 0, lambda i: i - 1, n)

    return traced(count, (), dtype="int64")


class Log(list):
    def handlers(self):
        return {
            "on_scheduled": lambda *heard: self.append(("scheduled", *heard)),
            "on_completed": lambda *heard: self.append(("completed", *heard)),
        }


def test_output_buffers(double):
    memory = np.arange(6, dtype=np.float32)
    (result,) = double(ONES, out=[memory[:3]])
    assert np.shares_memory(result.numpy(), memory) and memory.tolist() == [2, 2, 2, 3, 4, 5]
    double(memory[1:], out={"output0": memory[:-1]})
    assert memory.tolist() == [4, 4, 6, 8, 10, 5]
    double(memory[:3], out=al.asarray(memory)[::-2])
    assert memory.tolist() == [4, 12, 6, 8, 10, 8]
    assert (
        double.run_async(ONES, out=memory[3:]).result()[0].tolist()
        == memory[3:].tolist()
        == [2] * 3
    )

    flags = np.full(3, 255, np.uint8).view(bool)
    traced(lambda x: x > 1, (3,))(ONES, out=flags)
    assert not flags.any()
    assert al.jit(lambda out: -out).compile(out=al.Spec((), al.float32))(out=1.0)[0].item() == -1


def test_unfit_output_buffers_change_nothing(double):
    stateful = counter()
    for executable, x, fits in (double, ONES, ONES.copy()), (stateful, 3, np.zeros((), np.int64)):
        for error, reason, out in [
            (ValueError, "'output0'.*shape", np.zeros(4, fits.dtype)),
            (TypeError, "float64", fits.astype(float)),
            (ValueError, "read-only", np.broadcast_to(fits, fits.shape)),
            (ValueError, "expected 1 output", [fits, fits]),
            (TypeError, "to write to", [1.0]),
        ]:
            with pytest.raises(error, match=reason):
                executable(x, out=out)
    assert stateful.variables["runs"].item() == 0
    with pytest.raises(ValueError, match="overlap"):
        traced(lambda x: (x + 1, x + 2), (3,))(ONES, out=[ONES.copy()] * 2)


def test_a_buffer_for_a_shape_that_data_decide_is_checked_before_variables_change():
    total = al.Variable(np.zeros(3, np.float32))

    def positives(x):
        total.assign(total + x)
        return x[x > 0]

    executable = traced(positives, (3,))
    with pytest.raises(ValueError, match=r"'output0'.*shape \(3,\), got \(2,\)"):
        executable(ONES, out=np.zeros(2, np.float32))
    assert total.numpy().tolist() == [0, 0, 0]
    assert (
        executable(ONES, out=np.zeros(3, np.float32))[0].tolist()
        == total.numpy().tolist()
        == [1] * 3
    )


def test_many_threads_and_shapes_run_into_their_own_buffers():
    weights = np.arange(6, dtype=np.float32).reshape(2, 3)
    executable = traced(lambda x: (x @ weights) @ weights.T, ("n", 2))

    def work(seed):
        for rows in np.random.default_rng(seed).integers(0, 40, 200):
            x = np.full((rows, 2), seed, np.float32)
            out = np.empty_like(x)
            executable(x, out=out)
            np.testing.assert_array_equal(out, x @ weights @ weights.T)

    with futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_an_executable_may_choose_its_threads():
    script = """
import os, alnico as al
x, counts = al.ones(10**6), []
for threads in None, 1, 4, 4:
    al.jit(lambda x: x + x).compile(x, threads=threads)(x)
    counts.append(len(os.listdir("/proc/self/task")))
print([count - counts[0] for count in counts], al.get_num_threads())"""
    environment = os.environ | {"ALNICO_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed == "[0, 0, 3, 3] 1\n"


def test_handlers_precede_the_future(double):
    log, gate = Log(), al.Event()
    future = double.run_async(ONES, wait=[(gate, 1)], **log.handlers())
    future.add_done_callback(lambda _: (log.append("done"), gate.signal(2)))
    assert isinstance(future, futures.Future) and not future.running() and not log
    gate.signal(1)
    assert gate.wait(2, PATIENCE) and future.result()[0].tolist() == [2, 2, 2]
    assert log == [("scheduled", None, None), ("completed", future.result(), None), "done"]
    assert not future.cancel()


def test_errors_reach_the_future_and_the_handlers():
    log, done = Log(), al.Event()
    lookup = traced(lambda i: al.take(al.ones(2), i), (1,), dtype="int64")
    future = lookup.run_async(np.array([5]), signal=[(done, 3)], **log.handlers())
    assert isinstance(future.exception(PATIENCE), IndexError) and done.value == 3
    assert log == [("scheduled", None, None), ("completed", None, future.exception())]
    assert isinstance(lookup.run_async(np.array([0, 0])).exception(PATIENCE), ValueError)
    with pytest.raises(TypeError, match="missing input"):
        lookup.run_async()
    with pytest.raises(TypeError, match="pairs"):
        lookup.run_async(np.array([0]), wait=(done, 1))
    with pytest.raises(TypeError, match="graph"):
        lookup.run_async(al.Graph().placeholder((1,), al.int64))


def test_a_failing_handler_is_logged(double, caplog):
    future = double.run_async(
        ONES, on_scheduled=lambda *_: 1 / 0, on_completed=lambda *_: sys.exit()
    )
    assert future.result(PATIENCE)[0].tolist() == [2, 2, 2]
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError, SystemExit]


def test_events_order_runs_and_inputs_are_copied_unless_borrowed(double):
    event, x, middle = al.Event(), ONES.copy(), np.zeros(3, np.float32)
    second = double.run_async(middle, borrow=True, wait=[(event, 2)])
    double.run_async(x, out=middle, wait=[(event, 1)], signal=[(event, 2)])
    x[:] = 7
    del double
    gc.collect()
    assert not event.wait(1, timeout=0.01)
    event.signal(1)
    assert second.result(PATIENCE)[0].tolist() == [4, 4, 4]
    event.signal(1)
    assert event.value == 2
    event.signal(2**64 - 1)
    assert event.wait(2**64 - 1, timeout=0)
    with pytest.raises(ValueError, match="-1"):
        event.signal(-1)


def test_runs_of_one_executable_keep_their_order():
    total = al.Variable(0)
    append = traced(lambda digit: total.assign((total * 31 + digit) % 1009), (), dtype="int64")
    wanted = 0
    for digit, future in enumerate([append.run_async(digit) for digit in range(500)]):
        wanted = (wanted * 31 + digit) % 1009
        assert future.result(PATIENCE)[0].item() == wanted


def test_the_queue_is_bounded(double):
    gate = al.Event()
    waiting = [double.run_async(ONES, wait=[(gate, 1)]) for _ in range(4096)]
    with pytest.raises(RuntimeError, match="queue is full"):
        double.run_async(ONES, wait=[(gate, 1)])
    gate.signal(1)
    assert not futures.wait(waiting, PATIENCE).not_done

    submitted = [double.run_async(ONES, on_scheduled=lambda *_: gate.wait(2))]
    feeder = threading.Thread(
        target=lambda: [submitted.append(double.run_async(ONES)) for _ in range(99)]
    )
    feeder.start()
    feeder.join(0.3)
    count = len(submitted)
    gate.signal(2)
    feeder.join()
    assert count <= 65 and len(futures.wait(submitted, PATIENCE).done) == 100


def test_cancelling(double):
    executable, started, done, log = counter(), al.Event(), al.Event(), Log()
    running = executable.run_async(-1, on_scheduled=lambda *_: started.signal(1))
    queued = executable.run_async(1, signal=[(done, 1)], **log.handlers())
    assert started.wait(1, PATIENCE)
    assert double.run_async(ONES).result(PATIENCE)  # Other executables do not wait for it.
    assert queued.cancel() and done.value == 1
    assert [type(error) for _, _, error in log] == [futures.CancelledError] * 2
    assert running.running() and running.cancel() and running.cancelled()
    assert not futures.wait([running, queued], PATIENCE).not_done
    with pytest.raises(futures.CancelledError):
        running.result()
    assert executable.run_async(5).result(PATIENCE) and executable.variables["runs"].item() == 1


def test_cancelling_from_a_handler(double):
    gate, log = al.Event(), Log()
    handlers = log.handlers() | {"on_scheduled": lambda *_: future.cancel()}
    future = double.run_async(ONES, wait=[(gate, 1)], **handlers)
    gate.signal(1)
    assert futures.wait([future], PATIENCE).done and future.cancelled() and len(log) == 1


def test_asyncio(double):
    async def run():
        return await asyncio.wrap_future(double.run_async(ONES))

    assert asyncio.run(run())[0].tolist() == [2, 2, 2]


def test_compiling_with_a_handler():
    graph, heard = al.Graph(), []
    x = graph.placeholder((3,))
    future = graph.compile_async([x], {"y": -x}, on_completed=lambda *args: heard.append(args))
    assert future.result(PATIENCE)(ONES)[0].tolist() == [-1] * 3
    assert heard == [(future.result(), None)]
    twin = graph.placeholder((3,), name="input0")
    future = graph.compile_async([x, twin], [x], on_completed=lambda *args: heard.append(args))
    assert "two inputs are named" in str(future.exception(PATIENCE))
    assert heard[1] == (None, future.exception())


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_its_own_queue(double):
    double.run_async(ONES).result()
    if (child := os.fork()) == 0:
        os._exit(int(double.run_async(ONES).result(PATIENCE)[0][0].item()))
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


def test_leaving_with_work_in_flight():
    script = """
import alnico as al
endless = al.jit(lambda x: al.while_loop(lambda y: y > 0, al.abs, x)).compile(al.ones(()))
for wait in [], [], [(al.Event(), 1)]:
    endless.run_async(1.0, wait=wait, on_completed=lambda _, error: print(type(error).__name__))
del endless"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, b"")
    assert result.stdout.count(b"CancelledError") == 3


def interrupted(work, handler=signal.default_int_handler):
    # A process that a shell starts in the background ignores SIGINT until it has a handler.
    previous = signal.signal(signal.SIGINT, handler)
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        signal.signal(signal.SIGINT, previous)


def test_ctrl_c():
    def multiply(x):
        for _ in range(2000):
            x = al.tanh(x @ x)
        return x

    long = traced(multiply, (1024, 1024))
    long.specialize()
    interrupted(lambda: long(al.ones((1024, 1024))))
    interrupted(lambda: al.Event().wait(1))
    stateful = counter()
    interrupted(lambda: stateful(-1))
    assert stateful.variables["runs"].item() == 0


def test_a_ctrl_c_handler_may_save_the_state(tmp_path):
    executable = counter()

    def save_and_stop(*_):
        executable.save(tmp_path / "checkpoint.alnico")
        raise KeyboardInterrupt

    interrupted(lambda: executable(-1), save_and_stop)
    assert al.load(tmp_path / "checkpoint.alnico").variables["runs"].item() == 0


@pytest.mark.parametrize("route", ["higher value", "another event", "no wait"])
def test_a_cancelled_job_lets_nobody_pass_earlier_work(double, route):
    gate, event, other = al.Event(), al.Event(), al.Event()
    handed_on = al.zeros(3)
    awaited = (other, 1) if route == "another event" else (event, 1)
    first = double.run_async(ONES, out=handed_on, wait=[(gate, 1)], signal=[(event, 1)])
    signal = (other, 1) if route == "another event" else (event, 2)
    second = double.run_async(
        ONES, wait=[(gate if route == "no wait" else event, 1)], signal=[signal]
    )
    third = double.run_async(handed_on, borrow=True, wait=[awaited])
    assert second.cancel() and (event.value, other.value) == (0, 0)
    gate.signal(1)
    assert first.result(PATIENCE) and third.result(PATIENCE)[0].tolist() == [4, 4, 4]
    assert signal[0].wait(signal[1], PATIENCE)
