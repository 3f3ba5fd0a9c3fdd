"""Picking one person out of a whole photo or a video frame."""

from pathlib import Path

import numpy as np

from passerby.core.boxes import cut_query
from passerby.core.errors import PasserbyError
from passerby.core.folders import is_video
from passerby.core.images import Pixels, open_picture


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


def people_in(picture: Pixels, detector: str | None) -> list[list[float]]:
    """Their boxes, from left to right."""
    from passerby.video.detector import Detector

    boxes: list[list[float]] = Detector(detector)(picture).xywh.round(1).tolist()
    return boxes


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
