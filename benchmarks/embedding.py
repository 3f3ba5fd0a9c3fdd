"""Files to vectors, against OSNet x0.25 on OpenVINO and in PyTorch."""

import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from benchmarks.common import command, side_by_side, torchreid_module
from passerby import Embedder
from passerby.core.folders import find_images
from passerby.core.images import load_crop
from passerby.core.parallel import ordered_map
from passerby.export.graph import to_onnx
from passerby.runtime.engine import Engine

OSNET_SIZE = (256, 128)


def peers(paths: list[Path], embedder: Embedder) -> None:
    """OSNet has random weights, which time the same, and runs through our own file pipeline."""
    paths = list(islice(cycle(paths), 3200))
    embedder.embed(paths[:8])
    osnet = torchreid_module("reid/models/osnet.py").osnet_x0_25(pretrained=False).eval()
    osnet.size = OSNET_SIZE
    engine = Engine(to_onnx(osnet), OSNET_SIZE, "auto")

    def on_openvino() -> None:
        list(ordered_map(lambda p: engine(load_crop(p, OSNET_SIZE)), paths, embedder.workers))

    @torch.no_grad()
    def in_pytorch() -> None:
        for start in range(0, len(paths) // 10, 32):
            crops = np.stack([load_crop(path, OSNET_SIZE) for path in paths[start : start + 32]])
            osnet(torch.from_numpy(crops).permute(0, 3, 1, 2) / 255)

    jobs = {"passerby": lambda: embedder.embed(paths), "OSNet, OpenVINO": on_openvino}
    times = side_by_side(jobs | {"OSNet, PyTorch": in_pytorch})
    times["OSNet, PyTorch"] *= 10  # it ran a tenth of the files
    for name, seconds in times.items():
        print(f"{name}: {len(paths) / seconds:.0f} files/s")


def main(crops: Path, model: str = "default") -> None:
    """Embedding, on a folder of small crops."""
    embedder, paths = Embedder(model), find_images([crops])
    peers(paths, embedder)
    with tempfile.TemporaryDirectory() as folder:
        large = [Path(folder, f"{index}.jpg") for index in range(32)]
        for path, copy in zip(cycle(paths), large):
            Image.open(path).resize((400, 1000)).save(copy, quality=90)
        for size, files in (("small", paths[:1000]), ("400x1000", large)):
            arrays = [np.asarray(Image.open(file)) for file in files]
            for kind, images in (("files", files), ("arrays", arrays)):
                for count in (1, 32, 20_000):
                    batch = list(islice(cycle(images), count))
                    job = {"": lambda batch=batch: embedder.embed(batch)}
                    seconds = side_by_side(job, 9 if count < 100 else 1)[""]
                    print(
                        f"{count} {size} {kind}: {1000 * seconds:.1f} ms, {count / seconds:.0f}/s"
                    )
    seconds = side_by_side({"": lambda: command("compare", *paths[:2], "--model", model)}, 5)[""]
    print(f"compare, from a new process: {seconds:.2f} s")
