"""Recurrent layers. A deeper network is one call for each layer."""

from collections.abc import Sequence
from typing import Any

from alnico._core import Tensor, apply
from alnico._ops.operands import several
from alnico._typing import TensorLike


def rnn(
    x: TensorLike,
    /,
    weight_ih: TensorLike | None,
    weight_hh: TensorLike,
    bias: TensorLike | None = None,
    state: TensorLike | None = None,
    *,
    activation: str = "tanh",
    mask: TensorLike | None = None,
    reverse: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
    hardsigmoid_slope: float = 1 / 6,
) -> tuple[Tensor, Tensor]:
    """Runs `h = activation(x[t] @ weight_ih.mT + bias + (h * mask[t]) @ weight_hh.mT)`.

    x is (steps, batch, inputs), and without `weight_ih` it is already projected. `state` is the
    first h, of shape (batch, units). Returns h at every step, and the last h. An activation is
    "tanh", "relu", "sigmoid", "hardsigmoid" or "none".

    With `bidirectional`, weights, biases and states have a first axis of 2, and the channels of the
    two directions lie side by side in the result, in `mask` and in a projected x.
    """
    last, outputs = _run(
        "rnn",
        (x, weight_ih, bias, mask, weight_hh, state),
        [activation],
        reverse=reverse,
        bidirectional=bidirectional,
        batch_first=batch_first,
        hardsigmoid_slope=hardsigmoid_slope,
    )
    return outputs, last


def lstm(
    x: TensorLike,
    /,
    weight_ih: TensorLike | None,
    weight_hh: TensorLike,
    bias: TensorLike | None = None,
    state: tuple[TensorLike | None, TensorLike | None] | None = None,
    *,
    peephole: TensorLike | None = None,
    gate_order: str = "ifgo",
    activations: Sequence[str] = ("sigmoid", "sigmoid", "tanh", "sigmoid", "tanh"),
    return_cells: bool = False,
    mask: TensorLike | None = None,
    reverse: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
    hardsigmoid_slope: float = 1 / 6,
) -> tuple[Any, ...]:
    """Long short-term memory: like `rnn`, with weights of 4 * units rows and a state (h, c).

    Returns h at every step, the last (h, c), and with `return_cells` c at every step. `bias` is the
    sum of PyTorch's two. All four gates also see the previous c times their part of `peephole`.
    `activations` are for the gates i, f, g and o, whatever their order, and then for c.
    """
    h, c, outputs, cells = _run(
        "lstm",
        (
            x,
            weight_ih,
            bias,
            mask,
            weight_hh,
            *((None, None) if state is None else state),
            peephole,
        ),
        activations,
        gates=gate_order,
        reverse=reverse,
        bidirectional=bidirectional,
        batch_first=batch_first,
        hardsigmoid_slope=hardsigmoid_slope,
    )
    return (outputs, (h, c), cells) if return_cells else (outputs, (h, c))


def gru(
    x: TensorLike,
    /,
    weight_ih: TensorLike | None,
    weight_hh: TensorLike,
    bias: TensorLike | None = None,
    state: TensorLike | None = None,
    *,
    reset_bias: TensorLike | None = None,
    reset_after: bool = True,
    flip_z: bool = False,
    gate_order: str = "rzn",
    activations: Sequence[str] = ("sigmoid", "sigmoid", "tanh"),
    mask: TensorLike | None = None,
    reverse: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
    hardsigmoid_slope: float = 1 / 6,
) -> tuple[Tensor, Tensor]:
    """Gated recurrent units: like `rnn`, with weights of 3 * units rows.

    The new h is `z * h + (1 - z) * n`, in which `flip_z` exchanges h and n. For n, the gate r
    scales the sum of the recurrent product and `reset_bias`; or without `reset_after`, h before
    that product. `activations` are for r, z and n, whatever their order.
    """
    last, outputs = _run(
        "gru",
        (x, weight_ih, bias, mask, weight_hh, state, reset_bias),
        activations,
        gates=gate_order,
        reset_after=reset_after,
        flip_update=flip_z,
        reverse=reverse,
        bidirectional=bidirectional,
        batch_first=batch_first,
        hardsigmoid_slope=hardsigmoid_slope,
    )
    return outputs, last


def _run(
    cell: str, operands: Sequence[TensorLike | None], activations: Sequence[str], **options: Any
) -> tuple[Tensor, ...]:
    factors = 1, 3  # The input weight and the mask. Whatever else is missing is zero.
    filled = [int(i in factors) if x is None else x for i, x in enumerate(operands)]
    return several(
        apply("recurrent", *filled, cell=cell, activations=",".join(activations), **options)
    )
