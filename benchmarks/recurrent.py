"""Time recurrent networks beside PyTorch's, and print a Markdown table."""

import argparse
from collections.abc import Callable

import numpy as np
import torch

import alnico as al
from _timing import THREADS, compare, describe_machine, print_heading, print_row

LAYERS, WIDTH, STEPS = 2, 256, 200
TARGET = 1.0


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
    cells = [f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.1f} ms", f"{ours / theirs:.2f}x"]
    return [str(batch), *cells, "yes" if ours <= TARGET * theirs else "NO"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("batches", nargs="*", type=int, default=[1, 4, 16, 64], help="batch sizes")
    parser.add_argument("--quick", action="store_true", help="take fewer samples")
    args = parser.parse_args()

    al.set_num_threads(THREADS)
    torch.set_num_threads(THREADS)
    print(f"{describe_machine()}; float32 LSTM, {LAYERS} layers of {WIDTH}, {STEPS} steps\n")
    print_heading(["Batch", "alnico", "PyTorch", f"Ratio (target {TARGET}x)", "Met"])
    for batch in args.batches:
        print_row(measure(batch, args.quick))


if __name__ == "__main__":
    main()
