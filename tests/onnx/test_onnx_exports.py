"""Small networks as PyTorch exports them, at sizes other than those of the export."""

import io

import pytest
import torch
from torch import nn
from torch.nn import functional

from onnx_models import check, normal


class Segmenter(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Sequential(
            nn.ReflectionPad2d(1),
            nn.Conv2d(3, 16, 3, 2),
            nn.BatchNorm2d(16),
            nn.Hardswish(),
            nn.Conv2d(16, 16, 5, padding=2, groups=16),
            nn.GroupNorm(4, 16),
            nn.ReLU6(),
            nn.AvgPool2d(3, 2, 1),
        )
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(16, 16, 1), nn.Hardsigmoid())
        self.up = nn.Sequential(
            nn.ConvTranspose2d(16, 8, 4, 2, 1),
            nn.PReLU(8),
            nn.PixelShuffle(2),
            nn.Upsample(scale_factor=2),
        )

    def forward(self, x):
        y = self.down(x)
        y = functional.interpolate(self.up(y * self.gate(y)), x.shape[2:], mode="bilinear")
        return torch.cat([y, x[:, :1].flip(-1)], 1).log_softmax(1)


class PatchEncoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.patches = nn.Conv2d(3, 32, 4, 4)
        self.token = nn.Parameter(torch.randn(1, 1, 32))
        self.norm, self.heads = nn.LayerNorm(32), nn.Linear(32, 96)
        self.mlp = nn.Sequential(nn.LayerNorm(32), nn.Linear(32, 64), nn.GELU(), nn.Linear(64, 32))

    def forward(self, x):
        x = self.patches(x).flatten(2).transpose(1, 2)
        x = torch.cat([self.token.expand(x.shape[0], -1, -1), x], 1)
        x = x + torch.arange(x.shape[1]).float().sin()[:, None]
        batch, length, _ = x.shape
        q, k, v = self.heads(self.norm(x)).view(batch, length, 3, 4, 8).permute(2, 0, 3, 1, 4)
        y = (q @ k.transpose(-1, -2) / 8**0.5).softmax(-1) @ v
        x = x + y.transpose(1, 2).reshape(batch, length, 32)
        return functional.normalize((x + self.mlp(x))[:, 0])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("opset", [11, 14, 20])
@pytest.mark.parametrize(
    ("network", "operations"),
    [(Segmenter, []), (PatchEncoder, ["attention", "gelu", "layer_norm"])],
)
def test_export(network, operations, opset):
    torch.manual_seed(0)
    torch.onnx.export(
        network().eval(),
        (torch.zeros(2, 3, 16, 16),),
        file := io.BytesIO(),
        input_names=["x"],
        dynamic_axes={"x": {0: "batch", 2: "height", 3: "width"}},
        opset_version=opset,
        dynamo=False,
    )
    executable = check(file.getvalue(), {"x": normal(1, 3, 20, 12)}, {"x": normal(3, 3, 13, 29)})
    explanation = executable.explain((1, 3, 20, 12))
    assert "only a run can tell" not in explanation
    assert all(operation in explanation for operation in operations)
