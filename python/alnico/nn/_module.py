"""The base of layers and models."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from alnico._tensor.inspection import isdtype
from alnico._tracing.tree import Structured, attributes, is_dataclass, is_number, is_tensor
from alnico._tracing.variable import Variable


class _Naming(type):
    # An outer module is finished last, so its longer paths are the ones that stay.
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        module = super().__call__(*args, **kwargs)
        module._name_variables()
        return module


class Module(Structured, metaclass=_Naming):
    """A layer or model: variables and other modules as attributes, and a `__call__` of its own.

    They may also lie in lists, tuples and dicts. Once it is built, each variable is named after its
    path, such as "blocks.0.weight". Setting an attribute that is a variable to a tensor assigns to
    that variable; setting it to another variable replaces it.
    """

    # The attributes that `add_lora` adapts by default.
    _linear_weights: Collection[str] = ()
    # Those that PyTorch's `state_dict` would not have.
    _unsaved: Collection[str] = ()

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
        return {path: x for path, x in find_parts(self) if isinstance(x, Variable)}

    def _all_paths(self) -> Iterator[tuple[str, Variable]]:
        """The same, but a tied weight comes under each of its names."""
        return ((path, x) for path, x in find_parts(self, repeats=True) if isinstance(x, Variable))

    def _name_variables(self) -> None:
        for path, variable in self.variables().items():
            variable.name = path

    def _parts(self) -> dict[str, Any]:
        """What it holds, by name. An empty name adds nothing to a path."""
        return attributes(self)

    def parameters(self) -> dict[str, Variable]:
        """Those of its variables that training changes by their gradients."""
        return {
            path: variable
            for path, variable in self.variables().items()
            if variable.trainable and isdtype(variable.dtype, ("real floating", "complex floating"))
        }


def find_parts(root: Any, repeats: bool = False) -> Iterator[tuple[str, Any]]:
    """All that lies in nested modules, containers and dataclasses, with its first path.

    With `repeats`, a part comes once for each path that has no cycle.
    """
    seen: set[int] = set()

    def visit(holder: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
        if id(holder) in seen:
            return
        seen.add(id(holder))
        yield ".".join(filter(None, path)), holder
        if isinstance(holder, Module):
            parts = holder._parts()
        else:
            parts = attributes(holder) if is_dataclass(holder) else holder
        if isinstance(parts, Mapping | list | tuple):
            for key, part in parts.items() if isinstance(parts, Mapping) else enumerate(parts):
                yield from visit(part, (*path, str(key)))
        if repeats:
            seen.remove(id(holder))

    return visit(root, ())
