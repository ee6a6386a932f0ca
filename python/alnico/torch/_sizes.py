"""Python's arithmetic on symbolic numbers, and the conditions that PyTorch puts on them."""

import ast
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

import alnico as al
from alnico import Tensor
from alnico._core import size_max, size_min
from alnico._ops import sizes
from alnico._ops.sizes import Dim, read_size

from ._registry import Site, rule
from ._values import cast


def _is_whole(x: Any) -> bool:
    return isinstance(x, int | al.Size)


def _real(x: Any) -> Tensor:
    return cast(x, al.float64)


def _read(x: Tensor) -> Dim:
    return read_size(cast(x, al.int64), signed=x.dtype != al.bool)


def _arithmetic(on_sizes: Callable[..., Any], on_floats: Callable[..., Any]) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        if all(map(_is_whole, operands)):
            return on_sizes(*operands)
        if not any(isinstance(x, Tensor | al.Size) for x in operands):
            return _PYTHON.get(on_floats, on_floats)(*operands)
        result = on_floats(*map(_real, operands))
        return _read(result) if result.dtype == al.bool else result

    return compute


def _rounding(on_numbers: Callable[[Any], int], on_floats: Callable[..., Tensor]) -> Any:
    def compute(x: Any) -> Dim:
        if isinstance(x, Tensor):
            return _read(on_floats(x))
        return x if isinstance(x, al.Size) else on_numbers(x)

    return compute


def _on_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    def compute(*operands: Any) -> Any:
        is_known = not any(isinstance(x, Tensor | al.Size) for x in operands)
        return function(*map(float if is_known else _real, operands))

    return compute


def _power(base: Dim, exponent: Dim) -> Any:
    if isinstance(exponent, int) and exponent >= 0:
        return math.prod([base] * exponent)
    return _read(al.round(_real(base) ** _real(exponent)))


_PYTHON: dict[Any, Any] = {al.maximum: max, al.minimum: min}
_maximum, _minimum = _arithmetic(size_max, al.maximum), _arithmetic(size_min, al.minimum)

_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{
        function: _arithmetic(function, function)
        for function in operator.attrgetter("add", "sub", "mul", "floordiv", "mod", "neg")(operator)
    },
    **{
        function: _arithmetic(sizes.COMPARISONS[sign], function)
        for sign, function in {
            "==": operator.eq,
            "!=": operator.ne,
            "<": operator.lt,
            ">": operator.gt,
            "<=": operator.le,
            ">=": operator.ge,
        }.items()
    },
    operator.abs: _arithmetic(sizes.magnitude, abs),
    operator.pow: _arithmetic(_power, operator.pow),
    operator.truediv: _on_floats(operator.truediv),
    operator.and_: size_min,
    operator.or_: size_max,
    torch.sym_not: lambda a: 1 - a,
    torch.sym_ite: sizes.select,
    torch.sym_max: _maximum,
    torch.sym_min: _minimum,
    torch.sym_sum: sum,
    torch.sym_float: _on_floats(operator.pos),
    torch._sym_sqrt: _on_floats(lambda x: x**0.5),
    torch.sym_int: _rounding(int, al.trunc),
    math.trunc: _rounding(math.trunc, al.trunc),
    math.floor: _rounding(math.floor, al.floor),
    math.ceil: _rounding(math.ceil, al.ceil),
    round: _rounding(round, al.round),
}
for _target, _function in _FUNCTIONS.items():
    rule(_target)(_function)

rule(operator.getitem)(lambda items, index: items[index])
rule("sym_size.int")(lambda x, axis: x.shape[axis])
rule("sym_numel")(lambda x: x.size)
rule("_assert_tensor_metadata sym_constrain_range_for_size sym_constrain_range")(
    lambda *_, min=None, max=None: None
)


@rule("_local_scalar_dense")
def item(x: Tensor) -> Any:
    x = al.reshape(x, ())
    if al.isdtype(x.dtype, "complex floating"):
        raise NotImplementedError("the number is complex")
    return _real(x) if al.isdtype(x.dtype, "real floating") else _read(x)


@rule("_assert_scalar")
def assert_scalar(condition: Dim, message: str, *, at: Site) -> None:
    at.checks.append((condition, message))


@rule("_assert_async.msg")
def assert_tensor(condition: Tensor, message: str, *, at: Site) -> None:
    at.checks.append((_read(al.reshape(condition, ()) != 0), message))


_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Not: torch.sym_not,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.Gt: operator.gt,
    ast.LtE: operator.le,
    ast.GtE: operator.ge,
}
_CALLS: dict[str, Any] = {
    "abs": operator.abs,
    "float": torch.sym_float,
    "int": torch.sym_int,
    "math.ceil": math.ceil,
    "math.floor": math.floor,
    "math.sqrt": torch._sym_sqrt,
    "math.trunc": math.trunc,
    "max": torch.sym_max,
    "min": torch.sym_min,
    "round": round,
    "torch._sym_sqrt": torch._sym_sqrt,
    "torch.sym_float": torch.sym_float,
    "torch.sym_max": torch.sym_max,
    "torch.sym_min": torch.sym_min,
}


def evaluate(formula: str, look_up: Callable[[str], Dim]) -> Any:
    """A Python expression of sizes, whose names may be any text, such as "L['x'].size()[0]".

    Raises `KeyError` for an unknown name or function.
    """

    def combine(target: Any, operands: list[ast.expr]) -> Any:
        function, values = _FUNCTIONS[target], list(map(value, operands))
        return functools.reduce(function, values) if len(values) > 1 else function(*values)

    def value(part: ast.expr) -> Any:
        match part:
            case ast.Constant(number):
                return number
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                return combine(_OPERATORS[type(sign)], [left, right])
            case ast.UnaryOp(sign, operand):
                return combine(_OPERATORS[type(sign)], [operand])
            case ast.BoolOp(sign, operands):
                return combine(_OPERATORS[type(sign)], operands)
            case ast.Call(function, operands):
                return combine(_CALLS[ast.unparse(function)], operands)
        return look_up(ast.unparse(part))

    return value(ast.parse(formula, mode="eval").body)
