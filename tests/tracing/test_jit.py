"""Tracing Python functions."""

import pickle
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import alnico as al
from harness import check, sample

Pair = namedtuple("Pair", "low high")


def test_nested_arguments_and_results():
    @al.jit
    def function(tree, *rest, scale):
        total = tree["a"][0] + tree["a"][1].high + rest[0]
        return {"sum": [total * scale, None], "pair": Pair(tree["b"], "text")}

    x = al.ones(2)
    result = function({"a": [x, Pair(0, np.ones(2, "float32"))], "b": x}, x, scale=2)
    assert result["sum"][0].tolist() == [6, 6]
    assert (result["sum"][1], result["pair"].high) == (None, "text")
    assert not np.shares_memory(result["pair"].low, x)


def test_traces_once_for_each_shape_type_and_static_argument():
    traces = []

    @al.jit
    def function(x, factor):
        traces.append(factor)
        return x * factor

    ones = al.ones(2, dtype=al.int32)
    calls = [
        (ones, 1),
        (ones, 1.0),
        (ones, True),
        (ones, 0.0),
        (ones, -0.0),
        (ones, np.nan),
        (ones[:1], 1),
        (al.ones(2), 1),
        (ones, np.int32(2)),
    ]
    for x, factor in calls * 2:
        np.testing.assert_equal(function(x, factor).numpy(), (x * factor).numpy(), strict=True)
    assert function(ones, np.int32(5)).tolist() == [5, 5]
    assert len(traces) == len(calls)
    with pytest.raises(TypeError, match=r"hashable.* set"):
        function(ones, {1})


def test_methods_and_nesting():
    class Model:
        weight = al.asarray([1.0, 2.0])

        @al.jit(optimization_level=0)
        def bump(self, x):
            """Adds the weight."""
            x += self.weight

    @al.jit
    def twice(x):
        Model().bump(x)
        Model().bump(x[::-1])
        return x * 1

    x = al.zeros(2)
    assert twice(x).tolist() == x.tolist() == [3, 3]
    assert Model.bump.__doc__ == "Adds the weight."


@al.jit
def pick(x, key):
    return x[key]


def test_jitted_functions_pickle():
    assert pickle.loads(pickle.dumps(pick))(al.arange(3), slice(1, None)).tolist() == [1, 2]
    assert pickle.loads(pickle.dumps(al.jit(al.negative)))(al.ones(1)).item() == -1


def test_writes_to_arguments_are_copied_back():
    @al.jit
    def step(state, gradient):
        state["weights"] -= gradient
        state["count"][...] += 1

    weights, count = al.zeros((2, 3)), np.zeros((), ">i4")
    for _ in range(2):
        step({"weights": weights[:, 1], "count": count}, al.ones(2))
    assert (weights.tolist(), count) == ([[0, -2, 0]] * 2, 2)


def test_writes_to_tensors_made_inside():
    captured = al.asarray([1.0, 2.0, 3.0])

    def case(xp, x):
        table, listed, derived = (
            xp.zeros((2, 3), dtype="float32"),
            xp.asarray([1, 2]),
            xp.asarray(captured) * 2,
        )
        table[0] = x
        listed[0] += 5
        derived += x
        return table, listed, derived

    check(case, sample((3,)))


def test_a_chain_of_writes_needs_one_buffer():
    def fill(xp, x):
        table = xp.zeros((50, 64), dtype="float32")
        for row in range(0, 50, 2):
            table[row] = x * row
            table[row + 1 : row + 2] = table[row] + 1
        return table

    check(fill, sample((64,)))
    exe = al.jit(lambda x: fill(al, x)).compile(al.Spec((64,)))
    assert exe.profile(al.ones(64), repeats=1).arena_bytes < 1.5 * 50 * 64 * 4


def test_writes_that_a_graph_cannot_repeat_are_refused():
    captured = al.zeros(2)

    def write(target, values):
        target[0] = values[1]

    for function in [
        lambda x: write(captured, x),
        lambda x: write(captured[:], [1, 2]),
        lambda x: captured.__iadd__(1),
    ]:
        with pytest.raises(ValueError, match="captured"):
            al.jit(function)(al.ones(2))
    with pytest.raises(ValueError, match="share memory"):
        al.jit(write)(captured, captured[::-1])
    assert captured.tolist() == [0, 0]
    assert al.jit(al.add)(captured, captured).tolist() == [0, 0]


@pytest.mark.parametrize(
    ("function", "match"),
    [
        (lambda x: 1 if x[0] > 0 else 0, r"al\.cond.*al\.where"),
        (lambda x: 1 if x.shape[0] > 2 else 0, r"al\.cond"),
        (lambda x: float(x[0]), "traced"),
        (lambda x: np.asarray(x), "traced"),
        (lambda x: range(x.shape[0]), "unknown"),
        (len, "unknown"),
    ],
)
def test_python_cannot_read_traced_values(function, match):
    with pytest.raises(TypeError, match=match):
        al.jit(function).compile(al.Spec(("n",), al.float32))
    assert (al.ones(1) + 1).item() == 2  # The failed trace has ended.


def test_compile_with_unknown_sizes():
    def function(x, weights, power=1):
        x[:, 0] = 0
        return {"y": (x @ weights["w"]) ** power / x.shape[0], "rows": x.shape[0]}

    exe = al.jit(function).compile(
        weights={"w": al.ones((3, 2))}, x=al.Spec(("batch", 3)), power=2, device="cpu"
    )
    assert [(port.name, port.shape) for port in exe.inputs] == [
        ("x", ("batch", 3)),
        ("weights.w", (3, 2)),
    ]
    assert [port.name for port in exe.outputs] == ["y", "rows"]
    for batch in [1, 4]:
        x = al.ones((batch, 3))
        y, rows = exe(x, al.ones((3, 2)))
        assert (y.tolist(), rows.item()) == ([[4 / batch] * 2] * batch, batch)
        assert al.all(x == 1)


def test_a_written_placeholder_is_still_fed_its_first_value():
    g = al.Graph()
    x = g.placeholder((None,))
    x += 1
    assert g.run({x: np.zeros(2, "float32")}, [x])[0].tolist() == [1, 1]


def test_sizes_act_as_numbers():
    check(
        lambda xp, x: x * x.shape[0] ** -0.5 + 1 / x.shape[1] + (-x.shape[0] // 2 % 3),
        sample((3, 2)),
    )
    check(lambda xp, x: (x.shape[0] > x, x.shape[0] == x), np.arange(2, 5))
    size = al.Graph().placeholder(("n",)).shape[0]
    assert (size * 4 // 2 - size, size - size, size >= 0, size.name) == (size, 0, True, "n")


def test_threads_trace_and_run_at_once():
    function = al.jit(lambda x: al.sum(x * al.arange(x.shape[0])))
    with ThreadPoolExecutor(4) as pool:
        totals = list(pool.map(lambda n: function(al.ones(n % 20)).item(), range(200)))
    assert totals == [sum(range(n % 20)) for n in range(200)]


def test_jit_takes_the_options_of_compile():
    a, b = (np.random.default_rng(seed).normal(size=(32, 32)).astype("float32") for seed in (0, 1))
    error = abs(al.jit(precision="bfloat16", threads=1)(al.matmul)(a, b).numpy() - a @ b).max()
    assert 1e-3 < error < 32 * 2**-7
    with pytest.raises(ValueError, match="precision"):
        al.jit(al.matmul, precision="rough")(a, b)
