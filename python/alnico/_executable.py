"""Compiled graphs."""

from collections.abc import Sequence
from typing import NamedTuple

from . import _core
from ._core import DType, Tensor
from ._report import Profile, Spec, explanation, read_steps
from ._typing import TensorLike


class Port(NamedTuple):
    """An input or output. An unknown size is its name or formula, or None."""

    name: str
    shape: tuple[int | str | None, ...]
    dtype: DType


class Executable:
    """A compiled graph, from `Graph.compile`. Any number of threads may call it.

    `inputs` and `outputs` describe it, each entry with a name, a shape and a dtype.
    """

    __module__ = "alnico"

    def __init__(self, compiled: _core.Executable) -> None:
        self._compiled = compiled
        self.inputs = tuple(Port(name, *spec) for name, spec in compiled.inputs())
        self.outputs = tuple(Port(name, *spec) for name, spec in compiled.outputs())

    def __call__(self, /, *inputs: TensorLike, **named: TensorLike) -> tuple[Tensor, ...]:
        """Runs on inputs given by position or name. On traced inputs, it joins their graph."""
        return self._compiled.call(inputs, named)

    def __repr__(self) -> str:
        def describe(ports: Sequence[Port]) -> str:
            return ", ".join(f"{port.name}: {Spec(port.shape, port.dtype)}" for port in ports)

        return f"<Executable ({describe(self.inputs)}) -> ({describe(self.outputs)})>"

    def specialize(self, *shapes: Sequence[int]) -> tuple[Spec, ...]:
        """Plans ahead for inputs of these shapes, and returns the outputs' shapes and types."""
        return tuple(Spec(*spec) for spec in self._compiled.specialize(self._shapes(shapes)))

    def explain(self, *shapes: Sequence[int]) -> str:
        """The fused steps, their devices and the arena's size, for inputs of these shapes.

        The shapes may be left out if no size is unknown.
        """
        steps, arena_bytes, complete = self._compiled.explain(self._shapes(shapes))
        return explanation(read_steps(steps), arena_bytes, complete)

    def profile(self, /, *inputs: TensorLike, repeats: int = 10, **named: TensorLike) -> Profile:
        """Runs `repeats` times after a warm-up, and reports each step's median time."""
        steps, arena_bytes, _ = self._compiled.profile(inputs, named, repeats)
        return Profile(read_steps(steps), arena_bytes)

    def _shapes(self, given: Sequence[Sequence[int]]) -> Sequence[Sequence[object]]:
        if given:
            return given
        for port in self.inputs:
            if not all(isinstance(size, int) for size in port.shape):
                raise ValueError(
                    f"input '{port.name}' has unknown sizes, {port.shape}: give each input's shape"
                )
        return [port.shape for port in self.inputs]
