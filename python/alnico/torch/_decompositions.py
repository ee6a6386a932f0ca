"""Which of PyTorch's decompositions to apply: all that lead toward the operators with rules."""

import functools
import warnings
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch.export import ExportedProgram

from ._registry import find_rule

# These are not in PyTorch's default table.
_BEYOND_CORE = (
    "_addmm_activation _batch_norm_no_update _batch_norm_with_update_functional cauchy dist "
    "geometric is_same_size log_normal native_batch_norm"
)


def _without_rules(table: dict[Any, Any]) -> dict[Any, Any]:
    table = table | get_decompositions([getattr(torch.ops.aten, x) for x in _BEYOND_CORE.split()])
    return {target: function for target, function in table.items() if not find_rule(target)}


def decomposed(exported: ExportedProgram) -> ExportedProgram:
    """The program as a functional graph, in which only the operators that we lack have no rule."""
    calls = (node.target for node in exported.graph.nodes if node.op == "call_function")
    # No operator with a rule writes to an operand, but the body of a branch or loop might.
    if all(find_rule(x) and not isinstance(x, torch._ops.HigherOrderOperator) for x in calls):
        return exported
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # PyTorch's, about its own code.
        table = _for_export(len(torch._C._dispatch_get_all_op_names()))
        return exported.run_decompositions(dict(table))


@functools.lru_cache(maxsize=1)
def _for_export(operator_count: int) -> dict[Any, Any]:
    """It covers the custom operators that exist by now, so a new one needs a new table."""
    return _without_rules(torch.export.default_decompositions().materialize())


@functools.cache
def for_compile() -> dict[Any, Any]:
    """The table for AOTAutograd, which has expanded the composite operators by itself."""
    return _without_rules(dict(core_aten_decompositions()))
