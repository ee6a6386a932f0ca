"""Layers, with PyTorch's arguments, variable names and initial distributions.

`al.random.seed` sets the initial values.
"""

import math
from collections.abc import Callable, Sequence
from inspect import signature
from typing import Any, ClassVar

from alnico._core import Tensor
from alnico._ops.creation import ones, zeros
from alnico._tracing.jit import in_order
from alnico._tracing.variable import Variable
from alnico._typing import Axes, TensorLike

from .. import _core, random
from ._dropout import dropout
from ._module import Module
from ._normalization import batch_norm, group_norm, layer_norm, rms_norm
from ._products import embedding, linear
from ._windows import conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d


def drawn(draw: Callable[[], Any]) -> Variable:
    return Variable(_core.untraced(draw))


def uniform(shape: Sequence[int], fan_in: int) -> Variable:
    bound = 1 / math.sqrt(max(fan_in, 1))
    return drawn(lambda: random.uniform(-bound, bound, shape))


def filled(fill: Callable[..., Tensor], shape: Axes, trainable: bool = True) -> Variable:
    return Variable(_core.untraced(lambda: fill(shape)), trainable=trainable)


class Linear(Module):
    """`x @ weight.mT + bias`."""

    _linear_weights = ("weight",)

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        self.weight = uniform((out_features, in_features), in_features)
        self.bias = uniform((out_features,), in_features) if bias else None

    def __call__(self, x: TensorLike, /) -> Tensor:
        return linear(x, self.weight, self.bias)


class Embedding(Module):
    """A table with a vector for each index."""

    def __init__(self, num_embeddings: int, embedding_dim: int) -> None:
        self.weight = drawn(lambda: random.normal(size=(num_embeddings, embedding_dim)))

    def __call__(self, indices: TensorLike, /) -> Tensor:
        return embedding(indices, self.weight)


def _kernel(layer: Any, inputs: int, outputs: int, size: Axes, groups: int) -> tuple[int, ...]:
    kernel = (size,) * layer._axes if isinstance(size, int) else tuple(size)
    if groups < 1 or inputs % groups or outputs % groups or len(kernel) != layer._axes:
        raise ValueError(
            f"{type(layer).__name__}: cannot make {groups} groups from {inputs} to "
            f"{outputs} channels with a kernel of {kernel}"
        )
    return kernel


class _Conv(Module):
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Axes,
        stride: Axes = 1,
        padding: Axes | str = 0,
        dilation: Axes = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        kernel = _kernel(self, in_channels, out_channels, kernel_size, groups)
        shape = (out_channels, in_channels // groups, *kernel)
        self.weight = uniform(shape, math.prod(shape[1:]))
        self.bias = uniform(shape[:1], math.prod(shape[1:])) if bias else None
        self._window = (stride, padding, dilation, groups)

    def __call__(self, x: TensorLike, /) -> Tensor:
        return (conv1d, conv2d, conv3d)[self._axes - 1](x, self.weight, self.bias, *self._window)


class Conv1d(_Conv):
    """`conv1d` with a weight and a bias of its own."""

    _axes = 1


class Conv2d(_Conv):
    """`conv2d` with a weight and a bias of its own."""

    _axes = 2


class Conv3d(_Conv):
    """`conv3d` with a weight and a bias of its own."""

    _axes = 3


class _ConvTranspose(Module):
    _axes: ClassVar[int]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Axes,
        stride: Axes = 1,
        padding: Axes = 0,
        output_padding: Axes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Axes = 1,
    ) -> None:
        kernel = _kernel(self, in_channels, out_channels, kernel_size, groups)
        shape = (in_channels, out_channels // groups, *kernel)
        self.weight = uniform(shape, math.prod(shape[1:]))
        self.bias = uniform((out_channels,), math.prod(shape[1:])) if bias else None
        self._window = (stride, padding, output_padding, groups, dilation)

    def __call__(self, x: TensorLike, /) -> Tensor:
        function = (conv_transpose1d, conv_transpose2d, conv_transpose3d)[self._axes - 1]
        return function(x, self.weight, self.bias, *self._window)


class ConvTranspose1d(_ConvTranspose):
    """`conv_transpose1d` with a weight and a bias of its own."""

    _axes = 1


class ConvTranspose2d(_ConvTranspose):
    """`conv_transpose2d` with a weight and a bias of its own."""

    _axes = 2


class ConvTranspose3d(_ConvTranspose):
    """`conv_transpose3d` with a weight and a bias of its own."""

    _axes = 3


class BatchNorm(Module):
    """`batch_norm` over axis 1 of an input of any rank, with running statistics of its own."""

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        self.weight = filled(ones, num_features)
        self.bias = filled(zeros, num_features)
        self.running_mean = filled(zeros, num_features, trainable=False)
        self.running_var = filled(ones, num_features, trainable=False)
        self.eps, self.momentum = eps, momentum

    def __call__(self, x: TensorLike, /, *, training: bool = False) -> Tensor:
        state = self.running_mean, self.running_var, self.weight, self.bias
        return batch_norm(x, *state, training=training, momentum=self.momentum, eps=self.eps)


class LayerNorm(Module):
    """`layer_norm` with a weight and a bias of its own."""

    def __init__(self, normalized_shape: Axes, eps: float = 1e-5, bias: bool = True) -> None:
        self.weight = filled(ones, normalized_shape)
        self.bias = filled(zeros, normalized_shape) if bias else None
        self.eps = eps

    def __call__(self, x: TensorLike, /) -> Tensor:
        return layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """`rms_norm` with a weight of its own."""

    def __init__(self, normalized_shape: Axes, eps: float | None = None) -> None:
        self.weight = filled(ones, normalized_shape)
        self.eps = eps

    def __call__(self, x: TensorLike, /) -> Tensor:
        return rms_norm(x, self.weight.shape, self.weight, self.eps)


class GroupNorm(Module):
    """`group_norm`, with a weight and a bias of its own if it is `affine`."""

    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(
                f"GroupNorm: cannot make {num_groups} groups of {num_channels} channels"
            )
        self.weight = filled(ones, num_channels) if affine else None
        self.bias = filled(zeros, num_channels) if affine else None
        self.num_groups, self.eps = num_groups, eps

    def __call__(self, x: TensorLike, /) -> Tensor:
        return group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class Dropout(Module):
    """`dropout` with a random state of its own, which checkpoints therefore hold."""

    _unsaved = ("state",)

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"Dropout: expected a probability from 0 to 1, got {p}")
        self.p = p
        self.state = drawn(lambda: random.state(int(random.integers(2**62))))

    def __call__(self, x: TensorLike, /, *, training: bool = False) -> Tensor:
        x = _core.as_tensor(x)
        if not training or self.p == 0:
            return x
        result: Tensor = in_order([x], lambda: dropout(x, self.p, state=self.state))
        return result


class Sequential(Module):
    """Applies layers and functions in turn. Those that take `training` are given it."""

    def __init__(self, *layers: Callable[..., Any]) -> None:
        vars(self).update((str(index), layer) for index, layer in enumerate(layers))
        self._count = len(layers)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Any:
        return getattr(self, str(range(self._count)[index]))

    def __call__(self, x: Any, /, *, training: bool = False) -> Any:
        for index in range(self._count):
            layer = self[index]
            takes_mode = (
                isinstance(layer, Module)
                and callable(layer)
                and "training" in signature(layer).parameters
            )
            x = layer(x, training=training) if takes_mode else layer(x)
        return x
