"""Which box continues which track, by motion and appearance together.

Both give log odds that a box shows a track's person and not a newcomer. Sure boxes are assigned
first, and doubtful ones only continue what is left, as in ByteTrack (Zhang et al., ECCV 2022).
A box is embedded only if motion leaves doubt, or if its track's appearance has grown stale.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from passerby.core.boxes import Array, intersections
from passerby.core.images import Size
from passerby.retrieval.similarity import Floats
from passerby.video import motion

Rows = NDArray[np.intp]

LOST_SECONDS = 4.0  # a hidden person's track waits this long
GONE_SECONDS = 1.0  # and this long for one who was last seen at the frame's edge
EDGE = 0.1  # in box widths
STALE_SECONDS = 0.55
NEWCOMER = 2.4  # the log likelihood of a new person's box after a second, as `motion` counts
FRAME_SECONDS = (0.2, 1.0)  # the range in which that grows with the wait
MISSED = 0.5  # log odds against a track that was not seen in the last frame
PLAIN, PLAIN_LEAD = 2.0, 5.0  # log odds, and their lead over rivals, at which motion is enough
DOUBTFUL = 1.5  # the log odds at which a doubtful box continues a track
DOUBTFUL_SECONDS = 10.0  # and for how long
TOSS_UP = 0.5  # with a smaller lead, a track ends: to split one is better than to mix two people
# Likeness is 0 for this camera's strangers and 1 for the same picture.
NEUTRAL_LIKENESS, ODDS_PER_LIKENESS = 0.5, 10.0
APPEARANCE_KEPT = 0.7
USUAL_STRANGERS, STRANGERS_WEIGHT, STRANGERS_KEPT = 0.3, 3, 2000  # a cosine, and pairs


@dataclass(eq=False)
class Track:
    state: Array  # see `motion`
    seconds: float  # when it was last seen
    appearance: Floats
    described: float  # when its appearance last changed
    at_edge: bool = False
    weight: float = 0.0  # of the evidence in `appearance`


class Assignment(NamedTuple):
    track: Track
    clear: float  # the share of the box that is in the frame and in no other box
    vector: Floats | None  # if the box was embedded


class Association:
    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._previous = -np.inf
        self._strangers, self._pairs = USUAL_STRANGERS, STRANGERS_WEIGHT

    def likeness(self, cosines: Floats) -> Floats:
        """Cosines depend on the model and the camera, so people seen together set the scale."""
        return (cosines - self._strangers) / max(1 - self._strangers, 0.05)

    def update(
        self,
        boxes: Array,
        sure: NDArray[np.bool_],
        seconds: float,
        size: Size,
        embed: Callable[[Rows], Floats],
    ) -> dict[int, Assignment]:
        """By row, for every sure box (left, top, width, height) and for some doubtful ones."""
        tracks = self.tracks = [track for track in self.tracks if self._waits(track, seconds)]
        last = np.array([track.seconds for track in tracks])
        # The longer the wait for this frame, the more people have had time to come into view.
        newcomer = NEWCOMER + np.log(np.clip(seconds - self._previous, *FRAME_SECONDS))
        missed, self._previous = last < self._previous, seconds
        if not len(boxes):
            return {}
        states = motion.predict(np.reshape([t.state for t in tracks], (-1, 5, 3)), seconds - last)
        moves = motion.log_likelihoods(states, boxes) - newcomer - MISSED * missed[:, None]
        odds, clear = np.where(sure, moves, -np.inf), _clear_shares(boxes, sure, size)

        plain = (odds >= PLAIN) & (_leads(odds) >= PLAIN_LEAD) & ~missed[:, None]
        stale = np.array([seconds - track.described >= STALE_SECONDS for track in tracks], bool)
        rows = np.flatnonzero(sure & ~plain[~stale].any(0))
        vectors = dict(zip(rows.tolist(), embedded := embed(rows), strict=True))
        self._meet_strangers(embedded)
        if tracks and vectors:
            likeness = self.likeness(np.stack([t.appearance for t in tracks]) @ embedded.T)
            odds[:, rows] += ODDS_PER_LIKENESS * (likeness - NEUTRAL_LIKENESS) * clear[rows]

        pairs = _best_pairs(odds)
        faded = [seconds - track.described > DOUBTFUL_SECONDS for track in tracks]
        moves[[*pairs.values()]] = moves[missed | np.array(faded, bool)] = moves[:, sure] = -np.inf
        pairs |= _best_pairs(moves - DOUBTFUL)
        corrected = motion.correct(states[[*pairs.values()]], boxes[[*pairs]])
        followed = {row: tracks[number] for row, number in pairs.items()}
        for track, state in zip(followed.values(), corrected, strict=True):
            track.state, track.seconds = state, seconds
        for row in np.flatnonzero(sure).tolist():
            if row not in followed:
                if row not in vectors:
                    [vectors[row]] = embed(np.array([row]))
                followed[row] = Track(motion.start(boxes[row]), seconds, vectors[row], seconds)
                tracks.append(followed[row])
        at_edge = edge_distances(boxes, size) < EDGE
        for row, track in followed.items():
            track.at_edge = at_edge[row]
            if row in vectors:
                _describe(track, vectors[row], clear[row] ** 2)
        return {row: Assignment(t, clear[row], vectors.get(row)) for row, t in followed.items()}

    def end(self, track: Track) -> None:
        self.tracks = [other for other in self.tracks if other is not track]

    def _waits(self, track: Track, seconds: float) -> bool:
        """However slow the camera, a track meets the next frame. Not so after a long pause."""
        patience = (
            GONE_SECONDS if track.at_edge and track.seconds < self._previous else LOST_SECONDS
        )
        return seconds - track.seconds <= patience

    def _meet_strangers(self, together: Floats) -> None:
        if pairs := len(together) * (len(together) - 1) // 2:
            mean = (float(np.square(together.sum(0)).sum()) - len(together)) / (2 * pairs)
            self._strangers += (mean - self._strangers) * pairs / (self._pairs + pairs)
            self._pairs = min(self._pairs + pairs, STRANGERS_KEPT)


def edge_distances(boxes: Array, size: Size) -> Array:
    """From each box to the frame's nearest edge, in the box's widths."""
    gaps = np.hstack([boxes[:, :2], size[::-1] - boxes[:, :2] - boxes[:, 2:]])
    distances: Array = gaps.min(axis=1) / boxes[:, 2]
    return distances


def _describe(track: Track, vector: Floats, weight: float) -> None:
    track.weight *= APPEARANCE_KEPT**weight
    mixed = track.weight * track.appearance + weight * vector
    track.appearance = (mixed / np.linalg.norm(mixed)).astype(np.float32)
    track.weight, track.described = track.weight + weight, track.seconds


def _clear_shares(boxes: Array, sure: NDArray[np.bool_], size: Size) -> Array:
    shared = intersections(boxes[:, None], boxes[None]) * sure
    np.fill_diagonal(shared, 0)
    inside = intersections(boxes, np.array([0.0, 0, *size[::-1]]))
    shares: Array = np.maximum((inside - shared.sum(axis=1)) / boxes[:, 2:].prod(axis=1), 0.2)
    return shares


def _leads(odds: Array) -> Array:
    """How far each entry is ahead of the best other one in its row or column."""
    rivals = []
    for axis in (0, 1):
        padded = np.pad(odds, [(0, 2 * (axis == side)) for side in (0, 1)], constant_values=-1e9)
        second, first = np.split(np.sort(padded, axis).take([-2, -1], axis), 2, axis)
        rivals.append(np.where(odds == first, second, first))
    leads: Array = odds - np.maximum(*rivals)
    return leads


def _best_pairs(odds: Array) -> dict[int, int]:
    """The track of each box that has one. Two tracks that could as well swap get none."""
    gains = np.maximum(odds, 0)
    tracks, boxes = linear_sum_assignment(gains, maximize=True)
    chosen = gains[np.ix_(tracks, boxes)]
    own = chosen.diagonal()
    swapped = np.where((chosen > 0) & (chosen.T > 0), chosen + chosen.T, -np.inf)
    np.fill_diagonal(swapped, -np.inf)
    kept = (own > 0) & (own[:, None] + own - swapped >= TOSS_UP).all(axis=1)
    return dict(zip(boxes[kept].tolist(), tracks[kept].tolist(), strict=True))
