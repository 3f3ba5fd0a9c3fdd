"""Which columns of a boxes file hold what, from its header or else from its layout."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passerby.core.boxes import Array, is_person_class
from passerby.core.errors import PasserbyError
from passerby.core.files import read_rows
from passerby.core.progress import log
from passerby.video.box_table import FIELDS, Table, role

MOT = ("frame", "id", "left", "top", "width", "height")
CORNERS = ("left", "top", "right", "bottom")
CENTRES = ("centre x", "centre y", "width", "height")
THINGS = {"car", "truck", "bus", "van", "vehicle", "bicycle", "motorcycle", "dog", "cat"}
NO_CLASS = -1
MOST_CLASSES = 100


class People(NamedTuple):
    rows: Array  # frame, id, left, top, width, height, with pixels from 1
    named: bool  # a header says which columns the box has


def people_in(table: Table, labels: Path | None) -> People:
    """The rows that are people. `labels` is where CVAT would have put the classes' names."""
    if not len(table.numbers):
        raise PasserbyError(f"{table.name} holds no boxes: each {table.unit} needs {FIELDS}.")
    titled: dict[str, int] = {}
    for index, title in enumerate(table.header):
        titled.setdefault(role(title) or "", index)  # MOT's own header has a second x and y
    titled.pop("", None)
    form = next((f for f in (MOT[2:], CORNERS, CENTRES) if {"frame", *f} <= set(titled)), None)
    columns = titled
    if not form or all(titled.get(name) == place for place, name in enumerate(MOT) if name != "id"):
        columns = _by_place(table, titled)

    frames = table.column(columns["frame"])
    for row in np.flatnonzero((frames < 1) | (frames % 1 != 0))[:1]:
        raise PasserbyError(f"{table.where(row)} has frame {frames[row]:g}: count from 1.")
    boxes = np.column_stack([table.column(columns[name]) for name in form or MOT[2:]])
    if np.abs(boxes).max() < 2:
        raise PasserbyError(f"{table.name} has fractions of the frame: give its boxes in pixels.")
    if form != CORNERS and 0 < np.median(boxes[:, 2:], axis=0).min() < 2:
        raise PasserbyError(
            f"{table.name} has boxes of one pixel, so its columns are not {FIELDS}: "
            "name them in a header."
        )
    if form == CORNERS:  # not MOT's, so pixels count from 0 as detectors count them
        boxes = np.hstack([boxes[:, :2] + 1, boxes[:, 2:] - boxes[:, :2]])
    elif form == CENTRES:
        boxes[:, :2] += 1 - boxes[:, 2:] / 2
    if "camera" in columns:
        _check_one_camera(table, columns["camera"])

    kept = np.ones(len(frames), bool)
    if (score := columns.get("confidence")) is not None:
        kept = (table.column(score) if score in table.words else table.numbers[:, score]) != 0
    if not kept.any():
        raise PasserbyError(
            f"{table.name} holds no boxes but those with confidence 0, which means 'ignore': "
            "if that column is something else, name the columns in a header."
        )
    kept &= _are_people(table, columns, kept, labels)
    ids = table.numbers[:, columns["id"]] if "id" in columns else np.zeros(len(frames))
    return People(np.column_stack([frames, np.nan_to_num(ids), boxes])[kept], form is not None)


def _by_place(table: Table, titled: dict[str, int]) -> dict[str, int]:
    """MOT's order, if the titles that are known agree with it."""
    for name, index in titled.items():
        # Column 2 is not used, so a class or a camera may stand there.
        if index < len(MOT) and name != MOT[index] and (index != 1 or name in MOT):
            raise PasserbyError(
                f"{table.name} has '{table.header[index]}' as column {index + 1}: "
                f"name its columns {FIELDS}, in any order."
            )
    columns = {n: i for n, i in titled.items() if n not in MOT}
    open_places = set(range(table.numbers.shape[1])) - {
        index for index, title in enumerate(table.header) if role(title)
    }
    unknown = 6 in open_places and len(table.header) > 6 and "confidence" not in columns
    if unknown and (table.numbers[:, 6] == 0).any():
        raise PasserbyError(
            f"{table.name} has '{table.header[6]}' as column 7, where 0 means 'ignore' in MOT: "
            "call it 'confidence' or 'class' if it is one, or else remove it."
        )
    if len(table.header) > 7 and table.numbers.shape[1] != 9:  # only MOT16's has a class there
        open_places.discard(7)
    if 6 in open_places or not columns.keys() & {"class", "class name"}:
        columns = {n: i for n, i in _by_layout(table).items() if i in open_places} | columns
    return columns | {name: index for index, name in enumerate(MOT)}


def _by_layout(table: Table) -> dict[str, int]:
    """What follows the box: a confidence, then a class or a place in the world."""
    extra = table.numbers[:, 6:]
    if 6 in table.words and (not extra.size or np.isnan(extra[:, 0]).all()):
        return {"class name": 6}
    if not extra.size:
        return {}
    seventh = extra[:, 0]
    if not table.header and (seventh > 1).all() and _frames_come_later(table.numbers):
        raise PasserbyError(
            f"{table.name} seems to have a camera in column 1, and its frames in a later one: "
            f"give {FIELDS}, or name the columns in a header."
        )
    scores_follow = extra.shape[1] == 2 and ((extra[:, 1] > 0) & (extra[:, 1] < 1)).all()
    if (
        _are_classes(seventh)
        and (seventh == 0).mean() > 0.1
        and (seventh.max() > 1 or scores_follow)
    ):
        raise PasserbyError(
            f"{table.name} seems to have a class in column 7, where MOT has a confidence: "
            f"name the columns in a header, such as {FIELDS}, class."
        )
    if any(is_person_class(word) for word in table.words.get(7, ())):
        return {"confidence": 6, "class name": 7}
    # MOT15 has x, y and z there. Tables that have a class go on with flags or a visibility.
    in_the_world = extra.shape[1] >= 4 and not (np.abs(extra[:, 2:4] - 0.5) <= 1.5).all()
    if extra.shape[1] > 1 and _are_classes(extra[:, 1]) and not in_the_world:
        return {"confidence": 6, "class": 7}
    return {"confidence": 6}


def _frames_come_later(numbers: Array) -> bool:
    """Whether column 2 or 3 counts on, as frames do, while column 1 hardly changes."""
    first, *later = (np.unique(numbers[:, index]) for index in range(3))
    return all((values % 1 == 0).all() for values in later) and any(
        len(values) >= 5 * len(first) and np.median(np.diff(values)) == 1 for values in later
    )


def _are_classes(values: Array) -> bool:
    return bool(np.isin(values[~np.isnan(values)], np.arange(NO_CLASS, MOST_CLASSES)).all())


def _are_people(
    table: Table, columns: dict[str, int], kept: NDArray[np.bool_], labels: Path | None
) -> NDArray[np.bool_]:
    indexes = [columns[name] for name in ("class name", "class") if name in columns]
    # Under any title, a column with words such as "car" holds classes.
    indexes += [i for i, words in table.words.items() if THINGS & {*map(str.lower, words)}]
    names: dict[int, str] = {}
    if worded := [index for index in indexes if index in table.words]:
        classes = np.full(len(kept), NO_CLASS)
        for number, (word, rows) in enumerate(table.words[worded[0]].items()):
            classes[rows], names[number] = number, word
        known = (is_person_class(name) or name.lower() in THINGS for name in names.values())
        if "class" not in columns and not any(known):
            return kept  # a label or a name may as well be a person's own
    elif "class" in columns or (indexes and indexes[0] >= len(MOT)):  # else a label is an id
        classes = np.nan_to_num(table.numbers[:, indexes[-1]], nan=NO_CLASS).astype(int)
        if labels and labels.is_file() and not (classes[kept] == 0).any():
            with read_rows(labels, errors="replace") as lines:
                names = dict(enumerate(filter(None, map(str.strip, lines)), start=1))
    else:
        return kept
    present = set(np.unique(classes[kept]).tolist()) - {NO_CLASS}
    if names:
        people = {number for number, name in names.items() if is_person_class(name)}
        if len(names) == 1 and not {name.lower() for name in names.values()} & THINGS:
            people = set(names)
    elif 0 in present:  # as YOLO and most detectors number COCO's classes
        people = {0}
    else:  # MOT16's pedestrians; VisDrone, known by its two flags, also has "people"
        flags = table.numbers[:, 8:]
        people = {1, 2} if flags.shape[1] == 2 and np.isin(flags, (0, 1, 2)).all() else {1}
    others = ", ".join(names.get(n, f"class {n}")[:30] for n in sorted(present - people)[:8])
    chosen = np.isin(classes, [*people, NO_CLASS])
    if not (chosen & kept).any():
        raise PasserbyError(
            f"{table.name} has no people, only {others}: call their class 'person', or 1."
        )
    if others:
        log.info(f"{table.name}: left out {(kept & ~chosen).sum():,} boxes of {others}.")
    return chosen


def _check_one_camera(table: Table, index: int) -> None:
    numbers = table.numbers[:, index]
    if (count := len(np.unique(numbers[~np.isnan(numbers)])) + len(table.words.get(index, ()))) > 1:
        raise PasserbyError(
            f"{table.name} has the boxes of {count:,} cameras: give each video a file of its own."
        )
