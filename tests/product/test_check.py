"""`alnico check`, on sound devices and on broken ones."""

import os
import subprocess
import sys

import pytest

import alnico as al
import stand_in
from alnico._cli.check import children, report
from alnico._cli.command import main

with_stand_in = pytest.mark.skipif(not stand_in.IS_LOADED, reason="it breaks the stand-in")


@pytest.fixture(autouse=True)
def children_have_the_stand_in(monkeypatch):
    if stand_in.IS_LOADED:
        # LD_PRELOAD cannot hold a path with a space.
        folder, name = os.path.split(os.path.abspath(os.environ["METAL_STAND_IN"]))
        monkeypatch.setenv("LD_LIBRARY_PATH", folder, prepend=os.pathsep)
        monkeypatch.setenv("LD_PRELOAD", name)


@pytest.fixture
def use_cases(request, tmp_path, monkeypatch):
    def use(cases):
        name = f"cases_of_{request.function.__name__}"
        imports = "import itertools, os, sys, time\nimport alnico as al\n"
        imports += "from alnico._cli.check.cases import Raises\ncounter = itertools.count()\n"
        (tmp_path / f"{name}.py").write_text(f"{imports}families = lambda: {{'family': {cases}}}")
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.setattr(children, "CASES", name)

    return use


def test_the_report_ends_with_the_machine_and_its_timings(capsys):
    assert main(["check", "--device", "cpu"]) == 0, capsys.readouterr().out
    *_, threads, _, heading, first, _, _, _, last = capsys.readouterr().out.splitlines()
    assert threads.endswith("threads") and heading.split()[-1] == "cpu"
    assert float(first.split()[-1]) > float(last.split()[-1])


@pytest.mark.parametrize("device", ["cuda", "metal"])
def test_a_gpu_passes(device, capsys):
    if not any(name.startswith(device) for name in al.devices()):
        pytest.skip(f"there is no {device} device")
    assert report.report_families(device), capsys.readouterr().out


def test_each_failure_is_reported_with_its_case(use_cases, monkeypatch, capsys):
    use_cases("""{
        "hanging": (lambda x: time.sleep(600), [(3,)]),
        "drifting": (lambda x: x + next(counter), [(3,)]),
        "aborting": (lambda x: [print("failed assertion", file=sys.stderr), os.abort()], [(3,)]),
        "mistyped": Raises(IndexError, lambda x: x @ x),
        "sound": (al.exp, [(3,)])}""")
    monkeypatch.setattr(children, "SECONDS", 5)
    assert not report.report_families("cpu")
    text = capsys.readouterr().out
    for line in (
        "hanging, hung for 5 s",
        "drifting, eager: AssertionError: 3 of 3 differ",
        "aborting, killed by SIGABRT: failed assertion",
        "mistyped, expected IndexError, got ValueError",
        "4 of 5 checks failed",
    ):
        assert line in text


@with_stand_in
def test_the_report_names_the_setting_that_avoids_a_bad_operation(use_cases, monkeypatch, capsys):
    use_cases("""{
        "direct": (lambda x: al.sin(al.erf(x)), [(3,)]),
        "decomposed": (al.nn.gelu, [(3,)])}""")
    monkeypatch.setenv("STAND_IN_BROKEN", "erfWithTensor")
    assert not report.report_families("metal")
    assert capsys.readouterr().out.endswith("    export ALNICO_METAL_CPU_OPS=erf\n")
    monkeypatch.setenv("ALNICO_METAL_CPU_OPS", "erf")
    assert report.report_families("metal")


@pytest.mark.skipif("metal" not in al.devices(), reason="there is no Metal device")
def test_a_misspelt_operation_is_named(monkeypatch):
    monkeypatch.setenv("ALNICO_METAL_CPU_OPS", "exp, matmull")
    command = [sys.executable, "-m", "alnico", "check", "--device", "metal"]
    error = subprocess.run(command, capture_output=True, text=True).stderr
    assert "ALNICO_METAL_CPU_OPS" in error and "matmull" in error
