"""ONNX's own node tests, for every operator that the importer knows."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests

import alnico.onnx
from alnico.onnx._registry import OLDEST_OPSET, OPERATORS

# Cases that the importer must refuse, by a pattern of their names, and what it must then say.
REFUSED = {
    r"(?i)float[468]e|int[24](?!\d)|string": "element type",
    r"attention(?!.*expanded).*(softcap|window(?!_default)|nonpad|padded_kv)": "Attention",
    r"attention(?!.*expanded).*qk_matmul": "Attention",
    r"einsum.*(diagonal|trace)": "diagonals",
    r"scatter.*mean": "reduction",
    r"training": "training_mode",
    r"maxpool_with_argmax": "output 1",
    r"resize.*(antialias|tf_crop|not_larger|not_smaller)": "Resize",
}
# Cases whose expected values alnico does not give, and why.
DIFFERENT = {
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "It counts cells beyond the padding, which ONNX Runtime and PyTorch do not."
    ),
    r"logsoftmax_small_log_probability_(float32|float64|.*expanded)(?!.*ver29)": (
        "It needs log(1 + x) for an x below the type's precision, which PyTorch also rounds to 0."
    ),
    r"attention_4d_causal_fp16_expanded": "Its tolerance is less than two roundings in float16.",
}


def look_up(table, case):
    return next((text for pattern, text in table.items() if re.search(pattern, case.name)), None)


def is_covered(case):
    graph = case.model.graph
    return (
        all(node.op_type in OPERATORS and not node.domain for node in graph.node)
        and all(port.type.HasField("tensor_type") for port in [*graph.input, *graph.output])
        and case.model.opset_import[0].version >= OLDEST_OPSET
    )


with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    CASES = list(filter(is_covered, load_model_tests(kind="node")))


def to_array(value):
    return (
        numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)
    )


def run(case, inputs):
    """Runs a case. An input that must be a constant, such as a list of axes, is made one."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    feeds = {port.name: to_array(x) for port, x in zip(model.graph.input, inputs, strict=True)}
    while True:
        try:
            executable = alnico.onnx.load(model)
            break
        except NotImplementedError as error:
            needs_constant = re.search("must be a constant|must have a known", str(error))
            if not needs_constant or not feeds:
                raise
            name, array = feeds.popitem()
            model.graph.initializer.append(numpy_helper.from_array(array, name))
    ports = executable.inputs
    return executable(*(as_input(feeds[port.name], port.dtype) for port in ports))


def as_input(array, dtype):
    return alnico.asarray(array.astype("f4"), dtype=dtype) if dtype == alnico.bfloat16 else array


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case, request):
    if difference := look_up(DIFFERENT, case):
        request.applymarker(
            pytest.mark.xfail(reason=difference, raises=AssertionError, strict=True)
        )
    reason = look_up(REFUSED, case)
    for inputs, outputs in case.data_sets:
        if reason:
            with pytest.raises(NotImplementedError, match=reason):
                run(case, inputs)
            continue
        for actual, expected in zip(run(case, inputs), map(to_array, outputs), strict=True):
            assert (actual.dtype.name, actual.shape) == (expected.dtype.name, expected.shape)
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(actual.numpy(), expected)
                continue
            # ONNX's own runner allows bfloat16 two units in the last place.
            rtol = 2**-6 if actual.dtype == alnico.bfloat16 else case.rtol
            np.testing.assert_allclose(actual.numpy(), expected.astype("f8"), rtol, case.atol)


def test_every_operator_has_a_case():
    assert {node.op_type for case in CASES for node in case.model.graph.node} == OPERATORS.keys()
