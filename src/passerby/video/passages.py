"""One person's passage through a video: a track's boxes and its best few crops."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from passerby.core.boxes import Array, Detections, in_picture
from passerby.core.images import Pixels, load_crop
from passerby.core.parallel import prefetched
from passerby.core.progress import log
from passerby.retrieval.similarity import Floats, unit_vectors
from passerby.runtime.embedder import Embedder
from passerby.video.association import Association, Rows, Track, edge_distances
from passerby.video.detections import BoxSource
from passerby.video.frame import Frame

FRAMES_AHEAD = 4
FEW_CROPS = 4  # so few are embedded sooner than threads would start
SHOTS = 8
SHOT_SECONDS = 0.5  # at most one shot in each such span, so that they differ
EDGE = 0.5  # in box widths
USUAL_ASPECT = 0.4  # a standing person's width over height
# A detector's track is a flicker unless it was sure for this long, and for this share of the time.
SURE_SECONDS, SURE_SHARE = 0.55, 0.3
ONE_LOOK = 0.5  # the most seconds that one sure box stands for, or twice this if it is very sure


class Pace(NamedTuple):
    """In seconds of footage."""

    report: float = 30  # between two reports of progress
    longest: float = 600  # someone who stays longer becomes several passages


RECORDED = Pace()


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
    stretch: tuple[float, float]  # of its frames


class Progress(NamedTuple):
    passages: list[Passage]  # those that have ended since the last report, in order of their start
    # Tracking that starts again at this time misses nothing, also if the footage has grown since.
    # It meets parts of passages that were already reported, and may lengthen the last ones.
    settled: float


@dataclass
class _Growing:
    start: float
    stretch: tuple[float, float]
    end: float = 0.0
    leaves: bool = False
    boxes: list[list[float]] = field(default_factory=list)
    shots: dict[int, tuple[Shot, Floats]] = field(default_factory=dict)
    sure_boxes: int = 0
    sure_seconds: float = 0.0

    def offer(self, shot: Shot, vector: Floats) -> None:
        span = int(shot.seconds / SHOT_SECONDS)
        if span not in self.shots or shot.quality > self.shots[span][0].quality:
            self.shots[span] = shot, vector
        if len(self.shots) > SHOTS:
            del self.shots[min(self.shots, key=lambda kept: self.shots[kept][0].quality)]

    def finished(self) -> Passage:
        ranked = sorted(self.shots.values(), key=lambda pair: -pair[0].quality)
        clearest = [pair for pair in ranked if pair[0].quality >= ranked[0][0].quality / 2]
        shots, vectors = [shot for shot, _ in clearest], np.stack([v for _, v in clearest])
        [vector] = unit_vectors(vectors.mean(axis=0, keepdims=True))
        best = shots[int((vectors @ vector).argmax())]
        return Passage(
            self.start, self.end, self.leaves, self.boxes, shots, best, vector, self.stretch
        )


class _Follower:
    def __init__(self, embedder: Embedder, threshold: float | None, longest: float) -> None:
        self._embedder, self._threshold, self._longest = embedder, threshold, longest
        self._association = Association()
        self._growing: dict[Track, _Growing] = {}
        self._ended: list[Passage] = []
        self._watched = 0.0
        self.now: float | None = None
        self.outside = 0

    def see(self, frame: Frame, found: Detections) -> None:
        shown = in_picture(found.xywh.round(1), frame.size)
        self.outside += int((~shown).sum())
        boxes, confidence = found.xywh.round(1)[shown], found.confidence[shown]
        sure = confidence >= (self._threshold or -np.inf)
        crops: dict[int, Pixels] = {}

        def embed(rows: Rows) -> Floats:
            size = self._embedder.manifest.input_size
            crops.update({row: load_crop(frame.crop(boxes[row]), size) for row in rows.tolist()})
            chosen = [crops[row] for row in rows.tolist()]
            if 0 < len(chosen) <= FEW_CROPS:
                return np.stack([*map(self._embedder.embed_crop, chosen)])
            return self._embedder.embed(chosen)

        assigned = self._association.update(boxes, sure, frame.seconds, frame.size, embed)
        look = 0 if self.now is None else min(frame.seconds - self.now, ONE_LOOK)
        self.now, self._watched = frame.seconds, self._watched + look
        leaves, upright = edge_distances(boxes, frame.size) < EDGE, _uprightness(boxes)
        for row, (track, clear, vector) in sorted(assigned.items()):
            passage = self._growing.setdefault(track, _Growing(frame.seconds, frame.stretch))
            if vector is not None and frame.seconds - passage.start >= self._longest:
                self._end([track])
                passage = self._growing[track] = _Growing(frame.seconds, frame.stretch)
            passage.end, passage.leaves = frame.seconds, bool(leaves[row])
            passage.boxes.append([frame.number, *boxes[row].tolist()])
            if sure[row]:
                very_sure = look == ONE_LOOK and confidence[row] >= (1 + (self._threshold or 0)) / 2
                passage.sure_boxes += 1
                passage.sure_seconds += look * (1 + very_sure)
            if vector is not None:
                quality = confidence[row] * np.sqrt(boxes[row, 3] * upright[row]) * clear**3
                shot = Shot(quality, frame.number, frame.seconds, boxes[row].tolist(), crops[row])
                passage.offer(shot, vector)
        followed = set(self._association.tracks)
        self._end(track for track in self._growing if track not in followed)

    def report(self, last: bool = False) -> Progress:
        settled = min((p.start for p in self._growing.values()), default=self.now or 0.0)
        if last:
            self._end(self._growing)
        ended, self._ended = sorted(self._ended, key=lambda passage: passage.start), []
        return Progress(ended, settled)

    def _end(self, tracks: Iterable[Track]) -> None:
        for passage in [*map(self._growing.pop, list(tracks))]:
            if self._threshold is None or (
                passage.sure_seconds >= min(SURE_SECONDS, self._watched) - 1e-6
                and passage.sure_boxes >= SURE_SHARE * len(passage.boxes)
            ):
                self._ended.append(passage.finished())


def follow(
    frames: Iterable[Frame], source: BoxSource, embedder: Embedder, pace: Pace | None = None
) -> Iterator[Progress]:
    """Track the people in these frames, in bounded memory. The last report ends every passage."""
    pace = pace or RECORDED
    follower, reported = _Follower(embedder, source.threshold, pace.longest), None
    for frame, found in prefetched(source.detect(frames), FRAMES_AHEAD):
        follower.see(frame, found)
        if reported is None:
            reported = frame.seconds
        elif frame.seconds - reported >= pace.report:
            reported = frame.seconds
            yield follower.report()
    if follower.outside:
        log.warning(f"Boxes outside the frame, left out: {follower.outside:,}.")
    yield follower.report(last=True)


def _uprightness(boxes: Array) -> Array:
    aspect = boxes[:, 2] / boxes[:, 3] / USUAL_ASPECT
    return np.minimum(aspect, 1 / aspect)
