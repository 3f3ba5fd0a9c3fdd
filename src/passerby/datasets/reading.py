"""Telling the layouts apart."""

from pathlib import Path

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.folders import entries, images_in
from passerby.core.progress import log
from passerby.datasets.benchmarks import is_benchmark, read_benchmark
from passerby.datasets.names import parse_name
from passerby.datasets.records import JUNK, Crop, Dataset
from passerby.datasets.splitting import hold_out
from passerby.datasets.table import read_table

HOLDOUT = 0.2
SPLIT_FOLDERS = {
    **{name: name for name in ("train", "query", "gallery", "test", "val")},
    **{"training": "train", "testing": "test", "valid": "val", "validation": "val"},
}


def read_dataset(path: StrPath, holdout: float = HOLDOUT) -> Dataset:
    """Read a benchmark, a folder for each person or a CSV table.

    Data with no test split of its own gives `holdout` of its people to query and gallery.
    """
    if not 0 <= holdout <= 1:
        raise PasserbyError(f"holdout is {holdout}: give a fraction from 0 to 1.")
    dataset = _read(Path(path))
    return dataset if dataset.query or dataset.gallery else hold_out(dataset, holdout)


def training_pictures(root: Path) -> list[Path] | None:
    """Those of a data set that is already split, or None for any other folder."""
    root = _unwrap(root)
    if is_benchmark(root):
        return [crop.path for crop in read_benchmark(root).train]
    splits = _split_folders(root)
    return list(images_in(splits["train"])) if "train" in splits else None


def _read(root: Path) -> Dataset:
    if not root.exists():
        raise PasserbyError(f"{root} does not exist: check the path.")
    if root.is_file():
        return _from_splits(root.stem, "table", read_table(root))
    if (
        tables := [
            root / e.name for e in entries(root) if e.name.lower().endswith((".csv", ".tsv"))
        ]
    ) and not is_benchmark(root):
        return _read_beside(root, _only(root, tables))
    if (inner := _unwrap(root)) != root:
        return _read(inner)
    if is_benchmark(root):
        return read_benchmark(root)
    name = root.resolve().name
    if folders := _split_folders(root):
        splits = {split: _labelled(folder) for split, folder in folders.items()}
        return _from_splits(name, "a folder for each split", splits)
    layout = "a folder for each person" if _folders(root) else "person and camera in file names"
    return _from_splits(name, layout, {"": _labelled(root)})


def _read_beside(root: Path, table: Path) -> Dataset:
    try:
        return _read(table)
    except PasserbyError as error:
        raise PasserbyError(f"{error} If it is not the labels, move it out of {root}.") from error


def _folders(root: Path) -> list[Path]:
    """Those that hold pictures."""
    return [root / e.name for e in entries(root) if e.is_dir() and any(images_in(root / e.name))]


def _only(root: Path, candidates: list[Path]) -> Path:
    if len(candidates) > 1:
        names = " or ".join(map(str, candidates))
        raise PasserbyError(f"{root} holds several data sets: give {names}.")
    return candidates[0]


def _unwrap(root: Path) -> Path:
    """An unpacked archive wraps the data in one more folder. CUHK03-NP offers two versions."""
    if is_benchmark(root):
        return root
    folders = _folders(root)
    if benchmarks := [folder for folder in folders if is_benchmark(folder)]:
        return _only(root, benchmarks)
    wraps = len(folders) == 1 and _folders(folders[0]) and not _split_folders(root)
    return _unwrap(folders[0]) if wraps else root


def _split_folders(root: Path) -> dict[str, Path]:
    """Empty unless a folder is clearly a split: a person may be called Val."""
    folders = {
        SPLIT_FOLDERS.get(folder.name.lower(), folder.name): folder for folder in _folders(root)
    }
    others = folders.keys() - SPLIT_FOLDERS.values()
    if not folders.keys() & ({"train", "gallery"} if others else {"train", "gallery", "test"}):
        return {}
    if others or len(folders) < len(_folders(root)):
        stray = min(others, default="a second folder for one split")
        raise PasserbyError(f"{root} has split folders and also {stray}: move that out.")
    return folders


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

    if "val" in splits and splits.keys() & {"gallery", "test"}:
        log.info(f"{name} has a test split, so its validation folder is not used.")
    return Dataset(
        name=name,
        layout=layout,
        train=crops("", "train"),
        query=crops("query") or crops("test") or crops("val"),
        gallery=crops("gallery", "test") or crops("val"),
        junk=sum(crop.person == JUNK for split in splits.values() for crop in split),
    )
