"""A user's own module, as a network."""

from typing import Annotated

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from passerby.core.errors import PasserbyError
from passerby.core.manifest import OWN
from passerby.core.registry import PLUGINS, registered_networks
from passerby.models.layers import bn_neck
from passerby.models.network import Features, Network, NetworkConfig, doc


class OwnConfig(NetworkConfig, frozen=True, kw_only=True, tag=OWN):
    backbone: Annotated[str, doc("The network's registered name, or the name of its class.")]
    bn_neck: Annotated[bool, doc("Batch norm between the network and its descriptor.")] = True


class OwnNet(Network):
    """The module takes B×3×H×W, normalised as for ImageNet, and gives B×D."""

    any_layout = False

    def __init__(self, config: OwnConfig, module: nn.Module | None) -> None:
        super().__init__(config, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
        self.module = (_registered(config.backbone) if module is None else module).cpu()
        with torch.no_grad():
            output = self.module.eval()(torch.zeros(2, 3, *config.size))
        if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != 2:
            given = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise PasserbyError(
                f"{config.backbone} gives {given} for 2 pictures: it must give one (2, D) tensor."
            )
        self.neck = bn_neck(output.shape[1]) if config.bn_neck else nn.Identity()

    def features(self, normalised: Tensor) -> Features:
        vectors = self.module(normalised.contiguous()).float()
        centred = self.neck(vectors)
        return Features([centred], [vectors], centred)


def _registered(name: str) -> nn.Module:
    if name not in registered_networks():
        raise PasserbyError(
            f"The network '{name}' is not one of passerby's: give its module to train() as "
            f"network=, or register it under that name in a file that {PLUGINS} names."
        )
    module: nn.Module = registered_networks()[name]()
    return module
