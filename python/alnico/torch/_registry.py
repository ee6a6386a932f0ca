"""The table of rules.

A rule is a function that translates one overload of an ATen operator. It gets the positional
arguments of the operator's schema, with their defaults filled in, and those keyword arguments that
it names. One that names `at` gets the `Site`. Its results are converted to the types that PyTorch
inferred, so a rule need only compute in the right one.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch.fx import GraphModule, Node

import alnico as al
from alnico._core import untraced
from alnico._ops.sizes import Dim

from ._values import read_dtype

Function = TypeVar("Function", bound=Callable[..., Any])

RANDOM_STATE = "random_state"

# These say where and how a result is stored, which its inferred type already tells.
_STORAGE_KEYWORDS = frozenset(
    {"device", "dtype", "implicit", "layout", "memory_format", "non_blocking", "pin_memory"}
    | {"sparse_grad", "stable"}
)


class Setting:
    """What the nodes of a program share.

    Without `training`, dropout is left out, and batch norms use their running statistics.
    """

    def __init__(self, training: bool = True, random_state: al.Variable | None = None) -> None:
        self.training, self._random_state = training, random_state

    @property
    def has_drawn(self) -> bool:
        """Whether a rule has needed random numbers."""
        return self._random_state is not None

    @property
    def random_state(self) -> al.Variable:
        """The program's own, which `al.random.seed` decides."""
        if self._random_state is None:
            seed = untraced(lambda: int(al.random.integers(2**62)))
            self._random_state = al.random.Generator(seed, RANDOM_STATE).state
        return self._random_state


@dataclass(frozen=True)
class Site:
    """A node, as its rule sees it."""

    node: Node
    setting: Setting
    # Translates a branch or the body of a loop, for these operands.
    call: Callable[[GraphModule, Sequence[Any]], Sequence[Any]]
    # A rule adds what must hold for the sizes, each with its message.
    checks: list[tuple[Dim, str]] = field(default_factory=list)

    @property
    def fake(self) -> Any:
        """PyTorch's description of the result."""
        return self.node.meta["val"]

    @property
    def dtype(self) -> al.DType:
        """The type of the first result."""
        fake = self.fake
        return read_dtype((fake if isinstance(fake, torch.Tensor) else fake[0]).dtype)

    def fake_operand(self, position: int) -> Any:
        """PyTorch's description of an operand."""
        return torch.fx.map_arg(self.node.args[position], lambda node: node.meta["val"])


class Rule:
    """The translation of an operator."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def _keywords(self) -> frozenset[str]:
        parameters = inspect.signature(self._function).parameters.values()
        return frozenset(p.name for p in parameters if p.kind == p.KEYWORD_ONLY)

    def __call__(self, args: Sequence[Any], kwargs: dict[str, Any], at: Site) -> Any:
        positional, keywords = list(args), {"at": at} if "at" in self._keywords else {}
        target = at.node.target
        schema = target._schema.arguments if isinstance(target, torch._ops.OpOverload) else []
        for argument in schema[len(args) :]:
            value = kwargs.get(argument.name, argument.default_value)
            if not argument.kwarg_only:
                positional.append(value)
            elif argument.name in self._keywords:
                keywords[argument.name] = value
            elif argument.name not in _STORAGE_KEYWORDS and value != argument.default_value:
                raise NotImplementedError(f"the argument '{argument.name}' is not supported")
        return self._function(*positional, **keywords)


RULES: dict[Any, Rule] = {}


def rule(*targets: Any) -> Callable[[Function], Function]:
    """Registers a function for Python functions, or for ATen overloads such as "add.Tensor neg"."""

    def register(function: Function) -> Function:
        for target in targets:
            for name in target.split() if isinstance(target, str) else [target]:
                RULES[name] = Rule(function)
        return function

    return register


def name_of(target: Any) -> str:
    """An operator as a user knows it."""
    if isinstance(target, torch._ops.OpOverload):
        return str(target).removesuffix(".default")
    return getattr(target, "__name__", str(target))


def name_in(node: Node) -> str:
    """The operator that a node calls, which one with side effects hides in a wrapper."""
    is_wrapped = node.target is torch.ops.higher_order.with_effects
    return name_of(node.args[1] if is_wrapped else node.target)


@functools.cache
def find_rule(target: Any) -> Rule | None:
    """The rule for what a node calls."""
    if isinstance(target, torch._ops.OpOverload):
        return RULES.get(name_of(target).removeprefix("aten."))
    return RULES.get(target)
