"""Write reference.md from the docstrings of the installed package. `make docs` runs this."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path

PAGE = Path(__file__).with_suffix(".md")
MODULES = [
    "",
    ".nn",
    ".linalg",
    ".fft",
    ".random",
    ".image",
    ".sparse",
    ".optim",
    ".distributed",
    ".lm",
    ".onnx",
    ".onnx.backend",
    ".torch",
]

# Types that users meet as results, and need not name.
RESULTS = [
    "_tracing.jit.Jitted",
    "_runtime.executable.Port",
    "_runtime.report.Profile",
    "_runtime.report.Step",
]

PREAMBLE = """# API reference

Every public Python name, with its docstring. `make docs` writes this page. Type annotations ship
with the package, and the [C headers](embedding.md) document the C API.
"""


def signature(function: object) -> str:
    """The parameters, without annotations or `self`."""
    if inspect.isclass(function) and inspect.isfunction(function.__init__):
        function = function.__init__
    elif inspect.isclass(function) and not hasattr(function, "_fields"):
        return ""  # Users do not construct it.
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return str(inspect.Signature(bare))


def describe(name: str, value: object) -> tuple[str, str]:
    text = inspect.cleandoc(value.__doc__ or "")
    # The docstring of a native method starts with its signature.
    if native := re.match(rf"{name}\(self: \w+(?:, )?(.*)\) -> .*\n*", text):
        parameters = re.sub(r": \w+ ?", "", native[1]).replace("= ", "=")
        return f"{name}({parameters})", text[native.end() :]
    return name + (signature(value) if callable(value) else ""), text


def members(kind: type) -> dict[str, object]:
    """What a class defines, or takes from a base that has no entry of its own."""
    bases = [base for base in kind.__mro__ if base is kind or base.__name__.startswith("_")]
    names = {name for base in bases for name in vars(base) if name[0] != "_" or name == "__call__"}
    fields = getattr(kind, "_fields", ())
    return {name: getattr(kind, name) for name in sorted(names.difference(fields))}


def entry(name: str, value: object, indent: str = "") -> Iterator[str]:
    title, text = describe(name, value)
    yield f"{indent}- **`{title}`**"
    yield from (f"{indent}  {line}".rstrip() for line in text.splitlines())
    for member, attribute in members(value).items() if inspect.isclass(value) else ():
        if callable(attribute) or inspect.isdatadescriptor(attribute):
            yield from entry(member, attribute, indent + "  ")


def section(name: str) -> Iterator[str]:
    module = importlib.import_module(name)
    values = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    yield from (f"## {module.__name__}", "", inspect.cleandoc(module.__doc__), "")
    if constants := [n for n, v in values.items() if not callable(v) and not inspect.ismodule(v)]:
        yield from ("Constants: " + ", ".join(f"`{n}`" for n in constants) + ".", "")
    for name, value in values.items():
        if callable(value):
            yield from entry(name, value)
    yield ""


def results() -> Iterator[str]:
    yield from (
        "## Results",
        "",
        "`jit`, `Executable.inputs` and `Executable.profile` give these.",
        "",
    )
    for path in RESULTS:
        kind = pkgutil.resolve_name(f"alnico.{path}")
        _, *lines = entry(kind.__name__, kind)
        fields = signature(kind) if hasattr(kind, "_fields") else ""
        yield from (f"- **`{kind.__name__}{fields}`**", *lines)
    yield ""


def render() -> str:
    names = [f"alnico{suffix}" for suffix in MODULES]
    links = " · ".join(f"[{name}](#{name.replace('.', '')})" for name in names)
    sections = (line for name in names for line in section(name))
    return "\n".join([PREAMBLE, links, "", *sections, *results()])


if __name__ == "__main__":
    PAGE.write_text(render())
