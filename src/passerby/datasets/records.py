"""What a reader returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

JUNK = "-1"


class Crop(NamedTuple):
    path: Path
    person: str  # the user's own id or name
    camera: str | None = None


@dataclass(frozen=True, kw_only=True)
class Dataset:
    name: str
    layout: str
    terms: str = "not stated: those of the data's owner apply"
    train: list[Crop]
    query: list[Crop]
    gallery: list[Crop]
    multi_query: list[Crop] = field(default_factory=list)  # more views of the queries
    junk: int = 0
    distractors: int = 0  # in the gallery: unrelated people, who share one id
    held_out: bool = False  # the split was made here, not given by the data
    shares_ids: bool = True  # an id means one person in both train and test

    def summary(self) -> str:
        lines = [f"{self.name}: {self.layout}"]
        for split in ("train", "query", "gallery"):
            crops: list[Crop] = getattr(self, split)
            cameras = len({crop.camera for crop in crops} - {None})
            lines.append(
                f"  {split:<8}{len(crops):>8,} images {count_people(crops):>6,} people"
                + (f" {cameras:>3} cameras" if cameras else "")
            )
        if self.junk:
            lines.append(f"  {self.junk:,} junk images (id -1) are left out")
        if self.distractors:
            lines.append(
                f"  {self.distractors:,} distractors (id 0000) count only as wrong matches"
            )
        if self.held_out:
            lines.append("  query and gallery are people held out of training")
        return "\n".join(lines)


def count_people(crops: list[Crop]) -> int:
    return len({crop.person for crop in crops})


def without_junk(crops: Iterable[Crop]) -> list[Crop]:
    return [crop for crop in crops if crop.person != JUNK]


def count_junk(*splits: Iterable[Crop]) -> int:
    return sum(crop.person == JUNK for split in splits for crop in split)
