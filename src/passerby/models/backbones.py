"""Pretrained CNNs and vision transformers, by timm name."""

from functools import partial
from typing import Any, NamedTuple, cast

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from timm.layers import resample_abs_pos_embed
from timm.models import ResNet, VisionTransformer
from torch import Tensor, nn

from passerby.core.errors import PasserbyError
from passerby.core.hub import cached_first
from passerby.core.images import Size

# MHDNet's weights, published in the `transformers` key layout.
GOOGLE_VIT = "google/vit-base-patch16-224"
PATCH = 16


def pixel_statistics(backbone: nn.Module) -> tuple[tuple[float, ...], tuple[float, ...]]:
    settings = cast("dict[str, Any]", backbone.pretrained_cfg)
    return settings["mean"], settings["std"]


def resnet(name: str, pretrained: bool) -> ResNet:
    backbone = _create(name, pretrained)
    if not isinstance(backbone, ResNet):
        raise PasserbyError(f"{name} is not a ResNet: use a name such as resnet50.tv_in1k.")
    return backbone


class Trunk(NamedTuple):
    stem: nn.Module
    stages: nn.Module
    channels: int
    statistics: tuple[tuple[float, ...], tuple[float, ...]]
    inputs: tuple[int, ...] = ()  # the channels that each stage takes, if the stages are apart


class _UpTo(nn.Module):
    """A timm model without the layers after one of its feature maps."""

    def __init__(self, backbone: Any, level: int) -> None:
        super().__init__()
        self.levels = backbone.prune_intermediate_layers([level], prune_norm=True)
        self.backbone = backbone

    def forward(self, images: Tensor) -> Tensor:
        [feature_map] = self.backbone.forward_intermediates(
            images, indices=self.levels, intermediates_only=True
        )
        return feature_map


def cnn_trunk(name: str, pretrained: bool, stages: int, last_stride: int | None) -> Trunk:
    """A timm CNN up to its stage 2, 3 or 4, whose maps have strides 8, 16 and 32."""
    backbone = _create(name, pretrained)
    statistics = pixel_statistics(backbone)
    levels = cast("list[dict[str, Any]]", getattr(backbone, "feature_info", []))
    if isinstance(backbone, ResNet):
        kept = nn.Sequential(*resnet_stages(backbone)[:stages])
        if last_stride != 2:
            keep_resolution(kept[-1])
        *inputs, channels = [level["num_chs"] for level in levels[: stages + 1]]
        return Trunk(resnet_stem(backbone), kept, channels, statistics, tuple(inputs))
    wanted = [i for i, level in enumerate(levels) if level["reduction"] == 2 ** (stages + 1)]
    if len(wanted) != 1 or not hasattr(backbone, "prune_intermediate_layers"):
        raise PasserbyError(
            f"timm cannot cut {name} into CNN stages. For a ViT, use the vit recipe."
        )
    if last_stride == 1:
        raise PasserbyError("Only a ResNet can drop its last stride: set model.last_stride=2.")
    channels = levels[wanted[0]]["num_chs"]
    return Trunk(nn.Identity(), _UpTo(backbone, wanted[0]), channels, statistics)


class Pyramid(NamedTuple):
    stem: nn.Module  # to stride 4
    stages: nn.ModuleList  # to strides 8, 16 and 32
    channels: list[int]
    statistics: tuple[tuple[float, ...], tuple[float, ...]]


def cnn_pyramid(name: str, pretrained: bool) -> Pyramid:
    """A MobileNetV4 "conv" network without its last, wide layer."""
    if not name.startswith("mobilenetv4_conv"):
        raise PasserbyError(f"A detector's backbone must be a mobilenetv4_conv, not {name}.")
    backbone = cast("Any", _create(name, pretrained))
    stem = nn.Sequential(backbone.conv_stem, backbone.bn1, backbone.blocks[0])
    stages = nn.ModuleList(backbone.blocks[1:4])
    norms = [[m for m in stage.modules() if isinstance(m, nn.BatchNorm2d)] for stage in stages]
    return Pyramid(stem, stages, [n[-1].num_features for n in norms], pixel_statistics(backbone))


def resnet_stem(backbone: ResNet) -> nn.Sequential:
    return nn.Sequential(backbone.conv1, backbone.bn1, backbone.act1, backbone.maxpool)


def resnet_stages(backbone: ResNet) -> list[nn.Module]:
    return [backbone.get_submodule(f"layer{number}") for number in (1, 2, 3, 4)]


def resnet_widths(backbone: ResNet) -> list[int]:
    return [cast("int", stage["num_chs"]) for stage in backbone.feature_info[1:]]


def keep_resolution(stage: nn.Module) -> nn.Module:
    """ "Last stride 1": the stage stops halving the map, and nothing is dilated."""
    for layer in stage.modules():
        if isinstance(layer, nn.Conv2d):
            layer.stride = (1, 1)
        elif isinstance(layer, nn.AvgPool2d):  # the shortcut of the "d" variants
            layer.kernel_size = layer.stride = 1
    return stage


def vision_transformer(
    name: str, pretrained: bool, size: Size, depth: int, drop_path: float
) -> VisionTransformer:
    """The first `depth` blocks of a ViT, with its position table resized to the input."""
    architecture = "vit_base_patch16_224.orig_in21k_ft_in1k" if name == GOOGLE_VIT else name
    vit = _create(architecture, False, img_size=size, depth=depth, drop_path_rate=drop_path)
    if not isinstance(vit, VisionTransformer) or vit.patch_embed.patch_size != (PATCH, PATCH):
        raise PasserbyError(
            f"{name} is not a ViT with 16-pixel patches: use a name such as {GOOGLE_VIT}."
        )
    if pretrained:
        weights = _google_weights() if name == GOOGLE_VIT else _create(name, True).state_dict()
        weights["pos_embed"] = resample_abs_pos_embed(
            weights["pos_embed"],
            list(vit.patch_embed.grid_size),
            num_prefix_tokens=0 if vit.no_embed_class else vit.num_prefix_tokens,
            interpolation="bilinear",
            antialias=False,
        )
        if vit.state_dict().keys() - weights.keys():
            raise PasserbyError(f"{name} has fewer than {depth} blocks: lower model.depth.")
        vit.load_state_dict({key: weights[key] for key in vit.state_dict()})
    return vit


def _create(name: str, pretrained: bool, **settings: Any) -> nn.Module:
    if not timm.is_model(name):
        raise PasserbyError(f"timm has no backbone {name}: see timm.list_pretrained() for names.")
    try:
        return cached_first(partial(timm.create_model, name, pretrained, num_classes=0, **settings))
    except (OSError, RuntimeError, TypeError) as error:
        raise _unavailable(name, error) from error


def _unavailable(name: str, error: Exception) -> PasserbyError:
    return PasserbyError(
        f"Cannot load the backbone {name} ({str(error).splitlines()[0]}): "
        "check its name and that huggingface.co can be reached."
    )


def _google_weights() -> dict[str, Tensor]:
    try:
        source = load_file(cached_first(partial(hf_hub_download, GOOGLE_VIT, "model.safetensors")))
    except OSError as error:
        raise _unavailable(GOOGLE_VIT, error) from error
    layers = {"patch_embed.proj": ["embeddings.patch_embeddings.projection"], "norm": ["layernorm"]}
    block = {
        "norm1": ["layernorm_before"],
        "attn.qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")],
        "attn.proj": ["attention.output.dense"],
        "norm2": ["layernorm_after"],
        "mlp.fc1": ["intermediate.dense"],
        "mlp.fc2": ["output.dense"],
    }
    for index in range(12):
        for ours, theirs in block.items():
            layers[f"blocks.{index}.{ours}"] = [f"encoder.layer.{index}.{name}" for name in theirs]
    return {
        "cls_token": source["vit.embeddings.cls_token"],
        "pos_embed": source["vit.embeddings.position_embeddings"],
    } | {
        f"{ours}.{kind}": torch.cat([source[f"vit.{name}.{kind}"] for name in theirs])
        for ours, theirs in layers.items()
        for kind in ("weight", "bias")
    }
