"""What every network offers to the trainer and to the exporter."""

from typing import Annotated, NamedTuple

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from passerby.core.manifest import Side
from passerby.models.projection import Projection

Positive = Annotated[int, msgspec.Meta(gt=0)]
Rate = Annotated[float, msgspec.Meta(ge=0, lt=1)]


def doc(description: str) -> msgspec.Meta:
    """A setting's description, which `passerby recipes NAME` and the reference show."""
    return msgspec.Meta(description=description)


class NetworkConfig(
    msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="family"
):
    backbone: Annotated[
        str,
        doc(
            "A timm name. The 'striped' family takes most CNNs, 'msmg' takes ResNets, and 'mhdnet' "
            "takes ViTs and DeiTs with 16-pixel patches."
        ),
    ]
    size: Annotated[tuple[Side, Side], doc("The input's height and width, such as 256x128.")]
    dimensions: Annotated[
        Positive | None,
        doc(
            "After training, project the descriptor onto this many principal directions, slightly "
            "whitened. Directions in which one person differs between cameras are damped first, "
            "so label cameras if you can."
        ),
    ] = None
    mirror: Annotated[
        bool, doc("Once trained, average each picture with its mirror image, at twice the cost.")
    ] = False


class Features(NamedTuple):
    identity: list[Tensor]  # each feeds its own classifier
    metric: list[Tensor]  # each feeds the metric losses
    descriptor: Tensor  # before `Network.finish`; a detector's is its map of boxes


class Network(nn.Module):
    """B×3×H×W RGB in [0, 1] to B×D unit descriptors. Classifiers and losses live in the trainer."""

    mean: Tensor
    std: Tensor
    any_layout = True  # it computes with channels last too, as code that calls `view` may not

    def __init__(
        self, config: NetworkConfig, mean: tuple[float, ...], std: tuple[float, ...]
    ) -> None:
        super().__init__()
        self.size, self.mirror = config.size, config.mirror
        self.projection: Projection | None = None
        self.register_buffer("mean", torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(1, 3, 1, 1))

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std

    def features(self, normalised: Tensor) -> Features:
        raise NotImplementedError

    def example(self) -> Features:
        """Of one blank image, to learn their widths."""
        was_training = self.training
        with torch.no_grad():
            features = self.eval().features(torch.zeros(1, 3, *self.size))
        self.train(was_training)
        return features

    def forward(self, images: Tensor) -> Tensor:
        return self.finish(self.describe(images))

    def describe(self, images: Tensor) -> Tensor:
        """Descriptors before any projection, and not of unit length."""
        normalised = self.normalise(images)
        if not self.mirror:
            return self.features(normalised).descriptor
        both = self.features(torch.cat([normalised, normalised.flip(3)])).descriptor
        return both.unflatten(0, (2, -1)).mean(0)

    def finish(self, descriptors: Tensor) -> Tensor:
        if self.projection is not None:
            descriptors = self.projection(descriptors)
        return F.normalize(descriptors.float(), dim=1)
