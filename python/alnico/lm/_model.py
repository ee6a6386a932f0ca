"""A loaded language model."""

import itertools
import operator
import os
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tokenizers

import alnico as al

from ._sampling import Sampler
from ._text import Message, Text

# A longer prompt goes in several runs, which bounds the memory for activations.
_MOST_TOKENS_PER_RUN = 512
# Metal compiles for each shape, so it gets only a few.
_METAL_RUN_LENGTHS = (_MOST_TOKENS_PER_RUN, 64, 8, 1)
_METAL_SPANS = (256, 1024, 2048, 4096, 8192, 16384, 32768, 65536)


class Model:
    """A language model with the cache of one conversation, from `alnico.lm.load`.

    `context` is the most tokens that it holds, and `vocabulary` the number of different ones.
    `executable` is its compiled graph, which can be explained or profiled.
    """

    __module__ = "alnico.lm"

    def __init__(self, executable: al.Executable, text: Text, context: int, device: str) -> None:
        self.executable, self.context, self.device = executable, context, device
        self.vocabulary: int = operator.index(executable.outputs[0].shape[0])  # type: ignore[arg-type]
        self._text = text
        self._has_span = executable.inputs[-1].name == "span"
        self._tokens: list[int] = []
        self._lock = threading.RLock()

    @property
    def length(self) -> int:
        """The number of tokens in the cache."""
        return len(self._tokens)

    @property
    def tokenizer(self) -> tokenizers.Tokenizer:
        """Turns text into the ids that `feed` takes, and back."""
        return self._text.tokenizer

    def feed(self, token_ids: Any) -> al.Tensor:
        """Appends tokens to the cache, and returns the next token's float32 logits.

        If it fails or is interrupted, the cache holds the tokens that it held before.
        """
        tokens = self._checked(token_ids)
        with self._lock:
            self._require_room(self.length + len(tokens))
            done = 0
            while done < len(tokens):
                run = tokens[done : done + self._run_length(len(tokens) - done)]
                logits = self._run(run, start=self.length + done)
                done += len(run)
            self._tokens += tokens.tolist()
        return logits

    def truncate(self, length: int) -> None:
        """Forgets all but the first `length` tokens."""
        with self._lock:
            if not 0 <= operator.index(length) <= self.length:
                raise ValueError(
                    f"truncate: expected a length from 0 to {self.length}, got {length}"
                )
            del self._tokens[length:]

    def generate(
        self,
        prompt: str | Sequence[int],
        max_tokens: int | None = None,
        *,
        temperature: float = 0.7,
        top_k: int | None = 40,
        top_p: float = 0.9,
        seed: int | None = None,
    ) -> Iterator[str]:
        """Continues a text, or its token ids, piece by piece until the model ends it.

        The prompt replaces what the cache holds, and any beginning that they share is not computed
        again. A `temperature` of 0 takes the likeliest token. Otherwise it is drawn from the
        `top_k` likeliest (all, for 0 or None), cut to the fewest that hold a share of `top_p`.
        """
        ids = self._text.encode(prompt) if isinstance(prompt, str) else prompt
        tokens = self._checked(ids).tolist()
        answer = self._answer(tokens, max_tokens, Sampler(temperature, top_k, top_p, seed))
        return self._text.decode(answer, after=tokens)

    def chat(
        self,
        messages: Sequence[Message],
        max_tokens: int | None = None,
        *,
        temperature: float = 0.7,
        top_k: int | None = 40,
        top_p: float = 0.9,
        seed: int | None = None,
        template_variables: Message | None = None,
    ) -> Iterator[str]:
        """Answers a whole conversation piece by piece, as `generate` continues a text.

        Each message is a dict with a "role" and a "content". Special tokens that a message spells
        are read as ordinary text. `template_variables`, such as Qwen3's `enable_thinking`, go to
        the model's chat template.
        """
        tokens = self._text.encode_chat(messages, template_variables or {})
        answer = self._answer(tokens, max_tokens, Sampler(temperature, top_k, top_p, seed))
        return self._text.decode(answer)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the graph, weights, tokenizer and template to one file, with an empty cache.

        `alnico.lm.load` reads it, and so does a C program.
        """
        executable = self.executable
        if self._has_span:
            whole = np.zeros(self.context, bool)
            executable = al.jit(
                lambda tokens, start: {"logits": self.executable(tokens, start, whole)[0]}
            ).compile(al.Spec(("count",), al.int64), al.Spec((), al.int64), optimization_level=0)
        metadata = executable.metadata | self.executable.metadata | self._text.to_metadata()
        executable.save(path, zero_variables=True, metadata=metadata)

    def __repr__(self) -> str:
        return f"<Model on {self.device}, holding {self.length} of {self.context} tokens>"

    def _checked(self, token_ids: Any) -> np.ndarray:
        tokens = np.atleast_1d(token_ids.numpy() if isinstance(token_ids, al.Tensor) else token_ids)
        if tokens.size == 0:
            raise ValueError("expected at least one token")
        if tokens.dtype.kind not in "iu":
            raise TypeError(f"expected integers for token ids, got {token_ids!r:.80}")
        if tokens.ndim != 1:
            raise ValueError(f"expected one sequence of token ids, got shape {tokens.shape}")
        if (outside := (tokens < 0) | (tokens >= self.vocabulary)).any():
            raise IndexError(
                f"token {tokens[outside][0]} is out of range for a vocabulary of {self.vocabulary}"
            )
        return tokens.astype(np.int64)

    def _require_room(self, length: int) -> None:
        if length > self.context:
            raise ValueError(
                f"the context is full: it holds {self.context} tokens, and {length} are needed"
            )

    def _run_length(self, remaining: int) -> int:
        if self.device.startswith("metal"):
            return next(length for length in _METAL_RUN_LENGTHS if length <= remaining)
        return min(remaining, _MOST_TOKENS_PER_RUN)

    def _run(self, tokens: np.ndarray, start: int) -> al.Tensor:
        inputs = [tokens, np.array(start, np.int64)]
        if self._has_span:
            spans = (span for span in _METAL_SPANS if start + len(tokens) <= span < self.context)
            inputs.append(np.zeros(next(spans, self.context), bool))
        return self.executable(*inputs)[0]

    def _answer(self, prompt: list[int], limit: int | None, sample: Sampler) -> Iterator[int]:
        """Checks the request at once, and computes each token when it is asked for."""
        if limit is not None and operator.index(limit) < 0:
            raise ValueError(f"expected 'max_tokens' of 0 or more, got {limit}")
        self._require_room(len(prompt))

        def tokens() -> Iterator[int]:
            text = list(prompt)
            while (token := sample(self._logits_after(text))) not in self._text.stops:
                text.append(token)
                yield token

        return itertools.islice(tokens(), limit)

    def _logits_after(self, text: list[int]) -> np.ndarray:
        """Makes the cache hold `text`, whatever it has been used for since the last token."""
        with self._lock:
            self._require_room(len(text))
            shared = min(self.length, len(text) - 1)
            if self._tokens[:shared] != text[:shared]:
                shared = next(i for i in range(shared) if self._tokens[i] != text[i])
            self.truncate(shared)
            return self.feed(text[shared:]).numpy()
