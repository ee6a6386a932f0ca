"""precision="fast" on Intel's matrix units, beside PyTorch in bfloat16."""

import argparse
import copy
from collections.abc import Iterator

import numpy as np
import torch
import transformers

import alnico as al
import alnico.torch
from _timing import (
    RATIO_COLUMNS,
    THREADS,
    compare,
    describe_machine,
    print_heading,
    print_row,
    ratio_row,
)

MOST_ERROR = 0.02  # In norm, from float32.


class Encoder(torch.nn.Module):
    """BERT-base, with seeded weights."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig(num_hidden_layers=layers))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        return self.bert(ids).last_hidden_state


def race(work: str, module: torch.nn.Module, x: torch.Tensor, target: float) -> Iterator[list[str]]:
    ours = alnico.torch.load(module.eval(), (x,), precision="fast")
    if "amx]" not in ours.explain():
        return print(f"Skipping {work}, since this CPU has no matrix units.")
    theirs, narrow = copy.deepcopy(module).bfloat16(), x.bfloat16() if x.is_floating_point() else x
    with torch.inference_mode():
        wanted = module(x).numpy()
        for found in ours(x)[0].numpy(), theirs(narrow).float().numpy():
            assert np.linalg.norm(found - wanted) < MOST_ERROR * np.linalg.norm(wanted), work
        times = compare(lambda: ours(x), lambda: theirs(narrow))
    yield ratio_row(work, times[0] * 1e3, times[1] * 1e3, "ms", target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=THREADS, help="threads for each library")
    parser.add_argument("--side", type=int, default=4096, help="of the product's matrices")
    parser.add_argument("--layers", type=int, default=12, help="of BERT")
    args = parser.parse_args()
    al.set_num_threads(args.threads)
    torch.set_num_threads(args.threads)
    torch.manual_seed(0)

    print(f"{describe_machine()}; PyTorch {torch.__version__}\n")
    print_heading(RATIO_COLUMNS)
    product, x = (
        torch.nn.Linear(args.side, args.side, bias=False),
        torch.randn(args.side, args.side),
    )
    for row in [
        *race(f"A product of side {args.side}", product, x, 1.0),
        *race(
            "BERT-base, 8x128 tokens", Encoder(args.layers), torch.randint(30_000, (8, 128)), 0.7
        ),
    ]:
        print_row(row)


if __name__ == "__main__":
    main()
