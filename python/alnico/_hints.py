"""Errors that give alnico's name for one of NumPy, PyTorch, JAX or MLX."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

from ._core import Tensor

# Each key lists the names that the value stands in for.
_FUNCTIONS = {
    "absolute fabs": "al.abs",
    "amax": "al.max",
    "amin": "al.min",
    **{
        f"arc{name}": f"al.a{name}"
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    "apply_along_axis vectorize": "al.vmap",
    "argpartition partition": "al.topk, al.argsort or al.sort",
    "around rint": "al.round",
    "bmm mm mv": "al.matmul",
    "bool_": "al.bool",
    "cat": "al.concat",
    "chunk": "al.array_split",
    "clamp": "al.clip",
    "clone": "al.copy",
    "conjugate": "al.conj",
    "degrees": "al.rad2deg",
    "delete insert": "al.concat of slices",
    "detach no_grad": "al.stop_gradient",
    "div true_divide": "al.divide",
    "double": "al.float64",
    "fill_diagonal": "x[al.diag_indices(n)] = value",
    "flatten": "al.ravel",
    "fliplr flipud": "al.flip",
    "fori_loop": "al.for_loop",
    "from_numpy as_tensor tensor": "al.asarray",
    "gammaln": "al.lgamma",
    "gather": "al.take_along_axis",
    "index_select": "al.take",
    "invert": "al.bitwise_invert",
    "jacobian": "al.jacrev or al.jacfwd",
    "lax": "al.cond, al.scan, al.while_loop and al.for_loop",
    "left_shift": "al.bitwise_left_shift",
    "long": "al.int64",
    "manual_seed": "al.random.seed",
    "mod": "al.remainder",
    "mul": "al.multiply",
    "multinomial": "al.random.categorical or al.random.choice",
    "ndarray Array": "al.Tensor",
    "ndim": "x.ndim",
    "numel size": "x.size",
    "permute": "al.permute_dims",
    "polyfit": "al.linalg.lstsq with al.vander",
    "radians": "al.deg2rad",
    "rand": "al.random.uniform(size=shape)",
    "randint": "al.random.integers",
    "randn": "al.random.normal(size=shape)",
    "randperm": "al.random.permutation",
    "remat": "al.checkpoint",
    "repeat_interleave": "al.repeat",
    "right_shift": "al.bitwise_right_shift",
    "select": "al.where",
    "shape": "x.shape",
    "sub": "al.subtract",
    "trapz": "al.trapezoid",
    "unbind": "al.unstack",
    "unsqueeze": "al.expand_dims",
    "compile": "al.jit",
    "eval": "the tensors as they are, since operations run at once",
}

_METHODS = {
    "backward grad requires_grad requires_grad_": "al.grad of a function",
    "block_until_ready": "al.synchronize(x.device)",
    "contiguous": "al.ascontiguousarray",
    "cpu cuda to": "x.to_device or x.astype",
    "dim": "x.ndim",
    "expand expand_as": "al.broadcast_to",
    "float half int type": "x.astype",
    "t": "x.T",
    "tobytes": "x.numpy().tobytes()",
    "view": "x.reshape, or al.bitcast for another type",
}

_RANDOM = {
    "default_rng RandomState": "al.random.Generator(seed)",
    "key PRNGKey": "al.random.state(seed)",
    "rand random random_sample": "uniform(size=shape)",
    "randint": "integers",
    "randn standard_normal": "normal(size=shape)",
    "shuffle": "permutation",
}

_LINALG = {
    "multi_dot": "al.einsum",
    "lu lu_factor lu_solve": "solve",
    "cho_solve": "solve_triangular",
}

_FFT = {f"{name}2": f"{name}n with axes=(-2, -1)" for name in ("fft", "ifft", "rfft", "irfft")}


def _explainer(owner: str, hints: dict[str, str], *homes: str) -> Callable[..., NoReturn]:
    """A `__getattr__`. It also looks for a function of the name in the modules `homes`."""

    def missing(*arguments: Any) -> NoReturn:
        name = arguments[-1]
        message = f"{owner} has no attribute {name!r}"
        if not name.startswith("_"):
            ours = [f"al{home}.{name}" for home in homes if name in _module(home).__all__]
            ours += [hint for names, hint in hints.items() if name in names.split()]
            message += f"; use {ours[0]}" if ours else ""
        raise AttributeError(message)

    return missing


def _module(suffix: str) -> Any:
    return sys.modules[f"alnico{suffix}"]


def register() -> None:
    """Makes tensors, the namespace and its modules explain the names that they lack."""
    inner = (".nn", ".linalg", ".random")
    for holder, missing in (
        (_module(""), _explainer("module 'alnico'", _FUNCTIONS, *inner)),
        (_module(".linalg"), _explainer("module 'alnico.linalg'", _LINALG)),
        (_module(".fft"), _explainer("module 'alnico.fft'", _FFT)),
        (_module(".random"), _explainer("module 'alnico.random'", _RANDOM)),
        (_module(".random").Generator, _explainer("a Generator", _RANDOM)),
        (Tensor, _explainer("a Tensor", _METHODS | _FUNCTIONS, "", ".nn", ".linalg")),
    ):
        setattr(holder, "__getattr__", missing)  # noqa: B010
