"""Ordinary operations and their gradients on an NVIDIA GPU: alnico's `jit` beside PyTorch eager.

Both get the same row-major operands. A gradient's time includes its forward pass.
"""

import argparse
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

import alnico as al
from _gpu_cases import ALNICO, CASES, PYTORCH, Case, Operand
from _timing import RATIO_COLUMNS, print_heading, print_row, ratio_row, seconds

TARGET = 1.5
TOLERANCES = {torch.float16: 0.01, torch.float32: 1e-4}
# Each sample is a run of calls, so that the host's time overlaps the GPU's, as it does in a model.
CALLS, ROUNDS = 8, 5


def random(operand: Operand) -> torch.Tensor:
    if operand.bound:
        return torch.randint(operand.bound, operand.shape, device="cuda")
    return torch.randn(operand.shape, dtype=getattr(torch, operand.dtype), device="cuda")


def prepare(case: Case) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """The two calls, each of which gives a tuple."""
    operands = [random(x) for x in case.operands]
    if not case.gradients:
        shared = [al.from_dlpack(x) for x in operands]
        jitted = al.jit(lambda *x: (case.function(ALNICO, *x),))
        return lambda: jitted(*shared), lambda: (case.function(PYTORCH, *operands),)

    cotangent = torch.randn_like(case.function(PYTORCH, *operands)).contiguous()
    shared = [al.from_dlpack(x) for x in (*operands, cotangent)]
    wanted = [x.requires_grad_() for x in operands[: case.gradients]]

    def weighted(*x: Any) -> Any:
        y = case.function(ALNICO, *x[:-1])
        return al.sum(y * x[-1]), y

    def ours(*x: Any) -> Any:
        gradients, y = al.grad(weighted, tuple(range(case.gradients)), has_aux=True)(*x)
        return y, *gradients

    def theirs() -> Any:
        y = case.function(PYTORCH, *operands)
        return y.detach(), *torch.autograd.grad(y, wanted, cotangent)

    jitted = al.jit(ours)
    return lambda: jitted(*shared), theirs


def check(case: Case, ours: Callable[[], Any], theirs: Callable[[], Any]) -> None:
    for found, wanted in zip(ours(), theirs(), strict=True):
        error = (
            torch.from_dlpack(found).double() - wanted.double()
        ).norm() / wanted.double().norm()
        assert error <= TOLERANCES.get(wanted.dtype, 0), f"{case.name}: an error of {error:.2g}"


def median_times(*functions: Callable[[], Any]) -> list[float]:
    def run(function: Callable[[], Any]) -> None:
        for _ in range(CALLS):
            function()
        torch.cuda.synchronize()

    samples = [[seconds(lambda f=f: run(f)) / CALLS for f in functions] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*samples, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "words", nargs="*", help="run only the cases with one of these in their name"
    )
    words = parser.parse_args().words or [""]
    if "cuda:0" not in al.devices():
        return print("Skipping the sweep, since there is no NVIDIA GPU.")
    torch.backends.cudnn.allow_tf32 = False
    cases = [case for case in CASES if any(word in case.name for word in words)]
    calls = [prepare(case) for case in cases]
    with ThreadPoolExecutor() as pool:  # Compiling takes much longer than timing.
        list(pool.map(lambda pair: len(pair[0]()), calls))

    print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}\n")
    print_heading(RATIO_COLUMNS)
    ratios = []
    for case, pair in zip(cases, calls, strict=True):
        check(case, *pair)
        median_times(*pair)  # alnico tunes a plan that repeats.
        ours, theirs = median_times(*pair)
        ratios.append(ours / theirs)
        print_row(ratio_row(case.name, ours * 1e6, theirs * 1e6, "µs", TARGET))
    slow, mean = sum(ratio > TARGET for ratio in ratios), statistics.geometric_mean(ratios)
    print(f"\n{slow} of {len(ratios)} are above {TARGET}x. The geometric mean is {mean:.2f}x.")


if __name__ == "__main__":
    main()
