"""Time recurrent networks beside PyTorch's, and print a Markdown table."""

import argparse
from collections.abc import Callable

import numpy as np
import torch

import alnico as al
from _page import add_publish_option, report
from _timing import RATIO_COLUMNS, THREADS, compare, describe_machine, ratio_row

LAYERS, WIDTH, STEPS = 2, 256, 200


def ported(network: torch.nn.LSTM) -> Callable[[al.Tensor], al.Tensor]:
    """The same network in alnico, compiled."""
    layers = [[p.detach().numpy() for p in weights] for weights in network.all_weights]

    @al.jit
    def run(x: al.Tensor) -> al.Tensor:
        for weight_ih, weight_hh, bias_ih, bias_hh in layers:
            x, _ = al.nn.lstm(x, weight_ih, weight_hh, bias_ih + bias_hh)
        return x

    return run


@torch.inference_mode()
def measure(batch: int, quick: bool) -> list[str]:
    torch.manual_seed(0)
    network = torch.nn.LSTM(WIDTH, WIDTH, LAYERS).eval()
    run, inputs = ported(network), torch.randn(STEPS, batch, WIDTH)
    x = al.asarray(inputs.numpy(), copy=True)
    np.testing.assert_allclose(run(x).numpy(), network(inputs)[0].numpy(), rtol=0, atol=1e-5)
    ours, theirs = compare(lambda: run(x), lambda: network(inputs), rounds=3 if quick else 7)
    return ratio_row(f"Batch {batch}", ours * 1e3, theirs * 1e3, "ms", 1.0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batches", nargs="*", type=int, default=[1, 4, 16, 64], help="batch sizes")
    parser.add_argument("--quick", action="store_true", help="take fewer samples")
    add_publish_option(parser)
    args = parser.parse_args()

    al.set_num_threads(THREADS)
    torch.set_num_threads(THREADS)
    rows = (measure(batch, args.quick) for batch in args.batches)
    caption = f"{describe_machine()}; PyTorch {torch.__version__}"
    report("recurrent", caption, RATIO_COLUMNS, rows, args.publish)


if __name__ == "__main__":
    main()
