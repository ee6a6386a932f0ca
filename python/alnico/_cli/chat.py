"""A conversation in the terminal. Answers go to standard output, and all else to standard error."""

import contextlib
import sys
import time
from typing import Any

from alnico.lm import Model

_CLEAR = "/clear"


def converse(model: Model, system: str | None, **sampling: Any) -> int:
    """Answers each line of standard input. The exit code is 1 if a piped line got an error."""
    is_interactive = sys.stdin.isatty()
    if is_interactive:
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  Gives `input` editing and a history.
        _note(f"Ctrl-C stops an answer, {_CLEAR} starts afresh, and Ctrl-D ends.")
    opening = [] if system is None else [{"role": "system", "content": system}]
    messages, has_failed = opening, False
    while True:
        try:
            line = input("> " if is_interactive else "")
        except EOFError:
            if is_interactive:
                print()
            return int(has_failed and not is_interactive)
        if line.strip() == _CLEAR:
            messages = opening
        elif line.strip():
            asked = [*messages, {"role": "user", "content": line}]
            pieces: list[str] = []
            try:
                _answer(model, asked, pieces, sampling)
            except ValueError as error:  # Such as a full context.
                has_failed = True
                print(f"alnico: error: {error}; {_CLEAR} starts afresh", file=sys.stderr)
            if pieces:
                messages = [*asked, {"role": "assistant", "content": "".join(pieces)}]


def _answer(
    model: Model, messages: list[dict[str, str]], pieces: list[str], sampling: dict[str, Any]
) -> None:
    """Prints an answer as it comes, and keeps in `pieces` as much as came."""
    asked_at = first_at = time.perf_counter()
    first_length, ending = 0, ""
    try:
        for piece in model.chat(messages, **sampling):
            if not pieces:
                first_at, first_length = time.perf_counter(), model.length
            pieces.append(piece)
            print(piece, end="", flush=True)
    except KeyboardInterrupt:
        ending = ", stopped"
    finally:
        print(flush=True)
    if pieces:
        later = model.length - first_length
        speed = f", then {later / (time.perf_counter() - first_at):.1f} tokens/s" if later else ""
        _note(
            f"[first token in {first_at - asked_at:.2f} s{speed}{ending}; "
            f"{model.length} of {model.context} tokens of context]"
        )


def _note(text: str) -> None:
    print(f"\x1b[2m{text}\x1b[0m" if sys.stderr.isatty() else text, file=sys.stderr)
