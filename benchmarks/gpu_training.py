"""Training steps at a real size on an NVIDIA GPU, beside torch.compile.

Both keep float32 weights, compute in bfloat16, and start from the same seeded weights. PyTorch has
its fused optimisers, channels-last images and cuDNN's autotuning.
"""

import argparse
import functools
import gc
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

import _trainers
import alnico as al
from _timing import (
    RATIO_COLUMNS,
    compare,
    parse_rows,
    print_heading,
    print_row,
    ratio_row,
    target_row,
)

GPT2_VOCABULARY, GPT2_CONTEXT = 50_304, 1024
BATCHES = 8
# Rounding differs, and training magnifies that, so the losses are compared in runs of this many.
LOSSES_IN_MEAN, LOSS_TOLERANCE = 10, 0.05


class Job(NamedTuple):
    title: str
    network: Callable[[_trainers.Library], Any]
    optimizer: Callable[..., Any]
    batch: Callable[[], tuple[torch.Tensor, torch.Tensor]]


def text() -> tuple[torch.Tensor, torch.Tensor]:
    """Tokens that are as unevenly frequent as words, so that there is something to learn."""
    tokens = (GPT2_VOCABULARY ** torch.rand(8, GPT2_CONTEXT + 1, device="cuda")).long() - 1
    return tokens[:, :-1].contiguous(), tokens[:, 1:].flatten()


def images() -> tuple[torch.Tensor, torch.Tensor]:
    labels = torch.randint(_trainers.VOCABULARY, (128,), device="cuda")
    return torch.randn(128, 3, 224, 224, device="cuda"), labels


JOBS = {
    "gpt2": Job(
        "GPT-2 small, 8x1,024 tokens, AdamW",
        functools.partial(
            _trainers.transformer,
            width=768,
            heads=12,
            layers=12,
            vocabulary=GPT2_VOCABULARY,
            context=GPT2_CONTEXT,
            ties_embeddings=True,
        ),
        lambda optim, parameters, **options: optim.AdamW(parameters, lr=1e-4, **options),
        text,
    ),
    "resnet50": Job(
        "ResNet-50, batch 128, SGD",
        _trainers.resnet50,
        lambda optim, parameters, **options: optim.SGD(parameters, 1e-3, 0.9, **options),
        images,
    ),
}


def our_step(job: Job, twin: torch.nn.Module) -> Any:
    model = job.network(_trainers.alnico())
    variables = model.variables()
    for name, tensor in twin.named_parameters():
        variables[name].assign(tensor.detach())
    optimizer = job.optimizer(al.optim, model.parameters())
    return al.jit(lambda x, y: optimizer.minimize(al.nn.cross_entropy(model(x), y)))


def their_step(job: Job, model: torch.nn.Module) -> Callable[..., torch.Tensor]:
    model.to("cuda", memory_format=torch.channels_last)
    optimizer = job.optimizer(torch.optim, model.parameters(), fused=True)

    @torch.compile(dynamic=False)
    def loss_of(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16):
            x = x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
            return torch.nn.functional.cross_entropy(model(x), y)

    def step(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        optimizer.zero_grad()
        loss = loss_of(x, y)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def seeded_twin(job: Job) -> torch.nn.Module:
    torch.manual_seed(0)
    twin = job.network(_trainers.pytorch())
    for module in twin.modules():
        if isinstance(module, torch.nn.Embedding):
            torch.nn.init.normal_(module.weight, std=0.02)
    return twin


def measure(job: Job, args: argparse.Namespace) -> Iterator[list[str]]:
    twin = seeded_twin(job)
    batches = [job.batch() for _ in range(BATCHES)]

    def losses_of(step: Callable[..., Any]) -> list[float]:
        return [step(*batches[i % BATCHES]).item() for i in range(args.steps)]

    step = our_step(job, twin)
    start = time.perf_counter()
    exe = step.compile(*batches[0], device="cuda", precision="bfloat16")
    first_loss = exe(*batches[-1])[0].item()
    start_up = time.perf_counter() - start
    our_losses = losses_of(lambda *batch: exe(*batch)[0])

    torch.cuda.empty_cache()
    before = torch.cuda.memory_reserved()
    theirs = their_step(job, twin)
    np.testing.assert_allclose(first_loss, theirs(*batches[-1]).item(), rtol=0.01)
    torch.cuda.empty_cache()  # Its compiler and its autotuning need more than its steps.
    torch.cuda.reset_peak_memory_stats()
    curves = np.reshape([our_losses, losses_of(theirs)], (2, -1, LOSSES_IN_MEAN)).mean(-1)
    np.testing.assert_allclose(*curves, rtol=LOSS_TOLERANCE)
    their_bytes = torch.cuda.max_memory_reserved() - before

    times = compare(
        lambda: exe(*batches[0])[0].item(),
        lambda: theirs(*batches[0]).item(),
        rounds=5,
        block_seconds=0.3,
    )
    if args.profile:
        print(f"\n{exe.profile(*batches[0])}\n")
    # alnico's pool keeps all that it has ever needed, until it is trimmed.
    free = torch.cuda.mem_get_info()[0]
    step = exe = None
    gc.collect()
    al.trim_cache()
    our_bytes = torch.cuda.mem_get_info()[0] - free

    yield ratio_row(job.title, *(t * 1e3 for t in times), "ms", 1.0)
    yield ratio_row("The same, memory", our_bytes / 1e9, their_bytes / 1e9, "GB", 1.0)
    yield target_row(
        "The same, compiling and the first step",
        [f"{start_up:.1f} s", "", ""],
        "under 5 s",
        start_up < 5,
    )
    ends = (f"{curve[0]:.3f} to {curve[-1]:.3f}" for curve in curves)
    yield [f"The same, loss over {args.steps} steps", *ends, "", "", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=200, help="over which the losses must agree")
    parser.add_argument("--profile", action="store_true", help="also print the time of each launch")
    args = parse_rows(parser, JOBS)
    if "cuda:0" not in al.devices():
        return print("Skipping the training benchmarks, since there is no NVIDIA GPU.")
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}\n")
    print_heading(RATIO_COLUMNS)
    for name in args.rows:
        for row in measure(JOBS[name], args):
            print_row(row)


if __name__ == "__main__":
    main()
