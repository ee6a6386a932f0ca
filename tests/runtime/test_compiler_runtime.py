"""Graphs and executables as their callers see them."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import alnico as al
from compiling import assert_matches, compile_function, normal

WEIGHT = normal(48, 64)


def layer(xp, x, y):
    return xp.softmax(x @ WEIGHT / 8 + y)


def inputs(rows, seed=0):
    return normal(rows, 48, seed=seed), normal(rows, 64, seed=seed)


@pytest.fixture(params=[0, 1], ids=["level0", "level1"])
def level(request):
    return request.param


@pytest.fixture
def executable(level):
    graph = al.Graph()
    x, y = graph.placeholder(("rows", 48), name="x"), graph.placeholder(("rows", 64), name="y")
    result = al.nn.softmax(x @ WEIGHT / 8 + y)
    return graph.compile([x, y], {"p": result}, optimization_level=level)


def test_it_describes_itself(executable):
    assert [(port.name, port.shape) for port in executable.inputs + executable.outputs] == [
        ("x", ("rows", 48)),
        ("y", ("rows", 64)),
        ("p", ("rows", 64)),
    ]
    assert executable.specialize((5, 48), (5, 64)) == (((5, 64), al.float32),)
    text = executable.explain((5, 48), (5, 64))
    assert all(word in text for word in ("matmul", "cpu", "arena", "float32[5, 64]"))


def test_profile(executable):
    profile = executable.profile(*inputs(100), repeats=3)
    (product,) = (step for step in profile.steps if "matmul" in step.name)
    assert product.flops == 2 * 100 * 48 * 64
    assert product.gflops > 0
    assert "GFLOP/s" in str(profile)


def test_calls_by_position_and_name(executable):
    x, y = inputs(3)
    for call in lambda x, y: executable(y=y, x=x), lambda x, y: executable(x, y=y):
        assert_matches(call, layer, x, y)


def test_more_sizes_than_plans_are_kept(executable):
    for rows in [*range(300), 1, 2]:
        assert_matches(executable, layer, *inputs(rows))


def test_inputs_in_any_layout(executable):
    x, y = inputs(6)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for view in np.asfortranarray(x), x[::-1, ::-1], x.astype(">f4"), unaligned:
        assert_matches(executable, layer, view, np.broadcast_to(y[0], y.shape))


X, Y = inputs(3)


@pytest.mark.parametrize(
    ("given", "named", "error", "message"),
    [
        ((X[:, :47], Y), {}, ValueError, r"'x'.*48.*47"),
        ((X[0], Y), {}, ValueError, r"'x'.*\(48,\)"),
        ((X, Y[:2]), {}, ValueError, r"'y'.*rows"),
        ((X, Y.astype("f8")), {}, TypeError, r"'y'.*float32.*float64"),
        ((X, "text"), {}, TypeError, "str"),
        ((X,), {}, TypeError, "missing input 'y'"),
        ((), {"y": Y}, TypeError, "missing input 'x'"),
        ((X,), {"z": Y}, TypeError, r"'z'.*'x', 'y'"),
        ((X, Y), {"x": X}, TypeError, "'x'"),
        ((X, Y, Y), {}, TypeError, "expected 2 inputs"),
    ],
)
def test_a_wrong_call_is_named_and_does_no_harm(executable, given, named, error, message):
    with pytest.raises(error, match=message):
        executable(*given, **named)
    assert_matches(executable, layer, X, Y)


def test_errors_that_only_a_run_reveals(level):
    def look_up(xp, indices, offsets):
        return xp.take(WEIGHT, indices, axis=0).mT + offsets

    good = np.array([0, -1, 47]), normal(1)
    executable = compile_function(look_up, *good, unknown=[1, 3], optimization_level=level)
    with pytest.raises(IndexError, match="48"):
        executable(np.array([0, 48, 1]), normal(1))
    with pytest.raises(ValueError, match="broadcast"):
        executable(good[0], normal(2))
    assert_matches(executable, look_up, *good)


def test_too_little_memory_is_an_error(level):
    def outer(xp, x):
        return xp.expand_dims(x, axis=(1, 2)) * xp.expand_dims(x, axis=1) * x

    executable = compile_function(outer, normal(2), unknown=[2], optimization_level=level)
    with pytest.raises(MemoryError):
        executable(normal(200_000))
    assert_matches(executable, outer, normal(2))


def test_results_own_their_memory(level):
    graph, source = al.Graph(), normal(4)
    x, constant = graph.placeholder((4,)), graph.constant(source)
    doubled = x * 2
    outputs = [x, constant, al.reshape(x, (2, 2)), doubled, doubled]
    executable = graph.compile([x], outputs, optimization_level=level)
    source[:] = 0
    given = np.ones(4, np.float32)
    kept = executable(given)
    for i, result in enumerate(written := executable(given)):
        np.from_dlpack(result)[...] = i
    assert [np.unique(result.numpy()).item() for result in written] == [0, 1, 2, 3, 4]
    assert given.tolist() == [1] * 4
    given[:] = 7
    np.testing.assert_array_equal(executable(given)[1].numpy(), normal(4))
    del executable, graph
    assert [result.numpy().sum() for result in kept] == [4, normal(4).sum(), 4, 8, 8]


def test_unknown_sizes_in_arithmetic(level):
    def function(xp, x):
        rows, columns = x.shape
        pairs = xp.reshape(xp.concat([x, x], axis=0), (rows * columns, 2))
        return pairs / rows + xp.ones((rows * columns, 1)), xp.zeros((rows // 2 + 1, columns % 3))

    executable = compile_function(function, normal(2, 3), unknown=[2, 3], optimization_level=level)
    for shape in (1, 1), (5, 7), (4, 0):
        assert_matches(executable, function, normal(*shape))


def test_graph_run():
    graph = al.Graph()
    x = graph.placeholder((None,), name="x")
    hidden = x + 1
    y = hidden * 2
    assert graph.run({x: np.float32([1, 2])}, [y])[0].tolist() == [4, 6]
    assert graph.run({hidden: np.float32([1])}, [y])[0].tolist() == [2]
    with pytest.raises(ValueError, match="placeholder 'x'"):
        graph.run({}, [y])


def test_an_executable_is_inlined_in_another_graph(executable):
    wrapped = compile_function(lambda xp, x, y: executable(x * 2, y)[0] + 1, X, Y, unknown=[3])
    assert_matches(wrapped, lambda xp, x, y: layer(xp, x * 2, y) + 1, *inputs(9))


def test_many_threads_share_an_executable(executable):
    cases = [inputs(50 + 37 * (seed % 9), seed) for seed in range(120)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda case: executable(*case)[0], cases))
    for case, result in zip(cases, results, strict=True):
        np.testing.assert_array_equal(result.numpy(), executable(*case)[0].numpy())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_it_works_after_fork(executable):
    assert_matches(executable, layer, *inputs(3000))  # This starts the workers.
    child = multiprocessing.get_context("fork").Process(
        target=assert_matches, args=(executable, layer, *inputs(3001)), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0
