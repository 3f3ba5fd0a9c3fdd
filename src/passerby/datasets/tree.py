"""Which part of a picture's path is its person, and which its camera.

The whole tree decides, as one path cannot: `door/7/1.jpg` and `alice/7/1.jpg` look alike.
A tree that may be read in two ways is refused.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from passerby.core.errors import PasserbyError
from passerby.datasets.names import is_camera, is_occasion, is_track, leading_person, parse_name
from passerby.datasets.records import JUNK, Crop

# A site has many more people than cameras, and most of its people pass several of them.
MANY_PEOPLE, PEOPLE_PER_CAMERA = 10, 3
MOST_IDS = 3  # in the file names of one person's folder, where a user has merged tracks
MOST_PICTURES = 250  # in each of a few folders: more is a camera's worth, not a person's
USE_A_TABLE = "list the pictures in a CSV with the columns path, person and camera"

Column = list[str | None]  # a value for each picture


class Labels(NamedTuple):
    layout: str
    crops: list[Crop]


def read_tree(root: Path, paths: Sequence[Path]) -> Labels:
    """Label the pictures below `root`, which holds one split or data with none."""
    named = [parse_name(path) for path in paths]
    levels = _levels(root, paths)
    camera_level = next((level for level in levels if _mostly(is_camera, level)), None)
    levels = [level for level in levels if level is not camera_level]
    ids: Column = [crop and crop.person for crop in named]
    cameras: Column = camera_level or [crop and crop.camera for crop in named]
    has_ids = 2 * ids.count(None) < len(ids)

    if has_ids and (not levels or _names_decide(root, levels[0], ids, cameras)):
        return _labels("person and camera in file names", paths, ids, cameras)
    if not levels:
        people: Column = [*map(leading_person, paths)] if camera_level else ids
        return _labels("a folder for each camera, people in file names", paths, people, cameras)
    if _mostly(is_occasion, levels[0]):
        raise _not_people(root, levels[0], "are named like days, recordings or splits")
    if camera_level:
        return _labels("a folder for each camera and each person", paths, levels[0], cameras)
    if not has_ids and (inner := _people_inside(root, levels, paths)):
        layout = f"a folder for each camera ({_some(levels[0])}), with people inside"
        return _labels(layout, paths, inner, levels[0])
    sizes = Counter(levels[0]).values()
    if not has_ids and len(sizes) < MANY_PEOPLE and median_low(sizes) > MOST_PICTURES:
        raise _not_people(root, levels[0], "are too few and too large")
    people = [
        given if given == JUNK else f or given for f, given in zip(levels[0], ids, strict=True)
    ]
    return _labels("a folder for each person", paths, people, cameras)


def _levels(root: Path, paths: Sequence[Path]) -> list[Column]:
    """Folder names at each depth that most pictures reach, less a folder that only wraps."""
    depth = len(root.parts)
    folders = [path.parts[depth:-1] for path in paths]
    levels: list[Column] = [
        [parts[level] if level < len(parts) else None for parts in folders]
        for level in range(sorted(map(len, folders))[len(folders) // 2])
    ]
    while len(levels) > 1 and len(set(levels[0])) == 1 and not _mostly(is_camera, levels[0]):
        del levels[0]
    return levels


def _names_decide(root: Path, folders: Column, ids: Column, cameras: Column) -> bool:
    """Whether benchmark file names give the people, and not the folders that hold them."""
    ids_each = _variety(folders, ids)
    if ids_each == 1:
        return _mostly(is_occasion, folders) or _mostly(is_track, folders) or _recur(folders, ids)
    if _mostly(is_occasion, folders) or len(set(folders)) == 1:
        return True
    if _recur(folders, ids) and (ids_each > MOST_IDS or _variety(folders, cameras) == 1):
        return True
    if ids_each > MOST_IDS:
        raise _not_people(root, folders, "each hold several people, by the files' names")
    return False


def _people_inside(root: Path, levels: list[Column], paths: Sequence[Path]) -> Column | None:
    """The people, if the outer folders are cameras under names such as `door`."""
    outer, in_folders = levels[0], len(levels) > 1
    inner = levels[1] if in_folders else [*map(leading_person, paths)]
    if in_folders and (_mostly(is_occasion, inner) or _mostly(is_track, inner)):
        return None
    outers, inners = len(set(outer)), len(set(inner) - {None})
    if inners <= outers:
        return None
    many = inners >= max(MANY_PEOPLE, PEOPLE_PER_CAMERA * outers)
    if not _recur(outer, inner):
        if in_folders and outers < MANY_PEOPLE <= _variety(outer, inner):
            raise _not_people(root, outer, "are few, and each holds many folders")
        return None
    # A number that starts only one name in a folder may be a frame's.
    if many and (in_folders or median_low(Counter(zip(outer, inner, strict=True)).values()) > 1):
        return inner
    if in_folders or (many and outers <= PEOPLE_PER_CAMERA):
        raise _not_people(root, outer, f"repeat the same names ({_some(inner)}), as cameras would")
    return None


def _labels(layout: str, paths: Sequence[Path], people: Column, cameras: Column) -> Labels:
    crops = []
    for path, person, camera in zip(paths, people, cameras, strict=True):
        if person is None:
            raise PasserbyError(
                f"Cannot tell who {path} shows: put each person's pictures in a folder of "
                f"their own, or {USE_A_TABLE}."
            )
        crops.append(Crop(path, person, camera))
    return Labels(layout, crops)


def _not_people(root: Path, folders: Column, why: str) -> PasserbyError:
    return PasserbyError(
        f"The folders in {root} ({_some(folders)}) may not be people: they {why}. "
        f"Arrange them as cam1/PERSON/picture, or {USE_A_TABLE}."
    )


def _mostly(test: Callable[[str], bool], column: Column) -> bool:
    names = [name for name in set(column) if name]
    return 2 * sum(map(test, names)) > len(names)


def _variety(groups: Column, values: Column) -> int:
    """How many different values the typical group has."""
    return median_low(Counter(group for group, _ in set(zip(groups, values, strict=True))).values())


def _recur(groups: Column, values: Column) -> bool:
    """Whether a quarter of the values or more are in several groups."""
    spread = Counter(value for _, value in set(zip(groups, values, strict=True)) if value)
    return 4 * sum(count > 1 for count in spread.values()) >= len(spread)


def _some(column: Iterable[str | None]) -> str:
    names = [name for name in dict.fromkeys(column) if name]
    return ", ".join(names[:3] + ["…"] * (len(names) > 3))
