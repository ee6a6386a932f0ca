"""The same training steps in alnico and in PyTorch. The tests use them too.

As a script, this trains in a process that imports nothing else, and prints by how many bytes the
peak resident memory grew: `python _trainers.py ENGINE THREADS NETWORK`.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from _engines import peak_resident_bytes

VOCABULARY = 1000


class Library(NamedTuple):
    """What the two spell differently. `run` applies a layer in training mode."""

    nn: Any
    functions: Any
    optim: Any
    batch_norm: Callable[[int], Any]
    module_list: Callable[[list[Any]], Any]
    run: Callable[[Any, Any], Any]
    mean: Callable[..., Any]
    reshape: Callable[..., Any]
    permute: Callable[..., Any]


def alnico() -> Library:
    import alnico as al

    def run(layer: Any, x: Any) -> Any:
        return layer(x, training=True)

    return Library(
        al.nn, al.nn, al.optim, al.nn.BatchNorm, list, run, al.mean, al.reshape, al.permute_dims
    )


def pytorch() -> Library:
    import torch

    def run(layer: Any, x: Any) -> Any:
        return layer(x)

    nn = torch.nn
    return Library(
        nn,
        nn.functional,
        torch.optim,
        nn.BatchNorm2d,
        nn.ModuleList,
        run,
        torch.mean,
        torch.reshape,
        torch.permute,
    )


def _unit(lib: Library) -> Any:
    """The class of a convolution with its batch norm."""

    class Unit(lib.nn.Module):
        def __init__(self, inputs: int, outputs: int, size: int, stride: int) -> None:
            super().__init__()
            self.conv = lib.nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
            self.norm = lib.batch_norm(outputs)

        def __call__(self, x: Any) -> Any:
            return lib.run(self.norm, self.conv(x))

    return Unit


def _resnet(lib: Library, block: Callable[[int, int], Any], widths: list[int]) -> Any:
    nn, f, Unit = lib.nn, lib.functions, _unit(lib)

    class ResNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.stem = Unit(3, widths[0], 7, 2)
            self.blocks = lib.module_list(list(map(block, widths, widths[1:])))
            self.head = nn.Linear(widths[-1], VOCABULARY)

        def __call__(self, x: Any) -> Any:
            x = f.max_pool2d(f.relu(self.stem(x)), 3, 2, 1)
            for block in self.blocks:
                x = block(x)
            return self.head(lib.mean(x, axis=(2, 3)))

    return ResNet()


def resnet18(lib: Library, width: int = 64) -> Any:
    nn, f, Unit = lib.nn, lib.functions, _unit(lib)

    class Block(nn.Module):
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            self.first = Unit(inputs, outputs, 3, outputs // inputs)
            self.second = Unit(outputs, outputs, 3, 1)
            self.shortcut = Unit(inputs, outputs, 1, 2) if outputs != inputs else None

        def __call__(self, x: Any) -> Any:
            y = self.second(f.relu(self.first(x)))
            return f.relu(y + (self.shortcut(x) if self.shortcut else x))

    widths = [width * factor for factor in (1, 1, 1, 2, 2, 4, 4, 8, 8)]
    return _resnet(lib, Block, widths)


def resnet50(lib: Library) -> Any:
    nn, f, Unit = lib.nn, lib.functions, _unit(lib)

    class Bottleneck(nn.Module):
        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            stride, inner = 2 if outputs == 2 * inputs else 1, outputs // 4
            self.first, self.second = Unit(inputs, inner, 1, 1), Unit(inner, inner, 3, stride)
            self.third = Unit(inner, outputs, 1, 1)
            self.shortcut = Unit(inputs, outputs, 1, stride) if outputs != inputs else None

        def __call__(self, x: Any) -> Any:
            y = self.third(f.relu(self.second(f.relu(self.first(x)))))
            return f.relu(y + (self.shortcut(x) if self.shortcut else x))

    return _resnet(lib, Bottleneck, [64, *[256] * 3, *[512] * 4, *[1024] * 6, *[2048] * 3])


def transformer(
    lib: Library,
    width: int = 256,
    heads: int = 4,
    dropout: float = 0.0,
    layers: int = 4,
    vocabulary: int = VOCABULARY,
    context: int = 128,
    ties_embeddings: bool = False,
) -> Any:
    nn, f = lib.nn, lib.functions

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
            self.mix, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
            self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
            self.dropout = nn.Dropout(dropout)

        def __call__(self, x: Any) -> Any:
            mixed = lib.reshape(self.mix(self.first_norm(x)), (*x.shape[:2], 3, heads, -1))
            y = f.scaled_dot_product_attention(*lib.permute(mixed, (2, 0, 3, 1, 4)), is_causal=True)
            x = x + lib.run(
                self.dropout, self.merge(lib.reshape(lib.permute(y, (0, 2, 1, 3)), x.shape))
            )
            return x + lib.run(self.dropout, self.down(f.gelu(self.up(self.second_norm(x)))))

    class Transformer(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.words, self.places = nn.Embedding(vocabulary, width), nn.Embedding(context, width)
            self.blocks = lib.module_list([Block() for _ in range(layers)])
            self.norm = nn.LayerNorm(width)
            self.head = None if ties_embeddings else nn.Linear(width, vocabulary)

        def __call__(self, tokens: Any) -> Any:
            x = self.words(tokens) + self.places.weight[: tokens.shape[1]]
            for block in self.blocks:
                x = block(x)
            x = self.norm(x)
            logits = f.linear(x, self.words.weight) if ties_embeddings else self.head(x)
            return lib.reshape(logits, (-1, vocabulary))

    return Transformer()


NETWORKS = {"resnet18": resnet18, "transformer": transformer}
LIBRARIES = {"alnico": alnico, "pytorch": pytorch}


def batch(network: str, size: int = 16) -> tuple[np.ndarray, np.ndarray]:
    """Inputs and labels."""
    rng = np.random.default_rng(0)
    if network == "resnet18":
        return rng.standard_normal((size, 3, 64, 64), np.float32), rng.integers(0, VOCABULARY, size)
    return rng.integers(0, VOCABULARY, (size, 128)), rng.integers(0, VOCABULARY, size * 128)


class Trainer:
    """A network with its optimiser: SGD with momentum for ResNet, and AdamW for the transformer."""

    def __init__(self, engine: str, network: str, **options: Any) -> None:
        self.lib = lib = LIBRARIES[engine]()
        self.model = NETWORKS[network](lib, **options)
        sgd = functools.partial(lib.optim.SGD, lr=1e-3, momentum=0.9)
        self.optimizer = (sgd if network == "resnet18" else lib.optim.AdamW)(
            self.model.parameters()
        )
        self.step = sys.modules["alnico"].jit(self._traced) if engine == "alnico" else self._eager

    def load(self, peer: "Trainer") -> None:
        """Takes the weights of the PyTorch twin."""
        for name, tensor in peer.model.named_parameters():
            self.model.variables()[name].assign(tensor.detach())

    def _traced(self, x: Any, y: Any) -> Any:
        return self.optimizer.minimize(self.lib.functions.cross_entropy(self.model(x), y))

    def _eager(self, x: np.ndarray, y: np.ndarray) -> Any:
        tensor = sys.modules["torch"].as_tensor
        self.optimizer.zero_grad()
        loss = self.lib.functions.cross_entropy(self.model(tensor(x)), tensor(y))
        loss.backward()
        self.optimizer.step()
        return loss.detach()


if __name__ == "__main__":
    engine, threads, network = sys.argv[1:]
    lib = LIBRARIES[engine]()
    sys.modules["alnico" if engine == "alnico" else "torch"].set_num_threads(int(threads))
    lib.optim.SGD(lib.nn.Linear(1, 1).parameters())  # PyTorch imports much more on first use.
    before = peak_resident_bytes()
    trainer = Trainer(engine, network)
    for _ in range(4):
        trainer.step(*batch(network))
    print(peak_resident_bytes() - before)
