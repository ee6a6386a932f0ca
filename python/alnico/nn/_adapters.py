"""Putting LoRA adapters into a model, and merging them into its weights."""

import fnmatch
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from alnico._ops.quantized_matrix import QuantizedMatrix
from alnico._tensor.inspection import isdtype
from alnico._tracing.variable import Variable

from ._low_rank import LoRA
from ._module import Module, find_parts

_QUANTIZED_BITS = {"int4": 4, "int8": 8}


def add_lora(
    model: Module,
    /,
    targets: str | Iterable[str] | None = None,
    *,
    rank: int = 8,
    alpha: float = 16.0,
    quantize: str | None = None,
) -> list[str]:
    """Freezes a model, and puts a `LoRA` in the place of some weights. Returns their paths.

    A target is a run of the names in a weight's path, and may have wildcards: "q_lin",
    "layer.5.*". The default is the weights of all linear layers. With `quantize`, "int4" or "int8",
    those weights are kept as quantised matrices. Make the optimiser afterwards.
    """
    if quantize is not None and quantize not in _QUANTIZED_BITS:
        raise ValueError(f"add_lora: expected 'int4' or 'int8' for 'quantize', got {quantize!r}")
    slots = [slot for slot in _slots(model) if _is_matrix(slot.value)]
    if targets is None:
        chosen = [slot for slot in slots if slot.name in slot.module._linear_weights]
    else:
        targets = [targets] if isinstance(targets, str) else list(targets)
        for target in targets:
            if not any(slot.matches(target) for slot in slots):
                paths = ", ".join(slot.path for slot in slots[:8])
                raise ValueError(f"add_lora: {target!r} matches no matrix; they begin with {paths}")
        chosen = [slot for slot in slots if any(map(slot.matches, targets))]
    if not chosen:
        raise ValueError("add_lora: the model has no linear layer without an adapter; give targets")

    # All that can fail comes before the model changes.
    bases = {id(slot.value): _stored(slot, quantize) for slot in chosen}
    adapters = {key: LoRA(base, rank, alpha) for key, base in bases.items()}
    earlier = [slot.value for slot in _slots(model) if isinstance(slot.value, LoRA)]
    factors = {id(x) for adapter in earlier for x in (adapter.lora_A, adapter.lora_B)}
    for variable in model.parameters().values():
        variable.trainable = id(variable) in factors
    for slot in slots:  # A tied weight is replaced under each of its names.
        if adapter := adapters.get(id(slot.value)):
            if isinstance(slot.value, Variable):
                adapter.dtype = slot.value.dtype
            setattr(slot.module, slot.name, adapter)
    model._name_variables()
    return [slot.path for slot in slots if id(slot.value) in adapters]


def merge_lora(model: Module, /) -> None:
    """Replaces each `LoRA` of a model by one frozen variable. A quantised base becomes floats."""
    merged: dict[int, Variable] = {}
    for slot in list(_slots(model)):
        if isinstance(adapter := slot.value, LoRA):
            if id(adapter) not in merged:
                merged[id(adapter)] = Variable(adapter.merged(), trainable=False)
            setattr(slot.module, slot.name, merged[id(adapter)])
    model._name_variables()


class _Slot(NamedTuple):
    """An attribute of a module."""

    path: str
    module: Module
    name: str
    value: Any

    def matches(self, target: str) -> bool:
        return fnmatch.fnmatchcase(f".{self.path}.", f"*.{target}.*")


def _slots(model: Module) -> Iterator[_Slot]:
    for path, part in find_parts(model):
        if isinstance(part, Module) and not isinstance(part, LoRA):
            for name, value in vars(part).items():
                yield _Slot(f"{path}.{name}" if path else name, part, name, value)


def _is_matrix(x: Any) -> bool:
    is_float = isinstance(x, Variable) and isdtype(x.dtype, "real floating")
    return isinstance(x, QuantizedMatrix) or (is_float and x.ndim == 2)


def _stored(slot: _Slot, quantize: str | None) -> Variable | QuantizedMatrix:
    if quantize is None or isinstance(slot.value, QuantizedMatrix):
        return slot.value
    try:
        return QuantizedMatrix.from_float(slot.value, _QUANTIZED_BITS[quantize])
    except ValueError as error:
        raise ValueError(f"add_lora: cannot quantise '{slot.path}': {error}") from None
