"""Small ONNX models from text, and their comparison with ONNX Runtime."""

import numpy as np
import onnx.parser
import onnxruntime
from onnx import numpy_helper

import alnico.onnx


def parse(text, opset=18, **weights):
    """A model from a graph in ONNX's text syntax, with these initializers."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> model {text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items()
    )
    return model


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_close(actual, expected):
    """Equal to 1e-4 of the largest value, with the same shape and type."""
    tolerance = 1e-4 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual.numpy(), expected, rtol=0, atol=tolerance, strict=True)


class Samples:
    """One dict of inputs, as ONNX Runtime's quantiser reads them."""

    def __init__(self, feeds):
        self.rest = iter([feeds])

    def get_next(self):
        return next(self.rest, None)


def reference(source):
    """ONNX Runtime, without its rewrites."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(source, options)


def check(model, *feeds, levels=(0, 1)):
    """Compares a model with ONNX Runtime on each dict of inputs, and returns its executable."""
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = reference(source)
    references = [session.run(None, feed) for feed in feeds]
    for level in levels:
        executable = alnico.onnx.load(source, optimization_level=level)
        for feed, outputs in zip(feeds, references, strict=True):
            for actual, expected in zip(executable(**feed), outputs, strict=True):
                assert_close(actual, expected)
    return executable


def check_session(model, *feeds):
    """The same for a session, which it returns. The second pass finds its imports cached."""
    theirs, ours = reference(model.SerializeToString()), alnico.onnx.InferenceSession(model)
    for feed in feeds * 2:
        for actual, expected in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            assert type(actual) is type(expected)
            pairs = (
                zip(actual, expected, strict=True) if type(actual) is list else [(actual, expected)]
            )
            for a, b in pairs:
                np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6, strict=True)
    return ours
