"""Picking one person out of a whole photo or a video frame."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from passerby.core.boxes import cut_query
from passerby.core.errors import PasserbyError
from passerby.core.folders import is_video
from passerby.core.images import FORMATS, ImageLike, Pixels, open_picture
from passerby.core.progress import log
from passerby.datasets.names import parse_name
from passerby.video.scenes import SMALLEST, is_frame_size

if TYPE_CHECKING:
    from passerby.video.detector import Detector

FILLED = 0.35  # of a picture's area: a person who takes up this much is what it is a crop of
TALL = 1.5  # height over width, from which a picture has the shape of a crop


def scene(path: Path, frame: int | None) -> Pixels:
    if not is_video(path):
        if frame is not None:
            raise PasserbyError(f"--frame needs a video, and {path} is not one.")
        return np.asarray(open_picture(path))
    if frame is None:
        raise PasserbyError(f"{path} is a video: say which frame with --frame N.")
    from passerby.video.frames import VideoFile

    video = VideoFile(path)
    for found in video.numbered([frame]):
        return found.pixels
    raise PasserbyError(
        f"{path} has no frame {frame:,}: it lasts {video.duration:.1f} s from frame 1."
    )


@lru_cache(2)
def _detector(name: str | None, threshold: float | None) -> "Detector":
    from passerby.video.detector import Detector

    return Detector(name, threshold=threshold)


def people_in(
    picture: Pixels, detector: str | None, threshold: float | None = None
) -> list[list[float]]:
    """Their boxes, from left to right."""
    boxes: list[list[float]] = _detector(detector, threshold)(picture).xywh.round(1).tolist()
    return boxes


def people_if_scene(
    picture: Pixels, detector: str | None = None, threshold: float | None = None
) -> list[list[float]] | None:
    """The people in a whole scene, or None if the picture is a crop of one person."""
    height, width, _ = picture.shape
    if not _may_be_scene(width, height):
        return None
    boxes = people_in(picture, detector, threshold)
    if is_frame_size(width, height):
        return boxes
    # A screenshot or a trimmed photo can have any size, so what is in it decides.
    if any(w * h >= FILLED * width * height for _, _, w, h in boxes):
        return None
    needed = 2 if height >= TALL * width else 1 if height >= width else 0
    return boxes if len(boxes) >= needed else None


def _may_be_scene(width: int, height: int) -> bool:
    return width >= SMALLEST[0] and height >= SMALLEST[1]


def query_pictures(paths: Sequence[Path], detector: str | None) -> dict[str, ImageLike]:
    """Crops as they are, and the person in each scene that has just one. Other scenes are named."""
    pictures: dict[str, ImageLike] = {}
    for path in paths:
        pixels = _large_picture(path)
        if pixels is None or (boxes := people_if_scene(pixels, detector)) is None:
            pictures[str(path)] = path
        elif len(boxes) == 1:
            log.info(f"{path} is a whole scene: searching for the one person found in it.")
            pictures[str(path)] = cut_query(pixels, boxes[0])
        else:
            mend = "--pick N (see `passerby detect`) or " * bool(boxes)
            cause = (
                f"{path} is a whole scene, and the detector finds {len(boxes) or 'no'} people in "
                f"it: say who with {mend}--box LEFT,TOP,WIDTH,HEIGHT."
            )
            if not pictures and path == paths[-1]:
                raise PasserbyError(cause)
            log.warning(f"Skipped a query. {cause}")
    return pictures


def _large_picture(path: Path) -> Pixels | None:
    """Crops are told by their names and headers, so that thousands of them cost no decoding."""
    if path.is_file() and not parse_name(path):
        # What cannot be read is reported when it is embedded.
        with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            with Image.open(path, formats=FORMATS) as header:
                large = _may_be_scene(max(header.size), min(header.size))
            return np.asarray(open_picture(path)) if large else None
    return None


def pick(
    path: Path, frame: int | None, box: str | None, number: int | None, detector: str | None
) -> Pixels:
    picture = scene(path, frame)
    if (box is None) == (number is None):
        raise PasserbyError(
            f"Say who in {path}: give either --box LEFT,TOP,WIDTH,HEIGHT "
            "or --pick N (see `passerby detect`)."
        )
    if number is None:
        try:
            values = [float(value) for value in str(box).strip("[]() ").replace(",", " ").split()]
        except ValueError:
            values = []
        return cut_query(picture, values)
    boxes = people_in(picture, detector)
    if not 1 <= number <= len(boxes):
        raise PasserbyError(
            f"There is no person {number}: the detector finds {len(boxes)} in {path}."
        )
    return cut_query(picture, boxes[number - 1])
