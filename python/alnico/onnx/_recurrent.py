"""Recurrent layers: alnico's own where they have the options, and otherwise a scan."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import alnico as al
from alnico import Tensor

from ._registry import find_operator, operator, require

Activation = Callable[[Tensor], Tensor]
State = tuple[Tensor, ...]

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_DEFAULTS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
_NATIVE = {"sigmoid", "tanh", "relu"}
# Each activation's operator, and how many of alpha and beta it takes.
_ACTIVATIONS = {
    name.lower(): (name, count)
    for count, names in enumerate(
        [
            ("Relu", "Tanh", "Sigmoid", "Softsign", "Softplus"),
            ("LeakyRelu", "ThresholdedRelu", "Elu"),
            ("HardSigmoid", "Affine", "ScaledTanh"),
        ]
    )
    for name in names
}


def _activation(name: str, alphas: Iterator[float], betas: Iterator[float]) -> Activation:
    require("activations", name, _ACTIVATIONS)
    name, count = _ACTIVATIONS[name]
    sources = [("alpha", alphas), ("beta", betas)][:count]
    options = {key: value for key, rest in sources if (value := next(rest, None)) is not None}
    if name == "Affine":
        return lambda x: x * options.get("alpha", 1.0) + options.get("beta", 0.0)
    if name == "ScaledTanh":
        return lambda x: al.tanh(x * options.get("beta", 1.0)) * options.get("alpha", 1.0)
    function: Any = find_operator(name, 22)
    return lambda x: function([x], options, 1)[0]


def _layer(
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
    count, units, each = 1 + (direction == "bidirectional"), r.shape[2], len(_DEFAULTS[cell])
    names = [name.lower() for name in [a.decode() for a in activations] or _DEFAULTS[cell] * 2]
    alphas, betas = iter(activation_alpha), iter(activation_beta)
    functions = [_activation(name, alphas, betas) for name in names]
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
        b = al.zeros((count, 2 * _GATES[cell] * units), dtype=x.dtype)

    outputs, lasts = [], []
    for d in range(count):
        own, state = slice(d * each, (d + 1) * each), tuple(s[d] for s in states)
        reverse = d == 1 or direction == "reverse"
        bias, recurrent_bias = al.split(b[d], 2)
        reset_bias = None
        if cell == "GRU" and linear_before_reset:
            shared, reset_bias = al.split(recurrent_bias, [2 * units])
            recurrent_bias = al.pad(shared, (0, units))
        operands = x, w[d], r[d], bias + recurrent_bias
        if is_native:
            y, last = _native(cell, operands, state, reset_bias, names[own], reverse)
        else:
            extra = reset_bias if peepholes is None else peepholes[d]
            step = functools.partial(_STEPS[cell], r[d], extra, _clipped(functions[own], clip))
            if input_forget:
                step = functools.partial(step, coupled=True)
            y, last = _scanned(step, x @ w[d].mT + operands[3], state, lengths, reverse)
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
    names: Sequence[str],
    reverse: bool,
) -> tuple[Tensor, State]:
    options: dict[str, Any] = {"state": state if cell == "LSTM" else state[0], "reverse": reverse}
    if cell == "LSTM":
        f, g, h = names
        y, last = al.nn.lstm(*operands, gate_order="iofg", activations=(f, f, g, f, h), **options)
        return y, last
    if cell == "GRU":
        options |= {"reset_bias": reset_bias, "reset_after": reset_bias is not None}
        y, last = al.nn.gru(*operands, gate_order="zrn", activations=(names[0], *names), **options)
    else:
        y, last = al.nn.rnn(*operands, activation=names[0], **options)
    return y, (last,)


def _clipped(functions: Sequence[Activation], limit: float | None) -> Sequence[Activation]:
    """The LSTM's third activation, of its cell, is never clipped."""
    if limit is None:
        return functions

    def clipped(function: Activation) -> Activation:
        return lambda x: function(al.clip(x, -limit, limit))

    return [*map(clipped, functions[:2]), *functions[2:]]


def _scanned(
    step: Callable[..., State], x: Tensor, state: State, lengths: Tensor | None, reverse: bool
) -> tuple[Tensor, State]:
    def body(old: State, item: tuple[Tensor, Tensor]) -> tuple[State, Tensor]:
        new = step(item[0], *old)
        if lengths is None:
            return new, new[0]
        is_live = (item[1] < lengths)[:, None]
        kept = tuple(al.where(is_live, a, b) for a, b in zip(new, old, strict=True))
        return kept, al.where(is_live, new[0], 0)

    last, y = al.scan(body, state, (x, al.arange(x.shape[0])), reverse=reverse)
    return y, last


def _rnn_step(r: Tensor, _: None, f: Sequence[Activation], x: Tensor, h: Tensor) -> State:
    return (f[0](x + h @ r.mT),)


def _gru_step(
    r: Tensor, reset_bias: Tensor | None, f: Sequence[Activation], x: Tensor, h: Tensor
) -> State:
    units = r.shape[1]
    (gates, candidate), (r_gates, r_new) = al.split(x, [2 * units], 1), al.split(r, [2 * units])
    z, reset = al.split(f[0](gates + h @ r_gates.mT), 2, 1)
    recalled = (reset * h) @ r_new.mT if reset_bias is None else reset * (h @ r_new.mT + reset_bias)
    return (z * h + (1 - z) * f[1](candidate + recalled),)


def _lstm_step(
    r: Tensor,
    peepholes: Tensor | None,
    f: Sequence[Activation],
    x: Tensor,
    h: Tensor,
    c: Tensor,
    coupled: bool = False,
) -> State:
    enter, leave, forget, candidate = al.split(x + h @ r.mT, 4, 1)
    p_enter, p_leave, p_forget = (0, 0, 0) if peepholes is None else al.split(peepholes, 3)
    enter = f[0](enter + c * p_enter)
    c = (1 - enter if coupled else f[0](forget + c * p_forget)) * c + enter * f[1](candidate)
    return f[0](leave + c * p_leave) * f[2](c), c


_STEPS: dict[str, Callable[..., State]] = {"RNN": _rnn_step, "GRU": _gru_step, "LSTM": _lstm_step}

for _cell in _GATES:
    operator(_cell, folding="never")(functools.partial(_layer, _cell))
