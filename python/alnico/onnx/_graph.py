"""Translating an ONNX graph, node by node."""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

import alnico as al
from alnico._core import untraced

from ._functions import (
    Functions,
    function_key,
    local_functions,
    opset_of,
    standard_function,
)
from ._nodes import Located, in_order, needed_names
from ._reader import Locate, read_attribute, read_weight
from ._registry import Operator, find_operator
from ._size_arithmetic import evaluate_on_sizes
from ._values import (
    SMALL,
    Absent,
    Body,
    NotConstantError,
    Value,
    is_known,
    is_small,
    to_tensor,
)

MAX_CONSTANT_BYTES = 1 << 32

Inputs = Sequence[Value | None]


def translate(
    model: ModelProto, locate: Locate, graph: al.Graph, given: Mapping[str, Value]
) -> dict[str, Value]:
    """Add the model to `graph`, with these values as its inputs, and return its outputs."""
    scope = _Scope(graph, locate, local_functions(model), opset_of(model))
    with graph:
        outputs = scope.run_graph(model.graph, given)
    return {port.name: value for port, value in zip(model.graph.output, outputs, strict=True)}


@dataclass(frozen=True)
class _Scope:
    """What the nodes of one graph or function can see."""

    graph: al.Graph
    locate: Locate
    functions: Functions
    opset: int
    values: ChainMap[str, Value] = field(default_factory=ChainMap)
    constants: set[str] = field(default_factory=set)  # The values that follow from no input.
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)  # Of a function's call.

    def run_graph(self, source: GraphProto, inputs: Mapping[str, Value]) -> list[Value]:
        inner = replace(self, values=self.values.new_child(dict(inputs)), constants=set())
        if source.sparse_initializer:
            name = source.sparse_initializer[0].values.name
            raise NotImplementedError(f"initializer '{name}': sparse tensors are not supported")
        # A weight exists twice while it moves, so the largest go while the graph is still empty.
        for weight in sorted(source.initializer, key=lambda weight: -math.prod(weight.dims)):
            with Located(f"initializer '{weight.name}'"):
                if weight.name not in inputs:
                    inner._define(
                        weight.name, read_weight(weight, self.locate), True, is_weight=True
                    )
        return inner._run_nodes(source.node, [port.name for port in source.output])

    def _run_nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[Value]:
        for node in in_order(nodes):
            with Located(node):
                names = list(node.input)
                is_constant = all(name in self.constants for name in names if name)
                results = self._run_node(node, [self._look_up(x) if x else None for x in names])
                for name, result in zip(node.output, results, strict=False):
                    if name:
                        self._define(name, result, is_constant)
                for name in node.output[len(results) :]:
                    if name and (
                        name in outputs or any(name in needed_names(other) for other in nodes)
                    ):
                        index = list(node.output).index(name)
                        raise NotImplementedError(f"its output {index}, '{name}', is not supported")
        results = []
        for name in outputs:
            with Located(f"output '{name}'"):
                results.append(self._look_up(name))
        return results

    def _look_up(self, name: str) -> Value:
        try:
            return self.values[name]
        except KeyError:
            raise ValueError(f"nothing defines '{name}'") from None

    def _define(self, name: str, value: Value, is_constant: bool, is_weight: bool = False) -> None:
        if name in self.values.maps[0]:
            raise ValueError(f"'{name}' is defined twice")
        if isinstance(value, al.Tensor):
            is_constant |= is_known(value)
            count = math.prod(value.shape) if is_constant else None
            if isinstance(count, int) and count > SMALL:
                if count * value.dtype.itemsize > MAX_CONSTANT_BYTES and not is_weight:
                    raise ValueError(
                        f"its result, a constant of shape {value.shape}, is too large to fold; "
                        f"the limit is {MAX_CONSTANT_BYTES >> 30} GiB"
                    )
                value = self.graph.constant(value) if is_known(value) else value
        if is_constant:
            self.constants.add(name)
        self.values[name] = value

    def _run_node(self, node: NodeProto, inputs: list[Value | None]) -> Sequence[Value]:
        attributes = {
            a.name: self.attributes[a.ref_attr_name] if a.ref_attr_name else a
            for a in node.attribute
            if not a.ref_attr_name or a.ref_attr_name in self.attributes
        }
        name, _ = key = function_key(node)
        if key in self.functions:
            return self._call(self.functions[key], inputs, attributes)

        refusal = NotImplementedError("this operator is not supported")
        if operator := find_operator(name, self.opset):
            try:
                return self._apply(operator, node, inputs, attributes)
            except NotConstantError:
                raise
            except NotImplementedError as error:
                refusal = error  # The standard's own definition may cover this case.
        resolved = NodeProto(op_type=name, input=node.input, output=node.output)
        for own_name, attribute in attributes.items():
            resolved.attribute.append(attribute)
            resolved.attribute[-1].name = own_name
        if function := standard_function(resolved, self.opset, inputs):
            return self._call(function, inputs, attributes)
        raise refusal

    def _call(
        self, function: FunctionProto, inputs: Inputs, attributes: Mapping[str, AttributeProto]
    ) -> list[Value]:
        if len(inputs) > len(function.input):
            raise ValueError(f"expected at most {len(function.input)} inputs, got {len(inputs)}")
        given: dict[str, Any] = dict.fromkeys(function.input)
        given.update(zip(function.input, inputs, strict=False))
        inner = replace(
            self,
            opset=opset_of(function, self.opset),
            values=ChainMap(given),
            constants=set(),
            attributes={default.name: default for default in function.attribute_proto}
            | {**attributes},
        )
        # A standard function leaves out the outputs that its node does not ask for.
        defined = {*function.input, *(name for node in function.node for name in node.output)}
        results = iter(
            inner._run_nodes(function.node, [x for x in function.output if x in defined])
        )
        return [next(results) if name in defined else Absent() for name in function.output]

    def _apply(
        self,
        operator: Operator,
        node: NodeProto,
        inputs: Inputs,
        protos: Mapping[str, AttributeProto],
    ) -> Sequence[Value]:
        attributes = {
            name: self._body(a.g) if a.HasField("g") else read_attribute(a, self.locate)
            for name, a in protos.items()
        }

        def run(operands: Inputs) -> Sequence[Value]:
            return operator(operands, attributes, len(node.output))

        def run_lifted() -> Sequence[Value]:
            return operator(inputs, attributes, len(node.output), self.graph.constant)

        if sizes := evaluate_on_sizes(node.op_type, inputs, attributes, run):
            return sizes
        if operator.folding == "never" or not all(x is None or is_known(x) for x in inputs):
            return run(inputs)
        # The graph tells how large a result would be without computing it.
        if operator.folding == "if_small":
            results = run_lifted()
            if not all(is_small(to_tensor(x)) for x in results):
                return results
        return untraced(lambda: run(inputs))

    def _body(self, source: GraphProto) -> Body:
        def run(*arguments: Value) -> list[Value]:
            if len(arguments) != len(source.input):
                raise ValueError(
                    f"expected a body with {len(arguments)} inputs, got {len(source.input)}"
                )
            return self.run_graph(
                source, {p.name: x for p, x in zip(source.input, arguments, strict=True)}
            )

        return Body(run, source)
