"""Where the package keeps what a C program needs."""

from pathlib import Path

from alnico import _core

_PREFIX = Path(_core.__file__).parent


def get_include() -> str:
    """The folder of `alnico.h` and `tensor_c.h`."""
    return str(_PREFIX / "include" / "alnico")


def get_library_dir() -> str:
    """The folder of `libalnico`, with its CMake package in `cmake/alnico`, and `pkgconfig`."""
    return str(_PREFIX / "lib")
