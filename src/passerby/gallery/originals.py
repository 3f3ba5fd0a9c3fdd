"""Reading a sighting's pictures from its source again, if that still holds what was indexed."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from passerby.core.errors import UnreadableImageError
from passerby.core.folders import is_picture
from passerby.core.images import Pixels, Size, load_crop, open_picture
from passerby.core.sampling import evenly
from passerby.gallery.content import has_stamp, holds
from passerby.gallery.stored import Details, Entry, Tracked
from passerby.retrieval.similarity import Floats, unit_vectors
from passerby.runtime.embedder import Embedder

if TYPE_CHECKING:
    from passerby.video.frames import Footage

FORMAT1_SHOTS = 7  # beside the best crop, which is the only one that format 1 recorded


def locate(secret: bytes, entry: Entry) -> str | None:
    """A path that has the source. A stranger's gallery cannot name a file that it never saw."""
    source, names, frame = entry.source, entry.names, entry.details.file
    if source.content is None and frame and has_stamp(str(Path(names.path, frame[0])), frame[1]):
        return names.path
    untouched = (path for path, stamp in names.files.items() if has_stamp(path, stamp))
    touched = (path for path in names.files if holds(secret, source.kind, source.content, path))
    return next(untouched, None) or next(touched, None)


def open_footage(
    path: Path, fps: float | None, format_1: bool = False, damaged: bool = False
) -> "Footage":
    from passerby.video.frames import FrameFolder, VideoFile  # PyAV is slow to import
    from passerby.video.snapshot import Snapshot

    if path.is_dir():
        return FrameFolder(path, fps or 1)
    if is_picture(path):
        return Snapshot(path)
    return VideoFile(path, fps, damaged=damaged, format_1=format_1)


def whole_frame(secret: bytes, entry: Entry) -> Pixels:
    details = entry.details
    if details.file and has_stamp(
        file := str(Path(entry.names.path, details.file[0])), details.file[1]
    ):
        return np.asarray(open_picture(file))  # spares a look at every other frame's file
    if (path := locate(secret, entry)) and details.frame is None:
        return np.asarray(open_picture(path))
    if path and details.frame is not None:
        from passerby.video.frames import VideoFile

        footage = _footage(path, entry)
        if isinstance(footage, VideoFile) and details.shots and details.offset is not None:
            return footage.frame_at(details.offset)
        for frame in footage.numbered([details.frame]):
            return frame.pixels
    raise UnreadableImageError(entry.names.path, "it has moved or changed since it was indexed")


def mean_vector(embedder: Embedder, crops: list[Pixels]) -> Floats:
    """A sighting's vector, from its crops."""
    vector: Floats = unit_vectors(embedder.embed(crops).mean(axis=0, keepdims=True))[0]
    return vector


def track_vectors(
    embedder: Embedder, path: str, entries: Mapping[int, Entry]
) -> Iterator[tuple[int, Floats]]:
    for number, crops in track_crops(path, entries, embedder.manifest.input_size):
        yield number, mean_vector(embedder, crops)


def track_crops(
    path: str, entries: Mapping[int, Entry], size: Size
) -> Iterator[tuple[int, list[Pixels]]]:
    """The crops behind the vectors of one source's tracks. One with a frame missing is left out."""
    for recorded in (True, False):  # the two formats show some videos differently
        some = {n: entry for n, entry in entries.items() if bool(entry.details.shots) == recorded}
        boxes: dict[int, list[tuple[int, list[float]]]] = {}
        missing = dict.fromkeys(some, 0)
        for number, entry in some.items():
            for frame, box in _shots(entry.details):
                boxes.setdefault(frame, []).append((number, box))
                missing[number] += 1
        crops: dict[int, list[Pixels]] = {}
        for found in _footage(path, next(iter(some.values()))).numbered(boxes) if some else ():
            for number, box in boxes[found.number]:
                if (crop := found.crop(box)).size:
                    crops.setdefault(number, []).append(load_crop(crop, size))
                missing[number] -= 1
                if not missing[number] and number in crops:
                    yield number, crops.pop(number)


def _footage(path: str, entry: Entry) -> "Footage":
    tracked = entry.source.tracked or Tracked()
    return open_footage(Path(path), tracked.fps, not entry.details.shots, bool(tracked.damage))


def _shots(details: Details) -> list[tuple[int, list[float]]]:
    if details.shots:
        return [(frame, box) for frame, _, *box in details.shots]
    assert details.frame and details.box
    margin = len(details.track) // 8  # people are cut off or hidden where a track begins and ends
    middle = details.track[margin : len(details.track) - margin]
    chosen = middle[evenly(middle, FORMAT1_SHOTS)]
    return list(
        ({int(frame): box for frame, *box in chosen} | {details.frame: details.box}).items()
    )
