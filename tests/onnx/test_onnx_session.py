"""`InferenceSession`, against ONNX Runtime's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import alnico as al
import alnico.onnx
import random_onnx
from alnico.onnx import InferenceSession, _program, load
from onnx_models import check_session, normal, parse, reference

W = normal(3, 2)


def dense():
    text = """(float[n, 3] x, float[3, 2] w, int64 k) => (float[n, 2] y, int64[?] z) {
        y = MatMul(x, w) s = Shape(y) z = Add(s, k) }"""
    return parse(text, w=W)


@pytest.fixture
def compilations(monkeypatch):
    made, compile = [], al.Graph.compile

    def counted(*arguments, **options):
        made.append(options)
        return compile(*arguments, **options)

    monkeypatch.setattr(al.Graph, "compile", counted)
    return made


def test_descriptions(tmp_path):
    model = dense()
    model.producer_name, model.doc_string, model.graph.doc_string = "me", "a model", "a graph"
    onnx.helper.set_model_props(model, {"labels": "cat\ndog"})
    onnx.save(model, path := tmp_path / "model.onnx")
    ours, theirs = InferenceSession(path), onnxruntime.InferenceSession(path)
    for method in "get_inputs", "get_overridable_initializers":
        described = (
            [(x.name, x.type, x.shape) for x in getattr(s, method)()] for s in (ours, theirs)
        )
        assert next(described) == next(described)
    assert [(x.name, x.type, x.shape) for x in ours.get_outputs()] == [
        ("y", "tensor(float)", ["n", 2]),
        ("z", "tensor(int64)", [None]),
    ]
    for name, value in vars(ours.get_modelmeta()).items():
        assert value == getattr(theirs.get_modelmeta(), name)
    assert ours.get_providers() == theirs.get_providers()[-1:]


def test_outputs_by_name_from_lists_and_arrays():
    session, x = InferenceSession(dense().SerializeToString()), normal(4, 6)[:, ::2]
    for given in x, x.tolist():
        z, y = session.run(["z", "y"], {"x": given, "k": 1})
        np.testing.assert_allclose(y, x @ W, rtol=1e-5, strict=True)
        assert z.tolist() == [5, 3]


@pytest.mark.parametrize(
    ("names", "change", "message"),
    [
        (["q"], {}, "no output 'q'"),
        (None, {"q": 1}, "no input 'q'"),
        (None, {"k": None}, "input 'k'.*None"),
        (None, {"x": np.ones((1, 3))}, "input 'x'.*float32, got float64"),
        (None, {"x": normal(1, 4)}, r"input 'x'.*\['n', 3\], got \[1, 4\]"),
    ],
)
def test_wrong_arguments_are_named(names, change, message):
    session = InferenceSession(dense())
    with pytest.raises(ValueError, match=message):
        session.run(names, {"x": normal(1, 3), "k": 1} | change)
    with pytest.raises(ValueError, match="'k' is missing"):
        session.run(None, {"x": normal(1, 3)})


def test_an_error_names_its_node():
    session = InferenceSession(parse("(float[a] x, float[b] y) => (z) { [join] z = Add(x, y) }"))
    with pytest.raises(ValueError, match=r"Add node 'join'.*\(2,\) and \(3,\)"):
        session.run(None, {"x": normal(2), "y": normal(3)})


@pytest.mark.parametrize("module", [onnxruntime, alnico.onnx])
def test_options_and_providers(module, compilations):
    options = module.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.graph_optimization_level = module.GraphOptimizationLevel.ORT_ENABLE_ALL
    providers = ["DmlExecutionProvider", ("CPUExecutionProvider", {"arena_extend_strategy": "x"})]
    with pytest.warns(UserWarning, match="'DmlExecutionProvider' is not available"):
        session = InferenceSession(dense(), sess_options=options, providers=providers)
    assert compilations == [{"device": "cpu", "threads": 1}]
    assert session.get_providers() == ["CPUExecutionProvider"]


@pytest.mark.parametrize("provider", alnico.onnx.get_available_providers())
def test_each_provider(provider):
    model = parse(
        "(float[n, 3] x, int64[1] a) => (y) { p = MatMul(x, w) y = Unsqueeze(p, a) }", w=W
    )
    session = InferenceSession(model, providers=[provider])
    assert session.get_providers()[0] == provider
    (y,) = session.run(None, {"x": normal(4, 3), "a": [1]})
    np.testing.assert_allclose(y, (normal(4, 3) @ W)[:, None], atol=1e-5)


def test_an_initializer_may_be_overridden():
    feeds = {"x": normal(4, 3), "k": np.array(1)}
    check_session(dense(), feeds, feeds | {"w": W * 2}, feeds)


def test_names_of_sizes_that_lie():
    model = parse("(float[b, s, 4] x, float[b, s, 4] y) => (z) { z = Concat<axis = 1>(x, y) }")
    feeds = {"x": normal(2, 1, 4), "y": normal(2, 7, 4)}
    check_session(model, feeds, {"x": normal(3, 5, 4), "y": normal(3, 5, 4)})
    with pytest.raises(ValueError, match=r"s = 1.*shapes=.*InferenceSession"):
        load(model)(**feeds)


def test_an_input_without_a_rank():
    model = parse("(float[] x) => (y) { y = Transpose(x) }")
    check_session(model, *({"x": normal(*shape)} for shape in [(2,), (2, 3), (4, 1, 2), (5, 3)]))
    with pytest.raises(ValueError, match=r"shapes=.*InferenceSession"):
        load(model)


LOOP = "body = l (int64 i, bool go, seq(float[?]) s) => (g, t)"
DECIDED_BY_INPUTS = {
    "axes": "u = Unsqueeze(x, k) e = Exp(u) y = ReduceSum(e, k)",
    "a slice's step": "step = Add(k, one) y = Slice(x, zero, far, zero, step)",
    "axes that are computed": "a = ArgMax(x) b = Mod(a, two) u = Unsqueeze(x, b) y = Mul(u, w)",
    "the ranks of branches": """c = Greater(k, zero)
        y = If<then_branch = a () => (p) { p = Unsqueeze(w, zero) },
               else_branch = b () => (q) { q = Neg(x) }>(c)""",
    "a rank that keeps growing": """y = Loop<body = l (int64 i, bool go, float[] v) => (g, t) {
        g = Identity(go) t = Unsqueeze(v, zero) }>(k, , x)""",
    "a sequence's length": "s = SplitToSequence(x) y = SequenceErase(s)",
    "a loop that builds a sequence": f"""n = Add(k, one) none = SequenceEmpty()
        all = Loop<{LOOP} {{ g = Identity(go) e = Mul(x, w) t = SequenceInsert(s, e) }}>(n, , none)
        j = ConcatFromSequence<axis = 0>(all) y = Add(j, w)""",
    "axes inside a scan": """last, y = Scan<num_scan_inputs = 1,
        body = l (float[1] s, float r) => (float[1] t, float[?, ?] u) {
            t = Add(s, r) u = Unsqueeze(t, k) }>(w, x)""",
}


@pytest.mark.parametrize("name", DECIDED_BY_INPUTS)
def test_what_one_graph_cannot_run(name):
    constants = {"zero": [0], "one": [1], "two": [2], "far": [99], "w": np.float32([3])}
    model = parse(f"(float[n] x, int64[1] k) => (y) {{ {DECIDED_BY_INPUTS[name]} }}", **constants)
    check_session(model, *({"x": normal(n), "k": np.array([k])} for n in (2, 3, 5) for k in (0, 1)))
    with pytest.raises(NotImplementedError, match="InferenceSession"):
        load(model)


def test_a_detector_that_finds_no_box_or_one():
    text = """(float[1, n, 4] boxes, float[1, 1, n] scores) => (y, best) {
        kept = NonMaxSuppression(boxes, scores, limit, overlap, least)
        numbers = Gather<axis = 1>(kept, two) flat = Squeeze(numbers)
        y = Gather<axis = 1>(boxes, flat) best = ReduceMax(y) }"""
    model = parse(text, limit=[9], overlap=np.float32([0.5]), least=np.float32([0.5]), two=[2])
    boxes = np.float32([[[i, i, i + 1, i + 1] for i in range(4)]])
    found = [np.float32([[np.arange(4) < count]]) for count in (3, 1, 0, 2, 1)]
    check_session(model, *({"boxes": boxes, "scores": scores} for scores in found))


def test_sequences_and_optional_values_as_inputs():
    text = """(seq(float[?]) s, optional(float[2]) o) => (seq(float[?]) t, bool has) {
        first = SequenceAt(s, zero) e = Exp(first) t = SequenceInsert(s, e)
        has = OptionalHasElement(o) }"""
    feeds = {"s": [normal(2), normal(3)]}
    session = check_session(parse(text, zero=np.array(0)), feeds, feeds | {"o": normal(2)})
    assert [x.type for x in session.get_inputs()] == [
        "seq(tensor(float))",
        "optional(tensor(float))",
    ]


def test_results_are_the_callers_own():
    text = "(float[2] x, int64[1] a) => (x, w, u, v) { u = Unsqueeze(x, a) v = Unsqueeze(w, a) }"
    session, x = InferenceSession(parse(text, w=np.ones(2, "f4"))), np.ones(2, "f4")
    for _ in range(2):
        for y in session.run(None, {"x": x, "a": [0]}):
            assert (y == 1).all()
            y += 1


def test_new_sizes_do_not_import_again(compilations):
    session = InferenceSession(parse("(float[] x) => (y) { y = MatMul(x, w) }", w=W))
    for rows in range(1, 30):
        session.run(None, {"x": normal(rows, 3)})
    assert len(compilations) == 2


def test_the_cache_of_imports_is_bounded(compilations):
    session = InferenceSession(parse("(float[n, k] x) => (y) { y = Squeeze(x) }"))
    lengths = range(2, _program.CACHE_SIZE + 3)
    for length in [*lengths, lengths[-1], lengths[0]]:
        assert session.run(None, {"x": normal(1, length)})[0].shape == (length,)
    # One guessed the rank, and then each shape had its own. The oldest of those was dropped.
    assert len(compilations) == 1 + len(lengths) + 1


def test_threads_share_a_session():
    model = parse("(float[] x, int64[1] a) => (y) { u = Unsqueeze(x, a) y = Squeeze(u) }")
    ours, theirs = InferenceSession(model), reference(model.SerializeToString())

    def check(i):
        feeds = {"x": normal(1 + i % 3, 1 + i % 5), "a": np.array([i % 2])}
        np.testing.assert_array_equal(ours.run(None, feeds), theirs.run(None, feeds), strict=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(60)))


@pytest.mark.parametrize("first", range(0, 100, 25))
def test_random_graphs(first):
    by_session, by_load = np.sum([random_onnx.check_seed(first + i) for i in range(25)], axis=0)
    assert by_session > 50 and by_load > 40
