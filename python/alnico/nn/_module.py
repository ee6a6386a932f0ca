"""The base of layers and models."""

from collections.abc import Iterator, Mapping
from typing import Any

from alnico._tensor.inspection import isdtype
from alnico._tracing.variable import Variable


class _Naming(type):
    # An outer module is finished last, so its longer paths are the ones that stay.
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        module = super().__call__(*args, **kwargs)
        for path, variable in module.variables().items():
            variable.name = path
        return module


class Module(metaclass=_Naming):
    """A layer or model: variables and other modules as attributes, and a `__call__` of its own.

    They may also lie in lists, tuples and dicts. Once it is built, each variable is named after its
    path, such as "blocks.0.weight".
    """

    def variables(self) -> dict[str, Variable]:
        """All its variables by path, each once: parameters, statistics and random state."""
        return dict(_find_variables(self))

    def parameters(self) -> dict[str, Variable]:
        """Those of its variables that training changes by their gradients."""
        return {
            path: variable
            for path, variable in self.variables().items()
            if variable.trainable and isdtype(variable.dtype, ("real floating", "complex floating"))
        }


def _find_variables(
    holder: Any, path: tuple[str, ...] = (), seen: set[int] | None = None
) -> Iterator[tuple[str, Variable]]:
    """The variables in nested modules, lists, tuples and dicts, with their first paths."""
    seen = set() if seen is None else seen
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if isinstance(holder, Variable):
        yield ".".join(path), holder
    elif isinstance(holder, Module | Mapping | list | tuple):
        parts = vars(holder) if isinstance(holder, Module) else holder
        for key, part in parts.items() if isinstance(parts, Mapping) else enumerate(parts):
            yield from _find_variables(part, (*path, str(key)), seen)
