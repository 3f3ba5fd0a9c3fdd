"""Clips with MOTChallenge's labels."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from passerby.core.boxes import overlaps
from passerby.evaluation.detection import LEAST_OVERLAP
from passerby.video.frames import Footage, FrameFolder, VideoFile


class Clip(NamedTuple):
    path: Path
    fps: float | None  # of a folder of frames
    truth: np.ndarray  # frame, id, and a box in pixels from 0
    ignored: np.ndarray  # the same, for boxes that are neither right nor wrong to find

    @classmethod
    def parse(cls, text: str) -> "Clip":
        """VIDEO,LABELS or FRAMES,LABELS,FPS."""
        path, labels, *fps = text.split(",")
        rows = np.loadtxt(labels, delimiter=",")
        boxes, counts = rows[:, :6] - [0, 0, 1, 1, 0, 0], rows[:, 6] != 0
        return cls(Path(path), float(fps[0]) if fps else None, boxes[counts], boxes[~counts])

    @property
    def name(self) -> str:
        return self.path.parent.name if self.fps else self.path.name

    def open(self) -> Footage:
        return FrameFolder(self.path, self.fps) if self.fps else VideoFile(self.path)

    def boxes(self, frame: int) -> np.ndarray:
        return self.truth[self.truth[:, 0] == frame, 2:6]

    def counted(self, frame: int, found: np.ndarray) -> np.ndarray:
        """Which found boxes to score: all but those that fit an ignored box best."""
        ignored = self.ignored[self.ignored[:, 0] == frame, 2:6]
        to_ignored, to_true = (
            overlaps(found[:, None], boxes[None]).max(axis=1, initial=0)
            for boxes in (ignored, self.boxes(frame))
        )
        return (to_ignored < LEAST_OVERLAP) | (to_ignored < to_true)
