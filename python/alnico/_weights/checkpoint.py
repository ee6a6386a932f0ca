"""Saving and restoring variables, as safetensors files keyed by name."""

import itertools
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from alnico import _core
from alnico._core import Tensor
from alnico._ops.creation import astype, zeros
from alnico._tensor.inspection import isdtype
from alnico._tracing.variable import Variable

from .safetensors import list_safetensors, load_safetensors, save_safetensors


class Mismatch(NamedTuple):
    """The variables that a checkpoint lacks, and its tensors that no variable took, by name."""

    missing: list[str]
    unused: list[str]


def save_checkpoint(path: str | os.PathLike[str], /, *holders: Any) -> None:
    """Writes the variables of modules, optimisers and dicts, and lone variables by their names.

    They are read at one moment, so no training step is half in the file.
    """
    variables = _collect(holders)
    values = _core.read_variables(variables.values())
    save_safetensors(path, dict(zip(variables, values, strict=True)))


def load_checkpoint(
    path: str | os.PathLike[str], /, *holders: Any, strict: bool = True
) -> Mismatch:
    """Assigns to those variables from whatever `load_safetensors` reads, which may hold others too.

    Floats take their variables' types, and a tied weight may be stored under any of its names. If
    one is missing, or does not fit, none of them changes. Without `strict`, a missing one keeps its
    value instead. The result names those, and the stored tensors that were not used.
    """
    variables = _collect(holders)
    names: dict[Variable, list[str]] = {}
    for name, variable in [*variables.items(), *_named(holders, with_aliases=True)]:
        names.setdefault(variable, []).append(name)
    stored = load_safetensors(path, names=itertools.chain(*names.values()))
    values: dict[Variable, Tensor] = {}
    missing = []
    for variable, aliases in names.items():
        if present := [name for name in aliases if name in stored]:
            values[variable] = _converted(stored[present[0]], variable)
        elif variable._is_optional:
            values[variable] = zeros(variable.shape, dtype=variable.dtype)
        else:
            missing.append(aliases[0])
    if missing and strict:
        listed = ", ".join(map(repr, missing[:5])) + (", ..." if len(missing) > 5 else "")
        raise ValueError(f"{os.fspath(path)}: the checkpoint has no {listed}")
    unused = sorted(list_safetensors(path) - stored.keys())
    _core.write_variables(values, values.values())
    return Mismatch(missing, unused)


def _converted(value: Tensor, variable: Variable) -> Tensor:
    is_alike = any(
        isdtype(value.dtype, kind) and isdtype(variable.dtype, kind)
        for kind in ("real floating", "complex floating")
    )
    return astype(value, variable.dtype, copy=False) if is_alike else value


def _collect(holders: tuple[Any, ...]) -> dict[str, Variable]:
    variables: dict[str, Variable] = {}
    for name, variable in _named(holders):
        if not name:
            raise ValueError("a variable in a checkpoint needs a name")
        if variables.setdefault(name, variable) is not variable:
            raise ValueError(f"two variables are named {name!r}; put their holders in one dict")
    return variables


def _named(holder: Any, with_aliases: bool = False) -> Iterator[tuple[str, Variable]]:
    if isinstance(holder, Variable):
        yield holder.name, holder
    elif isinstance(holder, list | tuple):
        for part in holder:
            yield from _named(part, with_aliases)
    elif isinstance(holder, dict):
        for key, part in holder.items():
            for name, variable in _named(part, with_aliases):
                yield str(key) if part is variable else f"{key}.{name}", variable
    elif with_aliases and hasattr(holder, "_all_paths"):
        yield from holder._all_paths()
    elif hasattr(holder, "variables"):
        yield from holder.variables().items()
    else:
        raise TypeError(f"expected modules, optimisers or variables, got {type(holder).__name__}")
