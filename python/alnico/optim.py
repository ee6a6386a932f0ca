"""Optimisers, with PyTorch's update rules and defaults. All their state is in variables."""

from collections.abc import Iterable, Mapping, Sequence

from . import _core
from ._core import Tensor
from ._ops.creation import zeros
from ._ops.elementwise import sqrt
from ._tracing.gradient import require_loss
from ._tracing.jit import in_order, jit
from ._tracing.variable import Variable
from ._typing import TensorLike
from .nn._module import Module

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]

_Parameters = Module | Mapping[str, Variable] | Iterable[Variable]


class Optimizer:
    """The base of optimisers, for a module's parameters, or for variables in a dict or a list.

    `lr` and `step` are variables, so a schedule can assign `lr` without a new compilation.
    """

    def __init__(self, parameters: _Parameters, lr: float, weight_decay: float) -> None:
        _require_range("lr", lr)
        _require_range("weight_decay", weight_decay)
        if isinstance(parameters, Module):
            parameters = parameters.parameters()
        named = isinstance(parameters, Mapping)
        given = list(parameters.values() if isinstance(parameters, Mapping) else parameters)
        if not given or not all(isinstance(x, Variable) for x in given):
            raise TypeError("expected at least one parameter, each of them an al.Variable")
        if len(set(map(id, given))) < len(given):
            raise ValueError("a parameter is given twice")
        names = list(map(str, parameters)) if named else [x.name for x in given]
        if not all(names) or len(set(names)) < len(names):
            names = [str(index) for index in range(len(given))]
        self._parameters = dict(zip(names, given, strict=True))
        self._lr = Variable(lr, "optimizer.lr", dtype="float64", trainable=False)
        self.step = Variable(0, "optimizer.step")
        self._weight_decay = weight_decay
        self._slots: list[Variable] = []
        self._update = jit(self._apply)

    @property
    def lr(self) -> Variable:
        """The learning rate. Setting this assigns to the variable."""
        return self._lr

    @lr.setter
    def lr(self, value: TensorLike) -> None:
        if value is not self._lr:
            self._lr.assign(_core.apply("astype", value, dtype="float64"))

    def variables(self) -> dict[str, Variable]:
        """Its own state by name, without the parameters."""
        return {x.name: x for x in (self._lr, self.step, *self._slots)}

    def update(self, gradients: Mapping[str, TensorLike] | Sequence[TensorLike], /) -> Tensor:
        """Takes one step, given a gradient for each parameter by name or in order.

        It returns the number of steps so far, which in a plain graph is the target to run.
        """
        if not isinstance(gradients, Mapping):
            if len(gradients) != len(self._parameters):
                raise ValueError(
                    f"expected {len(self._parameters)} gradients, got {len(gradients)}"
                )
            gradients = dict(zip(self._parameters, gradients, strict=True))
        if missing := [name for name in self._parameters if name not in gradients]:
            raise ValueError(f"there is no gradient for {', '.join(map(repr, missing))}")
        steps: Tensor = self._update(
            [_core.as_tensor(gradients[name]) for name in self._parameters]
        )
        return steps

    def minimize(self, loss: Tensor, /) -> Tensor:
        """Takes one step down the gradient of a traced scalar, and returns that scalar."""

        def descend() -> Tensor:
            self.update(_core.gradients([require_loss(loss)], [None], self._parameters.values()))
            return loss

        result: Tensor = in_order([loss], descend)
        return result

    def _apply(self, gradients: Sequence[Tensor]) -> Tensor:
        steps = self.step.assign(self.step + 1)
        for (name, parameter), gradient in zip(self._parameters.items(), gradients, strict=True):
            if gradient.shape != parameter.shape:
                raise ValueError(
                    f"{name}: expected a gradient of shape {parameter.shape}, got {gradient.shape}"
                )
            wide = _working_type(parameter)
            moved = self._moved(name, _as(wide, parameter), _as(wide, gradient))
            parameter.assign(_as(parameter.dtype, moved))
        return steps

    def _moved(self, name: str, parameter: Tensor, gradient: Tensor) -> Tensor:
        """The new value of a parameter."""
        raise NotImplementedError

    def _add_slots(self, slot: str) -> dict[str, Variable]:
        slots = {
            name: Variable(
                _core.untraced(lambda x=x: zeros(x.shape, dtype=_working_type(x))),  # type: ignore[misc]
                f"optimizer.{slot}.{name}",
                trainable=False,
            )
            for name, x in self._parameters.items()
        }
        self._slots += slots.values()
        return slots


class SGD(Optimizer):
    """Stochastic gradient descent, with optional momentum and L2 penalty."""

    def __init__(
        self,
        parameters: _Parameters,
        lr: float = 1e-3,
        momentum: float = 0.0,
        *,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        super().__init__(parameters, lr, weight_decay)
        _require_range("momentum", momentum)
        if nesterov and not momentum:
            raise ValueError("nesterov needs a momentum")
        self._momentum, self._nesterov = momentum, nesterov
        self._velocities = self._add_slots("momentum") if momentum else {}

    def _moved(self, name: str, parameter: Tensor, gradient: Tensor) -> Tensor:
        if self._weight_decay:
            gradient = gradient + self._weight_decay * parameter
        if self._momentum:
            velocity = self._velocities[name]
            velocity.assign(self._momentum * velocity + gradient)
            gradient = gradient + self._momentum * velocity if self._nesterov else velocity
        return parameter - _as(parameter.dtype, self.lr) * gradient


class Adam(Optimizer):
    """Adam, whose weight decay is an L2 penalty. `amsgrad` divides by the largest square so far."""

    _decouples = False

    def __init__(
        self,
        parameters: _Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(parameters, lr, weight_decay)
        _require_range("eps", eps)
        for beta in betas:
            _require_range("betas", beta, 1)
        self._betas, self._eps = betas, eps
        self._means, self._squares = self._add_slots("exp_avg"), self._add_slots("exp_avg_sq")
        self._peaks = self._add_slots("max_exp_avg_sq") if amsgrad else {}

    def _moved(self, name: str, parameter: Tensor, gradient: Tensor) -> Tensor:
        dtype, (first, second) = parameter.dtype, self._betas
        if self._weight_decay and self._decouples:
            parameter = parameter * _as(dtype, 1 - self.lr * self._weight_decay)
        elif self._weight_decay:
            gradient = gradient + self._weight_decay * parameter
        mean, square = self._means[name], self._squares[name]
        power = gradient * _core.apply("conj", gradient)
        mean.assign(first * mean + (1 - first) * gradient)
        square.assign(second * square + (1 - second) * power)
        if self._peaks:
            peak = self._peaks[name]
            peak.assign(_as(dtype, _core.apply("maximum", abs(peak), abs(square))))
            square = peak
        # Both corrections for the zero start go into two scalars.
        steps = _as("float64", self.step)
        root = sqrt(1 - second**steps)
        rate = self.lr * root / (1 - first**steps)
        return parameter - _as(dtype, rate) * mean / (sqrt(square) + _as(dtype, self._eps * root))


class AdamW(Adam):
    """Adam, whose weight decay shrinks the parameters directly."""

    _decouples = True

    def __init__(
        self,
        parameters: _Parameters,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
        amsgrad: bool = False,
    ) -> None:
        super().__init__(parameters, lr, betas, eps, weight_decay, amsgrad)


def _as(dtype: _core.DType | str, x: TensorLike) -> Tensor:
    return _core.apply("astype", x, dtype=dtype)


def _working_type(parameter: Tensor) -> _core.DType:
    # Half types would lose small updates, and small squares.
    return _core.promote(parameter.dtype, "float32")


def _require_range(name: str, value: float, end: float = float("inf")) -> None:
    if not 0 <= value < end:
        raise ValueError(f"expected '{name}' in [0, {end}), got {value}")
