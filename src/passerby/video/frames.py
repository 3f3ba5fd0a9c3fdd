"""Video files and frame folders, as upright frames with their real times."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Protocol

import numpy as np

from passerby.core.errors import UnreadableImageError
from passerby.core.folders import find_images
from passerby.core.images import open_picture
from passerby.video.frame import Frame
from passerby.video.video_file import SAME_TIME, VideoFile, checked_fps

__all__ = ["Footage", "Frame", "FrameFolder", "VideoFile"]


class Footage(Protocol):
    path: Path
    damage: str | None  # known once `frames` has ended

    @property
    def start(self) -> float:
        """The best guess at when it began."""
        ...

    @property
    def start_from(self) -> str:
        """Where that guess comes from, as a phrase."""
        ...

    @property
    def duration(self) -> float:
        """In seconds, or 0 if unknown."""
        ...

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        """The frames from `start` seconds on, with the numbers and times that they always have."""
        ...

    def numbered(self, numbers: Iterable[int]) -> Iterator[Frame]:
        """Those of these frames that exist, in order."""
        ...


class FrameFolder:
    """Pictures in the order of the numbers in their names, `fps` to a second."""

    start_from = "the first picture's modification time"

    def __init__(self, path: Path, fps: float) -> None:
        self.path, self._fps = path, checked_fps(fps)
        self.files = sorted(find_images([path]), key=_natural)
        self.start = self.files[0].stat().st_mtime
        self.duration = len(self.files) / fps
        self.damage: str | None = None

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        numbers = range(1, len(self.files) + 1)
        return self.numbered(n for n in numbers if (n - 1) / self._fps >= start - SAME_TIME)

    def numbered(self, numbers: Iterable[int]) -> Iterator[Frame]:
        for number in sorted({n for n in numbers if 1 <= n <= len(self.files)}):
            file = self.files[number - 1]
            try:
                pixels = np.asarray(open_picture(file))
            except UnreadableImageError as error:
                self.damage = f"its frame {file.name} cannot be read: {error.cause}"
            else:
                yield Frame.of(number, (number - 1) / self._fps, pixels)


def _natural(path: Path) -> list[str | int]:
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"(\d+)", str(path)))]
