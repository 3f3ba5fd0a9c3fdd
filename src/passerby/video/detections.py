"""Where a video's boxes come from."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from passerby.core.boxes import Detections
from passerby.core.files import StrPath
from passerby.core.images import Pixels
from passerby.video.frames import Footage, Frame
from passerby.video.mot import MotFile

SURE = 0.7  # only such a box may start a track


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
    if isinstance(given, str | os.PathLike):
        boxes = MotFile(Path(given))
        boxes.check(footage)
        return boxes
    if given is None:
        from passerby.video.detector import Detector

        return Detector()
    return given  # type: ignore[return-value]
