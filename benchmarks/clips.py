"""Clips with MOTChallenge's labels."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from passerby.video.frames import Footage, FrameFolder, VideoFile


class Clip(NamedTuple):
    path: Path
    fps: float | None  # of a folder of frames
    truth: np.ndarray  # frame, id, and a box in pixels from 0

    @classmethod
    def parse(cls, text: str) -> "Clip":
        """VIDEO,LABELS or FRAMES,LABELS,FPS."""
        path, labels, *fps = text.split(",")
        rows = np.loadtxt(labels, delimiter=",")
        truth = rows[rows[:, 6] != 0, :6] - [0, 0, 1, 1, 0, 0]
        return cls(Path(path), float(fps[0]) if fps else None, truth)

    @property
    def name(self) -> str:
        return self.path.parent.name if self.fps else self.path.name

    def open(self) -> Footage:
        return FrameFolder(self.path, self.fps) if self.fps else VideoFile(self.path)

    def boxes(self, frame: int) -> np.ndarray:
        return self.truth[self.truth[:, 0] == frame, 2:6]
