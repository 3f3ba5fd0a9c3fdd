"""Whole pictures with a box round each person, in YOLO's layout."""

import re
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import NamedTuple

import numpy as np

from passerby.core.boxes import Array, is_person_class
from passerby.core.errors import PasserbyError
from passerby.core.files import read_limited, read_rows
from passerby.core.folders import find_images

HELD_OUT_SPLITS = ("val", "valid", "validation")  # a year may follow, as in val2017
MAX_NAMES_BYTES = 1_000_000
OVERHANG = 0.5  # of the picture. Tools let a box run past the edge, but pixels run far past it


class Scene(NamedTuple):
    path: Path
    boxes: Array  # left, top, right and bottom, as shares of the picture


@dataclass(frozen=True)
class Scenes:
    name: str
    train: list[Scene]
    held_out: list[Scene]

    def summary(self) -> str:
        parts = (
            f"{len(scenes):,} pictures with {sum(len(s.boxes) for s in scenes):,} people {use}"
            for scenes, use in ((self.train, "to train on"), (self.held_out, "held out"))
        )
        return f"{self.name}: {', and '.join(parts)}."


def read_scenes(root: Path, holdout: float) -> Scenes:
    """A picture with no label file shows nobody. Without a val split, `holdout` makes one."""
    if not 0 < holdout < 1:
        raise PasserbyError(f"The holdout is {holdout}: give a share between 0 and 1.")
    pictures = find_images([root])
    labels = [_label_file(picture) for picture in pictures]
    if not any(label.is_file() for label in labels):
        raise PasserbyError(
            f"{root} has no YOLO labels: for images/a.jpg, give labels/a.txt with a line of "
            "class, centre x, centre y, width and height for each person."
        )
    people = _person_classes(root)
    train: list[Scene] = []
    held_out: list[Scene] = []
    for picture, label in zip(pictures, labels, strict=True):
        splits = {part.lower().rstrip("0123456789") for part in picture.relative_to(root).parts}
        if "test" not in splits:
            scene = Scene(picture, _boxes(label, people))
            (train if splits.isdisjoint(HELD_OUT_SPLITS) else held_out).append(scene)
    if not held_out:
        Random(0).shuffle(train)
        count = max(1, round(holdout * len(train)))
        train, held_out = sorted(train[count:], key=lambda scene: scene.path), train[:count]
    for scenes, part in ((train, "training"), (held_out, "held-out")):
        if not any(len(scene.boxes) for scene in scenes):
            raise PasserbyError(f"The {part} pictures of {root} hold no person: label more.")
    return Scenes(root.resolve().name, train, held_out)


def _label_file(picture: Path) -> Path:
    """Under `labels` in place of the last `images`, or else beside the picture."""
    parts = list(picture.absolute().with_suffix(".txt").parts)
    places = [i for i, part in enumerate(parts) if part == "images"]
    if places and not picture.with_suffix(".txt").exists():
        parts[places[-1]] = "labels"
    return Path(*parts)


def _person_classes(root: Path) -> set[int] | None:
    """From the data set's list of names. None if it has no list."""
    import yaml

    for path in sorted([*root.glob("*.y*ml"), *root.glob("*.names"), *root.glob("classes.txt")]):
        content = read_limited(path, MAX_NAMES_BYTES)
        if path.suffix in (".names", ".txt"):
            names = content.decode("utf-8-sig", "replace").splitlines()
        else:
            try:
                names = dict(yaml.safe_load(content))["names"]
            except (KeyError, TypeError, ValueError):
                continue  # some other tool's settings
            except yaml.YAMLError as error:
                raise PasserbyError(f"{path} is not valid YAML: mend or remove it.") from error
        numbered = names.items() if isinstance(names, dict) else enumerate(names)
        people = {int(n) for n, name in numbered if is_person_class(name)}
        if not people:
            raise PasserbyError(f"{path} names no class 'person': rename the class of people.")
        return people
    return None


def _boxes(path: Path, people: set[int] | None) -> Array:
    boxes = []
    lines = read_rows(path, errors="replace") if path.is_file() else ()
    for number, line in enumerate(lines, start=1):
        if not (cells := re.findall(r"[^\s,]+", line)):
            continue
        try:
            kind, *values = map(float, cells)
        except ValueError:
            kind, values = 0, []
        if len(values) >= 6 and len(values) % 2 == 0:  # an outline
            points = np.reshape(values, (-1, 2))
            box = [*points.min(0), *points.max(0)]
        elif len(values) in (4, 5):  # a detector's output ends with its confidence
            x, y, width, height = values[:4]
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        else:
            raise PasserbyError(
                f"{path} line {number} is not class, centre x, centre y, width and height."
            )
        if not all(-OVERHANG <= value <= 1 + OVERHANG for value in box):
            raise PasserbyError(
                f"{path} line {number} lies outside its picture: give shares of it, not pixels."
            )
        if people is None and kind:
            raise PasserbyError(
                f"{path} line {number} has class {kind:g}, and nothing says which class is "
                "people: list the classes in classes.txt, or under `names` in data.yaml."
            )
        if kind in (people or {0}):
            boxes.append(box)
    corners = np.clip(np.reshape(boxes, (-1, 4)), 0, 1)
    return np.unique(corners[(corners[:, 2:] > corners[:, :2]).all(axis=1)], axis=0)
