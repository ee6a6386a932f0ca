"""The base of the trainable models that the importers make."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from alnico._core import Tensor
from alnico._tracing.jit import jit
from alnico._tracing.variable import Variable

from ._module import Module


class Source(Protocol):
    """A model without its weights, which is translated again for each trace."""

    def bind(self, inputs: tuple[Any, ...], named: Mapping[str, Any]) -> list[Any]:
        """The inputs of a call, in the model's order."""

    def trace(
        self, weights: Mapping[str, Any], inputs: list[Any], training: bool
    ) -> tuple[Tensor, ...]:
        """Adds the model to the open graph."""


class ImportedModel(Module):
    """An imported model. Each weight is an attribute with its whole name in the source."""

    def __init__(
        self,
        source: Source,
        weights: Mapping[str, Variable],
        linear_weights: Iterable[str],
        **options: Any,
    ) -> None:
        self._source, self._linear_weights = source, frozenset(linear_weights)
        self._run = jit(ImportedModel._trace, **options)
        for name, variable in weights.items():
            if hasattr(self, name):
                raise ValueError(f"the weight '{name}' has the name of an attribute of nn.Module")
            setattr(self, name, variable)

    def __call__(self, /, *inputs: Any, training: bool = True, **named: Any) -> tuple[Tensor, ...]:
        """Runs the model as it was exported, or without `training` turns its dropout off.

        Its batch norms then use their running statistics too.
        """
        return self._run(self, self._source.bind(inputs, named), training)

    def _trace(self, inputs: list[Any], training: bool) -> tuple[Tensor, ...]:
        return self._source.trace(vars(self), inputs, training)
