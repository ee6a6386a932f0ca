"""Functions whose gradients are computed in a way of the caller's choosing."""

import contextvars
import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

from alnico import _core
from alnico._core import Tensor, as_tensor
from alnico._ops.creation import zeros_like

from . import objects, tree
from .jit import in_order

# The functions whose rules are being traced. A rule usually calls its own function.
_in_rules: contextvars.ContextVar[tuple[Any, ...]] = contextvars.ContextVar("rules", default=())


def checkpoint(function: Callable[..., Any], /) -> Callable[..., Any]:
    """The same function, but its gradient runs it again in place of keeping its intermediates.

    That saves memory and costs time. Random numbers come out the same, and variables are assigned
    once. In a trace it cannot write to its arguments.
    """

    @functools.wraps(function, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        structures: list[tree.Structure] = []

        def body() -> list[Any]:
            leaves: list[Any] = []
            structures.append(tree.flatten(function(*args, **kwargs), tree.is_tensor, leaves))
            return leaves

        def traced() -> Any:
            results = _core.checkpoint(body)
            return tree.unflatten(structures[0], iter(results))

        return _in_trace((args, kwargs), traced, lambda: function(*args, **kwargs))

    return wrapper


class custom_vjp(objects.Wrapper):
    """A function with a gradient of its own, which `defvjp` gives it.

    The arguments at `nondiff_argnums` may be anything, and get no gradient.
    """

    __module__ = "alnico"

    def __init__(
        self, function: Callable[..., Any], /, nondiff_argnums: Sequence[int] = ()
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._fixed = function, sorted(nondiff_argnums)
        self._rules: list[Callable[..., Any]] = []

    def _callees(self) -> Any:
        return self._function, self._rules

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def defvjp(self, fwd: Callable[..., Any], bwd: Callable[..., Any]) -> None:
        """Sets the rules. In a trace, `fwd` takes the function's place.

        `fwd(*args)` gives `(value, residuals)`. `bwd(*nondiff_args, residuals, cotangent)` gives a
        tuple with the cotangent of each other argument, or None for zeros.
        """
        self._rules[:] = fwd, bwd

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Calls the function."""
        if not self._rules:
            raise TypeError("custom_vjp: the function has no rules; give them with defvjp")
        bound = inspect.signature(self._function).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError("custom_vjp: the rules cannot take keyword-only arguments")
        plain = functools.partial(self._function, *bound.args)
        if self in _in_rules.get():
            return plain()
        token = _in_rules.set((*_in_rules.get(), self))
        try:
            return _in_trace(bound.args, functools.partial(self._traced, bound.args), plain)
        finally:
            _in_rules.reset(token)

    def _traced(self, args: tuple[Any, ...]) -> Any:
        fwd, bwd = self._rules
        if any(not 0 <= i < len(args) for i in self._fixed):
            raise TypeError(
                f"custom_vjp: nondiff_argnums is {self._fixed} for {len(args)} arguments"
            )
        free = {i: x for i, x in enumerate(args) if i not in self._fixed}
        leaves: list[Any] = []
        of_arguments = tree.flatten(tuple(free.values()), _is_differentiable, leaves)
        operands = [as_tensor(x) for x in leaves]
        made: list[tree.Structure] = []

        def forward(*inputs: Tensor) -> tuple[list[Any], int]:
            given = zip(free, tree.unflatten(of_arguments, iter(inputs)), strict=True)
            pair = fwd(*(dict(enumerate(args)) | dict(given)).values())
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise TypeError("custom_vjp: the forward rule must give a pair (value, residuals)")
            values: list[Any] = []
            made.append(tree.flatten(pair[0], tree.is_tensor, values))
            count = len(values)
            made.append(tree.flatten(pair[1], tree.is_tensor, values))
            return values, count

        def backward(*inputs: Tensor) -> list[Any]:
            rest = iter(inputs)
            cotangent, residuals = (tree.unflatten(structure, rest) for structure in made)
            found = bwd(*(args[i] for i in self._fixed), residuals, cotangent)
            return [
                zeros_like(x) if cotangent is None else cotangent
                for x, cotangent in zip(operands, _cotangents(of_arguments, found), strict=True)
            ]

        results = _core.custom_vjp(operands, forward, backward)
        return tree.unflatten(made[0], iter(results))


def _is_differentiable(x: Any) -> bool:
    return tree.is_tensor(x) or isinstance(x, float | complex)


def _cotangents(structure: tree.Structure, found: Any) -> list[Any]:
    """One for each leaf. None may stand for a whole container."""
    if found is None or isinstance(structure, tree.Static):
        return [None for _ in tree.paths(structure)]
    if structure is None and tree.is_value(found):
        return [found]
    parts = tree.children_like(structure, found)
    if parts is None:
        raise TypeError(
            "custom_vjp: the backward rule must give a tuple with the structure of the arguments"
        )
    return [leaf for child, part in parts for leaf in _cotangents(child, part)]


def _in_trace(arguments: Any, traced: Callable[[], Any], plain: Callable[[], Any]) -> Any:
    """Outside a trace nothing is differentiated, so the plain function will do."""
    tensors: list[Any] = []
    tree.flatten(arguments, lambda x: isinstance(x, Tensor) and _core.is_traced(x), tensors)
    return in_order(tensors, traced) if tensors or _core.current_graph() else plain()
