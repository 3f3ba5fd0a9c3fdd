"""Writing a model folder."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from passerby.core.errors import PasserbyError
from passerby.core.files import write_bytes
from passerby.core.images import Pixels
from passerby.core.manifest import GRAPH, WEIGHTS, Manifest, fingerprint
from passerby.core.sampling import evenly
from passerby.export.graph import to_onnx
from passerby.export.parity import check_parity
from passerby.models.network import Network
from passerby.models.weights import serialise

CHECKED_CROPS = 7


def write_model(
    network: Network, folder: Path, crops: Pixels, *, int8: bool = False, **description: Any
) -> Manifest:
    """Export the network, and check it on some of `crops`. The others set the int8 ranges.

    The manifest comes last, and marks the folder complete.
    """
    network = network.cpu().eval()
    precision = "int8" if int8 else "fp32"
    checked = evenly(crops, min(CHECKED_CROPS, -(-len(crops) // 2)))
    if int8:
        from passerby.export.int8 import quantise

        if len(crops) < 2:
            raise PasserbyError(
                "int8 needs 2 or more crops: some set its ranges, and others check them."
            )
        graph = quantise(network, np.delete(crops, checked, axis=0))
    else:
        graph = to_onnx(network)
    with torch.no_grad():
        dimensions = network(torch.zeros(1, 3, *network.size)).shape[-1]
    weights = serialise(network, halved=int8)
    manifest = Manifest(
        input_size=network.size,
        dimensions=dimensions,
        precision=precision,
        fingerprint=fingerprint(graph),
        weights_fingerprint=fingerprint(weights),
        parity=check_parity(network, graph, crops[checked], precision),
        **description,
    )
    write_bytes(folder / WEIGHTS, weights)
    write_bytes(folder / GRAPH, graph)
    manifest.save(folder)
    return manifest
