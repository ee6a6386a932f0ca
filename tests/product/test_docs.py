"""The manual's code runs, its links lead somewhere, and its reference is current."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

import alnico as al
import reference
from _native import build_c
from alnico._cli.command import main

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(DOCS.glob("*.md"))]
MODEL = """<ir_version: 8, opset_import: ["" : 17]>
    classifier (float[batch, 3, 224, 224] images) => (float[batch, 3] logits) {
        logits = ReduceMean <axes = [2, 3], keepdims = 0> (images)
    }"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the files that the manual supposes its reader to have."""
    monkeypatch.chdir(tmp_path)
    onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
    np.save("batch.npy", np.ones((2, 3, 224, 224), np.float32))
    digits = al.jit(lambda x: al.nn.softmax(al.reshape(x, (-1, 64))[:, :10]))
    digits.compile(al.Spec(("batch", 1, 8, 8))).save("digits.alnico")
    return tmp_path


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_blocks_run(page, folder):
    names = {"al": al, "np": np}
    kinds = {device.partition(":")[0] for device in al.devices()}
    for block in blocks(page, "python"):
        code = compile(block, page.name, "exec")
        if block.startswith("@operator"):  # It is registered already.
            assert block in (ROOT / "python/alnico/onnx/_shape.py").read_text()
        elif kinds >= set(re.findall(r'"(cuda|metal)\b', block)):
            exec(code, names)


def test_commands_run(folder):
    (block,) = blocks(DOCS / "command-line.md", "sh")
    for line in block.splitlines():
        if "--device" not in line:
            assert main(shlex.split(line)[1:]) == 0, line
    assert np.load("results.npz")["logits"].tolist() == [[1, 1, 1]] * 2


def test_c_blocks_run(folder):
    bodies = "".join(f"{{\n{block}}}\n" for block in blocks(DOCS / "embedding.md", "c"))
    source = folder / "manual.c"
    headers = "#include <alnico.h>\n#include <stdio.h>\n"
    source.write_text(f"{headers}int main(void) {{\n{bodies}return *alnico_last_error();\n}}\n")
    subprocess.run([build_c(source, folder)], check=True)


def test_the_tutorial_ends_in_a_c_program(folder):
    page = DOCS / "tutorial.md"
    exec("".join(blocks(page, "python")), {})
    Path("circle.c").write_text(*blocks(page, "c"))
    (commands,) = blocks(page, "sh")
    commands = commands.replace("python", shlex.quote(sys.executable))
    assert subprocess.check_output(["sh", "-ec", commands], text=True) == "inside\n"


def test_the_compiler_prints_what_the_manual_shows():
    page = DOCS / "architecture.md"
    script = "import alnico as al\n" + blocks(page, "python")[0]
    settings = os.environ | {"ALNICO_DUMP_GRAPHS": "1"}
    printed = subprocess.run(
        [sys.executable, "-c", script], env=settings, capture_output=True, text=True, check=True
    )
    assert printed.stderr + printed.stdout == "".join(blocks(page, "text"))


def test_the_walk_through_adds_an_operation(folder):
    page, libraries = DOCS / "architecture.md", al.get_library_dir()
    # The library hides its table of kernels, so that block is compiled but has no effect.
    unregistered = "alnico::cpu::Registration::Registration(std::initializer_list<Entry>) {}"
    Path("added.cpp").write_text("\n".join([*blocks(page, "cpp"), unregistered]))
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{ROOT / 'csrc'}", f"-L{libraries}"]
    subprocess.run(["c++", *flags, "added.cpp", "-lalnico", "-o", "added.so"], check=True)
    # In a process of its own, since other tests go through all operations.
    script = f"""import alnico as al, ctypes
from alnico import Tensor
from alnico._core import apply
from alnico._typing import TensorLike
ctypes.CDLL("./added.so")
{blocks(page, "py")[0]}
x = al.asarray([-3.0, 1.0])
assert softsign(x).tolist() == [-0.75, 0.5]
assert al.grad(lambda x: al.sum(softsign(x)))(x).tolist() == [1 / 16, 1 / 4]
assert al.jit(softsign)(x).tolist() == [-0.75, 0.5]
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert not [
        page.name for page in PAGES[2:] if f"(docs/{page.name})" not in PAGES[0].read_text()
    ]


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.render(), "run `make docs`"
