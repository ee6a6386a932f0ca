"""What ONNX's node tests leave out, against ONNX Runtime: options, unknown sizes, other domains."""

import numpy as np
import pytest
from onnx import helper
from onnxruntime import quantization
from onnxruntime.transformers import optimizer

from _networks import minilm_path, tokens
from alnico.onnx import load
from onnx_models import check, normal, parse, reference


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


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.rest = iter([feeds])

    def get_next(self):
        return next(self.rest, None)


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
    body = f"y = com.microsoft.Attention<num_heads = 2>(x, w, b{', m' * (mask != 'none')})"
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
