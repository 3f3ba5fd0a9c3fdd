"""The networks. `build` makes one from a name or a configuration."""

from typing import Any

from passerby.core.errors import PasserbyError, require_extra

require_extra("train", "torch", "timm", "safetensors")

import msgspec
from torch import nn

from passerby.core.manifest import IMPORTED, only_a_graph
from passerby.models.backbones import GOOGLE_VIT
from passerby.models.detector import DetectorConfig, DetectorNet
from passerby.models.mhdnet.network import Mhdnet, MhdnetConfig
from passerby.models.msmg.network import MsmgConfig, MsmgNet
from passerby.models.network import Network
from passerby.models.osnet.network import OsNet, OsNetConfig
from passerby.models.own import OwnConfig, OwnNet
from passerby.models.projection import Projection
from passerby.models.striped import StripedConfig, StripedNet

ModelConfig = MsmgConfig | MhdnetConfig | StripedConfig | OsNetConfig | DetectorConfig | OwnConfig

CONFIGS: dict[str, ModelConfig] = {
    "msmg": MsmgConfig(backbone="resnet50.tv_in1k", size=(384, 128)),
    "mhdnet": MhdnetConfig(backbone=GOOGLE_VIT, size=(256, 128)),
    "vit": MhdnetConfig(
        backbone=GOOGLE_VIT, size=(256, 128), fusion=False, pool="cls", embed_linear=False
    ),
    "msmg-small": MsmgConfig(
        backbone="resnet18.tv_in1k",
        size=(128, 64),
        pyramid_width=64,
        width=256,
        depth=2,
        heads=4,
        pool="avg",
        head_relu=False,
        dimensions=256,
    ),
    "mhdnet-small": MhdnetConfig(
        backbone="vit_small_patch16_224.augreg_in21k_ft_in1k",
        size=(160, 80),
        depth=6,
        drop_path=0.0,
        width=16,
        gate=0.1,
        descriptor="after_neck",
        dimensions=256,
    ),
    "quick": StripedConfig(
        backbone="resnet18.tv_in1k",
        size=(128, 64),
        stages=3,
        width=768,
        stripes=(2,),
        dimensions=256,
    ),
    "bot": StripedConfig(backbone="resnet50.tv_in1k", size=(256, 128)),
    "osnet": OsNetConfig(backbone="osnet", size=(256, 128)),
    "detector": DetectorConfig(backbone="mobilenetv4_conv_small.e2400_r224_in1k", size=(288, 288)),
}
# Not 256 values, so that its vectors are refused where those of the model `market` are stored.
CONFIGS["cross-domain"] = msgspec.structs.replace(
    CONFIGS["quick"], last_stride=2, centring=True, dimensions=240
)


def build(
    model: str | ModelConfig,
    pretrained: bool = True,
    module: nn.Module | None = None,
    **changes: Any,
) -> Network:
    """Make a PyTorch network. This needs the `train` extra.

    Args:
        model: A built-in network's name, such as "msmg" or "mhdnet", or its settings.
        pretrained: Start the backbone from its published weights, which are downloaded once.
        module: Your own module, for an `OwnConfig` whose name is not registered.
        **changes: Changes to the network's settings.

    Returns:
        A module from B×3×H×W RGB in [0, 1] to unit descriptors.

    Example:
        >>> network = build("msmg", pretrained=False, depth=2)
    """
    if isinstance(model, str):
        if model not in CONFIGS:
            raise PasserbyError(f"There is no model '{model}': use one of {', '.join(CONFIGS)}.")
        model = CONFIGS[model]
    config = parse_config(msgspec.to_builtins(model) | changes)
    network = _construct(config, pretrained, module)
    if config.dimensions:
        network.projection = Projection(network.example().descriptor.shape[1], config.dimensions)
    return network


def _construct(config: ModelConfig, pretrained: bool, module: nn.Module | None) -> Network:
    if isinstance(config, OwnConfig):
        return OwnNet(config, module)
    if isinstance(config, MsmgConfig):
        return MsmgNet(config, pretrained)
    if isinstance(config, MhdnetConfig):
        return Mhdnet(config, pretrained)
    if isinstance(config, OsNetConfig):
        return OsNet(config, pretrained)
    if isinstance(config, DetectorConfig):
        return DetectorNet(config, pretrained)
    return StripedNet(config, pretrained)


def parse_config(settings: dict[str, Any]) -> ModelConfig:
    if settings.get("family") == IMPORTED:
        raise only_a_graph("This model")
    try:
        config: ModelConfig = msgspec.convert(settings, ModelConfig)
    except msgspec.ValidationError as error:
        raise PasserbyError(f"Bad model setting: {error}.") from error
    return config
