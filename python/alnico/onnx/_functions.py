"""Operators that are defined by other operators: a model's own functions, and the standard's."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from onnx import FunctionProto, ModelProto, NodeProto, TypeProto, defs, helper

from ._limits import MAX_DEPTH, MAX_NODES, LimitError
from ._nodes import all_nodes, live_graph, live_part, subgraphs
from ._reader import read_model, type_code
from ._registry import OLDEST_OPSET, find_operator
from ._values import Value, to_tensor

_STANDARD_DOMAINS = ("", "ai.onnx")

Functions = Mapping[tuple[str, str], FunctionProto]


def operator_name(node: NodeProto) -> str:
    """Its type, after its domain unless that is the standard one."""
    # In a damaged file, these are bytes.
    return (
        str(node.op_type) if node.domain in _STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
    )


def function_key(node: NodeProto) -> tuple[str, str]:
    """What a node calls, as a key of `local_functions`."""
    return operator_name(node), node.overload


def local_functions(model: ModelProto) -> Functions:
    """The functions that a model defines."""
    return {
        function_key(NodeProto(op_type=f.name, domain=f.domain, overload=f.overload)): f
        for f in model.functions
    }


def opset_of(owner: ModelProto | FunctionProto, default: int = OLDEST_OPSET) -> int:
    """The version of the standard operators that a model or function uses."""
    versions = (o.version for o in owner.opset_import if o.domain in _STANDARD_DOMAINS)
    return max(versions, default=default)


def operator_names(path: Path) -> Iterator[str]:
    """The operator of each node in a file."""
    return map(operator_name, all_nodes(read_model(path)[0].graph))


def standard_function(
    node: NodeProto, opset: int, inputs: Sequence[Value | None]
) -> FunctionProto | None:
    """The standard's definition of a node, for these inputs, if it has one."""
    if not (schema := _schema_with_body(node, opset)):
        return None
    for attribute in node.attribute:
        if attribute.name not in schema.attributes:
            raise NotImplementedError(f"the attribute '{attribute.name}' is not supported")
    # The onnx package builds a body in native code, which trusts that its inputs are there.
    for formal, x in itertools.zip_longest(schema.inputs[: schema.min_input], inputs):
        if x is None and formal is not None:
            raise ValueError(f"the input '{formal.name}' is missing")
    if schema.has_function:
        body = schema.get_function_with_opset_version(_fit(schema.function_opset_versions, opset))
    else:
        call = NodeProto(op_type=node.op_type, input=node.input, output=node.output)
        call.attribute.extend(node.attribute)
        body = schema.get_context_dependent_function_with_opset_version(
            _fit(schema.context_dependent_function_opset_versions, opset),
            call.SerializeToString(),
            [_type_of(x).SerializeToString() for x in inputs],
        )
    function = FunctionProto.FromString(body)
    if not function.node:
        raise ValueError("its inputs and attributes do not fit together")
    defaults = (attribute.default_value for attribute in schema.attributes.values())
    function.attribute_proto.extend(default for default in defaults if default.name)
    return function


def check_operators(model: ModelProto) -> None:
    """Refuse a model with unknown operators, or whose functions expand without bound."""
    functions, missing = local_functions(model), set()
    sizes: dict[tuple[str, str], int] = {}

    def count(nodes: Iterable[NodeProto], opset: int, depth: int) -> int:
        total = 0
        for node in nodes:
            name, _ = key = function_key(node)
            if depth > MAX_DEPTH:
                raise LimitError(f"{name} calls itself, or is nested more than {MAX_DEPTH} deep")
            if key in functions and key not in sizes:
                function = functions[key]
                live, _ = live_part(function.node, function.output)
                sizes[key] = count(live, opset_of(function, opset), depth + 1)
            if not (key in sizes or find_operator(name, opset) or _schema_with_body(node, opset)):
                missing.add(name)
            total += sizes.get(key, 1) + sum(
                count(live_graph(g)[0], opset, depth + 1) for g in subgraphs(node)
            )
            if total > MAX_NODES:
                raise LimitError(f"at {name}, the model expands to more than {MAX_NODES:,} nodes")
        return total

    count(live_graph(model.graph)[0], opset_of(model), 0)
    if missing:
        raise NotImplementedError(_refusal(sorted(missing), opset_of(model)))


def _refusal(missing: Sequence[str], opset: int) -> str:
    if opset < OLDEST_OPSET:
        return (
            f"the model uses opset {opset}, and the oldest supported one is {OLDEST_OPSET}; "
            "onnx.version_converter can upgrade it"
        )
    message = f"the model needs unsupported operators: {', '.join(missing)}"
    if any(name.startswith("com.microsoft.nchwc") for name in missing):
        return (
            f"{message}; their weights are laid out for the CPU that saved the file, so load the "
            "unoptimised export, or save it at the level ORT_ENABLE_EXTENDED"
        )
    if any(name.startswith("com.microsoft") for name in missing):
        return f"{message}; ONNX Runtime's optimiser adds these, so load the unoptimised export"
    if any(name.startswith("ai.onnx.ml.") for name in missing):
        return f"{message}; the classical machine-learning domain is not supported"
    return message


def _schema_with_body(node: NodeProto, opset: int) -> Any:
    name, opset = operator_name(node), min(opset, defs.onnx_opset_version())
    if opset < OLDEST_OPSET or not defs.has(name, opset):
        return None
    schema: Any = defs.get_schema(name, opset)
    return schema if schema.has_function or schema.has_context_dependent_function else None


def _fit(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _type_of(value: Value | None) -> TypeProto:
    if value is None:
        return TypeProto()
    x = to_tensor(value)
    shape = [size if isinstance(size, int) else None for size in x.shape]
    return helper.make_tensor_type_proto(type_code(x.dtype), shape)
