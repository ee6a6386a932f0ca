"""Building a C program against the installed library. The tests use it too."""

import subprocess
from pathlib import Path

import alnico as al


def build_c(source: Path, folder: Path) -> Path:
    """Compiles one file into a program in `folder`."""
    program, libraries = folder / source.stem, al.get_library_dir()
    flags = [f"-I{al.get_include()}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lalnico"]
    subprocess.run(["cc", "-O2", source, *flags, "-o", program], check=True)
    return program
