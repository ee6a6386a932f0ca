"""Includes follow the layers of docs/architecture.md, and the layers' names do not collide."""

import re
from collections import Counter
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "csrc"
SOURCES = [path for path in SOURCE.rglob("*") if path.suffix in (".h", ".cpp", ".mm")]
# Each may include itself and those before it. Folders in one entry do not know each other.
LAYERS = ["core", "ir", "ops", "passes", "backends", "runtime", "capi bindings"]
RANKS = {folder: rank for rank, layer in enumerate(LAYERS) for folder in layer.split()}
# What the innermost parts of the CPU back end are confined to.
CONFINED = {
    "backends/cpu/simd/": (
        "backends/cpu/simd/",
        "core/bit_planes.h",
        "core/dtype_enum.h",
        "core/philox.h",
        "core/zero_rows.h",
    ),
    "backends/cpu/kernels/": ("backends/cpu/kernels/", "backends/cpu/simd/", "core/"),
    "backends/cpu/linalg/": ("backends/cpu/linalg/", "backends/cpu/kernels/", "core/"),
}
DEFINITION = re.compile(r"(?:struct|class|union|enum class|enum) (\w+) [^;]*\{")


def is_allowed(source, header):
    (layer, part, *_), (other, other_part, *_) = source.split("/"), header.split("/")
    if not all(header.startswith(to) for own, to in CONFINED.items() if source.startswith(own)):
        return False
    if layer == other:
        return layer != "backends" or part == other_part
    return RANKS[other] < RANKS[layer]


def test_includes_point_up():
    includes = [
        (path.relative_to(SOURCE).as_posix(), header)
        for path in SOURCES
        for header in re.findall(r'^#(?:include|import) "(.+)"', path.read_text(), re.MULTILINE)
        if (SOURCE / header).exists()
    ]
    assert len(includes) > 500
    assert not [pair for pair in includes if not is_allowed(*pair)]


def types_defined(path):
    """The qualified names of a file's types, but for those in unnamed namespaces."""
    scopes = []
    for line in path.read_text().splitlines():
        if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
            scopes.append(opened[1])
        elif line.startswith("}  // namespace"):
            scopes.pop()
        elif all(scopes) and (defined := DEFINITION.match(line)):
            yield "::".join([*scopes, defined[1]])


def test_no_two_types_share_a_name():
    """No compiler sees both, and the linker would give them one destructor."""
    counts = Counter(name for path in SOURCES for name in set(types_defined(path)))
    assert len(counts) > 200
    assert not [name for name, count in counts.items() if count > 1]
