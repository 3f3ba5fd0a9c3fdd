"""The layouts of the public benchmarks."""

from pathlib import Path

from passerby.core.errors import PasserbyError
from passerby.core.files import read_rows
from passerby.core.folders import images_in
from passerby.core.marks import is_sheet
from passerby.datasets.names import parse_name
from passerby.datasets.records import Crop, Dataset, count_junk, count_people, without_junk

NAMED_LAYOUTS = {
    "Market-1501 layout": ("bounding_box_train", "query", "bounding_box_test"),
    "VeRi-776 layout": ("image_train", "image_query", "image_test"),
}
# Known by their training people and images, whatever the folder is called.
KNOWN = {
    (751, 12_936): (
        "Market-1501",
        "research only, no distribution of the data, no commercial use (Zheng et al., ICCV 2015)",
    ),
    (767, 7_365): ("CUHK03-NP detected", "academic research only (Li et al., CVPR 2014)"),
    (767, 7_368): ("CUHK03-NP labeled", "academic research only (Li et al., CVPR 2014)"),
}


def is_benchmark(root: Path) -> bool:
    return (root / "list_train.txt").is_file() or _named_layout(root) is not None


def read_benchmark(root: Path) -> Dataset:
    layout = _named_layout(root)
    if layout is None:
        return _read_msmt(root)
    *splits, extra = (_named_crops(root / f) for f in (*NAMED_LAYOUTS[layout], "gt_bbox"))
    train, query, gallery = map(without_junk, splits)
    name, terms = KNOWN.get((count_people(train), len(train)), (root.resolve().name, Dataset.terms))
    return Dataset(
        name=name,
        layout=layout,
        terms=terms,
        train=train,
        query=query,
        gallery=gallery,
        multi_query=extra,
        junk=count_junk(*splits),
    )


def _named_layout(root: Path) -> str | None:
    for layout, (train, _, gallery) in NAMED_LAYOUTS.items():
        if (root / train).is_dir() or (root / gallery).is_dir():
            return layout
    return None


def _named_crops(folder: Path) -> list[Crop]:
    paths = images_in(folder) if folder.is_dir() else ()
    return [_named_crop(path) for path in paths if parse_name(path) or not is_sheet(path)]


def _named_crop(path: Path) -> Crop:
    crop = parse_name(path)
    if crop is None:
        raise PasserbyError(
            f"{path} does not start with a person and a camera, as 0001_c1_000001.jpg does: "
            "rename it or move it out."
        )
    return crop


def _read_msmt(root: Path) -> Dataset:
    second_version = (root / "mask_train_v2").is_dir()
    train, test = ("mask_train_v2", "mask_test_v2") if second_version else ("train", "test")
    return Dataset(
        name=root.resolve().name,
        layout="MSMT17 layout",
        shares_ids=False,
        train=_listed(root, "train", train) + _listed(root, "val", train),
        query=_listed(root, "query", test),
        gallery=_listed(root, "gallery", test),
    )


def _listed(root: Path, split: str, folder: str) -> list[Crop]:
    listing = root / f"list_{split}.txt"
    if split == "val" and not listing.exists():
        return []
    crops = []
    for number, line in enumerate(read_rows(listing, errors="replace"), start=1):
        match line.strip().rsplit(maxsplit=1):
            case []:
                continue
            case [name, person]:
                path = root / folder / name.replace("\\", "/")
                crops.append(_named_crop(path)._replace(person=person))
            case _:
                raise PasserbyError(f"{listing} line {number} must be a path and an id.")
    return crops
