"""Running a network that is still in PyTorch over many crops."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from passerby.core.images import Pixels, load_crop
from passerby.core.parallel import ordered_map, usable_cores
from passerby.core.progress import track
from passerby.core.sampling import evenly
from passerby.models.network import Network
from passerby.retrieval.similarity import Floats
from passerby.training.hardware import Hardware
from passerby.training.sampler import Integers

BATCH = 64
PROJECTION_CROPS = 15_000


@torch.no_grad()
def describe(network: Network, crops: Pixels, hardware: Hardware) -> Tensor:
    """`Network.describe`, batch by batch."""
    was_training = network.training
    network.eval()
    parts = []
    for start in track(range(0, len(crops), BATCH), "Embedding batch", len(crops) // BATCH):
        batch = torch.from_numpy(np.array(crops[start : start + BATCH])).to(hardware.device)
        with hardware.arithmetic():
            parts.append(network.describe(batch.permute(0, 3, 1, 2) / 255).float())
    network.train(was_training)
    return torch.cat(parts)


def fit_projection(
    network: Network, crops: Pixels, hardware: Hardware, sightings: Integers
) -> None:
    if network.projection is not None:
        sample = evenly(crops, PROJECTION_CROPS)
        network.projection.fit(
            describe(network, crops[sample], hardware),
            torch.from_numpy(sightings[sample]),
        )


def embed_files(network: Network, hardware: Hardware, paths: Sequence[Path]) -> Floats:
    """What the exported model would give, without the export."""
    crops = ordered_map(lambda path: load_crop(path, network.size), paths, usable_cores(), BATCH)
    tracked = track(crops, "Embedding", len(paths))
    parts = []
    while batch := list(islice(tracked, BATCH)):
        parts.append(network.finish(describe(network, np.stack(batch), hardware)).cpu().numpy())
    return np.concatenate(parts)
