"""One person's passage through a video: a track's boxes and its best few crops."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from passerby.core.boxes import cut
from passerby.core.images import Pixels, Size, load_crop
from passerby.video.detections import Detections
from passerby.video.frames import Frame
from passerby.video.tracker import Array, Track, Tracker, intersections

SHOTS = 8
SHOT_SECONDS = 0.5  # at most one shot in each such span, so that they differ
WORTH_REPLACING = 1.1  # a span's shot gives way only to a clearly better one
EDGE = 0.5  # in box widths
USUAL_ASPECT = 0.4  # a standing person's width over height


class Shot(NamedTuple):
    quality: float
    frame: int
    seconds: float
    box: list[float]
    crop: Pixels


@dataclass
class Passage:
    start: float
    end: float = 0.0
    leaves: bool = False  # it ends at the frame's edge
    boxes: list[list[float]] = field(default_factory=list)  # frame, left, top, width, height
    shots: dict[int, Shot] = field(default_factory=dict)

    def add(self, frame: Frame, box: list[float], quality: float, size: Size) -> None:
        self.end = frame.seconds
        self.boxes.append([frame.number, *box])
        left, top, width, height = box
        rows, columns, _ = frame.pixels.shape
        self.leaves = min(left, top, columns - left - width, rows - top - height) < EDGE * width
        span = int(frame.seconds / SHOT_SECONDS)
        rival = span
        if span not in self.shots and len(self.shots) == SHOTS:
            rival = min(self.shots, key=lambda kept: self.shots[kept].quality)
        if rival not in self.shots or quality > WORTH_REPLACING * self.shots[rival].quality:
            self.shots.pop(rival, None)
            crop = load_crop(cut(frame.pixels, box), size)
            self.shots[span] = Shot(quality, frame.number, frame.seconds, box, crop)

    def best_shots(self) -> list[Shot]:
        """Best first, without those much worse than the best."""
        ranked = sorted(self.shots.values(), key=lambda shot: -shot.quality)
        return [shot for shot in ranked if shot.quality >= ranked[0].quality / 2]


def follow(detected: Iterable[tuple[Frame, Detections]], size: Size) -> tuple[list[Passage], int]:
    """The passages in a stretch of video, and how many boxes held nothing of their frame."""
    tracker, empty = Tracker(), 0
    passages: dict[Track, Passage] = {}
    for frame, boxes in detected:
        boxes = np.column_stack([boxes[:, :4].round(1), boxes[:, 4]])
        usable = [cut(frame.pixels, box).size > 0 for box in boxes[:, :4].tolist()]
        empty += usable.count(False)
        boxes = boxes[np.array(usable, bool)]
        assigned = tracker.update(boxes, frame.seconds)
        qualities = _qualities(boxes, frame) if assigned else np.empty(0)
        for row, track in assigned.items():
            passage = passages.setdefault(track, Passage(frame.seconds))
            passage.add(frame, boxes[row, :4].tolist(), float(qualities[row]), size)
    return list(passages.values()), empty


def _qualities(boxes: Detections, frame: Frame) -> Array:
    """High for a sure, large, upright box that is in the frame and shares nothing with another."""
    height, width, _ = frame.pixels.shape
    areas = boxes[:, 2] * boxes[:, 3]
    shared = intersections(boxes[:, None], boxes[None]) * boxes[:, 4]
    np.fill_diagonal(shared, 0)
    clear = (intersections(boxes, np.array([0.0, 0, width, height])) - shared.sum(axis=1)) / areas
    aspect = boxes[:, 2] / boxes[:, 3] / USUAL_ASPECT
    upright = np.minimum(aspect, 1 / aspect)
    qualities: Array = boxes[:, 4] * np.sqrt(boxes[:, 3] * upright) * np.maximum(clear, 0.05) ** 3
    return qualities
