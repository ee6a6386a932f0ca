"""Hugging Face folders, on this machine or on the hub."""

import json
from pathlib import Path
from typing import Any

import alnico as al

from ._config import read_config
from ._text import Text
from ._weights import Checkpoint

_FILES = [
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "model*.safetensors",
    "model.safetensors.index.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
# Where a text model keeps its layers: alone, without its head, or beside a model for images.
_PREFIXES = ("model.", "language_model.model.", "model.language_model.", "")
# Pages that have been read stay resident until their files are mapped afresh.
_MOST_MAPPED_BYTES = 24 << 20


class Folder(Checkpoint):
    def __init__(self, path: Path) -> None:
        self.source, self._path = str(path), path
        if not (path / "config.json").is_file():
            raise FileNotFoundError(f"'{path}' is no model's folder: it has no config.json")
        settings = _read_json(path / "config.json")
        self.config = read_config(settings, str(path / "config.json"))
        self.text = _read_text(path, settings)
        if not any(path.glob("*.safetensors*")):
            raise FileNotFoundError(f"'{path}' has no weights in safetensors files")
        self._map()
        stored = self._mapped.keys()
        self._prefix = next((p for p in _PREFIXES if f"{p}embed_tokens.weight" in stored), "model.")
        self._head = next((name for name in stored if name.endswith("lm_head.weight")), None)
        own = tuple(self._prefix + part for part in ("embed_tokens.", "layers.", "norm."))
        self.names = {
            name
            for name in stored
            if (name.startswith(own) and not name.endswith(".inv_freq")) or name == self._head
        }

    def stored_name(self, name: str) -> str:
        if name.startswith("model."):
            return self._prefix + name.removeprefix("model.")
        return self._head or name

    def read(self, stored_name: str) -> al.Tensor:
        if self._bytes_read > _MOST_MAPPED_BYTES:
            self._map()
        tensor = self._mapped[stored_name]
        self._bytes_read += tensor.size * tensor.dtype.itemsize
        return tensor

    def _map(self) -> None:
        """Checks each shard's header against its size, and touches none of the weights."""
        self._mapped, self._bytes_read = al.load_safetensors(self._path, mmap=True), 0


def download(name: str) -> Path:
    """The folder of a model on the hub. One that was fetched before needs no network."""
    import huggingface_hub
    from huggingface_hub.errors import HFValidationError

    try:
        config = huggingface_hub.try_to_load_from_cache(name, "config.json")
        if isinstance(config, str) and _is_complete(Path(config).parent):
            return Path(config).parent
        # An architecture that cannot run is refused before its weights are fetched.
        config = huggingface_hub.hf_hub_download(name, "config.json")
        read_config(_read_json(Path(config)), name)
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=_FILES))
    except (HFValidationError, OSError) as error:
        raise FileNotFoundError(
            f"'{name}' is not a file or a folder, and the hub did not give it: {error}"
        ) from error


def _is_complete(folder: Path) -> bool:
    shards = _read_json(folder / "model.safetensors.index.json").get("weight_map", {}).values()
    needed = {"tokenizer.json", "tokenizer_config.json", *(shards or ["model.safetensors"])}
    return all((folder / name).exists() for name in needed)


def _read_json(path: Path) -> dict[str, Any]:
    """The settings in a file, of which a missing file has none."""
    try:
        settings = json.loads(path.read_bytes()) if path.exists() else {}
    except (RecursionError, ValueError) as error:
        raise ValueError(f"'{path}' is not valid JSON: {error}") from None
    if not isinstance(settings, dict):
        raise ValueError(f"'{path}' does not hold a JSON object")
    return settings


def _read_text(folder: Path, config: dict[str, Any]) -> Text:
    def contents(name: str) -> str | None:
        path = folder / name
        return path.read_text("utf-8-sig") if path.exists() else None

    settings = _read_json(folder / "special_tokens_map.json")
    settings |= _read_json(folder / "tokenizer_config.json")
    template = contents("chat_template.jinja") or settings.get("chat_template")
    if isinstance(template, list):
        template = next((t["template"] for t in template if t["name"] == "default"), None)
    named_tokens = {
        name: token.get("content", "") if isinstance(token, dict) else token
        for name, token in settings.items()
        if name.endswith("_token") and isinstance(token, str | dict)
    }
    stops: list[int] = []
    for source in config, _read_json(folder / "generation_config.json"):
        ids = source.get("eos_token_id")
        stops += [each for each in (ids if isinstance(ids, list) else [ids]) if type(each) is int]
    return Text(contents("tokenizer.json"), template, named_tokens, stops)
