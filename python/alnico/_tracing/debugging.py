"""Switches for finding out what a traced function does. They apply to all threads."""

import contextlib
import os
from collections.abc import Iterator

from alnico import _core


class _Switches:
    """They start as the environment says."""

    def __init__(self) -> None:
        self.skips_jit = _is_set("ALNICO_DISABLE_JIT")
        self.check_nans(_is_set("ALNICO_DEBUG_NANS"))

    def check_nans(self, enable: bool) -> None:
        self.checks_nans = enable
        _core.set_nan_checks(enable)


def _is_set(variable: str) -> bool:
    return os.environ.get(variable, "0") not in ("", "0")


switches = _Switches()


@contextlib.contextmanager
def disable_jit(disable: bool = True) -> Iterator[None]:
    """Within a `with` block, jitted functions, branches and loops run as plain Python.

    `ALNICO_DISABLE_JIT=1` does the same for a whole program.
    """
    before, switches.skips_jit = switches.skips_jit, disable
    try:
        yield
    finally:
        switches.skips_jit = before


@contextlib.contextmanager
def debug_nans(enable: bool = True) -> Iterator[None]:
    """Within a `with` block, the first operation that gives NaN, or makes an infinity from finite
    operands, raises `FloatingPointError`. The message names it and the line that called it.

    It applies to eager code, `jit`, gradients, and executables that are compiled in the block.
    `ALNICO_DEBUG_NANS=1` does the same for a whole program.
    """
    before = switches.checks_nans
    switches.check_nans(bool(enable))
    try:
        yield
    finally:
        switches.check_nans(before)
