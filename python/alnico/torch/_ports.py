"""A program's nested inputs and outputs, as tensors that are named by their paths."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

import alnico as al
from alnico import Tensor
from alnico._ops.sizes import COMPARISONS, Dim, equal, read_size
from alnico._tracing.tree import is_tensor

from ._sizes import evaluate
from ._values import cast, formula_of, read_dtype, require_dense

# PyTorch exports a size as at least 2, and then lets it be smaller.
_ASSUMED_MINIMUM = 2


def paths(spec: pytree.TreeSpec, prefix: str) -> Iterator[str]:
    """The name of each leaf, such as "batch.ids" or "states.0"."""
    if spec.is_leaf():
        yield prefix
        return
    keys = getattr(spec.context, "_fields", spec.context)
    if isinstance(keys, list) and keys and isinstance(keys[0], list):  # That of a dataclass.
        keys = keys[0]
    if not isinstance(keys, list | tuple) or len(keys) != spec.num_children:
        keys = range(spec.num_children)
    for key, child in zip(keys, spec.children(), strict=True):
        yield from paths(child, f"{prefix}.{key}" if prefix else str(key))


def output_names(spec: pytree.TreeSpec) -> list[str]:
    """Outputs without a key are "output", or "output.0" and so on."""
    names = paths(spec, "")
    return [f"output.{x}".rstrip(".") if not x or x[0].isdecimal() else x for x in names]


class Inputs:
    """What a program takes. Arguments that the export fixed, such as flags, are not ports."""

    def __init__(self, program: ExportedProgram) -> None:
        positional, named = program.call_spec.in_spec.children()
        declared = program.module_call_graph[0].signature.forward_arg_names or []
        self._arguments = [
            declared[i] if i < len(declared) else f"input{i}"
            for i in range(positional.num_children)
        ] + list(named.context)
        children = zip(self._arguments, [*positional.children(), *named.children()], strict=True)
        self.names = [path for name, spec in children for path in paths(spec, name)]

        nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
        specs = [x for x in program.graph_signature.input_specs if x.kind == InputKind.USER_INPUT]
        self.constants: dict[str, Any] = {}
        # A size is a number, or a formula in PyTorch's symbols. A symbolic int has one for a value.
        self.ports: dict[str, tuple[list[int | str], al.DType]] = {}
        self._numbers: dict[str, str] = {}
        for name, spec in zip(self.names, specs, strict=True):
            fake = (
                spec.arg.value if hasattr(spec.arg, "value") else nodes[spec.arg.name].meta["val"]
            )
            if isinstance(fake, torch.Tensor):
                require_dense(fake)
                self.ports[name] = list(map(formula_of, fake.shape)), read_dtype(fake.dtype)
            elif isinstance(fake, torch.SymInt):
                self.ports[name], self._numbers[name] = ([], al.int64), str(fake)
            else:
                self.constants[name] = fake
        self._ranges = {
            str(key): (x.lower, x.upper) for key, x in program.range_constraints.items()
        }
        self._guards = list(program._guards_code)

    def declare(self, graph: al.Graph, size_names: Mapping[str, str]) -> list[Tensor]:
        """A placeholder for each port. `size_names` replace PyTorch's symbols."""

        def named(size: int | str) -> int | str:
            if isinstance(size, int):
                return size
            return re.sub(r"\w+", lambda word: size_names.get(word[0], word[0]), size)

        return [
            graph.placeholder(list(map(named, shape)), dtype, name)
            for name, (shape, dtype) in self.ports.items()
        ]

    def bind(self, inputs: tuple[Any, ...], named: Mapping[str, Any]) -> list[Any]:
        """The value of each port, from arguments that are nested as the module's, or are flat."""
        is_flat = all(map(is_tensor, inputs)) and named.keys() <= self.ports.keys()
        keys = list(self.ports) if is_flat else self._arguments
        if len(inputs) > len(keys):
            raise TypeError(f"expected the inputs {keys}, got {len(inputs)} by position")
        given: dict[str, Any] = {}
        for key, argument in [*zip(keys, inputs, strict=False), *named.items()]:
            leaves, spec = pytree.tree_flatten(argument)
            for name, leaf in zip(paths(spec, key), leaves, strict=True):
                if name in given or name not in self.names:
                    raise TypeError(
                        f"the input '{name}' is unknown or given twice; "
                        f"the inputs are {list(self.ports)}"
                    )
                given[name] = leaf
        for name in given.keys() & self.constants.keys():
            if is_tensor(given[name]) or given[name] != self.constants[name]:
                raise ValueError(
                    f"the program was exported for {name}={self.constants[name]!r}, "
                    f"got {given[name]!r}"
                )
        if missing := [name for name in self.ports if name not in given]:
            raise TypeError(f"missing input '{missing[0]}'")
        return [al.asarray(given[x]) if x in self._numbers else given[x] for x in self.ports]

    def operands(self, tensors: Sequence[Tensor], checks: list[tuple[Dim, str]]) -> list[Any]:
        """The graph's value for each leaf. What the export requires of sizes goes to `checks`."""
        values: dict[str, Any] = dict(self.constants)
        # Each size by its formula, with where it comes from. The guards call it by its path.
        found: list[tuple[int | str, Dim, str]] = []
        by_path: dict[str, Dim] = {}
        for (name, (shape, dtype)), x in zip(self.ports.items(), tensors, strict=True):
            if x.dtype != dtype:
                raise TypeError(f"input '{name}': expected {dtype}, got {x.dtype}")
            if x.ndim != len(shape):
                raise ValueError(f"input '{name}': expected {len(shape)} axes, got shape {x.shape}")
            values[name] = x
            if name in self._numbers:
                values[name] = by_path[_key(name)] = read_size(cast(x, al.int64), signed=True)
                found.append((self._numbers[name], values[name], f"input '{name}'"))
            for axis, (formula, size) in enumerate(zip(shape, x.shape, strict=True)):
                by_path[_key(f"{name}.size.{axis}")] = size
                found.append((formula, size, f"axis {axis} of input '{name}'"))

        wanted = [*self._required_sizes(found), *self._required_guards(by_path)]
        for condition, message in wanted:
            if condition == 0:
                raise ValueError(message)
        checks += wanted
        return [values[name] for name in self.names]

    def _required_sizes(self, found: list[tuple[int | str, Dim, str]]) -> Iterator[tuple[Dim, str]]:
        firsts = {formula: (size, place) for formula, size, place in reversed(found)}
        symbols = {key: size for key, (size, _) in firsts.items() if str(key).isidentifier()}
        for formula, size, place in found:
            if isinstance(formula, int):
                yield equal(size, formula), f"{place}: expected the size {formula}, got {size}"
                continue
            first, source = firsts[formula]
            yield equal(size, first), f"{place} must equal {source}"
            if set(re.findall(r"[a-z]\w*", formula)) <= symbols.keys():
                yield (
                    equal(size, evaluate(formula, symbols.__getitem__)),
                    f"{place} must be {formula}",
                )
            low, high = self._ranges.get(formula, (0, None))
            if low > _ASSUMED_MINIMUM:
                yield COMPARISONS[">="](size, int(low)), f"{place} must be at least {low}"
            if high is not None and high.is_Integer:
                yield COMPARISONS["<="](size, int(high)), f"{place} must be at most {high}"

    def _required_guards(self, by_path: Mapping[str, Dim]) -> Iterator[tuple[Dim, str]]:
        def look_up(text: str) -> Dim:
            key = _key(text.removeprefix("L"))
            return by_path[key] if key in by_path else by_path[key.partition("_")[2]]  # **kwargs

        for guard in self._guards:
            if ".stride()" in guard or ".storage_offset()" in guard:
                continue  # A result of ours never depends on the layout of an input.
            try:
                yield evaluate(guard, look_up), f"the program was exported for inputs with {guard}"
            except KeyError:
                warnings.warn(f"alnico cannot check the program's condition {guard}", stacklevel=2)


def _key(path: str) -> str:
    """One spelling for "x.0.size.1" and "['x'][0].size()[1]"."""
    return "_".join(re.findall(r"\w+", path))
