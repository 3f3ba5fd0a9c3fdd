"""Comparing tracks by span and place. Spans are in frames, which no correction of a clock moves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from passerby.core.boxes import Array, overlaps
from passerby.gallery.stored import Details

SAME_PLACE = 0.4  # intersection over union; two detectors' boxes of one person reach this
LONG_ENOUGH = 25  # frames in one place: more than two people take to cross
MARK_STEP = 0.25  # a mark keeps a box once it has moved this share of its width


class Pair(NamedTuple):
    """A new track and an old one that follow the same person."""

    overlap: float
    new: int
    old: int
    first: int  # the frames that they share
    last: int

    @property
    def frames(self) -> int:
        return self.last - self.first + 1


def as_mark(details: Details) -> bytes:
    """The span and place of a sighting. A crop has neither: its mark is empty."""
    return thinned(details.track or ([[1, *details.box]] if details.box else []))


def thinned(track: Sequence[Sequence[float]]) -> bytes:
    kept = list(track[:1])
    for row in track[1:-1]:
        moved = max(abs(a - b) for a, b in zip(row[1:], kept[-1][1:], strict=True))
        if moved > MARK_STEP * row[3]:
            kept.append(row)
    return np.array([*kept, *track[1:][-1:]], "<f4").tobytes()


def from_mark(mark: bytes) -> Array:
    return np.frombuffer(mark, "<f4").reshape(-1, 5).astype(np.float64)


def same_person(new: Sequence[Array], old: Sequence[Array]) -> list[Pair]:
    """Every pair that is in one place for most of the frames that it shares, closest first."""
    spans = np.array([track[[0, -1], 0] for track in old]).reshape(-1, 2)
    pairs = []
    for row, track in enumerate(new):
        firsts, lasts = np.maximum(spans[:, 0], track[0, 0]), np.minimum(spans[:, 1], track[-1, 0])
        for other in np.flatnonzero(firsts <= lasts).tolist():
            frames = np.arange(firsts[other], lasts[other] + 1)
            overlap = overlaps(_at(track, frames), _at(old[other], frames))
            together = int((overlap >= SAME_PLACE).sum())
            shorter = min(length(track), length(old[other]))
            if 2 * together >= len(frames) and together >= min(shorter / 2, LONG_ENOUGH):
                pairs.append(Pair(overlap.mean(), row, other, int(frames[0]), int(frames[-1])))
    return sorted(pairs, reverse=True)


def length(track: Array) -> int:
    return int(track[-1, 0] - track[0, 0]) + 1


def _at(track: Array, frames: Array) -> Array:
    return np.stack([np.interp(frames, track[:, 0], column) for column in track.T[1:]], axis=1)
