"""Names for the kinds of argument that many functions take."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from ._core import DType, Size


class SupportsDLPack(Protocol):
    """A tensor of alnico or of another library."""

    def __dlpack__(self) -> Any: ...


Scalar: TypeAlias = bool | int | float | complex | np.generic | Size
TensorLike: TypeAlias = SupportsDLPack | Scalar
SizeLike: TypeAlias = int | Size
ShapeLike: TypeAlias = SizeLike | Sequence[SizeLike]
Axes: TypeAlias = int | Sequence[int]
DTypeLike: TypeAlias = DType | str | type | np.dtype[Any]
