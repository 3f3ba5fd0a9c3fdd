"""One person's passage through a video: a track's boxes and its best few crops."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from passerby.core.boxes import Array, cut, intersections
from passerby.core.images import Pixels, Size, load_crop
from passerby.core.progress import log
from passerby.retrieval.similarity import Floats, unit_vectors
from passerby.runtime.embedder import Embedder
from passerby.video.detections import BoxSource
from passerby.video.frames import Frame
from passerby.video.tracker import Track, Tracker

REPORT_SECONDS = 30  # of footage, between two reports of progress
LONGEST_PASSAGE = 600  # seconds; someone who stays longer becomes several passages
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


class Passage(NamedTuple):
    start: float  # seconds since the footage's first frame
    end: float
    leaves: bool  # it ends at the frame's edge
    boxes: list[list[float]]  # frame, left, top, width, height
    shots: list[Shot]  # `vector` is the mean of these crops' vectors, at unit length
    best: Shot  # the most typical of them
    vector: Floats


class Progress(NamedTuple):
    passages: list[Passage]  # those that have ended since the last report, in order of their start
    # Tracking that starts again at this time misses nothing, also if the footage has grown since.
    # It meets parts of passages that were already reported, and may lengthen the last ones.
    settled: float


@dataclass
class _Open:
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


def follow(frames: Iterable[Frame], source: BoxSource, embedder: Embedder) -> Iterator[Progress]:
    """Track the people in these frames, in bounded memory. The last report ends every passage."""
    tracker, empty, reported, now = Tracker(), 0, None, 0.0
    passages: dict[Track, _Open] = {}

    def finish(track: Track) -> Passage:
        p = passages.pop(track)
        shots = p.best_shots()
        vectors = embedder.embed([shot.crop for shot in shots])
        vector = unit_vectors(vectors.mean(axis=0, keepdims=True))[0]
        best = shots[int((vectors @ vector).argmax())]
        return Passage(p.start, p.end, p.leaves, p.boxes, shots, best, vector)

    for frame, found in source.detect(frames):
        now = frame.seconds
        boxes = np.column_stack([found.xywh.round(1), found.confidence])
        usable = [cut(frame.pixels, box).size > 0 for box in boxes[:, :4].tolist()]
        empty += usable.count(False)
        boxes = boxes[np.array(usable, bool)]
        assigned = tracker.update(boxes, now)
        qualities = _qualities(boxes, frame) if assigned else np.empty(0)
        for row, track in assigned.items():
            passage = passages.setdefault(track, _Open(now))
            passage.add(
                frame, boxes[row, :4].tolist(), float(qualities[row]), embedder.manifest.input_size
            )
        reported = now if reported is None else reported
        if now - reported >= REPORT_SECONDS:
            over = [
                t
                for t, p in passages.items()
                if t not in tracker._tracks or now - p.start > LONGEST_PASSAGE
            ]
            settled = [p.start for t, p in passages.items() if t not in over]
            yield Progress([*map(finish, over)], min(settled, default=now))
            reported = now
    if empty:
        log.warning(f"Boxes outside the frame, left out: {empty:,}.")
    starts = [p.start for t, p in passages.items() if t in tracker._tracks]
    yield Progress([*map(finish, list(passages))], min(starts, default=now))


def _qualities(boxes: Array, frame: Frame) -> Array:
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
