"""Running a network that is still in PyTorch over many crops."""

import numpy as np
import torch
from torch import Tensor

from passerby.core.images import Pixels
from passerby.core.progress import track
from passerby.models.network import Network
from passerby.training.hardware import Hardware

BATCH = 64
PROJECTION_CROPS = 6000


@torch.no_grad()
def describe(network: Network, crops: Pixels, hardware: Hardware) -> Tensor:
    """Descriptors as the losses see them: before any projection, and not of unit length."""
    was_training = network.training
    network.eval()
    parts = []
    for start in track(range(0, len(crops), BATCH), "Embedding batch", len(crops) // BATCH):
        batch = torch.from_numpy(np.array(crops[start : start + BATCH])).to(hardware.device)
        with hardware.autocast():
            features = network.features(network.normalise(batch.permute(0, 3, 1, 2) / 255))
        parts.append(features.descriptor.float())
    network.train(was_training)
    return torch.cat(parts)


def fit_projection(network: Network, crops: Pixels, hardware: Hardware) -> None:
    if network.projection is not None:
        sample = crops[:: -(-len(crops) // PROJECTION_CROPS)]
        network.projection.fit(describe(network, sample, hardware))
