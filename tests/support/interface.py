"""The public interface of the installed alnico, as data.

    python tests/support/interface.py > tests/data/interface-VERSION.json

records a release, which test_released.py then holds every later one to.
"""

import contextlib
import ctypes
import importlib
import inspect
import io
import json
import re
import runpy
import sys
from pathlib import Path

import alnico as al

MODULES = ["", ".nn", ".fft", ".random", ".image", ".sparse", ".optim", ".onnx", ".onnx.backend"]
COMMANDS = ["inspect", "convert", "run", "bench", "check"]


def library():
    return ctypes.CDLL(min(map(str, Path(al.get_library_dir()).glob("libalnico.*"))))


def public_values():
    """Each name in an `__all__`, and each public member of its classes."""
    for suffix in MODULES:
        module = importlib.import_module(f"alnico{suffix}")
        for name in module.__all__:
            value = getattr(module, name)
            yield f"{module.__name__}:{name}", value
            for member in dir(value) if inspect.isclass(value) else ():
                if member[0] != "_" or member == "__call__":
                    yield f"{module.__name__}:{name}.{member}", getattr(value, member)


def parameters(value):
    """Such as `POSITIONAL_ONLY x` and `KEYWORD_ONLY axis=None`, or None for what has none."""
    function = value.__init__ if inspect.isclass(value) else value
    if not inspect.isfunction(function):
        return None
    return [
        f"{p.kind.name} {p.name}" + ("" if p.default is p.empty else f"={p.default!r}")
        for p in inspect.signature(function).parameters.values()
    ]


def pickled_names():
    """Where pickle looks for the public functions and classes."""
    kinds = (v for _, v in public_values() if inspect.isclass(v) or inspect.isfunction(v))
    names = {f"{v.__module__}:{v.__qualname__}" for v in kinds}
    return sorted(name for name in names if name.startswith("alnico") and "<" not in name)


def c_functions():
    text = "".join(path.read_text() for path in Path(al.get_include()).glob("*.h"))
    code = re.sub(r"//.*|/\*(?s:.*?)\*/", "", text)
    names = set(re.findall(r"alnico_\w+", code))
    return sorted(name for name in names if hasattr(library(), name))


def operations():
    describe = library().alnico_operation_signature
    describe.restype, describe.argtypes = ctypes.c_char_p, [ctypes.c_size_t]
    texts = (describe(i).decode() for i in range(library().alnico_operation_count()))
    return {text.partition("(")[0]: text for text in texts}


def flags(command):
    """Those that the command's help mentions."""
    arguments, sys.argv = sys.argv, ["alnico", command, "--help"]
    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        runpy.run_module("alnico", run_name="__main__")
    sys.argv = arguments
    return sorted(set(re.findall(r"(?<![\w-])--?[a-z]+", printed.getvalue())))


if __name__ == "__main__":
    record = {
        "python": {name: parameters(value) for name, value in public_values()},
        "pickled names": dict.fromkeys(pickled_names()),
        "c": dict.fromkeys(c_functions()),
        "operations": operations(),
        "commands": {command: flags(command) for command in COMMANDS},
    }
    # One entry to a line.
    sections = []
    for title, entries in record.items():
        lines = (json.dumps({name: value})[1:-1] for name, value in entries.items())
        sections.append(f'"{title}": {{\n' + ",\n".join(lines) + "\n}")
    print("{" + ",\n".join(sections) + "}")
