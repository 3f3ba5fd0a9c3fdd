"""Each command from a new process, on a usual input and on ten times that, against its floor.

The floor is the imports that the command cannot avoid, plus embedding its pictures at full speed.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import command, timed
from passerby import Embedder
from passerby.datasets import read_dataset

USUAL = 1_000
IMPORTS = {"search": "numpy, openvino", "read": "numpy", "train": "torch, timm, onnx, openvino"}


def lay_out(crops: list[Path], root: Path) -> None:
    """As a benchmark, with each tenth crop a query and every crop also in the training set."""
    for folder, share in (("query", crops[::10]), ("bounding_box_test", crops)):
        (root / folder).mkdir(parents=True)
        for crop in share:
            shutil.copyfile(crop, root / folder / crop.name)
    shutil.copytree(root / "bounding_box_test", root / "bounding_box_train")


def commands(root: Path, count: int) -> dict[str, tuple[str, int, str]]:
    """Each one's imports, the pictures that it must embed, and its words."""
    crops, gallery = root / "bounding_box_test", root / "site.gallery"
    query, both = min(crops.iterdir()), count + count // 10
    few = " ".join(map(str, sorted(crops.iterdir())[: count // USUAL]))
    one_step = f"--set steps=1 --model default --out {root}"
    return {
        "embed": ("search", count, f"embed {crops} --out {root}/v.npz"),
        "search, folder": ("search", count, f"search {query} --in {crops}"),
        "evaluate": ("search", both, f"evaluate {root}"),
        "evaluate --rerank": ("search", both, f"evaluate {root} --rerank"),
        "calibrate": ("search", both, f"calibrate {root}/bounding_box_test --holdout 1"),
        "explain": ("search", 128 * count // USUAL, f"explain {few} --out {root}/heat.png"),
        "index": ("search", count, f"index {gallery} {crops}"),
        "index, unchanged": ("read", 0, f"index {gallery} {crops}"),
        "search, gallery": ("search", count // 10, f"search {root}/query --in {gallery}"),
        "link": ("read", 0, f"link {gallery}"),
        "info": ("read", 0, f"info {gallery}"),
        "retain": ("read", 0, f"retain {gallery} 30d"),
        "reindex": ("search", count, f"reindex {gallery}"),
        "forget --like": ("search", 1, f"forget {gallery} --like {query} --yes"),
        "forget --source": ("read", 0, f"forget {gallery} --source {crops} --yes"),
        "export --int8": ("train", 0, f"export default --int8 --crops {crops} --out {root}/int8"),
        "train, one step": ("train", 0, f"train {root} --no-score {one_step}/run"),
        "adapt, one step": ("train", count, f"adapt {root} {one_step}/adapted"),
    }


def main(data: Path, only: tuple[str, ...] = ()) -> None:
    """Every command, ordered by its distance from its floor on the larger input."""
    crops = [crop.path for crop in read_dataset(data).gallery if int(crop.person)]
    embedder = Embedder()
    embedder.embed(crops[:8])
    per_picture = timed(lambda: embedder.embed(crops[:USUAL]))[0] / USUAL
    start = {
        kind: timed(
            lambda m=modules: subprocess.run(
                [sys.executable, "-c", f"import passerby, {m}"], check=True
            )
        )[0]
        for kind, modules in IMPORTS.items()
    }
    rows: dict[str, list[float]] = {}
    for count in (USUAL, 10 * USUAL):
        with tempfile.TemporaryDirectory() as folder:
            lay_out(crops[:count], Path(folder))
            for name, (kind, pictures, words) in commands(Path(folder), count).items():
                if not only or name.startswith(only):
                    seconds, _ = timed(lambda words=words: command(*words.split()))
                    rows.setdefault(name, []).extend(
                        [seconds, start[kind] + pictures * per_picture]
                    )
    print(f"| Command | {USUAL:,} crops | Floor | {10 * USUAL:,} crops | Floor |")
    for name, cells in sorted(rows.items(), key=lambda row: row[1][3] - row[1][2]):
        print(f"| `{name}` |", *(f"{cell:.1f} |" for cell in cells))
