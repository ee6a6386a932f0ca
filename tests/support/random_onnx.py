"""Small random ONNX graphs, against ONNX Runtime.

    python tests/support/random_onnx.py SECONDS [FIRST_SEED]

A graph grows one node at a time, and ONNX Runtime runs each on sample values to see that it fits.
It is then run at other sizes too, 0 and 1 among them. Wherever ONNX Runtime gives a result, a
session must give the same, and `load` must either do so or send the user to the session.
"""

import contextlib
import ctypes
import functools
import multiprocessing
import re
import sys
import time
import traceback

import numpy as np
from onnx import TensorProto, TypeProto, helper, numpy_helper

import alnico.onnx
from onnx_models import reference

OPSETS = 9, 11, 12, 13, 15, 17, 18, 19, 21
MOST_ELEMENTS = 2000
INT64_MAX = 2**63 - 1

# ONNX Runtime joins an empty part of any shape, and leaves the room for it unwritten.
UNDEFINED = r"(concat: shapes|stack: expected one shape,) .*\b0\b"
# With unknown sizes, one graph cannot give these empty results, as the manual says.
NEEDS_A_SESSION = r"InferenceSession|a window of size .* does not fit|arg(max|min): .* empty axis"


class MisfitError(Exception):
    """The node that was drawn does not fit the values."""


def port(name, array=None, shape=None):
    if array is None:
        return helper.make_value_info(name, TypeProto())
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def model_of(nodes, inputs, outputs, opset):
    graph = helper.make_graph(nodes, "random", inputs, outputs)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def quarters(rng, shape):
    """Numbers whose sums and products are exact, so that comparisons agree, ties included."""
    return np.asarray(rng.integers(-8, 9, shape) / 4, np.float32)


class Grower:
    """The nodes of one graph or body, and a sample of every value that they can see."""

    def __init__(self, rng, opset, samples, names, depth=0):
        self.rng, self.opset, self.names, self.depth = rng, opset, names, depth
        self.samples, self.nodes, self.results = dict(samples), [], []
        self.hidden = set()  # Values that only the node they were made for should use.

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def value(self, kinds="f", rank=None, least_rank=0):
        """The name of a value, more often a recent one."""
        names = [
            name
            for name, x in self.samples.items()
            if name not in self.hidden
            and x.dtype.kind in kinds
            and rank in (None, x.ndim)
            and x.ndim >= least_rank
        ]
        if not names:
            raise MisfitError
        return names[max(self.rng.integers(len(names), size=2))]

    def axis(self, name):
        rank = self.samples[name].ndim
        if rank == 0:
            raise MisfitError
        return self.number(-rank if self.opset >= 11 else 0, rank - 1)

    def constant(self, value, dtype=np.int64):
        name, array = next(self.names), np.asarray(value, dtype)
        tensor = numpy_helper.from_array(array)
        self.nodes.append(helper.make_node("Constant", [], [name], value=tensor))
        self.samples[name] = array
        self.hidden.add(name)
        return name

    def integers(self, values):
        """A vector that is mostly a constant, and sometimes known only as the graph runs."""
        name = self.constant(values)
        if self.rng.random() < 0.85:
            return name
        self.hidden.add(name := self.add("Add", name, "zero"))
        return name

    def add(self, op, *inputs, outputs=1, **attributes):
        names = [next(self.names) for _ in range(outputs)]
        node = helper.make_node(op, inputs, names, **attributes)
        has_bodies = any(a.HasField("g") for a in node.attribute)
        feeds = self.samples if has_bodies else {x: self.samples[x] for x in inputs if x}
        ports = [port(name, x) for name, x in feeds.items()]
        model = model_of([node], ports, list(map(port, names)), self.opset)
        try:
            arrays = reference(model.SerializeToString()).run(None, feeds)
        except Exception:
            raise MisfitError from None
        if any(x.size > MOST_ELEMENTS or x.ndim > 5 for x in arrays):
            raise MisfitError
        self.nodes.append(node)
        self.samples.update(zip(names, arrays, strict=True))
        self.results += names
        return names[0] if outputs == 1 else names

    def add_with(self, op, x, since, lists, **attributes):
        """Adds a node whose `lists` are attributes before the opset `since`, and then inputs."""
        if self.opset < since:
            return self.add(op, x, **lists, **attributes)
        return self.add(op, x, *map(self.integers, lists.values()), **attributes)

    def grow(self, count):
        for _ in range(count):
            try:
                self.pick(*STEPS)(self)
            except MisfitError:
                continue
        return self

    def body(self, inputs=None):
        if self.depth == 2:
            raise MisfitError
        inner = Grower(
            self.rng, self.opset, self.samples | (inputs or {}), self.names, self.depth + 1
        )
        inner.hidden = set(self.hidden)
        return inner

    def truth(self):
        """One bool, which data or sizes decide."""
        x = self.value()
        if self.rng.random() < 0.5:
            return self.add("Greater", self.add("ReduceSum", x, keepdims=0), self.constant(0, "f4"))
        size = self.add("Gather", self.add("Shape", x), self.constant(self.axis(x)))
        return self.add(self.pick("Equal", "Less"), size, self.constant(self.number(1, 3)))


STEPS = []


def step(function):
    STEPS.append(function)
    return function


@step
def unary(g):
    g.add(g.pick("Abs", "Neg", "Relu", "Floor", "Ceil", "Sign", "Identity", "Round"), g.value())


@step
def binary(g):
    kind = g.pick("f", "f", "i")
    op = g.pick("Add", "Sub", "Mul", "Min", "Max", "Less", "Equal", "Greater")
    g.add(op, g.value(kind), g.value(kind))


@step
def integer_arithmetic(g):
    op = g.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Less")
    g.add(op, g.value("i"), g.constant(g.pick(-3, -1, 1, 2, 3)))


@step
def choose(g):
    kind = g.pick("f", "i")
    g.add("Where", g.value("b"), g.value(kind), g.value(kind))


@step
def convert(g):
    x = g.value("fib")
    to = g.pick(TensorProto.FLOAT, TensorProto.BOOL)
    # What a float that is not finite gives as an integer is undefined.
    g.add("Cast", x, to=to if g.samples[x].dtype.kind == "f" else g.pick(to, TensorProto.INT64))


@step
def reduce(g):
    x = g.value()
    op = g.pick("Max", "Min", "Sum", "L1", "SumSquare")
    since, keepdims = 13 if op == "Sum" else 18, g.number(0, 1)
    # ONNX Runtime overlooks a negative axis of an empty tensor.
    axes = {"axes": [g.axis(x) % g.samples[x].ndim]} if g.rng.random() < 0.7 else {}
    g.add_with(f"Reduce{op}", x, since, axes, keepdims=keepdims)


@step
def inexact(g):
    """Nothing uses these results, since a rounding could then tip a comparison."""
    x = g.value(least_rank=1)
    op = g.pick("Softmax", "LogSoftmax", "ReduceL2", "ReduceLogSumExp", "Tanh")
    g.hidden.add(g.add(op, x, **({"axis": g.axis(x)} if "max" in op else {})))


@step
def extremes(g):
    x = g.value()
    op, axis = g.pick("ArgMax", "ArgMin", "Hardmax", "TopK", "CumSum"), g.axis(x)
    if op == "TopK":
        g.add(op, x, g.integers([g.number(0, 2)]), axis=axis, outputs=2)
    elif op == "CumSum":
        g.add(op, x, g.constant(axis), exclusive=g.number(0, 1), reverse=g.number(0, 1))
    else:
        g.add(op, x, axis=axis % g.samples[x].ndim)


@step
def shapes(g):
    shape = g.add(g.pick("Shape", "Shape", "Size"), g.value("fib"))
    if g.rng.random() < 0.3:
        g.add("ConstantOfShape", shape)
    elif g.rng.random() < 0.5:
        g.add(g.pick("Reshape", "Expand"), g.value("fi"), shape)


@step
def count(g):
    size = g.add("Size", g.value())
    start, delta = g.constant(g.number(-1, 3)), g.constant(g.pick(1, 2, -1))
    g.add("Range", *g.pick((start, size), (size, start)), delta)


@step
def reshape(g):
    sizes = g.pick([-1], [0, -1], [-1, 1], [1, -1], [-1, 2], [0, 1, -1], [], [6], [2, 3])
    g.add("Reshape", g.value("fi"), g.integers(sizes))


@step
def change_rank(g):
    x = g.value("fi")
    op = g.pick("Squeeze", "Unsqueeze", "Flatten", "Transpose")
    if op == "Flatten":
        g.add(op, x, axis=g.axis(x))
    elif op == "Transpose" or (op == "Squeeze" and g.rng.random() < 0.6):
        g.add(op, x)
    else:
        g.add_with(op, x, 13, {"axes": [g.axis(x) if g.samples[x].ndim else 0]})


@step
def cut(g):
    x = g.value("fi")
    start, end = (g.pick(g.number(-4, 4), g.number(-4, 4), INT64_MAX, -INT64_MAX) for _ in "ab")
    lists = {"starts": [start], "ends": [end], "axes": [g.axis(x)]}
    g.add_with(
        "Slice", x, 10, lists | ({"steps": [g.pick(1, 1, 2, -1, -2)]} if g.opset > 9 else {})
    )


@step
def join(g):
    x = g.value("fi")
    other = g.value(g.samples[x].dtype.kind, g.samples[x].ndim)
    g.add("Concat", x, g.pick(x, other), axis=g.axis(x))


@step
def split(g):
    x = g.value()
    g.add("Split", x, axis=g.axis(x), outputs=2, **({"num_outputs": 2} if g.opset >= 18 else {}))


@step
def gather(g):
    x = g.value("fi")
    indices = g.pick(0, -1, [0], [1, 0], [], None)
    g.add("Gather", x, g.value("i") if indices is None else g.constant(indices), axis=g.axis(x))


@step
def repeat(g):
    x = g.value(least_rank=1)
    rank = g.samples[x].ndim
    if g.rng.random() < 0.4:
        g.add("Tile", x, g.integers(g.rng.integers(0, 3, rank)))
    else:
        mode = g.pick("constant", "constant", "edge")
        pads = g.rng.integers(-1 if mode == "constant" else 0, 3, 2 * rank).tolist()
        g.add_with("Pad", x, 11, {"pads": pads}, mode=mode)


@step
def select(g):
    op = g.pick("NonZero", "Compress", "Unique")
    if op == "Compress":
        g.add(op, g.value(least_rank=1), g.value("b", rank=1), axis=0)
    else:
        g.add(op, g.value("fb" if op == "NonZero" else "i", least_rank=1))


@step
def multiply(g):
    x = g.value(least_rank=1)
    g.add("MatMul", x, g.pick(g.value(least_rank=1), g.add("Transpose", x)))


@step
def slide(g):
    x = g.value(rank=3)
    kernel, op = g.number(1, 4), g.pick("MaxPool", "AveragePool", "Conv")
    window = {"strides": [g.number(1, 3)], "pads": [g.number(0, kernel - 1) for _ in "ab"]}
    if op == "Conv":
        weight = quarters(g.rng, (2, g.samples[x].shape[1], kernel))
        g.add(op, x, g.constant(weight, "f4"), **window)
    elif op == "MaxPool":
        g.add(op, x, kernel_shape=[kernel], **window, **g.pick({}, {"ceil_mode": 1}))
    else:
        g.hidden.add(
            g.add(op, x, kernel_shape=[kernel], count_include_pad=g.number(0, 1), **window)
        )


@step
def resize(g):
    x = g.value(least_rank=1)
    scales = [1] * (g.samples[x].ndim - 1) + [g.pick(0.5, 0.7, 1.3, 1.5, 2, 3)]
    mode = g.pick("half_pixel", "asymmetric", "align_corners")
    roi = g.constant([], "f4")
    g.add("Resize", x, roi, g.constant(scales, "f4"), coordinate_transformation_mode=mode)


@step
def suppress(g):
    scores = g.add("Reshape", g.value(), g.constant([1, 1, -1]))
    column = g.add("Reshape", scores, g.constant([1, -1, 1]))
    boxes = g.add("Add", column, g.constant([0, 0, 1, 1], "f4"))
    numbers = g.constant([g.number(0, 3)]), g.constant([0.3], "f4"), g.constant([0.5], "f4")
    g.add("NonMaxSuppression", boxes, scores, *numbers)


@step
def branch(g):
    condition, graphs = g.truth(), {}
    for name in "then_branch", "else_branch":
        inner = g.body().grow(g.number(0, 3))
        result = inner.add("Identity", inner.value())
        graphs[name] = helper.make_graph(
            inner.nodes, name, [], [port(result, inner.samples[result])]
        )
    g.add("If", condition, **graphs)


@step
def loop(g):
    first = g.value()
    index, going, state = (next(g.names) for _ in range(3))
    inputs = {index: np.array(0), going: np.array(True), state: g.samples[first]}
    inner = g.body(inputs).grow(g.number(0, 3))
    if g.rng.random() < 0.3:
        following = inner.add("Concat", state, first, axis=0)
    else:
        following = inner.add(g.pick("Add", "Max"), state, inner.value())
    stops = inner.add("Less", index, inner.constant(g.number(0, 2)))
    verdict = g.pick(inner.add("Identity", going), stops, inner.truth())
    results = [verdict, following, *[inner.add("Identity", inner.value())][: g.number(0, 1)]]
    ports = [port(name, x, None if name == state else []) for name, x in inputs.items()]
    outputs = [port(name, inner.samples[name]) for name in results]
    size = g.add("Mod", g.add("Size", first), g.constant(4)) if g.opset > 9 else g.constant(2)
    # With no step, the rank of what is stacked is anyone's guess.
    limit = g.pick(size, g.constant(g.number(0, 3))) if len(results) == 2 else g.constant(3)
    condition = g.pick("", g.constant(True, bool), g.truth() if len(results) == 2 else "")
    body = helper.make_graph(inner.nodes, "body", ports, outputs)
    g.add("Loop", limit, condition, first, body=body, outputs=len(results) - 1)


@step
def scan(g):
    rows = g.value(least_rank=1)
    first = g.add_with("ReduceSum", rows, 13, {"axes": [0]}, keepdims=0)
    state, row = next(g.names), next(g.names)
    inputs = dict.fromkeys((state, row), g.samples[first])
    inner = g.body(inputs).grow(g.number(0, 2))
    results = inner.add("Sub", row, state), inner.add("Identity", row)
    ports = [
        port(name, g.samples[first], [None] * g.samples[first].ndim) for name in (*inputs, *results)
    ]
    body = helper.make_graph(inner.nodes, "body", ports[:2], ports[2:])
    g.add("Scan", first, rows, body=body, num_scan_inputs=1, outputs=2)


def random_model(seed):
    """A model, and inputs of several sizes."""
    rng = np.random.default_rng(seed)
    opset = OPSETS[rng.integers(len(OPSETS))]
    axes = ["a", "b", "c", 1, 2, 3]
    shapes = {
        name: [axes[i] for i in rng.integers(len(axes), size=rng.integers(name == "x", 4))]
        for name in "xy"
    }

    def draw(least):
        sizes = {axis: rng.integers(least, 5) if isinstance(axis, str) else axis for axis in axes}
        feeds = {name: quarters(rng, [sizes[a] for a in shape]) for name, shape in shapes.items()}
        return feeds | {"zero": np.array(0)}

    feeds = [draw(2), draw(1), draw(1), draw(0)]
    names = (f"v{i}" for i in range(10**6))
    grower = Grower(rng, opset, feeds[0], names)
    grower.hidden.add("zero")
    grower.add("Identity", "x")
    grower.grow(rng.integers(2, 10))
    used = {name for node in grower.nodes for name in node.input}
    outputs = [port(name) for name in grower.results if name not in used]
    inputs = [port(name, x, shapes.get(name, [])) for name, x in feeds[0].items()]
    return model_of(grower.nodes, inputs, outputs or [port("x")], opset), feeds


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5, strict=True)


class Tally(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("seed", "by_session", "by_load", "failures", "in_alnico")
    )


def expected_runs(model, all_feeds):
    """The inputs on which ONNX Runtime gives results, with those."""
    runs = []
    with contextlib.suppress(Exception):  # Its shape inference refuses some graphs whose nodes ran.
        theirs = reference(model.SerializeToString())
        for feeds in all_feeds:
            with contextlib.suppress(Exception):
                runs.append((feeds, theirs.run(None, feeds)))
    return runs


def passes(check, *excuses):
    """Whether a check passes. It may fail only with an error that matches an excuse."""
    try:
        check()
    except (ValueError, NotImplementedError) as error:
        if not any(re.search(excuse, str(error)) for excuse in excuses):
            raise
        return False
    return True


def check_seed(seed, tally=None):
    """Returns how many runs were compared through a session, and how many through `load`."""
    tally = tally or Tally()
    tally.in_alnico = False
    model, all_feeds = random_model(seed)
    if not (runs := expected_runs(model, all_feeds)):
        return 0, 0
    tally.in_alnico = True
    session = alnico.onnx.InferenceSession(model)
    load = functools.cache(lambda: alnico.onnx.load(model, optimization_level=int(seed % 4 > 0)))
    by_session = by_load = 0
    for feeds, expected in runs:
        if passes(lambda: assert_same(session.run(None, feeds), expected), UNDEFINED):
            by_session += 1
            by_load += passes(
                lambda: assert_same([x.numpy() for x in load()(**feeds)], expected),
                UNDEFINED,
                NEEDS_A_SESSION,
            )
    return by_session, by_load


def soak(deadline, tally):
    """Checks seed after seed. The tally outlives this process, which ONNX Runtime may abort."""
    while time.monotonic() < deadline:
        try:
            by_session, by_load = check_seed(tally.seed, tally)
            tally.by_session += by_session
            tally.by_load += by_load
        except Exception:
            tally.failures += 1
            print(f"Seed {tally.seed}:", traceback.format_exc(limit=-1), flush=True)
        tally.seed += 1


if __name__ == "__main__":
    deadline = time.monotonic() + float(sys.argv[1])
    first = int(sys.argv[2]) if len(sys.argv) > 2 else 0
    tally = multiprocessing.RawValue(Tally, first)
    while time.monotonic() < deadline:
        worker = multiprocessing.Process(target=soak, args=(deadline, tally))
        worker.start()
        worker.join()
        if worker.exitcode:
            print(f"Seed {tally.seed}: {'alnico' if tally.in_alnico else 'ONNX Runtime'} crashed")
            tally.failures += tally.in_alnico
            tally.seed += 1
    graphs = tally.seed - first
    print(f"{graphs} graphs, {tally.by_session} runs of sessions, {tally.by_load} of executables")
    sys.exit(f"{tally.failures} failed" if tally.failures else 0)
