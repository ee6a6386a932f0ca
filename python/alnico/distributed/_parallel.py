"""Data parallelism: every rank has the whole model, and a share of each batch."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from alnico import _core
from alnico._core import Tensor
from alnico._ops.manipulation import concat, reshape
from alnico._tracing.tree import Structured
from alnico._typing import TensorLike
from alnico.optim import Optimizer

from ._collectives import broadcast, reduce_together
from ._job import size


class DataParallel(Structured):
    """An optimiser whose every step takes the mean of all ranks' gradients.

    Making one gives every rank the weights and the optimiser's state of rank 0. It has the
    attributes of the optimiser that it wraps, and its checkpoints are that optimiser's, so they
    resume on any number of ranks.
    """

    optimizer: Optimizer

    def __init__(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"expected an optimiser, got {type(optimizer).__name__}")
        vars(self)["optimizer"] = optimizer
        if size() > 1:
            for variable in (*optimizer._candidates.values(), *optimizer.variables().values()):
                variable.assign(broadcast(variable))

    def __getattr__(self, name: str) -> Any:
        if "optimizer" not in vars(self):  # As while it is being unpickled.
            raise AttributeError(name)
        return getattr(self.optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.optimizer, name, value)

    def update(
        self, gradients: Mapping[str, TensorLike | None] | Sequence[TensorLike | None], /
    ) -> Tensor:
        """The optimiser's `update`, with the mean of each gradient over the ranks."""
        pairs = gradients.items() if isinstance(gradients, Mapping) else enumerate(gradients)
        given: dict[Any, TensorLike | None] = dict(pairs)
        present = {key: _core.as_tensor(x) for key, x in given.items() if x is not None}
        means = given | (_averaged(present) if size() > 1 else {})
        steps: Tensor = self.optimizer.update(
            means if isinstance(gradients, Mapping) else list(means.values())
        )
        return steps

    def minimize(self, loss: Tensor, /) -> Tensor:
        """Takes one step down the mean of all ranks' losses, and returns this rank's loss."""
        return self.optimizer._minimize(loss, self.update)


def _averaged(gradients: dict[Any, Tensor]) -> dict[Any, Tensor]:
    """Those of each type travel in one buffer, since every message waits for the slowest rank."""
    buckets: dict[_core.DType, list[Any]] = {}
    for key in sorted(gradients):
        buckets.setdefault(gradients[key].dtype, []).append(key)
    buffers = [concat([reshape(gradients[key], -1) for key in keys]) for keys in buckets.values()]
    label = repr([(key, gradients[key].shape) for key in sorted(gradients)])
    means = {}
    for keys, buffer in zip(buckets.values(), reduce_together(buffers, "mean", label), strict=True):
        starts = itertools.accumulate((gradients[key].size for key in keys), initial=0)
        for key, (start, stop) in zip(keys, itertools.pairwise(starts), strict=True):
            means[key] = reshape(buffer[start:stop], gradients[key].shape)
    return means
