"""Where the package keeps what a C program needs."""

import os

from alnico import _core

_PREFIX = os.path.dirname(_core.__file__)


def get_include() -> str:
    """The folder of `alnico.h` and `tensor_c.h`."""
    return os.path.join(_PREFIX, "include", "alnico")


def get_library_dir() -> str:
    """The folder of `libalnico`, with its CMake package in `cmake/alnico`, and `pkgconfig`."""
    return os.path.join(_PREFIX, "lib")
