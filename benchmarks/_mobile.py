"""Small image networks of published shapes, with seeded weights. They wait on memory more than on
arithmetic."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

Activation = type[nn.Module]
CLASSES = 1000


def _conv(
    inputs: int, outputs: int, size: int, activation: Activation, stride: int = 1, groups: int = 1
) -> nn.Module:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, momentum=1.0), activation())


class _Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


class _SqueezeAndExcite(nn.Sequential):
    def __init__(self, width: int, inner: int, activation: Activation, gate: Activation) -> None:
        squeeze, excite = nn.Conv2d(width, inner, 1), nn.Conv2d(inner, width, 1)
        super().__init__(nn.AdaptiveAvgPool2d(1), squeeze, activation(), excite, gate())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * super().forward(x)


def _inverted_residual(
    widths: tuple[int, int, int], size: int, stride: int, activation: Activation, excite: nn.Module
) -> nn.Module:
    inputs, inner, outputs = widths
    layers = [
        _conv(inputs, inner, 1, activation) if inner != inputs else nn.Identity(),
        _conv(inner, inner, size, activation, stride, groups=inner),
        excite,
        _conv(inner, outputs, 1, nn.Identity),
    ]
    return (_Residual if stride == 1 and inputs == outputs else nn.Sequential)(*layers)


def mobilenet_v3() -> nn.Module:
    """The large one."""
    # The inner and the output width, the filter's size, the stride, and whether it excites.
    blocks = [
        *[(16, 16, 3, 1, 0), (64, 24, 3, 2, 0), (72, 24, 3, 1, 0), (72, 40, 5, 2, 1)],
        *[(120, 40, 5, 1, 1), (120, 40, 5, 1, 1), (240, 80, 3, 2, 0), (200, 80, 3, 1, 0)],
        *[(184, 80, 3, 1, 0), (184, 80, 3, 1, 0), (480, 112, 3, 1, 1), (672, 112, 3, 1, 1)],
        *[(672, 160, 5, 2, 1), (960, 160, 5, 1, 1), (960, 160, 5, 1, 1)],
    ]
    width, layers = 16, [_conv(3, 16, 3, nn.Hardswish, 2)]
    for inner, outputs, size, stride, excites in blocks:
        activation = nn.Hardswish if outputs >= 80 else nn.ReLU
        squeezed = -(-inner // 32) * 8
        excite = (
            _SqueezeAndExcite(inner, squeezed, nn.ReLU, nn.Hardsigmoid)
            if excites
            else nn.Identity()
        )
        layers.append(_inverted_residual((width, inner, outputs), size, stride, activation, excite))
        width = outputs
    head = nn.Linear(960, 1280), nn.Hardswish(), nn.Linear(1280, CLASSES)
    return nn.Sequential(
        *layers, _conv(width, 960, 1, nn.Hardswish), nn.AdaptiveAvgPool2d(1), nn.Flatten(), *head
    )


def efficientnet() -> nn.Module:
    """B0."""
    # The output width, the filter's size, the first stride, and the number of blocks.
    stages = [
        (16, 3, 1, 1),
        (24, 3, 2, 2),
        (40, 5, 2, 2),
        (80, 3, 2, 3),
        (112, 5, 1, 3),
        (192, 5, 2, 4),
        (320, 3, 1, 1),
    ]
    width, layers = 32, [_conv(3, 32, 3, nn.SiLU, 2)]
    for outputs, size, first_stride, count in stages:
        for stride in [first_stride] + [1] * (count - 1):
            inner = width if outputs == 16 else 6 * width
            excite = _SqueezeAndExcite(inner, width // 4, nn.SiLU, nn.Sigmoid)
            layers.append(
                _inverted_residual((width, inner, outputs), size, stride, nn.SiLU, excite)
            )
            width = outputs
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, CLASSES)
    return nn.Sequential(*layers, _conv(width, 1280, 1, nn.SiLU), *head)


class _CrossStage(nn.Module):
    """Half of the channels go through bottlenecks, and every stage of them is kept."""

    def __init__(self, inputs: int, outputs: int, count: int, adds: bool) -> None:
        super().__init__()
        half, bottleneck = outputs // 2, _Residual if adds else nn.Sequential
        self.half_width, self.first = half, _conv(inputs, outputs, 1, nn.SiLU)
        self.inner = nn.ModuleList(
            bottleneck(_conv(half, half, 3, nn.SiLU), _conv(half, half, 3, nn.SiLU))
            for _ in range(count)
        )
        self.last = _conv((2 + count) * half, outputs, 1, nn.SiLU)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = list(self.first(x).split(self.half_width, 1))
        for block in self.inner:
            parts.append(block(parts[-1]))
        return self.last(torch.cat(parts, 1))


class Detector(nn.Module):
    """It has the shape of YOLOv8n."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = _conv(3, 16, 3, nn.SiLU, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(_conv(w // 2, w, 3, nn.SiLU, 2), _CrossStage(w, w, count, True))
            for w, count in [(32, 1), (64, 2), (128, 2), (256, 1)]
        )
        self.narrow, self.widen = _conv(256, 128, 1, nn.SiLU), _conv(512, 256, 1, nn.SiLU)
        self.necks = nn.ModuleList(
            _CrossStage(*widths, 1, False)
            for widths in [(384, 128), (192, 64), (192, 128), (384, 256)]
        )
        self.downs = nn.ModuleList(_conv(w, w, 3, nn.SiLU, 2) for w in (64, 128))
        self.boxes, self.scores = (
            nn.ModuleList(
                nn.Sequential(_conv(w, n, 3, nn.SiLU), _conv(n, n, 3, nn.SiLU), nn.Conv2d(n, n, 1))
                for w in (64, 128, 256)
            )
            for n in (64, 80)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        levels = [self.stem(x)]
        for stage in self.stages:
            levels.append(stage(levels[-1]))
        pooled = [self.narrow(levels[-1])]
        for _ in range(3):
            pooled.append(nn.functional.max_pool2d(pooled[-1], 5, 1, 2))
        top = self.widen(torch.cat(pooled, 1))

        def joined(neck: int, *parts: torch.Tensor) -> torch.Tensor:
            return self.necks[neck](torch.cat(parts, 1))

        middle = joined(0, nn.functional.interpolate(top, scale_factor=2.0), levels[-2])
        fine = joined(1, nn.functional.interpolate(middle, scale_factor=2.0), levels[-3])
        medium = joined(2, self.downs[0](fine), middle)
        maps = fine, medium, joined(3, self.downs[1](medium), top)
        boxes, scores = (
            torch.cat([head(x).flatten(2) for head, x in zip(heads, maps, strict=True)], 2)
            for heads in (self.boxes, self.scores)
        )
        distances = (boxes.unflatten(1, (4, 16)).softmax(2) * torch.arange(16)[:, None]).sum(2)
        return torch.cat([distances, scores.sigmoid()], 1)


def seeded(name: str) -> tuple[nn.Module, Callable[..., Any]]:
    """A network of this file. Without real statistics, its activations would fade to nothing."""
    torch.manual_seed(0)
    network = {"mobilenet-v3": mobilenet_v3, "efficientnet": efficientnet, "yolo": Detector}[name]()
    with torch.no_grad():
        network(torch.randn(4, 3, 160, 160))
    return network, network
