"""The people in a picture, or in the frames of a video."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from passerby.core.boxes import Detections, suppress_duplicates
from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.images import ImageLike, Pixels, as_pixels
from passerby.core.manifest import DETECTOR, MANIFEST
from passerby.core.parallel import ordered_map
from passerby.video.frame import Frame

SHORTEST = 30
LOOKS_PER_SECOND = 5
LOOKS_AHEAD = 4  # fixed, so that the boxes do not depend on the number of cores
CLOSE_LOOK_SECONDS = 1.0
DOUBTFUL_SHARE = 0.4  # of the threshold: a box from there on may still continue a track
STILL_CHANGE = 12  # a scene is still if no level of its overview changes more


class Backend(Protocol):
    """A detection model."""

    fingerprint: str

    @property
    def threshold(self) -> float: ...

    def overview(self, frame: Frame) -> Pixels:
        """The frame at the size that the model usually takes."""
        ...

    def candidates(self, frame: Frame, overview: Pixels, lowest: float) -> Detections:
        """In the frame's pixels, duplicates included."""
        ...

    def distant(self, frame: Frame, lowest: float) -> Detections:
        """Candidates that are too small for the overview."""
        ...


class Detector:
    """Finds people, on the CPU. Safe across threads.

    Args:
        model: None for the bundled detector, the folder of `passerby train --recipe detector`, or
            the name or folder of a `transformers` model, which needs the `video` extra.
        threshold: The lowest confidence that counts, in place of the model's own.
        shortest: The height in pixels of the smallest people to look for. In a large picture,
            a greater height is faster. It does not apply to a `transformers` model.

    Example:
        >>> people = Detector()(frame, bgr=True)  # a frame from OpenCV
        >>> people.xyxy, people.confidence
    """

    def __init__(
        self,
        model: StrPath | None = None,
        *,
        threshold: float | None = None,
        shortest: float = SHORTEST,
    ) -> None:
        if threshold is not None and not 0 < threshold <= 1:
            raise PasserbyError(
                f"The threshold is {threshold}: give a confidence above 0, up to 1."
            )
        if not shortest >= 1:
            raise PasserbyError(f"shortest is {shortest}: give a person's height in pixels.")
        self._backend, self._video_backend = _backends(model, shortest)
        self._threshold = threshold
        changed = "" if (threshold, shortest) == (None, SHORTEST) else f" {threshold} {shortest}"
        self.fingerprint = self._backend.fingerprint + changed

    @property
    def threshold(self) -> float:
        """The lowest confidence that counts as a person."""
        return self._threshold or self._backend.threshold

    def __call__(self, picture: ImageLike, *, bgr: bool = False) -> Detections:
        """The people in one picture, from left to right.

        Args:
            picture: An H×W×3 uint8 array, a PIL image, a path or a file's bytes.
            bgr: The array is in OpenCV's channel order.

        Returns:
            Boxes inside the picture as `xyxy`, and their `confidence`.

        Example:
            >>> left, top, right, bottom = detector("lobby.jpg").xyxy[0]
        """
        frame = Frame.of(1, 0, as_pixels(picture, bgr))
        return self._look(
            self._backend, frame, self._backend.overview(frame), True, self.threshold
        )[0]

    def detect(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Detections]]:
        """A few frames of each second, with doubtful boxes too. A still scene keeps its boxes.

        A large frame gets a close look once a second, and all the time while that finds someone.
        """
        lowest, anyone_distant = DOUBTFUL_SHARE * self.threshold, False

        def jobs() -> Iterator[tuple[Frame, Pixels | None, bool]]:
            scene, looked_closely, was_close = None, -np.inf, False
            for frame in sampled(frames):
                overview = self._backend.overview(frame)
                close = anyone_distant or frame.seconds - looked_closely >= CLOSE_LOOK_SECONDS
                if _still(scene, now := (frame.size, overview)) and (was_close or not close):
                    yield frame, None, False
                    continue
                scene, was_close = now, close
                looked_closely = frame.seconds if close else looked_closely
                yield frame, overview, close

        def look(job: tuple[Frame, Pixels | None, bool]) -> tuple[Frame, bool, _Look | None]:
            frame, overview, close = job
            return (
                frame,
                close,
                None
                if overview is None
                else self._look(self._video_backend, frame, overview, close, lowest),
            )

        for frame, close, result in ordered_map(look, jobs(), LOOKS_AHEAD, ahead=1):
            if result:
                found, distant = result
                anyone_distant = distant if close else anyone_distant
            yield frame, found

    def _look(
        self, backend: Backend, frame: Frame, overview: Pixels, close: bool, lowest: float
    ) -> "_Look":
        parts = [backend.candidates(frame, overview, lowest)]
        if close:
            parts.append(backend.distant(frame, lowest))
        every = Detections.joined(parts)
        found = Detections(every.xyxy.clip(0, frame.size[::-1] * 2), every.confidence)
        found = suppress_duplicates(found[found.xywh[:, 2:].min(axis=1) >= 1])
        distant = close and bool((parts[1].confidence >= self.threshold).any())
        return found[found.xyxy[:, 0].argsort(kind="stable")], distant


_Look = tuple[Detections, bool]  # the people, and whether any needed the close look


def sampled(frames: Iterable[Frame]) -> Iterator[Frame]:
    slot = None
    for frame in frames:
        if slot != (slot := int(frame.seconds * LOOKS_PER_SECOND + 1e-6)):
            yield frame


def _still(before: tuple[object, Pixels] | None, now: tuple[object, Pixels]) -> bool:
    if before is None or before[0] != now[0]:
        return False
    return bool(
        (np.maximum(before[1], now[1]) - np.minimum(before[1], now[1])).max() <= STILL_CHANGE
    )


def _backends(model: StrPath | None, shortest: float) -> tuple[Backend, Backend]:
    """For single pictures, which all cores share, and for video, with a frame on each core."""
    folder = DETECTOR if model is None or model == "default" else Path(model)
    if (folder / MANIFEST).is_file():
        from passerby.video.graph_detector import GraphDetector

        return GraphDetector(folder, shortest, 1), GraphDetector(folder, shortest, None)
    from passerby.video.hub_detector import HubDetector

    shared = HubDetector(str(model))
    return shared, shared
