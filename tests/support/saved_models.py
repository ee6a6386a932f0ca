"""Small executables that between them use each part of the file format."""

import numpy as np

import alnico as al
from harness import DTYPES, sample


def traced(function, *shapes, dtype="float32"):
    return al.jit(function).compile(*(al.Spec(shape, dtype) for shape in shapes))


def network():
    filters, weights = sample((3, 2, 3, 3)), sample((3, 4))

    def classify(images):
        features = al.nn.max_pool2d(
            al.nn.relu(al.nn.conv2d(images, filters, stride=2, padding=1)), 2
        )
        return al.nn.softmax(al.mean(features, axis=(2, 3)) @ weights)

    return traced(classify, ("batch", 2, "height", None)), [sample((2, 2, 7, 9))]


def sizes():
    def rearrange(x):
        rows, columns = x.shape
        flat = al.reshape(x, (rows * columns,))
        return al.concat([flat[1::3], flat[:4], al.arange(rows % 2 + 1, dtype=x.dtype)]) / columns

    return traced(rearrange, ("rows", "columns")), [sample((3, 5))]


def data_dependent():
    def positives(x):
        chosen = x[x > 0]
        return al.zeros((chosen.shape[0] // 2 + 1,)), al.unique_values(al.round(chosen))

    return traced(positives, ("n",)), [sample((9,))]


def constants():
    values = [sample(shape, dtype) for dtype in DTYPES for shape in [(), (2, 3)]]
    values += [np.broadcast_to(sample((3,), "complex128"), (2, 3)), sample((3, 2)).T]
    values += [np.zeros((0, 1, 3)), np.float32([-0.0, np.nan, -np.inf])]
    function = lambda x: [al.where(x, value, al.zeros_like(value)) for value in values]  # noqa: E731
    return traced(function, (2, 3), dtype="bool"), [sample((2, 3), "bool")]


def control():
    def iterate(x):
        def grow(i, y):
            return al.cond(i % 2 == 0, lambda: y + x.shape[0], lambda: y * al.sum(x[x > 0]))

        y = al.for_loop(0, 3, grow, x)
        return al.while_loop(lambda y: al.max(al.abs(y)) > 1, lambda y: y / 2, y)

    return traced(iterate, ("n",)), [sample((5,))]


def training():
    weight = al.Variable(sample((3, 2)), "weight")
    velocity, steps = al.Variable(al.zeros((3, 2)), "velocity"), al.Variable(0, "steps")

    def step(x):
        loss, gradient = al.value_and_grad(lambda w: al.mean(al.tanh(x @ w) ** 2))(weight)
        weight.assign(weight - 0.1 * velocity.assign(0.9 * velocity + gradient))
        steps.assign(steps + 1)
        return loss

    return traced(step, ("batch", 3)), [sample((4, 3))]


MODELS = [network, sizes, data_dependent, constants, control, training]
