"""Weights on their way from a file into a graph, one at a time, so that none is held twice."""

import dataclasses
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import alnico as al

from ._config import Config
from ._text import Text

Matrix = al.Tensor | al.QuantizedMatrix
Progress = Callable[[int, int], object]

EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
_GROUP_SIZE = 32
# Rounding the matrix that gives the logits costs more accuracy than rounding any other.
_HEAD_BITS = 8


class Checkpoint(ABC):
    """A model as its files have it."""

    source: str
    config: Config
    text: Text
    names: Collection[str]  # Of the tensors that the decoder must use.

    def stored_name(self, name: str) -> str:
        """What these files call the tensor that Hugging Face's models call `name`."""
        return name

    @abstractmethod
    def read(self, stored_name: str) -> Matrix:
        """One tensor, whose memory or mapped pages are given back soon after it is dropped."""


class Weights:
    """Gives the decoder a checkpoint's tensors as constants of `graph`, quantised to `bits`."""

    def __init__(
        self, checkpoint: Checkpoint, graph: al.Graph, bits: int | None, progress: Progress | None
    ) -> None:
        self._checkpoint, self._graph, self._bits = checkpoint, graph, bits
        self._progress = progress
        self._unused = set(checkpoint.names)

    def __contains__(self, name: str) -> bool:
        return self._checkpoint.stored_name(name) in self._checkpoint.names

    def vector(self, name: str, size: int) -> al.Tensor:
        """As float32, and not yet part of the graph."""
        vector = self._read(name, (size,))
        assert isinstance(vector, al.Tensor)
        return al.astype(vector, al.float32)

    def matrices(self, rows: Mapping[str, int], columns: int) -> list[Matrix]:
        """The named matrices. Neighbours of one format are joined, to be applied in one product."""
        parts = [
            _quantized(self._read(name, (count, columns)), self._bits)
            for name, count in rows.items()
        ]
        return [self._constant(list(run)) for _, run in itertools.groupby(parts, _format)]

    def embedding_and_head(self) -> tuple[Matrix, Matrix]:
        config = self._checkpoint.config

        def table(name: str, bits: int | None) -> Matrix:
            stored = self._read(name, (config.vocabulary, config.width))
            return self._constant([_quantized(stored, bits)])

        head_bits = self._bits and _HEAD_BITS
        if config.ties_embeddings:
            self._unused.discard(self._checkpoint.stored_name(HEAD))
            shared = table(EMBEDDING, head_bits)
            return shared, shared
        return table(EMBEDDING, self._bits), table(HEAD, head_bits)

    def require_all_used(self) -> None:
        if self._unused:
            raise ValueError(
                f"'{self._checkpoint.source}' has the tensor '{min(self._unused)}', "
                "for which its configuration has no place"
            )

    def _read(self, name: str, shape: tuple[int, ...]) -> Matrix:
        checkpoint = self._checkpoint
        name = checkpoint.stored_name(name)
        if name not in checkpoint.names:
            raise ValueError(f"'{checkpoint.source}' lacks the tensor '{name}'")
        tensor = checkpoint.read(name)
        subject = f"the tensor '{name}' of '{checkpoint.source}'"
        if tensor.shape != shape:
            raise ValueError(
                f"{subject} has shape {tensor.shape}, but the configuration needs {shape}"
            )
        if isinstance(tensor, al.Tensor) and not al.isdtype(tensor.dtype, "real floating"):
            raise ValueError(f"{subject} has the type {tensor.dtype.name}, which is not a float")
        self._unused.discard(name)
        if self._progress:
            self._progress(len(checkpoint.names) - len(self._unused), len(checkpoint.names))
        return tensor

    def _constant(self, parts: Sequence[Any]) -> Any:
        """Matrices of one format, one below the other."""
        first = parts[0]
        if isinstance(first, al.Tensor):
            return self._graph.constant(al.concat(parts) if len(parts) > 1 else first)
        tensors = {
            field: self._constant([getattr(part, field) for part in parts])
            for field, value in vars(first).items()
            if isinstance(value, al.Tensor)
        }
        return dataclasses.replace(first, **tensors)


def _quantized(matrix: Matrix, bits: int | None) -> Matrix:
    if bits is None or matrix.shape[1] % _GROUP_SIZE:
        return matrix
    if isinstance(matrix, al.QuantizedMatrix):
        if matrix.bits <= bits:
            return matrix
        matrix = matrix.dequantize()
    return al.QuantizedMatrix.from_float(matrix, bits, _GROUP_SIZE)


def _format(part: Any) -> Any:
    """All that matrices must share to be joined."""
    if isinstance(part, al.QuantizedMatrix):
        return [_format(value) for value in vars(part).values()]
    return (part.dtype.name, part.shape[1]) if isinstance(part, al.Tensor) else part
