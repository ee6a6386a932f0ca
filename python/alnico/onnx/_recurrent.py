"""Recurrent layers."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import alnico as al
from alnico import Tensor
from alnico._core import apply
from alnico._ops.operands import given, several

from ._registry import operator, require
from ._values import known


class _Cell(NamedTuple):
    gates: str  # In ONNX's order.
    defaults: Sequence[str]  # Of the activations.
    uses: Sequence[int]  # Which of those each of alnico's activations is.


_CELLS = {
    "RNN": _Cell("h", ["Tanh"], [0]),
    "GRU": _Cell("zrn", ["Sigmoid", "Tanh"], [0, 0, 1]),
    "LSTM": _Cell("iofg", ["Sigmoid", "Tanh", "Tanh"], [0, 0, 1, 0, 2]),
}
_NATIVE = {"sigmoid", "tanh", "relu"}
# The default of each parameter that an activation takes: alpha, and then beta.
_PARAMETERS: dict[str, Sequence[float]] = {
    **dict.fromkeys(["relu", "tanh", "sigmoid", "softsign", "softplus"], ()),
    **{"leakyrelu": (0.01,), "thresholdedrelu": (1.0,), "elu": (1.0,)},
    **{"hardsigmoid": (0.2, 0.5), "affine": (1.0, 0.0), "scaledtanh": (1.0, 1.0)},
}


def _parameters(name: str, alphas: Iterator[float], betas: Iterator[float]) -> list[float]:
    """Alpha and beta. The lists hold values only for the activations that take them."""
    require("activations", name, _PARAMETERS)
    taken = map(next, (alphas, betas), _PARAMETERS[name])
    return [*taken, 0.0, 0.0][:2]


def recurrent_layer(
    cell: str,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    b: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[bytes] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Tensor]:
    require("direction", direction, ("forward", "reverse", "bidirectional"))
    (gates, defaults, uses), units = _CELLS[cell], r.shape[2]
    count = 1 + (direction == "bidirectional")
    names = [name.lower() for name in [a.decode() for a in activations] or [*defaults] * 2]
    alphas, betas = iter(activation_alpha), iter(activation_beta)
    parameters = np.array([_parameters(name, alphas, betas) for name in names])
    is_native = (
        _NATIVE.issuperset(names)
        and not input_forget
        and all(option is None for option in (clip, lengths, peepholes))
    )
    if layout:
        x = al.swapaxes(x, 0, 1)
    states = [
        al.zeros((count, x.shape[1], units), dtype=x.dtype)
        if s is None
        else al.swapaxes(s, 0, layout)
        for s in ([h, c] if cell == "LSTM" else [h])
    ]
    if b is None:
        b = al.zeros((count, 2 * len(gates) * units), dtype=x.dtype)

    outputs, lasts = [], []
    for d in range(count):
        own, state = [d * len(defaults) + i for i in uses], tuple(s[d] for s in states)
        reverse = d == 1 or direction == "reverse"
        bias, recurrent_bias = al.split(b[d], 2)
        reset_bias = None
        if cell == "GRU" and linear_before_reset:
            shared, reset_bias = al.split(recurrent_bias, [2 * units])
            recurrent_bias = al.pad(shared, (0, units))
        operands = x, w[d], r[d], bias + recurrent_bias
        own_names = [names[i] for i in own]
        if is_native:
            y, last = _native(cell, operands, state, reset_bias, own_names, reverse)
        else:
            extra = reset_bias if peepholes is None else al.pad(peepholes[d], (0, units))
            *last, y = several(
                apply(
                    "recurrent_loop",
                    x @ w[d].mT + operands[3],
                    r[d],
                    state[0],
                    state[-1],
                    0 if extra is None else extra,
                    *given(lengths),
                    cell=cell.lower(),
                    gates=gates,
                    reverse=reverse,
                    reset_after=bool(linear_before_reset),
                    coupled=bool(input_forget),
                    clip=clip,
                    activations=",".join(own_names),
                    parameters=known(parameters[own]),
                )
            )
        outputs.append(y)
        lasts.append(last)
    y = al.stack(outputs, axis=1)
    finals = (al.stack(directions, axis=layout) for directions in zip(*lasts, strict=True))
    return [al.moveaxis(y, 2, 0) if layout else y, *finals]


def _native(
    cell: str,
    operands: Any,
    state: Any,
    reset_bias: Tensor | None,
    names: Any,
    reverse: bool,
) -> tuple[Tensor, list[Tensor]]:
    """One direction, through the layers that have kernels."""
    options: dict[str, Any] = {"state": state if cell == "LSTM" else state[0], "reverse": reverse}
    if cell == "RNN":
        y, h = al.nn.rnn(*operands, activation=names[0], **options)
        return y, [h]
    options |= {"gate_order": _CELLS[cell].gates, "activations": names}
    if cell == "LSTM":
        y, last = al.nn.lstm(*operands, **options)
        return y, list(last)
    y, h = al.nn.gru(
        *operands, reset_bias=reset_bias, reset_after=reset_bias is not None, **options
    )
    return y, [h]


for _cell in _CELLS:
    operator(_cell, folding="never")(functools.partial(recurrent_layer, _cell))
