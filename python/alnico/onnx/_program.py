"""Running a model whose ranks, axes or sequences only its inputs decide.

A graph is compiled as far as it can be. A node that cannot be imported, such as an `Unsqueeze`
whose axes are computed, runs eagerly on the actual values. The nodes that follow from it are the
next part, which is compiled in the same way. So is each body of a branch or a loop that runs
eagerly. Most models are one part.
"""

import functools
import threading
from collections import ChainMap
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from onnx import GraphProto, ModelProto, NodeProto, TensorProto

import alnico as al
from alnico import Tensor

from ._assumptions import collecting
from ._functions import check_operators
from ._graph import Scope, bind_arguments
from ._limits import LimitError
from ._nodes import Located, in_order, live_part, needed_names
from ._ports import DeclaredShape, graph_tensors
from ._reader import Locate
from ._values import Absent, Body, NotConstantError, TensorList, Value, is_known

CACHE_SIZE = 16

T = TypeVar("T")
Values = dict[str, Value]
# Initializers and the like, which are read when a node needs them.
Constants = Mapping[str, TensorProto | Tensor]
# The shape and type of each input. One that is a sequence or an absent value has None.
Signature = Mapping[str, tuple[DeclaredShape, al.DType] | None]


class Program:
    """A model that is imported again whenever its inputs call for it. Threads may share it."""

    def __init__(self, model: ModelProto, locate: Locate, options: Mapping[str, Any]) -> None:
        check_operators(model)
        self._main = _Part.of(model.graph, {}, _Setting(model, locate, options))

    def prepare(self, signature: Signature) -> None:
        """Compile ahead for inputs of these shapes, in which a name is an unknown size."""
        self._main.prepare(signature)

    def run(self, inputs: Mapping[str, Value]) -> list[Value]:
        """The outputs, in the model's order. An input may replace an initializer."""
        with collecting(allowed=False):
            return self._main.run(dict(inputs))


@dataclass(frozen=True)
class _Setting:
    """What all parts of a model share."""

    model: ModelProto
    locate: Locate
    options: Mapping[str, Any]

    def scope(self, graph: al.Graph | None) -> Scope:
        return Scope.of(self.model, self.locate, graph)


class _Recent(Generic[T]):
    """The entries that were used last."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, T] = {}

    def get(self, key: Hashable) -> T | None:
        if (entry := self._entries.pop(key, None)) is not None:
            self._entries[key] = entry
        return entry

    def put(self, key: Hashable, entry: T) -> T:
        self._entries[key] = entry
        if len(self._entries) > CACHE_SIZE:
            del self._entries[next(iter(self._entries))]
        return entry


class _EagerNode:
    """A node that runs at once, on actual values."""

    def __init__(self, node: NodeProto, constants: Constants, setting: _Setting) -> None:
        self._node, self._constants, self._setting = node, constants, setting
        self._scope = setting.scope(None)
        self._bodies = {
            a.name: (a.g, _Part.of(a.g, constants, setting))
            for a in node.attribute
            if a.HasField("g")
        }
        self._read = functools.cache(lambda name: self._scope.read(name, constants[name]))

    def run(self, values: Values) -> None:
        device = self._setting.options.get("device", "cpu")

        def operand(name: str) -> Value:
            x = values[name] if name in values else self._read(name)
            return x.to_device(device) if isinstance(x, Tensor) else x

        def body(source: GraphProto, part: _Part) -> Body:
            def run(*arguments: Value) -> list[Value]:
                own = {weight.name for weight in source.initializer}
                outer = {name: values[name] for name in part.needs - own if name in values}
                return part.run(outer | bind_arguments(source, arguments))

            return Body(run, source, None)

        with Located(self._node):
            operands = [operand(name) if name else None for name in self._node.input]
            bodies = {name: body(*entry) for name, entry in self._bodies.items()}
            results = self._scope.evaluate(self._node, operands, bodies)
        values.update(zip(self._node.output, results, strict=False))


@dataclass(frozen=True)
class _Import:
    """A part for one signature: what is compiled, what runs eagerly, and what is left."""

    signature: Signature
    executable: al.Executable
    # Each of its results is a tensor (None), a sequence of some length, or absent (-1).
    lengths: Mapping[str, int | None]
    eager_nodes: Sequence[_EagerNode]
    rest: "_Part | None"

    def run_compiled(self, values: Values) -> None:
        inputs: Any = [values[name] for name, given in self.signature.items() if given]
        tensors = iter(self.executable(*inputs))
        for name, length in self.lengths.items():
            if length is None:
                values[name] = next(tensors)
            elif length < 0:
                values[name] = Absent()
            else:
                values[name] = TensorList(tuple(next(tensors) for _ in range(length)))


class _Part:
    """Some nodes of a graph, and their imports."""

    def __init__(
        self,
        nodes: Sequence[NodeProto],
        outputs: Sequence[str],
        constants: Constants,
        setting: _Setting,
    ) -> None:
        self._nodes, self.needs = live_part(nodes, outputs)
        self._outputs, self._constants, self._setting = outputs, constants, setting
        self._inputs = sorted(self.needs)
        self._lock = threading.Lock()
        self._general: _Recent[_Import] = _Recent()  # By types and ranks. These may guess.
        self._exact: _Recent[_Import] = _Recent()  # By shapes, for which a guess was wrong.

    @classmethod
    def of(cls, source: GraphProto, outer: Constants, setting: _Setting) -> "_Part":
        """A whole graph or body."""
        constants: dict[str, TensorProto | Tensor] = {x.name: x for x in source.initializer}
        nodes = []
        for node in source.node:
            if node.op_type == "Constant" and [a.name for a in node.attribute] == ["value"]:
                constants |= dict.fromkeys(node.output, node.attribute[0].t)
            else:
                nodes.append(node)
        outputs = [port.name for port in source.output]
        nodes = list(in_order(live_part(nodes, outputs)[0]))
        return cls(nodes, outputs, {**outer, **constants}, setting)

    def prepare(self, signature: Signature) -> None:
        own = {name: signature[name] for name in self._inputs if name in signature}
        self._general.put(_ranks(own), self._import(own, may_guess=True))

    def run(self, values: Values) -> list[Value]:
        part: _Part | None = self
        while part:
            part = part._advance(values)
        return [values[name] for name in self._outputs]

    def _advance(self, values: Values) -> "_Part | None":
        """Adds this part's results to the values, and gives the next part."""
        signature = {
            name: (x.shape, x.dtype) if isinstance(x := values[name], Tensor) else None
            for name in self._inputs
            if name in values
        }
        for choose in self._general_import, self._exact_import:
            try:
                with self._lock:
                    chosen = choose(signature)
                chosen.run_compiled(values)
            except LimitError:
                raise
            except ValueError:
                continue
            for node in chosen.eager_nodes:
                node.run(values)
            return chosen.rest
        # Either data decide more than the import saw, or the inputs are wrong. Running each node on
        # its own deals with the first, and names the node for the second.
        for each in self._nodes:
            _EagerNode(each, self._constants, self._setting).run(values)
        return _Part([], self._outputs, self._constants, self._setting) if self._nodes else None

    def _general_import(self, signature: Signature) -> _Import:
        if exact := self._exact.get(tuple(signature.items())):
            return exact
        old = self._general.get(key := _ranks(signature))
        if old and _fits(signature, old.signature):
            return old
        widened = _covering(old.signature, signature) if old else signature
        return self._general.put(key, self._import(widened, may_guess=True))

    def _exact_import(self, signature: Signature) -> _Import:
        key = tuple(signature.items())
        return self._exact.get(key) or self._exact.put(
            key, self._import(signature, may_guess=False)
        )

    def _import(self, signature: Signature, may_guess: bool) -> _Import:
        graph = al.Graph()
        scope = self._setting.scope(graph)
        placeholders = {name: graph.placeholder(*t) for name, t in signature.items() if t}
        scope.values.update(placeholders)
        with graph, collecting(allowed=may_guess) as assumptions:
            stuck, later, derived = self._translate(scope, signature)
            # What the model computes from its weights alone, each part computes for itself, so that
            # the compiler sees it as constant. Small results are handed on as constants too.
            small = {name: x for name, x in scope.values.items() if is_known(x)}
            constants: Constants = ChainMap(small, self._constants)  # type: ignore[arg-type]
            rest, wanted = None, list(self._outputs)
            if stuck:
                rest = _Part([*derived, *later], self._outputs, constants, self._setting)
                needs = rest.needs.union(*map(needed_names, stuck))
                wanted = [x for x in sorted(needs) if x not in signature and x not in constants]
            results = {name: scope.values[name] for name in wanted if name in scope.values}
            # The checks of any guesses need a result to go with.
            outputs = graph_tensors(graph, list(results.values())) or [graph.constant(0)]
            outputs = assumptions.guard(outputs)
        return _Import(
            signature,
            graph.compile(list(placeholders.values()), outputs, **self._setting.options),
            {name: _length(value) for name, value in results.items()},
            [_EagerNode(node, constants, self._setting) for node in stuck],
            rest,
        )

    def _translate(
        self, scope: Scope, signature: Signature
    ) -> tuple[list[NodeProto], list[NodeProto], list[NodeProto]]:
        """Imports what can be imported.

        Returns the nodes that must run eagerly, those that wait for them, and those imported ones
        that follow from constants alone.
        """
        stuck, later, derived = [], [], []
        unimported = {name for name, given in signature.items() if not given}
        waiting: set[str] = set()
        fixed = self._constants.keys() - signature.keys()

        def define(name: str) -> None:
            if name in scope.values or name in unimported or name in waiting:
                return
            if name not in self._constants:
                raise ValueError(f"nothing defines '{name}'")
            scope.define_weight(name, self._constants[name])

        all_needs = list(map(needed_names, self._nodes))
        is_needed = set(self._outputs).union(*all_needs).__contains__
        for node, needs in zip(self._nodes, all_needs, strict=True):
            if not waiting.isdisjoint(needs):
                later.append(node)
                waiting.update(node.output)
                continue
            with Located(node):
                for name in needs:
                    define(name)
            if not (unimported.isdisjoint(needs) and _imports(scope, node, is_needed)):
                stuck.append(node)
                waiting.update(node.output)
            elif fixed.issuperset(needs) and scope.is_pure(node):
                derived.append(node)
                fixed.update(node.output)
        for name in self._outputs:
            define(name)
        return stuck, later, derived


def _imports(scope: Scope, node: NodeProto, is_needed: Callable[[str], bool]) -> bool:
    """Adds a node to the graph if it can. If not, running it tells whether the model is wrong."""
    try:
        scope.add(node, is_needed)
    except LimitError:
        raise
    except (NotConstantError, ValueError):
        return False
    return True


def _length(value: Value) -> int | None:
    if isinstance(value, TensorList):
        return len(value.items)
    return -1 if isinstance(value, Absent) else None


def _ranks(signature: Signature) -> Hashable:
    return tuple((name, t and (len(t[0]), t[1])) for name, t in signature.items())


def _fits(actual: Signature, general: Signature) -> bool:
    """Whether shapes of the same ranks are among those that a signature stands for."""
    sizes: dict[str, object] = {}
    return all(
        pattern is None
        or size == (sizes.setdefault(pattern, size) if isinstance(pattern, str) else pattern)
        for name, given in actual.items()
        if given and (declared := general[name])
        for size, pattern in zip(given[0], declared[0], strict=True)
    )


def _covering(general: Signature, actual: Signature) -> Signature:
    """The narrowest signature for both. Axes that have always been equal share an unknown size."""
    names: dict[object, str] = {}

    def cover(pattern: int | str | None, size: object) -> int | str | None:
        if pattern is None or pattern == size:
            return pattern
        return names.setdefault((pattern, size), f"size{len(names)}")

    return {
        name: (tuple(map(cover, old[0], new[0])), old[1]) if old and (new := actual[name]) else None
        for name, old in general.items()
    }
