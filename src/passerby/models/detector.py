"""A one-stage, anchor-free person detector: each cell of one map proposes one box."""

from typing import Annotated

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from passerby.models import backbones
from passerby.models.layers import conv_bn_relu
from passerby.models.network import Features, Network, NetworkConfig, Positive, doc

STRIDE = 8
USUAL_BOX = (24.0, 64.0)  # the width and height that an output of zero stands for
LARGEST_LOG_SIZE = 4.0
STARTING_LOGIT = (
    -4.6
)  # one cell in a hundred, so that the background does not swamp the first steps


class DetectorConfig(NetworkConfig, frozen=True, kw_only=True, tag="detector"):
    """`size` is that of the training scenes. The trained network takes any multiples of 32."""

    widths: Annotated[
        tuple[Positive, Positive, Positive], doc("The channels at strides 8, 16 and 32.")
    ] = (48, 64, 96)

    def __post_init__(self) -> None:
        if self.dimensions or self.mirror:
            raise ValueError("a detector has no `dimensions` and no `mirror`")
        if any(side % 32 for side in self.size):
            raise ValueError("a detector's size must be in multiples of 32")


class DetectorNet(Network):
    """B×3×H×W RGB in [0, 1] to B×cells×5: left, top, right, bottom and confidence."""

    def __init__(self, config: DetectorConfig, pretrained: bool) -> None:
        pyramid = backbones.cnn_pyramid(config.backbone, pretrained)
        super().__init__(config, *pyramid.statistics)
        self.stem, self.stages, widths = pyramid.stem, pyramid.stages, config.widths
        self.lateral = nn.ModuleList(
            conv_bn_relu(1, *pair) for pair in zip(pyramid.channels, widths, strict=True)
        )
        self.merge = nn.ModuleList(
            conv_bn_relu(3, width, finer)
            for width, finer in zip(widths, (widths[0], *widths), strict=False)
        )
        self.head = conv_bn_relu(3, widths[0], widths[0])
        self.predict = nn.Conv2d(widths[0], 5, 1)
        nn.init.normal_(self.predict.weight, std=0.03)
        self.predict.bias = nn.Parameter(torch.tensor([0, 0, 0, 0, STARTING_LOGIT]))

    def features(self, normalised: Tensor) -> Features:
        maps = [self.stem(normalised)]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        merged = self.merge[2](self.lateral[2](maps[3]))
        for level in (1, 0):
            coarser = F.interpolate(merged, scale_factor=2.0)
            merged = self.merge[level](self.lateral[level](maps[level + 1]) + coarser)
        return Features([], [], self.predict(self.head(merged)).float())

    def finish(self, descriptors: Tensor) -> Tensor:
        boxes, logits = decode(descriptors)
        return torch.cat([boxes, logits.sigmoid()[..., None]], dim=2)


def cell_centres(outputs: Tensor) -> Tensor:
    """The x and y of each cell of a B×5×H×W map, in pixels, row by row."""
    rows, columns = (torch.arange(side, device=outputs.device) for side in outputs.shape[2:])
    y, x = torch.meshgrid(rows, columns, indexing="ij")
    return (torch.stack([x, y], dim=2).flatten(0, 1) + 0.5) * STRIDE


def decode(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Corners and logits. Offsets are shares of the box, so near and far people look the same."""
    offsets, log_sizes, logits = outputs.flatten(2).transpose(1, 2).split([2, 2, 1], dim=2)
    halves = log_sizes.clamp(max=LARGEST_LOG_SIZE).exp() * outputs.new_tensor(USUAL_BOX) / 2
    centres = cell_centres(outputs) + offsets * halves
    return torch.cat([centres - halves, centres + halves], dim=2), logits[..., 0]
