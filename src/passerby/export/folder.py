"""Writing a model folder."""

from pathlib import Path
from typing import Any

import torch

from passerby.core.files import write_bytes
from passerby.core.images import Pixels
from passerby.core.manifest import GRAPH, WEIGHTS, Manifest, fingerprint
from passerby.export.graph import to_onnx
from passerby.export.parity import check_parity
from passerby.models.network import Network
from passerby.models.weights import serialise


def write_model(
    network: Network, folder: Path, crops: Pixels, *, int8: bool = False, **description: Any
) -> Manifest:
    """Export and check the network on `crops`. The manifest comes last, and marks it complete."""
    network = network.cpu().eval()
    precision = "int8" if int8 else "fp32"
    if int8:
        from passerby.export.int8 import quantise

        graph = quantise(network, crops)
    else:
        graph = to_onnx(network)
    with torch.no_grad():
        dimensions = network(torch.zeros(1, 3, *network.size)).shape[1]
    weights = serialise(network, halved=int8)
    manifest = Manifest(
        input_size=network.size,
        dimensions=dimensions,
        precision=precision,
        fingerprint=fingerprint(graph),
        weights_fingerprint=fingerprint(weights),
        parity=check_parity(network, graph, crops, precision),
        **description,
    )
    write_bytes(folder / WEIGHTS, weights)
    write_bytes(folder / GRAPH, graph)
    manifest.save(folder)
    return manifest
