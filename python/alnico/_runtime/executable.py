"""Compiled graphs."""

import os
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from alnico import _core
from alnico._core import DType, Tensor
from alnico._typing import TensorLike

from . import picture
from .jobs import Handler, Milestones
from .report import Profile, Spec, explanation, read_steps

if TYPE_CHECKING:
    from concurrent.futures import Future

_Path = str | os.PathLike[str]


class Port(NamedTuple):
    """An input or output. An unknown size is its name or formula, or None."""

    name: str
    shape: tuple[int | str | None, ...]
    dtype: DType


class Variables(MutableMapping[str, Tensor]):
    """An executable's state by name. Reading gives a snapshot, and writing copies."""

    def __init__(self, compiled: _core.Executable) -> None:
        self._compiled = compiled
        self._positions = {name: i for i, (name, _) in enumerate(compiled.variables())}

    def __getitem__(self, name: str) -> Tensor:
        return self._compiled.read_variable(self._positions[name])

    def __setitem__(self, name: str, value: TensorLike) -> None:
        self._compiled.write_variable(self._positions[name], value)

    def __delitem__(self, name: str) -> None:
        raise TypeError("an executable's variables cannot be removed")

    def __iter__(self) -> Iterator[str]:
        return iter(self._positions)

    def __len__(self) -> int:
        return len(self._positions)

    def __repr__(self) -> str:
        return f"<Variables {list(self)}>"


class Executable:
    """A compiled graph, from `Graph.compile` or `load`. Any number of threads may call it.

    `inputs` and `outputs` describe it, each entry with a name, a shape and a dtype. `variables`
    reads and writes its state by name. `metadata` is a dict of text, such as labels, that is saved
    with it. It pickles, with a copy of its state.
    """

    __module__ = "alnico"

    def __init__(self, compiled: _core.Executable) -> None:
        self._compiled = compiled
        self.inputs = tuple(Port(name, *spec) for name, spec in compiled.inputs())
        self.outputs = tuple(Port(name, *spec) for name, spec in compiled.outputs())
        self.variables = Variables(compiled)
        self.metadata: dict[str, str] = compiled.metadata()

    def __call__(self, /, *inputs: TensorLike, **named: Any) -> tuple[Tensor, ...]:
        """Runs on inputs given by position or name. On traced inputs, it joins their graph.

        The keyword `out`, unless an input has that name, gives tensors or arrays to write the
        results to: a list, a dict by name, or one alone. The results are then views of those.
        """
        if "out" in named:
            return self._compiled.call(inputs, named, self._take_targets(named))
        return self._compiled.call(inputs, named, None)

    def run_async(
        self,
        /,
        *inputs: TensorLike,
        on_scheduled: Handler | None = None,
        on_completed: Handler | None = None,
        wait: Milestones = (),
        signal: Milestones = (),
        borrow: bool = False,
        **named: Any,
    ) -> "Future[tuple[Tensor, ...]]":
        """Queues a call, and returns the future of its results. Runs start in order, one at a time.

        Each handler is called once, on another thread, as `handler(results, error)`:
        `on_scheduled` as the run starts, and `on_completed` before the future resolves. The run
        starts once each `(event, value)` of `wait` is reached, and then signals those of `signal`,
        even if it fails. The inputs are copied now, or with `borrow`, read when it runs.
        """
        from .futures import Listener

        listener = Listener(on_scheduled, on_completed, wait, signal)
        targets = self._take_targets(named)
        return listener.follow(self._compiled.call_async(inputs, named, targets, borrow, listener))

    def save(
        self,
        path: _Path,
        *,
        freeze: bool = False,
        zero_variables: bool = False,
        metadata: Mapping[str, str] | None = None,
    ) -> None:
        """Writes the graph, its weights and its variables to one file, which `load` reads.

        With `freeze`, the variables become constants, and assignments to them are dropped. With
        `zero_variables`, they take no room in the file and start at zero, as suits a cache. The
        file's metadata are the executable's own, updated with `metadata`. If saving fails, an
        existing file stays whole.
        """
        if freeze and zero_variables:
            raise ValueError("save: expected 'freeze' or 'zero_variables', got both")
        self._compiled.save(
            os.fsencode(path), freeze, zero_variables, _texts({**self.metadata, **(metadata or {})})
        )

    def export_package(
        self,
        path: _Path,
        *shapes: Sequence[int],
        platform: str = "macos",
        minimum_version: str | None = None,
        append: bool = False,
    ) -> None:
        """Writes an `.mpsgraphpackage` for inputs of these shapes, which `load` reads. Needs Metal.

        `platform` is "macos", "ios", "tvos" or "visionos", and `minimum_version`, such as "14.0",
        is by default the latest. `append` adds to a package of the same graph that is there.
        """
        self._compiled.export_package(
            self._shapes(shapes), os.fsencode(path), platform, minimum_version or "", append
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._compiled.to_bytes(_texts(self.metadata)), self._compiled.options())

    def _take_targets(self, named: dict[str, Any]) -> Sequence[TensorLike] | None:
        if any(port.name == "out" for port in self.inputs):
            return None
        out = named.pop("out", None)
        if isinstance(out, Mapping):
            names = [port.name for port in self.outputs]
            if set(out) != set(names):
                raise ValueError(f"expected 'out' to have the keys {names}, got {list(out)}")
            return [out[name] for name in names]
        return out if out is None or isinstance(out, Sequence) else [out]

    def __repr__(self) -> str:
        def describe(ports: Sequence[Port]) -> str:
            return ", ".join(f"{port.name}: {Spec(port.shape, port.dtype)}" for port in ports)

        return f"<Executable ({describe(self.inputs)}) -> ({describe(self.outputs)})>"

    def to_dot(self) -> str:
        """The graph as it was given, in Graphviz's language. A notebook shows it as a picture."""
        return picture.to_dot(self._boxes())

    def _repr_svg_(self) -> str | None:
        return picture.for_notebook(self._boxes())

    def _boxes(self) -> list[picture.Box]:
        return picture.boxes_of(self._compiled, [port.name for port in self.outputs])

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


def load(
    path: _Path, *, mmap: bool = False, inputs: Sequence[Spec] = (), **options: Any
) -> Executable:
    """Reads what `Executable.save` wrote, and compiles it with the options of `Graph.compile`.

    A truncated, corrupt or newer file raises `ValueError`. The executable owns its weights. With
    `mmap` it reads them from the file as it needs them, and skips the checksum; the file may then
    be replaced, but must not be changed in place.

    An `.mpsgraphpackage` or a Core ML `.mlpackage` loads too, and always runs on Metal. If it does
    not list the shapes and types of its inputs, give them as `inputs`.
    """
    os.stat(path)  # Raises the specific error, such as FileNotFoundError.
    if inputs:
        return Executable(_core.load_package(os.fsencode(path), inputs, compile_options(**options)))
    return Executable(_core.load(os.fsencode(path), compile_options(**options), mmap))


def compile_options(
    device: str = "cpu",
    optimization_level: int = 1,
    profile: str = "performance",
    precision: str = "exact",
    threads: int | None = None,
    verbose: bool = False,
) -> _core.Options:
    if optimization_level not in (0, 1):
        raise ValueError(f"expected optimization_level 0 or 1, got {optimization_level!r}")
    return _core.Options(device, optimization_level, profile, precision, threads or 0, verbose)


def _texts(metadata: Mapping[str, str]) -> dict[str, str]:
    for key, value in metadata.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(f"expected metadata that map text to text, got {key!r}: {value!r:.80}")
    return dict(metadata)


def _unpickle(saved: bytes, options: tuple[Any, ...]) -> Executable:
    return Executable(_core.load_bytes(saved, compile_options(*options)))
