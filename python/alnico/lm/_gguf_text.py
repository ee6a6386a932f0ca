"""The tokenizer and the chat template of a GGUF file."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from gguf import TokenType
from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
)

from ._text import Text

# A file names the rule that cuts text into words, which these patterns spell out.
_CONTRACTIONS = r"'s|'t|'re|'ve|'m|'ll|'d"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_WORDS = rf"(?i:{_CONTRACTIONS})|{_LEAD}\p{{L}}+"
_CASED_WORDS = rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_SIGNS = r" ?[^\s\p{L}\p{N}]+"
_GPT2 = rf"{_CONTRACTIONS}| ?\p{{L}}+| ?\p{{N}}+|{_SIGNS}|\s+(?!\S)|\s+"
_SPLITS = {
    "gpt-2": [_GPT2],
    "smollm": [r"\p{N}", _GPT2],
    "llama-bpe": [rf"{_WORDS}|\p{{N}}{{1,3}}|{_SIGNS}[\r\n]*|{_SPACES}"],
    "qwen2": [rf"{_WORDS}|\p{{N}}|{_SIGNS}[\r\n]*|{_SPACES}"],
    "tekken": [rf"{_CASED_WORDS}|\p{{N}}|{_SIGNS}[\r\n/]*|{_SPACES}"],
}
_SAME_SPLIT = {
    "default": "gpt-2",
    "deepseek-r1-qwen": "qwen2",
    "falcon3": "llama-bpe",
    "llama-v3": "llama-bpe",
    "llama3": "llama-bpe",
    "pixtral": "tekken",
}
# These take a word that is in the vocabulary whole, and begin each text with a token.
_LIKE_LLAMA_3 = ("llama-bpe", "tekken")
# A file may list only one of the tokens with which its model ends a turn.
_ENDINGS = ("<|eot_id|>", "<|im_end|>", "<end_of_turn>", "<|endoftext|>", "<|end_of_text|>")
_SPACE = "\N{LOWER ONE EIGHTH BLOCK}"  # As SentencePiece writes it.


def read_text(header: Mapping[str, Any]) -> Text:
    prefix = "tokenizer.ggml."
    settings = {key.removeprefix(prefix): header[key] for key in header if key.startswith(prefix)}
    tokens = settings.get("tokens")
    if not isinstance(tokens, list):
        return Text()
    ids = {
        role: token
        for role in ("bos", "eos", "eot", "eom")
        if type(token := settings.get(f"{role}_token_id")) is int and 0 <= token < len(tokens)
    }
    stops = [token for role, token in ids.items() if role != "bos"]
    stops += [tokens.index(ending) for ending in _ENDINGS if ending in tokens]
    named_tokens = {f"{role}_token": tokens[token] for role, token in ids.items()}
    make = partial(_tokenizer, settings, ids.get("bos"))
    return Text(make, header.get("tokenizer.chat_template"), named_tokens, stops)


def _tokenizer(settings: Mapping[str, Any], first_token: int | None) -> Tokenizer:
    tokens, kind = settings["tokens"], settings.get("model")
    split = _SAME_SPLIT.get(name := settings.get("pre", "default"), name)
    types = settings["token_type"].tolist() if "token_type" in settings else [1] * len(tokens)
    vocabulary = {token: index for index, token in enumerate(tokens)}
    if kind == "llama":
        tokenizer = _sentence_piece(settings, vocabulary, types)
    elif kind == "gpt2":
        tokenizer = _byte_level(settings, vocabulary, split)
    else:
        raise ValueError(f"its kind, {kind!r}, is not 'llama' or 'gpt2'")

    special = (TokenType.CONTROL, TokenType.UNKNOWN)
    whole = {*special, TokenType.USER_DEFINED}
    tokenizer.add_tokens(
        [
            AddedToken(token, special=token_type in special, normalized=False)
            for token, token_type in zip(tokens, types, strict=True)
            if token_type in whole
        ]
    )
    begins = settings.get("add_bos_token", kind == "llama" or split in _LIKE_LLAMA_3)
    if begins and first_token is not None:
        first = {"id": "first", "ids": [first_token], "tokens": [tokens[first_token]]}
        tokenizer.post_processor = processors.TemplateProcessing("first $A", special_tokens=[first])
    return tokenizer


def _byte_level(settings: Mapping[str, Any], vocabulary: dict[str, int], split: str) -> Tokenizer:
    if split not in _SPLITS:
        raise ValueError(f"its pre-tokenizer, {split!r}, is not one of {', '.join(_SPLITS)}")
    merges = [tuple(merge.split(" ")) for merge in settings["merges"]]
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=split in _LIKE_LLAMA_3))
    cuts = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in _SPLITS[split]]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*cuts, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _sentence_piece(
    settings: Mapping[str, Any], vocabulary: dict[str, int], types: list[int]
) -> Tokenizer:
    """SentencePiece joins the neighbours that give the best-scoring piece, which is a merge."""
    tokens, scores = settings["tokens"], settings["scores"]
    merges = [
        (piece[:cut], piece[cut:])
        for index in (-scores).argsort(kind="stable").tolist()
        if types[index] == TokenType.NORMAL
        for piece in [tokens[index]]
        for cut in range(1, len(piece))
        if piece[:cut] in vocabulary and piece[cut:] in vocabulary
    ]
    unknown = tokens[types.index(TokenType.UNKNOWN)] if TokenType.UNKNOWN in types else None
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token=unknown, byte_fallback=True))
    encoding: list[Any] = [normalizers.Replace(" ", _SPACE)]
    decoding = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    if settings.get("add_space_prefix", True):
        encoding.append(normalizers.Prepend(_SPACE))
        decoding.append(decoders.Strip(" ", left=1))
    tokenizer.normalizer = normalizers.Sequence(encoding)
    tokenizer.decoder = decoders.Sequence(decoding)
    return tokenizer
