"""Imported networks on a GPU, against ONNX Runtime. ONNX's node tests run there too."""

import pytest

import alnico as al
import alnico.onnx
from _networks import LIGHT_NETWORKS, light_network
from onnx_models import assert_close, reference

pytestmark = pytest.mark.skipif("cuda:0" not in al.devices(), reason="there is no NVIDIA GPU")


@pytest.mark.parametrize("name", LIGHT_NETWORKS)
def test_light_network(name):
    path, feeds = light_network(name)
    executable = alnico.onnx.load(path, device="cuda")
    assert_close(executable(**feeds)[0], reference(path).run(None, feeds)[0])
    assert {step.device for step in executable.profile(**feeds, repeats=1).steps} == {"cuda:0"}
