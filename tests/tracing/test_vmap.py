"""The harness runs every operation under `vmap`. These are its arguments, and control flow."""

import pickle

import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import check, sample, summing

X, W = sample((5, 3)), sample((3, 4))


def in_a_loop(function, *batches):
    items = [function(*map(al.asarray, item)) for item in zip(*batches, strict=True)]
    if isinstance(items[0], tuple):
        return tuple(np.stack(parts) for parts in zip(*items, strict=True))
    return np.stack(items)


def test_axes_and_containers():
    def function(pair, scale, *, shift):
        return {"y": pair["x"] @ pair["w"] * scale + shift, "w": (pair["w"], 1.5)}

    mapped = al.vmap(function, ({"x": -1, "w": None}, None), {"y": 1, "w": (None, 0)})
    found = mapped({"x": X.T, "w": W}, 2, shift=X[:, 0])
    np.testing.assert_allclose(found["y"], (X @ W * 2 + X[:, :1]).T, atol=1e-5)
    assert (found["w"][0].tolist(), found["w"][1].tolist()) == (W.tolist(), [1.5] * 5)
    assert al.vmap(lambda: al.ones(2), axis_size=3)().tolist() == [[1, 1]] * 3


def test_nesting():
    def distances(xp, a, b):
        return al.vmap(lambda x: al.vmap(lambda y: al.linalg.norm(x - y))(b))(a)

    check(distances, X, W.T, want=lambda a, b: np.linalg.norm(a[:, None] - b, axis=-1))


def test_the_operations_are_batched():
    mapped = al.vmap(lambda x: al.nn.softmax(al.tanh(x @ W)))
    steps = al.jit(mapped).compile(al.Spec(("batch", 3))).profile(X, repeats=1).steps
    assert [step.name for step in steps] == ["matmul+tanh", "softmax"]


def test_a_composite_waits_for_unknown_sizes():
    mapped = al.vmap(lambda x, labels: al.nn.cross_entropy(x, labels))
    specs = al.Spec(("n", "rows", 3)), al.Spec(("n", "rows"), al.int64)
    both = al.jit(al.value_and_grad(lambda x, labels: mapped(x, labels).sum())).compile(*specs)
    x, labels = sample((2, 5, 3)), sample((2, 5), "int64", 0, 2)
    total, gradient = pickle.loads(pickle.dumps(both))(x, labels)
    shares = np.exp(x) / np.exp(x).sum(-1, keepdims=True)
    assert total.item() == pytest.approx(-np.log(shares[np.eye(3)[labels] == 1]).sum() / 5)
    np.testing.assert_allclose(gradient, (shares - np.eye(3)[labels]) / 5, atol=1e-6)


def test_gradients_of_a_layer_by_each_example():
    layer = al.nn.Linear(3, 4)
    found = al.vmap(al.grad(lambda layer, x: al.sum(layer(x) ** 2)), (None, 0))(layer, X)
    y = X @ layer.weight.numpy().T + layer.bias.numpy()
    np.testing.assert_allclose(found["bias"], 2 * y, atol=1e-5)
    np.testing.assert_allclose(found["weight"], 2 * y[:, :, None] * X[:, None], atol=1e-4)


def test_random_states_are_mapped():
    states, _ = al.random.split(4, state=al.random.state(1))

    def draw(state):
        return al.random.integers(1000, size=3, state=state)

    for found, wanted in zip(al.vmap(draw)(states), in_a_loop(draw, states), strict=True):
        np.testing.assert_array_equal(found, wanted)


def guarded_lookup(x, n):
    return al.cond(n < 3, lambda: x[n] * 2, lambda: al.sum(x))


def guarded_root(x, n):
    return al.cond(x[0] > 0, lambda: al.sqrt(x[0]), lambda: al.log(-x[0]) * n)


def shared_branch(x, n):
    return al.cond(
        al.asarray(W).sum() > 0, lambda: (x, al.ones(2, x.dtype)), lambda: (al.ones_like(x), x[:2])
    )


def partial_sum(x, n):
    return al.for_loop(0, al.minimum(n, 3), lambda i, total: al.sin(total) + x[i], x[2])


def rotating(x, n):
    # It takes two steps for the item to reach the first carried value.
    zero = al.zeros((), x.dtype)
    return al.for_loop(0, 3, lambda i, s: (s[1], s[2], s[0] + x[i], s[3] + 1), (zero,) * 4)


def running(x, n):
    def step(total, pair):
        return total * pair[0] + pair[1], (total, pair[1])

    last, stacked = al.scan(step, x[0], (x, al.arange(3, dtype=x.dtype)), reverse=True)
    return last, *stacked


def first_negative(x, n):
    padded = al.concat([x, -al.ones(1, x.dtype)])
    return al.while_loop(
        lambda s: padded[s[0]] > 0, lambda s: (s[0] + 1, s[1] * x[s[0]]), (0, x[0])
    )


def counted_while(x, n):
    return al.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, al.cos(s[1] + x)), (0, x * 0))


DIFFERENTIABLE = [guarded_lookup, guarded_root, shared_branch, partial_sum, rotating, running]
ITEMS = np.array([[1, 2, 3], [-1, 2, 1], [0.5, -2, 1], [2, 1, -3], [-2, -1, 0.5]], "float32")


@pytest.mark.parametrize("function", [*DIFFERENTIABLE, first_negative, counted_while])
@pytest.mark.parametrize("counts", [[0, 1, 2, 9, -2], [0] * 5, [7] * 5])
def test_control_flow(function, counts):
    want = in_a_loop(function, ITEMS, np.array(counts))
    check(
        lambda xp, x, n: al.vmap(function)(x, n),
        ITEMS,
        np.array(counts),
        want=want,
        tolerance=summing(9, 2),
    )


@pytest.mark.parametrize("function", DIFFERENTIABLE)
def test_gradients_of_batched_control_flow(function):
    check_gradient(al.vmap(function), ITEMS, np.array([0, 1, 2, 9, -2]))


@pytest.mark.parametrize("function", [guarded_lookup, partial_sum, first_negative])
def test_no_items(function):
    found = al.vmap(function)(ITEMS[:0], np.zeros(0, "int64"))
    assert (found[0] if isinstance(found, tuple) else found).shape == (0,)


def write(x):
    x[0] = 1
    return x


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "sizes 5 and 3", lambda: al.vmap(al.add)(X, X[:3])),
        (ValueError, "axis 2 of shape", lambda: al.vmap(al.exp, 2)(X)),
        (ValueError, "containers like", lambda: al.vmap(al.exp, (0, 0))(X)),
        (ValueError, "a float has no axis", lambda: al.vmap(al.add)(X, 1.0)),
        (ValueError, "a tensor to map over", lambda: al.vmap(al.exp, None)(X)),
        (ValueError, "depends on the item", lambda: al.vmap(al.exp, 0, None)(X)),
        (ValueError, "writes to a mapped argument", lambda: al.vmap(write)(X.copy())),
        (ValueError, "random.split", lambda: al.vmap(lambda x: x + al.random.normal())(X)),
        (TypeError, "different shapes", lambda: al.vmap(lambda x: x[x > 0].sum())(X)),
        (IndexError, "out of range", lambda: al.vmap(lambda x, i: x[i])(X, np.arange(5))),
    ],
)
def test_errors(error, message, call):
    with pytest.raises(error, match=message):
        call()
