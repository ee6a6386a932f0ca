"""Install alnico outside the checkout as users do, and run the first Python and C examples.

For each Python on the command line, it installs the last commit from a wheel, from the sdist and
from a git URL, each into an empty environment. `make test-installs` runs this.
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SAVE_MODEL = """if True:
    import alnico as al
    # Every image scores highest as a 7.
    scores = lambda x: al.nn.softmax(al.reshape(x, (-1, 64)) @ (al.ones((64, 1)) * al.eye(10)[7]))
    al.jit(scores).compile(al.Spec(("batch", 1, 8, 8))).save("digits.alnico")
    print(al.get_library_dir())"""


def run(*command: str | Path, cwd: Path) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def pip(python: Path, *arguments: str | Path) -> None:
    run(python, "-m", "pip", "--quiet", *arguments, cwd=python.parent)


def environment(python: str, folder: Path) -> Path:
    run(python, "-m", "venv", folder, cwd=ROOT)
    return folder / "bin" / "python"


def run_examples(python: Path, source: Path) -> None:
    folder, example = python.parent.parent, source / "examples" / "embed"
    first = re.findall(r"```python\n(.*?)```", (source / "README.md").read_text(), re.DOTALL)[0]
    assert "softmax" in run(python, "-c", first, cwd=folder)
    prefix = Path(run(python, "-c", SAVE_MODEL, cwd=folder).strip()).parent
    assert prefix.resolve().is_relative_to(folder.resolve())
    run("cmake", "-S", example, "-B", "embed", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=folder)
    run("cmake", "--build", "embed", cwd=folder)
    answer = run("embed/classify_digit", "digits.alnico", example / "seven.pgm", cwd=folder)
    assert answer.startswith("7 ("), answer


def check(python: str, folder: Path, scratch: Path) -> None:
    source = scratch / folder.name
    run("git", "clone", "--quiet", ROOT, source, cwd=ROOT)
    # The wheel is built in isolation, as by `pip install .`. The others share one set of build
    # tools, whose fixed paths let ccache serve both.
    builder = environment(python, folder / "builder")
    tools = tomllib.loads((source / "pyproject.toml").read_text())["build-system"]["requires"]
    pip(builder, "install", "build", *tools)
    run(builder, "-m", "build", "--sdist", "--no-isolation", "--outdir", folder, cwd=source)
    settings = "--config-settings=build-dir=build/native"
    pip(builder, "wheel", "--no-deps", settings, "--wheel-dir", folder, source)
    (packages,) = folder.glob("builder/lib/python*/site-packages")
    for route, target in [
        ("wheel", *folder.glob("*.whl")),
        ("sdist", *folder.glob("*.tar.gz")),
        ("git", f"git+{source.as_uri()}"),
    ]:
        user = environment(python, folder / route)
        lent = folder / route / packages.relative_to(folder / "builder") / "tools.pth"
        lent.write_text(str(packages))
        pip(user, "install", "--ignore-installed", "--no-build-isolation", settings, target)
        lent.unlink()
        run_examples(user, source)
        print(f"{run(user, '--version', cwd=folder).strip()}, from the {route}: ok", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve() / "scratch"
        scratch.mkdir()
        os.environ.pop("PYTHONPATH", None)
        # pip unpacks sources under TMPDIR, and ccache then sees them by relative paths.
        os.environ.update(TMPDIR=str(scratch), CCACHE_BASEDIR=str(scratch), CCACHE_NOHASHDIR="1")
        for index, python in enumerate(sys.argv[1:]):
            check(python, scratch.parent / str(index), scratch)
