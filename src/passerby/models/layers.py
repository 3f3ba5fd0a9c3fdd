"""Small layers that several networks use."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

Pool = Literal["avg", "max"]
POOLS: dict[Pool, Callable[..., Tensor]] = {"avg": torch.mean, "max": torch.amax}


def conv(kernel: int, inputs: int, outputs: int, stride: int = 1, bias: bool = False) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=bias)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out")
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer


def conv_bn(kernel: int, inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(conv(kernel, inputs, outputs, stride), nn.BatchNorm2d(outputs))


def conv_bn_relu(kernel: int, inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return conv_bn(kernel, inputs, outputs, stride).append(nn.ReLU(inplace=True))


def bn_neck(width: int) -> nn.BatchNorm1d:
    """Batch norm without a shift, which keeps features centred for a bias-free classifier."""
    neck = nn.BatchNorm1d(width)
    neck.bias.requires_grad_(False)
    return neck


def stripes(feature_map: Tensor, count: int) -> list[Tensor]:
    """Horizontal bands, top to bottom. They overlap where the height does not divide."""
    height = feature_map.shape[2]
    return [
        feature_map[:, :, band * height // count : -(-(band + 1) * height // count)]
        for band in range(count)
    ]


class Centring(nn.Module):
    """Takes off a learned share of each channel's mean over the picture.

    Much of that mean is the camera's cast. Instance norm would take the clothes' colour with it.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.share = nn.Parameter(torch.full((channels,), 0.5))

    def forward(self, feature_map: Tensor) -> Tensor:
        # A sum, because a mean's gradient would come back in another memory layout.
        total = feature_map.sum((2, 3), keepdim=True)
        share = self.share[:, None, None] / (feature_map.shape[2] * feature_map.shape[3])
        return feature_map + (total * -share).to(feature_map.dtype)
