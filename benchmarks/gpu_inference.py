"""Models of timm and transformers in float16 on an NVIDIA GPU, beside torch.compile.

alnico imports each with `alnico.torch.load`. PyTorch has CUDA graphs and channels-last images.
Weights are seeded.
"""

import argparse
import statistics
from collections.abc import Callable

import timm
import torch
import transformers

import alnico as al
import alnico.torch
from _timing import RATIO_COLUMNS, compare, parse_rows, print_heading, print_row, ratio_row

BATCHES, TOKENS, TOLERANCE = (1, 32), 128, 0.03
IMAGE_MODELS = [
    "resnet50",
    "convnext_tiny",
    "efficientnet_b0",
    "vit_base_patch16_224",
    "swin_tiny_patch4_window7_224",
]
TEXT_MODELS = {
    "bert": lambda: transformers.BertModel(transformers.BertConfig()),
    "gpt2": lambda: transformers.GPT2Model(transformers.GPT2Config(use_cache=False)),
    "t5": lambda: transformers.T5EncoderModel(transformers.T5Config()),
}

Call = Callable[[], object]


class HiddenStates(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self.model(tokens).last_hidden_state


def seeded_model(name: str) -> torch.nn.Module:
    torch.manual_seed(0)
    if name in TEXT_MODELS:
        return HiddenStates(TEXT_MODELS[name]()).eval().half()
    model = timm.create_model(name).cuda()
    for _ in range(30):  # Real statistics keep the values in range.
        model(torch.randn(8, 3, 224, 224, device="cuda"))
    return model.eval().half().cpu()


def prepare(name: str) -> dict[int, tuple[Call, Call]]:
    """For each batch size, a call of alnico and one of PyTorch, which have been found to agree."""
    model = seeded_model(name)
    inputs = {
        size: torch.randint(1000, 30000, (size, TOKENS))
        if name in TEXT_MODELS
        else torch.randn(size, 3, 224, 224).half()
        for size in BATCHES
    }
    executables = {
        size: alnico.torch.load(model, (x,), device="cuda") for size, x in inputs.items()
    }
    model.to("cuda", memory_format=torch.channels_last)
    compiled = torch.compile(model, mode="reduce-overhead", dynamic=False)

    def calls(size: int) -> tuple[Call, Call]:
        x = inputs[size].cuda()
        own = al.from_dlpack(x)
        x = x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
        for _ in range(24):  # Both tune and capture.
            found, wanted = (
                torch.from_dlpack(executables[size](own)[0]).float(),
                compiled(x).float(),
            )
            error = (found - wanted).norm() / wanted.norm()
            assert error < TOLERANCE, f"{name}: an error of {error:.2g}"
        finish = torch.cuda.synchronize
        return lambda: (executables[size](own), finish()), lambda: (compiled(x), finish())

    return {size: calls(size) for size in BATCHES}


def measure(name: str, prepared: dict[int, tuple[Call, Call]]) -> list[float]:
    """Prints a row for each batch size, and gives the ratios."""
    ratios = []
    for size, calls in prepared.items():
        ours, theirs = compare(*calls, rounds=3, block_seconds=0.1)
        print_row(ratio_row(f"{name}, batch {size}", ours * 1e3, theirs * 1e3, "ms", 1.0))
        ratios.append(ours / theirs)
    return ratios


def main() -> None:
    names = parse_rows(
        argparse.ArgumentParser(description=__doc__), [*IMAGE_MODELS, *TEXT_MODELS]
    ).rows
    if "cuda:0" not in al.devices():
        return print("Skipping the inference benchmarks, since there is no NVIDIA GPU.")
    torch.backends.cudnn.benchmark = True
    print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}\n")
    print_heading(RATIO_COLUMNS)
    with torch.no_grad():
        ratios = [ratio for name in names for ratio in measure(name, prepare(name))]
    print(f"\nThe geometric mean is {statistics.geometric_mean(ratios):.2f}x, and its target 0.8x.")


if __name__ == "__main__":
    main()
