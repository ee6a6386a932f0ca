"""Time float16 work on an NVIDIA GPU beside torch.compile and PyTorch eager, as a Markdown table.

It needs the cuda extra, PyTorch for CUDA, torchvision and transformers. Weights are seeded.
"""

import argparse
import functools
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import alnico as al
from _timing import RATIO_COLUMNS, compare, parse_rows, print_heading, print_row, ratio_row, seconds
from _trainers import Trainer, batch
from alnico import nn

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples"))
from classify import resnet50
from generate import GPT2

Row = list[str]
HEADS = 12


def bert(weights: dict[str, Any], ids: al.Tensor, mask: al.Tensor) -> al.Tensor:
    def dense(name: str, x: al.Tensor) -> al.Tensor:
        return nn.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def norm(name: str, x: al.Tensor) -> al.Tensor:
        affine = weights[f"{name}.LayerNorm.weight"], weights[f"{name}.LayerNorm.bias"]
        return nn.layer_norm(x, x.shape[-1], *affine, 1e-12)

    words, places, kinds = (
        weights[f"embeddings.{x}_embeddings.weight"] for x in ("word", "position", "token_type")
    )
    x = norm("embeddings", words[ids] + kinds[0] + places[al.arange(ids.shape[1])])
    for layer in (f"encoder.layer.{i}" for i in range(6)):
        projections = (
            dense(f"{layer}.attention.self.{part}", x) for part in ("query", "key", "value")
        )
        heads = (al.swapaxes(al.reshape(y, (*ids.shape, HEADS, -1)), 1, 2) for y in projections)
        y = nn.scaled_dot_product_attention(*heads, mask[:, None, None] != 0)
        x = norm(
            f"{layer}.attention.output",
            dense(f"{layer}.attention.output.dense", al.reshape(al.swapaxes(y, 1, 2), x.shape)) + x,
        )
        y = nn.gelu(dense(f"{layer}.intermediate.dense", x))
        x = norm(f"{layer}.output", dense(f"{layer}.output.dense", y) + x)
    return x


def compile_model(name: str, state: dict[str, Any]) -> al.Executable:
    weights = {key: al.asarray(x) for key, x in state.items()}
    if name == "ResNet-50":
        function, specs = (
            functools.partial(resnet50, weights=weights),
            [al.Spec((None, 3, 224, 224), al.float32)],
        )
    else:
        function, specs = (
            functools.partial(bert, weights),
            [al.Spec(("batch", "length"), al.int64)] * 2,
        )
    return al.jit(lambda *inputs: function(*inputs)).compile(
        *specs, device="cuda", precision="float16"
    )


def inputs_for(name: str, size: int, length: int = 128) -> list[np.ndarray]:
    rng = np.random.default_rng(size)
    if name == "ResNet-50":
        return [rng.standard_normal((size, 3, 224, 224), np.float32)]
    lengths = np.maximum(length - np.arange(size), 1)
    return [
        rng.integers(1000, 30000, (size, length)),
        np.int64(np.arange(length) < lengths[:, None]),
    ]


@functools.cache
def twins(name: str) -> tuple[dict[str, Any], Callable[..., Any]]:
    """The float32 weights, and the model in PyTorch."""
    import torch
    import torchvision
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    if name == "ResNet-50":
        model = torchvision.models.resnet50()
        with torch.no_grad():  # Real statistics keep the values in range.
            for _ in range(20):
                model.cuda()(torch.randn(8, 3, 224, 224, device="cuda"))
    else:
        sizes = {"hidden_size": 384, "intermediate_size": 1536, "num_hidden_layers": 6}
        model = BertModel(BertConfig(num_attention_heads=HEADS, **sizes), add_pooling_layer=False)
    state = {key: x.cpu().numpy() for key, x in model.state_dict().items()}
    model = (
        model.eval()
        .requires_grad_(False)
        .to("cuda", torch.float16, memory_format=torch.channels_last)
    )
    return state, (lambda x: model(x)) if name == "ResNet-50" else lambda *x: model(*x)[0]


def finished(function: Callable[..., Any], *arguments: Any) -> Callable[[], None]:
    import torch

    def call() -> None:
        function(*arguments)
        torch.cuda.synchronize()

    return call


def assert_close(ours: al.Tensor, theirs: Any) -> None:
    wanted = theirs.float().cpu().numpy()
    error = np.linalg.norm(ours.numpy() - wanted) / np.linalg.norm(wanted)
    assert error < 0.05, error


def untargeted_row(work: str, times: list[float]) -> Row:
    return [*ratio_row(work, *(t * 1e6 for t in times), "µs", 1.0)[:4], "", ""]


def models(name: str, targets: dict[int, float], args: argparse.Namespace) -> Iterator[Row]:
    import torch

    state, model = twins(name)
    exe, compiled = (
        compile_model(name, state),
        torch.compile(model, mode="reduce-overhead", dynamic=False),
    )
    for size, target in targets.items():
        ours = [al.asarray(x, device="cuda") for x in inputs_for(name, size)]
        theirs = [torch.from_dlpack(x) for x in ours]
        if name == "ResNet-50":
            theirs = [theirs[0].to(torch.float16, memory_format=torch.channels_last)]
        peer = model if args.eager else compiled
        for _ in range(4):
            assert_close(exe(*ours)[0], peer(*theirs))
        times = compare(finished(exe, *ours), finished(peer, *theirs), rounds=3, block_seconds=0.2)
        yield ratio_row(f"{name}, batch {size}", *(t * 1e6 for t in times), "µs", target)
        if args.profile:
            print(f"\n{exe.profile(*ours)}\n")


def chain(args: argparse.Namespace) -> Iterator[Row]:
    import torch

    theirs = torch.randn(1 << 29, device="cuda", dtype=torch.float16)
    ours, function = al.from_dlpack(theirs), al.jit(lambda a: nn.sigmoid(a * 1.5 + a) * a - 2)
    a = theirs[-9999:]
    assert_close(function(ours)[-9999:], torch.sigmoid(a * 1.5 + a) * a - 2)
    times = compare(finished(function, ours), finished(theirs.clone), rounds=3, block_seconds=0.2)
    yield ratio_row(
        "Elementwise chain over 1 GiB, against a copy", *(t * 1e6 for t in times), "µs", 1.1
    )


def shapes(args: argparse.Namespace) -> Iterator[Row]:
    import torch

    state, model = twins("MiniLM")
    exe, times = compile_model("MiniLM", state), []
    torch.backends.cuda.enable_cudnn_sdp(False)  # It would compile a kernel for each new shape.
    for size, length in np.random.default_rng(0).integers(1, (33, 257), (1000, 2)):
        if len(times) == 100:
            free = torch.cuda.mem_get_info()[0]
        inputs = [torch.from_numpy(x).cuda() for x in inputs_for("MiniLM", size, length)]
        times.append([seconds(finished(run, *inputs)) * 1e3 for run in (exe, model)])
        if len(times) % 100 == 1:
            assert_close(exe(*inputs)[0], model(*inputs))
    yield ratio_row(
        "MiniLM at 1,000 random shapes, median, against eager", *np.median(times, 0), "ms", 0.5
    )
    yield ratio_row(
        "The same, 99th percentile, against its limit",
        np.percentile(times, 99, 0)[0],
        30,
        "ms",
        1.0,
    )
    growth = (free - torch.cuda.mem_get_info()[0]) / 1e6
    yield ratio_row("The same, growth of both after 100, against its limit", growth, 300, "MB", 1.0)
    torch.backends.cuda.enable_cudnn_sdp(True)


def training(network: str, args: argparse.Namespace) -> Iterator[Row]:
    import torch

    ours, theirs = (Trainer(engine, network) for engine in ("alnico", "pytorch"))
    ours.load(theirs)
    theirs.model.cuda()
    data = [torch.from_numpy(x).cuda() for x in batch(network)]
    exe = ours.step.compile(*data, device="cuda", precision="float16")
    step = torch.autocast("cuda", torch.float16)(theirs.step)
    for _ in range(4):
        np.testing.assert_allclose(float(exe(*data)[0]), float(step(*data)), rtol=0.01)
    times = compare(finished(exe, *data), finished(step, *data), rounds=3, block_seconds=0.3)
    if network == "transformer":
        yield ratio_row(
            "Transformer training step, against eager", *(t * 1e3 for t in times), "ms", 0.5
        )
    else:
        yield untargeted_row("ResNet-18 training step, against eager", times)
    if args.profile:
        print(f"\n{exe.profile(*data)}\n")


def attention(args: argparse.Namespace) -> Iterator[Row]:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel

    peer = sdpa_kernel(SDPBackend.CUDNN_ATTENTION)(torch.nn.functional.scaled_dot_product_attention)
    for shape, is_causal in [
        ((64, 12, 128, 32), False),
        ((8, 12, 512, 64), False),
        ((8, 12, 1024, 64), True),
        ((2, 16, 4096, 128), True),
    ]:
        theirs = [torch.randn(shape, device="cuda", dtype=torch.float16) for _ in range(3)]
        ours = [al.from_dlpack(x) for x in theirs]
        mine = functools.partial(nn.scaled_dot_product_attention, *ours, is_causal=is_causal)
        other = functools.partial(peer, *theirs, is_causal=is_causal)
        first = seconds(finished(other))
        assert_close(mine(), other())
        times = compare(finished(mine), finished(other), rounds=2, block_seconds=0.1)
        work = (
            f"Attention {shape}{', causal' * is_causal}, against cuDNN (first call {first:.2f} s)"
        )
        yield untargeted_row(work, times)


def operations(args: argparse.Namespace) -> Iterator[Row]:
    import torch

    array = np.random.default_rng(0).standard_normal(1 << 24, np.float32)
    x, t = al.asarray(array, device="cuda"), torch.from_numpy(array).cuda()
    few, their_few = x[:8], t[:8]
    for work, mine, peer in [
        ("Eager add, 8 elements", lambda: few + few, lambda: their_few + their_few),
        ("Upload, 64 MiB", lambda: al.asarray(array, device="cuda"), torch.from_numpy(array).cuda),
        ("Download, 64 MiB", lambda: x.to_device("cpu"), t.cpu),
        ("Running sum of 2^24 floats", lambda: al.cumulative_sum(x), lambda: t.cumsum(0)),
        ("`nonzero` of as many", lambda: al.nonzero(x > 1)[0], lambda: (t > 1).nonzero()[:, 0]),
    ]:
        assert_close(mine(), peer())
        times = compare(finished(mine), finished(peer), rounds=2, block_seconds=0.1)
        yield untargeted_row(f"{work}, against eager", times)


def gpt2(args: argparse.Namespace) -> Iterator[Row]:
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    theirs = GPT2LMHeadModel(GPT2Config()).eval()
    with tempfile.TemporaryDirectory() as folder:
        theirs.save_pretrained(folder)
        ours = GPT2(folder, "cuda", "float16")
    prompt, count = torch.arange(1000, 1032, device="cuda")[None], 96
    theirs.to("cuda", torch.float16).requires_grad_(False)
    assert_close(ours.read(prompt[0].tolist(), 0), theirs(prompt).logits[0, -1])

    def mine() -> None:
        assert len(list(itertools.islice(ours.generate(prompt[0].tolist()), count))) == count

    peer = functools.partial(
        theirs.generate, prompt, min_new_tokens=count, max_new_tokens=count, pad_token_id=0
    )
    times = compare(mine, peer, rounds=2)
    yield ratio_row("GPT-2, a token, against eager", *(t / count * 1e3 for t in times), "ms", 0.5)


def cold(args: argparse.Namespace) -> Iterator[Row]:
    for name in "ResNet-50", "MiniLM":
        with tempfile.TemporaryDirectory() as folder:
            al.save_safetensors(f"{folder}/weights", twins(name)[0])
            command = [sys.executable, __file__, "--first-result", name, f"{folder}/weights"]
            taken = subprocess.check_output(command, env=os.environ | {"ALNICO_CACHE_DIR": folder})
        yield ratio_row(
            f"{name}, compile and first result, against its limit", float(taken), 3, "s", 1.0
        )


def first_result(name: str, path: str) -> float:
    """Seconds in a fresh process, which include starting the driver and opening the libraries."""
    state, inputs, start = al.load_safetensors(path), inputs_for(name, 1), time.perf_counter()
    compile_model(name, state)(*inputs)[0].numpy()
    return time.perf_counter() - start


BENCHMARKS: dict[str, Callable[[argparse.Namespace], Iterator[Row]]] = {
    "resnet50": functools.partial(models, "ResNet-50", {1: 1.0, 64: 1.0}),
    "minilm": functools.partial(models, "MiniLM", {1: 0.8, 64: 1.0}),
    "chain": chain,
    "shapes": shapes,
    "training": functools.partial(training, "transformer"),
    "convolutions": functools.partial(training, "resnet18"),
    "attention": attention,
    "operations": operations,
    "gpt2": gpt2,
    "cold": cold,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--eager", action="store_true", help="do without torch.compile, which is slow to start"
    )
    parser.add_argument("--profile", action="store_true", help="also print the time of each step")
    parser.add_argument("--first-result", nargs=2, help=argparse.SUPPRESS)
    args = parse_rows(parser, BENCHMARKS)
    if args.first_result:
        return print(first_result(*args.first_result))
    if "cuda:0" not in al.devices():
        return print("Skipping the CUDA benchmarks, since there is no NVIDIA GPU.")
    import torch

    print(f"{torch.cuda.get_device_name()}; PyTorch {torch.__version__}\n")
    print_heading(RATIO_COLUMNS)
    for name in args.rows:
        for row in BENCHMARKS[name](args):
            print_row(row)


if __name__ == "__main__":
    main()
