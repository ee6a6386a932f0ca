"""Random graphs, run eagerly and at both optimisation levels, against NumPy.

    python tests/support/random_graphs.py FIRST_SEED COUNT [DEVICE]

NumPy computes floats in float64. It runs twice more with noise like rounding, but larger, after
each step, and the spread of those runs is the tolerance. A value that no rounding can have touched
is exact: it has no tolerance, and only such values reach comparisons, integers and indices.
"""

import contextlib
import dataclasses
import math
import random
import sys
from collections.abc import Callable
from types import SimpleNamespace

import numpy as np

import alnico as al
from compiling import ALNICO, NUMPY

NOISE = {"float16": 4e-3, "float32": 1e-5, "float64": 1e-12}
INTEGERS = ["int8", "uint8", "int32", "int64"]
SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6, 8, 17, 33, 70]
MOST_ELEMENTS, LARGEST = 40_000, 2000


def _for_loop(start, stop, body, state):
    for i in range(start, stop):
        state = body(np.int64(i), state)
    return state


def _while_loop(condition, body, state):
    while condition(state):
        state = body(state)
    return state


def _scan(body, state, sequence, reverse):
    order, results = -1 if reverse else 1, []
    for x in sequence[::order]:
        state, y = body(state, x)
        results.append(y)
    return state, np.stack(results[::order])


REFERENCE = SimpleNamespace(
    **vars(NUMPY)
    | {
        "astype": lambda x, dtype: np.asarray(x).astype(float if dtype in NOISE else dtype),
        "cond": lambda predicate, yes, no, *x: (yes if predicate else no)(*x),
        "for_loop": _for_loop,
        "while_loop": _while_loop,
        "scan": _scan,
    }
)
OURS = SimpleNamespace(**vars(ALNICO) | {"astype": lambda x, t: al.astype(x, getattr(al, t))})


@dataclasses.dataclass
class Value:
    runs: list[np.ndarray]  # Without noise, and twice with it.
    dtype: str
    is_exact: bool
    function: Callable | None = None  # Inputs have none.
    operands: tuple[int, ...] = ()
    text: str = "input"
    noise: float = 0  # Of the coarsest type that has rounded it.

    shape = property(lambda self: self.runs[0].shape)
    ndim = property(lambda self: self.runs[0].ndim)
    size = property(lambda self: self.runs[0].size)
    is_float = property(lambda self: self.dtype in NOISE)
    spread = property(lambda self: max(peak(x - self.runs[0]) for x in self.runs[1:]))


class UnfitError(Exception):
    """The step that was drawn does not suit its operands."""


def need(condition):
    if not condition:
        raise UnfitError


def peak(x):
    return float(np.abs(x, dtype=float).max(initial=0))


def is_round(x):
    """Whether sums of products of such numbers are exact in float32, and they in float16."""
    return peak(x) <= 64 and (x.dtype.kind != "f" or (x * 16 % 1 == 0).all())


def promoted(a, b):
    kinds = [t for t in (a.dtype, b.dtype) if t in NOISE] or [a.dtype, b.dtype]
    return np.result_type(*kinds).name


class Program:
    """Each method named `draw_*` tries to add a step on a value x."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.pick, self.values = self.random.choice, []
        self.has_gradient = seed % 3 == 0
        self.floats = ["float32"] * 5 + ["float64"] + ["float16"] * (not self.has_gradient)
        rank = self.pick([0, 1, 2, 2, 3, 3, 4, 4, 5])
        sizes = SIZES[: 9 if rank == 5 else None] + [0] * (seed % 16 == 1)
        shape = [self.pick(sizes) for _ in range(rank)]
        while math.prod(shape) > MOST_ELEMENTS / 4:
            shape[shape.index(max(shape))] //= 3
        self.fresh(shape, self.pick(self.floats + INTEGERS * (not self.has_gradient)), True)

        draws = [getattr(self, name) for name in dir(self) if name.startswith("draw_")]
        draws += [self.draw_view] * 4 + [self.draw_binary] * 4 + [self.draw_unary] * 2
        draws += [self.draw_reduction] * 3 + [self.draw_window] * 3
        wanted = self.random.randint(3, 20)
        with np.errstate(all="ignore"):
            while len(self.values) < wanted:
                count = len(self.values)
                try:
                    self.pick(draws)(
                        self.values[-1] if self.chance(0.7) else self.pick(self.values)
                    )
                except UnfitError:
                    del self.values[count:]
        self.inputs = [i for i, v in enumerate(self.values) if not v.function]
        used = {i for v in self.values for i in v.operands}
        self.outputs = [i for i in range(len(self.values)) if i not in used or self.chance(0.08)]

    def __str__(self):
        return "\n".join(
            f"{i}: {v.dtype}{v.shape} = {v.text} of {v.operands}{' (output)' * (i in self.outputs)}"
            for i, v in enumerate(self.values)
        )

    def __call__(self, xp, *inputs):
        given, results = iter(inputs), []
        for v in self.values:
            operands = (results[i] for i in v.operands)
            results.append(v.function(xp, *operands) if v.function else next(given))
        return tuple(results[i] for i in self.outputs)

    def chance(self, probability):
        return self.random.random() < probability

    def axis(self, x):
        need(x.ndim)
        return self.random.randrange(-x.ndim, x.ndim)

    def any_slice(self, size):
        ends = (self.pick([None, self.random.randint(-size, size)]) for _ in range(2))
        chosen = slice(*ends, self.pick([1, 1, 2, -1, -3]))
        return chosen if range(size)[chosen] or self.chance(0.05) else slice(None)

    def fresh(self, shape, dtype, is_input=False, low=-4, high=4):
        """A new input or constant."""
        need(math.prod(shape) <= MOST_ELEMENTS)
        is_input = is_input or self.chance(0.5)
        is_exact = dtype not in NOISE or not ((is_input and self.has_gradient) or self.chance(0.2))
        x = self.rng.integers(0 if dtype in ("bool", "uint8") else low, high, shape, endpoint=True)
        if dtype in NOISE:
            x = x / 2 if is_exact else self.rng.uniform(-2, 2, shape)
        x = np.asarray(x % 2 if dtype == "bool" else x).astype(dtype)
        wide = REFERENCE.astype(x, dtype)
        value = Value([wide] * 3, dtype, is_exact)
        if not is_input:
            value.text = "constant"
            value.function = lambda xp: wide if xp is REFERENCE else al.asarray(x)
        self.values.append(value)
        return value

    def partner(self, shape, dtype, mixes=False, broadcasts=True):
        """An old value or a new one, of that shape or of one that broadcasts to it."""

        def fits(v):
            if v.dtype != dtype and (not mixes or v.dtype == "bool"):
                return False
            pairs = zip(v.shape[::-1], shape[::-1], strict=False)
            spreads = v.ndim <= len(shape) and all(a in (1, b) for a, b in pairs)
            return spreads if broadcasts else v.shape == tuple(shape)

        if (old := [v for v in self.values if fits(v)]) and self.chance(0.6):
            return self.pick(old)
        if broadcasts:
            shape = [n if self.chance(0.6) else 1 for n in shape[self.pick([0, 0, 1, -1]) :]]
        other = self.pick(self.floats + INTEGERS) if mixes and self.chance(0.2) else dtype
        return self.fresh(shape, other)

    def add(self, text, function, *operands, dtype=None, rounds=False, jumps=False, moves=False):
        """A step that `rounds` is never exact, and one that only `moves` elements adds no noise."""
        dtype = dtype or operands[0].dtype
        is_exact = all(x.is_exact for x in operands)
        need(is_exact or (dtype in NOISE and not jumps))
        need(dtype in NOISE or not rounds)
        count = 1 if is_exact else 3
        runs = [
            np.asarray(function(REFERENCE, *(x.runs[k] for x in operands))) for k in range(count)
        ]
        runs *= 3 // count
        need(runs[0].size <= MOST_ELEMENTS and runs[0].ndim <= 6)
        arrays = [runs[0], *(x.runs[0] for x in operands)]
        if dtype in NOISE or any(x.is_float for x in operands):
            need(all(peak(x) <= LARGEST for x in arrays))
            is_exact = is_exact and not rounds and (moves or all(map(is_round, arrays)))
            need(is_exact or (dtype in NOISE and not jumps))
        if not is_exact and not moves:
            noise = NOISE[dtype] * max(1, *map(peak, arrays))
            runs[1:] = (np.asarray(x + noise * self.rng.uniform(-1, 1, x.shape)) for x in runs[1:])
        places = tuple(next(i for i, v in enumerate(self.values) if v is x) for x in operands)
        coarsest = 0 if is_exact else max(NOISE[dtype], *(x.noise for x in operands))
        value = Value(runs, dtype, is_exact, function, places, text, coarsest)
        need(is_exact or value.spread <= 0.02 * max(1, peak(runs[0])))
        self.values.append(value)
        return value

    def call(self, name, *operands, arguments=(), options=None, **traits):
        options = options or {}

        def function(xp, *x):
            return getattr(xp, name)(*x, *arguments, **options)

        return self.add(f"{name} {arguments} {options}", function, *operands, **traits)

    def draw_view(self, x):
        name = self.pick(["permute_dims", "reshape", "broadcast_to", "index", "index", "flip"])
        if name == "index":
            key = tuple(
                self.random.randrange(-n, n) if n and self.chance(0.15) else self.any_slice(n)
                for n in x.shape[: self.random.randint(0, x.ndim)]
            )
            key += (None,) * self.chance(0.15) + (...,)
            return self.add(f"index {key}", lambda xp, x: x[key], x, moves=True)
        if name == "flip":
            return self.call(name, x, options={"axis": self.axis(x)}, moves=True)
        shape = list(x.shape)
        if name == "permute_dims":
            shape = self.random.sample(range(x.ndim), x.ndim)
        elif name == "broadcast_to":
            shape = [self.pick(SIZES[:9]) if n == 1 else n for n in [1] * self.chance(0.5) + shape]
        else:
            at = self.axis(x) % x.ndim
            merged = math.prod(shape[at : at + 2])
            need(merged)
            part = self.pick([n for n in range(1, 40) if merged % n == 0])
            shape[at : at + 2] = [merged] if self.chance(0.4) else [part, merged // part]
        return self.call(name, x, arguments=(tuple(shape),), moves=True)

    def draw_unary(self, x):
        need(x.dtype != "bool")
        name = self.pick(["negative", "abs", "square", "relu", "floor", "round", "sign", "smooth"])
        if name == "smooth" or (x.is_float and self.chance(0.4)):
            smooth = ["tanh", "exp", "sin", "cos", "sigmoid", "gelu", "silu", "erf", "hardswish"]
            return self.call(self.pick(smooth), x, rounds=True)
        need(x.is_float or name != "relu")
        return self.call(name, x, jumps=name in ("floor", "round", "sign"))

    def draw_number(self, x):
        need(x.dtype != "bool")
        n = self.pick([0, 1, 2, 3] + [-1, 0.5, 1.0, -0.0] * x.is_float)
        forms = {
            "x + n": lambda xp, x: x + n,
            "n - x": lambda xp, x: n - x,
            "x * n": lambda xp, x: x * n,
            "x ** 2": lambda xp, x: x**2,
            "maximum": lambda xp, x: xp.maximum(x, n),
            "clip": lambda xp, x: xp.clip(x, n, n + 2),
        }
        name = self.pick(list(forms))
        self.add(f"{name}, n = {n}", forms[name], x)

    def draw_binary(self, x):
        need(x.dtype != "bool")
        operands = self.random.sample([x, self.partner(x.shape, x.dtype, mixes=True)], 2)
        dtype = promoted(*operands)
        names = ["add", "subtract", "multiply", "maximum", "minimum"] * 3
        jumping = ["floor_divide", "remainder"] + ["bitwise_xor"] * (dtype not in NOISE)
        name = self.pick([*names, *jumping, "ratio"])
        if name == "ratio":
            self.add(
                name,
                lambda xp, a, b: a / xp.sqrt(xp.astype(b, dtype) ** 2 + 1),
                *operands,
                dtype=dtype,
                rounds=True,
            )
        else:
            self.call(name, *operands, dtype=dtype, jumps=name in jumping)

    def draw_choice(self, x):
        if x.is_exact and x.dtype != "bool":
            name, other = (
                self.pick(["less", "equal", "greater_equal"]),
                self.partner(x.shape, x.dtype),
            )
            mask = self.call(name, x, other, dtype="bool")
        else:
            mask = self.partner(x.shape, "bool")
        self.call("where", mask, x, self.partner(x.shape, x.dtype), dtype=x.dtype, moves=True)

    def draw_cast(self, x):
        dtype = self.pick([*self.floats, *INTEGERS, "bool"])
        need(not (x.is_float and dtype == "uint8"))  # Negative floats saturate, unlike NumPy's.
        self.call("astype", x, arguments=(dtype,), dtype=dtype)

    def draw_reduction(self, x):
        axes = tuple(a for a in range(x.ndim) if self.chance(0.45))
        options = {"axis": None if self.chance(0.1) else axes, "keepdims": self.chance(0.6)}
        name = self.pick(["sum", "sum", "max", "min", "mean", "var", "any", "argmax"])
        need(x.size or name in ("sum", "any"))
        need(x.dtype not in ("bool", "uint8") or name == "any")
        if name == "argmax":
            options["axis"] = self.axis(x)
        dtype = {"any": "bool", "argmax": "int64", "sum": x.dtype if x.is_float else "int64"}.get(
            name
        )
        self.call(name, x, options=options, dtype=dtype, rounds=name in ("mean", "var"))

    def draw_along_axis(self, x):
        need(x.is_float or x.dtype == "int64")
        name, options = self.pick(["cumulative_sum", "sort", "softmax"]), {"axis": self.axis(x)}
        self.call(name, x, options=options, rounds=name == "softmax", moves=name == "sort")

    def draw_joining(self, x):
        axis, shape = self.axis(x), list(x.shape)
        shape[axis] = self.pick([shape[axis], 1, 3, 0])
        parts = self.random.sample([x, self.partner(shape, x.dtype, broadcasts=False)], 2)
        self.add(f"concat {axis}", lambda xp, *x: xp.concat(x, axis=axis), *parts, moves=True)

    def draw_take(self, x):
        axis = self.axis(x)
        need(size := x.shape[axis])
        name, shape = self.pick(["take", "take_along_axis"]), list(x.shape)
        shape[axis] = self.pick(SIZES[:9])
        indices = self.fresh(
            shape if name != "take" else [shape[axis]], "int64", low=-size, high=size - 1
        )
        self.call(name, x, indices, options={"axis": axis}, moves=True)

    def draw_write(self, x):
        need(x.ndim)
        key = tuple(map(self.any_slice, x.shape))

        def written(xp, x, values):
            y = xp.asarray(x, copy=True) if xp is REFERENCE else x + xp.zeros_like(x)
            y[key] = values
            return y

        need(x.dtype != "bool")
        self.add(
            f"write {key}", written, x, self.partner(x.runs[0][key].shape, x.dtype), moves=True
        )

    def draw_product(self, x):
        need(x.ndim and x.dtype != "bool")
        columns = self.pick(SIZES)
        shape = (*self.pick([(), (), x.shape[:-2]]), x.shape[-1], columns)
        flips = self.chance(0.4)
        w = self.partner(
            (*shape[:-2], columns, x.shape[-1]) if flips else shape, x.dtype, broadcasts=False
        )
        y = self.add(f"matmul {flips}", lambda xp, x, w: x @ (w.mT if flips else w), x, w)
        if self.chance(0.5):
            self.call("add", y, self.partner((columns,), x.dtype, broadcasts=False))

    def draw_window(self, x):
        need(x.is_float and x.ndim in (3, 4) and x.size)
        axes = x.ndim - 2
        kernel, strides, dilations = (
            tuple(self.pick(c) for _ in range(axes))
            for c in ([1, 2, 3, 3], [1, 1, 2], [1, 1, 1, 2])
        )
        pads = tuple(self.random.randint(0, k // 2) for k in kernel * 2)
        need(all(n > (k - 1) * d for n, k, d in zip(x.shape[2:], kernel, dilations, strict=True)))
        options = {"strides": strides, "dilations": dilations, "pads": pads}
        if self.chance(0.3):
            return self.call("max_pool", x, options=options | {"kernel": kernel}, moves=True)
        groups = self.pick([1, 1, x.shape[1]])
        outputs = groups * self.pick(SIZES[: 11 if groups == 1 else 3])
        w = self.fresh((outputs, x.shape[1] // groups, *kernel), x.dtype)
        y = self.call("conv", x, w, options=options | {"groups": groups}, rounds=True)
        for name in self.random.sample(["add", "multiply"], self.pick([0, 1, 2])):
            y = self.call(name, y, self.fresh((outputs, *[1] * axes), x.dtype))

    def draw_layer(self, x):
        need(x.is_float and x.ndim >= 2 and x.size)
        if self.chance(0.5):
            affine = (self.partner(x.shape[-1:], x.dtype, broadcasts=False) for _ in range(2))
            return self.call("layer_norm", x, *affine, rounds=True)
        shape = (*x.shape[:-2], self.pick([x.shape[-2], *SIZES]), x.shape[-1])
        key, value = (self.partner(shape, x.dtype, broadcasts=False) for _ in range(2))
        need(peak(x.runs[0]) * peak(key.runs[0]) < 50)
        self.call("attention", x, key, value, options={"causal": self.chance(0.3)}, rounds=True)

    def body(self, x, depth=0):
        """Some text, and a function of two carried values, a captured one and a step's number."""
        forms = {
            "swap": lambda xp, a, b, c, i: (b, a),
            "share": lambda xp, a, b, c, i: (a, a),
            "capture": lambda xp, a, b, c, i: (a, xp.broadcast_to(c, a.shape)),
            "add": lambda xp, a, b, c, i: (a + b, a),
            "scale": lambda xp, a, b, c, i: (a * (c + 1), b),
            "count": lambda xp, a, b, c, i: (a, b - xp.astype(i, x.dtype)),
            "larger": lambda xp, a, b, c, i: (xp.maximum(a, c), b + a),
            "flip": lambda xp, a, b, c, i: (xp.flip(a) + b, xp.flip(b)),
        }
        if x.size:
            forms["centre"] = lambda xp, a, b, c, i: (a - xp.max(b), b)
        if x.is_float:
            forms["tanh"] = lambda xp, a, b, c, i: (xp.tanh(a) * b, b)
        if depth < 2 and self.chance(0.3):
            (yes_text, yes), (no_text, no) = self.body(x, depth + 1), self.body(x, depth + 1)
            forms[f"cond({yes_text}, {no_text})"] = lambda xp, a, b, c, i: xp.cond(
                i % 2 == 0, lambda b: yes(xp, a, b, c, i), lambda b: no(xp, a, b, c, i), b
            )
        names = [list(forms)[-1]] * self.chance(0.5) + self.random.sample(
            list(forms), self.pick([1, 2])
        )

        def function(xp, a, b, c, i):
            for name in names:
                a, b = forms[name](xp, a, b, c, i)
            return a, b

        return " ".join(names), function

    def draw_control(self, x):
        need(x.dtype not in ("bool", "float16"))
        (text, body), count, reverse = self.body(x), self.pick([0, 1, 2, 3]), self.chance(0.5)
        which = self.pick([0, 1])

        def branch(xp, a, b, c, n):
            return xp.cond(n > 1, lambda: body(xp, a, b, c, n), lambda: (b, a))[which]

        def counted(xp, a, b, c, n):
            return xp.for_loop(0, count, lambda i, s: body(xp, *s, c, i), (a, b))[which]

        def repeated(xp, a, b, c, n):
            def step(state):
                return state[0] - 1, *body(xp, *state[1:], c, state[0])

            return xp.while_loop(lambda state: state[0] > 0, step, (n, a, b))[1 + which]

        def scanned(xp, a, b, c, n):
            def step(state, item):
                return body(xp, state, item, c, n)

            return xp.scan(step, a, xp.stack([b, a, b][: count + 1]), reverse=reverse)[which]

        form = self.pick([branch, counted, scanned] + [repeated] * (not self.has_gradient))
        operands = (
            x,
            self.partner(x.shape, x.dtype, broadcasts=False),
            self.partner(x.shape, x.dtype),
        )
        text = f"{form.__name__} {count} {reverse} {which}: {text}"
        self.add(text, form, *operands, self.fresh((), "int64", low=0, high=3), rounds=x.is_float)


def _runners(function, inputs, device):
    """Each is a name, and what runs the function in that way."""
    unknown = [al.Spec([f"n{n}" if n > 1 else n for n in x.shape], x.dtype) for x in inputs]
    yield "eager", function
    for level in 0, 1:
        yield f"level {level}", al.jit(function, optimization_level=level, device=device)
    yield "unknown sizes", lambda *x: al.jit(function).compile(*unknown, device=device)(*x)


@contextlib.contextmanager
def _noted(note):
    try:
        yield
    except Exception as error:
        error.add_note(note())
        raise


def _check_values(program, inputs, device):
    for name, run in _runners(lambda *x: program(OURS, *x), inputs, device):
        with _noted(lambda: name):
            for found, i in zip(run(*inputs), program.outputs, strict=True):
                wanted, found = program.values[i], found.numpy()
                assert (found.dtype.name, found.shape) == (wanted.dtype, wanted.shape), i
                if wanted.is_exact:
                    assert np.array_equal(found, wanted.runs[0]), (i, found, wanted.runs[0])
                else:
                    bound = 4 * wanted.spread + wanted.noise * max(1, peak(wanted.runs[0]))
                    error = peak(found - wanted.runs[0])
                    assert error <= bound, (i, error, bound)


def _check_gradients(program, inputs, device):
    """Those of a weighted sum of the results, against a difference along a random direction."""
    values, rng = program.values, program.rng
    varied = tuple(k for k, i in enumerate(program.inputs) if values[i].is_float)
    weights = [rng.uniform(-1, 1, values[i].shape) for i in program.outputs]

    def loss(xp, *x):
        pairs = zip(program(xp, *x), weights, strict=True)
        return sum(xp.sum(xp.astype(y, "float64") * w) for y, w in pairs)

    point = [values[i].runs[0] for i in program.inputs]
    direction = {k: rng.uniform(-1, 1, point[k].shape) for k in varied}
    step = 1e-6
    with np.errstate(all="ignore"):
        low, middle, high = (
            loss(
                REFERENCE,
                *(x + t * direction[k] if k in varied else x for k, x in enumerate(point)),
            )
            for t in (-step, 0, step)
        )
    # The two sides differ where the step crosses a kink.
    slope, doubt = (high - low) / (2 * step), abs(high - 2 * middle + low) / step
    doubt += 1e-8 * sum(np.abs(values[i].runs[0]).sum() for i in program.outputs)
    sensitivity = max((v.spread for v in values if not v.is_exact), default=0)
    for name, run in _runners(al.grad(lambda *x: loss(OURS, *x), varied), inputs, device):
        with _noted(lambda: f"gradients, {name}"):
            terms = [g.numpy() * direction[k] for g, k in zip(run(*inputs), varied, strict=True)]
            found, scale = sum(t.sum() for t in terms), math.sqrt(sum((t * t).sum() for t in terms))
            bound = doubt + (1e-3 + 4 * sensitivity) * (scale + 1)
            assert abs(found - slope) <= bound, (found, slope, bound)


def check_graph(seed, device="cpu"):
    program = Program(seed)
    values = [program.values[i] for i in program.inputs]
    inputs = [al.asarray(v.runs[0].astype(v.dtype), device=device) for v in values]
    with _noted(lambda: f"seed {seed}\n{program}"):
        _check_values(program, inputs, device)
        if program.has_gradient:
            _check_gradients(program, inputs, device)
        for x, v in zip(inputs, values, strict=True):
            assert np.array_equal(x.numpy(), v.runs[0]), "an input has changed"


def main(first, count, device="cpu"):
    failures = 0
    for seed in range(int(first), int(first) + int(count)):
        try:
            check_graph(seed, device)
        except Exception as error:
            failures += 1
            print(repr(error)[:400], *getattr(error, "__notes__", [seed]), "", sep="\n", flush=True)
    print(f"{failures} of {count} graphs failed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
