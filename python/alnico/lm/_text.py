"""From text and conversations to tokens, and back."""

import json
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NoReturn

import tokenizers
from tokenizers import normalizers

Message = Mapping[str, Any]

# Two of Unicode's noncharacters, which are put inside any special token that a message spells. The
# tokenizer finds special tokens first, and only then does its normaliser take this out again.
_BREAK = "\ufdd0\ufdef"


class Text:
    """A model's tokenizer and its chat template. Each is built when it is first used.

    The tokenizer is given as JSON, or as a function that makes it. `named_tokens` are the
    template's variables, such as `bos_token`, and `stops` end an answer.
    """

    def __init__(
        self,
        tokenizer: str | Callable[[], tokenizers.Tokenizer] | None = None,
        template: str | None = None,
        named_tokens: Mapping[str, str] | None = None,
        stops: Iterable[int] = (),
    ) -> None:
        if isinstance(tokenizer, str):
            tokenizer = partial(tokenizers.Tokenizer.from_str, tokenizer)
        self._make_tokenizer, self._template_source = tokenizer, template
        self._named_tokens, self._stops = dict(named_tokens or {}), set(stops)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str]) -> "Text":
        return cls(
            metadata.get("tokenizer"),
            metadata.get("chat_template"),
            json.loads(metadata.get("named_tokens", "{}")),
            map(int, metadata.get("stop_tokens", "").split()),
        )

    def to_metadata(self) -> dict[str, str]:
        entries = {
            "tokenizer": self.tokenizer.to_str() if self._make_tokenizer else None,
            "chat_template": self._template_source,
            "named_tokens": json.dumps(self._named_tokens),
            "stop_tokens": " ".join(map(str, sorted(self.stops))),
        }
        return {key: text for key, text in entries.items() if text is not None}

    @cached_property
    def tokenizer(self) -> tokenizers.Tokenizer:
        if self._make_tokenizer is None:
            raise ValueError(
                "the model came without a tokenizer that alnico reads, so it takes only token ids"
            )
        try:
            tokenizer = self._make_tokenizer()
        except Exception as error:  # The package raises no narrower type.
            raise ValueError(f"cannot build the model's tokenizer: {error}") from None
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.add_special_tokens(
            [
                tokenizers.AddedToken(t.content, lstrip=t.lstrip, rstrip=t.rstrip, normalized=False)
                for t in tokenizer.get_added_tokens_decoder().values()
                if t.special and t.normalized
            ]
        )
        own = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([normalizers.Replace(_BREAK, ""), *own])
        return tokenizer

    @cached_property
    def stops(self) -> set[int]:
        end = self._named_tokens.get("eos_token") if self._make_tokenizer else None
        token = self.tokenizer.token_to_id(end) if end else None
        return self._stops if token is None else self._stops | {token}

    def encode(self, text: str, add_special_tokens: bool = True) -> list[int]:
        text.encode()  # Names any lone surrogate, which the tokenizer would not.
        return self.tokenizer.encode(text, add_special_tokens=add_special_tokens).ids

    def encode_chat(self, messages: Sequence[Message], variables: Mapping[str, Any]) -> list[int]:
        """The conversation up to where the assistant's next answer begins."""
        import jinja2

        if isinstance(messages, str | Mapping):
            raise TypeError(f"chat: expected a list of messages, got {messages!r:.80}")
        checked = [_checked(message) for message in messages]
        if not checked:
            raise ValueError("chat: expected at least one message")
        given = self._as_text({**variables, "messages": checked})
        try:
            text = self._template.render(
                self._named_tokens | {"add_generation_prompt": True} | given
            )
        except (jinja2.TemplateError, ArithmeticError, RecursionError, TypeError) as error:
            raise ValueError(f"the model's chat template failed: {error}") from None
        return self.encode(text, add_special_tokens=False)

    def decode(self, tokens: Iterable[int], after: Sequence[int] = ()) -> Iterator[str]:
        """The text that `tokens` add to those of `after`, in pieces of whole characters."""
        stream = tokenizers.decoders.DecodeStream(list(after), skip_special_tokens=True)
        held: list[int] = []
        for token in tokens:
            held.append(token)
            if piece := stream.step(self.tokenizer, token):
                held.clear()
                yield piece
        if rest := self.tokenizer.decode(held):
            yield rest

    @cached_property
    def _template(self) -> Any:
        from jinja2.sandbox import ImmutableSandboxedEnvironment

        if not self._template_source:
            raise ValueError("the model has no chat template, but `generate` can continue a text")
        # Templates are written for the settings and helpers that transformers gives them.
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals.update(raise_exception=_refuse, strftime_now=time.strftime)
        # These tags only mark the assistant's words for training.
        source = re.sub(r"(\{%-?\s*(?:end)?)generation\b", r"\1with", self._template_source)
        return environment.from_string(source)

    @cached_property
    def _special_starts(self) -> re.Pattern[str]:
        """Matches the first character of each special token."""
        added = self.tokenizer.get_added_tokens_decoder().values()
        spellings = "|".join(re.escape(token.content) for token in added if token.special)
        return re.compile(f"(?={spellings or '(?!)'}).", re.DOTALL)

    def _as_text(self, value: Any) -> Any:
        """`value`, in whose strings the tokenizer will find no special token."""
        if isinstance(value, str):
            return self._special_starts.sub(rf"\g<0>{_BREAK}", value)
        if isinstance(value, Mapping):
            return {self._as_text(key): self._as_text(item) for key, item in value.items()}
        return [self._as_text(item) for item in value] if isinstance(value, list | tuple) else value


def _checked(message: Message) -> Message:
    """The message with its content as one string, if it came in parts."""
    if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
        raise TypeError(f"chat: expected a dict with a 'role' and a 'content', got {message!r:.80}")
    content = message.get("content")
    if isinstance(content, str) or (content is None and "tool_calls" in message):
        return message
    try:
        return {**message, "content": "".join(part["text"] for part in message["content"])}
    except (KeyError, TypeError):
        raise TypeError(f"chat: expected text for 'content', got {content!r:.80}") from None


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Unlike Jinja's own filter, this leaves HTML's characters as they are."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _refuse(reason: str) -> NoReturn:
    raise ValueError(f"the model's chat template refuses the conversation: {reason}")
