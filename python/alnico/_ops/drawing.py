"""Running the operations that take a random state and give a new one."""

import os
from typing import Any

import numpy as np

from alnico._core import Tensor, apply, current_graph
from alnico._tracing.jit import in_order
from alnico._tracing.variable import Variable

# Until it is seeded, its key differs from one process to the next.
GLOBAL_STATE = Variable(
    np.frombuffer(bytes(16) + os.urandom(8), np.uint64), "random_state", trainable=False
)


def draw(operation: str, state: Any, *operands: Any, **attributes: Any) -> Any:
    """The values if `state` is None or a variable, which advances; and else also the new state."""
    state = GLOBAL_STATE if state is None else state
    if not isinstance(state, Variable):
        return apply(operation, state, *operands, **attributes)

    def advance() -> Tensor:
        graph = current_graph()
        if graph is None or not graph.is_plain():
            values, after = apply(operation, state, *operands, **attributes)
        else:
            # All reads in such a graph see the same state. So each draw moves to a part of the
            # counter's range that is its own, and all assign the same next state.
            after = state + np.array([0, 1, 0], np.uint64)
            own = state + np.array([0, graph.value_id(after) << 32, 0], np.uint64)
            values, _ = apply(operation, own, *operands, **attributes)
        state.assign(after)
        return values

    tensors = [x for x in operands if isinstance(x, Tensor)]
    return in_order(tensors, advance) if tensors or current_graph() else advance()
