"""The importer: files, errors, old opsets, and shape arithmetic on unknown sizes."""

import numpy as np
import onnx
import pytest

import alnico as al
from alnico.onnx import InferenceSession, load
from onnx_models import assert_close, check, normal, parse

X, W = normal(2, 30), normal(30, 5)


def dense():
    return parse("(float[n, 30] x) => (float[n, 5] y) { p = MatMul(x, w) y = Relu(p) }", w=W)


def assert_is_dense(executable):
    assert_close(executable(x=X)[0], np.maximum(X @ W, 0))


def save_with_external_data(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(dense(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def test_sources(tmp_path):
    path = tmp_path / "modèle 1.onnx"
    onnx.save(model := dense(), path)
    for source in path, str(path), path.read_bytes(), model:
        assert_is_dense(executable := load(source))
    assert model == dense()
    assert executable.inputs == (("x", ("n", 30), al.float32),)
    assert executable.outputs == (("y", ("n", 5), al.float32),)


@pytest.mark.parametrize("content", [b"", b"plain text\n", dense().SerializeToString()[:-40]])
def test_a_file_that_is_not_a_model_is_named(tmp_path, content):
    (path := tmp_path / "notes.onnx").write_bytes(content)
    with pytest.raises(ValueError, match=r"notes\.onnx' is not"):
        load(path)


def test_other_sources_are_refused(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        load(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match="got int"):
        load(3)


def test_external_data(tmp_path):
    path = save_with_external_data(tmp_path / "model.onnx")
    assert_is_dense(load(path))
    with pytest.raises(ValueError, match=r"'w'.*by its path"):
        load(path.read_bytes())
    (tmp_path / "w.bin").write_bytes(b"short")
    with pytest.raises(ValueError, match=r"'w\.bin' has no 600 bytes"):
        load(path)
    (tmp_path / "w.bin").unlink()
    with pytest.raises(FileNotFoundError, match=r"w\.bin"):
        load(path)


def test_external_data_in_a_download_cache(tmp_path):
    save_with_external_data(tmp_path / "blobs" / "model.onnx")
    (snapshot := tmp_path / "snapshot").mkdir()
    for name in "model.onnx", "w.bin":
        (snapshot / name).symlink_to(
            (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / name[0])
        )
    assert_is_dense(load(snapshot / "model.onnx"))


def in_hub_cache(cache, shared, subfolder):
    """The model as huggingface_hub lays it out, with the named files in its shared store."""
    save_with_external_data(cache / "download" / "model.onnx")
    snapshot = cache / "models--a--b" / "snapshots" / "0123" / subfolder
    for digit, name in ("a", "model.onnx"), ("b", "w.bin"):
        blob = cache / "models--a--b" / "blobs" / (digit * 40)
        store = cache / "blobs" / (digit * 2) / (digit * 64) if name in shared else blob
        for folder in snapshot, blob.parent, store.parent:
            folder.mkdir(parents=True, exist_ok=True)
        (cache / "download" / name).rename(store)
        if store != blob:
            blob.symlink_to(store)
        (snapshot / name).symlink_to(blob)
    return snapshot


@pytest.mark.parametrize("subfolder", ["", "onnx"])
@pytest.mark.parametrize("shared", ["w.bin", "model.onnx", "model.onnx w.bin"])
def test_external_data_in_the_hubs_shared_store(tmp_path, shared, subfolder):
    snapshot = in_hub_cache(tmp_path / "hub", shared, subfolder)
    assert_is_dense(load(snapshot / "model.onnx"))
    # A link to anywhere else is refused, even to a folder that looks like a store.
    for other in tmp_path / "blobs" / "bb", tmp_path / "hub" / "other":
        other.mkdir(parents=True)
        (other / ("b" * 64)).write_bytes(W.tobytes())
        (snapshot / "w.bin").unlink()
        (snapshot / "w.bin").symlink_to(other / ("b" * 64))
        with pytest.raises(ValueError, match="outside the model's folder"):
            load(snapshot / "model.onnx")


@pytest.mark.parametrize("location", ["../w.bin", "{}/w.bin", "link"])
def test_external_data_must_stay_in_the_folder(tmp_path, location):
    model = onnx.load(save_with_external_data(tmp_path / "model.onnx"), load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(tmp_path)
    (inner := tmp_path / "inner").mkdir()
    (inner / "link").symlink_to(tmp_path / "w.bin")
    (inner / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match="outside the model's folder"):
        load(inner / "model.onnx")


def test_an_initializer_that_is_also_an_input_is_a_constant():
    model = dense()
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, W.shape))
    assert_is_dense(load(model))


def test_what_no_output_needs_is_passed_over():
    model = dense()
    model.graph.initializer.append(onnx.helper.make_tensor("words", 8, [1], [b"unused"]))
    model.graph.node.append(onnx.helper.make_node("StringNormalizer", ["words"], ["lowered"]))
    model.graph.node.append(onnx.helper.make_node("Cast", ["y"], ["text"], to=8))
    assert_is_dense(load(model))
    assert_close(al.asarray(InferenceSession(model).run(None, {"x": X})[0]), np.maximum(X @ W, 0))


def test_metadata_reach_the_executable_and_its_file(tmp_path):
    onnx.helper.set_model_props(model := dense(), {"labels": "猫\n犬"})
    load(model).save(tmp_path / "model.alnico")
    assert al.load(tmp_path / "model.alnico").metadata == {"labels": "猫\n犬"}


def test_nodes_in_any_order():
    model = dense()
    model.graph.node.reverse()
    assert_is_dense(load(model))


def test_local_functions():
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "local": 1]>
        model (float[n] x) => (float[n] y) { y = local.Twice(x) }
        <domain: "local", opset_import: ["": 18]> Twice (a) => (b) { b = Add(a, a) }""")
    check(model, {"x": normal(3)})


def test_outputs_that_are_inputs_or_constants():
    text = "(float[n] x) => (float[n] x, float[2] w, int64[1] s) { s = Shape(x) }"
    check(parse(text, w=normal(2)), {"x": normal(3)})


def test_given_shapes_replace_declared_ones():
    model = dense()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    with pytest.raises(ValueError, match=r"input 'x'.*shapes="):
        load(model)
    assert_is_dense(load(model, shapes={"x": ("rows", 30)}))
    with pytest.raises(ValueError, match=r"\['z'\].*\['x'\]"):
        load(dense(), shapes={"z": (1,)})


def test_nameless_sizes_are_independent():
    model = parse('(float["?", "?", -1, ?] x) => (float[] y) { y = Relu(x) }')
    assert load(model)(normal(1, 2, 3, 4))[0].shape == (1, 2, 3, 4)


def test_one_error_lists_every_missing_operator():
    model = parse("""(float[2] x, bool c) => (float[2] y) {
        a = Frobnicate(x)  b = com.example.Fused(a)  d = Frobnicate(b)
        y = If(c) <then_branch = g () => (float[2] z) { z = Inner(d) }> }""")
    with pytest.raises(NotImplementedError, match=r"Frobnicate, Inner, com\.example\.Fused$"):
        load(model)


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("y = Relu<slope = 1>(x)", NotImplementedError, "Relu node.*'y'.*attribute 'slope'"),
        ('y = Pad<mode = "odd">(x, w)', NotImplementedError, "mode='odd' is not supported"),
        ("y = Cast<to = 8>(x)", NotImplementedError, "type string"),
        ("y = NegativeLogLikelihoodLoss(x)", ValueError, "'target' is missing"),
        ("y = Unsqueeze(x, i)", NotImplementedError, "'axes'.*must be a constant"),
        ("z, y = Relu(x)", NotImplementedError, "output 1"),
        ("[join] y = Add(x, w)", ValueError, r"Add node 'join'.*\(n, 2, 3\) and \(2,\)"),
        ("y = Add(x)", ValueError, "Add node.*missing"),
        ("y = Relu(x, x)", ValueError, "Relu node.*too many"),
        ("y = Relu(ghost)", ValueError, "nothing defines 'ghost'"),
        ("z = Relu(x)", ValueError, "output 'y'"),
        ("y = Relu(x) y = Neg(x)", ValueError, "'y' is defined twice"),
        ("z = Relu(y) y = Add(x, z)", ValueError, "part of a cycle"),
        ("y = Softmax<axis = 3>(x)", ValueError, "Softmax node.*axis 3"),
    ],
)
def test_errors_name_the_node_and_the_cause(body, error, message):
    with pytest.raises(error, match=message):
        load(parse(f"(float[n, 2, 3] x, int64[1] i) => (float[] y) {{ {body} }}", w=[1, 1]))


def test_opsets_before_7_are_refused():
    with pytest.raises(NotImplementedError, match="opset 6"):
        load(parse("(float[2] x) => (float[2] y) { y = Relu(x) }", 6))


def test_damaged_files_load_or_raise():
    whole, rng = dense().SerializeToString(), np.random.default_rng(0)
    refused = 0
    for position in [*range(90), *range(len(whole) - 60, len(whole))] * 2:
        damaged = bytearray(whole)
        damaged[position] = rng.integers(256)
        try:
            load(damaged)
        except (ValueError, NotImplementedError):
            refused += 1
    assert refused > 100


CONSTANTS = {
    **{name: np.array(i) for i, name in enumerate(["zero", "one", "two", "three"])},
    **{"first": [0], "second": [1], "third": [2], "last": [-1], "end": [2**63 - 1]},
    **{"start": [-(2**63)], "half": np.float32(0.5), "scales": np.float32([1, 1, 2, 1.5])},
    **{"w": normal(4, 2, 3, 2), "gain": normal(2), "crop": [0, 0, 1, -1, 0, 0, -2, 2]},
}
IMAGES = [{"x": normal(2, 4, 5, 6)}, {"x": normal(1, 4, 8, 3)}]


def check_body(body, opset):
    used = {name: value for name, value in CONSTANTS.items() if name in body}
    model = parse(f"(float[n, 4, h, k] x) => (y) {{ {body} }}", opset, **used)
    return check(model, *IMAGES)


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "y = Clip<min = -0.5, max = 0.25>(x)"),
        (7, "y = Softmax(x)"),
        (11, "y = LogSoftmax<axis = -2>(x)"),
        (13, "y = Softmax<axis = 1>(x)"),
        (7, "y = Slice<starts = [1, -2], ends = [3, 100], axes = [1, 3]>(x)"),
        (7, 'y = Pad<pads = [0, 0, 1, 2, 0, 0, 2, 1], mode = "reflect">(x)'),
        (7, "y = Pad<pads = [0, 1, 0, 0, 0, 0, 2, 1], value = 3.0>(x)"),
        (7, "a = Unsqueeze<axes = [0, 3]>(x) y = Squeeze<axes = [3]>(a)"),
        (7, "a, y = Split<axis = 1, split = [1, 3]>(x)"),
        (7, "y = ReduceSum<axes = [2, 1], keepdims = 0>(x)"),
        (7, "y, mask = Dropout<ratio = 0.2>(x)"),
        (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 3.0]>(x)"),
        (9, 'y = Upsample<mode = "linear">(x, scales)'),
        (10, "y = Resize(x, scales)"),
        (13, 'y = Resize<mode = "linear">(x, , scales)'),
        (13, 'y = Resize<mode = "cubic">(x, , scales)'),
        (13, "y = Pad(x, crop)"),
        (13, "y = Slice(x, last, start, third, last)"),
        (13, "y = Slice(x, start, start, third, last)"),
        (13, 'y = Conv<group = 2, auto_pad = "SAME_UPPER", strides = [2, 2]>(x, w)'),
        (13, 'y = Conv<group = 2, auto_pad = "SAME_LOWER">(x, w)'),
        (13, "y = ConvTranspose<group = 2, strides = [2, 3], pads = [1, 0, 0, 1]>(x, w)"),
        (
            13,
            'y = AveragePool<kernel_shape = [3, 2], auto_pad = "SAME_UPPER", strides = [2, 2]>(x)',
        ),
        (13, "y = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(x)"),
        (18, "a, y = Split<axis = 2, num_outputs = 2>(x)"),
        (18, "y = GroupNormalization<num_groups = 2>(x, gain, gain)"),
    ],
)
def test_each_opset_on_unknown_sizes(opset, body):
    check_body(body, opset)


# Each of these is an exporter's spelling, and its result's shape must follow from the input's.
@pytest.mark.parametrize(
    "body",
    [
        """b = Gather(s, zero) u = Unsqueeze(b, first) t = Concat<axis = 0>(u, last)
           y = Reshape(x, t)""",
        """c = Cast<to = 6>(s) f = Cast<to = 1>(c) a = Slice(f, third, end) i = Cast<to = 7>(a)
           t = Concat<axis = 0>(last, i) y = Reshape(x, t)""",
        """a = Slice(s, first, second) t = Concat<axis = 0>(a, last, last, last) r = Shape(t)
           o = ConstantOfShape<value = int64[1] {1}>(r) m = Mul(o, last) e = Equal(t, m)
           u = Where(e, o, t) y = Expand(x, u)""",
        "a = Gather(s, two) r = Range(one, a, two) y = Gather<axis = 2>(x, r)",
        "a = Gather(s, two) r = Range(a, zero, minus) y = Cast<to = 1>(r)",
        "a = Gather(s, third) b = Add(a, second) c = Div(b, two) y = Slice(x, c, end, third)",
        "a = Sub(s, three) c = Div(a, two) d = Mod(a, two) y = Sub(c, d)",
        """a = Slice(s, second, end) p = ReduceProd(a) t = Concat<axis = 0>(last, p)
           y = Reshape(x, t)""",
        "a = Min(s, three) b = Max(a, two) y = ConstantOfShape(b)",
        "a = Less(s, three) b = Not(a) c = Where(b, one, s) y = Tile(x, c)",
        """a, b = Split<num_outputs = 2>(s) c = Mul(b, two) t = Concat<axis = 0>(a, c)
           y = Resize(x, , , t)""",
    ],
)
def test_shape_arithmetic_is_symbolic(body):
    executable = check_body(f"s = Shape(x) minus = Neg(one) {body}", 18)
    for feed in IMAGES:
        assert "only a run can tell" not in executable.explain(feed["x"].shape)


def test_sizes_computed_in_floats():
    body = """s = Shape(x) f = Cast<to = 1>(s) p = Mul(f, half) r = Ceil(p) i = Cast<to = 7>(r)
              y = ConstantOfShape(i)"""
    check_body(body, 18)


@pytest.mark.parametrize("step", [1, -1, -2])
@pytest.mark.parametrize("end", [2**31 - 1, 2**63 - 1, -(2**63)])
def test_an_open_end_that_sizes_choose(end, step):
    text = """(float[n] x) => (y, z) { s = Shape(x) c = Less(s, three) e = Where(c, end, last)
        y = Slice(x, second, e, first, step) z = Slice(x, second, end, first, step) }"""
    constants = CONSTANTS | {"end": [end], "step": [step]}
    check(parse(text, **constants), *({"x": normal(n)} for n in (2, 5)))


def test_a_free_size_that_sizes_choose():
    text = """(float[n, 2] x) => (y) { s = Shape(x) c = Less(s, three) e = Where(c, last, s)
        r = Reshape(x, e) t = Shape(r) y = ConstantOfShape(t) }"""
    check(parse(text, **CONSTANTS), {"x": normal(5, 2)})


def test_sizes_given_at_run_time():
    text = """(float[n, k] x, int64[2] shape, int64[1] a, int64[1] b) => (y) {
        r = Reshape(x, shape) y = Slice(r, a, b) }"""
    cases = ([0, -1], 1, 2**63 - 1), ([-1, 2], -5, -1), ([8, 3], 3, 2)
    x = normal(4, 6)
    feeds = [
        {"x": x, "shape": np.array(s), "a": np.array([a]), "b": np.array([b])} for s, a, b in cases
    ]
    check(parse(text), *feeds)


@pytest.mark.parametrize(
    ("body", "x", "expected"),
    [
        ("i = Cast<to = 6>(x) y = Cast<to = 9>(i)", [-0.75, 0.5, 1.5], [False, False, True]),
        (
            "y = AveragePool<kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1,"
            "count_include_pad = 1>(x)",
            [[[3, 6, 9, 12]]],
            [[[3, 9, 6]]],
        ),
        (
            "g = Constant<value_floats = [1.0, 1.0]>() y = LayerNormalization(x, g)",
            [[50000, 50002]],
            [[-1, 1]],
        ),
        (
            "i = Cast<to = 6>(x) d = Constant<value = int32[4] {2, 0, 2, -2}>() y = Div(i, d)",
            [8, 5, -7, 7],
            [4, 0, -3, -3],
        ),
        (
            "m = Constant<value = bool[2, 2] {1, 1, 0, 0}>() "
            "q = Constant<value = float[1, 1, 2, 2] {1, 1, 1, 1}>() y = Attention(q, q, x, m)",
            [[[[1, 2], [3, 4]]]],
            [[[[2, 3], [0, 0]]]],
        ),
    ],
)
@pytest.mark.parametrize("level", [0, 1])
def test_edge_values(body, x, expected, level):
    x = np.float32(x)
    model = parse(f"(float{list(x.shape)} x) => (y) {{ {body} }}", 23)
    (y,) = load(model, optimization_level=level)(x)
    np.testing.assert_allclose(y.numpy(), expected, atol=1e-4)


def test_a_function_body_that_cannot_be_built():
    with pytest.raises(ValueError, match=r"Pack node.*bits must be"):
        load(parse("(uint8[4] x) => (y) { y = Pack<bits = 99>(x) }", 29))
