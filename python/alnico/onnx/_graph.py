"""Translating an ONNX graph, node by node."""

import functools
import math
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto

import alnico as al
from alnico._core import untraced

from ._assumptions import collecting
from ._functions import (
    Functions,
    function_key,
    local_functions,
    opset_of,
    standard_function,
)
from ._limits import MAX_CONSTANT_BYTES, LimitError, Unrolling
from ._nodes import Located, in_order, live_graph, live_part, needed_names
from ._ports import OpenGraph, flatten_outputs, graph_tensors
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

Inputs = Sequence[Value | None]


def translate(
    model: ModelProto,
    locate: Locate,
    graph: OpenGraph,
    given: Mapping[str, Value],
    training: bool = True,
) -> dict[str, al.Tensor]:
    """Add the model to the open graph, with these values as its inputs, and return its outputs.

    Without `training`, dropout and batch norms that were exported for training act as in inference.
    """
    with collecting(allowed=True) as assumptions:
        try:
            results = replace(Scope.of(model, locate, graph), training=training).run_graph(
                model.graph, given
            )
        except ValueError as error:
            if isinstance(error, LimitError) or not assumptions.checks:
                raise
            raise NotConstantError(f"{error}, after a rank or a branch was guessed") from None
        outputs = flatten_outputs([port.name for port in model.graph.output], results)
        tensors = assumptions.guard(graph_tensors(graph, list(outputs.values())))
    return dict(zip(outputs, tensors, strict=True))


def bind_arguments(body: GraphProto, arguments: Sequence[Value]) -> dict[str, Value]:
    """A body's inputs by name."""
    if len(arguments) != len(body.input):
        raise ValueError(f"expected a body with {len(arguments)} inputs, got {len(body.input)}")
    return {port.name: x for port, x in zip(body.input, arguments, strict=True)}


@dataclass(frozen=True)
class Scope:
    """What the nodes of one graph or function can see. With no `graph`, they run at once."""

    graph: OpenGraph | None
    locate: Locate
    functions: Functions
    opset: int
    unrolling: Unrolling | None
    values: ChainMap[str, Value] = field(default_factory=ChainMap)
    constants: set[str] = field(default_factory=set)  # The values that follow from no input.
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)  # Of a function's call.
    training: bool = True

    @classmethod
    def of(cls, model: ModelProto, locate: Locate, graph: OpenGraph | None) -> "Scope":
        """The outermost scope of a model."""
        unrolling = None if graph is None else Unrolling()
        return cls(graph, locate, local_functions(model), opset_of(model), unrolling)

    def run_graph(self, source: GraphProto, inputs: Mapping[str, Value]) -> list[Value]:
        """The outputs of a graph or body. What they do not need is passed over."""
        inner = replace(self, values=self.values.new_child(dict(inputs)), constants=set())
        nodes, needs = live_graph(source)
        for sparse in source.sparse_initializer:
            if (name := sparse.values.name) in needs:
                raise NotImplementedError(f"initializer '{name}': sparse tensors are not supported")
        # A weight exists twice while it moves, so the largest go while the graph is still empty.
        for weight in sorted(source.initializer, key=lambda weight: -math.prod(weight.dims)):
            if weight.name in needs and weight.name not in inputs:
                inner.define_weight(weight.name, weight)
        return inner._run_nodes(nodes, [port.name for port in source.output])

    def read(self, name: str, weight: TensorProto | al.Tensor) -> Value:
        """An initializer as an eager value."""
        with Located(f"initializer '{name}'"):
            return weight if isinstance(weight, al.Tensor) else read_weight(weight, self.locate)

    def define_weight(self, name: str, weight: TensorProto | al.Tensor) -> None:
        """Give a name to an initializer."""
        self._define(name, self.read(name, weight), True, is_weight=True)

    def add(self, node: NodeProto, is_needed: Callable[[str], bool]) -> None:
        """Translate a node, and give names to its results."""
        with Located(node):
            is_constant = all(name in self.constants for name in node.input if name)
            results = self.evaluate(node, [self._look_up(x) if x else None for x in node.input])
            for index, name in enumerate(node.output):
                if name and index < len(results):
                    self._define(name, results[index], is_constant)
                elif name and is_needed(name):
                    raise NotImplementedError(f"its output {index}, '{name}', is not supported")

    def is_pure(self, node: NodeProto) -> bool:
        """Whether a node surely gives the same results for the same inputs."""
        operator = find_operator(function_key(node)[0], self.opset)
        return operator is not None and operator.folding != "never"

    def _run_nodes(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[Value]:
        needed = functools.cache(lambda: set(outputs).union(*map(needed_names, nodes)))
        for node in in_order(nodes):
            self.add(node, lambda name: name in needed())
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
        if isinstance(value, al.Tensor) and self.graph is not None:
            is_constant |= is_known(value)
            count = math.prod(value.shape) if is_constant else None
            if isinstance(count, int) and count > SMALL:
                if count * value.dtype.itemsize > MAX_CONSTANT_BYTES and not is_weight:
                    raise LimitError(
                        f"its result, a constant of shape {value.shape}, is too large to fold; "
                        f"the limit is {MAX_CONSTANT_BYTES >> 30} GiB"
                    )
                value = self.graph.constant(value) if is_known(value) else value
        if is_constant:
            self.constants.add(name)
        self.values[name] = value

    def evaluate(
        self, node: NodeProto, inputs: Inputs, bodies: Mapping[str, Body] | None = None
    ) -> Sequence[Value]:
        """A node's results. `bodies` take the place of its attributes of the same names."""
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
                return self._apply(operator, node, inputs, attributes, bodies or {})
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
        outputs = [name for name in function.output if name in defined]
        results = iter(inner._run_nodes(live_part(function.node, outputs)[0], outputs))
        return [next(results) if name in defined else Absent() for name in function.output]

    def _apply(
        self,
        operator: Operator,
        node: NodeProto,
        inputs: Inputs,
        protos: Mapping[str, AttributeProto],
        bodies: Mapping[str, Body],
    ) -> Sequence[Value]:
        attributes = {
            name: self._body(a.g) if a.HasField("g") else read_attribute(a, self.locate)
            for name, a in protos.items()
        } | {**bodies}
        if not self.training and node.op_type == "Dropout":
            inputs = inputs[:2]
        elif not self.training and node.op_type == "BatchNormalization":
            attributes["training_mode"] = 0

        def run(operands: Inputs) -> Sequence[Value]:
            return operator(operands, attributes, len(node.output))

        if self.graph is None:
            return run(inputs)
        if sizes := evaluate_on_sizes(node.op_type, inputs, attributes, run):
            return sizes
        if operator.folding == "never" or not all(x is None or is_known(x) for x in inputs):
            return run(inputs)
        # The graph tells how large a result would be without computing it.
        if operator.folding == "if_small":
            results = operator(inputs, attributes, len(node.output), self.graph.constant)
            if not all(is_small(to_tensor(x)) for x in results):
                return results
        return untraced(lambda: run(inputs))

    def _body(self, source: GraphProto) -> Body:
        def run(*arguments: Value) -> list[Value]:
            if self.unrolling:
                self.unrolling.count(source)
            return self.run_graph(source, bind_arguments(source, arguments))

        return Body(run, source, self.unrolling)
