"""Position and channel attention, applied to a backbone map before the pyramid."""

import torch
from torch import Tensor, nn

from passerby.models.layers import conv


class PositionAttention(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.query = conv(1, channels, channels // 8, bias=True)
        self.key = conv(1, channels, channels // 8, bias=True)
        # The logits are not scaled, so a usual start would make the softmax one-hot, and it would
        # pass no gradient. From these, they spread by about the map's mean square.
        for layer in (self.query, self.key):
            nn.init.normal_(layer.weight, std=1.5 * channels**-0.5 * (channels // 8) ** -0.25)
        self.value = conv(1, channels, channels, bias=True)
        self.alpha = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (layer(x).flatten(2) for layer in (self.query, self.key, self.value))
        weights = (query.mT @ key).softmax(-1)  # B×N×N
        attended: Tensor = (weights @ value.mT).mT.reshape(x.shape)
        return x + self.alpha * attended


class ChannelAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.beta = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        flat = x.flatten(2)  # B×C×N
        with torch.autocast(x.device.type, enabled=False):  # the energy can overflow fp16
            # Negated as in DANet's code: otherwise a channel attends only to the strongest ones.
            weights = (-flat.float() @ flat.float().mT).softmax(-1)  # B×C×C
        return x + self.beta * (weights.to(x.dtype) @ flat).reshape(x.shape)


class DualAttention(nn.Module):
    """The sum of the modules that are switched on, or the map itself if none is."""

    def __init__(self, channels: int, position: bool, channel: bool) -> None:
        super().__init__()
        self.branches = nn.ModuleList()
        if position:
            self.branches.append(PositionAttention(channels))
        if channel:
            self.branches.append(ChannelAttention())

    def forward(self, x: Tensor) -> Tensor:
        outputs: list[Tensor] = [branch(x) for branch in self.branches] or [x]
        return sum(outputs[1:], outputs[0])
