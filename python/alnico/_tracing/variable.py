"""State that lasts from one run to the next."""

from collections.abc import Callable
from typing import Any, Self

from alnico import _core
from alnico._core import Tensor, apply
from alnico._ops.creation import asarray
from alnico._typing import DTypeLike, TensorLike


def _assigning(operation: str) -> Callable[["Variable", TensorLike], Any]:
    def update(self: "Variable", other: TensorLike, /) -> "Variable":
        self.assign(apply(operation, self, other))
        return self

    return update


class Variable(Tensor):
    """A tensor of fixed shape and type that graphs refer to, and whose value may change.

    It starts as a copy of `value`. What is read from it is a read-only snapshot. `name` is its key
    in checkpoints, and `trainable` says whether a layer counts it among its parameters, and whether
    an optimiser moves it.
    """

    __module__ = "alnico"
    trainable: bool
    # Whether a checkpoint may lack it, in which case it becomes zeros.
    _is_optional = False
    # Whether `assign` converts values of other types.
    _converts = False

    def __new__(
        cls,
        value: Any,
        /,
        name: str = "",
        *,
        dtype: DTypeLike | None = None,
        trainable: bool = True,
    ) -> Self:
        initial = _core.untraced(lambda: asarray(value, dtype=dtype))
        self: Self = _core.new_variable(cls, initial, name)
        self.trainable = trainable
        return self

    @property
    def name(self) -> str:
        """Its key in checkpoints. A layer names its variables after their paths."""
        return _core.variable_name(self)

    @name.setter
    def name(self, name: str) -> None:
        _core.rename_variable(self, name)

    def assign(self, value: TensorLike, /) -> Tensor:
        """Gives it a value of its own shape and type, and returns that value.

        Under `jit`, `grad` and in a control-flow body, later reads see it. For a plain graph, see
        `Graph.assign`.
        """
        if getattr(self, "_converts", False):
            value = apply("astype", value, dtype=self.dtype)
        return _core.assign(self, value)

    def __setitem__(self, key: Any, value: Any, /) -> None:
        changed = apply("copy", self)
        changed[key] = value
        self.assign(changed)

    __iadd__ = _assigning("add")
    __isub__ = _assigning("subtract")
    __imul__ = _assigning("multiply")
    __itruediv__ = _assigning("divide")

    def __repr__(self) -> str:
        return f"Variable({self.name!r}, {super().__repr__()})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (_core.read_variables([self])[0], self.name), vars(self)

    def __copy__(self) -> Self:
        twin = type(self)(self, self.name)
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object, /) -> Self:
        return self.__copy__()
