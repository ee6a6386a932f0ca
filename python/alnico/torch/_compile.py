"""The back end of `torch.compile`.

AOTAutograd gives functional graphs of ATen operators: one for inference, or one forward and one
backward. Each becomes a graph that calls segments, and between them the operators that we lack.
"""

import functools
import operator
import warnings
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node

from alnico._runtime.executable import compile_options
from alnico._tracing.graph import SequentialGraph

from . import _decompositions
from ._backward import drop_unread_operands
from ._registry import Setting, find_rule, name_in
from ._segment import Segment, declare
from ._translate import REFUSALS, Translator, UnsupportedError, describe

_reported: set[str] = set()


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="alnico")` calls, for inference and for training.

    `options` are those of `Graph.compile`. The device defaults to that of the tensors. `mode`
    chooses among Inductor's settings, so it has no effect. An operator that alnico lacks runs in
    PyTorch, with one warning.
    """
    from torch._dynamo.backends.common import aot_autograd

    options = dict(options or {})
    compile_options(**options)  # A wrong one is reported now.

    def compile_forward(graph: GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        return _lower(graph, _steady_inputs(graph, is_training=True), options)

    def compile_inference(graph: GraphModule, _: Sequence[Any]) -> Callable[..., Any]:
        return _lower(graph, _steady_inputs(graph, is_training=False), options)

    return aot_autograd(
        fw_compiler=compile_forward,
        bw_compiler=lambda graph, _: _lower(graph, (), options),
        inference_compiler=compile_inference,
        partition_fn=_partition,
        decompositions=_decompositions.for_compile(),
    )(module, example_inputs)


def _partition(joint: GraphModule, *args: Any, **kwargs: Any) -> tuple[GraphModule, GraphModule]:
    from torch._functorch.partitioners import min_cut_rematerialization_partition

    drop_unread_operands(joint)
    return min_cut_rematerialization_partition(joint, *args, **kwargs)


def _steady_inputs(module: GraphModule, is_training: bool) -> set[Node]:
    """The parameters and buffers that are likely to stay the same, and worth packing."""
    metadata = torch._guards.TracingContext.get().fw_metadata
    nodes = module.graph.find_nodes(op="placeholder")
    steady = set()
    for i in metadata.static_input_indices:
        facts, fake = metadata.input_info[i], nodes[i].meta["val"]
        is_table = all(user.target is torch.ops.aten.embedding.default for user in nodes[i].users)
        is_fixed = isinstance(fake, torch.Tensor) and all(isinstance(n, int) for n in fake.shape)
        if is_fixed and not (
            is_table or facts.mutates_data or (is_training and facts.requires_grad)
        ):
            steady.add(nodes[i])
    return steady


def _lower(
    module: GraphModule, steady: Container[Node], options: Mapping[str, Any]
) -> Callable[..., Any]:
    refused, reasons = _try_each_node(module)
    if news := {name: why for name, why in reasons.items() if name not in _reported}:
        _reported.update(news)
        warnings.warn(f"alnico leaves these operators to PyTorch: {describe(news)}", stacklevel=2)
    lowered = GraphModule(module, _Splitter(module, refused, steady, options).host)
    # The graph empties this list, so that a saved tensor is freed after its last use.
    lowered.graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    lowered.recompile()

    def run(operands: list[Any]) -> Any:
        return lowered.forward(operands)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _try_each_node(module: GraphModule) -> tuple[set[Node], dict[str, str]]:
    """The nodes that PyTorch must run, and by name the operators among them with any reasons."""
    refused: set[Node] = set()
    reasons: dict[str, str] = {}
    values: dict[Node, Any] = {}
    translator = Translator(Setting())

    def value_of(node: Node) -> Any:
        if node not in values:
            values[node] = declare(graph, node.meta["val"])[1]
        return values[node]

    with SequentialGraph() as graph:
        for node in module.graph.nodes:
            if node.op in ("placeholder", "output") or node.target is operator.getitem:
                continue
            picks = [user for user in node.users if user.target is operator.getitem]
            try:
                found = {node: translator.evaluate(node, value_of)}
                values |= found | {x: translator.evaluate(x, found.__getitem__) for x in picks}
            except REFUSALS as error:
                refused.update([node, *picks])
                if isinstance(error, UnsupportedError):
                    reasons |= error.reasons
                elif not _is_light(node):
                    reasons[name_in(node)] = str(error) if find_rule(node.target) else ""
    return refused, reasons


def _is_light(node: Node) -> bool:
    """Whether a node costs nothing, so that it is repeated on whichever side needs it.

    A view that PyTorch takes itself shares memory as it should, and needs no copy.
    """
    if node.target is operator.getitem:
        return _is_light(node.args[0])
    fakes = torch.utils._pytree.tree_leaves(node.meta.get("val"))
    is_number = not any(isinstance(x, torch.Tensor) for x in fakes)
    return node.op == "get_attr" or is_number or getattr(node.target, "is_view", False)


class _Splitter:
    """Builds `host`, the graph that PyTorch runs."""

    def __init__(
        self,
        module: GraphModule,
        refused: Container[Node],
        steady: Container[Node],
        options: Mapping[str, Any],
    ) -> None:
        self.host = torch.fx.Graph()
        self._refused, self._steady = refused, steady
        self._on_host: dict[Node, Node] = {}
        self._calls: dict[Node, tuple[Segment, Node]] = {}
        self._new_segment = functools.partial(Segment, options)
        run: list[Node] = []
        for node in module.graph.nodes:
            is_ours = node.op == "call_function" and node not in refused
            if is_ours and not _is_light(node):
                run.append(node)
            elif node.op != "get_attr" and (
                not _is_light(node) or node.op != "call_function" or not node.users
            ):
                # An input, the output, an operator that we lack, or an assertion.
                self._add_segment(run)
                run = []
                self._value(node)

    def _value(self, node: Node) -> Node:
        """The host's node for a value, which is added when it is first needed."""
        if node not in self._on_host:
            if node in self._calls:
                segment, call = self._calls[node]
                picked = call, len(segment.outputs)
                segment.outputs.append(node)
                self._on_host[node] = self.host.call_function(operator.getitem, picked)
            else:
                self._on_host[node] = self.host.node_copy(node, self._value)
        return self._on_host[node]

    def _add_segment(self, run: list[Node]) -> None:
        if not run:
            return
        segment, known = self._new_segment(), set()

        def add(node: Node) -> None:
            for operand in node.all_input_nodes:
                if operand in known:
                    continue
                if (
                    operand.op != "placeholder"
                    and operand not in self._refused
                    and _is_light(operand)
                ):
                    add(operand)
                else:
                    known.add(operand)
                    segment.inputs.append(operand)
            known.add(node)
            segment.nodes.append(node)

        for node in run:
            add(node)
        segment.weights = [i for i, node in enumerate(segment.inputs) if node in self._steady]
        call = self.host.call_function(segment, tuple(map(self._value, segment.inputs)))
        self._calls |= dict.fromkeys(run, (segment, call))
