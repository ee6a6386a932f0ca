"""Jobs of several processes on this machine, against one process and against NumPy."""

import importlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import alnico as al

HERE = Path(__file__).parent


def launch(ranks, *arguments):
    importlib.import_module("mpi4py")  # So that `make test` skips the test if it is missing.
    mpiexec = Path(sys.executable).with_name("mpiexec")
    command = [mpiexec, "-n", str(ranks), sys.executable, HERE / "jobs.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def succeed(ranks, *arguments):
    result = launch(ranks, *arguments)
    assert result.returncode == 0, result.stderr


def test_collectives():
    succeed(3, "collectives")


def test_ranks_match_one_process_and_resume_on_any_number(tmp_path):
    from jobs import SAMPLES, batch, network

    model = network(seed=0)
    optimizer = al.optim.AdamW(model, 0.01)
    step = al.jit(lambda x, y: optimizer.minimize(al.nn.cross_entropy(model(x), y)))
    path = tmp_path / "checkpoint"
    for ranks in 2, 3:  # The second job resumes from the first.
        succeed(ranks, "train", path)
        for _ in range(4):
            step(*batch(optimizer.step.item(), slice(SAMPLES)))
        found = al.load_safetensors(path)
        for name, variable in (model.variables() | optimizer.variables()).items():
            np.testing.assert_allclose(found[name].numpy(), variable.numpy(), atol=2e-6)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raises", "rank 1 raised ZeroDivisionError"),
        ("leaves", "rank 1 at the end of its program"),
        ("differs", "float32[3]"),
        ("dies", "Killed"),
    ],
)
def test_a_rank_that_fails_ends_the_job(fault, message):
    result = launch(2, "fail", fault)
    assert result.returncode != 0
    assert message in result.stdout + result.stderr


def test_a_lone_process_needs_no_mpi():
    program = """if True:
        import sys
        sys.modules["mpi4py"] = None
        import alnico as al, alnico.distributed as dist
        w = al.Variable(1.0)
        dist.DataParallel(al.optim.SGD([w], 0.5)).update([dist.all_reduce(1.0, "mean")])
        dist.barrier()
        assert (dist.rank(), dist.size(), dist.broadcast(w).item()) == (0, 1, 0.5)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
    result = subprocess.run(
        ["env", "PMI_SIZE=2", sys.executable, "-c", program], capture_output=True, text=True
    )
    assert "needs mpi4py" in result.stderr
