"""How many launches CUDA plans for common work. It needs no GPU."""

import numpy as np
import pytest

import alnico as al
from alnico import nn
from alnico._runtime.report import read_steps

ROWS, WIDTH = 4096, 768


def plan(function, *specs, **options):
    compiled = al.jit(function).compile(*specs, **options)._compiled
    steps, arena_bytes, _ = al._core.dry_run_on_cuda(compiled, 0)
    return read_steps(steps), arena_bytes


def touching(steps, size):
    """The steps that read or write a tensor of this many elements."""
    return [
        step for step in steps if any(np.prod(x.shape) == size for x in step.inputs + step.results)
    ]


def standardize(x):
    centered = x - al.mean(x, axis=-1, keepdims=True)
    return centered / al.sqrt(al.mean(centered**2, axis=-1, keepdims=True) + 1e-5)


def cosines(x):
    unit = x / al.sqrt(al.sum(x * x, axis=-1, keepdims=True))
    return unit, al.max(unit, axis=-1), al.sum(unit, axis=0)


@pytest.mark.parametrize("dtype", [al.float32, al.bfloat16])
@pytest.mark.parametrize("function", [standardize, cosines, lambda x: nn.log_softmax(x)])
def test_work_on_rows_reads_them_once(function, dtype):
    steps, arena_bytes = plan(function, al.Spec((ROWS, WIDTH), dtype))
    assert len(touching(steps, ROWS * WIDTH)) == 1
    assert arena_bytes < ROWS * WIDTH * 2


@pytest.mark.parametrize("norm", [nn.layer_norm, nn.rms_norm])
def test_the_gradients_of_a_norm_are_one_pass(norm):
    gradient = al.grad(lambda x, w, g: al.sum(norm(x, WIDTH, w) * g), (0, 1))
    x = al.Spec((ROWS, WIDTH))
    steps, _ = plan(lambda x, w, g: gradient(x, w, g), x, al.Spec((WIDTH,)), x)
    backward = [step for step in steps if step.name != norm.__name__]
    assert len(touching(backward, ROWS * WIDTH)) == 1


def test_a_loss_and_its_gradient_store_nothing_as_large_as_the_logits():
    classes = 50_000
    both = al.value_and_grad(nn.cross_entropy)
    specs = al.Spec((ROWS, classes), al.bfloat16), al.Spec((ROWS,), al.int64)
    steps, arena_bytes = plan(lambda x, y: both(x, y), *specs)
    assert len(touching(steps, ROWS * classes)) <= 2
    assert arena_bytes < ROWS * classes // 100


def test_the_gradient_of_attention_stores_no_scores():
    heads = al.Spec((2, 8, 2048, 64), al.float16)
    gradient = al.grad(lambda *x: al.sum(nn.scaled_dot_product_attention(*x)), (0, 1, 2))
    _, arena_bytes = plan(lambda q, k, v: gradient(q, k, v), heads, heads, heads)
    assert arena_bytes < 2 * 8 * 2048 * 2048 // 4


def test_an_optimiser_takes_a_few_launches_and_no_memory():
    parameters = [al.Variable(np.zeros((64, 4 * n), np.float32)) for n in range(1, 101)]
    optimizer = al.optim.AdamW(parameters)
    steps, arena_bytes = plan(lambda: optimizer.update([al.sin(x) for x in parameters]))
    assert len(steps) < 20
    assert arena_bytes < 10_000


def test_a_norm_fuses_with_a_sum_before_it_and_a_copy_after_it():
    def function(x, y):
        windows = al.reshape(nn.layer_norm(x + y, WIDTH), (64, 8, 8, WIDTH))
        return al.ascontiguousarray(al.swapaxes(windows, 1, 2))

    steps, arena_bytes = plan(function, *[al.Spec((ROWS, WIDTH), al.float16)] * 2)
    assert (len(steps), arena_bytes) == (1, 0)


def test_a_loop_writes_over_an_operand_that_it_reads_last():
    square = al.Spec((1024, 1024), al.float16)
    _, arena_bytes = plan(lambda x, w: al.exp(x @ w) @ w, square, square)
    assert arena_bytes == 1024 * 1024 * 2


def test_projections_of_one_input_are_one_product():
    layers = [nn.Linear(WIDTH, width) for width in (WIDTH, 256, 256)]
    weights = [(layer.weight.numpy(), layer.bias.numpy()) for layer in layers]
    steps, _ = plan(lambda x: [nn.linear(x, *pair) for pair in weights], al.Spec((ROWS, WIDTH)))
    assert [step.name for step in steps if "matmul" in step.name] == ["matmul+add"]


def test_a_half_batch_norm_and_relu_join_the_convolution():
    filters, ones = np.ones((64, 64, 3, 3), np.float16), np.ones(64, np.float16)

    def function(x):
        return nn.relu(nn.batch_norm(nn.conv2d(x, filters), ones, 2 * ones))

    steps, _ = plan(function, al.Spec((8, 64, 56, 56), al.float16))
    assert [step.name for step in steps] == ["copy", "conv+add+maximum", "copy"]


def test_mixed_precision_rounds_all_weights_in_one_launch():
    model = nn.Sequential(*(nn.Linear(64, 64) for _ in range(10)))
    optimizer = al.optim.SGD(model, 0.1)
    steps, _ = plan(
        lambda x: optimizer.minimize(al.sum(model(x))), al.Spec((32, 64)), precision="bfloat16"
    )
    assert sum(step.name.startswith("astype (") for step in steps) == 1
    assert sum(step.name == "astype" for step in steps) < 3


@pytest.mark.parametrize("features", [40, 256])
def test_attention_stores_no_scores_whatever_its_heads(features):
    heads = al.Spec((1, 8, 4096, features), al.float16)
    assert plan(lambda x: nn.scaled_dot_product_attention(x, x, x), heads)[1] == 0
