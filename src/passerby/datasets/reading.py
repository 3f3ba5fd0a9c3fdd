"""Telling the layouts apart."""

from pathlib import Path

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.folders import entries, images_in
from passerby.datasets.benchmarks import is_benchmark, read_benchmark
from passerby.datasets.names import parse_name
from passerby.datasets.records import JUNK, Crop, Dataset
from passerby.datasets.splitting import hold_out
from passerby.datasets.table import read_table

HOLDOUT = 0.2
SPLIT_FOLDERS = {"train", "query", "gallery", "test"}


def read_dataset(path: StrPath, holdout: float = HOLDOUT) -> Dataset:
    """Read a benchmark, a folder for each person or a CSV table.

    Data with no test split of its own gives `holdout` of its people to query and gallery.
    """
    if not 0 <= holdout <= 1:
        raise PasserbyError(f"holdout is {holdout}: give a fraction from 0 to 1.")
    dataset = _read(Path(path))
    return dataset if dataset.query or dataset.gallery else hold_out(dataset, holdout)


def _read(root: Path) -> Dataset:
    if not root.exists():
        raise PasserbyError(f"{root} does not exist: check the path.")
    if root.is_file():
        return _from_splits(root.stem, "table", read_table(root))
    if is_benchmark(root):
        return read_benchmark(root)

    folders = [root / entry.name for entry in entries(root) if entry.is_dir()]
    tables = [root / e.name for e in entries(root) if e.name.lower().endswith((".csv", ".tsv"))]
    # An unpacked archive wraps the data in one more folder. CUHK03-NP offers two versions.
    inner = [folder for folder in folders if is_benchmark(folder)] or tables
    if len(inner) > 1:
        raise PasserbyError(f"{root} holds several data sets: give {' or '.join(map(str, inner))}.")
    if inner:
        return _read(inner[0])

    name = root.resolve().name
    if folders and {folder.name.lower() for folder in folders} <= SPLIT_FOLDERS | {"val"}:
        splits = {folder.name.lower(): _labelled(folder) for folder in folders}
        return _from_splits(name, "a folder for each split", splits)
    if len(folders) == 1 and any(entry.is_dir() for entry in entries(folders[0])):
        return _read(folders[0])
    layout = "a folder for each person" if folders else "person and camera in file names"
    return _from_splits(name, layout, {"": _labelled(root)})


def label_below(root: Path, path: Path) -> Crop | None:
    """A picture's person: the folder of `root` that it is in, else what its name says."""
    named = parse_name(path)
    folder, *rest = path.relative_to(root).parts
    return Crop(path, folder, named and named.camera) if rest else named


def _labelled(root: Path) -> list[Crop]:
    labels = {path: label_below(root, path) for path in images_in(root)}
    if not labels:
        raise PasserbyError(f"{root} holds no pictures: give a folder of labelled crops.")
    for path, crop in labels.items():
        if crop is None:
            raise PasserbyError(
                f"Cannot tell who {path} shows: put each person's pictures in a folder of "
                "their own, or list them in a CSV with the columns path and person."
            )
    return [crop for crop in labels.values() if crop]


def _from_splits(name: str, layout: str, splits: dict[str, list[Crop]]) -> Dataset:
    def crops(*names: str) -> list[Crop]:
        return [c for split in names for c in splits.get(split, []) if c.person != JUNK]

    return Dataset(
        name=name,
        layout=layout,
        train=crops("", "train"),
        query=crops("query") or crops("test") or crops("val"),
        gallery=crops("gallery", "test") or crops("val"),
        junk=sum(crop.person == JUNK for split in splits.values() for crop in split),
    )
