"""One bidirectional pyramid unit between two neighbouring backbone stages."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from passerby.models.layers import conv_bn_relu

EPSILON = 1e-4


class WeightedSum(nn.Module):
    """The paper's Eq. 1 and 2: a mean with learned, non-negative weights."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(inputs))

    def forward(self, *maps: Tensor) -> Tensor:
        weights = self.weights.relu()
        shares = weights / (weights.sum() + EPSILON)
        terms = [shares[index] * feature_map for index, feature_map in enumerate(maps)]
        return sum(terms[1:], terms[0])


class PyramidUnit(nn.Module):
    def __init__(self, shallow_channels: int, deep_channels: int, width: int) -> None:
        super().__init__()
        self.low1 = conv_bn_relu(1, shallow_channels, width)
        self.high1 = conv_bn_relu(1, deep_channels, width)
        self.high2, self.low2, self.low3, self.high3 = (
            conv_bn_relu(3, width, width) for _ in range(4)
        )
        self.low_sum = WeightedSum(2)
        self.high_sum = WeightedSum(3)
        self.out = conv_bn_relu(1, width, deep_channels)

    def forward(self, shallow: Tensor, deep: Tensor) -> Tensor:
        low1, high1 = self.low1(shallow), self.high1(deep)
        high2 = self.high2(high1)
        low2 = self.low2(low1 + F.interpolate(high2, scale_factor=2.0))
        low3 = self.low3(self.low_sum(low1, low2))
        high3 = self.high3(self.high_sum(high1, high2, F.max_pool2d(low3, 2)))
        out: Tensor = self.out(high3)
        return out
