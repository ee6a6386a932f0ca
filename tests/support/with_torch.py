"""PyTorch as the harness's reference."""

import numpy as np

from harness import check


def by_torch(function):
    """`function(torch, *tensors)` as a function of arrays, whose floats become float64."""

    def want(*arrays):
        import torch

        wide = [x if x.dtype.kind in "biuc" else x.astype("float64") for x in arrays]
        result = function(torch, *(torch.from_numpy(np.array(x)) for x in wide))
        if isinstance(result, tuple):
            return tuple(x.detach().numpy() for x in result)
        return result.detach().numpy()

    return want


def check_torch(name, *arrays, dtype="float32", tolerance=8, options=(), **keywords):
    """Compares a function of `al.nn` with its namesake in `torch.nn.functional`."""

    def call(module, tensors):
        return getattr(module, name)(*tensors, *options, **keywords)

    want = by_torch(lambda torch, *tensors: call(torch.nn.functional, tensors))
    check(lambda xp, *x: call(xp.nn, x), *arrays, want=want, dtype=dtype, tolerance=tolerance)
