"""Weight files."""

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, overload

from alnico import _core
from alnico._core import Tensor
from alnico._typing import TensorLike

_Path = str | os.PathLike[str]
_INDEX_SUFFIX = ".safetensors.index.json"


@overload
def load_safetensors(
    path: _Path,
    *,
    return_metadata: Literal[False] = ...,
    names: Iterable[str] | None = ...,
    mmap: bool = ...,
) -> dict[str, Tensor]: ...
@overload
def load_safetensors(
    path: _Path,
    *,
    return_metadata: Literal[True],
    names: Iterable[str] | None = ...,
    mmap: bool = ...,
) -> tuple[dict[str, Tensor], dict[str, str]]: ...
def load_safetensors(
    path: _Path,
    *,
    return_metadata: bool = False,
    names: Iterable[str] | None = None,
    mmap: bool = False,
) -> dict[str, Tensor] | tuple[dict[str, Tensor], dict[str, str]]:
    """Read a safetensors file: its tensors by name, and with `return_metadata` also its metadata.

    `path` may also be the index of a model in shards, or a folder with one file or one index. Given
    `names`, only the tensors among them are read. The tensors own their memory, or with `mmap` are
    read-only views of the file. A malformed file raises `ValueError`.
    """
    if isinstance(names, str):
        raise TypeError(f"load_safetensors: expected a collection for 'names', got {names!r}")
    wanted = None if names is None else set(names)
    source = _find_weights(Path(os.fsdecode(path)))
    is_index = source.suffix.lower() == ".json"
    tensors: dict[str, Tensor] = {}
    metadata: dict[str, str] = {}
    for file, listed in (_read_index(source, wanted) if is_index else {source: wanted}).items():
        os.stat(file)  # Raises the specific error, such as FileNotFoundError.
        found, notes = _core.load_safetensors(os.fsencode(file), mmap, listed)
        if is_index and listed and (missing := listed - found.keys()):
            raise ValueError(f"'{file}' has no tensor {min(missing)!r}, which its index lists")
        tensors |= found
        metadata |= notes
    return (tensors, metadata) if return_metadata else tensors


def list_safetensors(path: _Path) -> set[str]:
    """The names of all tensors in what `load_safetensors` has read without an error."""
    source = _find_weights(Path(os.fsdecode(path)))
    if source.suffix.lower() == ".json":
        return {name for names in _read_index(source, None).values() for name in names or ()}
    with source.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
    return header.keys() - {"__metadata__"}


def _find_weights(path: Path) -> Path:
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


def _read_index(path: Path, wanted: set[str] | None) -> Mapping[Path, set[str] | None]:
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


def save_safetensors(
    path: _Path, tensors: Mapping[str, TensorLike], *, metadata: Mapping[str, str] | None = None
) -> None:
    """Write tensors by name, and text metadata. If saving fails, an existing file stays whole."""
    metadata = dict(metadata or {})
    for text in (*tensors, *metadata, *metadata.values()):
        if not isinstance(text, str):
            raise TypeError(f"save_safetensors: expected text for names and metadata, got {text!r}")
    converted = {name: _core.as_tensor(tensor) for name, tensor in tensors.items()}
    _core.save_safetensors(os.fsencode(path), converted, metadata)
