"""Fail if the Python module and the library each define the identity of one of alnico's types.

On arm64 macOS the two would be different types, and `catch` and `dynamic_cast` would miss. The cure
is a key function: a virtual function that is not inline. The argument is a build folder.
"""

import re
import sys
from pathlib import Path


def identities(objects: list[Path]) -> set[str]:
    """An object has the symbol of a type's name only if it defines the type's identity."""
    pattern = re.compile(rb"_ZTS(N6alnico\w+)\0")
    names = {name.decode() for path in objects for name in pattern.findall(path.read_bytes())}
    return {name for name in names if "_GLOBAL__N_" not in name}


if __name__ == "__main__":
    everything = list(Path(sys.argv[1], "csrc").rglob("*.o"))
    module = identities([path for path in everything if "_core.dir" in path.parts])
    library = identities([path for path in everything if "_core.dir" not in path.parts])
    assert module and "N6alnico5ErrorE" in library, "the objects are missing"
    if twice := sorted(module & library):
        sys.exit(f"These types need a key function: {', '.join(twice)}")
