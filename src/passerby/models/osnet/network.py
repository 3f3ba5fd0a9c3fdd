"""OSNet: a stem, three stages of two omni-scale blocks, and one pooled vector."""

from typing import Annotated, Literal

import msgspec
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from passerby.core.errors import PasserbyError
from passerby.models.layers import conv, conv_bn_relu
from passerby.models.network import Features, Network, NetworkConfig, doc
from passerby.models.osnet.block import InstanceNorm, OmniScaleBlock, norm

Variant = Literal["osnet", "osnet_ibn", "osnet_ain"]
Width = Annotated[int, msgspec.Meta(ge=1, le=4096)]
StageWidth = Annotated[int, msgspec.Meta(ge=64, le=4096)]  # a narrower one has no gate

# For each stage's two blocks. Both variants also have instance norm in the stem.
INSTANCE_NORMS: dict[Variant, list[tuple[InstanceNorm, InstanceNorm]]] = {
    "osnet": [(None, None), (None, None), (None, None)],
    "osnet_ibn": [("sum", "sum"), (None, None), (None, None)],
    "osnet_ain": [("residual", "residual"), (None, "residual"), ("residual", None)],
}


class OsNetConfig(NetworkConfig, frozen=True, kw_only=True, tag="osnet"):
    backbone: Annotated[Variant, doc("'osnet', or with instance norm 'osnet_ibn' or 'osnet_ain'.")]
    widths: Annotated[
        tuple[Width, StageWidth, StageWidth, StageWidth],
        doc("The channels of the stem and of the three stages."),
    ] = (64, 256, 384, 512)
    width: Annotated[Width, doc("The length of the descriptor.")] = 512


class OsNet(Network):
    def __init__(self, config: OsNetConfig, pretrained: bool) -> None:
        if pretrained:
            raise PasserbyError(
                "OSNet has no ImageNet weights here: `passerby import` a checkpoint and give it "
                "as --model, or set pretrained=false."
            )
        super().__init__(config, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        widths = config.widths
        self.stem = nn.Sequential(
            conv(7, 3, widths[0], stride=2),
            norm(widths[0], instance=config.backbone != "osnet"),
            nn.ReLU(),
            nn.MaxPool2d(3, stride=2, padding=1),
        )
        self.stages = nn.Sequential()
        for stage, (first, second) in enumerate(INSTANCE_NORMS[config.backbone], start=1):
            inputs, outputs = widths[stage - 1], widths[stage]
            self.stages.append(
                nn.Sequential(
                    OmniScaleBlock(inputs, outputs, first),
                    OmniScaleBlock(outputs, outputs, second),
                    conv_bn_relu(1, outputs, outputs),
                    nn.AvgPool2d(2) if stage < len(widths) - 1 else nn.Identity(),
                )
            )
        self.head = nn.Sequential(
            nn.Linear(widths[-1], config.width), nn.BatchNorm1d(config.width), nn.ReLU()
        )

    def features(self, normalised: Tensor) -> Features:
        vector = self.head(self.stages(self.stem(normalised)).float().mean((2, 3)))
        return Features([vector], [vector], vector)
