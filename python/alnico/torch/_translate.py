"""Translating a functional graph of ATen operators, node by node."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

import alnico as al
from alnico import Tensor
from alnico._core import apply, current_graph, same_size
from alnico._ops.sizes import Dim
from alnico.nn._low_rank import LoRA, dense

# Importing a family registers its rules.
from . import (  # noqa: F401
    _backward,
    _control,
    _convolution,
    _creation,
    _elementwise,
    _factorization,
    _fourier,
    _indexing,
    _layers,
    _linalg,
    _random,
    _reduction,
    _resampling,
    _shape,
    _sizes,
    _special,
)
from ._linalg import weight_operand
from ._registry import Setting, Site, find_rule, name_in, name_of
from ._values import cast, from_torch, read_dtype, require_dense

# What a rule, or an operation behind it, raises for a call that it does not take.
REFUSALS = (NotImplementedError, ValueError, TypeError, IndexError, OverflowError)


class UnsupportedError(NotImplementedError):
    """Lists every operator of a graph that could not be translated."""

    def __init__(self, reasons: dict[str, str]) -> None:
        super().__init__(f"alnico does not support these operators: {describe(reasons)}")
        self.reasons = reasons

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reasons,)


def describe(reasons: dict[str, str]) -> str:
    """Operators by name, each with the reason if it has a rule that refused."""
    return ", ".join(f"{name} ({why})" if why else name for name, why in sorted(reasons.items()))


class Translator:
    """Adds the nodes of one graph, branch or loop body to the open graph."""

    def __init__(self, setting: Setting) -> None:
        self.setting = setting
        self.checks: list[tuple[Dim, str]] = []
        # Our size for each of PyTorch's formulas.
        self._sizes: dict[Any, Dim] = {}

    def run(self, module: GraphModule, inputs: Sequence[Any]) -> list[Any]:
        """The outputs of a whole graph."""
        values = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
        for node, x in values.items():
            if isinstance(x, Tensor) and isinstance(fake := node.meta.get("val"), torch.Tensor):
                self._usual_shape(x, fake)
        reasons: dict[str, str] = {}
        for node in module.graph.nodes:
            if node.op in ("placeholder", "output"):
                continue
            try:
                if all(operand in values for operand in node.all_input_nodes):
                    values[node] = self.evaluate(node, values.__getitem__)
                else:  # It follows a refused node, and can only be looked up.
                    reasons = _without_rules([node]) | reasons
            except UnsupportedError as error:
                reasons |= error.reasons
            except REFUSALS as error:
                if not find_rule(node.target):
                    reasons[name_in(node)] = ""
                elif isinstance(error, NotImplementedError):
                    reasons[name_of(node.target)] = str(error)
                else:
                    raise type(error)(f"{name_of(node.target)} '{node.name}': {error}") from None
        if reasons:
            raise UnsupportedError(reasons)
        results = torch.fx.map_arg(module.graph.output_node().args[0], values.__getitem__)
        return self.guard(list(results) if isinstance(results, Sequence) else [results])

    def evaluate(self, node: Node, value_of: Callable[[Node], Any]) -> Any:
        """A node's result, given those of its operands."""
        if node.op == "get_attr":
            held = attribute_of(node)
            return as_traced(from_torch(held)) if isinstance(held, torch.Tensor) else held
        if (rule := find_rule(node.target)) is None:
            raise NotImplementedError
        adapted = weight_operand(node)

        def operand(source: Node) -> Any:
            value = value_of(source)
            is_kept = source is adapted and node.args.count(source) == 1
            return dense(value) if isinstance(value, LoRA) and not is_kept else value

        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), operand)
        result = rule(args, kwargs, Site(node, self.setting, self._call, self.checks))
        if node.target is operator.getitem:
            if result is None:
                parent = name_of(node.args[0].target)
                raise UnsupportedError({parent: f"its result {node.args[1]} is not supported"})
            return result
        return self._conformed(result, node.meta.get("val"))

    def guard(self, results: list[Any]) -> list[Any]:
        """The results, of which the first tensor now needs all the checks."""
        results = list(map(dense, results))
        first = next((i for i, x in enumerate(results) if isinstance(x, Tensor)), None)
        for condition, message in self.checks:
            if first is not None and condition != 1:
                results[first] = apply(
                    "assume", results[first], condition=condition, message=message
                )
        return results

    def _conformed(self, result: Any, fake: Any) -> Any:
        """A result in the type that PyTorch inferred. Any other shape than its own is refused."""
        if isinstance(fake, Sequence) and isinstance(result, Sequence):
            return [self._conformed(x, like) for x, like in zip(result, fake, strict=True)]
        if not isinstance(fake, torch.Tensor) or result is None:
            return result
        require_dense(fake)
        x = cast(result, read_dtype(fake.dtype))
        if fake.ndim == 0 and x.shape == (1,):  # See `with_axis`.
            x = al.reshape(x, ())
        if x.ndim != fake.ndim or any(
            isinstance(ours, int) and isinstance(theirs, int) and ours != theirs
            for ours, theirs in zip(x.shape, fake.shape, strict=True)
        ):
            raise NotImplementedError(f"it would give shape {x.shape}, not {tuple(fake.shape)}")
        shape = self._usual_shape(x, fake)
        return x if all(map(same_size, x.shape, shape)) else al.reshape(x, shape)

    def _usual_shape(self, x: Tensor, fake: torch.Tensor) -> list[Dim]:
        """Sizes that PyTorch knows to be equal, such as `n` and `min(n, 512)`, get one spelling.

        Formulas then stay short, and the compiler's rewrites see which sizes match.
        """
        return [
            ours if isinstance(theirs, int) else self._sizes.setdefault(theirs.node.expr, ours)
            for ours, theirs in zip(x.shape, fake.shape, strict=True)
        ]

    def _call(self, body: GraphModule, operands: Sequence[Any]) -> Sequence[Any]:
        return Translator(self.setting).run(body, operands)


def as_traced(x: Any) -> Tensor:
    """A constant or a variable, as a tensor of the open graph."""
    graph = current_graph()
    assert graph is not None
    return graph.constant(x)


def attribute_of(node: Node) -> Any:
    """The constant or the body that a `get_attr` node names."""
    return operator.attrgetter(node.target)(node.graph.owning_module)


def _without_rules(nodes: Any) -> dict[str, str]:
    missing: dict[str, str] = {}
    for node in nodes:
        if node.op == "call_function" and not find_rule(node.target):
            missing[name_in(node)] = ""
        for operand in node.all_input_nodes:
            if operand.op == "get_attr" and isinstance(body := attribute_of(operand), GraphModule):
                missing |= _without_rules(body.graph.nodes)
    return missing
