"""Fourier transforms."""

from collections.abc import Sequence

from alnico import Tensor, fft
from alnico._ops.sizes import Dim

from ._registry import rule


def _norm(divisor: int, is_forward: bool) -> fft._Norm:
    """ATen says whether to divide by 1, by the root of the count, or by the count."""
    names: list[fft._Norm] = ["backward", "ortho", "forward"]
    return names[divisor if is_forward else 2 - divisor]


@rule("_fft_c2c")
def complex_to_complex(x: Tensor, axes: Sequence[int], divisor: int, is_forward: bool) -> Tensor:
    transform = fft.fftn if is_forward else fft.ifftn
    return transform(x, axes=axes, norm=_norm(divisor, is_forward)) if axes else x


@rule("_fft_r2c")
def real_to_complex(x: Tensor, axes: Sequence[int], divisor: int, is_half: bool) -> Tensor:
    return (fft.rfftn if is_half else fft.fftn)(x, axes=axes, norm=_norm(divisor, True))


@rule("_fft_c2r")
def complex_to_real(x: Tensor, axes: Sequence[int], divisor: int, last_size: Dim) -> Tensor:
    sizes = [*(x.shape[axis] for axis in axes[:-1]), last_size]
    return fft.irfftn(x, s=sizes, axes=axes, norm=_norm(divisor, False))
