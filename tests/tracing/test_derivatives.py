"""`check_gradient` runs every operation in forward mode, through `vjp`, and under `checkpoint`."""

import pickle

import numpy as np
import pytest

import alnico as al
from gradients import check_gradient
from harness import check, sample

X, A = sample((3,), "float64", -1, 1), sample((2, 3), "float64", -1, 1)


def assert_equal(found, wanted):
    assert found.shape == np.shape(wanted)
    np.testing.assert_allclose(found, wanted, rtol=1e-12, atol=1e-12)


def layer(weights, x):
    return {"y": al.tanh(weights["a"] @ x), "size": al.sum(x * x)}


SLOPES = 1 - np.tanh(A @ X) ** 2


def test_jvp():
    tangent = sample((2, 3), "float64")
    value, found, aux = al.jvp(
        lambda *args: (layer(*args), "aux"), ({"a": A}, X), ({"a": tangent}, X * 2), has_aux=True
    )
    assert aux == "aux"
    assert_equal(value["y"], np.tanh(A @ X))
    assert_equal(found["y"], SLOPES * (tangent @ X + A @ X * 2))
    assert_equal(found["size"], 4 * X @ X)


def test_vjp_keeps_what_it_needs():
    x, calls = al.array(X), []
    _, pullback = al.vjp(lambda *args: calls.append(0) or layer(*args), {"a": A}, x)
    x[...] = 0
    for weights in np.eye(2):
        of_weights, of_x = pullback({"y": weights, "size": 3.0})
        assert_equal(of_weights["a"], np.outer(SLOPES * weights, X))
        assert_equal(of_x, SLOPES * weights @ A + 6 * X)
    rows = al.jit(al.vmap(lambda weights: pullback({"y": weights, "size": 0.0})[1]))(np.eye(2))
    assert_equal(rows, SLOPES[:, None] * A)
    assert len(calls) == 1


def test_vjp_of_a_shape_that_depends_on_data():
    value, pullback = al.vjp(lambda x: x[x > 0] ** 2, np.array([1.0, -2, 3]))
    assert pullback(al.ones_like(value))[0].tolist() == [2, 0, 6]


@pytest.mark.parametrize("jacobian", [al.jacfwd, al.jacrev])
def test_jacobians(jacobian):
    def case(xp, a, x):
        found = jacobian(layer, (0, 1))({"a": a}, x)
        return found["y"][0]["a"], found["y"][1], found["size"][0]["a"], found["size"][1]

    want = np.diag(SLOPES)[:, :, None] * X, SLOPES[:, None] * A, 0 * A, 2 * X
    check(case, A, X, want=want, tolerance=16)
    z = sample((3,), "complex128")
    assert_equal(jacobian(al.exp, holomorphic=True)(z), np.diag(np.exp(z)))
    with pytest.raises(TypeError, match="holomorphic"):
        jacobian(al.exp)(z)


def test_hessian():
    shares = np.exp(A @ X) / np.exp(A @ X).sum()
    want = A.T @ (np.diag(shares) - np.outer(shares, shares)) @ A
    check(
        lambda xp, a, x: al.hessian(lambda x: al.logsumexp(a @ x))(x), A, X, want=want, tolerance=16
    )
    for outer in (al.jacfwd, al.jacrev):
        assert_equal(outer(al.jacfwd(lambda x: al.logsumexp(A @ x)))(X), want)
    found, aux = al.hessian(lambda x: (x**3, x + 1), has_aux=True)(2.0)
    assert (found.item(), aux.item()) == (12, 3)


def root(a):
    return al.while_loop(lambda x: abs(x * x - a) > 1e-14, lambda x: (x + a / x) / 2, a * 0 + 1)


def test_forward_mode_goes_through_a_while_loop():
    a = np.array([2.0, 9.0])
    check(lambda xp, a: al.vmap(al.jacfwd(root))(a), a, want=0.5 / np.sqrt(a), tolerance=64)


def test_a_tangent_of_zero_never_meets_an_infinite_slope():
    def function(x, y):
        return al.for_loop(0, 2, lambda i, s: (s[0] * x, al.sqrt(s[1])), (x, y))

    assert [x.item() for x in al.jacfwd(function)(3.0, al.zeros(()))] == [27, 0]


@al.custom_vjp
def implicit_root(a):
    return root(a)


implicit_root.defvjp(lambda a: (y := implicit_root(a), y), lambda y, g: (g / (2 * y),))


def clipped(limit, x):
    return x


clipped = al.custom_vjp(clipped, nondiff_argnums=(0,))
clipped.defvjp(lambda limit, x: (x, None), lambda limit, _, g: (al.clip(g, -limit, limit),))


def test_custom_vjp():
    assert implicit_root(al.asarray(4.0, al.float64)).item() == pytest.approx(2, abs=1e-14)
    check_gradient(al.vmap(implicit_root), np.array([2.0, 5.0]), order=2, single=False)
    assert al.grad(lambda x: al.sum(clipped(2, x) * al.arange(4)))(al.ones(4)).tolist() == [
        0,
        1,
        2,
        2,
    ]
    with pytest.raises(TypeError, match="linear in its cotangents"):
        al.jvp(lambda x: clipped(2, x), (1.0,), (1.0,))


def test_custom_vjp_with_containers_and_a_second_derivative():
    @al.custom_vjp
    def product(pair, power, unused=1.0):
        return pair["a"] * pair["b"] ** power, pair["a"]

    def forward(pair, power, unused):
        return product(pair, power), (pair["a"], pair["b"] ** (power - 1), pair["b"], power)

    def backward(residuals, cotangents):
        (a, lower, b, power), (g, h) = residuals, cotangents
        return {"b": g * a * power * lower, "a": g * lower * b + h}, None, None

    product.defvjp(forward, backward)
    check_gradient(lambda a, b: product({"a": a, "b": b}, 3), X, X + 2, order=2)


def test_a_saved_executable_keeps_the_rule():
    exe = al.jit(lambda x: al.checkpoint(clipped)(1, x) * 5).compile(al.Spec(("n",)))
    loaded = pickle.loads(pickle.dumps(exe))
    assert loaded(al.ones(2))[0].tolist() == [5, 5]
    assert al.grad(lambda x: loaded(x)[0].sum())(al.ones(2)).tolist() == [1, 1]


def test_new_rules_are_traced_anew():
    function = al.custom_vjp(lambda x: x)
    slope = al.jit(al.grad(function))
    for factor in (2.0, 3.0):
        function.defvjp(lambda x: (x, ()), lambda _, g, factor=factor: (g * factor,))
        assert slope(al.ones(())).item() == factor


def with_rule(function, backward):
    custom = al.custom_vjp(function)
    custom.defvjp(lambda x: (function(x), ()), backward)
    return custom


@pytest.mark.parametrize(
    ("error", "message", "function"),
    [
        (TypeError, "has no rules", al.custom_vjp(al.sum)),
        (TypeError, "must give a tuple", with_rule(lambda x: x.sum(), lambda _, g: g)),
        (ValueError, "cotangent 0: expected", with_rule(lambda x: x.sum(), lambda _, g: (g,))),
        (
            TypeError,
            "not among its arguments",
            lambda x: with_rule(lambda y: x @ y, lambda *_: None)(x),
        ),
        (ValueError, "a tangent of shape", lambda x: al.jvp(al.sum, (x,), (x[1:],))),
        (TypeError, "structure of the primals", lambda x: al.jvp(al.sum, (x,), ())),
        (ValueError, "a cotangent of shape", lambda x: al.vjp(al.exp, x)[1](1.0)),
    ],
)
def test_errors(error, message, function):
    with pytest.raises(error, match=message):
        al.grad(function)(X)


def test_checkpoint_saves_memory():
    def block(x, weight):
        for _ in range(6):
            x = al.sin(x @ weight)
        return x

    def arena(block):
        def loss(weight, x):
            for _ in range(8):
                x = block(x, weight)
            return al.sum(x)

        inputs = al.ones((16, 16)), al.ones((4096, 16))
        return al.jit(al.grad(loss)).compile(*inputs).profile(*inputs, repeats=1).arena_bytes

    assert arena(al.checkpoint(block)) < 0.3 * arena(block)


def test_checkpoint_draws_and_assigns_once():
    def gradient(wrap):
        rng, calls, weight = al.random.Generator(3), al.Variable(0), al.Variable(X)

        def noisy(x):
            calls.assign(calls + 1)
            return al.sin(x * weight * rng.normal(size=3, dtype=al.float64))

        found = al.grad(lambda w: al.sum(wrap(wrap(noisy))(wrap(noisy)(w))))(weight)
        return found.numpy(), calls.item(), rng.state.tolist()

    (plain, *state), (found, *state_after) = gradient(lambda f: f), gradient(al.checkpoint)
    assert_equal(found, plain)
    assert state_after == state


def test_checkpoint_in_a_loop_and_around_one():
    step = al.checkpoint(lambda state, x: (al.sin(state * x), state))
    check_gradient(al.checkpoint(lambda a: al.scan(step, a[0], a)), A, order=2)
