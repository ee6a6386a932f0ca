"""`jit` beside the plain function, when modules, dataclasses and containers change."""

import functools
import gc
import weakref
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import pytest

import alnico as al
from alnico import nn
from mutations import compare_with_plain_function

X = al.asarray([[1.0, 2.0]])


class Net(nn.Module):
    def __init__(self):
        self.blocks = [nn.Linear(2, 2)]
        self.head = nn.Linear(2, 3)
        self.scale, self.shift = 1.0, al.zeros(1)

    def __call__(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x) * self.scale + self.shift


@dataclass
class State:
    w: al.Tensor
    count: int = 0
    history: list = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Pair:
    low: al.Tensor
    high: al.Tensor


class Box:
    def __init__(self, content):
        self.content = content


CHANGES = {
    "layer": lambda net: setattr(net, "head", nn.Linear(2, 3)),
    "number": lambda net: setattr(net, "scale", 3.0),
    "tensor": lambda net: setattr(net, "shift", al.ones(1)),
    "list": lambda net: net.blocks.append(nn.Linear(2, 2)),
    "bias": lambda net: setattr(net.head, "bias", None),
    "variable": lambda net: setattr(net.head, "weight", al.Variable(al.ones((3, 2)))),
    "value": lambda net: setattr(net.head, "weight", al.zeros((3, 2))),
}
WAYS = {
    "argument": lambda net: functools.partial(al.jit(lambda net, x: net(x)), net),
    "nested": lambda net: functools.partial(al.jit(lambda d, x: d["net"](x)), {"net": net}),
    "itself": al.jit,
    "method": lambda net: al.jit(net.__call__),
    "captured": lambda net: al.jit(lambda x: net(x)),
    "partial": lambda net: al.jit(functools.partial(Net.__call__, net)),
    "in an object": lambda net: (lambda box: al.jit(lambda x: box.content(x)))(Box(net)),
}


@pytest.mark.parametrize("way", WAYS)
def test_changes_to_a_module_are_seen(way):
    net = Net()
    function = WAYS[way](net)
    for name, change in CHANGES.items():
        before = function(X).tolist()
        change(net)
        np.testing.assert_allclose(function(X), net(X), atol=1e-5, err_msg=name)
        assert function(X).tolist() != before


def test_an_unchanged_structure_is_not_traced_again():
    traces, net = [], Net()
    function = al.jit(lambda net, x: traces.append(1) or net(x))
    for step in range(6):
        net.scale, net.shift = float(step % 2), al.full(1, step * 1.0)
        net.shift[0] += 1
        np.testing.assert_allclose(function(net, X), net(X), atol=1e-5)
    assert len(traces) == 2


def test_rebinding_what_is_captured():
    scale, settings = 2.0, {"shift": 0.0}
    function = al.jit(lambda x: x * scale + settings["shift"])
    assert function(X).tolist() == [[2, 4]]
    scale = al.asarray(3.0)
    assert function(X).tolist() == [[3, 6]]
    settings["shift"] = 1.0
    assert function(X).tolist() == [[4, 7]]


def test_what_methods_read_from_around_them():
    class Scaled(nn.Module):
        shift = 0

        def __call__(self, x):
            return self.scaled(x) + self.shift

        def scaled(self, x):
            return x * scale

    net = Scaled()
    for function in al.jit(net), al.jit(lambda x: net(x)):
        for scale, Scaled.shift in (1, 0), (2, 0), (2, 1):
            assert function(X).tolist() == (X * scale + Scaled.shift).tolist()


def test_a_captured_module_that_changes_itself():
    class Stateful(nn.Module):
        def __init__(self):
            self.calls, self.keys, self.labels = 0, [], np.array(["a"])

        def __call__(self, x, keep=False):
            self.calls += 1
            if keep:
                self.keys.append(x)
            return x * self.calls

    net = Stateful()
    function = al.jit(lambda x, keep: net(x, keep))
    assert [function(X, False)[0, 0].item() for _ in range(3)] == [1, 2, 3]
    with pytest.raises(ValueError, match="as an argument"):
        function(X, True)
    assert net.keys == []
    al.jit(net)(X, True)
    assert net.keys == [X]


def test_replacing_a_captured_tensor_is_refused():
    state = {"w": (w := al.ones(2))}

    @al.jit
    def step(g):
        state["w"] = state["w"] - g

    with pytest.raises(ValueError, match="captured"):
        step(al.ones(2))
    assert state["w"] is w


def test_what_is_stored_in_arguments_is_copied_back():
    def step(state, g):
        state["w"] = state["w"] - g
        state["last"] = [g * 2, state.pop("tag", None)]

    nested = al.jit(lambda state, g: al.jit(step)(state, g))
    for function in al.jit(step), nested:
        state = defaultdict(list, w=(first := np.zeros(2, "float32")), tag="a")
        for _ in range(3):
            function(state, al.ones(2))
        assert (state["w"].tolist(), first.tolist()) == ([-3, -3], [0, 0])
        assert (list(state), state["last"][0].tolist()) == (["w", "last"], [2, 2])


def test_dataclasses_are_arguments_results_and_states():
    @al.jit
    def advance(state, pair):
        state.w = state.w + pair.high
        state.count += 1
        state.history.append(pair.low * 2)
        return state, Pair(pair.high, pair.low)

    state = State(al.zeros(()))
    for value in 1.0, 2.0:
        same, pair = advance(state, Pair(al.asarray(value), al.asarray(10 * value)))
    assert same is state and (state.w.item(), state.count) == (30, 2)
    assert [x.item() for x in (*state.history, pair.low, pair.high)] == [2, 4, 20, 2]

    gradient = al.grad(lambda p: p.low * p.high)(pair)
    assert (gradient.low.item(), gradient.high.item()) == (2, 20)
    last = al.for_loop(0, 2, lambda i, p: Pair(p.high, p.low + p.high), pair)
    assert (last.low.item(), last.high.item()) == (22, 24)


def test_other_objects_that_hold_tensors_are_refused():
    for function, argument in [
        (lambda box: box.content, Box(X)),
        (lambda boxes: 0, [Box([Box(X)])]),
        (lambda x: Box(x + 1), X),
        (lambda x: lambda: x, X),
        (lambda x: (row for row in x), X),
    ]:
        with pytest.raises(TypeError, match="use a dataclass"):
            al.jit(function)(argument)
    box, function = Box(2), al.jit(lambda box, x: x * box.content)
    assert function(box, X).tolist() == [[2, 4]]
    box.content = al.Variable(3.0)
    assert function(box, X).tolist() == [[3, 6]]


def test_methods_of_any_object():
    class Counter:
        def __init__(self):
            self.total, self.table, self.owner = al.zeros(2), np.zeros(2, "float32"), self

        @al.jit
        def add(self, x):
            self.owner.total = self.total + x

        @al.jit
        def scale(self, x):
            return x * np.exp(self.table)  # NumPy needs the elements.

    counter = Counter()
    for _ in range(2):
        counter.add(X[0])
    assert counter.total.tolist() == [2, 4] and counter.scale(X).tolist() == [[1, 2]]
    counter.table[0] = -np.inf
    assert counter.scale(X).tolist() == [[0, 2]]


def test_variables_made_in_a_call_are_new_each_time():
    class Lazy(nn.Module):
        weight = None

        def __call__(self, x):
            if self.weight is None:
                self.weight = al.Variable([1.0])
            return x * self.weight

    function, first, second = al.jit(lambda net, x: net(x)), Lazy(), Lazy()
    assert function(first, X).tolist() == function(second, X).tolist() == [[1, 2]]
    assert first.weight is not second.weight


def test_constant_tracing_is_reported(caplog):
    function = al.jit(lambda x, step: x + step)
    assert [function(X, step)[0, 0].item() for step in range(70)] == list(range(1, 71))
    assert caplog.text.count("keeps changing") == 1


def test_another_librarys_objects_are_not_looked_into():
    import torch

    net = Net()
    net.teacher = torch.nn.Linear(1, 1)  # Its parameters refuse to be exported.
    np.testing.assert_allclose(al.jit(net)(X), net(X), atol=1e-5)


def test_a_failed_trace_leaves_the_arguments():
    def fail(log, x):
        log.append(x)
        raise KeyError

    with pytest.raises(KeyError):
        al.jit(fail)(log := [], X)
    assert log == []


def test_a_dropped_function_is_freed_at_once():
    gc.disable()
    try:
        function = al.jit(Net())
        function(X)
        reference = weakref.ref(function)
        del function
        assert reference() is None
    finally:
        gc.enable()


def test_the_order_of_keys_does_not_matter_to_bodies():
    a, b = al.ones(1), al.zeros(2)
    for flag in True, False:
        result = al.cond(flag, lambda: {"a": a, "b": b}, lambda: {"b": b, "a": a})
        assert (result["a"].tolist(), result["b"].tolist()) == ([1], [0, 0])
    last = al.for_loop(0, 2, lambda i, s: {"b": s["b"], "a": s["a"] * 2}, {"a": a, "b": b})
    assert last["a"].tolist() == [4]


def test_a_long_chain_of_views():
    def function(x):
        view = x
        for _ in range(3000):
            view = view[1:]
        return view * 2

    assert al.jit(function)(al.arange(3001)).tolist() == [6000]


@pytest.mark.parametrize("seed", range(25))
def test_random_mutations(seed):
    compare_with_plain_function(seed)
