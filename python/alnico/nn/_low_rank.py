"""A weight matrix with a low-rank update."""

import math
from typing import Any

from alnico import _core
from alnico._core import Tensor, apply
from alnico._ops.creation import astype, zeros
from alnico._ops.quantized_matrix import QuantizedMatrix
from alnico._tracing.variable import Variable
from alnico._typing import TensorLike

from .. import random
from ._module import Module


class LoRA(Module):
    """The matrix `base + alpha / rank * lora_B @ lora_A`, of which only the two factors train.

    `nn.linear` and `nn.embedding` take one as their weight, and never form the sum. `base` is a
    variable, which this freezes, or a `QuantizedMatrix`. `lora_B` starts at zero.
    """

    def __init__(
        self, base: Variable | QuantizedMatrix, rank: int = 8, alpha: float = 16.0
    ) -> None:
        if len(base.shape) != 2 or rank < 1:
            raise ValueError(
                f"LoRA: expected a matrix and a positive rank, got shape {base.shape} and {rank}"
            )
        rows, columns = base.shape
        bound = 1 / math.sqrt(max(columns, 1))
        self.base, self.scale = base, alpha / rank
        self.dtype = base.dtype if isinstance(base, Variable) else _core.dtype("float32")
        self.lora_A = Variable(
            _core.untraced(lambda: random.uniform(-bound, bound, (rank, columns)))
        )
        self.lora_B = Variable(_core.untraced(lambda: zeros((rows, rank))))
        if isinstance(base, Variable):
            base.trainable = False

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the matrix."""
        return self.base.shape

    def merged(self) -> Tensor:
        """The whole matrix as one tensor."""
        base = self.base.dequantize() if isinstance(self.base, QuantizedMatrix) else self.base
        return astype(base + self.lora_B @ (self.scale * self.lora_A), self.dtype, copy=False)

    def _parts(self) -> dict[str, Any]:
        # The base keeps the weight's own path, so its checkpoints still load.
        return {"": self.base, "lora_A": self.lora_A, "lora_B": self.lora_B}

    def _multiply(self, x: TensorLike, transposed: bool) -> Tensor:
        """`x` times the matrix, or times its transpose."""
        if isinstance(self.base, QuantizedMatrix):
            y = self.base._apply("quantized_matmul", x, transposed=transposed)
        else:
            y = apply("matmul", x, self.base.mT if transposed else self.base)
        a, b = (astype(factor, y.dtype, copy=False) for factor in (self.lora_A, self.lora_B))
        first, second = (a.mT, b.mT) if transposed else (b, a)
        return y + (apply("matmul", x, first) * self.scale) @ second

    def _take(self, indices: TensorLike) -> Tensor:
        if isinstance(self.base, QuantizedMatrix):
            rows = self.base._apply("quantized_take", indices)
        else:
            rows = apply("take", self.base, indices, axis=0)
        update = (apply("take", self.lora_B, indices, axis=0) * self.scale) @ self.lora_A
        return astype(rows + update, self.dtype, copy=False)


def dense(weight: Any) -> Any:
    """A weight for a function that knows nothing of `LoRA`."""
    return weight.merged() if isinstance(weight, LoRA) else weight
