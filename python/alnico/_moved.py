"""The former names of private modules, which pickles from release 0.1 refer to."""

import importlib
import sys

_PACKAGES = {
    "_ops": "blocks creation elementwise indexing linalg manipulation quantization reduction scan"
    " sets sorting",
    "_runtime": "executable library report settings",
    "_tensor": "host inspection",
    "_tracing": "control gradient graph jit tree variable",
    "_weights": "checkpoint safetensors",
}


def register() -> None:
    """Make each former name, such as `alnico._creation`, an alias of today's module."""
    for package, modules in _PACKAGES.items():
        for name in modules.split():
            sys.modules[f"alnico._{name}"] = importlib.import_module(f"alnico.{package}.{name}")
    sys.modules["alnico._async"] = sys.modules["alnico._runtime.jobs"]
