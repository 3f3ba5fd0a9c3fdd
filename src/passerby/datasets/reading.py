"""Telling the layouts apart."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.folders import crops_in, entries
from passerby.core.progress import log
from passerby.datasets.benchmarks import is_benchmark, read_benchmark
from passerby.datasets.names import is_distractor, split_of
from passerby.datasets.records import Crop, Dataset, count_junk, without_junk
from passerby.datasets.splitting import check_holdout, hold_out
from passerby.datasets.table import read_table
from passerby.datasets.tree import read_tree

HOLDOUT = 0.2


def read_dataset(path: StrPath, holdout: float = HOLDOUT) -> Dataset:
    """Read labelled crops, in whichever layout they have.

    Args:
        path: A benchmark, folders of people, cameras or splits, or a CSV table.
        holdout: The share of people that data with no test split gives to query and gallery.

    Returns:
        The training, query and gallery crops. Distractors are only ever in the gallery.

    Example:
        >>> print(read_dataset("passerby-demo").summary())
    """
    check_holdout(holdout)
    given = _read(Path(path))
    train, query = (
        [crop for crop in crops if not is_distractor(crop)] for crops in (given.train, given.query)
    )
    dataset = replace(given, train=train, query=query)
    if not given.query and not given.gallery:
        dataset = hold_out(dataset, holdout)
        if dataset.gallery:
            dataset = replace(
                dataset, gallery=[*dataset.gallery, *filter(is_distractor, given.train)]
            )
    return replace(dataset, distractors=sum(map(is_distractor, dataset.gallery)))


def training_pictures(root: Path) -> list[Path] | None:
    """Those of a data set that is already split, or None for any other folder."""
    root = _unwrap(root)
    if is_benchmark(root):
        return [crop.path for crop in read_benchmark(root).train]
    splits = _split_folders(root)
    return list(crops_in(splits["train"])) if "train" in splits else None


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
    name, paths = root.resolve().name, list(crops_in(root))
    if not paths:
        raise PasserbyError(f"{root} holds no pictures: give a folder of labelled crops.")
    if not (folders := _split_folders(root)):
        layout, crops = read_tree(root, paths)
        return _from_splits(name, layout, {"": crops})
    trees = {
        split: read_tree(folder, inside)
        for split, folder in folders.items()
        if (inside := [path for path in paths if path.parts[: len(folder.parts)] == folder.parts])
    }
    layout = "; ".join(
        dict.fromkeys(["a folder for each split", *(t.layout for t in trees.values())])
    )
    return _from_splits(name, layout, {split: tree.crops for split, tree in trees.items()})


def _read_beside(root: Path, table: Path) -> Dataset:
    try:
        return _read(table)
    except PasserbyError as error:
        raise PasserbyError(f"{error} If it is not the labels, move it out of {root}.") from error


def _folders(root: Path) -> list[Path]:
    """Those that hold pictures."""
    found = []
    for entry in entries(root):
        with suppress(OSError):  # the walk over the whole tree reports it
            if entry.is_dir() and any(crops_in(root / entry.name)):
                found.append(root / entry.name)
    return found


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
    splits: dict[str | None, list[Path]] = {}
    for folder in _folders(root):
        splits.setdefault(split_of(folder.name), []).append(folder)
    if strays := splits.pop(None, None):
        if any(
            f.name.lower() in ("train", "training", "gallery") for s in splits.values() for f in s
        ):
            raise PasserbyError(
                f"{root} has split folders and also {strays[0].name}: move that out."
            )
        return {}
    if not splits.keys() & {"train", "gallery", "test"}:
        return {}
    # Beside train and val, a folder with both serves only where other people are there to test on.
    whole = [f for f in splits.get("train", []) if f.name.lower().endswith(("all", "val"))]
    if len(whole) == 1 < len(splits["train"]):
        parts = [folder for folder in splits["train"] if folder not in whole]
        splits["train"] = whole if splits.keys() & {"gallery", "test"} else parts
    for folders in splits.values():
        if len(folders) > 1:
            names = " and ".join(folder.name for folder in folders)
            raise PasserbyError(f"{root} has {names} for one split: keep one, or merge them.")
    found = {str(split): folders[0] for split, folders in splits.items()}
    held = next((split for split in ("gallery", "test", "val") if split in found), None)
    inner = {str(split_of(f.name)): f for f in _folders(found[held])} if held else {}
    if held and {"query", "gallery"} <= inner.keys():  # as in test/query and test/gallery
        del found[held]
        found |= {split: inner[split] for split in ("query", "gallery")}
    return found


def _from_splits(name: str, layout: str, splits: dict[str, list[Crop]]) -> Dataset:
    def crops(*names: str) -> list[Crop]:
        return without_junk(crop for split in names for crop in splits.get(split, []))

    if "val" in splits and splits.keys() & {"gallery", "test"}:
        log.info(f"{name} has a test split, so its validation split is not used.")
    return Dataset(
        name=name,
        layout=layout,
        train=crops("", "train"),
        query=crops("query") or crops("test") or crops("val"),
        gallery=crops("gallery", "test") or crops("val"),
        multi_query=crops("multi_query"),
        junk=count_junk(*splits.values()),
    )
