"""Getting an exported program: from a file, or from a module and example inputs."""

import inspect
import logging
import os
import pkgutil
import re
import zipfile
from collections.abc import Mapping
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.dynamic_shapes import _tree_map_with_path
from torch.export.graph_signature import InputKind


def read_file(path: str | os.PathLike[str]) -> ExportedProgram:
    """What `torch.export.save` wrote."""
    with open(path, "rb") as file:
        if not zipfile.is_zipfile(file):
            raise ValueError(f"'{path}' is not a .pt2 file, or is damaged")
        failures = _Failures()
        logger = logging.getLogger("torch.export")
        logger.addFilter(failures)
        try:
            return _load(file, failures)
        except Exception as error:  # PyTorch's errors have no common base.
            raise ValueError(
                f"'{path}' is not a program that torch.export.save wrote and this PyTorch can "
                f"read: {failures.last or error}"
            ) from None
        finally:
            logger.removeFilter(failures)


class _Failures(logging.Filter):
    """Keeps the cause that PyTorch logs, with its traceback, before it tries an older format."""

    last: BaseException | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        self.last = record.exc_info[1] if record.exc_info else self.last
        return not record.exc_info


def _load(file: Any, failures: _Failures) -> ExportedProgram:
    """PyTorch knows a class, such as transformers' outputs, only once its module is imported."""
    imported = set()
    while True:
        try:
            file.seek(0)
            return torch.export.load(file)
        except Exception as error:
            unknown = re.search(r"Deserializing (\S+) in pytree", f"{error} {failures.last}")
            if not unknown or unknown[1] in imported:
                raise
        failures.last = None
        imported.add(unknown[1])
        pkgutil.resolve_name(unknown[1])


def export(
    module: torch.nn.Module, example: Any, dynamic_shapes: Any
) -> tuple[ExportedProgram, dict[str, str]]:
    """The program, and the user's names for its symbols."""
    if isinstance(example, Mapping):
        args, kwargs = (), dict(example)
    else:
        args, kwargs = tuple(example) if isinstance(example, list | tuple) else (example,), {}
    program = torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
    if not isinstance(dynamic_shapes, dict | list | tuple):
        return program, {}

    arguments: Any = inspect.signature(module.forward).bind(*args, **kwargs).arguments
    if not isinstance(dynamic_shapes, dict):
        arguments = type(dynamic_shapes)(arguments.values())
    declared: dict[int, Any] = {}
    _tree_map_with_path(
        lambda _, x, dims: declared.setdefault(id(x), dims),
        arguments,
        dynamic_shapes,
        tree_name="inputs",
    )
    specs = zip(program.graph_signature.input_specs, program.graph.nodes, strict=False)
    nodes = [node for spec, node in specs if spec.kind == InputKind.USER_INPUT]
    names = {}
    for x, node in zip(torch.utils._pytree.tree_leaves((args, kwargs)), nodes, strict=True):
        dims = declared.get(id(x)) if isinstance(x, torch.Tensor) else None
        for axis, dim in dims.items() if isinstance(dims, dict) else enumerate(dims or ()):
            symbol, name = str(node.meta["val"].shape[axis]), getattr(dim, "__name__", "")
            if symbol.isidentifier() and name.isidentifier():
                names[symbol] = name
    return program, names
