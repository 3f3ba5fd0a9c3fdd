"""The check that a graph computes what its network does."""

import numpy as np
import torch

from passerby.core.errors import PasserbyError
from passerby.core.images import Pixels
from passerby.core.manifest import LOWEST_COSINE
from passerby.export.graph import FromPixels
from passerby.models.network import Network
from passerby.retrieval.similarity import Floats, unit_vectors
from passerby.runtime.engine import Engine


def _cosines(expected: Floats, found: Floats) -> Floats:
    """For each picture. A detector's cells count by their confidence, as few hold a person."""
    if expected.ndim == 3:
        expected, found = (
            unit_vectors((cells * cells[..., 4:]).reshape(1, -1)) for cells in (expected, found)
        )
    cosines: Floats = (expected * found).sum(1)
    return cosines


def check_parity(network: Network, graph: bytes, crops: Pixels, precision: str = "fp32") -> float:
    """The lowest cosine between the two, for crops alone and in a batch. Raises if too low."""
    crops = np.array(crops)
    with torch.no_grad():
        expected = FromPixels(network).eval()(torch.from_numpy(crops)).numpy()
    alone = np.concatenate(list(map(Engine(graph, network.size, "fp32"), crops)))
    together = Engine(graph, network.size, "fp32", batch=len(crops))(crops)
    lowest = float(np.min([_cosines(expected, found) for found in (alone, together)]))
    if not lowest >= LOWEST_COSINE[precision]:
        raise PasserbyError(
            f"The {precision} graph agrees with PyTorch only to a cosine of {lowest:.5f} "
            f"(it must reach {LOWEST_COSINE[precision]}), so no model was written."
        )
    return min(lowest, 1.0)
