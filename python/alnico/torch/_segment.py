"""A run of nodes of a `torch.compile` graph that alnico executes, on PyTorch's own memory."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils.weak import WeakIdKeyDictionary

import alnico as al
from alnico import Tensor
from alnico._tracing.graph import SequentialGraph

from ._registry import Setting
from ._translate import Translator
from ._values import formula_of, from_torch, inverse, memory_order, read_dtype, require_dense
from ._weights import Watch, peek, unmap


def declare(graph: al.Graph, fake: Any) -> tuple[Tensor, Any, Callable[[Any], Any]]:
    """For a value of PyTorch's: a placeholder, the traced value, and what gives a call's input."""
    if isinstance(fake, torch.Tensor):
        require_dense(fake)
        # The placeholder has its axes in the order of memory, so a dense input is never copied.
        order = memory_order(fake)
        x = graph.placeholder([formula_of(fake.shape[i]) for i in order], read_dtype(fake.dtype))
        if order == sorted(order) and not (fake.is_complex() or fake.is_neg()):
            return x, x, torch.Tensor.detach
        return (
            x,
            al.permute_dims(x, inverse(order)),
            lambda x: x.detach().resolve_conj().resolve_neg().permute(order),
        )
    if isinstance(fake, torch.SymFloat | float):
        x = graph.placeholder((), al.float64)
        return x, x, np.float64
    if not isinstance(fake, torch.SymInt | torch.SymBool | int):
        raise NotImplementedError(f"it takes a {type(fake).__name__}")
    # An integer travels as the shape of an empty tensor, where no size can be negative.
    if isinstance(fake, torch.SymInt) and statically_known_true(fake >= 0):
        x = graph.placeholder((formula_of(fake), 0), al.bool)
        return x, x.shape[0], lambda n: np.empty((n, 0), bool)
    x = graph.placeholder((None, None, 0), al.bool)
    return x, x.shape[0] - x.shape[1], lambda n: np.empty((max(n, 0), max(-n, 0), 0), bool)


@dataclass(frozen=True)
class _Compiled:
    """A segment for one choice of packed weights."""

    executable: al.Executable
    # The position of each input among the segment's, and what converts it.
    feeds: list[tuple[int, Callable[[Any], Any]]]
    random_state: al.Variable | None


@dataclass
class _Instance:
    """What belongs to one of the modules that share the code."""

    watch: Watch
    compiled: _Compiled | None = None


class Segment:
    """It is called with the values of `inputs`, and gives those of `outputs`.

    `weights` are the positions of the inputs that seldom change.
    """

    def __init__(self, options: Mapping[str, Any]) -> None:
        self.__name__ = "alnico_segment"
        self.nodes: list[Node] = []
        self.inputs: list[Node] = []
        self.outputs: list[Node] = []
        self.weights: list[int] = []
        self._options = options
        self._lock = threading.Lock()
        self._unpacked: _Compiled | None = None
        self._instances = WeakIdKeyDictionary()
        self._placements: list[tuple[list[int] | None, torch.device]] = []

    def __call__(self, *operands: Any) -> list[torch.Tensor]:
        with self._lock:
            compiled = self._choose(operands)
        if compiled.random_state is not None:  # So `torch.manual_seed` decides the numbers.
            compiled.random_state.assign(
                al.random.state(int(torch.randint(2**62, (), device="cpu")))
            )
        results = compiled.executable(*[convert(operands[i]) for i, convert in compiled.feeds])
        return [
            _to_torch(x, *placement) for x, placement in zip(results, self._placements, strict=True)
        ]

    def _choose(self, operands: Sequence[Any]) -> _Compiled:
        if self.weights:
            weights = list(map(operands.__getitem__, self.weights))
            if (instance := self._instances.get(weights[0].untyped_storage())) is None:
                unmap(weights)
                # Weights that are new for each call, as in `functional_call`, are never packed.
                instance = _Instance(Watch(packs_at_once=not self._placements))
                self._instances[weights[0].untyped_storage()] = instance
            if instance.watch.update(weights):
                instance.compiled = None
            if instance.watch.packed:
                if instance.compiled is None:
                    instance.compiled = self._compile(
                        {self.weights[i]: weights[i] for i in instance.watch.packed}
                    )
                return instance.compiled
        self._unpacked = self._unpacked or self._compile({})
        return self._unpacked

    def _compile(self, constants: Mapping[int, torch.Tensor]) -> _Compiled:
        values: dict[Node, Any] = {}
        placeholders, feeds, setting = [], [], Setting()
        translator = Translator(setting)
        fakes = [node.meta["val"] for node in self.outputs]
        orders = list(map(memory_order, fakes))
        with SequentialGraph() as graph:
            for position, node in enumerate(self.inputs):
                if position in constants:
                    values[node] = graph.constant(from_torch(peek(constants[position])))
                else:
                    placeholder, values[node], convert = declare(graph, node.meta["val"])
                    placeholders.append(placeholder)
                    feeds.append((position, convert))
            for node in self.nodes:
                values[node] = translator.evaluate(node, values.__getitem__)
            # PyTorch's later views count on the strides that it inferred.
            outputs = translator.guard(
                [
                    al.permute_dims(values[x], order)
                    for x, order in zip(self.outputs, orders, strict=True)
                ]
            )
        gpus = [x.device for x in fakes if x.is_cuda]
        options = {"device": str(gpus[0]) if gpus else "cpu", **self._options}
        executable = graph.compile(placeholders, outputs, **options)
        self._placements = [
            (None if order == sorted(order) else inverse(order), fake.device)
            for order, fake in zip(orders, fakes, strict=True)
        ]
        return _Compiled(executable, feeds, setting.random_state if setting.has_drawn else None)


def _to_torch(x: Tensor, order: list[int] | None, device: torch.device) -> torch.Tensor:
    result = torch.from_dlpack(x if device.type == "cuda" else x.to_device("cpu")).to(device)
    # Autograd restricts what is done to a view, so this must not look like one.
    return result if order is None else result.permute(order).data
