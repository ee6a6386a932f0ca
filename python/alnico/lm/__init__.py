"""Run language models. This module needs the `lm` extra."""

from importlib.util import find_spec as _find_spec

# Each is imported when a model first needs it, which spares the others' start-up time.
for _package in ("gguf", "huggingface_hub", "jinja2", "tokenizers"):
    if _find_spec(_package) is None:
        raise ModuleNotFoundError(
            f"alnico.lm needs the '{_package}' package: pip install 'alnico[lm]'", name=_package
        )

from ._loading import load  # noqa: E402
from ._model import Model  # noqa: E402

__all__ = ["Model", "load"]
