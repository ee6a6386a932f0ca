"""Weight files."""

import os
from collections.abc import Mapping
from typing import Literal, overload

from alnico import _core
from alnico._core import Tensor
from alnico._typing import TensorLike

_Path = str | os.PathLike[str]


@overload
def load_safetensors(
    path: _Path, *, return_metadata: Literal[False] = ...
) -> dict[str, Tensor]: ...
@overload
def load_safetensors(
    path: _Path, *, return_metadata: Literal[True]
) -> tuple[dict[str, Tensor], dict[str, str]]: ...
def load_safetensors(
    path: _Path, *, return_metadata: bool = False
) -> dict[str, Tensor] | tuple[dict[str, Tensor], dict[str, str]]:
    """Read a safetensors file: its tensors by name, and with `return_metadata` also its metadata.

    The tensors own their memory. A malformed file raises `ValueError`.
    """
    os.stat(path)  # Raises the specific error, such as FileNotFoundError.
    tensors, metadata = _core.load_safetensors(os.fsencode(path))
    return (tensors, metadata) if return_metadata else tensors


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
