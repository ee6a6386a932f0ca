"""Training in several processes, which `mpiexec` starts. It needs the `mpi` extra.

A program that is started alone is rank 0 of 1, with or without that extra.
"""

from ._collectives import all_reduce, barrier, broadcast
from ._job import rank, size
from ._parallel import DataParallel

__all__ = ["DataParallel", "all_reduce", "barrier", "broadcast", "rank", "size"]
