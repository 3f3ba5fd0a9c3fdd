"""The feature fusion module: two-way exchange between the CNN map and the ViT's patches."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from passerby.models.layers import conv, conv_bn, conv_bn_relu
from passerby.models.mhdnet.prior import EXPANSION


class Bottleneck(nn.Module):
    """A residual block in two halves, so that fusion can read and write its inner map."""

    def __init__(self, width: int, closes: bool = True) -> None:
        super().__init__()
        self.narrow = conv_bn_relu(1, EXPANSION * width, width)
        self.mix = conv_bn_relu(3, width, width)
        if closes:
            self.widen = conv_bn(1, width, EXPANSION * width)

    def inner(self, state: Tensor, injected: Tensor | None = None) -> Tensor:
        narrow = self.narrow(state)
        mixed: Tensor = self.mix(narrow if injected is None else narrow + injected)
        return mixed

    def close(self, state: Tensor, inner: Tensor) -> Tensor:
        return F.relu(state + self.widen(inner))


class Fusion(nn.Module):
    """Wraps one ViT block. `ratio` is the CNN map's resolution over the patch grid's."""

    def __init__(self, width: int, token_width: int, ratio: int, gate: float, last: bool) -> None:
        super().__init__()
        self.ratio = ratio
        self.last = last  # nothing reads the CNN after the last block
        self.before = Bottleneck(width, closes=not last)
        self.to_tokens = conv(1, width, token_width, bias=True)
        self.norm = nn.LayerNorm(token_width)
        self.gate = nn.Parameter(torch.full((token_width,), gate))
        if not last:
            self.to_map = conv_bn_relu(1, token_width, width)
            self.after = Bottleneck(width)

    def forward(self, state: Tensor, tokens: Tensor, block: nn.Module) -> tuple[Tensor, Tensor]:
        inner = self.before.inner(state)
        # Pooling and a 1×1 convolution commute, and pooling first is ratio² times cheaper.
        on_grid = self.to_tokens(F.avg_pool2d(inner, self.ratio))  # B×D×h×w
        detail = self.gate * F.gelu(self.norm(on_grid.flatten(2).mT))  # B×hw×D
        prefix = tokens.shape[1] - detail.shape[1]  # the class token is left alone
        tokens = block(tokens + F.pad(detail, (0, 0, prefix, 0)))
        if self.last:
            return state, tokens

        state = self.before.close(state, inner)
        patches = tokens[:, prefix:].unflatten(1, on_grid.shape[2:]).permute(0, 3, 1, 2)
        context = F.interpolate(self.to_map(patches), scale_factor=float(self.ratio))
        return self.after.close(state, self.after.inner(state, context)), tokens
