"""Random programs that change their arguments, run plainly and under `jit` on twin worlds.

Between calls both worlds get the same random changes. After each call the results, the worlds, and
the sharing of their containers must agree. For a long run: `mutations.py SECONDS [FIRST_SEED]`.
"""

import itertools
import random
import sys
import time
from collections import OrderedDict, deque
from dataclasses import dataclass

import numpy as np

import alnico as al
from alnico import nn

CALLS = 10


@dataclass
class Record:
    first: object
    second: object


@dataclass(slots=True)
class Slotted:
    first: object
    second: object


class Layer(nn.Module):
    def __init__(self, first, second):
        self.first, self.second = first, second


def make(rng, depth):
    """Elements are small integers, so arithmetic is exact."""
    elements = [rng.randrange(4) for _ in range(rng.choice([1, 2, 2]))]
    leaves = [
        lambda: al.asarray(elements, dtype="float32"),
        lambda: al.asarray(elements, dtype="float64"),
        lambda: np.array(elements, "float32"),
        lambda: al.Variable(elements, dtype="float32"),
        lambda: rng.choice([0, 1, 1.0, True, 2.5, None, "text"]),
    ]
    if depth == 0 or rng.random() < 0.25:
        return rng.choice(leaves)()
    return make_container(rng, depth)


def make_container(rng, depth):
    a, b = make(rng, depth - 1), make(rng, depth - 1)
    kinds = [Record, Slotted, Layer, Layer, lambda *x: [*x], lambda *x: x, lambda *x: deque(x)]
    kinds += [lambda a, b: {"a": a, "b": b}, lambda a, b: OrderedDict(b=a, a=b)]
    return rng.choice(kinds)(a, b)


def items(x):
    if isinstance(x, Record | Slotted | Layer):
        return [("first", x.first), ("second", x.second)]
    if isinstance(x, dict):
        return list(x.items())
    return list(enumerate(x)) if isinstance(x, list | tuple | deque) else None


def places(world):
    """Each container, key and value that the world reaches."""
    found, seen, pending = [], set(), [world]
    while pending:
        x = pending.pop()
        if items(x) is not None and (isinstance(x, tuple) or id(x) not in seen):
            seen.add(id(x))
            found += [(x, key, value) for key, value in items(x)]
            pending += [value for _, value in items(x)]
    return found


def store(holder, key, value):
    if isinstance(holder, Layer):
        vars(holder)[key] = value
    elif isinstance(holder, Record | Slotted):
        setattr(holder, key, value)
    elif not isinstance(holder, tuple):
        holder[key] = value


def is_tensor(x):
    return isinstance(x, al.Tensor | np.ndarray)


def change(rng, world, fresh):
    """Makes one random change. `fresh` gives a new value to store."""
    if not (found := places(world)):
        return
    (holder, key, value), (other, other_key, other_value) = rng.choice(found), rng.choice(found)
    action = rng.randrange(8)
    if action == 0:
        store(holder, key, fresh())
    elif action == 1:
        store(holder, key, other_value)
        store(other, other_key, value)
    elif action == 2 and not is_tensor(other_value):
        store(holder, key, other_value)  # It may share a container, or close a cycle.
    elif action == 3 and isinstance(holder, list | deque):
        holder.append(fresh()) if len(holder) < 3 else holder.pop()
    elif action == 3 and isinstance(holder, OrderedDict):
        holder.move_to_end(key)
    elif action == 3 and isinstance(holder, dict):
        holder.pop(key) if len(holder) > 2 else holder.update(c=fresh())
    elif action in (4, 5) and is_tensor(value):
        value[0] = (value[0] + 1) % 7
    elif action == 6 and isinstance(value, al.Variable):
        value.trainable = not value.trainable
    elif action == 7 and is_tensor(value):
        store(holder, key, al.asarray(value) * 2 % 5)


def total(world, x):
    """A number that depends on everything in the world, and on where it lies."""
    for weight, (_, _, value) in enumerate(places(world), 1):
        if is_tensor(value):
            x = x + weight * al.sum(value) * (1 + getattr(value, "trainable", 0))
        elif items(value) is None:
            x = x + weight * len(repr(value))
    return x


def describe(x, numbers):
    if is_tensor(x):
        return getattr(x, "trainable", None), x.dtype.name, x.tolist()
    if items(x) is None:
        return repr(x)
    if not isinstance(x, tuple):
        if id(x) in numbers:
            return numbers[id(x)]
        numbers[id(x)] = len(numbers)
    return type(x), [(key, describe(value, numbers)) for key, value in items(x)]


def compare_with_plain_function(seed):
    """Returns the number of calls that were compared."""
    choices = random.Random(seed)
    changes_inside = choices.choice([0, 0, 1, 2, 4])
    way = choices.choice(["argument", "argument", "nested", "method"])

    def body(world, x):
        rng = random.Random(seed)
        makers = [lambda: x * 2, lambda: 3, lambda: [x + 1, None], lambda: Record(-x, "new")]
        for _ in range(changes_inside):
            change(rng, world, lambda: rng.choice(makers)())
        return {"total": total(world, x), "record": Record(x + 1, changes_inside)}

    class Owner(Layer):
        def run(self, x):
            return body(self, x)

    def start(wrap):
        rng = random.Random(seed + 1)
        world = Owner(make(rng, 2), make(rng, 2)) if way == "method" else make_container(rng, 3)
        if way == "method":
            return rng, world, wrap(world.run)
        function = wrap(lambda *a: wrap(body)(*a)) if way == "nested" else wrap(body)
        return rng, world, lambda x: function(world, x)

    twins = [start(lambda function: function), start(al.jit)]
    for call in range(CALLS):
        outcomes = []
        for rng, world, function in twins:
            for _ in range(rng.choice([0, 0, 1, 2])):
                change(rng, world, lambda rng=rng: make(rng, 1))
            try:
                result = function(al.asarray([call % 3], dtype="float32"))
            except ValueError as error:
                # `jit` may refuse to write to a tensor that it was given twice.
                given = [id(value) for _, _, value in places(world) if is_tensor(value)]
                if "share memory" in str(error) and len(set(given)) < len(given):
                    return call
                raise
            outcomes.append(describe((result, world), {}))
        assert outcomes[0] == outcomes[1], f"seed {seed}, call {call}"
    return CALLS


if __name__ == "__main__":
    end, calls, failures = time.monotonic() + float(sys.argv[1]), 0, 0
    for seed in itertools.count(int(sys.argv[2]) if len(sys.argv) > 2 else 0):
        if time.monotonic() > end:
            break
        try:
            calls += compare_with_plain_function(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {error!r:.200}", flush=True)
    print(f"{calls} calls compared, up to seed {seed}; {failures} programs failed")
    sys.exit(failures > 0)
