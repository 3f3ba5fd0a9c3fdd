"""Training data as a caller gives it: paths, or a list of labelled crops."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.datasets import Crop, Dataset, read_dataset
from passerby.datasets.records import count_junk, without_junk
from passerby.datasets.splitting import check_holdout, hold_out

Data = StrPath | Iterable[StrPath] | Iterable[Sequence[Any]]


def split_data(data: Data) -> tuple[list[Path], list[Any]]:
    """The paths of data sets, and the single crops."""
    items = [data] if isinstance(data, str | os.PathLike) else [*data]
    if not items:
        raise PasserbyError("There is no data: give a path, or a list of (path, person, camera).")
    paths = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    return [*dict.fromkeys(paths)], [i for i in items if not isinstance(i, str | os.PathLike)]


def read_data(data: Data, holdout: float, validate: bool) -> list[Dataset]:
    """With `validate`, each set's test people are replaced by some of its training people."""
    paths, rows = split_data(data)
    datasets = [read_dataset(path, holdout) for path in paths]
    if rows:
        datasets.append(_listed([*map(_crop, rows)], holdout))
    if validate:
        datasets = [hold_out(dataset, holdout) for dataset in datasets]
    names = [dataset.name for dataset in datasets]
    return [
        dataclasses.replace(data, name=f"{data.name} {n}") if names.count(data.name) > 1 else data
        for n, data in enumerate(datasets, start=1)
    ]


def _listed(crops: list[Crop], holdout: float) -> Dataset:
    check_holdout(holdout)
    first: dict[Path, Crop] = {}
    for crop in crops:
        if first.setdefault(crop.path, crop) != crop:
            raise PasserbyError(f"{crop.path} is listed with two people or cameras: keep one.")
    train, junk = without_junk(first.values()), count_junk(first.values())
    whole = Dataset(
        name="listed crops", layout="a list", train=train, query=[], gallery=[], junk=junk
    )
    return hold_out(whole, holdout)


def _crop(row: Any) -> Crop:
    try:
        cells: Sequence[Any] = (*row, None) if len(row) == 2 else row
        file, person, camera = cells
        path = Path(file)
    except (TypeError, ValueError) as error:
        raise PasserbyError(
            f"{row!r:.200} is not (path, person) or (path, person, camera)."
        ) from error
    if not path.is_file():
        raise PasserbyError(f"{path} does not exist: check the path.")
    if (name := _label(person)) is None:
        raise PasserbyError(f"{path} has no person: give it one, or leave it out.")
    return Crop(path, name, _label(camera))


def _label(value: Any) -> str | None:
    """7, 7.0 and a tensor that holds 7 are one id. Data frames write NaN for none."""
    value = value.item() if hasattr(value, "item") else value
    if value is None or value == "" or value != value:
        return None
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
