"""PyTorch's own samples of its operators (OpInfo), imported and compared in float32.

As a script, this tries the operators that it is given, or all, and prints each verdict.
"""

import contextlib
import enum
import functools
import gc
import logging
import sys
import warnings

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

import alnico as al
import alnico.torch

OPERATORS = {info.full_name: info for info in op_db if info.supports_dtype(torch.float32, "cpu")}
MOST_SAMPLES = 12
# Relative to the largest element of a result.
TOLERANCE = 2e-4

# The elements of these are not defined, or are random. Only their shapes and types are compared.
UNDEFINED = ("empty", "new_empty", "resize")
# PyTorch's own gradient of these fails its tests, so finite differences take its place.
WRONG_GRADIENT = {"as_strided_scatter"}


class Verdict(enum.Enum):
    PASSES = "passes"
    NOT_EXPORTED = "does not export"
    REFUSED = "is refused"
    WRONG = "is wrong"


class Samples(torch.nn.Module):
    """Several calls of an operator, whose tensors are the inputs. One export serves them all."""

    def __init__(self, info, samples):
        super().__init__()
        calls = [(sample.input, sample.args, sample.kwargs) for sample in samples]
        leaves, self.spec = pytree.tree_flatten(calls, lambda x: isinstance(x, torch.Size))
        self.others = [None if torch.is_tensor(x) else [x] for x in leaves]
        self.tensors = lambda: [x for x in leaves if torch.is_tensor(x)]
        self.operator = info.op
        if info.full_name == "linalg.pinv.hermitian":  # Its gradient needs a Hermitian sample.
            self.operator = functools.partial(info.gradcheck_wrapper, info.op)
        self.finishers = [sample.output_process_fn_grad for sample in samples]

    def forward(self, *tensors):
        rest = (x.clone() for x in tensors)  # Some operators write to an operand.
        leaves = [next(rest) if other is None else other[0] for other in self.others]
        results = []
        for (x, args, kwargs), finish in zip(
            self.spec.unflatten(leaves), self.finishers, strict=True
        ):
            results += pytree.tree_leaves(finish(self.operator(x, *args, **kwargs)))
        return [
            x
            for x in results
            if isinstance(
                x, torch.Tensor | int | float | torch.SymInt | torch.SymBool | torch.SymFloat
            )
        ]


def samples_of(info, offset=0):
    torch.manual_seed(0)
    samples = list(info.sample_inputs("cpu", torch.float32, requires_grad=info.supports_autograd))
    step = -(-len(samples) // MOST_SAMPLES) or 1
    return samples[offset % step :: step]


def exported(info, samples):
    """The samples that export, as modules with their programs."""
    module = Samples(info, samples)
    try:
        with contextlib.redirect_stderr(None):
            program = torch.export.export(
                module, tuple(x.detach().clone() for x in module.tensors())
            )
        return [(module, program)]
    except Exception:
        if len(samples) == 1:
            return []
    return [pair for sample in samples for pair in exported(info, [sample])]


def assert_close(ours, theirs, what, values=True):
    theirs = torch.as_tensor(theirs).detach().resolve_conj().resolve_neg()
    ours = torch.from_dlpack(al.asarray(ours, copy=True))
    is_same = ours.shape == theirs.shape and (ours.dtype == theirs.dtype or not theirs.ndim)
    assert is_same, f"{what}: {ours.dtype} {ours.shape}, not {theirs.dtype} {theirs.shape}"
    if values:
        sizes = (
            theirs[theirs.isfinite()].abs()
            if theirs.is_floating_point() or theirs.is_complex()
            else []
        )
        slack = TOLERANCE * max(float(sizes.max()), 1e-2) if len(sizes) else 0
        torch.testing.assert_close(
            ours.to(theirs.dtype),
            theirs,
            rtol=0,
            atol=slack,
            equal_nan=True,
            msg=lambda x: f"{what}: {x}",
        )


def compare(info, module, program):
    tensors = [x.detach().clone().requires_grad_(x.requires_grad) for x in module.tensors()]
    wanted = module(*tensors)
    net = alnico.torch.load(program, trainable=True)
    inputs = [x.detach().resolve_conj() for x in tensors]
    is_random = any(
        torch.is_tensor(a) and not torch.allclose(a, b, equal_nan=True)
        for a, b in zip(wanted, module(*tensors), strict=True)
    )
    is_defined = not (
        is_random or info.name.startswith(UNDEFINED) or "random_state" in net.variables()
    )
    for i, (ours, theirs) in enumerate(zip(net(*inputs), wanted, strict=True)):
        assert_close(ours, theirs, f"result {i}", is_defined)

    weights = {
        i: torch.randn(y.shape, dtype=y.dtype)
        for i, y in enumerate(wanted)
        if getattr(y, "requires_grad", False)
    }
    if not (is_defined and weights):
        return
    try:
        gradients = their_gradients(module, tensors, weights)
    except RuntimeError:  # PyTorch has no gradient for it either.
        return
    if info.name in WRONG_GRADIENT:
        gradients = differences(module, tensors, weights)

    def our_loss(chosen):
        outputs = net(*(chosen.get(i, x) for i, x in enumerate(inputs)))
        return sum(al.real(al.sum(outputs[i] * w)) for i, w in weights.items())

    found = al.grad(our_loss)({i: al.asarray(inputs[i]) for i in gradients})
    for i, theirs in gradients.items():
        try:
            assert_close(found[i], theirs, f"gradient {i}")
        except AssertionError:  # The rounding error may be PyTorch's.
            exact = their_gradients(module, list(map(widened, tensors)), weights)[i]
            assert_close(found[i], exact.to(theirs.dtype), f"gradient {i}")


def widened(x):
    return x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x


def their_loss(module, tensors, weights):
    outputs = module(*tensors)
    return sum((outputs[i] * w).sum().real for i, w in weights.items())


def their_gradients(module, tensors, weights):
    sources = {i: x for i, x in enumerate(tensors) if x.requires_grad}
    found = torch.autograd.grad(
        their_loss(module, tensors, weights), list(sources.values()), materialize_grads=True
    )
    return {i: x.to_dense() for i, x in zip(sources, found, strict=True)}


@torch.no_grad()
def differences(module, tensors, weights, step=1e-6):
    wide = list(map(widened, tensors))
    gradients = {i: torch.zeros_like(x) for i, x in enumerate(tensors) if x.requires_grad}
    for i, gradient in gradients.items():
        for index in np.ndindex(gradient.shape):
            before = their_loss(module, wide, weights)
            wide[i][index] += step
            gradient[index] = (their_loss(module, wide, weights) - before) / step
    return gradients


def judge(name, offset=0):
    """A verdict on an operator, and the reason."""
    info, verdict = OPERATORS[name], (Verdict.NOT_EXPORTED, "")
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            for module, program in exported(info, samples_of(info, offset)):
                try:
                    compare(info, module, program)
                except AssertionError as error:
                    return Verdict.WRONG, str(error)
                except Exception as error:
                    verdict = Verdict.REFUSED, f"{type(error).__name__}: {error}"
                if verdict[0] is Verdict.NOT_EXPORTED:
                    verdict = Verdict.PASSES, ""
    finally:
        logging.disable(logging.NOTSET)
    return verdict


if __name__ == "__main__":
    gc.freeze()  # Collections would go through all that PyTorch's tests import.
    for name in sys.argv[1:] or OPERATORS:
        verdict, reason = judge(name)
        print(name, verdict.value, *reason[:300].split(), flush=True)
