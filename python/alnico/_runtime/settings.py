"""Devices, threads and memory, for the whole process."""

import os
import sys

from alnico import _core

_core.set_package_folders([os.fsencode(folder) for folder in sys.path if os.path.isabs(folder)])


def devices() -> list[str]:
    """The names of the devices that can be used here."""
    return list(_core.devices())


def synchronize(device: str) -> None:
    """Waits for a device's work, and raises any error that this thread's calls met there."""
    _core.synchronize(device)


def set_num_threads(count: int, /) -> None:
    """Sets the number of CPU threads. Results do not depend on it."""
    _core.set_thread_count(count)


def get_num_threads() -> int:
    """The number of CPU threads: by default ALNICO_NUM_THREADS, else the CPUs available."""
    return _core.thread_count()


def set_cache_limit(size: int, /) -> None:
    """Limits the bytes of unused memory that are kept for later tensors and runs."""
    _core.set_cache_limit(size)


def trim_cache() -> None:
    """Returns all unused memory to the system."""
    _core.trim_cache()


def cpu_instruction_set() -> str:
    """The CPU kernels in use: "baseline", "avx2", "avx512" or "neon". See ALNICO_ISA."""
    return _core.cpu_instruction_set()
