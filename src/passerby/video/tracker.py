"""Boxes to tracks, by motion alone.

Association is ByteTrack's (Zhang et al., ECCV 2022): sure boxes first, then doubtful ones for the
tracks that are left. It runs on real times, so skipped frames and uneven rates need no care.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from passerby.core.boxes import Array, overlaps
from passerby.video.detections import SURE

LOST_SECONDS = 1.0  # after this a track ends, and it is left to appearance to join the next
LEAST_OVERLAP = 0.2
SLACK_PER_SECOND = 1.0  # boxes grow by this many widths for each second since they were seen
VELOCITY_SECONDS = 0.3  # how long the velocity takes to follow a change


@dataclass(eq=False)
class Track:
    box: Array
    seconds: float
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    hits: int = 1

    def predict(self, seconds: float) -> Array:
        return np.concatenate(
            [self.box[:2] + self.velocity * (seconds - self.seconds), self.box[2:]]
        )

    def update(self, box: Array, seconds: float) -> None:
        elapsed = seconds - self.seconds
        moved = (box[:2] + box[2:] / 2 - self.box[:2] - self.box[2:] / 2) / elapsed
        trust = max(1 / self.hits, elapsed / (elapsed + VELOCITY_SECONDS))
        self.velocity += trust * (moved - self.velocity)
        self.box, self.seconds, self.hits = box, seconds, self.hits + 1


def _grown(boxes: Array, margins: Array) -> Array:
    grown: Array = boxes + margins[:, None, None] * np.array([-1, -1, 2, 2])
    return grown


class Tracker:
    def __init__(self) -> None:
        self._tracks: list[Track] = []
        self._previous = 0.0

    def update(self, detections: Array, seconds: float) -> dict[int, Track]:
        """The track of each detection that has one, by its row."""
        self._tracks = [
            track
            for track in self._tracks
            if seconds - track.seconds <= LOST_SECONDS or track.seconds == self._previous
        ]
        sure = detections[:, 4] >= SURE
        assigned = self._match(self._tracks, detections, np.flatnonzero(sure), seconds)
        free = [
            t for t in self._tracks if t.seconds == self._previous and t not in assigned.values()
        ]
        assigned |= self._match(free, detections, np.flatnonzero(~sure), seconds)
        for row, track in assigned.items():
            track.update(detections[row, :4], seconds)
        for row in np.flatnonzero(sure).tolist():
            if row not in assigned:
                assigned[row] = Track(detections[row, :4], seconds)
                self._tracks.append(assigned[row])
        self._previous = seconds
        return assigned

    @staticmethod
    def _match(
        tracks: list[Track], detections: Array, rows: NDArray[np.intp], seconds: float
    ) -> dict[int, Track]:
        if not tracks or not len(rows):
            return {}
        predicted = np.stack([track.predict(seconds) for track in tracks])[:, None]
        boxes = detections[rows, :4][None]
        waits = np.array([min(seconds - track.seconds, LOST_SECONDS) for track in tracks])
        margins = SLACK_PER_SECOND * waits * predicted[:, 0, 2]
        possible = overlaps(_grown(predicted, margins), _grown(boxes, margins))
        # Slack decides what is possible. Plain overlap then prefers the tracks just seen.
        gain = np.where(possible >= LEAST_OVERLAP, possible / 10 + overlaps(predicted, boxes), 0)
        pairs = zip(*linear_sum_assignment(gain, maximize=True), strict=True)
        return {int(rows[box]): tracks[track] for track, box in pairs if gain[track, box] > 0}
