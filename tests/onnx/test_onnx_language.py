"""The operators of language models and of packed weights, against ONNX Runtime."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import alnico as al
import alnico.onnx
from alnico._weights.ggml import BLOCK_TYPES, LOOKUP_TYPES
from onnx_models import assert_close, check, normal, parse, reference


def node_model(name, feeds, weights=(), order=None, outputs=("y",), **attributes):
    """A model of one node of com.microsoft, whose inputs are in `order` or as they are given."""
    weights = {key: value for key, value in dict(weights).items() if value is not None}
    given = [*feeds, *weights]
    inputs = [key if key in given else "" for key in order.split()] if order else given
    node = helper.make_node(name, inputs, outputs, domain="com.microsoft", **attributes)
    ports = [
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for key, x in feeds.items()
    ]
    results = [helper.make_empty_tensor_value_info(key) for key in outputs if key]
    stored = [numpy_helper.from_array(x, key) for key, x in weights.items()]
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], name, ports, results, stored)
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def check_node(name, feeds, *arguments, **keywords):
    return check(node_model(name, feeds, *arguments, **keywords), feeds)


def codes(*shape, dtype=np.uint8):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


@pytest.mark.parametrize("length", [96, 72])
@pytest.mark.parametrize(
    ("bits", "zeros"),
    [(2, None), (4, None), (4, codes(24, 2)), (4, normal(24, 3) + 8), (8, codes(24, 3))],
)
def test_matmul_n_bits(bits, zeros, length):
    weights = {"w": codes(24, 3, 4 * bits), "s": normal(24, 3), "z": zeros, "b": normal(24)}
    options = {"K": length, "N": 24, "bits": bits, "block_size": 32}
    feeds = {"x": normal(2, 5, length)}
    executable = check_node("MatMulNBits", feeds, weights, "x w s z g b", **options)
    assert "quantized_matmul" in executable.explain() and "[int8]" not in executable.explain()


def test_matmul_n_bits_rounds_activations_where_the_file_asks():
    feeds, weights = {"x": normal(3, 64)}, {"w": codes(16, 2, 16), "s": normal(16, 2)}
    exact, rounding = (
        node_model("MatMulNBits", feeds, weights, K=64, N=16, block_size=32, accuracy_level=level)
        for level in (1, 4)
    )
    (want,) = reference(exact.SerializeToString()).run(None, feeds)
    executable = alnico.onnx.load(rounding)
    assert "[int8]" in executable.explain()
    assert np.linalg.norm(executable(**feeds)[0].numpy() - want) < 0.01 * np.linalg.norm(want)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("data", "scales", "zeros", "options"),
    [
        (codes(9, 24), (9, 3), codes(9, 2), {"bits": 4}),
        (codes(9, 32), (9, 2), codes(9, 2), {"bits": 8}),
        (codes(9, 2, 16), (9, 2, 2), codes(9, 2, 1), {"bits": 4, "quantize_axis": 2}),
        (codes(9, 48, dtype=ml_dtypes.int4), (9, 3), codes(9, 3, dtype=ml_dtypes.int4), {}),
        (codes(9, 32, dtype=ml_dtypes.uint4), (9, 2), codes(9, 2, dtype=ml_dtypes.uint4), {}),
        (
            codes(21, 9, dtype=ml_dtypes.int4),
            (2, 9),
            codes(2, 9, dtype=ml_dtypes.int4),
            {"gather_axis": 1, "quantize_axis": 0},
        ),
    ],
)
def test_gather_block_quantized(data, scales, zeros, options, has_zeros):
    weights = {"w": data, "s": normal(*scales), "z": zeros if has_zeros else None}
    feeds = {"i": np.array([[0, 8, -2], [3, 3, 9]])}
    check_node("GatherBlockQuantized", feeds, weights, "w i s z", block_size=16, **options)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_blocked_weights_stay_packed_in_a_product(dtype, has_zeros, axis, tmp_path):
    shape, grid = ((64, 40), (2, 40)) if axis == 0 else ((40, 64), (40, 2))
    weights = {"w": codes(*shape, dtype=dtype), "s": normal(*grid)}
    weights |= {"z": codes(*grid, dtype=dtype)} if has_zeros else {}
    text = f"""(float[3, 64] x) => (y) {{
        d = DequantizeLinear<axis = {axis}, block_size = 32>({", ".join(weights)})
        y = {"MatMul" if axis == 0 else "Gemm<transB = 1>"}(x, d)
    }}"""
    path = tmp_path / "model.onnx"
    onnx.save(parse(text, 21, **weights), path, save_as_external_data=True, size_threshold=0)
    steps = check(str(path), {"x": normal(3, 64)}).explain()
    assert "quantized_matmul" in steps and "take" not in steps


def test_other_uses_of_4_bits():
    weights = {"w": codes(3, 5, dtype=ml_dtypes.int4), "z": codes(5, dtype=ml_dtypes.int4)}
    text = "(float[5] s) => (y) { y = DequantizeLinear(w, s, z) }"
    check(parse(text, 21, **weights), {"s": normal(5)})
    text = "(float[3, 5] x, float[5] s) => (y) {q = QuantizeLinear(x, s, z) y = Cast<to = 1>(q)}"
    with pytest.raises(NotImplementedError, match="int4 is not supported here"):
        alnico.onnx.load(parse(text, 21, z=weights["z"]))


@pytest.mark.parametrize("name", BLOCK_TYPES | LOOKUP_TYPES)
def test_dequantize_packed(name):
    """ONNX Runtime lacks it, so the reference is onnx's."""
    kind = (BLOCK_TYPES | LOOKUP_TYPES)[name]
    data = codes(24 * 256 // kind.length * kind.size) & 0xBF  # So that every scale is finite.
    text = f"""(float[3, 256] x, int64[2] i) => (y, rows) {{
        d = DequantizePacked<format = "gguf:{name.lower()}", shape = [24, 256]>(w)
        t = Transpose(d)
        y = MatMul(x, t)
        rows = Gather(d, i)
    }}"""
    model = parse(text, 29, w=data)
    feeds = {"x": normal(3, 256), "i": np.array([23, 1])}
    executable = alnico.onnx.load(model)
    for got, want in zip(
        executable(**feeds), ReferenceEvaluator(model).run(None, feeds), strict=True
    ):
        assert_close(got, want)
    steps = executable.explain()
    assert "quantized_matmul" in steps and "float32[24, 256]" not in steps


@pytest.mark.parametrize("bias", [None, normal(8)])
def test_skip_rms_norm(bias):
    feeds, weights = (
        {"x": normal(2, 3, 8), "skip": normal(1, 3, 8)},
        {"g": normal(8) + 1, "b": bias},
    )
    name, outputs = "SkipSimplifiedLayerNormalization", ("y", "", "", "sum")
    check_node(name, feeds, weights, outputs=outputs, epsilon=0.1)


def tables(pairs):
    return {"cos": np.cos(normal(20, pairs)), "sin": np.sin(normal(20, pairs))}


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [np.array([5]), np.array([[0, 7, 2], [19, 3, 4]])])
@pytest.mark.parametrize(
    ("shape", "pairs", "options"),
    [
        ((2, 3, 32), 4, {}),
        ((2, 5, 3, 8), 4, {}),
        ((2, 3, 32), 2, {"num_heads": 4, "rotary_embedding_dim": 4}),
    ],
)
def test_rotary_embedding(shape, pairs, options, positions, interleaved):
    feeds = {"x": normal(*shape), "p": positions}
    check_node("RotaryEmbedding", feeds, tables(pairs), interleaved=interleaved, **options)


@pytest.mark.parametrize(
    ("batch", "count", "past", "capacity"),
    [(2, 5, 0, 0), (2, 1, 6, 6), (1, 3, 4, 4), (1, 1, 4, 9)],
    ids=["prompt", "token", "chunk", "cache with room"],
)
@pytest.mark.parametrize(
    "variant", ["plain", "packed", "positions", "window", "softcap", "bias", "sink", "smooth"]
)
def test_group_query_attention(variant, batch, count, past, capacity):
    total = past + count
    is_filled = (np.arange(capacity) < past)[:, None]
    feeds = {
        "q": normal(batch, count, 64),
        "k": normal(batch, count, 32),
        "v": normal(count, batch, 32).reshape(batch, count, 32) + 1,
        "pk": normal(batch, 2, capacity, 16) * is_filled,
        "pv": normal(batch, 2, capacity, 16)[..., ::-1] * is_filled,
        "last": np.full(batch, total - 1, np.int32),
        "total": np.array(total, np.int32),
    }
    if variant == "packed":
        feeds["q"] = np.concatenate([feeds["q"], feeds.pop("k"), feeds.pop("v")], axis=-1)
    feeds |= {
        "positions": {"positions": np.tile(np.arange(count) * 2 + 3, (batch, 1))},
        "bias": {"bias": normal(batch, 1, count, total)},
        "sink": {"sink": normal(4)},
    }.get(variant, {})
    options = {
        "plain": {"do_rotary": 0},
        "packed": {"rotary_interleaved": 1, "scale": 0.4},
        "window": {"local_window_size": 3},
        "softcap": {"softcap": 1.5, "local_window_size": 3},
        "smooth": {"smooth_softmax": 1},
    }.get(variant, {})
    check_node(
        "GroupQueryAttention",
        feeds,
        tables(8),
        "q k v pk pv last total cos sin positions bias sink",
        ("y", "keys", "values"),
        **{"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1} | options,
    )


def test_a_cache_in_variables_grows_in_place():
    shape = 1, 2, 4096, 16
    cache = np.zeros(shape, np.float32)
    feeds = {"q": normal(1, 1, 64), "k": normal(1, 1, 32), "v": normal(1, 1, 32) + 1}
    feeds |= {"pk": cache, "pv": cache, "last": np.int32([0]), "total": np.array(1, np.int32)}
    options = {"num_heads": 4, "kv_num_heads": 2, "outputs": ("y", "keys", "values")}
    model = node_model("GroupQueryAttention", feeds, **options)
    imported, session = alnico.onnx.load(model), reference(model.SerializeToString())
    keys, values = al.Variable(cache), al.Variable(cache)

    def step(q, k, v, mask):
        total = al.full((), mask.shape[0], dtype=al.int32)
        y, *updated = imported(q, k, v, keys, values, total[None] - 1, total)
        keys.assign(updated[0]), values.assign(updated[1])
        return y

    decoder = al.jit(step).compile(feeds["q"], feeds["k"], feeds["v"], al.Spec(("all",)))
    for total in 1, 2, 3:
        feeds |= {
            "k": -feeds["k"],
            "last": np.int32([total - 1]),
            "total": np.array(total, np.int32),
        }
        inputs = feeds["q"], feeds["k"], feeds["v"], np.ones(total, np.float32)
        want, feeds["pk"], feeds["pv"] = session.run(None, feeds)
        assert_close(decoder(*inputs)[0], want)
    assert_close(keys, feeds["pk"])
    steps = decoder.profile(*inputs, repeats=1).steps
    assert not [s for s in steps if s.name != "scatter" and al.Spec(shape) in s.results]


MULTI_HEAD = {
    "cross": ({"b": normal(40)}, {"scale": 0.3}),
    "padding": ({"m": np.int32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])}, {}),
    "lengths": ({"m": np.int32([3, 5]), "a": normal(1, 2, 3, 5)}, {}),
    "projected": ({"k": normal(2, 2, 5, 8), "v": normal(2, 2, 5, 8) ** 2, "b": normal(48)}, {}),
    "cached": (
        {
            "k": normal(2, 3, 16) + 1,
            "v": normal(2, 3, 16) ** 2,
            "pk": normal(2, 2, 4, 8),
            "pv": normal(2, 2, 4, 8) ** 2,
        },
        {"unidirectional": 1, "outputs": ("y", "keys", "values")},
    ),
}


@pytest.mark.parametrize("case", MULTI_HEAD)
def test_multi_head_attention(case):
    more, options = MULTI_HEAD[case]
    feeds = {"q": normal(2, 3, 16), "k": normal(2, 5, 16), "v": normal(2, 5, 8)} | more
    check_node("MultiHeadAttention", feeds, (), "q k v b m a pk pv", num_heads=2, **options)


def test_packed_heads_are_those_that_come_apart():
    """ONNX Runtime takes them packed only on a GPU."""
    packed = normal(2, 3, 2, 3, 8)
    apart = {name: packed[:, :, :, i].reshape(2, 3, 16) for i, name in enumerate("qkv")}
    model = node_model("MultiHeadAttention", apart, num_heads=2)
    (want,) = reference(model.SerializeToString()).run(None, apart)
    for feeds in {"q": packed}, {"q": apart["q"], "k": packed[:, :, :, 1:]}:
        executable = alnico.onnx.load(node_model("MultiHeadAttention", feeds, num_heads=2))
        assert_close(executable(**feeds)[0], want)


@pytest.mark.models
def test_the_int4_model_of_the_builder(tmp_path):
    from alnico.lm._folder import download

    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-p", "int4", "-e", "cpu"]
    paths = ["-i", folder, "-o", tmp_path, "-c", tmp_path / "cache"]
    # Activations that are rounded to 8 bits would hide small errors.
    options = ["--extra_options", "hf_token=false", "accuracy_level=1"]
    subprocess.run([*builder, *paths, *options], check=True, capture_output=True)
    session, executable = (
        reference(tmp_path / "model.onnx"),
        alnico.onnx.load(tmp_path / "model.onnx"),
    )
    names = [port.name for port in executable.outputs[1:]]
    cache, length = [np.zeros((1, 3, 0, 64), np.float32)] * len(names), 0
    for tokens in [504, 3575, 282, 4649], [314], [7042, 30]:
        length += len(tokens)
        feeds = {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, length), np.int64)}
        feeds |= {
            n.replace("present", "past_key_values"): x for n, x in zip(names, cache, strict=True)
        }
        results = executable(**feeds)
        for got, want in zip(results, session.run(None, feeds), strict=True):
            assert_close(got, want)
        cache = [x.numpy() for x in results[1:]]
