"""Includes follow the layers of docs/architecture.md."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "csrc"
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
        for path in SOURCE.rglob("*")
        if path.suffix in (".h", ".cpp", ".mm")
        for header in re.findall(r'^#(?:include|import) "(.+)"', path.read_text(), re.MULTILINE)
        if (SOURCE / header).exists()
    ]
    assert len(includes) > 500
    assert not [pair for pair in includes if not is_allowed(*pair)]
