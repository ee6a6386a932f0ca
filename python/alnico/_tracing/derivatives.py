"""Derivatives of functions with several results: products with the Jacobian, and that matrix."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from alnico import _core
from alnico._core import Tensor, as_tensor

from . import tree
from .gradient import Tracked, differentiating
from .jit import traced_once


def jvp(
    function: Callable[..., Any],
    primals: Sequence[Any],
    tangents: Sequence[Any],
    /,
    *,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`function(*primals)`, and how fast it changes while the primals change by `tangents`.

    The tangents have the structure that `grad` would give. With `has_aux`, `function` gives
    `(value, other)`, and `other` is a third result.
    """
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp: expected a tuple of primals and a tuple of tangents")

    def finish(result: Any, tracked: Tracked) -> tuple[Any, ...]:
        seeds = tree.flatten_like(tracked.structure, tangents, tree.is_value)
        if seeds is None:
            raise TypeError("jvp: the tangents must have the structure of the primals")
        value, *aux = _with_aux(result, has_aux)
        outputs, structure = _flatten(value)
        found = _core.tangents(outputs, tracked.sources, seeds)
        return value, tree.unflatten(structure, iter(found)), *aux

    return differentiating("jvp", function, range(len(primals)), finish)(*primals)


def vjp(function: Callable[..., Any], /, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`function(*primals)`, and a function from cotangents for that value to a tuple of gradients.

    That function keeps what it needs, so it does not run `function` again. With `has_aux`,
    `function` gives `(value, other)`, and `other` is a third result.
    """
    made: list[Any] = []

    def finish(result: Any, tracked: Tracked) -> tuple[Any, ...]:
        value, *aux = _with_aux(result, has_aux)
        outputs, structure = _flatten(value)
        graph, residuals = _core.pullback_of(outputs, tracked.sources)
        made[:] = graph, structure, tracked.structure
        return value, residuals, *aux

    value, residuals, *aux = differentiating("vjp", function, range(len(primals)), finish)(*primals)
    graph, of_value, of_gradients = made

    def pullback(cotangents: Any, /) -> tuple[Any, ...]:
        seeds = tree.flatten_like(of_value, cotangents, tree.is_value)
        if seeds is None:
            raise TypeError("vjp: the cotangents must have the structure of the function's value")
        found = traced_once(functools.partial(_core.apply_pullback, graph))(seeds, residuals)
        return tree.unflatten(of_gradients, iter(found))

    return value, pullback, *aux


def jacfwd(
    function: Callable[..., Any],
    /,
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """A function that gives the Jacobian, by forward mode, which suits few inputs.

    In place of each result it has the structure of the gradient, whose tensors have the axes of
    that result and then their own. Complex arguments need `holomorphic`, which promises a complex
    derivative. `argnums` and `has_aux` are as in `grad`.
    """

    def rows(outputs: list[Tensor], sources: list[Tensor]) -> list[Sequence[Tensor]]:
        _require_real("jacfwd", "arguments", sources, holomorphic)
        columns = [_core.forward_jacobians(outputs, source) for source in sources]
        return [[column[i] for column in columns] for i in range(len(outputs))]

    return _jacobian("jacfwd", function, argnums, has_aux, rows)


def jacrev(
    function: Callable[..., Any],
    /,
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """Like `jacfwd`, but by reverse mode, which suits few results. Complex results need
    `holomorphic`."""

    def rows(outputs: list[Tensor], sources: list[Tensor]) -> list[Sequence[Tensor]]:
        _require_real("jacrev", "results", outputs, holomorphic)
        found = (_core.reverse_jacobians(output, sources) for output in outputs)
        # A gradient is the conjugate of a complex derivative.
        return [[x.conj() for x in row] if holomorphic else row for row in found]

    return _jacobian("jacrev", function, argnums, has_aux, rows)


def hessian(
    function: Callable[..., Any],
    /,
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
    holomorphic: bool = False,
) -> Callable[..., Any]:
    """A function that gives the second derivatives: `jacfwd` of `jacrev`."""
    first = jacrev(function, argnums, has_aux=has_aux, holomorphic=holomorphic)
    return jacfwd(first, argnums, has_aux=has_aux, holomorphic=holomorphic)


def _jacobian(
    name: str,
    function: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    rows: Callable[[list[Tensor], list[Tensor]], list[Sequence[Tensor]]],
) -> Callable[..., Any]:
    def finish(result: Any, tracked: Tracked) -> Any:
        value, *aux = _with_aux(result, has_aux)
        outputs, structure = _flatten(value)
        blocks = [
            tree.unflatten(tracked.structure, iter(row)) for row in rows(outputs, tracked.sources)
        ]
        jacobian = tree.unflatten(structure, iter(blocks))
        return (jacobian, *aux) if has_aux else jacobian

    return differentiating(name, function, argnums, finish)


def _with_aux(result: Any, has_aux: bool) -> Sequence[Any]:
    if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError("with 'has_aux', the function must give a pair (value, other)")
    return result if has_aux else [result]


def _flatten(value: Any) -> tuple[list[Tensor], tree.Structure]:
    leaves: list[Any] = []
    structure = tree.flatten(value, tree.is_value, leaves)
    return [as_tensor(leaf) for leaf in leaves], structure


def _require_real(name: str, role: str, tensors: list[Tensor], holomorphic: bool) -> None:
    for x in tensors:
        if "complex" in x.dtype.name and not holomorphic:
            raise TypeError(f"{name}: complex {role} need holomorphic=True")
