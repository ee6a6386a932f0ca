"""The functions of `al.nn`, against PyTorch in float64."""

import numpy as np
import pytest

from harness import FLOATS, check, check_error, sample


def check_torch(name, *arrays, dtype="float32", tolerance=8, options=(), **keywords):
    def want(*arrays):
        import torch

        tensors = [torch.from_numpy(x.astype("float64")) for x in arrays]
        return getattr(torch.nn.functional, name)(*tensors, *options, **keywords).numpy()

    def case(xp, *tensors):
        return getattr(xp.nn, name)(*tensors, *options, **keywords)

    check(case, *arrays, want=want, dtype=dtype, tolerance=tolerance)


@pytest.mark.parametrize(
    "name",
    [
        "relu",
        "leaky_relu",
        "elu",
        "gelu",
        "sigmoid",
        "hardsigmoid",
        "logsigmoid",
        "silu",
        "hardswish",
    ],
)
def test_activations(name):
    for dtype in FLOATS:
        x = np.append(sample((40,), dtype), np.array([0, -200, 200, np.nan], dtype))
        check_torch(name, x, dtype=dtype)


def test_activations_with_options():
    x = sample((2, 3, 4))
    check_torch("leaky_relu", x, negative_slope=0.1)
    check_torch("elu", x, alpha=0.5)
    check_torch("gelu", x, approximate="tanh")
    check_torch("prelu", x, sample((3,)))
    check_torch("prelu", x[0, 0], sample((1,)))


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "softmin"])
@pytest.mark.parametrize("axis", [0, -1])
def test_softmax(name, axis):
    for dtype in FLOATS:
        check_torch(name, sample((3, 2, 19), dtype, 990, 1000), dtype=dtype, options=[axis])


def test_layers():
    x, channels = sample((2, 3, 5)), [sample((3,), low=1, seed=seed) for seed in range(4)]
    check_torch("linear", x, sample((4, 5)), sample((4,)), tolerance=32)
    check_torch("batch_norm", x, *channels, eps=0.1)
    check_torch("layer_norm", x, options=[(3, 5)])
    check_torch("scaled_dot_product_attention", x / 4, x / 3, x, is_causal=True)


@pytest.mark.filterwarnings("ignore:Using padding")
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_windows(axes):
    x = sample((2, 4, *(7, 6, 5)[:axes]), low=-1, high=1)
    weight = sample((6, 2, *(2,) * axes), low=-1, high=1)
    check_torch(f"conv{axes}d", x, weight, sample((6,)), stride=2, padding=1, dilation=2, groups=2)
    check_torch(f"conv{axes}d", x, weight, padding="same", dilation=3, groups=2)
    check_torch(f"max_pool{axes}d", x, options=[3, 2, 1], ceil_mode=True)
    check_torch(f"avg_pool{axes}d", x, options=[2])
    check_error(
        ValueError, lambda xp, x: getattr(xp.nn, f"max_pool{axes}d")(x[None], 2), x, match="rank"
    )
