"""What the examples share: finding a model's files, and reporting errors."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from huggingface_hub import hf_hub_download


def model_file(model: str, name: str) -> str:
    """A file of a model that is either a local folder or a repository on the Hugging Face hub."""
    if Path(model).is_dir():
        if not (path := Path(model, name)).is_file():
            raise FileNotFoundError(f"the folder '{model}' has no file '{name}'")
        return str(path)
    try:
        return hf_hub_download(model, name)
    except Exception as error:  # The hub's errors have no common base.
        raise OSError(
            f"'{model}' is not a folder, and downloading {name} failed: {error}"
        ) from None


def positive(text: str) -> int:
    """An argument that counts something."""
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def run(program: Callable[[argparse.Namespace], None], parser: argparse.ArgumentParser) -> None:
    """Run a program on the command line's arguments. Bad input ends it with one line."""
    sys.stdout.reconfigure(errors="replace")  # The terminal may lack some of the user's letters.
    try:
        program(parser.parse_intermixed_args())
    except (OSError, ValueError, LookupError, RuntimeError) as error:
        sys.exit(f"{parser.prog}: {' '.join(str(error).split())}")
