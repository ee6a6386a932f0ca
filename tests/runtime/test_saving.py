"""Saved executables: what survives, and what is refused."""

import copy
import json
import pickle
import resource
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import alnico as al
import saved_models
from harness import sample
from saved_models import MODELS, traced


@pytest.fixture
def path(tmp_path):
    return tmp_path / "mon modèle.alnico"


def assert_same(results, wanted):
    assert [(x.dtype, x.shape, x.numpy().tobytes()) for x in results] == [
        (x.dtype, x.shape, x.numpy().tobytes()) for x in wanted
    ]


@pytest.mark.parametrize("model", MODELS)
def test_round_trip(model, path):
    original, inputs = model()
    original(*inputs)
    original.save(path)
    twins = [al.load(path), al.load(path, mmap=True), pickle.loads(pickle.dumps(original))]
    twins.append(copy.deepcopy(twins[1]))
    for _ in range(2):
        wanted = original(*inputs)
        for twin in twins:
            assert (twin.inputs, twin.outputs) == (original.inputs, original.outputs)
            assert_same(twin(*inputs), wanted)
            assert_same(twin.variables.values(), original.variables.values())
            assert list(twin.variables) == list(original.variables)


def test_version_1_stays_readable():
    executable = al.load(Path(__file__).parents[1] / "data" / "version1.alnico")
    assert executable.inputs == (("x", ("rows", 2), al.float32),)
    assert executable.variables["calls"].item() == 1
    x = np.float32([[1, -2], [3, 4], [-5, 0.5]])
    results = dict(zip((port.name for port in executable.outputs), executable(x), strict=True))
    y = np.maximum(x @ np.float32([[1, 2], [3, 4]]), 0)
    np.testing.assert_array_equal(results["powers"].numpy(), 8 * y.ravel()[::2])
    np.testing.assert_array_equal(results["positive"].numpy(), x[x > 0] * (1 + 2j))
    assert executable.variables["calls"].item() == 2


def test_variables_by_name(path):
    step, (x,) = saved_models.training()
    start = dict(step.variables)
    losses = [step(x)[0].item() for _ in range(3)]
    assert step.variables["steps"].item() == 3 and start["steps"].item() == 0
    assert losses[2] < losses[0]
    step.save(path, freeze=True)
    frozen, next_loss = al.load(path), step(x)[0].item()
    assert not frozen.variables
    assert [frozen(x)[0].item() for _ in range(2)] == pytest.approx([next_loss] * 2, rel=1e-6)

    step.variables.update(start)
    step.variables["steps"] = 10
    assert step(x)[0].item() == losses[0] and step.variables["steps"].item() == 11
    with pytest.raises(ValueError, match=r"'weight'.*\[3, 2\]"):
        step.variables["weight"] = al.zeros(3)
    with pytest.raises(KeyError):
        step.variables["bias"] = 0


def test_names_stay_text_and_become_unique(path):
    names = ["w", "w", "", "__metadata__", "constant.0", 'a"\\é\n{']
    variables = [al.Variable(float(i), name) for i, name in enumerate(names)]
    graph = al.Graph()
    x = graph.placeholder(("2*n; import os",), name="é")
    graph.compile([x], {"y/0": al.stack([x * v + 7 for v in variables])}).save(path)
    loaded = al.load(path)
    assert list(loaded.variables) == ["w", "w.1", "variable2", *names[3:]]
    assert (loaded.inputs[0][:2], loaded.outputs[0].name) == (("é", ("2*n; import os",)), "y/0")
    assert loaded(al.ones(1))[0].tolist() == [[7 + i] for i in range(6)]


def test_safetensors_opens_the_file(path):
    step, _ = saved_models.training()
    step.save(path)
    with safetensors.safe_open(path, "numpy") as file:
        np.testing.assert_array_equal(file.get_tensor("weight"), sample((3, 2)))
        assert (file.metadata()["format"], file.metadata()["version"]) == ("alnico", "1")
        metadata = file.metadata()
    safetensors.numpy.save_file(safetensors.numpy.load_file(path), path, metadata)
    assert_same(al.load(path).variables.values(), step.variables.values())


def test_the_checksum_is_as_documented(path):
    def sums(data):
        a = np.cumsum(np.frombuffer(data + bytes(-len(data) % 4), "<u4"), dtype=np.uint64)
        return np.array([a[-1], a.sum()], "<u8")

    table = sample((2**21 + 3,), "uint8", 0, 255)
    traced(lambda x: x * table + 1, (), dtype="uint8").save(path)
    tensors, metadata = al.load_safetensors(path, return_metadata=True)
    parts = [metadata["graph"].encode(), *(tensors[n].numpy().tobytes() for n in sorted(tensors))]
    pieces = [part[at : at + 2**20] for part in parts for at in range(0, len(part), 2**20)]
    a, b = sums(b"".join(sums(piece).tobytes() for piece in pieces))
    assert metadata["checksum"] == f"{a:016x}{b:016x}"


def test_the_documented_example_loads(path):
    page = (Path(__file__).parents[2] / "docs" / "file-format.md").read_text()
    graph = page.split("```json")[1].split("```")[0]
    metadata = {"format": "alnico", "version": "1", "graph": graph}
    al.save_safetensors(path, {"w": al.asarray(3.0)}, metadata=metadata)
    assert al.load(path)(x=al.ones((2, 2)))[0].tolist() == [3] * 4


def test_options_survive_pickling_but_are_not_saved(path, capfd):
    graph = al.Graph()
    x = graph.placeholder((2,))
    executable = graph.compile([x], [x + 1], verbose=True, threads=1, precision="fast")
    pickle.loads(pickle.dumps(executable))(al.ones(2))
    assert "planned" in capfd.readouterr().err
    executable.save(path)
    al.load(path, optimization_level=0)(al.ones(2))
    assert not capfd.readouterr().err
    with pytest.raises(RuntimeError, match="not usable"):
        al.load(path, device="cuda:99")


@pytest.mark.parametrize("mmap", [False, True])
def test_replacing_the_file_leaves_a_loaded_executable_alone(path, mmap):
    table = sample((50_000,))
    traced(lambda x: x + table, ()).save(path)
    loaded = al.load(path, mmap=mmap)
    if not mmap:
        path.write_bytes(b"")
    traced(lambda x: x - table, ()).save(path)
    np.testing.assert_array_equal(loaded(0.0)[0].numpy(), table)


@pytest.mark.parametrize("action", ["SIG_IGN", "SIG_DFL"])
def test_a_failed_or_killed_save_leaves_the_old_file(path, action):
    traced(lambda x: x + 1, ()).save(path)
    script = f"""
import resource, signal, sys, alnico as al
table = al.arange(1e6)
executable = al.jit(lambda x: x + table).compile(al.Spec((), al.float32))
signal.signal(signal.SIGXFSZ, signal.{action})
resource.setrlimit({resource.RLIMIT_CORE}, (0, 0))
resource.setrlimit({resource.RLIMIT_FSIZE}, (100_000, 100_000))
executable.save(sys.argv[1])"""
    result = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    if action == "SIG_DFL":
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert "OSError: cannot write" in result.stderr and list(path.parent.iterdir()) == [path]
    assert al.load(path)(1.0)[0].item() == 2


def test_a_save_sees_whole_runs(path):
    a, b = al.Variable(al.zeros(100_000), "a"), al.Variable(al.zeros(100_000), "b")
    step = traced(lambda x: (a.assign(a + x)[0], b.assign(b - x)[0]), ())
    worker = threading.Thread(target=lambda: [step(1.0) for _ in range(2000)])
    worker.start()
    while worker.is_alive():
        state = pickle.loads(pickle.dumps(step)).variables
        assert al.all(state["a"] == -state["b"][0])
    assert a[0].item() == 2000


def test_truncated_and_damaged_files(path):
    saved_models.training()[0].save(path)
    whole = path.read_bytes()
    for length in [0, 5, 8, 100, len(whole) // 2, len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"cannot load .*modèle"):
            al.load(path)
    for position in range(0, len(whole), 7):
        if position in range(whole.find(b"checksum"), whole.find(b"checksum") + 8):
            continue  # A file without one is valid.
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :])
        with pytest.raises(ValueError, match="cannot load"):
            al.load(path)
    path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    with pytest.raises(ValueError, match="checksum"):
        al.load(path)
    with pytest.raises(FileNotFoundError):
        al.load(path.with_suffix(".missing"))


@pytest.mark.parametrize(
    ("metadata", "reason"),
    [
        ({}, "no 'format'"),
        ({"format": "pt"}, "format 'pt'"),
        ({"format": "alnico", "version": "2"}, "version, 2, is newer"),
        ({"format": "alnico", "version": "1x"}, "not valid"),
        ({"format": "alnico", "version": "1", "graph": "{"}, "not valid JSON"),
        ({"format": "alnico", "version": "1", "graph": "[" * 100_000}, "nested too deeply"),
        ({"format": "alnico", "version": "1", "graph": "[]"}, "expected an object"),
    ],
)
def test_other_files(path, metadata, reason):
    al.save_safetensors(path, {}, metadata=metadata)
    with pytest.raises(ValueError, match=reason):
        al.load(path)


def port(*shape, dtype="float32"):
    return {"name": "", "dtype": dtype, "shape": shape}


def node(op, *inputs, results=(1,), **attributes):
    return {"op": op, "inputs": inputs, "results": results, "attributes": attributes}


def forge(path, *nodes, inputs=None, outputs=(1,), **fields):
    """Loads a file that is written by hand, whose one tensor is "t"."""
    main = {"inputs": inputs or [port(2)], "nodes": nodes, "outputs": outputs}
    graph = {"sizes": [], "variables": [], "assigned": [], "output_names": ["y"], "main": main}
    metadata = {"format": "alnico", "version": "1", "graph": json.dumps(graph | fields)}
    al.save_safetensors(path, {"t": al.ones(2)}, metadata=metadata)
    return al.load(path)


def reference(*shape, name="t", dtype="float32"):
    return {"tensor": name, "dtype": dtype, "shape": shape}


def nested(depth):
    body = {"inputs": [port(dtype="bool")], "nodes": [], "outputs": [0]}
    inner = body | {"nodes": [nested(depth - 1)], "outputs": [1]} if depth else body
    return node("cond", 0, 0) | {"regions": [inner, body]}


N, SYMBOL = {"size": 0}, {"symbol": "n"}
STATE = [{"name": "v", "value": reference(2)}]


@pytest.mark.parametrize(
    ("reason", "nodes", "fields"),
    [
        ("node 0: there is no operation named 'warp'", [node("warp", 0)], {}),
        ("no operation named 'pack_matrix'", [node("pack_matrix", 0)], {}),
        ("placeholder cannot be a node", [node("placeholder")], {}),
        ("item 1 of only 1", [node("exp", 1)], {}),
        ("item -1 of only 1", [node("exp", -1)], {}),
        ("64-bit integer", [node("exp", 0.0)], {}),
        ("64-bit integer", [node("exp", 2**63)], {}),
        ("at most 1 tensors", [node("exp", 0, 0)], {}),
        ("result number 1", [node("exp", 0, results=[5])], {}),
        ("unexpected argument 'axis'", [node("exp", 0, axis=0)], {}),
        ("a list for 'shape'", [node("reshape", 0, shape="n")], {}),
        ("reshape", [node("reshape", 0, shape=[3])], {}),
        ("too large", [node("broadcast_to", 0, shape=[2**62, 2])], {}),
        ("takes no bodies", [node("exp", 0) | {"regions": []}], {}),
        ("expected 2 bodies", [node("cond", 0)], {"inputs": [port(dtype="bool")]}),
        ("more than 32 deep", [nested(32)], {"inputs": [port(dtype="bool")]}),
        ("'u' is missing", [node("constant", value=reference(2, name="u"))], {}),
        (r"needs float32\[3\]", [node("constant", value=reference(3))], {}),
        ("needs complex128", [node("constant", value=reference(1, dtype="complex128"))], {}),
        ("negative", [], {"inputs": [port(-1)]}),
        ("limit is 16", [], {"inputs": [port(*[1] * 17)]}),
        ("item 0 of only 0", [], {"sizes": [{"min": [N, 1]}]}),
        ("by zero", [], {"sizes": [{"floor_div": [1, 0]}]}),
        ("itself a sum", [], {"sizes": [{"sum": [[1]]}, {"sum": [[N, N]]}]}),
        ("1024 deep", [], {"sizes": [SYMBOL] + [{"min": [{"size": i}, 9]} for i in range(1025)]}),
        (
            "size n, which no input has",
            [node("broadcast_to", 0, shape=[N, 2])],
            {"sizes": [SYMBOL]},
        ),
        ("expected 2 items in 'outputs'", [], {"variables": STATE, "assigned": [0]}),
        ("twice", [], {"variables": STATE, "assigned": [0, 0], "outputs": [0, 0, 0]}),
        (
            "is assigned to",
            [],
            {"variables": STATE, "assigned": [0], "outputs": [0, 0], "inputs": [port(3)]},
        ),
    ],
)
def test_forged_graphs_are_refused(path, reason, nodes, fields):
    with pytest.raises(ValueError, match=f"cannot load .*{reason}"):
        forge(path, *nodes, **fields)


def test_a_size_that_a_rule_reads_differently_once_known(path):
    inputs, sizes = [port(N)], [SYMBOL, {"sum": [[N], [-3]]}]
    reshape = node("reshape", 0, shape=[{"size": 1}, 2])  # To (-1, 2) if n is 2.
    with pytest.raises(ValueError):
        forge(path, reshape, inputs=inputs, sizes=sizes)(al.ones(2))


def test_sizes_cannot_multiply_out_without_end(path):
    sizes = [{"symbol": ""}] * 16 + [{"sum": [[{"size": i}], [1]]} for i in range(16)]
    shape = [{"size": 16 + i} for i in range(16)]
    with pytest.raises(ValueError, match="too complex"):
        forge(path, node("reshape", 0, shape=shape), sizes=sizes)


def test_loading_does_not_evaluate_a_vast_constant(path):
    constant = node("constant", value=reference(2))
    vast = node("broadcast_to", 1, results=[2], shape=[2**50, 2])
    assert forge(path, constant, vast, node("sum", 2, results=[3]), outputs=[3]).outputs[0][1] == ()


def test_attributes_that_would_overflow_in_a_kernel(path):
    with pytest.raises(ValueError, match=r"wrap_indices: the size .* is negative"):
        forge(path, node("wrap_indices", 0, size=-(2**63)), inputs=[port(2, dtype="int64")])
    x = al.ones((1, 3, 4, 4))
    for function, arguments in (al.nn.max_pool2d, 1), (al.nn.avg_pool2d, 1), (al.nn.conv2d, x):
        with pytest.raises(ValueError, match="'strides' of at most"):
            function(x, arguments, stride=2**62)
        assert function(x, arguments, stride=2**31 - 1).shape[2:] == (1, 1)


def test_metadata_survive_saving_and_pickling(tmp_path):
    path = tmp_path / "model.alnico"
    exe = al.jit(al.nn.Linear(4, 2)).compile(al.Spec((1, 4), al.float32))
    exe.metadata.update(author="me", format="mine")
    more = {"tokenizer": '{"é\\": "\0\n"}' * 10_000, "author": "you", "": ""}
    exe.save(path, metadata=more)
    assert exe.metadata == {"author": "me", "format": "mine"}
    assert al.load(path).metadata == exe.metadata | more
    assert pickle.loads(pickle.dumps(exe)).metadata == exe.metadata
    with pytest.raises(TypeError, match="map text to text, got 'rate': 16000"):
        exe.save(path, metadata={"rate": 16000})
    path.write_bytes(path.read_bytes().replace(b"mine", b"mire"))
    with pytest.raises(ValueError, match="checksum"):
        al.load(path)


def test_variables_saved_as_zeros_take_no_room(tmp_path):
    total, path = al.Variable(al.ones((300, 400)), "total"), tmp_path / "model.alnico"
    executable = al.jit(lambda x: total.assign(total + x)).compile(al.Spec(()))
    executable.save(path, zero_variables=True)
    assert path.stat().st_size < 2000 and al.all(total == 1)
    loaded = al.load(path)
    loaded(2.0)
    np.testing.assert_array_equal(loaded(3.0)[0], np.full((300, 400), 5))
    with pytest.raises(ValueError, match="got both"):
        executable.save(path, freeze=True, zero_variables=True)
