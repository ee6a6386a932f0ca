"""Recurrent layers: the defaults against PyTorch, and every option against loops in NumPy."""

import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import check, check_error, sample

GATES = {"rnn": "h", "gru": "rzn", "lstm": "ifgo"}
ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "hardsigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
}


def small(*shape, dtype="float32", seed=0):
    return sample(shape, dtype, -0.5, 0.5, seed)


def flat(results):
    return tuple(x for part in results for x in (part if isinstance(part, tuple) else (part,)))


# The sizes straddle a panel of units and a block of rows.
@pytest.mark.parametrize(("batch", "units"), [(1, 3), (20, 70)])
@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("cell", GATES)
def test_against_torch(cell, bidirectional, batch, units):
    import torch

    torch.manual_seed(0)
    options = {"bidirectional": bidirectional, "batch_first": bidirectional}
    layer = getattr(torch.nn, cell.upper())(5, units, **options)
    x = small(batch, 4, 5) if bidirectional else small(4, batch, 5)
    states = small(2 if cell == "lstm" else 1, 1 + bidirectional, batch, units)
    weight_ih, weight_hh, bias_ih, bias_hh = (
        torch.stack(directions).detach().numpy()
        for directions in zip(*layer.all_weights, strict=True)
    )
    first = torch.from_numpy(states).double()
    output, *last = flat(
        layer.double()(torch.from_numpy(x).double(), tuple(first) if cell == "lstm" else first[0])
    )
    own = slice(None) if bidirectional else 0
    if cell == "gru":
        options["reset_bias"] = bias_hh[own, 2 * units :].copy()
        bias_hh[:, 2 * units :] = 0

    def case(xp, x, weight_ih, weight_hh, bias, *states):
        state = states if cell == "lstm" else states[0]
        return flat(getattr(xp.nn, cell)(x, weight_ih, weight_hh, bias, state, **options))

    operands = (array[own] for array in (weight_ih, weight_hh, bias_ih + bias_hh, *states))
    want = output.detach().numpy(), *(state[own].detach().numpy() for state in last)
    check(case, x, *operands, want=want, dtype="float32")


def reference(cell, z, weight, mask, extra, order, names, reverse, reset_after=True, flip_z=False):
    """h and c at every step, from zeros. `extra` is the peephole or the reset bias."""
    f = [ACTIVATIONS[name] for name in names]

    def parts(x, axis=-1):
        pieces = np.split(x, len(order), axis)
        return [pieces[order.index(gate)] for gate in GATES[cell]]

    h = c = np.zeros(mask.shape[1:])
    outputs, cells = np.zeros(mask.shape), np.zeros(mask.shape)
    for t in range(len(z))[:: -1 if reverse else 1]:
        seen = h * mask[t]
        sums = parts(z[t] + seen @ weight.T)
        if cell == "rnn":
            h = f[0](sums[0])
        elif cell == "lstm":
            i, forget, g, o = (f[k](sums[k] + parts(extra)[k] * c) for k in range(4))
            c = forget * c + i * g
            h = o * f[4](c)
        else:
            r, update, rows = f[0](sums[0]), f[1](sums[1]), parts(weight, 0)[2]
            memory = (seen @ rows.T + extra) * r if reset_after else seen * r @ rows.T + extra
            n = f[2](parts(z[t])[2] + memory)
            h = (1 - update) * h + update * n if flip_z else update * h + (1 - update) * n
        outputs[t], cells[t] = h, c
    return outputs, cells


CASES = [
    ("rnn", "h", ["relu"], {}),
    ("rnn", "h", ["hardsigmoid"], {}),
    ("lstm", "igfo", ["hardsigmoid", "tanh", "relu", "sigmoid", "none"], {}),
    ("gru", "zrn", ["hardsigmoid", "sigmoid", "none"], {"reset_after": False}),
    ("gru", "rzn", ["sigmoid", "tanh", "relu"], {"flip_z": True}),
]


def with_options(cell, order, names, flags, **options):
    """The layer as a function of projected inputs, a weight, a mask and an extra vector."""
    options |= flags | {"hardsigmoid_slope": 0.2}

    def layer(z, weight, mask, extra):
        if cell == "rnn":
            return al.nn.rnn(z, None, weight, activation=names[0], mask=mask, **options)[:1]
        more = {"gate_order": order, "activations": names, "mask": mask} | options
        if cell == "gru":
            return al.nn.gru(z, None, weight, reset_bias=extra, **more)[:1]
        return al.nn.lstm(z, None, weight, peephole=extra, return_cells=True, **more)[::2]

    return layer


def operands(cell, units, dtype):
    """Those of `with_options` for two directions."""
    width = len(GATES[cell]) * units
    extra = small(2, width if cell == "lstm" else units, dtype=dtype)
    weight = small(2, width, units, dtype=dtype) / max(units // 8, 1)
    return (
        small(3, 2, 2 * width, dtype=dtype),
        weight,
        small(3, 2, 2 * units, dtype=dtype) * 4,
        extra,
    )


@pytest.mark.parametrize(("cell", "order", "names", "flags"), CASES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_options(cell, order, names, flags, dtype):
    z, weight, mask, extra = operands(cell, 67, dtype)
    count = 2 if cell == "lstm" else 1
    sides = list(zip(np.split(z, 2, -1), weight, np.split(mask, 2, -1), extra, strict=True))
    forward, backward = (
        reference(cell, *side, order, names, i, **flags)[:count] for i, side in enumerate(sides)
    )
    layer = with_options(cell, order, names, flags, reverse=True)
    check(lambda xp, *x: layer(*x), *sides[1], want=backward, dtype=dtype)
    layer = with_options(cell, order, names, flags, bidirectional=True)
    both = tuple(np.concatenate(pair, -1) for pair in zip(forward, backward, strict=True))
    check(lambda xp, *x: layer(*x), z, weight, mask, extra, want=both, dtype=dtype)


@pytest.mark.parametrize(("cell", "order", "names", "flags"), CASES[1:])
def test_gradients(cell, order, names, flags):
    layer = with_options(cell, order, names, flags, bidirectional=True)
    order = 2 if cell == "lstm" else 1
    check_gradient(lambda *x: sum(layer(*x)), *operands(cell, 2, "float64"), order=order)


def test_no_steps_keep_the_state():
    h, c = small(2, 3), small(2, 3, seed=1)
    check(
        lambda xp, x, h, c: flat(xp.nn.lstm(x, small(12, 5), small(12, 3), None, (h, c))),
        *(small(0, 2, 5), h, c),
        want=(small(0, 2, 3), h, c),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"gate_order": "iffo"},
        {"activations": ["tanh"]},
        {"activations": ["gelu"] * 5},
        {"bidirectional": True},
        {"bias": small(3)},
        {"state": (small(3, 3), None)},
        {"peephole": small(9)},
        {"mask": small(4)},
        {"weight_ih": small(12, 4)},
        {"weight_ih": None},
        {"weight_hh": small(12, 4)},
    ],
)
def test_refusals(options):
    weights = {"weight_ih": small(12, 5), "weight_hh": small(12, 3)}
    check_error(ValueError, lambda xp, x: flat(xp.nn.lstm(x, **weights | options)), small(4, 2, 5))
