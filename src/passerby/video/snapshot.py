"""A picture of a whole scene, as footage of one frame."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from passerby.core.images import exif_time, open_input
from passerby.video.frame import Frame


class Snapshot:
    duration = 0.0
    damage: str | None = None

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _picture(self) -> Image.Image:
        return open_input(self.path)

    @property
    def start(self) -> float:
        return exif_time(self._picture) or self.path.stat().st_mtime

    @property
    def start_from(self) -> str:
        return "its EXIF time" if exif_time(self._picture) else "the file's modification time"

    def frames(self, start: float = 0.0) -> Iterator[Frame]:
        return self.numbered([] if start else [1])

    def numbered(self, numbers: Iterable[int]) -> Iterator[Frame]:
        if 1 in numbers:
            yield Frame.of(1, 0.0, np.asarray(self._picture))
