"""Gradients of depthwise convolutions on a CPU, by way of the cases that oneDNN has fast code for.

It falls back to reference code, up to 100 times slower, for the input's gradient at a stride in
bf16, and for the gradient of any kernel wider than 3.
"""

from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, stride: Any) -> Tensor:
        context.save_for_backward(maps, weight)
        context.stride = stride
        return F.conv2d(
            maps, weight.to(maps.dtype), None, stride, weight.shape[2] // 2, 1, len(weight)
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        maps, weight = context.saved_tensors
        channels, _, side, _ = weight.shape
        stride = context.stride
        dtype = maps.dtype if stride == (1, 1) else torch.float32
        for_maps = torch.ops.aten.convolution_backward(
            *(tensor.to(dtype) for tensor in (gradient, maps, weight)),
            *(None, stride, [side // 2] * 2, [1, 1], False, [0, 0], channels, [True, False, False]),
        )[0]
        padded, for_weight = F.pad(maps, [side // 2] * 4), torch.empty_like(weight)
        height, width = (length + 2 for length in maps.shape[2:])
        for row, column in product(range(0, side - 2, 2), repeat=2):  # 3×3 parts that cover it
            part = padded[:, :, row : row + height, column : column + width]
            for_weight[:, :, row : row + 3, column : column + 3] = conv2d_weight(
                part.contiguous(memory_format=torch.channels_last),
                (channels, 1, 3, 3),
                gradient,
                stride,
                groups=channels,
            )
        return for_maps.to(maps.dtype), for_weight, None


def convolve(maps: Tensor, weight: Tensor, bias: None, stride: Any, *_: Any) -> Tensor:
    convolved: Tensor = _Depthwise.apply(maps, weight, stride)
    return convolved


def pays(maps: Tensor, weight: Tensor, bias: Tensor | None = None, *settings: Any) -> bool:
    side = weight.shape[2]
    return (
        bias is None
        and weight.requires_grad
        and weight.shape == (maps.shape[1], 1, side, side)
        and settings[1:] == ((side // 2,) * 2, (1, 1), len(weight))  # padding, dilation, groups
        and side % 2 == 1
        and (side > 3 or (side == 3 and settings[0] != (1, 1)))
    )
