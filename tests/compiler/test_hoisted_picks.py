"""Computing only the row that a pick reads, forward and backward."""

import numpy as np
import pytest

import alnico as al
from compiling import ALNICO, check, compile_function, normal
from gradients import check_gradient

X, W, BIAS = normal(3, 7, 8), normal(8, 8) / 3, normal(7, 7)


def block(xp, x, w, causal=False):
    def heads(y):
        return xp.permute_dims(xp.reshape(y, (y.shape[0], y.shape[1], 2, 4)), (0, 2, 1, 3))

    mixed = xp.attention(heads(x @ w), heads(x), heads(x), causal=causal)
    y = xp.layer_norm(xp.reshape(xp.permute_dims(mixed, (0, 2, 1, 3)), x.shape) + x, w[0], w[1])
    return xp.gelu(y @ w) @ w + y


def product_rows(function, *inputs):
    """How many rows each product of the plan gives."""
    executable = compile_function(function, *inputs)
    steps = [step for step in executable.profile(*inputs, repeats=1).steps if "matmul" in step.name]
    return [int(np.prod(step.results[0].shape[:-1])) for step in steps]


CASES = {
    "first": (lambda xp, x, w: block(xp, x, w)[:, 0], [3, 3, 3]),
    "last": (lambda xp, x, w: block(xp, x, w)[:, -1], [3, 3, 3]),
    "looked up": (lambda xp, x, w: xp.take(xp.softmax(x @ w), xp.asarray(0), axis=1), [3]),
    "of a batch": (lambda xp, x, w: (x @ w @ x.mT)[2], [7, 7]),
    "causal": (lambda xp, x, w: block(xp, x, w, causal=True)[:, 4], [21, 3, 3]),
    "a column": (lambda xp, x, w: block(xp, x, w)[..., 0], [21, 21, 21]),
    "two rows": (lambda xp, x, w: (y := x @ w)[:, 0] + y[:, 1], [21]),
    "along a softmax": (lambda xp, x, w: xp.softmax(x @ w, axis=1)[:, 0], [21]),
    "merged axes": (lambda xp, x, w: xp.reshape(x @ w, (x.shape[1], x.shape[0], 8))[:, 0], [21]),
}


@pytest.mark.parametrize("name", CASES)
def test_products_give_only_the_rows_that_are_read(name):
    function, rows = CASES[name]
    check(function, X, W, unknown=(3, 7))
    check(function, X, W)
    assert product_rows(function, X, W) == rows


def test_a_mask_gives_the_row_of_its_query():
    check(lambda xp, x, w, bias: xp.attention(x @ w, x, x, bias)[:, 5], X, W, BIAS, unknown=(7,))


def test_an_index_beyond_an_unknown_size_is_still_an_error():
    executable = compile_function(lambda _, x, w: (x @ w)[:, 5], X, W, unknown=(7,))
    with pytest.raises(IndexError, match="index 5 is out of range for an axis of size 4"):
        executable(X[:, :4], W)


def test_the_gradient_takes_the_short_way_too():
    def function(x, w):
        return al.tanh(block(ALNICO, x, w)[:, 0] @ w)

    check_gradient(function, X[:2, :3], W, unknown_sizes=False)
    check_gradient(lambda x, w: al.sin(x @ w)[:, -1], X[:2, :3], W, order=2)
    both = al.value_and_grad(lambda x, w: al.sum(al.sin(x @ w)[:, 0]), (0, 1))
    assert sorted(product_rows(lambda _, *given: both(*given)[1], X, W)) == [3, 3, 8]


def test_the_gradient_by_a_value_on_the_way():
    graph = al.Graph()
    x = graph.placeholder(X.shape)
    hidden = x @ W
    picked = al.sin(hidden @ W)[:, 0]
    later = picked * 2
    by_hidden, by_later = graph.run({x: X}, graph.gradients(later * later, [hidden, later]))
    inner = (X.astype(float) @ W @ W)[:, 0]
    np.testing.assert_allclose(by_later, 4 * np.sin(inner), atol=1e-5)
    np.testing.assert_allclose(by_hidden[:, 0], 4 * np.sin(2 * inner) @ W.T, atol=1e-4)
    assert not al.any(by_hidden[:, 1:])
