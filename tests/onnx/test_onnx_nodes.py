"""ONNX's own node tests, through `alnico.onnx.backend` and with ONNX's own comparison."""

import re
import warnings

import numpy as np
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import alnico as al
from alnico.onnx import backend

# Cases that must be refused, by a pattern of their names.
REFUSED = r"image_decoder"
# Cases whose expected values alnico does not give, and why.
DIFFERENT = {
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "It counts cells beyond the padding, which ONNX Runtime and PyTorch do not."
    ),
    r"logsoftmax_small_log_probability_.*expanded(?!.*ver29)": (
        "The expansion takes log(1 + x) for an x below the type's precision."
    ),
    r"attention_4d_causal_fp16_expanded": "Its tolerance is less than two roundings in float16.",
    r"dft_inverse(_opset19)?$": "It allows an error of 1e-7 in the zeros of a float32 transform.",
    r"bernoulli|training_dropout(_default)?(_mask)?$": "It pins NumPy's random stream.",
}
TYPES = {*range(TensorProto.FLOAT, TensorProto.BFLOAT16 + 1)} - {TensorProto.STRING}

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = load_model_tests(kind="node")


def port_types(case):
    return [port.type for port in [*case.model.graph.input, *case.model.graph.output]]


def is_in_scope(case):
    tensors = [t.tensor_type for t in port_types(case) if t.HasField("tensor_type")]
    return all(t.elem_type in TYPES for t in tensors) and not any(
        n.domain for n in case.model.graph.node
    )


def difference(case):
    return next(
        (text for pattern, text in DIFFERENT.items() if re.search(pattern, case.name)), None
    )


def arrays(values):
    """With the items of sequences in line, since ONNX's comparison fails on scalars in those."""
    items = [x for value in values for x in (value if isinstance(value, list) else [value])]
    return [
        numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in items
    ]


def if_present(device):
    is_absent = not any(name.startswith(device) for name in al.devices())
    return pytest.param(device, marks=pytest.mark.skipif(is_absent, reason=f"there is no {device}"))


@pytest.mark.parametrize("device", [if_present(name) for name in ("cpu", "cuda", "metal")])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case, device, request):
    if reason := difference(case):
        is_certain = "random" not in reason and device == "cpu"
        request.applymarker(
            pytest.mark.xfail(reason=reason, raises=AssertionError, strict=is_certain)
        )
    for inputs, outputs in case.data_sets:
        if re.search(REFUSED, case.name) or not is_in_scope(case):
            with pytest.raises(NotImplementedError, match=r"not supported|unsupported operators"):
                backend.run_model(case.model, list(inputs))
            continue
        results = backend.run_model(case.model, list(inputs), device)
        Runner.assert_similar_outputs(arrays(outputs), arrays(results), case.rtol, case.atol)


def test_the_count_in_the_docs():
    plain = [
        c for c in CASES if is_in_scope(c) and all(t.HasField("tensor_type") for t in port_types(c))
    ]
    passing = [c for c in plain if not difference(c) and not re.search(REFUSED, c.name)]
    assert (len(passing), len(plain)) == (1946, 1987)


def test_run_node():
    node = helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    x = np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(backend.run_node(node, [x, np.array([1])])["y"], x.sum(1))


def test_an_input_that_gives_axes_may_change():
    text = "(float[2, 3] x, int64[1] axes) => (y) { y = ReduceSum<keepdims = 0>(x, axes) }"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 18]> model {text}')
    prepared, x = backend.prepare(model), np.arange(6, dtype="f4").reshape(2, 3)
    for axis in 0, 1, 0:
        np.testing.assert_array_equal(
            prepared.run({"x": x, "axes": np.array([axis])}).y, x.sum(axis)
        )
    assert backend.is_compatible(model)
    assert not backend.supports_device("TPU")
