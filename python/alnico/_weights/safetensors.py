"""Weight files."""

import os
from collections.abc import Iterable, Mapping
from typing import Literal, overload

from alnico import _core
from alnico._core import Tensor
from alnico._typing import TensorLike

_Path = str | os.PathLike[str]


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
    from . import shards

    if isinstance(names, str):
        raise TypeError(f"load_safetensors: expected a collection for 'names', got {names!r}")
    wanted = None if names is None else set(names)
    source = shards.find_weights(path)
    is_index = source.suffix.lower() == ".json"
    tensors: dict[str, Tensor] = {}
    metadata: dict[str, str] = {}
    for file, listed in (
        shards.read_index(source, wanted) if is_index else {source: wanted}
    ).items():
        os.stat(file)  # Raises the specific error, such as FileNotFoundError.
        found, notes = _core.load_safetensors(os.fsencode(file), mmap, listed)
        if is_index and listed and (missing := listed - found.keys()):
            raise ValueError(f"'{file}' has no tensor {min(missing)!r}, which its index lists")
        tensors |= found
        metadata |= notes
    return (tensors, metadata) if return_metadata else tensors


def list_safetensors(path: _Path) -> set[str]:
    """The names of all tensors in what `load_safetensors` has read without an error."""
    from . import shards

    source = shards.find_weights(path)
    if source.suffix.lower() == ".json":
        return {name for names in shards.read_index(source, None).values() for name in names or ()}
    return shards.names_in(source)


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
