"""Stacks of recurrent layers, with PyTorch's weights."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from alnico._core import Tensor, as_tensor
from alnico._ops.creation import zeros_like
from alnico._ops.manipulation import concat, stack
from alnico._typing import TensorLike

from ._layers import Dropout, uniform
from ._module import Module
from ._recurrent import gru, lstm, rnn


def run_stack(
    cell: str,
    x: Tensor,
    weights: Sequence[Tensor],
    states: Sequence[Tensor | None],
    layers: int,
    bidirectional: bool,
    batch_first: bool,
    between: Callable[[Tensor], Tensor],
) -> tuple[Tensor, ...]:
    """The last layer's outputs, and then the last states, each (layers * directions, batch, units).

    `cell` is "lstm", "gru", "tanh" or "relu". `weights` has, for each layer and direction, the
    input and recurrent weights, and then any two biases. `between` maps an inner layer's output.
    """
    directions = 1 + bidirectional
    count = len(weights) // (layers * directions)
    options: dict[str, Any] = {"bidirectional": bidirectional, "batch_first": batch_first}
    finals = []
    for layer in range(layers):
        own = weights[layer * directions * count :][: directions * count]
        ih, hh, *biases = (stack(own[i::count]) if bidirectional else own[i] for i in range(count))
        rows = slice(2 * layer, 2 * layer + 2) if bidirectional else layer
        first = [None if state is None else state[rows] for state in states]
        bias = biases[0] + biases[1] if biases else None
        x = between(x) if layer else x
        if cell == "lstm":
            x, last = lstm(x, ih, hh, bias, (first[0], first[1]), **options)
        elif cell == "gru":
            inner = None
            if biases:  # The reset gate scales the recurrent bias of the candidate.
                outer, inner = (
                    biases[1][..., : 2 * hh.shape[-1]],
                    biases[1][..., 2 * hh.shape[-1] :],
                )
                bias = biases[0] + concat([outer, zeros_like(inner)], axis=-1)
            x, *last = gru(x, ih, hh, bias, first[0], reset_bias=inner, **options)
        else:
            x, *last = rnn(x, ih, hh, bias, first[0], activation=cell, **options)
        finals.append(last)
    join = concat if bidirectional else stack
    return x, *(join(parts) for parts in zip(*finals, strict=True))


class _Recurrent(Module):
    _cell: ClassVar[str]
    _gates: ClassVar[int]

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        if min(input_size, hidden_size, num_layers) < 1:
            raise ValueError(
                f"{type(self).__name__}: expected positive sizes and a positive number of layers, "
                f"got {input_size}, {hidden_size} and {num_layers}"
            )
        suffixes = ("", "_reverse") if bidirectional else ("",)
        rows, names = self._gates * hidden_size, []
        for layer in range(num_layers):
            inputs = hidden_size * len(suffixes) if layer else input_size
            shapes: dict[str, tuple[int, ...]] = {
                "weight_ih": (rows, inputs),
                "weight_hh": (rows, hidden_size),
            }
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)} if bias else {}
            for suffix in suffixes:
                for kind, shape in shapes.items():
                    names.append(f"{kind}_l{layer}{suffix}")
                    setattr(self, names[-1], uniform(shape, hidden_size))
        self.dropout = Dropout(dropout) if dropout else None
        self._names, self._layout = tuple(names), (num_layers, bidirectional, batch_first)

    def _run(
        self, given: TensorLike, first: Sequence[TensorLike | None], training: bool
    ) -> tuple[Tensor, ...]:
        x, states = as_tensor(given), [None if s is None else as_tensor(s) for s in first]
        layers, bidirectional, batch_first = self._layout
        if x.ndim == 2:  # It has no batch axis.
            y, *last = self._run(
                x[None] if batch_first else x[:, None],
                [None if state is None else state[:, None] for state in states],
                training,
            )
            return y[0] if batch_first else y[:, 0], *(state[:, 0] for state in last)
        for state in states:
            if state is not None and state.shape[:-2] != (layers * (1 + bidirectional),):
                raise ValueError(
                    f"{type(self).__name__}: expected a state of shape "
                    f"({layers * (1 + bidirectional)}, batch, units), got {state.shape}"
                )

        def between(y: Tensor) -> Tensor:
            return self.dropout(y, training=training) if self.dropout else y

        weights = [getattr(self, name) for name in self._names]
        return run_stack(self._cell, x, weights, states, *self._layout, between)


class LSTM(_Recurrent):
    """Layers of `lstm`, over (steps, batch, inputs) or `batch_first`."""

    _cell, _gates = "lstm", 4

    def __call__(
        self,
        x: TensorLike,
        /,
        hx: tuple[TensorLike, TensorLike] | None = None,
        *,
        training: bool = False,
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """The outputs, and the last (h, c), each of shape (layers * directions, batch, units)."""
        y, h, c = self._run(x, (None, None) if hx is None else hx, training)
        return y, (h, c)


class GRU(_Recurrent):
    """Layers of `gru`, over (steps, batch, inputs) or `batch_first`."""

    _cell, _gates = "gru", 3

    def __call__(
        self, x: TensorLike, /, hx: TensorLike | None = None, *, training: bool = False
    ) -> tuple[Tensor, Tensor]:
        """The outputs, and the last h, of shape (layers * directions, batch, units)."""
        y, h = self._run(x, [hx], training)
        return y, h
