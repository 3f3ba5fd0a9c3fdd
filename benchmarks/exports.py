"""The papers' full-size networks, exported, against eager fp32 PyTorch."""

from pathlib import Path

import numpy as np
import torch

from benchmarks.common import side_by_side
from passerby.core.folders import find_images
from passerby.core.images import load_crop
from passerby.core.parallel import ordered_map, usable_cores
from passerby.export.graph import FromPixels, to_onnx
from passerby.export.int8 import quantise
from passerby.models import build
from passerby.runtime.engine import Engine, number_format

TIMED, CALIBRATING = 8, 24


@torch.no_grad()
def report(name: str, paths: list[Path]) -> None:
    network = build(name).eval()
    crops = np.stack([load_crop(path, network.size) for path in paths])
    timed, others = crops[:TIMED], crops[TIMED:]
    jobs = {"eager fp32": lambda: FromPixels(network)(torch.from_numpy(timed)).numpy()}
    graphs = {number_format("auto"): to_onnx(network), "int8": quantise(network, others)}
    for kind, graph in graphs.items():
        engine = Engine(graph, network.size, "auto")
        jobs[kind] = lambda e=engine: np.concatenate([*ordered_map(e, timed, usable_cores())])
    times, expected = side_by_side(jobs, 5), jobs["eager fp32"]()
    for kind, seconds in times.items():
        ratio, cosine = times["eager fp32"] / seconds, (jobs[kind]() * expected).sum(1).min()
        print(f"{name}, {kind}: {TIMED / seconds:.1f}/s ({ratio:.2f}x), lowest cosine {cosine:.4f}")


def main(crops: Path) -> None:
    """Pictures a second. The backbones are pretrained: random ones have no outliers to round."""
    paths, wanted = find_images([crops]), TIMED + CALIBRATING
    for name in ("msmg", "mhdnet"):
        report(name, paths[:: max(1, len(paths) // wanted)][:wanted])
