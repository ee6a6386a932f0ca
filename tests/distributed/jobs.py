"""What each rank runs: `python jobs.py JOB ARGUMENTS`."""

import os
import signal
import sys

import numpy as np

import alnico as al
from alnico import nn

SAMPLES = 12


def network(seed):
    al.random.seed(seed)
    return nn.Sequential(nn.Linear(5, 16), nn.gelu, nn.Linear(16, 3))


def batch(step, share):
    random = np.random.default_rng(step)
    x, y = random.standard_normal((SAMPLES, 5), np.float32), random.integers(3, size=SAMPLES)
    return x[share], y[share]


def collectives(dist):
    everyone = np.random.default_rng(0).integers(-9, 9, (dist.size(), 4, 6))
    for device in al.devices():
        for dtype in al.float32, al.bfloat16, al.int64:
            x = al.asarray(everyone[dist.rank()], dtype=dtype, device=device).mT

            def exchange(x):
                dist.barrier()
                return [dist.all_reduce(x, op) for op in ("sum", "min", "max")], dist.broadcast(
                    x, 1
                )

            for run in exchange, al.jit(exchange):
                totals, copy = run(x)
                wanted = everyone.sum(0), everyone.min(0), everyone.max(0), everyone[1]
                assert [y.mT.tolist() for y in (*totals, copy)] == [y.tolist() for y in wanted]
                assert {(y.dtype, y.device) for y in (*totals, copy)} == {(dtype, device)}

    # Only one rank's operand changes, and only that one uses the result. Neither may skip its part.
    own = al.Variable(1.0)
    total = al.jit(lambda: [dist.all_reduce(own, "mean")][: dist.rank() == 0])
    for value in 1, 7:
        if dist.rank() == 0:
            own.assign(value)
        assert [x.item() for x in total()] == [(value + 2) / 3][: dist.rank() == 0]


def train(dist, path):
    model = network(seed=dist.rank())
    optimizer = dist.DataParallel(al.optim.AdamW(model, 0.01))
    if os.path.exists(path):
        al.load_checkpoint(path, model, optimizer)
    step = al.jit(lambda x, y: optimizer.minimize(nn.cross_entropy(model(x), y)))
    for _ in range(4):
        step(*batch(optimizer.step.item(), slice(dist.rank(), None, dist.size())))
    if dist.rank() == dist.size() - 1:
        al.save_checkpoint(path, model, optimizer)


def fail(dist, fault):
    length = 2
    if dist.rank() == 1:
        if fault == "raises":
            raise ZeroDivisionError
        if fault == "leaves":
            sys.exit()
        if fault == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        length = 3
    al.jit(lambda x: dist.all_reduce(x))(al.ones(length))


if __name__ == "__main__":
    import alnico.distributed

    al.set_num_threads(1)
    globals()[sys.argv[1]](alnico.distributed, *sys.argv[2:])
