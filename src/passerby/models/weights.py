"""A network to and from a model folder."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save

from passerby.core.errors import PasserbyError
from passerby.core.files import write_bytes
from passerby.core.manifest import WEIGHTS, read_manifest
from passerby.models import build, parse_config
from passerby.models.network import Network

PROJECTION = "projection.directions"


def save_weights(network: Network, folder: Path) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    write_bytes(folder / WEIGHTS, save(tensors))


def load_network(
    folder: Path, into: Network | None = None, keep_projection: bool = True
) -> Network:
    """The trained network of a model folder, in evaluation mode. Every weight must fit."""
    network = into or build(parse_config(read_manifest(folder).architecture), pretrained=False)
    try:
        weights = load_file(folder / WEIGHTS)
        if into and not keep_projection:
            weights.pop(PROJECTION, None)
            weights |= {key: value for key, value in into.state_dict().items() if key == PROJECTION}
        network.load_state_dict(weights)
    except RuntimeError as error:
        cause = "the changed model settings" if into else "its manifest: it is from another network"
        raise PasserbyError(f"{folder / WEIGHTS} does not fit {cause}.") from error
    except (OSError, SafetensorError) as error:
        raise PasserbyError(
            f"{folder / WEIGHTS} is missing or damaged: copy the model again."
        ) from error
    return network.eval()
