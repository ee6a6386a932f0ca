"""Import PyTorch models, and be a back end of `torch.compile`. It needs the `torch` extra."""

import gc
import os
from typing import Any, Literal, TypeAlias, overload

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "alnico.torch needs the 'torch' package: pip install torch", name=error.name
    ) from error

from alnico import Executable, Tensor, Variable, _core, nn
from alnico._tracing.graph import SequentialGraph
from alnico._tracing.tree import is_tensor
from alnico.nn._imported import ImportedModel
from alnico.nn._low_rank import dense
from alnico.nn._module import find_parts

from . import _reader
from ._compile import backend
from ._ports import Inputs
from ._program import Program, read_weights
from ._registry import RANDOM_STATE, Setting

__all__ = ["backend", "load", "state_dict"]

_Model: TypeAlias = torch.export.ExportedProgram | torch.nn.Module | str | os.PathLike[str]


class _NestedExecutable(Executable):
    """An executable that also takes its inputs nested as the module did."""

    def __init__(self, flat: Executable, nested: Inputs) -> None:
        super().__init__(flat._compiled)
        self._nested = nested

    def __call__(self, /, *inputs: Any, **named: Any) -> tuple[Tensor, ...]:
        targets = {"out": named.pop("out")} if "out" in named.keys() - self._nested.names else {}
        if not all(map(is_tensor, (*inputs, *named.values()))):
            inputs, named = tuple(self._nested.bind(inputs, named)), {}
        return super().__call__(*inputs, **named, **targets)


@overload
def load(
    model: _Model,
    example_inputs: Any = None,
    *,
    dynamic_shapes: Any = None,
    trainable: Literal[False] = False,
    **options: Any,
) -> Executable: ...
@overload
def load(
    model: _Model,
    example_inputs: Any = None,
    *,
    dynamic_shapes: Any = None,
    trainable: Literal[True],
    **options: Any,
) -> ImportedModel: ...
def load(
    model: _Model,
    example_inputs: Any = None,
    *,
    dynamic_shapes: Any = None,
    trainable: bool = False,
    **options: Any,
) -> Executable | ImportedModel:
    """Compile a `torch.export` program, a `.pt2` file, or a module with example inputs.

    `example_inputs` is a tuple of arguments or a dict of keywords, and `dynamic_shapes` is that of
    `torch.export.export`. `options` are those of `Graph.compile`. Inputs and outputs are named by
    their paths, and buffers that the model changes become variables. With `trainable`, the result
    is an `nn.Module` whose variables have the names of the `state_dict`.

    Raises `NotImplementedError`, which lists every missing operator, for a model that alnico
    cannot run. A `.pt2` file can hold code, so load only those that you trust.
    """
    exported, size_names = _exported(model, example_inputs, dynamic_shapes)
    program = Program(exported)
    state = program.mutated | (set(exported.state_dict) if trainable else set())
    weights = read_weights(exported, state)
    setting = Setting()
    with SequentialGraph() as graph:
        inputs = program.inputs.declare(graph, size_names)
        outputs = program.translate(weights, inputs, setting)
    if not trainable:
        return _NestedExecutable(graph.compile(inputs, outputs, **options), program.inputs)

    variables = {name: x for name, x in weights.items() if isinstance(x, Variable)}
    if setting.has_drawn:
        variables[RANDOM_STATE] = setting.random_state
    # The module must not change with the tensors that it came from.
    program.constants = {
        name: _core.untraced(x.__copy__)
        for name, x in program.constants.items()
        if name not in variables
    }
    net = ImportedModel(program, variables, program.linear_weights, **options)
    net._unsaved = frozenset(variables.keys() - exported.state_dict.keys())
    # The export's cycles would keep PyTorch's weights in memory after the caller has dropped them.
    del exported, weights
    gc.collect()
    return net


def state_dict(model: nn.Module, /) -> dict[str, torch.Tensor]:
    """Copies of a module's weights and statistics on the CPU, for PyTorch's `load_state_dict`.

    A weight with a `LoRA` comes merged, and a tied one comes under each of its names.
    """
    copies: dict[int, torch.Tensor] = {}
    tensors = {}
    for path, module in find_parts(model, repeats=True):
        if not isinstance(module, nn.Module) or isinstance(module, nn.LoRA):
            continue
        for name, x in module._parts().items():
            if isinstance(x, Variable | nn.LoRA) and name not in module._unsaved:
                if id(x) not in copies:
                    copies[id(x)] = torch.from_dlpack(
                        _core.apply("copy", dense(x)).to_device("cpu")
                    )
                tensors[f"{path}.{name}" if path else name] = copies[id(x)]
    return tensors


def _exported(model: _Model, example: Any, dynamic_shapes: Any) -> tuple[Any, dict[str, str]]:
    if isinstance(model, torch.nn.Module):
        if example is None:
            raise TypeError("a module needs example inputs: alnico.torch.load(module, (x,))")
        return _reader.export(model, example, dynamic_shapes)
    if not isinstance(model, torch.export.ExportedProgram | str | os.PathLike):
        raise TypeError(
            f"expected an exported program, a path or a module, got {type(model).__name__}"
        )
    if example is not None or dynamic_shapes is not None:
        raise TypeError(
            "example inputs and dynamic shapes are for a module, not an exported program"
        )
    return (
        model if isinstance(model, torch.export.ExportedProgram) else _reader.read_file(model)
    ), {}
