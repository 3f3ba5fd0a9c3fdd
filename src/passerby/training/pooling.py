"""A ResNet's max pooling on a CPU, for a map that needs no gradient, such as a frozen stem's.

PyTorch also works out where each maximum lies, which takes several times as long.
"""

from typing import Any

import torch
from torch import Tensor


def pays(maps: Tensor, side: Any, stride: Any = None, padding: Any = 0, **others: Any) -> bool:
    usual = others.get("dilation", 1) == 1 and not others.get("ceil_mode")
    even = maps.ndim == 4 and not (maps.shape[2] % 2 or maps.shape[3] % 2)
    return (side, stride, padding) == (3, 2, 1) and usual and even and not maps.requires_grad


def max_pool(maps: Tensor) -> Tensor:
    """Over 3×3, at a stride of 2."""
    for axis in (2, 3):
        even, odd = maps.unflatten(axis, (-1, 2)).unbind(axis + 1)
        maps = torch.maximum(even, odd)
        later = maps.narrow(axis, 1, maps.shape[axis] - 1)
        later.clamp_(min=odd.narrow(axis, 0, later.shape[axis]))
    return maps
