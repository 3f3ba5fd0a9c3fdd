"""Changes to a network that keep its output, and make its int8 graph faster and truer."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from passerby.core.images import Pixels
from passerby.core.sampling import evenly
from passerby.export.graph import FromPixels
from passerby.models.network import Network

MEASURED_CROPS = 16
OUTLIER_SHARE = 0.01  # of a layer's input channels
OUTLIER_RATIO = 3  # how far the largest must exceed the rest for a split to pay


class _AsConvolution(nn.Module):
    """Without VNNI, OpenVINO's int8 1×1 convolution is twice as fast as its matrix product."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(weight[..., None, None]), bias

    def forward(self, tokens: Tensor) -> Tensor:
        in_one_row = tokens[:, None].movedim(-1, 1)
        return F.conv2d(in_one_row, self.weight, self.bias).movedim(1, -1).flatten(1, 2)


class _OutliersApart(nn.Module):
    """A ViT has a few huge channels. In floating point, they leave the 8 bits to the others."""

    def __init__(self, linear: nn.Linear, outliers: Tensor) -> None:
        super().__init__()
        ordinary = torch.ones(linear.in_features).index_fill(0, outliers, 0)
        self.outliers, self.ordinary = nn.Buffer(outliers), nn.Buffer(ordinary)
        self.weight = nn.Parameter(linear.weight[:, outliers])
        self.rest = _AsConvolution(linear.weight * ordinary, linear.bias)

    def forward(self, tokens: Tensor) -> Tensor:
        rest: Tensor = self.rest(tokens * self.ordinary)
        return rest + F.linear(tokens.index_select(-1, self.outliers), self.weight)


@torch.no_grad()
def for_int8(network: Network, crops: Pixels) -> Network:
    """A copy whose linear layers over tokens are convolutions."""
    network = deepcopy(network).eval()
    peaks = _input_peaks(network, crops)
    for name, layer in list(network.named_modules()):
        if isinstance(layer, nn.Linear) and layer in peaks:
            largest, channels = peaks[layer].sort(descending=True)
            count = int(OUTLIER_SHARE * layer.in_features)
            if largest[0] > OUTLIER_RATIO * largest[count]:
                network.set_submodule(name, _OutliersApart(layer, channels[:count]))
            else:
                network.set_submodule(name, _AsConvolution(layer.weight, layer.bias))
    return network


def _input_peaks(network: Network, crops: Pixels) -> dict[nn.Module, Tensor]:
    """Each channel's largest magnitude, for each linear layer that reads B×N×C tokens."""
    peaks = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if inputs[0].ndim == 3:
            peaks[layer] = inputs[0].abs().amax((0, 1))

    linear = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(note) for layer in linear]
    FromPixels(network)(torch.from_numpy(np.array(crops[evenly(crops, MEASURED_CROPS)])))
    for hook in hooks:
        hook.remove()
    return peaks
