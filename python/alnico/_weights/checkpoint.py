"""Saving and restoring variables, as safetensors files keyed by name."""

import os
from collections.abc import Iterator
from typing import Any

from alnico import _core
from alnico._tracing.variable import Variable

from .safetensors import load_safetensors, save_safetensors


def save_checkpoint(path: str | os.PathLike[str], /, *holders: Any) -> None:
    """Writes the variables of modules, optimisers and dicts, and lone variables by their names.

    They are read at one moment, so no training step is half in the file.
    """
    variables = _collect(holders)
    values = _core.read_variables(variables.values())
    save_safetensors(path, dict(zip(variables, values, strict=True)))


def load_checkpoint(path: str | os.PathLike[str], /, *holders: Any) -> None:
    """Assigns to those variables from a file, which may hold others too.

    If one is missing, or has another shape or type, none of them changes.
    """
    variables, stored = _collect(holders), load_safetensors(path)
    if missing := [name for name in variables if name not in stored]:
        listed = ", ".join(map(repr, missing[:5])) + (", ..." if len(missing) > 5 else "")
        raise ValueError(f"{os.fspath(path)}: the checkpoint has no {listed}")
    _core.write_variables(variables.values(), [stored[name] for name in variables])


def _collect(holders: tuple[Any, ...]) -> dict[str, Variable]:
    variables: dict[str, Variable] = {}
    for name, variable in _named(holders):
        if not name:
            raise ValueError("a variable in a checkpoint needs a name")
        if variables.setdefault(name, variable) is not variable:
            raise ValueError(f"two variables are named {name!r}; put their holders in one dict")
    return variables


def _named(holder: Any) -> Iterator[tuple[str, Variable]]:
    if isinstance(holder, Variable):
        yield holder.name, holder
    elif isinstance(holder, list | tuple):
        for part in holder:
            yield from _named(part)
    elif isinstance(holder, dict):
        for key, part in holder.items():
            for name, variable in _named(part):
                yield str(key) if part is variable else f"{key}.{name}", variable
    elif hasattr(holder, "variables"):
        yield from holder.variables().items()
    else:
        raise TypeError(f"expected modules, optimisers or variables, got {type(holder).__name__}")
