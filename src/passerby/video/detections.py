"""Where a video's boxes come from."""

import hashlib
import marshal
import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from passerby.core.arrays import as_array
from passerby.core.boxes import Detections, as_xywh
from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.images import Pixels
from passerby.video.detector import Detector, sampled
from passerby.video.frames import Footage, Frame
from passerby.video.mot import MotFile


class BoxSource(Protocol):
    @property
    def fingerprint(self) -> str:
        """Tells these boxes from others for the same footage."""
        ...

    @property
    def threshold(self) -> float | None:
        """The confidence that may start a track. None for the user's boxes, which all count."""
        ...

    def detect(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Detections]]:
        """The boxes of each frame that was looked at."""
        ...


GivenBoxes = StrPath | NDArray[Any] | Callable[[Pixels], Any] | BoxSource | None


def box_source(given: GivenBoxes, footage: Footage) -> BoxSource:
    """From a MOT file, an array with its columns or a detector. None is the bundled detector."""
    if isinstance(given, str | os.PathLike | np.ndarray):
        boxes = MotFile(given if isinstance(given, np.ndarray) else Path(given))
        boxes.check(footage)
        return boxes
    return live_boxes(given)


def live_boxes(given: GivenBoxes) -> BoxSource:
    """From a detector, which needs no footage to be checked against."""
    if given is None:
        return _bundled()
    if hasattr(given, "detect") and hasattr(given, "fingerprint"):
        return cast("BoxSource", given)
    if not callable(given):
        raise PasserbyError(
            "detections must be a MOT file, a NumPy array with its columns, or a detector to call."
        )
    return _Callable(given)


@cache
def _bundled() -> Detector:
    """Shared, so that it is compiled once however many clips there are."""
    return Detector()


class _Callable:
    """A user's detector: an RGB frame in, and an object with `xyxy` out, or an array of corners."""

    threshold = 0.0  # it has applied its own, but it may still flicker

    def __init__(self, detector: Callable[[Pixels], Any]) -> None:
        self._detector = detector
        code = getattr(detector, "__code__", type(detector).__qualname__)
        self.fingerprint = hashlib.sha256(marshal.dumps(code, 2)).hexdigest()[:16]

    def detect(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Detections]]:
        for frame in sampled(frames):
            found = self._detector(frame.pixels.copy())  # it may draw on what it gets
            boxes = as_xywh(found)
            given = getattr(found, "confidence", None)
            confidence = np.ones(len(boxes)) if given is None else as_array(given).astype(float)
            if confidence.shape != (len(boxes),) or not (confidence >= 0).all():
                raise PasserbyError("A detector must give one confidence from 0 for each box.")
            yield frame, Detections.from_xywh(boxes, confidence)
