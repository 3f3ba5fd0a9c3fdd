"""3×3 convolutions with a quarter of the multiplications, for processors that train in fp32.

This is Winograd's F(4×4, 3×3) (Lavin and Gray, 2016): each 6×6 tile of the input is transformed,
multiplied point by point with the transformed kernel, and transformed back to 4×4 outputs.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

TILE, WINDOW = 4, 6
# With fewer, the transforms cost more than they save.
FEWEST_CHANNELS, FEWEST_TILES = 64, 48
TILES_PER_CHANNEL = 4


def _transforms() -> list[Tensor]:
    """For input, kernel and output: polynomials evaluated at five points and infinity."""
    points = torch.tensor([0, 1, -1, 2, -0.5], dtype=torch.float64)

    def evaluate(terms: int) -> Tensor:
        return torch.cat([torch.linalg.vander(points, N=terms), torch.eye(terms)[-1:]])

    sides = [
        side.contiguous() for side in (evaluate(WINDOW).inverse().T, evaluate(3), evaluate(TILE).T)
    ]
    return [side.kron(side).float() for side in sides]


INWARD, KERNEL, OUTWARD = _transforms()


def _transform(matrix: Tensor, values: Tensor) -> Tensor:
    return (matrix @ values.flatten(1)).unflatten(1, values.shape[1:])


def _tiles(maps: Tensor, side: int) -> Tensor:
    """B×C×H×W to side² × tiles × C."""
    pad = (side - TILE) // 2
    pixels = (
        F.pad(maps.permute(0, 2, 3, 1), (0, 0, pad, pad, pad, pad))
        if pad
        else maps.permute(0, 2, 3, 1)
    )
    windows = pixels.unfold(1, side, TILE).unfold(2, side, TILE)
    return windows.permute(4, 5, 0, 1, 2, 3).reshape(side * side, -1, maps.shape[1])


def _untile(products: Tensor, like: Tensor) -> Tensor:
    count, _, height, width = like.shape
    tiles = _transform(OUTWARD, products).view(TILE, TILE, count, height // TILE, width // TILE, -1)
    return tiles.permute(2, 3, 0, 4, 1, 5).reshape(count, height, width, -1).permute(0, 3, 1, 2)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, kernel: Tensor) -> Tensor:
        """`kernel` is 9 × outputs × inputs."""
        tiles = _transform(INWARD, _tiles(maps, WINDOW))
        context.save_for_backward(tiles, kernel)
        return _untile(tiles @ _transform(KERNEL, kernel).mT, maps).detach()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        tiles, kernel = context.saved_tensors
        for_maps = for_kernel = None
        if context.needs_input_grad[0]:
            spread = _transform(INWARD, _tiles(gradient, WINDOW))
            for_maps = _untile(spread @ _transform(KERNEL.flip(1), kernel), gradient)
        if context.needs_input_grad[1]:
            products = _transform(OUTWARD.T, _tiles(gradient, TILE)).mT @ tiles
            for_kernel = _transform(KERNEL.T, products)
        return for_maps, for_kernel


def convolve(maps: Tensor, weight: Tensor) -> Tensor:
    """`conv2d` with a padding of 1, for sides that are multiples of 4."""
    kernel = weight.permute(2, 3, 0, 1).flatten(0, 1).contiguous()
    # Few channels mean little work for each byte, so take only what stays in the cache.
    images = max(1, TILES_PER_CHANNEL * len(weight) * TILE**2 // maps[0, 0].numel())
    if images >= len(maps):
        return _Convolution.apply(maps, kernel)
    return torch.cat([_Convolution.apply(part, kernel) for part in maps.split(images)])


def pays(maps: Tensor, weight: Tensor, bias: Tensor | None = None, *settings: Any) -> bool:
    return (
        bias is None
        and settings == ((1, 1), (1, 1), (1, 1), 1)  # stride, padding, dilation, groups
        and weight.shape[2:] == (3, 3)
        and min(weight.shape[:2]) >= FEWEST_CHANNELS
        and maps.shape[2] % TILE == maps.shape[3] % TILE == 0
        and maps[:, 0].numel() >= FEWEST_TILES * TILE**2
    )
