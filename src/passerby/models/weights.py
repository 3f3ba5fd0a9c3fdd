"""A network to and from a model folder."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from passerby.core.errors import PasserbyError
from passerby.core.manifest import WEIGHTS, read_manifest, read_weights
from passerby.models import build, parse_config
from passerby.models.network import Network

PROJECTION = "projection.directions"


def serialise(network: Network, halved: bool = False) -> bytes:
    """`halved` stores the matrices in fp16. Statistics could overflow it, and are few."""

    def stored(tensor: Tensor) -> Tensor:  # always a copy, as tied weights could not be saved
        dtype = torch.half if halved and _is_matrix(tensor) else tensor.dtype
        return tensor.to("cpu", dtype, copy=True, memory_format=torch.contiguous_format)

    return save({name: stored(tensor) for name, tensor in network.state_dict().items()})


def _is_matrix(tensor: Tensor) -> bool:
    return tensor.is_floating_point() and tensor.squeeze().ndim > 1


def load_network(
    folder: Path, into: Network | None = None, keep_projection: bool = True
) -> Network:
    """The trained network of a model folder, in evaluation mode. Every weight must fit."""
    manifest = read_manifest(folder)
    content = read_weights(folder, manifest)
    network = into or build(parse_config(manifest.architecture), pretrained=False)
    try:
        weights = load(content)
        if into and not keep_projection:
            weights.pop(PROJECTION, None)
            weights |= {key: value for key, value in into.state_dict().items() if key == PROJECTION}
        network.load_state_dict(weights)
    except RuntimeError as error:
        cause = (
            "this network, with its changed settings"
            if into
            else "its manifest: it is from another network"
        )
        raise PasserbyError(f"{folder / WEIGHTS} does not fit {cause}.") from error
    except SafetensorError as error:
        raise PasserbyError(f"{folder / WEIGHTS} is damaged: copy the model again.") from error
    return network.eval()
