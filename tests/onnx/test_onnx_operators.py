"""What ONNX's node tests leave out, against ONNX Runtime: options, unknown sizes, other domains."""

import numpy as np
import pytest
from onnx import helper
from onnxruntime import quantization
from onnxruntime.transformers import optimizer

import alnico as al
from _networks import minilm_path, tokens
from alnico.onnx import load
from onnx_models import Samples, check, check_session, normal, parse, reference


def model_of(body, feeds, opset=20, outputs="y", **weights):
    """The first size of each input is unknown."""
    ports = (f"{x.dtype}{['?', *x.shape[1:]]} {name}" for name, x in feeds.items())
    signature = ", ".join(ports).replace("'", "").replace("float32", "float")
    model = parse(f"({signature}) => ({outputs}) {{ {body} }}", opset, **weights)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def check_node(body, feeds, **options):
    return check(model_of(body, feeds, **options), feeds)


def random_bytes(dtype, *shape, share=1):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(
        limits.min // share, limits.max // share, shape, dtype, True
    )


@pytest.mark.parametrize("lengths", ["", "lengths"])
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("cell", "options"),
    [
        ("RNN", ""),
        ("GRU", ""),
        ("GRU", ", linear_before_reset = 1"),
        ("GRU", ", clip = 0.5"),
        ("LSTM", ""),
        ("LSTM", ", input_forget = 1"),
    ],
)
def test_recurrent(cell, options, direction, lengths):
    count, rows = 1 + (direction == "bidirectional"), 4 * {"RNN": 1, "GRU": 3, "LSTM": 4}[cell]
    check_node(
        f'y, last = {cell}<hidden_size = 4, direction = "{direction}"{options}>'
        f"(x, w, r, b, {lengths}, h)",
        {"x": normal(5, 3, 2)},
        outputs="y, last",
        w=normal(count, rows, 2),
        r=normal(count, rows, 4) / 2,
        b=normal(count, 2 * rows),
        h=normal(count, 3, 4),
        lengths=np.int32([5, 2, 3]),
    )


ROIS = np.float32([[0, 1, 6, 7], [2.5, 3, 4, 3.5], [-3, -2, 12, 9]])


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("y = RoiAlign<output_height = 2, output_width = 3>(x, rois, images)", "y"),
        ("y = MaxRoiPool<pooled_shape = [2, 3]>(x, numbered)", "y"),
        ('y = Resize<mode = "cubic", antialias = 1>(x, , scales)', "y"),
        (
            "s = Shape(x) f = Cast<to = 1>(s) q = Div(f, f) r = Mul(q, scales) y = Resize(x, , r)",
            "y",
        ),
        ("y, i = MaxPool<kernel_shape = [2, 3], storage_order = 1>(x)", "y, i"),
        (
            "r = Sign(x) p = Reshape(r, rows) y, i, j, n = Unique<axis = 0, sorted = 0>(p)",
            "y, i, j, n",
        ),
        ("y = Det(x)", "y"),
        ('y = Einsum<equation = "abii,abij->aj">(x, x)', "y"),
        ("s = Shape(x) y = AffineGrid(theta, s)", "y"),
        (
            "b = Reshape(x, boxes) s = ReduceMax(b, last) t = Transpose<perm = [0, 2, 1]>(s)"
            "y = NonMaxSuppression(b, t, most, overlap, overlap)",
            "y",
        ),
    ],
)
def test_unknown_batch(body, outputs):
    weights = {
        **{"rois": ROIS, "images": [1, 0, 1], "numbered": np.c_[np.float32([1, 0, 1]), ROIS]},
        **{"scales": np.float32([1, 1, 0.5, 0.75]), "rows": [-1, 2], "theta": normal(2, 2, 3)},
        **{"boxes": [0, -1, 4], "last": [-1], "most": [7], "overlap": np.float32([0.2])},
    }
    check_node(body, {"x": normal(2, 3, 8, 8)}, outputs=outputs, **weights)


def test_random_numbers():
    body = """u = RandomUniformLike<low = 2.0, high = 4.0, seed = 1.0>(x)
        n = RandomNormalLike<scale = 3.0>(x)
        p = Sigmoid(x) b = Bernoulli(p) m = Multinomial<sample_size = 20000>(logits)
        d = Dropout(p, ratio, training)"""
    x = np.ones(20000, "f4")
    weights = {
        "logits": np.log([[1, 3, 6]], dtype="f4"),
        "ratio": np.float32(0.25),
        "training": True,
    }
    model = model_of(body, {"x": x}, outputs="u, n, b, m, d", **weights)
    executable = load(model)
    u, n, b, m, d = (y.numpy() for y in executable(x))
    found = [u.min(), u.max(), n.std(), b.mean(), (m == 2).mean(), (d == 0).mean(), d.mean()]
    np.testing.assert_allclose(found, [2, 4, 3, 0.731, 0.6, 0.25, 0.731], rtol=0.06)
    assert not np.array_equal(executable(x)[0], u)
    np.testing.assert_array_equal(load(model)(x)[0], u)


@pytest.mark.parametrize("share", [1, 2])
@pytest.mark.parametrize("b_type", ["int8", "uint8"])
@pytest.mark.parametrize("a_type", ["int8", "uint8"])
def test_integer_products_are_exact(a_type, b_type, share):
    a, b = random_bytes(a_type, 2, 9, 301), random_bytes(b_type, 301, 70, share=share)
    a_zero, b_zero = random_bytes(a_type), random_bytes(b_type, 70)
    body = "t = Transpose<perm = [1, 0, 2]>(a) y = MatMulInteger(t, b, p, q)"
    model = model_of(body, {"a": a}, b=b, p=a_zero, q=b_zero)
    expected = (a.astype("i4") - a_zero).swapaxes(0, 1) @ (b.astype("i4") - b_zero)
    for level in 0, 1:
        executable = load(model, optimization_level=level)
        np.testing.assert_array_equal(executable(a)[0].numpy(), expected, strict=True)
    assert "integer_matmul" in executable.explain(a.shape)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_quantized_network(form, per_channel, tmp_path):
    text = """(float[n, 3, 12, 12] x) => (float[n, 80] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w, b) r = Relu(c) s = Sigmoid(c) m = Mul(r, s)
        a = Add(m, c)
        j = Concat<axis = 1>(a, r) p = GlobalAveragePool(j) f = Flatten(p)
        g = Gemm<transB = 1>(f, dense, bias) y = MatMul(g, last) }"""
    weights = {
        "w": normal(32, 3, 3, 3),
        "b": normal(32),
        "dense": normal(96, 64),
        "bias": normal(96),
    }
    model, path = parse(text, last=normal(96, 80), **weights), tmp_path / "quantized.onnx"
    feeds, options = {"x": normal(4, 3, 12, 12)}, {"per_channel": per_channel, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(
            model, path, weight_type=quantization.QuantType.QUInt8, **options
        )
    else:
        options |= {
            "quant_format": quantization.QuantFormat[form],
            "activation_type": quantization.QuantType.QUInt8,
        }
        quantization.quantize_static(model, path, Samples(feeds), **options)
    (expected,) = reference(path).run(None, feeds)
    for level in 0, 1:
        executable = load(path, optimization_level=level)
        step = np.ptp(expected) / 255
        np.testing.assert_allclose(executable(**feeds)[0].numpy(), expected, atol=2.1 * step)
    assert executable.explain((4, 3, 12, 12)).count("integer_matmul") == 2


MASKS = {
    "none": None,
    "ends": np.int32([5, 3]),
    "ends and starts": np.int32([5, 4, 0, 1]),
    "keys": np.int32([[1, 1, 1, 1, 1], [1, 0, 1, 1, 0]]),
    "pairs": np.int32(normal(2, 5, 5) > -1),
}


@pytest.mark.parametrize("mask", MASKS)
def test_microsoft_attention(mask):
    feeds = {"x": normal(2, 5, 8)} | ({} if mask == "none" else {"m": MASKS[mask]})
    operands = f"x, w, b{', m' * (mask != 'none')}"
    body = f"y = com.microsoft.Attention<num_heads = 2, rotary_embedding_dim = 0>({operands})"
    check_node(body, feeds, w=normal(8, 24) / 3, b=normal(24))


def test_microsoft_attention_with_a_cache():
    body = (
        "y, present = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(x, w, b, , past)"
    )
    feeds = {"x": normal(3, 5, 8), "past": normal(2, 3, 2, 6, 4)}
    check_node(body, feeds, outputs="y, present", w=normal(8, 24) / 3, b=normal(24))


@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.Gelu(x)",
        "y = com.microsoft.BiasGelu(x, b)",
        "y = com.microsoft.FastGelu(x, b)",
        "y = com.microsoft.QuickGelu(x)",
        "y = com.microsoft.FusedMatMul<transB = 1, alpha = 0.5>(x, x)",
        "y = com.microsoft.FusedMatMul<transA = 1, transBatchA = 1, transBatchB = 1>(x, x)",
        "s = Sin(x) y = com.microsoft.SkipLayerNormalization(x, s, b, b, b)",
        "s = Sin(x) n, , , y = com.microsoft.SkipLayerNormalization(x, s, b)",
    ],
)
def test_microsoft_operators(body):
    check_node(body, {"x": normal(2, 5, 8)}, b=normal(8))


def test_microsoft_embeddings():
    feeds = {"i": np.int32([[3, 1, 4], [1, 5, 0]]), "m": np.int32([[1, 1, 1], [1, 1, 0]])}
    body = "y, n = com.microsoft.EmbedLayerNormalization(i, m, words, places, kinds, b, b, m)"
    tables = {"words": normal(6, 8), "places": normal(4, 8), "kinds": normal(2, 8)}
    check_node(body, feeds, outputs="y, n", b=normal(8), **tables)


@pytest.mark.models
def test_optimized_transformer():
    model = optimizer.optimize_model(str(minilm_path()), "bert", 12, 384, opt_level=0).model
    assert {"Attention", "SkipLayerNormalization"} <= {node.op_type for node in model.graph.node}
    check(model, tokens(1, 7), tokens(3, 20), levels=[1])


def test_other_domains_are_refused_with_advice():
    feeds = {"x": normal(2)}
    with pytest.raises(NotImplementedError, match=r"com\.microsoft\.MoE.*unoptimised export"):
        load(model_of("y = com.microsoft.MoE(x)", feeds))
    with pytest.raises(NotImplementedError, match=r"ai\.onnx\.ml\.Scaler.*not supported"):
        load(model_of("y = ai.onnx.ml.Scaler(x)", feeds))


def both_ways(text, *feeds, opset=18, **weights):
    """Checks a graph of one input x, whose shape is SHAPE, with known and with unknown sizes."""
    for x in feeds:
        for shape in list(x.shape), ["?"] * x.ndim:
            check(
                parse(text.replace("SHAPE", str(shape).replace("'", "")), opset, **weights),
                {"x": x},
            )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("size", "scale"), [(90, 1.3), (10, 0.7), (900, 1 / 300), (3, 1.3), (7, 1.5)]
)
def test_resize_rounds_its_size_as_onnx_runtime_does(size, scale, mode):
    text = f'(floatSHAPE x) => (y) {{ y = Resize<mode = "{mode}">(x, , s) }}'
    both_ways(text, normal(2, size), s=np.float32([1, scale]))


@pytest.mark.parametrize(
    "body",
    [
        *(
            f"y = Reduce{name}(x, axes)"
            for name in ["Max", "Min", "Sum", "Prod", "L1", "L2", "LogSum", "LogSumExp"]
        ),
        "y = ReduceMax<keepdims = 0>(x)",
        "i = Cast<to = 7>(x) y = ReduceMax(i, axes)",
        "i = Cast<to = 6>(x) y = ReduceMin(i, axes)",
        "y = Hardmax<axis = 0>(x)",
        "y = Softmax<axis = 0>(x)",
        "q, y, z = DynamicQuantizeLinear(x)",
    ],
)
def test_reductions_of_what_turns_out_to_be_empty(body):
    text = f"""(float[n, 2] rows, bool[n] found) => (y) {{
        x = Compress<axis = 0>(rows, found) {body} }}"""
    feeds = [{"rows": abs(normal(3, 2)), "found": np.arange(3) < count} for count in (0, 1, 3)]
    check(parse(text, 20, axes=[0]), *feeds)


@pytest.mark.parametrize("opset", [18, 19])
@pytest.mark.parametrize(
    "pool", ["MaxPool<", "LpPool<", "AveragePool<", "AveragePool<count_include_pad = 1,"]
)
@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_a_window_that_is_larger_than_its_input(pool, opset, ceil_mode):
    window = f"kernel_shape = [3, 3], strides = [2, 2], ceil_mode = {ceil_mode}"
    text = f"(floatSHAPE x) => (y) {{ y = {pool} {window}>(x) }}"
    both_ways(text, normal(1, 2, 2, 2), normal(2, 3, 2, 8), normal(1, 2, 7, 8), opset=opset)
    empty = {"x": normal(1, 2, 1, 5)}
    check(parse(text.replace("SHAPE", "[1, 2, 1, 5]"), opset), empty)
    check_session(parse(text.replace("SHAPE", "[1, 2, h, w]"), opset), empty)


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (1, 2), (1, 3), (2, 2), (3, 2)])
def test_rounding_up_finds_no_window_in_an_empty_axis(pool, kernel, stride):
    window = f"kernel_shape = [{kernel}, 2], strides = [{stride}, 2], ceil_mode = 1"
    model = parse(f"(float[n, 2, h, w] x) => (y) {{ y = {pool}<{window}>(x) }}", 19)
    check_session(model, {"x": normal(1, 2, 4, 5)}, {"x": normal(0, 2, 0, 5)})


def test_reshape_copies_a_size_that_turns_out_to_be_zero():
    model = parse("(float[3, 2] x, float[n, m] like) => (y) { s = Shape(like) y = Reshape(x, s) }")
    shapes = (2, 3), (0, 2), (3, 0), (0, 0), (6, 1)
    check(model, *({"x": normal(3, 2), "like": normal(*shape)} for shape in shapes))


def test_the_positions_in_a_window_that_is_larger_than_its_input():
    window = "kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1"
    text = f"(floatSHAPE x) => (y, at) {{ y, at = MaxPool<{window}>(x) }}"
    both_ways(text, normal(1, 2, 2, 2), normal(2, 3, 2, 8), normal(1, 2, 7, 8))


def test_a_convolution_does_not_store_vast_padding():
    window = "dilations = [100000, 1], strides = [1, 100000], pads = [100000, 100000, 100000, 0]"
    model = parse(
        f"(float[1, 1, 4, 4] x) => (y) {{ y = Conv<{window}>(x, w) }}", w=normal(2, 1, 3, 3)
    )
    check(model, {"x": normal(1, 1, 4, 4)}, levels=[1])


@pytest.mark.parametrize(
    "body",
    [
        "p = Pow(x, two) m = ReduceMean(p, last) a = Add(m, eps) r = Sqrt(a) y = Div(x, r)",
        """p = Mul(x, x) m = ReduceMean(p, last) a = Add(eps, m) r = Sqrt(a) i = Reciprocal(r)
           n = Mul(x, i) y = Mul(gain, n)""",
        "y = com.microsoft.SkipLayerNormalization(big, big, gain)",
    ],
)
def test_norms_do_not_overflow_in_float16(body):
    x = (300 + 20 * normal(2, 8)).astype(np.float16)
    feeds = {"x": x, "big": x * np.float16(133)}
    constants = {"two": np.float16(2), "eps": np.float16(1e-5), "gain": np.ones(8, np.float16)}
    (y,) = load(model_of(body, feeds, last=[-1], **constants))(**feeds)
    wide = np.float64(feeds["big"] if "big" in body else x)
    centered = wide - wide.mean(-1, keepdims=True) * ("big" in body)
    assert y.dtype == al.float16
    np.testing.assert_allclose(
        y, centered / np.sqrt((centered**2).mean(-1, keepdims=True)), atol=3e-3
    )


@pytest.mark.parametrize("centered", [0, 1])
@pytest.mark.parametrize("options", ["limit", "limit, overlap", "limit, overlap, least"])
def test_suppression_with_options_given_at_run_time(options, centered):
    text = f"""(float[b, n, 4] boxes, float[b, c, n] scores, int64[1] limit, float[1] overlap,
        float[1] least) => (y) {{
        y = NonMaxSuppression<center_point_box = {centered}>(boxes, scores, {options}) }}"""
    feeds = [
        {
            "boxes": abs(normal(2, count, 4)),
            "scores": normal(2, 3, count).round(1),
            "limit": np.array([limit]),
            "overlap": np.float32([0.3]),
            "least": np.float32([least]),
        }
        for count, limit, least in [
            (60, 5, 0.5),
            (60, 2**63 - 1, -1),
            (9, 0, 0),
            (9, 3, 9),
            (0, 3, 0),
        ]
    ]
    check(parse(text), *feeds)


@pytest.mark.parametrize(
    "node",
    [
        "MaxRoiPool<pooled_shape = [3, 4], spatial_scale = 0.5>(x, numbered)",
        "RoiAlign<output_height = 3, output_width = 2, spatial_scale = 0.5>(x, rois, images)",
        'RoiAlign<output_height = 2, sampling_ratio = 2, mode = "max">(x, rois, images)',
    ],
)
def test_regions_that_reach_outside_the_image(node):
    corners = np.sort(normal(12, 2, 2) * 12 + 8, axis=1).reshape(12, 4)
    images = np.arange(12) % 2
    regions = {"rois": corners, "images": images, "numbered": np.c_[images, corners].astype("f4")}
    feeds = {"x": normal(2, 19, 9, 11)} | regions
    executable = check_node(f"y = {node}", feeds)
    with pytest.raises(IndexError, match="out of range"):
        executable(**feeds | {"x": feeds["x"][:1]})


@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.QLinearSoftmax<opset = 11, axis = 1>(x, s, z, fine, z)",
        "y = com.microsoft.QLinearSoftmax<opset = 13, axis = 1>(x, s, , fine, z)",
        "y = com.microsoft.QLinearAdd(x, s, z, x, s, z, s)",
        "y = com.microsoft.QLinearMul(x, s, z, x, fine, z, s)",
        "y = com.microsoft.QLinearSigmoid(x, s, z, fine, z)",
        "y = com.microsoft.QLinearGlobalAveragePool<channels_last = 1>(x, s, z, s, z)",
        "y = com.microsoft.NhwcMaxPool<kernel_shape = [2, 1]>(x)",
        "c = Greater(x, z) y = com.microsoft.QLinearWhere(c, x, s, z, x, fine, z, s, z)",
    ],
)
def test_quantized_operators(body):
    feeds = {"x": random_bytes("uint8", 2, 5, 1, 1, share=4)}
    model = model_of(body, feeds, s=np.float32(0.1), fine=np.float32(1 / 256), z=np.uint8(20))
    (expected,) = reference(model.SerializeToString()).run(None, feeds)
    (actual,) = load(model)(**feeds)
    np.testing.assert_allclose(
        actual.numpy().astype(int), expected.astype(int), atol=1, strict=True
    )
    assert actual.dtype == al.uint8


@pytest.mark.parametrize(
    "node",
    [
        "NonZero(scalar)",
        "ReduceL1(scalar, first)",
        "Compress<axis = 0>(x, long)",
        "Concat<axis = 0>(none, x)",
        "ArgMax<axis = 1>(none)",
    ],
)
def test_what_onnx_runtime_lets_pass(node):
    text = f"(float[] x, float[] scalar, float[] none) => (y) {{ y = {node} }}"
    feeds = {"x": normal(2, 3), "scalar": np.array(2, "f4"), "none": normal(0, 0)}
    check_session(parse(text, first=[0], long=[False, True, True]), feeds)
