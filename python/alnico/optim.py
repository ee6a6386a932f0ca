"""Optimisers, with PyTorch's update rules and defaults. All their state is in variables."""

import contextlib
import math
import operator
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from . import _core
from ._core import Tensor
from ._ops.creation import zeros
from ._ops.elementwise import isfinite, maximum, minimum, sqrt, square, where
from ._schedules import Schedule, cosine_schedule, linear_schedule, warmup_schedule
from ._tensor.inspection import isdtype
from ._tracing import tree
from ._tracing.gradient import require_loss
from ._tracing.jit import in_order, jit
from ._tracing.tree import Structured
from ._tracing.variable import Variable
from ._typing import DTypeLike, ShapeLike, TensorLike
from .nn._module import Module

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Optimizer",
    "clip_by_global_norm",
    "cosine_schedule",
    "global_norm",
    "linear_schedule",
    "warmup_schedule",
]

_Variables = Module | Mapping[str, Variable] | Iterable[Variable]
_Parameters = _Variables | Iterable[Mapping[str, Any]]
_Gradient = TensorLike | None
# From a parameter's name, value, gradient and settings to its new value.
_Rule = Callable[[str, Tensor, Tensor, "_Group"], Tensor]

# These follow PyTorch's `clip_grad_norm_` and `GradScaler`.
_NORM_EPSILON = 1e-6
_SCALE_GROWTH_STEPS = 2000


class _Group(NamedTuple):
    """The settings of some parameters."""

    lr: Any
    weight_decay: float


def global_norm(gradients: Any, /) -> Tensor:
    """The Euclidean norm of all the tensors in nested containers, in at least float32."""
    leaves: list[Any] = []
    tree.flatten(gradients, tree.is_tensor, leaves)
    parts = (abs(_as(_working_type(x), x)) for x in map(_core.as_tensor, leaves))
    return sqrt(sum((_core.apply("sum", square(x)) for x in parts), 0.0))


def clip_by_global_norm(gradients: Any, /, max_norm: float) -> Any:
    """The same containers, with all tensors scaled alike to a `global_norm` of at most this."""
    factor = minimum(max_norm / (global_norm(gradients) + _NORM_EPSILON), 1)

    def scaled(gradient: TensorLike) -> Tensor:
        x = _core.as_tensor(gradient)
        return _as(x.dtype, x * factor)

    return tree.replace(gradients, tree.is_tensor, scaled)


class Optimizer(Structured):
    """The base of optimisers, for a module's parameters, or for variables in a dict or a list.

    Parameters may also come in groups: a list of dicts with "params", and any "lr" and
    "weight_decay" of their own. Every optimiser takes these options, which act in this order:

    - `loss_scale` multiplies the loss, so that float16 gradients do not underflow. A step whose
      gradients overflow is skipped, and halves it. 2,000 good steps in a row double it.
    - `accumulate` takes one step for so many calls, with the mean of their gradients.
    - `max_grad_norm` applies `clip_by_global_norm`.
    - `schedule` maps the number of steps taken to a factor on every learning rate.

    `lr` and `step` are variables, so assigning `lr` needs no new compilation. A step leaves alone
    each parameter that has no gradient, or whose `trainable` is false at that moment.
    """

    # What an optimiser that release 0.1 pickled goes by.
    loss_scale: Variable | None = None
    _groups: Mapping[str, _Group] = MappingProxyType({})
    _accumulate = 1
    _max_grad_norm: float | None = None
    _schedule: Schedule | None = None

    def __init__(
        self,
        parameters: _Parameters,
        lr: float,
        weight_decay: float,
        *,
        loss_scale: float | None = None,
        accumulate: int = 1,
        max_grad_norm: float | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        _require_range("lr", lr)
        _require_range("weight_decay", weight_decay)
        positive = {"loss_scale": loss_scale, "max_grad_norm": max_grad_norm}
        for name, value in (positive | {"accumulate": operator.index(accumulate)}).items():
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"expected a positive '{name}', got {value}")
        # A module's frozen variables may be unfrozen later. They get their state only then.
        self._candidates: dict[str, Variable] = {}
        if isinstance(parameters, Module):
            variables = parameters.variables().items()
            self._candidates = {name: x for name, x in variables if _is_inexact(x)}
        groups = _groups_of(parameters)
        self._parameters = _by_name([member for members, _ in groups for member in members])
        self._lr = Variable(lr, "optimizer.lr", dtype="float64", trainable=False)
        self.step = Variable(0, "optimizer.step")
        self._weight_decay = weight_decay
        self._slots: list[Variable] = []
        self._finish_state()

        names = iter(self._parameters)
        self._groups = {}
        for index, (members, settings) in enumerate(groups):
            own = settings.get("lr")
            rate = self._lr if own is None else self._add_number(f"group{index}.lr", own, "float64")
            group = _Group(rate, settings.get("weight_decay", weight_decay))
            self._groups |= {next(names): group for _ in members}
        self._accumulate, self._max_grad_norm, self._schedule = accumulate, max_grad_norm, schedule
        if accumulate > 1:
            self._sums = self._add_slots("accumulated")
            self._pending = self._add_number("accumulated_calls", 0, "int64")
        if loss_scale is not None:
            self.loss_scale = self._add_number("loss_scale", loss_scale, "float32")
            self._good_steps = self._add_number("good_steps", 0, "int64")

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

        With `loss_scale`, they are those of the loss times that variable. With `accumulate`, None
        counts as zero. It returns the number of steps so far, which in a plain graph is the target
        to run.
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
        return self._minimize(loss, self.update)

    def _minimize(
        self, loss: Tensor, update: Callable[[Mapping[str, _Gradient]], Tensor]
    ) -> Tensor:
        self._admit_unfrozen()
        trained = {name: x for name, x in self._parameters.items() if x.trainable}

        def descend() -> Tensor:
            scaled = require_loss(loss)
            if self.loss_scale is not None:
                scaled = scaled * self.loss_scale
            gradients = _core.reached_gradients(scaled, trained.values())
            update(dict(zip(trained, gradients, strict=True)))
            return loss

        result: Tensor = in_order([loss], descend)
        return result

    def _apply(self, given: Mapping[str, Tensor]) -> Tensor:
        gradients = {}
        for name, gradient in given.items():
            parameter = self._parameters[name]
            if gradient.shape != parameter.shape:
                raise ValueError(
                    f"{name}: expected a gradient of shape {parameter.shape}, got {gradient.shape}"
                )
            wide = _as(_working_type(parameter), gradient)
            gradients[name] = wide if self.loss_scale is None else wide / self.loss_scale
        is_due = None
        if self._accumulate > 1:
            gradients, is_due = self._accumulated(gradients)
        if self.loss_scale is not None:
            is_due = self._rescale(self.loss_scale, isfinite(global_norm(gradients)), is_due)
        if self._max_grad_norm is not None:
            gradients = clip_by_global_norm(gradients, self._max_grad_norm)
        if is_due is None:
            self._descend(gradients)
        else:
            with self._only_if(is_due):
                self._descend(gradients)
        return _core.apply("copy", self.step)

    def _accumulated(self, gradients: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], Tensor]:
        """The means since the last step, and whether they are complete."""
        is_due = self._pending.assign((self._pending + 1) % self._accumulate) == 0
        means = {}
        for name, total in self._sums.items():
            if self._parameters[name].trainable:
                means[name] = total + gradients.get(name, 0) / self._accumulate
                total.assign(where(is_due, 0, means[name]))
        return means, is_due

    def _rescale(self, scale: Variable, is_finite: Tensor, is_due: Tensor | None) -> Tensor:
        """Adapts the loss scale where a step is due, and returns whether to take that step."""
        due: TensorLike = True if is_due is None else is_due
        is_good, overflows = is_finite & due, ~is_finite & due
        count = where(overflows, 0, self._good_steps + is_good)
        grows = count == _SCALE_GROWTH_STEPS
        self._good_steps.assign(where(grows, 0, count))
        scale.assign(
            where(overflows, scale / 2, where(grows & isfinite(scale * 2), scale * 2, scale))
        )
        return is_good

    @contextlib.contextmanager
    def _only_if(self, condition: Tensor) -> Iterator[None]:
        """Undoes the block's assignments unless the condition holds.

        Unlike a branch, this fuses with the update, and a GPU need not wait for the host.
        """
        graph = _core.current_graph()
        assert graph is not None
        trained = [x for x in self._parameters.values() if x.trainable]
        before = {x: graph.constant(x) for x in (self.step, *trained, *self._slots)}
        yield
        for variable, old in before.items():
            if graph.value_id(variable) != graph.value_id(old):
                variable.assign(where(condition, variable, old))

    def _descend(self, gradients: Mapping[str, Tensor]) -> None:
        factor = 1.0 if self._schedule is None else self._schedule(_core.apply("copy", self.step))
        self.step.assign(self.step + 1)
        moved = self._rule(gradients.keys())
        for name, gradient in gradients.items():
            parameter, master = self._parameters[name], self._masters.get(name)
            value = _as(gradient.dtype, parameter)
            if master is not None:
                # An element that someone else has assigned to no longer matches its master copy.
                value = where(_as(parameter.dtype, master) == parameter, master, value)
            lr, weight_decay = self._groups.get(name) or (self._lr, self._weight_decay)
            value = moved(name, value, gradient, _Group(lr * factor, weight_decay))
            if master is not None:
                master.assign(value)
            parameter.assign(_as(parameter.dtype, value))

    def _rule(self, names: Container[str]) -> _Rule:
        """Starts a step for these parameters, and returns what gives the new value of each."""
        return self._moved

    def _moved(self, name: str, parameter: Tensor, gradient: Tensor, group: _Group) -> Tensor:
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
            if self._accumulate > 1:
                self._sums |= self._add_slots("accumulated", unfrozen)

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

    def _add_number(self, name: str, value: float, dtype: DTypeLike) -> Variable:
        number = Variable(value, f"optimizer.{name}", dtype=dtype, trainable=False)
        number._converts = True
        self._slots.append(number)
        return number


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
        **options: Any,
    ) -> None:
        super().__init__(parameters, lr, weight_decay, **options)
        _require_range("momentum", momentum)
        if nesterov and not momentum:
            raise ValueError("nesterov needs a momentum")
        self._momentum, self._nesterov = momentum, nesterov
        self._velocities = self._add_slots("momentum") if momentum else {}

    def _add_state(self, parameters: Mapping[str, Variable]) -> None:
        if self._momentum:
            self._velocities |= self._add_slots("momentum", parameters)

    def _moved(self, name: str, parameter: Tensor, gradient: Tensor, group: _Group) -> Tensor:
        if group.weight_decay:
            gradient = gradient + group.weight_decay * parameter
        if self._momentum:
            velocity = self._velocities[name]
            velocity.assign(self._momentum * velocity + gradient)
            gradient = gradient + self._momentum * velocity if self._nesterov else velocity
        return parameter - _as(parameter.dtype, group.lr) * gradient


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
        **options: Any,
    ) -> None:
        super().__init__(parameters, lr, weight_decay, **options)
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
        gains, floors = roots / (1 - first**steps), self._eps * roots
        positions = {name: position for position, name in enumerate(self._candidates)}

        def moved(name: str, parameter: Tensor, gradient: Tensor, group: _Group) -> Tensor:
            real = _real_type(parameter)
            if group.weight_decay and self._decouples:
                parameter = parameter * _as(real, 1 - group.lr * group.weight_decay)
            elif group.weight_decay:
                gradient = gradient + group.weight_decay * parameter
            mean, square = self._means[name], self._squares[name]
            mean.assign(first * mean + (1 - first) * gradient)
            square.assign(second * square + (1 - second) * _by_parts(lambda g: g * g, gradient))
            if self._peaks:
                peak = self._peaks[name]
                peak.assign(_by_parts(maximum, peak, square))
                square = peak
            rate, floor = (_as(real, x)[positions[name]] for x in (group.lr * gains, floors))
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
        **options: Any,
    ) -> None:
        super().__init__(parameters, lr, betas, eps, weight_decay, amsgrad, **options)


_Member = tuple[str, Variable]


def _groups_of(parameters: Any) -> list[tuple[list[_Member], Mapping[str, Any]]]:
    """The named variables of each group, and its settings."""
    if not isinstance(parameters, Module | Mapping):
        parameters = list(parameters)
    if not isinstance(parameters, list) or not all(isinstance(x, Mapping) for x in parameters):
        return [(_members(parameters), {})]
    for group in parameters:
        if "params" not in group or group.keys() - {"params", "lr", "weight_decay"}:
            raise ValueError(
                "expected a group with 'params', and any of 'lr' and 'weight_decay', "
                f"got {list(group)}"
            )
        for name in group.keys() - {"params"}:
            _require_range(name, group[name])
    return [(_members(group["params"], in_group=True), group) for group in parameters]


def _members(variables: Any, in_group: bool = False) -> list[_Member]:
    if isinstance(variables, Module):
        # A group's module is part of a larger model, whose gradients go by the longer paths.
        return [(x.name if in_group else name, x) for name, x in variables.parameters().items()]
    if isinstance(variables, Mapping):
        return [(str(name), x) for name, x in variables.items()]
    listed = [variables] if isinstance(variables, Variable) else variables
    return [(getattr(x, "name", ""), x) for x in listed]


def _by_name(members: list[_Member]) -> dict[str, Variable]:
    """Keyed by the given names, or by position if one is empty or they collide."""
    given = [x for _, x in members]
    if not given or not all(isinstance(x, Variable) for x in given):
        raise TypeError("expected at least one parameter, each of them an al.Variable")
    if len(set(map(id, given))) < len(given):
        raise ValueError("a parameter is given twice")
    names = [name for name, _ in members]
    if not all(names) or len(set(names)) < len(names):
        names = [str(index) for index in range(len(given))]
    return dict(zip(names, given, strict=True))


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
