"""Checkpoints as other libraries write them, files of the wrong kind, and interrupted saves."""

import json
import os
import signal
import struct
import subprocess
import sys

import numpy as np
import pytest

import alnico as al
from alnico import nn


def write_raw(path, entries, blanks=b""):
    header, data = {}, b""
    for name, (dtype, shape, elements) in entries.items():
        offsets = [len(data), len(data) + len(elements)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += elements
    text = blanks + json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def test_shards(tmp_path):
    places = {"weight": "model-1-of-2.safetensors", "bias": "model-2-of-2.safetensors"}
    al.save_safetensors(
        tmp_path / places["weight"], {"weight": al.full((1, 2), 3, dtype="bfloat16")}
    )
    al.save_safetensors(tmp_path / places["bias"], {"bias": np.array([5.0])}, metadata={"a": "b"})
    index = tmp_path / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 12}, "weight_map": places}))
    for path in index, tmp_path:
        al.load_checkpoint(path, layer := nn.Linear(2, 1))
        assert (layer.weight.tolist(), layer.bias.tolist()) == ([[3, 3]], [5])
        tensors, metadata = al.load_safetensors(path, return_metadata=True, mmap=True)
        assert (tensors["weight"].dtype, metadata) == (al.bfloat16, {"a": "b"})

    (tmp_path / places["bias"]).unlink()
    assert list(al.load_safetensors(index, names=["weight", "other"])) == ["weight"]
    with pytest.raises(FileNotFoundError, match="2-of-2"):
        al.load_safetensors(index)
    for places, message in [
        ({"x": "model-1-of-2.safetensors"}, "no tensor 'x'"),
        ({"x": "../other"}, "outside its folder"),
        ([], "weight_map"),
    ]:
        index.write_text(json.dumps({"weight_map": places}))
        with pytest.raises(ValueError, match=message):
            al.load_safetensors(index)


@pytest.mark.parametrize("name", ["0.weight", "1.weight"])
def test_tied_weights_blanks_and_unasked_types(name, tmp_path):
    model = nn.Sequential(nn.Embedding(1, 1), nn.Linear(1, 1, bias=False))
    model[1].weight = model[0].weight
    entries = {"scale": ("F8_E4M3", [3], b"abc"), name: ("F32", [1, 1], struct.pack("<f", 7))}
    write_raw(tmp_path / "file", entries, b" \n")
    al.load_checkpoint(tmp_path / "file", model)
    assert model[0].weight.tolist() == [[7]]
    with pytest.raises(ValueError, match="F8_E4M3"):
        al.load_safetensors(tmp_path / "file")


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (b"\x08\x08\x12\x07pytorch", "an ONNX model.*alnico convert"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>", "an HTML page"),
        (b"PK\x03\x04\x00\x00\x08\x08", "a zip archive"),
        (b"GGUF\x03\0\0\0", "GGUF"),
    ],
)
def test_other_formats_are_named(start, message, tmp_path):
    (tmp_path / "file").write_bytes(start + b" " * 100)
    for load in al.load, al.load_safetensors:
        with pytest.raises(ValueError, match=message):
            load(tmp_path / "file")


def test_other_formats_are_not_written(tmp_path):
    executable = al.jit(al.negative).compile(al.ones(1))
    for name in "m.onnx", "m.ONNX", "m.pt":
        with pytest.raises(ValueError, match="does not write"):
            executable.save(tmp_path / name)
    assert not os.listdir(tmp_path)


def test_a_kill_leaves_the_old_file_and_no_other(tmp_path):
    try:
        os.close(os.open(tmp_path, os.O_TMPFILE | os.O_WRONLY))
    except (AttributeError, OSError):
        pytest.skip("this file system has no unnamed files")
    (tmp_path / "old").write_text("old")
    script = """import alnico as al, resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
al.save_safetensors("old", {"x": al.ones(1000)})"""
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGXFSZ
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
