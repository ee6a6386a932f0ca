"""The base of layers and models."""

from collections.abc import Iterator, Mapping
from typing import Any

from alnico._tensor.inspection import isdtype
from alnico._tracing.tree import Structured, attributes, is_dataclass, is_number, is_tensor
from alnico._tracing.variable import Variable


class _Naming(type):
    # An outer module is finished last, so its longer paths are the ones that stay.
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        module = super().__call__(*args, **kwargs)
        for path, variable in module.variables().items():
            variable.name = path
        return module


class Module(Structured, metaclass=_Naming):
    """A layer or model: variables and other modules as attributes, and a `__call__` of its own.

    They may also lie in lists, tuples and dicts. Once it is built, each variable is named after its
    path, such as "blocks.0.weight". Setting an attribute that is a variable to a tensor assigns to
    that variable; setting it to another variable replaces it.
    """

    def __setattr__(self, name: str, value: Any) -> None:
        held = vars(self).get(name)
        is_value = (is_tensor(value) or is_number(value)) and not isinstance(value, Variable)
        if not isinstance(held, Variable) or not is_value:
            return super().__setattr__(name, value)
        try:
            held.assign(value)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{error}; to replace '{name}', set it to an al.Variable") from None

    def variables(self) -> dict[str, Variable]:
        """All its variables by path, each once: parameters, statistics and random state."""
        return dict(_find_variables(self, (), set()))

    def _all_paths(self) -> Iterator[tuple[str, Variable]]:
        """The same, but a tied weight comes under each of its names."""
        return _find_variables(self, (), set(), repeats=True)

    def parameters(self) -> dict[str, Variable]:
        """Those of its variables that training changes by their gradients."""
        return {
            path: variable
            for path, variable in self.variables().items()
            if variable.trainable and isdtype(variable.dtype, ("real floating", "complex floating"))
        }


def _find_variables(
    holder: Any, path: tuple[str, ...], seen: set[int], repeats: bool = False
) -> Iterator[tuple[str, Variable]]:
    """The variables in nested modules, containers and dataclasses, with their first paths.

    With `repeats`, they come once for each path that has no cycle.
    """
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if isinstance(holder, Variable):
        yield ".".join(path), holder
    elif isinstance(holder, Module | Mapping | list | tuple) or is_dataclass(holder):
        parts = holder if isinstance(holder, Mapping | list | tuple) else attributes(holder)
        for key, part in parts.items() if isinstance(parts, Mapping) else enumerate(parts):
            yield from _find_variables(part, (*path, str(key)), seen, repeats)
    if repeats:
        seen.remove(id(holder))
