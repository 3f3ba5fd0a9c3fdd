"""The global branch: a transformer over a feature map, with relative positions."""

from functools import reduce
from typing import Literal

import torch
from torch import Tensor, nn

Position = Literal["none", "1d", "2d"]

FULL_WIDTH = 1024


class RelativeOffsets(nn.Module):
    """Each query's product with a learned vector for its offset to each place on one axis."""

    index: Tensor

    def __init__(self, coordinates: Tensor, length: int, heads: int, head_width: int) -> None:
        super().__init__()
        reach = length - 1
        self.table = nn.Parameter(torch.randn(heads, 2 * reach + 1, head_width) * head_width**-0.5)
        offsets = torch.arange(reach + 1) - coordinates[:, None]  # key minus query
        self.register_buffer("index", offsets + reach, persistent=False)

    def forward(self, query: Tensor) -> Tensor:
        by_offset = torch.einsum("bhnd,hod->bhno", query, self.table)
        return by_offset.gather(-1, self.index.expand(*query.shape[:2], -1, -1))  # B×heads×N×axis


def _outer_sum(rows: Tensor, columns: Tensor) -> Tensor:
    return (rows[..., :, None] + columns[..., None, :]).flatten(-2)


class RelativeAttention(nn.Module):
    def __init__(self, width: int, heads: int, grid: tuple[int, int], position: Position) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        token = torch.arange(grid[0] * grid[1])
        rows, columns = (token // grid[1], grid[0]), (token % grid[1], grid[1])
        axes = {"none": [], "1d": [(token, len(token))], "2d": [rows, columns]}[position]
        self.offsets = nn.ModuleList(RelativeOffsets(*axis, heads, width // heads) for axis in axes)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = (
            self.qkv(tokens).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        )  # each B×heads×N×d
        query = query * query.shape[-1] ** -0.5
        logits = query @ key.mT
        if by_axis := [axis(query) for axis in self.offsets]:
            logits = logits + reduce(_outer_sum, by_axis)
        out: Tensor = self.out((logits.softmax(-1) @ value).transpose(1, 2).flatten(2))
        return out


class Layer(nn.Module):
    def __init__(self, attention: RelativeAttention, width: int, dropout: float) -> None:
        super().__init__()
        self.attend = nn.Sequential(nn.LayerNorm(width), attention, nn.Dropout(dropout))
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 2 * width),
            nn.ReLU(),
            nn.Linear(2 * width, width),
            nn.Dropout(dropout),
        )

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self.attend(tokens)
        update: Tensor = self.feed_forward(tokens)
        return tokens + update


class Transformer(nn.Module):
    def __init__(
        self,
        channels: int,
        grid: tuple[int, int],
        *,
        width: int,
        depth: int,
        heads: int,
        position: Position,
        dropout: float,
    ) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Identity() if width == channels else nn.Linear(channels, width),
            *(
                Layer(RelativeAttention(width, heads, grid, position), width, dropout)
                for _ in range(depth)
            ),
            nn.LayerNorm(width),
        )
        for layer in self.modules():
            if isinstance(layer, nn.Linear):
                nn.init.trunc_normal_(layer.weight, std=0.02)
                nn.init.zeros_(layer.bias)
        for layer in self.modules():
            # Logits start as far apart as at full width, or a narrow one's attention stays even.
            if isinstance(layer, RelativeAttention):
                layer.qkv.weight.data[: 2 * width] *= (FULL_WIDTH / width) ** 0.5

    def forward(self, feature_map: Tensor) -> Tensor:
        tokens: Tensor = self.layers(feature_map.flatten(2).mT)  # B×N×width
        return tokens
