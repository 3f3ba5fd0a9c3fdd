"""The papers' full-size networks, exported, against eager fp32 PyTorch."""

import numpy as np
import torch

from benchmarks.common import side_by_side
from passerby.core.parallel import ordered_map, usable_cores
from passerby.export.graph import FromPixels, to_onnx
from passerby.export.int8 import quantise
from passerby.models import build
from passerby.runtime.engine import Engine, number_format

CROPS = 8


@torch.no_grad()
def rates(name: str) -> dict[str, float]:
    network = build(name, pretrained=False).eval()
    crops = np.random.default_rng(0).integers(256, size=(CROPS, *network.size, 3), dtype=np.uint8)
    graph, eager = to_onnx(network), FromPixels(network)
    jobs = {"eager fp32": lambda: eager(torch.from_numpy(crops))}
    for kind, exported in ((number_format("auto"), graph), ("int8", quantise(graph, crops[:2]))):
        engine = Engine(exported, network.size, "auto")
        jobs[f"exported, {kind}"] = lambda e=engine: [*ordered_map(e, crops, usable_cores())]
    return {job: CROPS / seconds for job, seconds in side_by_side(jobs).items()}


def main() -> None:
    """Pictures a second, with random weights, which time the same."""
    for name in ("msmg", "mhdnet"):
        found = rates(name)
        ratios = (f"{job} {r:.1f}/s ({r / found['eager fp32']:.1f}x)" for job, r in found.items())
        print(f"{name}:", ", ".join(ratios))
