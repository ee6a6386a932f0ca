"""Telling what a source is, and making a model of it."""

import errno
import operator
import os
import re
from pathlib import Path

import alnico as al

from ._decoder import compile_decoder
from ._folder import Folder, download
from ._model import Model
from ._text import Text
from ._weights import Checkpoint, Progress

_DEFAULT_CONTEXT = 4096
_BITS = {None: None, "int8": 8, "int4": 4}
_FIRST_CACHE = "model.layers.0.self_attn.keys"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def load(
    source: str | os.PathLike[str],
    device: str = "cpu",
    quantize: str | None = None,
    context: int | None = None,
    precision: str = "fast",
    *,
    progress: Progress | None = None,
) -> Model:
    """Loads a hub name, a Hugging Face folder, a GGUF file, or a file from `Model.save`.

    `quantize` is "int8" or "int4", or None to keep the stored types. `context` is the most tokens
    that the cache holds: by default 4096, or as many as a saved model had. Precision "fast" keeps
    the cache in a half type and lets products round their activations, unless the weights are
    float32, and "exact" does neither. `progress(done, total)` is called as tensors are read.
    """
    if quantize not in _BITS:
        raise ValueError(f"expected None, 'int8' or 'int4' for 'quantize', got {quantize!r}")
    if precision not in ("fast", "exact"):
        raise ValueError(f"expected 'fast' or 'exact' for 'precision', got {precision!r}")
    if context is not None and operator.index(context) < 1:
        raise ValueError(f"expected a 'context' of at least 1 token, got {context}")
    al.empty(0, device=device)  # A missing device is reported before anything is read.

    path = _locate(source)
    checkpoint: Checkpoint
    if path.is_dir():
        checkpoint = Folder(path)
    elif _is_gguf(path):
        from ._gguf import GgufFile

        checkpoint = GgufFile(path)
    elif quantize:
        raise ValueError(f"cannot quantise '{path}': only folders and GGUF files can be")
    else:
        return _load_saved(path, device, context, precision)
    return build(checkpoint, device, quantize, context or _DEFAULT_CONTEXT, precision, progress)


def build(
    checkpoint: Checkpoint,
    device: str = "cpu",
    quantize: str | None = None,
    context: int = _DEFAULT_CONTEXT,
    precision: str = "fast",
    progress: Progress | None = None,
) -> Model:
    executable = compile_decoder(
        checkpoint,
        device=device,
        bits=_BITS[quantize],
        context=context,
        precision=precision,
        progress=progress,
    )
    executable.metadata["context"] = str(context)
    al.trim_cache()  # The pool holds the weights' passing copies, whose sizes will not come again.
    return Model(executable, checkpoint.text, context, device)


def _locate(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser()
    if path.exists():
        return path
    names_file = path.suffix.lower() in (".gguf", ".alnico")
    if isinstance(source, str) and _HUB_NAME.fullmatch(source) and not names_file:
        return download(source)
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))


def _is_gguf(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix.lower() == ".gguf" or file.read(4) == b"GGUF"


def _load_saved(path: Path, device: str, context: int | None, precision: str) -> Model:
    # A cache in float32 marks a model that ran exactly, as it should again.
    cache = al.load_safetensors(path, names=[_FIRST_CACHE], mmap=True).get(_FIRST_CACHE)
    if cache is not None and cache.dtype == al.float32:
        precision = "exact"
    executable = al.load(path, device=device, precision=precision)
    ports = [port.name for port in executable.inputs + executable.outputs]
    if ports != ["tokens", "start", "logits"] or "context" not in executable.metadata:
        raise ValueError(f"'{path}' holds an executable, but not a language model")
    capacity = int(executable.metadata["context"])
    if context is not None and context > capacity:
        raise ValueError(
            f"'{path}' was saved with a context of {capacity} tokens, so it cannot hold {context}"
        )
    al.trim_cache()
    return Model(executable, Text.from_metadata(executable.metadata), context or capacity, device)
