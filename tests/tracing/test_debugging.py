import inspect
import os
import subprocess
import sys

import numpy as np
import pytest

import alnico as al


def line_of(function, offset):
    """The pattern of a place so many lines into a function."""
    return rf"test_debugging\.py:{inspect.getsourcelines(function)[1] + offset}\b"


def lookup(x, i):
    y = x * 2
    return y[i] + 1


def lookup_in_loop(x, i):
    def body(step, total):
        return total + x[i + step]

    return al.for_loop(0, 2, body, al.zeros(1))


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("function", [lookup, lookup_in_loop])
def test_an_index_out_of_range_names_its_line(function, level):
    with pytest.raises(IndexError, match=line_of(function, 2)):
        al.jit(function, optimization_level=level)(al.ones(3), al.asarray([7]))


def test_a_size_that_does_not_fit_names_its_line():
    def product(a, b):
        return a @ b

    exe = al.jit(product).compile(al.Spec(("n",)), al.Spec(("m",)))
    with pytest.raises(ValueError, match=line_of(product, 1)):
        exe(al.ones(2), al.ones(3))


def test_code_under_grad_can_print_and_branch(capsys):
    def halve_until_small(x, limit):
        steps = 0
        while (size := al.sum(x * x)) > limit:
            x, steps = x / 2, steps + 1
        print(
            f"{size:.2f}", int(al.argmax(x)), x, steps, float(al.stop_gradient(size)), float(limit)
        )
        return size

    assert al.grad(halve_until_small)(al.asarray([3.0, 4.0]), al.asarray(2.0)).tolist() == [
        0.375,
        0.5,
    ]
    assert capsys.readouterr().out == "1.56 1 Tensor([0.75, 1.  ], dtype=float32) 2 1.5625 2.0\n"
    with pytest.raises(TypeError, match="has no elements until its graph runs"):
        al.jit(al.grad(halve_until_small))(al.ones(2), al.ones(()))


def test_branching_sees_variables_masks_and_loops():
    count, weight = al.Variable(0), al.Variable([1.0, -2.0, 3.0])

    def loss(w):
        count.assign(count + 1)
        positive = w[w > 0]
        assert (int(count), int(al.sum(positive))) == (1, 4)
        total = al.for_loop(0, 3, lambda i, total: total + al.sum(positive * 2), 0.0)
        return total if total == 24 else total * 0

    assert al.grad(loss)(weight).tolist() == [6, 0, 6]
    assert count.item() == 1


@pytest.mark.parametrize("convert", [float, np.asarray, lambda x: x.item(), lambda x: x.tolist()])
@pytest.mark.parametrize("argument", [2.0, al.Variable(2.0)])
def test_a_gradient_is_never_lost_silently(convert, argument):
    with pytest.raises(TypeError, match="would lose its gradient"):
        al.grad(lambda x: x * convert(x))(argument)


def test_disable_jit():
    seen = []

    def step(total, x):
        seen.append(x.item())
        return al.cond(x > 1, lambda: total + x, lambda: total), {"before": total}

    @al.jit
    def run(xs):
        total, trail = al.scan(step, 0.0, xs, reverse=True)
        total = al.for_loop(1, 4, lambda i, t: t + i, total, step=2)
        xs[0] = al.while_loop(lambda t: t < 20, lambda t: t * 2, total)
        return trail["before"]

    xs = al.asarray([1.0, 2.0, 3.0])
    with al.disable_jit():
        assert run(xs).tolist() == [5, 3, 0]
    assert (seen, xs.tolist()) == ([3, 2, 1], [36, 2, 3])
    with pytest.raises(TypeError, match="has no elements"):
        run(xs)


def entropy(p):
    scaled = p * 2
    logs = al.log(scaled)
    return al.sum(p * logs)


def length(x):
    squares = al.sum(x * x)
    return al.sqrt(squares)


def entropy_in_loop(p):
    return al.for_loop(0, 2, lambda i, total: total + al.checkpoint(entropy)(p - 1 + i), 0.0)


@pytest.mark.parametrize("device", al.devices())
@pytest.mark.parametrize(
    ("function", "first", "message"),
    [
        (entropy, -1, "log gave NaN.*" + line_of(entropy, 2)),
        (entropy, 0, "log gave an infinity.*" + line_of(entropy, 2)),
        (entropy, np.nan, "multiply was given NaN.*" + line_of(entropy, 1)),
        (entropy_in_loop, 0.5, "log gave NaN.*" + line_of(entropy, 2)),
        (al.vmap(entropy), -1, "log gave NaN.*" + line_of(entropy, 2)),
        (al.grad(length), 0, "the gradient of sqrt gave an infinity.*" + line_of(length, 2)),
    ],
)
def test_debug_nans_names_the_operation_and_the_line(function, first, message, device):
    compiled, x = al.jit(function), al.asarray([first], al.float32, device=device)
    assert not al.isfinite(compiled(x)).all()
    with al.debug_nans():
        with pytest.raises(FloatingPointError, match=message):
            compiled(x)
        assert al.isfinite(compiled(al.full(1, 2.0, device=device))).all()
    assert not al.isfinite(compiled(x)).all()


def test_debug_nans_in_eager_code():
    x = al.zeros(2)
    with al.debug_nans():
        with pytest.raises(FloatingPointError, match="log gave an infinity"):
            entropy(x)
        with pytest.raises(FloatingPointError, match="divide gave NaN"):
            x /= 0


def test_debug_nans_allows_masks_and_what_an_operation_discards():
    def masked(x):
        scores = al.where(x > 0, x, -al.inf)
        return al.sum(al.nn.softmax(scores) * x ** x.shape[0]) + al.logsumexp(scores) + al.median(x)

    x = al.asarray([-1.0, 0.0, 1.0, 2.0])
    wanted = al.grad(masked)(x)
    with al.debug_nans():
        assert al.isfinite(masked(x))
        assert al.allclose(al.grad(masked)(x), wanted)


def test_the_switches_start_from_the_environment():
    code = "import alnico as al; al.jit(lambda x: print(x.item()) or al.log(x))(al.zeros(1))"
    environment = os.environ | {"ALNICO_DISABLE_JIT": "1", "ALNICO_DEBUG_NANS": "1"}
    run = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    assert run.stdout == "0.0\n"
    assert "FloatingPointError: debug_nans: log gave an infinity" in run.stderr
