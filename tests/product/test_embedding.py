"""The installed library, as a C project outside this one uses it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import alnico as al
import alnico.onnx
from _native import build_c
from harness import sample
from onnx_models import parse, reference
from saved_models import traced

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "embed"
WEIGHTS = sample((64, 10), low=-1, high=1)


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """The package's C files, moved elsewhere."""
    folder = tmp_path_factory.mktemp("moved") / "my prefix"
    shutil.copytree(al.get_library_dir(), folder / "lib")
    shutil.copytree(al.get_include(), folder / "include" / "alnico")
    return folder


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "digits.alnico"
    traced(lambda x: al.nn.softmax(al.reshape(x, (-1, 64)) @ WEIGHTS), ("n", 1, 8, 8)).save(path)
    return path


@pytest.fixture(scope="module", params=["cmake", "pkg-config"])
def program(request, prefix, tmp_path_factory):
    build = tmp_path_factory.mktemp("build")
    if request.param == "cmake":
        output("cmake", "-S", EXAMPLE, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
        output("cmake", "--build", build)
    else:
        environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
        flags = shlex.split(output("pkg-config", "--cflags", "--libs", "alnico", env=environment))
        output(
            "cc", "-std=c99", EXAMPLE / "classify_digit.c", *flags, "-o", build / "classify_digit"
        )
    return build / "classify_digit"


def test_the_example_classifies(program, model, tmp_path):
    pixels = sample((8, 8), "uint8", 0, 255)
    Image.fromarray(pixels).save(tmp_path / "bytes.pgm")
    Image.fromarray(pixels * np.uint16(257)).save(tmp_path / "words.pgm")
    for image, values in [
        (tmp_path / "bytes.pgm", pixels / 255),
        (tmp_path / "words.pgm", pixels / 255),
        (EXAMPLE / "seven.pgm", np.loadtxt(EXAMPLE / "seven.pgm", skiprows=4) / 16),
    ]:
        scores = np.exp(values.ravel() @ WEIGHTS)
        wanted = f"{scores.argmax()} ({scores.max() / scores.sum():.1%})\n"
        assert output(program, model, image, env={}) == wanted

    (tmp_path / "short.pgm").write_bytes((tmp_path / "bytes.pgm").read_bytes()[:-1])
    for arguments, reason in [
        ([image, image], "cannot load"),
        ([model, model], "not a PGM"),
        ([model, tmp_path / "short.pgm"], "ends early"),
    ]:
        result = subprocess.run([program, *arguments], capture_output=True, text=True)
        assert result.returncode == 1 and reason in result.stderr


def test_an_imported_onnx_model_runs_from_c(program, tmp_path):
    text = """(float[n, 1, 8, 8] x) => (y) {
        features = Conv<pads = [1, 1, 1, 1]>(x, filters)
        active = Relu(features)
        pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
        flat = Flatten(pooled)
        scores = MatMul(flat, weights)
        y = Softmax(scores)
    }"""
    source = parse(text, filters=sample((4, 1, 3, 3)) / 4, weights=WEIGHTS).SerializeToString()
    alnico.onnx.load(source).save(tmp_path / "imported.alnico")
    pixels = np.loadtxt(EXAMPLE / "seven.pgm", np.float32, skiprows=4).reshape(1, 1, 8, 8) / 16
    (chances,) = reference(source).run(None, {"x": pixels})
    printed = output(program, tmp_path / "imported.alnico", EXAMPLE / "seven.pgm", env={})
    assert printed == f"{chances.argmax()} ({chances.max():.1%})\n"


@pytest.mark.parametrize("language", [["cc", "-xc", "-std=c99"], ["c++", "-xc++", "-std=c++11"]])
def test_each_header_stands_alone(language):
    for header in "alnico.h", "tensor_c.h":
        flags = ["-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
        output(*language, *flags, f"-I{al.get_include()}", "-", input=f"#include <{header}>\n")
        assert f'header "{header}"' in Path(al.get_include(), "module.modulemap").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="reads an ELF file")
def test_the_library_exports_its_headers_and_no_foreign_names():
    library = Path(al.get_library_dir(), "libalnico.so")
    names = output("nm", "-DCj", "--defined-only", library).splitlines()
    # nm leaves some of Clang's names mangled.
    assert not [name for name in names if not re.search("alnico_|alnico::|^_ZN6alnico", name)]
    source = "#include <alnico.h>\n#include <tensor_c.h>\n"
    text = output("cc", "-E", "-P", f"-I{al.get_include()}", "-", input=source)
    declared = set(re.findall(r"\b(alnico_\w+)\((?!\*)", text))
    assert declared == {name for name in names if name.startswith("alnico_") and "::" not in name}
    assert sum(name.startswith("alnico_Tensor_") for name in declared) == 37


@pytest.mark.skipif(sys.platform != "linux", reason="counts through glibc")
def test_a_warm_small_run_does_not_allocate(tmp_path):
    program = build_c(ROOT / "benchmarks" / "small_run.c", tmp_path)
    assert [output(program, *unknown).split()[1] for unknown in ([], ["n"])] == ["0", "0"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has had a versioned name")
def test_the_package_holds_the_library_once_and_its_versioned_name_loads():
    library, forwarder = (Path(al.get_library_dir(), f"libalnico.so{end}") for end in ("", ".0"))
    assert forwarder.stat().st_size < library.stat().st_size / 20
    script = f"import ctypes; ctypes.CDLL({str(forwarder)!r}).alnico_last_error"
    subprocess.run([sys.executable, "-c", script], check=True)
    for package in "pybind11", "nlohmann-json", "apache-tvm-ffi":
        assert Path(library.parents[1], "licenses", package, "LICENSE").stat().st_size > 1000
