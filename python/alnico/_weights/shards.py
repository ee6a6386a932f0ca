"""Finding the files of a model. It is imported on first use, since `pathlib` is slow to import."""

import json
import os
from collections.abc import Mapping
from pathlib import Path

_INDEX_SUFFIX = ".safetensors.index.json"


def find_weights(given: str | os.PathLike[str]) -> Path:
    """The file or the index that a path stands for."""
    path = Path(os.fsdecode(given))
    if not path.is_dir():
        return path
    files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
    for suffix in (_INDEX_SUFFIX, ".safetensors"):
        found = [file for file in files if file.name.lower().endswith(suffix)]
        if len(found) == 1 or path / f"model{suffix}" in found:
            return found[0] if len(found) == 1 else path / f"model{suffix}"
    raise IsADirectoryError(
        f"cannot read '{path}': it is not a regular file, nor a folder with one safetensors file "
        "or index"
    )


def read_index(path: Path, wanted: set[str] | None) -> Mapping[Path, set[str] | None]:
    """The names to read from each shard."""
    try:
        listed = json.loads(path.read_bytes())["weight_map"]
        places = {name: Path(file) for name, file in listed.items()}
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise ValueError(f"'{path}' is not JSON with a 'weight_map' from names to files") from None
    shards: dict[Path, set[str]] = {}
    for name, file in places.items():
        if file.is_absolute() or ".." in file.parts:
            raise ValueError(f"'{path}' names the shard '{file}', which is outside its folder")
        if wanted is None or name in wanted:
            shards.setdefault(path.parent / file, set()).add(name)
    return shards


def names_in(file: Path) -> set[str]:
    """The tensors that the header of a valid file lists."""
    with file.open("rb") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
    return header.keys() - {"__metadata__"}
