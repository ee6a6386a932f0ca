"""The `alnico` command, and pictures of graphs."""

import os
import resource
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import alnico as al
from alnico._cli.command import main
from onnx_models import normal, parse

X, W = normal(5, 3), normal(3, 4)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = """(float[batch, 3] x, float[1] b) => (y, file) {
        p = MatMul(x, w) y = Add(p, b) file = Relu(y) }"""
    onnx.save(parse(text, w=W), "my modèl.onnx")
    onnx.save(parse("(float[n, 3] x) => (y) { y = Neg(x) }"), "one.onnx")
    np.save("x.npy", np.asfortranarray(X.astype(">f8")))
    np.save("b.npy", np.float32([2]))
    np.savez("both.npz", x=X, b=np.float32([2]))
    Path("junk.onnx").write_bytes(b"not a model")


@pytest.mark.parametrize("model", ["my modèl.onnx", "my modèl.alnico"])
@pytest.mark.parametrize(
    "inputs", ["both.npz", "x.npy b.npy", "b=b.npy x.npy", "-i x=x.npy -i b=b.npy"]
)
def test_convert_and_run(model, inputs):
    assert main(["convert", "my modèl.onnx"]) == 0
    assert main(["run", model, *inputs.split(), "-o", "out.npz"]) == 0
    np.testing.assert_allclose(np.load("out.npz")["y"], X @ W + 2, atol=1e-5)
    np.testing.assert_allclose(np.load("out.npz")["file"], np.maximum(X @ W + 2, 0), atol=1e-5)


def test_one_output_as_a_program():
    subprocess.run(
        [sys.executable, "-m", "alnico", "run", "one.onnx", "x.npy", "-o", "y.npy"], check=True
    )
    np.testing.assert_array_equal(np.load("y.npy"), -X)


def test_inspect(capsys):
    assert main(["inspect", "my modèl.onnx", "--size", "batch=7", "--graph", "model.dot"]) == 0
    text = capsys.readouterr().out
    for part in "x: float32[batch, 3]", "y: float32[batch, 4]", "1  MatMul", "cpu", "float32[7, 4]":
        assert part in text
    assert 'label="matmul' in Path("model.dot").read_text()


def test_bench(capsys):
    assert main(["bench", "my modèl.onnx", "--shape", "x=9,3", "--repeats", "2"]) == 0
    text = capsys.readouterr().out
    assert all(part in text for part in ["float32[9, 3]", "matmul", "Median of 2 runs"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect absent.onnx", "'absent.onnx': No such file"),
        ("inspect junk.onnx", "'junk.onnx' is not an ONNX model"),
        ("inspect x.npy", "x.npy"),
        ("run one.onnx", "missing input 'x'"),
        ("run one.onnx junk.onnx", "not a whole .npy"),
        ("run one.onnx both.npz", "named ['b']"),
        ("run one.onnx x.npy x.npy", "more arrays"),
        ("run one.onnx b.npy", "expected shape"),
        ("run one.onnx x.npy -o absent/y.npy", "'absent/y.npy': No such file"),
        ("run one.onnx x.npy -o y.txt", ".npy or .npz"),
        ("convert one.onnx one.onnx", "the model itself"),
        ("check --device abacus", "abacus"),
    ],
)
def test_errors_take_one_line(line, message, capsys):
    assert main(line.split()) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error


@pytest.mark.parametrize(
    ("line", "code"), [("", 2), ("bench one.onnx --size 3", 2), ("run --help", 0)]
)
def test_usage(line, code, capsys):
    with pytest.raises(SystemExit, match=str(code)):
        main(line.split())
    assert ("--help" if code else "Example: alnico run") in "".join(capsys.readouterr())


def test_pictures_keep_names_as_text():
    name = '<b>"x"\\ & y'
    graph = al.Graph()
    x = graph.placeholder(("batch", 3), name=name)
    y = al.exp(x @ W) + x[:, :1]
    for shown in graph, graph.compile([x], {"result": y}):
        texts = [element.text for element in ElementTree.fromstring(shown._repr_svg_())]
        assert {name, "matmul", "exp", "float32[batch, 4]"} <= set(texts)
        assert r'label="<b>\"x\"\\ &amp; y\nfloat32[batch, 3]"' in shown.to_dot()
    assert "result" in texts


@pytest.mark.parametrize("output", ["old.npy", "old.NPZ"])
def test_a_full_disk_leaves_the_old_file(output):
    np.save("large.npy", normal(200, 3))
    Path(output).write_text("old")
    before = sorted(os.listdir())
    result = subprocess.run(
        [sys.executable, "-m", "alnico", "run", "one.onnx", "large.npy", "-o", output],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1024, 1024)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and f"cannot write '{output}'" in result.stderr
    assert (Path(output).read_text(), sorted(os.listdir())) == ("old", before)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("convert one.onnx -o other.ONNX", "does not write the .onnx format"),
        ("inspect one.onnx --graph g.png", "does not write the format of 'g.png'"),
        ("inspect one.onnx --size m=2", "--size names 'm'"),
        ("bench one.onnx --shape z=2,3", "z"),
        ("inspect one.alnico --shape z=2,3", "--shape names 'z'"),
    ],
)
def test_wrong_names_are_told(line, message, capsys):
    assert main(["convert", "one.onnx"]) == 0 and main(line.split()) == 1
    assert message in capsys.readouterr().err


def test_damaged_arrays_are_named(capsys):
    assert main(["convert", "one.onnx"]) == 0
    np.savez_compressed("x.npz", x=X)
    for suffix in ".npy", ".npz":
        whole = Path(f"x{suffix}").read_bytes()
        for position in range(0, len(whole), 5):
            Path(f"bad{suffix}").write_bytes(whole[:position] + b"(" + whole[position + 1 :])
            if main(["run", "one.alnico", f"bad{suffix}"]) != 0:
                (line,) = capsys.readouterr().err.splitlines()
                assert f"bad{suffix}" in line or "input" in line
