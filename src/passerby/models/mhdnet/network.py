"""MHDNet: a ViT and a CNN that exchange features at every block but the first."""

from typing import Annotated, Literal

import msgspec
from torch import Tensor, nn

from passerby.models import backbones
from passerby.models.layers import bn_neck, conv_bn
from passerby.models.mhdnet.fusion import Fusion
from passerby.models.mhdnet.prior import EXPANSION, SpatialPrior
from passerby.models.network import Features, Network, NetworkConfig, Positive, Rate, doc


class MhdnetConfig(NetworkConfig, frozen=True, kw_only=True, tag="mhdnet"):
    depth: Annotated[
        int, msgspec.Meta(ge=4), doc("The ViT's blocks to keep. The CNN's three scales need four.")
    ] = 12
    drop_path: Annotated[Rate, doc("The rate of stochastic depth at the last block.")] = 0.1
    fusion: Annotated[bool, doc("The CNN branch, and its exchange with the ViT.")] = True
    width: Annotated[Positive, doc("The channels of the CNN's first scale.")] = 64
    gate: Annotated[float, doc("The starting strength of the CNN's input to the patches.")] = 0.0
    pool: Annotated[
        Literal["cls", "gap"], doc("Read the class token ('cls') or the patches' mean ('gap').")
    ] = "gap"
    embed_linear: Annotated[bool, doc("A linear layer after the pooling.")] = True
    bn_neck: Annotated[bool, doc("Batch norm before the classifier.")] = True
    descriptor: Annotated[
        Literal["before_neck", "after_neck"],
        doc("Take the descriptor before that batch norm ('before_neck') or after ('after_neck')."),
    ] = "before_neck"

    def __post_init__(self) -> None:
        if self.size[0] % backbones.PATCH or self.size[1] % backbones.PATCH:
            raise ValueError("MHDNet's height and width must be multiples of 16")


class CnnBranch(nn.Module):
    """Runs the ViT's blocks, each third of them fused with one scale of the spatial prior."""

    def __init__(self, config: MhdnetConfig, token_width: int) -> None:
        super().__init__()
        self.prior = SpatialPrior(config.width)
        widths = self.prior.widths
        self.scales = [3 * block // config.depth for block in range(1, config.depth)]
        self.fusions = nn.ModuleList(
            Fusion(widths[scale], token_width, 4 >> scale, config.gate, block == config.depth)
            for block, scale in enumerate(self.scales, start=2)
        )
        self.transitions = nn.ModuleList(
            nn.Sequential(nn.AvgPool2d(2), conv_bn(1, EXPANSION * c, 2 * EXPANSION * c))
            for c in widths[:2]
        )

    def forward(self, images: Tensor, tokens: Tensor, blocks: nn.Sequential) -> Tensor:
        priors = self.prior(images)
        state, current = priors[0], 0
        first, *rest = blocks
        tokens = first(tokens)
        for fuse, block, scale in zip(self.fusions, rest, self.scales, strict=True):
            if scale != current:
                state, current = priors[scale] + self.transitions[current](state), scale
            state, tokens = fuse(state, tokens, block)
        return tokens


class Mhdnet(Network):
    def __init__(self, config: MhdnetConfig, pretrained: bool) -> None:
        vit = backbones.vision_transformer(
            config.backbone, pretrained, config.size, config.depth, config.drop_path
        )
        super().__init__(config, *backbones.pixel_statistics(vit))
        self.config = config
        self.vit = vit
        width = vit.embed_dim
        self.cnn = CnnBranch(config, width) if config.fusion else None
        if config.pool == "cls":
            # The authors' code computes a new LN(2·x) with eps 1e-5, which is this LN(x).
            vit.norm = nn.LayerNorm(width, eps=2.5e-6)
        self.embed: nn.Module = nn.Identity()
        if config.embed_linear:
            self.embed = nn.Linear(width, width)
            nn.init.eye_(self.embed.weight)
            nn.init.zeros_(self.embed.bias)
        self.neck = bn_neck(width) if config.bn_neck else nn.Identity()

    def features(self, normalised: Tensor) -> Features:
        vit = self.vit
        tokens = vit.norm_pre(vit._pos_embed(vit.patch_embed(normalised)))
        if self.cnn is None:
            tokens = vit.blocks(tokens)
        else:
            tokens = self.cnn(normalised, tokens, vit.blocks)
        if self.config.pool == "cls":
            pooled = vit.norm(tokens[:, 0])
        else:
            pooled = vit.norm(tokens[:, vit.num_prefix_tokens :]).mean(1)
        feature = self.embed(pooled)
        centred = self.neck(feature)
        descriptor = centred if self.config.descriptor == "after_neck" else feature
        return Features([centred], [feature], descriptor)
