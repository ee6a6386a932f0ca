"""This process's place in the job, and ending the job when one process cannot go on."""

import atexit
import ctypes
import functools
import importlib
import os
import sys
from types import TracebackType
from typing import Any

import numpy as np

# What MPICH, Open MPI, MVAPICH and Slurm set for the processes that they start.
_LAUNCHER_VARIABLES = {
    "PMI_SIZE",
    "PMI_PORT",
    "PMIX_RANK",
    "OMPI_COMM_WORLD_SIZE",
    "MV2_COMM_WORLD_SIZE",
}
_DESCRIPTION_BYTES = 160

# A lone process never starts MPI, which takes time and does not survive a fork.
MPI: Any = None
if _LAUNCHER_VARIABLES & os.environ.keys():
    try:
        MPI = importlib.import_module("mpi4py.MPI")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "running under mpiexec needs mpi4py: install alnico's 'mpi' extra", name="mpi4py"
        ) from error

# A communicator of our own, so that the program's other messages never meet ours.
world: Any = MPI.COMM_WORLD.Dup() if MPI and MPI.COMM_WORLD.size > 1 else None
_has_disagreed = False


def rank() -> int:
    """This process's number, from 0."""
    return int(world.rank) if world else 0


def size() -> int:
    """The number of processes."""
    return int(world.size) if world else 1


@functools.cache
def reads_cuda_memory() -> bool:
    """Whether the MPI library takes buffers on an NVIDIA GPU. Open MPI and MPICH both tell so."""
    query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
    return bool(query and query())


def agree(description: str) -> None:
    """Waits until every rank has said what it does next, and raises unless all say the same.

    Without this, MPI would hang or mix up unrelated buffers.
    """
    global _has_disagreed
    if _has_disagreed:
        raise RuntimeError("the ranks have disagreed before, so the job cannot go on")
    own = np.array([description.encode()], f"S{_DESCRIPTION_BYTES}")
    everyone = np.empty(size(), own.dtype)
    world.Allgather([own, MPI.BYTE], [everyone, MPI.BYTE])
    if others := np.flatnonzero(everyone != everyone[0]).tolist():
        _has_disagreed = True
        first, other = (everyone[index].decode() for index in (0, others[0]))
        raise RuntimeError(
            f"the ranks disagree: rank 0 is at {first}, and rank {others[0]} at {other}"
        )


def _abort(message: str) -> None:
    sys.stdout.flush()
    print(f"alnico: {message}; ending the job", file=sys.stderr, flush=True)
    world.Abort(1)


def _abort_on_error(
    kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    _earlier_hook(kind, error, trace)
    _abort(f"rank {rank()} raised {kind.__name__}: {error}")


def _leave_together() -> None:
    if MPI.Is_finalized():
        return
    try:
        agree("the end of its program")
    except RuntimeError as error:
        _abort(str(error))


if world:
    _earlier_hook, sys.excepthook = sys.excepthook, _abort_on_error
    atexit.register(_leave_together)
