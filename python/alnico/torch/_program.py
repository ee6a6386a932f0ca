"""An exported program as a function of its weights and its inputs."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind

import alnico as al
from alnico import Tensor

from . import _decompositions
from ._linalg import weight_operand
from ._ports import Inputs, output_names
from ._registry import RANDOM_STATE, Setting
from ._translate import Translator, as_traced, attribute_of
from ._values import cast, from_torch

_WEIGHT_KINDS = (InputKind.PARAMETER, InputKind.BUFFER, InputKind.CONSTANT_TENSOR)


class Program:
    """The functional graph of an exported program. It holds none of the program's weights."""

    def __init__(self, exported: ExportedProgram) -> None:
        self.inputs = Inputs(exported)
        functional = _decompositions.decomposed(_with_detaches(exported))
        self._module, self._signature = functional.graph_module, functional.graph_signature
        self._output_names = output_names(exported.call_spec.out_spec)
        for spec in self._signature.input_specs:
            if spec.kind not in (*_WEIGHT_KINDS, InputKind.USER_INPUT, InputKind.TOKEN):
                kind = spec.kind.name.lower().replace("_", " ")
                raise NotImplementedError(
                    f"the program's {kind} '{spec.arg.name}' is not supported"
                )
        # Decomposing may add constants, and those that are not state stay here.
        self.constants = {
            name: from_torch(x)
            for name, x in functional.constants.items()
            if isinstance(x, torch.Tensor)
        }

    @property
    def mutated(self) -> set[str]:
        """The names of the weights that a run assigns to."""
        kinds = (OutputKind.BUFFER_MUTATION, OutputKind.PARAMETER_MUTATION)
        return {spec.target for spec in self._signature.output_specs if spec.kind in kinds}

    @property
    def linear_weights(self) -> set[str]:
        """The names of the parameters that are the matrix of a product."""
        names = self._signature.inputs_to_parameters
        products = (
            x for x in self._module.graph.nodes if x.target != torch.ops.aten.embedding.default
        )
        return {names[x.name] for x in map(weight_operand, products) if x and x.name in names}

    def bind(self, inputs: tuple[Any, ...], named: Mapping[str, Any]) -> list[Any]:
        """The inputs of a call, in the order of the ports."""
        return self.inputs.bind(inputs, named)

    def trace(
        self, weights: Mapping[str, Any], inputs: list[Any], training: bool
    ) -> tuple[Tensor, ...]:
        """Adds the program to the open graph, with a module's attributes as its weights."""
        setting = Setting(training, weights.get(RANDOM_STATE))
        return tuple(self.translate(weights, list(map(as_traced, inputs)), setting).values())

    def translate(
        self, weights: Mapping[str, Any], inputs: Sequence[Tensor], setting: Setting
    ) -> dict[str, Tensor]:
        """Adds the program to the open graph, and gives its outputs by name."""
        translator = Translator(setting)
        # Checked at the start too, a wrong size is reported before an operation trips over it.
        given = iter(translator.guard(self.inputs.operands(inputs, translator.checks)))
        operands, ports = [], {}
        read: dict[int, Any] = {}  # A tied weight is read once.
        names = iter(self.inputs.names)
        nodes = self._module.graph.find_nodes(op="placeholder")
        for spec, node in zip(self._signature.input_specs, nodes, strict=True):
            if spec.kind == InputKind.USER_INPUT:
                operands.append(next(given))
                ports[node.name] = next(names)
                continue
            if spec.kind == InputKind.TOKEN:  # For an operator with effects, which will be refused.
                operands.append(None)
                continue
            weight = weights[spec.target] if spec.target in weights else self.constants[spec.target]
            if node.users and id(weight) not in read:
                read[id(weight)] = as_traced(weight) if isinstance(weight, Tensor) else weight
            operands.append(read.get(id(weight)))

        outputs, written = {}, {}
        names = iter(self._output_names)
        results = translator.run(self._module, operands)
        for spec, x in zip(self._signature.output_specs, results, strict=True):
            if spec.kind == OutputKind.USER_OUTPUT:
                name = next(names)
                if isinstance(x, Tensor | al.Size | int | float | complex):
                    outputs[name] = as_traced(al.asarray(x))
            elif spec.kind == OutputKind.USER_INPUT_MUTATION:
                written[f"{ports[spec.target]}.updated"] = x
            else:
                variable = weights[spec.target]
                variable.assign(al.broadcast_to(cast(x, variable.dtype), variable.shape))
        return outputs | written


def read_weights(exported: ExportedProgram, as_variables: set[str]) -> dict[str, Tensor]:
    """The state by name. Tied weights are one object, and a variable if any name asks for it."""
    stored = {**exported.state_dict, **exported.constants}
    aliases: dict[Any, list[str]] = {}
    for name, x in stored.items():
        if isinstance(x, torch.Tensor):
            from_torch(x)  # Refuses what has no plain storage.
            place = x.untyped_storage()._cdata, x.storage_offset(), x.shape, x.stride(), x.dtype
            aliases.setdefault(place if x.numel() else name, []).append(name)
    parameters = set(exported.graph_signature.parameters)
    weights: dict[str, Tensor] = {}
    for names in aliases.values():
        first = stored[names[0]]
        weight = from_torch(first)
        if not as_variables.isdisjoint(names):
            is_trained = first.requires_grad and not parameters.isdisjoint(names)
            weight = al.Variable(weight, names[0], trainable=is_trained)
        weights |= dict.fromkeys(names, weight)
    return {name: weights[name] for name in stored if name in weights}


def _with_detaches(exported: ExportedProgram) -> ExportedProgram:
    """Decomposing forgets which regions ran under `no_grad`, so this detaches their results."""

    def regions(module: torch.fx.GraphModule) -> list[torch.fx.GraphModule]:
        return [
            attribute_of(node.args[1])
            for part in module.modules()
            if isinstance(part, torch.fx.GraphModule)
            for node in part.graph.nodes
            if node.target is torch.ops.higher_order.wrap_with_set_grad_enabled and not node.args[0]
        ]

    if not regions(exported.graph_module):
        return exported
    exported = copy.copy(exported)
    exported._graph_module = copy.deepcopy(exported.graph_module)
    for region in regions(exported.graph_module):
        output = region.graph.output_node()
        for result in output.all_input_nodes:
            if isinstance(result.meta.get("val"), torch.Tensor):
                with region.graph.inserting_before(output):
                    detached = region.graph.call_function(torch.ops.aten.detach.default, (result,))
                detached.meta = dict(result.meta)
                output.replace_input_with(result, detached)
        region.recompile()
    return exported
