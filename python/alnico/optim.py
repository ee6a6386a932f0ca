"""Optimisers, with PyTorch's update rules and defaults. All their state is in variables."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _core
from ._core import Tensor
from ._ops.creation import zeros
from ._ops.elementwise import maximum, sqrt
from ._tensor.inspection import isdtype
from ._tracing.gradient import require_loss
from ._tracing.jit import in_order, jit
from ._tracing.tree import Structured
from ._tracing.variable import Variable
from ._typing import DTypeLike, ShapeLike, TensorLike
from .nn._module import Module

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]

_Parameters = Module | Mapping[str, Variable] | Iterable[Variable]
_Gradient = TensorLike | None
# From a parameter's name, value and gradient to its new value.
_Rule = Callable[[str, Tensor, Tensor], Tensor]


class Optimizer(Structured):
    """The base of optimisers, for a module's parameters, or for variables in a dict or a list.

    `lr` and `step` are variables, so a schedule can assign `lr` without a new compilation. A step
    leaves alone each parameter that has no gradient, or whose `trainable` is false at that moment.
    """

    def __init__(self, parameters: _Parameters, lr: float, weight_decay: float) -> None:
        _require_range("lr", lr)
        _require_range("weight_decay", weight_decay)
        # A module's frozen variables may be unfrozen later. They get their state only then.
        self._candidates: dict[str, Variable] = {}
        if isinstance(parameters, Module):
            variables = parameters.variables().items()
            self._candidates = {name: x for name, x in variables if _is_inexact(x)}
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
        self._finish_state()

    def _finish_state(self) -> None:
        """Adds the state that an optimiser pickled by release 0.1 lacks."""
        self._candidates = getattr(self, "_candidates", {}) | self._parameters
        self._lr._converts = True
        self._masters: dict[str, Variable] = {}
        self._add_masters(self._parameters)
        self._update = jit(type(self)._apply)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_masters" not in state:
            self._finish_state()

    @property
    def lr(self) -> Variable:
        """The learning rate. Setting this assigns to the variable."""
        return self._lr

    @lr.setter
    def lr(self, value: TensorLike) -> None:
        if value is not self._lr:
            self._lr.assign(value)

    def variables(self) -> dict[str, Variable]:
        """Its own state by name, without the parameters."""
        self._admit_unfrozen()
        return {x.name: x for x in (self._lr, self.step, *self._slots)}

    def update(self, gradients: Mapping[str, _Gradient] | Sequence[_Gradient], /) -> Tensor:
        """Takes one step, given a gradient or None for each parameter, by name or in order.

        It returns the number of steps so far, which in a plain graph is the target to run.
        """
        self._admit_unfrozen()
        trained = [name for name, x in self._parameters.items() if x.trainable]
        if not isinstance(gradients, Mapping):
            names = trained if len(gradients) == len(trained) else list(self._parameters)
            if len(gradients) != len(names):
                raise ValueError(f"expected {len(names)} gradients, got {len(gradients)}")
            gradients = dict(zip(names, gradients, strict=True))
        if missing := [name for name in trained if name not in gradients]:
            raise ValueError(f"there is no gradient for {', '.join(map(repr, missing))}")
        present = {
            name: _core.as_tensor(gradient)
            for name in trained
            if (gradient := gradients[name]) is not None
        }
        steps: Tensor = self._update(self, present)
        return steps

    def minimize(self, loss: Tensor, /) -> Tensor:
        """Takes one step down the gradient of a traced scalar, and returns that scalar."""
        self._admit_unfrozen()
        trained = {name: x for name, x in self._parameters.items() if x.trainable}

        def descend() -> Tensor:
            gradients = _core.reached_gradients(require_loss(loss), trained.values())
            self.update(dict(zip(trained, gradients, strict=True)))
            return loss

        result: Tensor = in_order([loss], descend)
        return result

    def _apply(self, gradients: Mapping[str, Tensor]) -> Tensor:
        steps = self.step.assign(self.step + 1)
        moved = self._rule(gradients.keys())
        for name, gradient in gradients.items():
            parameter, master = self._parameters[name], self._masters.get(name)
            if gradient.shape != parameter.shape:
                raise ValueError(
                    f"{name}: expected a gradient of shape {parameter.shape}, got {gradient.shape}"
                )
            wide = _working_type(parameter)
            value = _as(wide, parameter)
            if master is not None:
                # An element that someone else has assigned to no longer matches its master copy.
                value = _core.apply(
                    "where", _as(parameter.dtype, master) == parameter, master, value
                )
            value = moved(name, value, _as(wide, gradient))
            if master is not None:
                master.assign(value)
            parameter.assign(_as(parameter.dtype, value))
        return steps

    def _rule(self, names: Container[str]) -> _Rule:
        """Starts a step for these parameters, and returns what gives the new value of each."""
        return self._moved

    def _moved(self, name: str, parameter: Tensor, gradient: Tensor) -> Tensor:
        raise NotImplementedError

    def _admit_unfrozen(self) -> None:
        unfrozen = {
            name: x
            for name, x in self._candidates.items()
            if x.trainable and name not in self._parameters
        }
        if unfrozen:
            known = self._parameters | unfrozen
            self._parameters = {name: known[name] for name in self._candidates if name in known}
            self._add_masters(unfrozen)
            self._add_state(unfrozen)

    def _add_state(self, parameters: Mapping[str, Variable]) -> None:
        """Makes the slots of some parameters."""

    def _add_masters(self, parameters: Mapping[str, Variable]) -> None:
        halves = {name: x for name, x in parameters.items() if _working_type(x) != x.dtype}
        for name, master in self._add_slots("master", halves).items():
            master._is_optional = True
            self._masters[name] = master

    def _add_slots(
        self, slot: str, parameters: Mapping[str, Variable] | None = None
    ) -> dict[str, Variable]:
        return {
            name: self._add_zeros(f"{slot}.{name}", x.shape, _working_type(x))
            for name, x in (self._parameters if parameters is None else parameters).items()
        }

    def _add_zeros(self, name: str, shape: ShapeLike, dtype: DTypeLike) -> Variable:
        initial = _core.untraced(lambda: zeros(shape, dtype=dtype))
        self._slots.append(Variable(initial, f"optimizer.{name}", trainable=False))
        return self._slots[-1]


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

    def _add_state(self, parameters: Mapping[str, Variable]) -> None:
        if self._momentum:
            self._velocities |= self._add_slots("momentum", parameters)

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

    def _finish_state(self) -> None:
        super()._finish_state()
        # Each parameter's corrections go by the steps that it took itself.
        self._skipped = self._add_zeros("skipped_steps", len(self._candidates), "int64")
        self._skipped._is_optional = True

    def _add_state(self, parameters: Mapping[str, Variable]) -> None:
        self._means |= self._add_slots("exp_avg", parameters)
        self._squares |= self._add_slots("exp_avg_sq", parameters)
        if self._peaks:
            self._peaks |= self._add_slots("max_exp_avg_sq", parameters)

    def _rule(self, names: Container[str]) -> _Rule:
        first, second = self._betas
        skips = np.array([name not in names for name in self._candidates], np.int64)
        if skips.any():
            self._skipped += skips
        # Both corrections for the zero start go into two numbers for each parameter.
        steps = _as("float64", self.step - self._skipped)
        roots = sqrt(1 - second**steps)
        rates, floors = self.lr * roots / (1 - first**steps), self._eps * roots
        positions = {name: position for position, name in enumerate(self._candidates)}

        def moved(name: str, parameter: Tensor, gradient: Tensor) -> Tensor:
            real = _real_type(parameter)
            if self._weight_decay and self._decouples:
                parameter = parameter * _as(real, 1 - self.lr * self._weight_decay)
            elif self._weight_decay:
                gradient = gradient + self._weight_decay * parameter
            mean, square = self._means[name], self._squares[name]
            mean.assign(first * mean + (1 - first) * gradient)
            square.assign(second * square + (1 - second) * _by_parts(lambda g: g * g, gradient))
            if self._peaks:
                peak = self._peaks[name]
                peak.assign(_by_parts(maximum, peak, square))
                square = peak
            rate, floor = (_as(real, x)[positions[name]] for x in (rates, floors))
            return parameter - _by_parts(lambda m, v: rate * m / (sqrt(v) + floor), mean, square)

        return moved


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


def _is_inexact(x: Tensor) -> bool:
    return isdtype(x.dtype, ("real floating", "complex floating"))


def _real_type(x: Tensor) -> _core.DType:
    return _core.apply("real", x).dtype if isdtype(x.dtype, "complex floating") else x.dtype


def _by_parts(function: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """Applies a real function. A complex parameter counts as two real ones, as in PyTorch."""
    if not isdtype(operands[0].dtype, "complex floating"):
        return function(*operands)
    parts = [function(*(_core.apply(part, x) for x in operands)) for part in ("real", "imag")]
    return _core.apply("complex", *parts)


def _working_type(parameter: Tensor) -> _core.DType:
    # Half types would lose small updates, and small squares.
    return _core.promote(parameter.dtype, "float32")


def _require_range(name: str, value: float, end: float = float("inf")) -> None:
    if not 0 <= value < end:
        raise ValueError(f"expected '{name}' in [0, {end}), got {value}")
