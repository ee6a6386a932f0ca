"""The table of operators.

An operator is a function whose positional parameters are a node's inputs and whose keywords are its
attributes, with ONNX's defaults. An attribute that a later opset turned into an input is therefore
one parameter, and an attribute that the function does not name is refused. A function that names
`outputs` is told how many the node has.
"""

import inspect
import typing
from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

from ._values import Value, to_tensor

OLDEST_OPSET = 7

Function = TypeVar("Function", bound=Callable[..., Any])


class Operator:
    """The translation of one version of an ONNX operator."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._signature = inspect.signature(function)

    def __call__(
        self, inputs: Sequence[Value | None], attributes: dict[str, Any], outputs: int
    ) -> Sequence[Value]:
        parameters = self._signature.parameters
        for name in attributes:
            if name not in parameters:
                raise NotImplementedError(f"the attribute '{name}' is not supported")
        if "outputs" in parameters:
            attributes = {**attributes, "outputs": outputs}
        self._signature.bind(*inputs, **attributes)

        # The last positional parameter takes all further inputs.
        slots = [p for p in parameters.values() if p.kind != p.KEYWORD_ONLY]
        arguments = [_convert(slots[min(i, len(slots) - 1)], x) for i, x in enumerate(inputs)]
        results = self._function(*arguments, **attributes)
        return results if isinstance(results, tuple | list) else (results,)


# By name, then by the first opset to which each applies.
OPERATORS: dict[str, dict[int, Operator]] = {}


def operator(name: str, since: int = OLDEST_OPSET) -> Callable[[Function], Function]:
    """Register a function as the operator `name`, from opset `since` on."""

    def register(function: Function) -> Function:
        OPERATORS.setdefault(name, {})[since] = Operator(function)
        return function

    return register


def find_operator(name: str, opset: int) -> Operator | None:
    """The version of an operator that applies in an opset."""
    versions = [since for since in OPERATORS.get(name, ()) if since <= opset]
    return OPERATORS[name][max(versions)] if versions else None


def require(name: str, value: object, supported: Collection[object]) -> None:
    """Refuse an attribute's value unless it is among the supported ones."""
    if value not in supported:
        choices = " or ".join(map(repr, supported))
        raise NotImplementedError(f"{name}={value!r} is not supported, only {choices}")


def _convert(parameter: inspect.Parameter, value: Value | None) -> Any:
    if value is None:
        if parameter.default is parameter.empty:
            raise ValueError(f"the input '{parameter.name}' is missing")
        return parameter.default
    hints = parameter.annotation, *typing.get_args(parameter.annotation)
    convert = next((h.__metadata__[0] for h in hints if hasattr(h, "__metadata__")), to_tensor)
    try:
        return convert(value)
    except NotImplementedError as error:
        raise NotImplementedError(f"the input '{parameter.name}': {error}") from None
