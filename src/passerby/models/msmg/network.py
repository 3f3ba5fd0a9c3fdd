"""MSMG-Net: two attended pyramids, a transformer and stripes on one ResNet."""

from copy import deepcopy
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from passerby.models import backbones
from passerby.models.layers import POOLS, Pool, stripes
from passerby.models.msmg.attention import DualAttention
from passerby.models.msmg.pyramid import PyramidUnit
from passerby.models.msmg.transformer import Position, Transformer
from passerby.models.network import Features, Network, NetworkConfig, Positive, Rate, doc


class MsmgConfig(NetworkConfig, frozen=True, kw_only=True, tag="msmg"):
    pyramids: Annotated[
        tuple[Literal[34, 45], ...], doc("The pyramid units: 34 joins Res3 and Res4, and so on.")
    ] = (34, 45)
    pyramid_width: Annotated[Positive, doc("The channels inside a pyramid unit.")] = 256
    pam: Annotated[bool, doc("Position attention before the pyramids.")] = True
    cam: Annotated[bool, doc("Channel attention before the pyramids.")] = True
    transformer: Annotated[bool, doc("The transformer branch on Res4.")] = True
    width: Annotated[Positive, doc("The width of the transformer's tokens.")] = 1024
    depth: Annotated[Positive, doc("The transformer's layers.")] = 8
    heads: Annotated[Positive, doc("The attention heads in each of those layers.")] = 8
    position: Annotated[Position, doc("Relative position codes: '2d', '1d' or 'none'.")] = "2d"
    dropout: Annotated[Rate, doc("The dropout rate in the transformer.")] = 0.1
    stripes: Annotated[
        tuple[Positive, ...], doc("The ways to cut Res5 into stripes, each of which has a head.")
    ] = (2, 3)
    pool: Annotated[Pool, doc("How each head pools its map: 'max' or 'avg'.")] = "max"
    head_width: Annotated[Positive, doc("The values that each head gives.")] = 256
    head_relu: Annotated[bool, doc("End each head with a ReLU.")] = True

    def __post_init__(self) -> None:
        if self.size[0] % 32 or self.size[1] % 32:
            raise ValueError("MSMG-Net's height and width must be multiples of 32")
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        if not (self.pyramids or self.transformer or self.stripes):
            raise ValueError("keep at least one of pyramids, transformer and stripes")


def _reduction(inputs: int, config: MsmgConfig) -> nn.Sequential:
    outputs = config.head_width
    linear, norm = nn.Linear(inputs, outputs, bias=False), nn.BatchNorm1d(outputs)
    nn.init.kaiming_normal_(linear.weight)
    nn.init.normal_(norm.weight, 1, 0.02)
    return nn.Sequential(linear, norm, nn.ReLU() if config.head_relu else nn.Identity())


class MsmgNet(Network):
    def __init__(self, config: MsmgConfig, pretrained: bool) -> None:
        resnet = backbones.resnet(config.backbone, pretrained)
        super().__init__(config, *backbones.pixel_statistics(resnet))
        layer1, self.layer2, self.layer3, layer4 = backbones.resnet_stages(resnet)
        self.stem, self.layer1 = backbones.resnet_stem(resnet), layer1
        # The paper's stage numbers: Res3 is layer2's output.
        channels = dict(zip("2345", backbones.resnet_widths(resnet), strict=True))
        units = sorted({str(unit) for unit in config.pyramids})

        self.layer4 = layer4 if "45" in units else None
        self.attention = nn.ModuleDict(
            {
                stage: DualAttention(channels[stage], config.pam, config.cam)
                for stage in sorted(set("".join(units)))
            }
        )
        self.pyramids = nn.ModuleDict(
            {u: PyramidUnit(channels[u[0]], channels[u[1]], config.pyramid_width) for u in units}
        )
        widths = [channels[unit[1]] for unit in units]

        self.transformer = None
        if config.transformer:
            self.transformer = Transformer(
                channels["4"],
                (config.size[0] // 16, config.size[1] // 16),
                width=config.width,
                depth=config.depth,
                heads=config.heads,
                position=config.position,
                dropout=config.dropout,
            )
            widths.append(config.width)
        self.global_heads = len(widths)

        self.stripes, self.pool = config.stripes, POOLS[config.pool]
        self.local_layer4 = backbones.keep_resolution(deepcopy(layer4)) if self.stripes else None
        widths += [channels["5"]] * sum(self.stripes)
        self.reductions = nn.ModuleList(_reduction(width, config) for width in widths)

    def features(self, normalised: Tensor) -> Features:
        maps = {"3": self.layer2(self.layer1(self.stem(normalised)))}
        maps["4"] = self.layer3(maps["3"])
        if self.layer4 is not None:
            maps["5"] = self.layer4(maps["4"])

        attended = {stage: attend(maps[stage]) for stage, attend in self.attention.items()}
        pooled = [
            self.pool(pyramid(attended[unit[0]], attended[unit[1]]), (2, 3))
            for unit, pyramid in self.pyramids.items()
        ]
        if self.transformer is not None:
            pooled.append(self.pool(self.transformer(maps["4"]), 1))
        if self.local_layer4 is not None:
            local = self.local_layer4(maps["4"])
            pooled += [self.pool(band, (2, 3)) for n in self.stripes for band in stripes(local, n)]

        heads = [reduce(vector) for reduce, vector in zip(self.reductions, pooled, strict=True)]
        return Features(heads, heads[: self.global_heads], torch.cat(heads, dim=1))
