"""An id for each box, for people who run their own frame loop."""

import math
from itertools import count

import numpy as np
from numpy.typing import ArrayLike, NDArray

from passerby.core.boxes import as_xywh, cut, in_picture
from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.images import ImageLike, as_pixels
from passerby.runtime.embedder import Embedder
from passerby.video.association import Association, Track

NOBODY = -1
MOST_REMEMBERED = 2000
ARRIVING_SECONDS = 2.0  # someone who comes in at the edge is at first only partly in view
RETURN_LIKENESS, RETURN_LEAD = 0.68, 0.05


class Tracker:
    """Follows people through one camera's frames, by motion and appearance.

    Args:
        model: The Re-ID model, as for `Embedder`, or an `Embedder`.
        remember: For this many seconds, someone who left gets the same id on returning. If they
            are recognised only once fully in view, their first frames have a new id.

    Example:
        >>> detector, tracker = Detector(), Tracker()
        >>> people = detector(frame, bgr=True)  # a frame from OpenCV
        >>> ids = tracker.update(frame, people.xyxy, seconds=12.4, bgr=True)
    """

    def __init__(self, model: StrPath | Embedder | None = None, *, remember: float = 300) -> None:
        if not remember >= 0:
            raise PasserbyError(f"remember is {remember}: give seconds, from 0.")
        self.embedder = model if isinstance(model, Embedder) else Embedder(model)
        self.remember = remember
        self._association = Association()
        self._people: dict[Track, tuple[int, float]] = {}  # id, and when the track began
        self._new_ids = count(1)
        self._seconds = -math.inf

    def update(
        self, frame: ImageLike, xyxy: ArrayLike, seconds: float, *, bgr: bool = False
    ) -> NDArray[np.int64]:
        """Take the next frame.

        Args:
            frame: An H×W×3 uint8 array, a PIL image or a path.
            xyxy: An (N, 4) array of left, top, right and bottom, in pixels. N may be 0.
            seconds: The frame's time. It must not go back.
            bgr: The array is in OpenCV's channel order.

        Returns:
            An id from 1 for each box, in order, or -1 for a box that holds nothing of the frame.

        Example:
            >>> ids = tracker.update(frame, [[40, 20, 104, 148]], seconds=0.2)
        """
        if not hasattr(seconds, "__float__"):
            raise PasserbyError(f"seconds is {seconds!r}: give a number, such as time.time().")
        if not (math.isfinite(seconds) and seconds >= self._seconds):
            raise PasserbyError(
                f"seconds is {seconds}, after {self._seconds}: give the frames in order of time, "
                "and use a new Tracker for each video."
            )
        picture, boxes = as_pixels(frame, bgr), as_xywh(xyxy)
        size = picture.shape[0], picture.shape[1]
        usable = np.flatnonzero(in_picture(boxes, size))
        self._seconds = seconds
        assigned = self._association.update(
            boxes[usable],
            np.ones(len(usable), bool),
            seconds,
            size,
            lambda rows: self.embedder.embed([cut(picture, box) for box in boxes[usable[rows]]]),
        )
        self._forget(seconds)
        ids = np.full(len(boxes), NOBODY)
        for row, found in sorted(assigned.items()):
            if found.vector is not None:
                self._recognise(found.track)
            if found.track not in self._people:
                self._people[found.track] = next(self._new_ids), seconds
            ids[usable[row]] = self._people[found.track][0]
        return ids

    def _recognise(self, track: Track) -> None:
        """An arrival takes the id of the one person who left before, and looks the same."""
        began = self._people[track][1] if track in self._people else track.seconds
        if track.seconds - began > ARRIVING_SECONDS:
            return
        if left := [other for other in self._people if other.seconds < began]:
            cosines = np.stack([other.appearance for other in left]) @ track.appearance
            likeness = self._association.likeness(cosines)
            second, first = np.sort([-1, *likeness])[-2:]
            if first >= RETURN_LIKENESS and first - second >= RETURN_LEAD:
                earlier = left[likeness.argmax()]
                self._people[track] = self._people.pop(earlier)
                self._association.end(earlier)

    def _forget(self, seconds: float) -> None:
        followed = set(self._association.tracks)
        left = sorted(self._people.keys() - followed, key=lambda track: -track.seconds)
        for place, track in enumerate(left):
            if place >= MOST_REMEMBERED or seconds - track.seconds > self.remember:
                del self._people[track]
