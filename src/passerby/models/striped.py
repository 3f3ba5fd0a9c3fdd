"""A CNN with pooled heads: the papers' CNN baselines, and the `quick` network."""

from typing import Annotated, Literal

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from passerby.core.errors import PasserbyError
from passerby.models import backbones
from passerby.models.layers import Centring, bn_neck, conv_bn_relu, stripes
from passerby.models.network import Features, Network, NetworkConfig, Positive, doc


class StripedConfig(NetworkConfig, frozen=True, kw_only=True, tag="striped"):
    zoom: Annotated[
        float,
        msgspec.Meta(ge=1, le=4),
        doc(
            "Enlarge the input inside the network, by 1 to 4. With small training crops, prefer it "
            "to a larger size, which loses accuracy at sites whose crops are sharper."
        ),
    ] = 1.0
    stages: Annotated[int, msgspec.Meta(ge=2, le=4), doc("The backbone's stages to keep.")] = 4
    centring: Annotated[
        bool,
        doc(
            "Take a learned share of each channel's mean off each stage's input. For ResNets only."
        ),
    ] = False
    last_stride: Annotated[
        Literal[1, 2] | None,
        doc("The last stage's stride. Unless it is set, a ResNet has 1, and others must have 2."),
    ] = None
    width: Annotated[
        Positive | None, doc("The channels of a 1×1 convolution after the last stage, if any.")
    ] = None
    stripes: Annotated[
        tuple[Positive, ...],
        doc(
            "The ways to cut the map into stripes, each of which has a head beside the global one."
        ),
    ] = ()
    bn_neck: Annotated[bool, doc("End each head with batch norm.")] = True


class StripedNet(Network):
    def __init__(self, config: StripedConfig, pretrained: bool) -> None:
        trunk = backbones.cnn_trunk(config.backbone, pretrained, config.stages, config.last_stride)
        super().__init__(config, *trunk.statistics)
        self.config = config
        self.stem, self.stages, channels = trunk.stem, trunk.stages, trunk.channels
        if config.centring and not trunk.inputs:
            raise PasserbyError("Only a ResNet can have centring: set model.centring=false.")
        self.centrings = nn.ModuleList(Centring(width) for width in trunk.inputs if config.centring)
        self.widen = conv_bn_relu(1, channels, config.width) if config.width else nn.Identity()
        self.necks = nn.ModuleList(
            bn_neck(config.width or channels) if config.bn_neck else nn.Identity()
            for _ in range(1 + sum(config.stripes))
        )

    def features(self, normalised: Tensor) -> Features:
        if self.config.zoom != 1:
            enlarged = [round(side * self.config.zoom) for side in self.size]
            normalised = F.interpolate(normalised, enlarged, mode="bilinear")
        feature_map = self.stem(normalised)
        if self.centrings:
            for centring, stage in zip(self.centrings, self.stages.children(), strict=True):
                feature_map = stage(centring(feature_map))
        else:
            feature_map = self.stages(feature_map)
        feature_map = self.widen(feature_map).float()
        # Pooled this way, the gradient comes back channels-last, like the map.
        rows = feature_map.movedim(1, -1).mean(2, keepdim=True).movedim(-1, 1)
        bands = [band for n in (1, *self.config.stripes) for band in stripes(rows, n)]
        pooled = [band.mean((2, 3)) for band in bands]
        heads = [neck(vector) for neck, vector in zip(self.necks, pooled, strict=True)]
        return Features(heads, pooled[:1], torch.cat(heads, dim=1))
