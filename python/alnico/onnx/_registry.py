"""The table of operators.

An operator is a function whose positional parameters are a node's inputs and whose keywords are its
attributes, with ONNX's defaults. An attribute that a later opset turned into an input is therefore
one parameter, and an attribute that the function does not name is refused. A function that names
`outputs` is told how many the node has.
"""

import inspect
import typing
from collections.abc import Callable, Collection, Sequence
from functools import cache, cached_property
from types import NoneType
from typing import Any, Literal, TypeVar

from alnico import Tensor

from ._values import Value, is_known, to_tensor

OLDEST_OPSET = 7

Function = TypeVar("Function", bound=Callable[..., Any])
# Whether an operator runs on import when all its inputs are known then.
Folding = Literal["always", "if_small", "never"]


class Operator:
    """The translation of one version of an ONNX operator."""

    def __init__(self, function: Callable[..., Any], folding: Folding) -> None:
        self._function = function
        self.folding = folding

    @cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        return dict(inspect.signature(self._function).parameters)

    @cached_property
    def _slots(self) -> list[tuple[inspect.Parameter, Callable[[Value], Any]]]:
        """Each positional parameter, and what converts an input for it."""
        slots = []
        for p in self._parameters.values():
            hints = p.annotation, *typing.get_args(p.annotation)
            converters = (h.__metadata__[0] for h in hints if hasattr(h, "__metadata__"))
            if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD):
                slots.append((p, next(converters, to_tensor)))
        return slots

    def __call__(
        self,
        inputs: Sequence[Value | None],
        attributes: dict[str, Any],
        outputs: int,
        lift: Callable[[Tensor], Tensor] | None = None,
    ) -> Sequence[Value]:
        """`lift` moves eager tensors into the graph, so that nothing is computed now."""
        parameters, slots, inputs = self._parameters, self._slots, list(inputs)
        for name in attributes:
            if name not in parameters and all(p.kind != p.VAR_KEYWORD for p in parameters.values()):
                raise NotImplementedError(f"the attribute '{name}' is not supported")
        if "outputs" in parameters:
            attributes = {**attributes, "outputs": outputs}
        while inputs and inputs[-1] is None:
            inputs.pop()
        if len(inputs) > len(slots) and not any(p.kind == p.VAR_POSITIONAL for p, _ in slots):
            raise ValueError(f"it has too many inputs: {len(inputs)}, for at most {len(slots)}")

        # The last positional parameter takes all further inputs.
        arguments = []
        for i, value in enumerate(inputs):
            parameter, convert = slots[min(i, len(slots) - 1)]
            x = _convert(parameter, convert, value)
            arguments.append(lift(x) if lift and convert is to_tensor and is_known(x) else x)
        results = self._function(*arguments, **attributes)
        return results if isinstance(results, tuple | list) else (results,)


# By name, then by the first opset to which each applies.
OPERATORS: dict[str, dict[int, Operator]] = {}


def operator(
    name: str, since: int = OLDEST_OPSET, folding: Folding = "always"
) -> Callable[[Function], Function]:
    """Register a function as the operator `name`, from opset `since` on."""

    def register(function: Function) -> Function:
        OPERATORS.setdefault(name, {})[since] = Operator(function, folding)
        return function

    return register


@cache
def find_operator(name: str, opset: int) -> Operator | None:
    """The version of an operator that applies in an opset."""
    versions = [since for since in OPERATORS.get(name, ()) if since <= opset]
    return OPERATORS[name][max(versions)] if versions else None


def require(name: str, value: object, supported: Collection[object]) -> None:
    """Refuse an attribute's value unless it is among the supported ones."""
    if value not in supported:
        choices = " or ".join(map(repr, supported))
        raise NotImplementedError(f"{name}={value!r} is not supported, only {choices}")


def _convert(
    parameter: inspect.Parameter, convert: Callable[[Value], Any], value: Value | None
) -> Any:
    if value is None:
        if parameter.kind == parameter.VAR_POSITIONAL and NoneType in typing.get_args(
            parameter.annotation
        ):
            return None
        if parameter.default is parameter.empty:
            raise ValueError(f"the input '{parameter.name}' is missing")
        return parameter.default
    try:
        return convert(value)
    except NotImplementedError as error:
        raise type(error)(f"the input '{parameter.name}': {error}") from None
