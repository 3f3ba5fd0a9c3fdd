"""MOT text, as a source of boxes and as an output."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passerby.core.boxes import Detections
from passerby.core.errors import PasserbyError
from passerby.core.files import read_rows
from passerby.video.frames import Footage, Frame

FIELDS = "frame, id, left, top, width, height"
NAMES = ("frame", "id", "left x x1 xmin", "top y y1 ymin", "width w", "height h")
# A second corner or a centre has no place.
PLACES = {name: place for place, names in enumerate(NAMES) for name in names.split()} | (
    dict.fromkeys(("x2", "y2", "xmax", "ymax", "right", "bottom", "cx", "cy"), -1)
)
PEDESTRIAN = 1  # in the class column of MOT16 and later ground truth


class MotFile:
    """Lines of frame, id, left, top, width, height[, confidence, ...]. The ids are not used.

    Every box is taken as sure, as scores have no common scale. Confidence 0 means "ignore".
    """

    threshold: float | None = None

    def __init__(self, path: Path) -> None:
        self.path = path
        rows: NDArray[Any] = np.fromiter(self._rows(), np.dtype((np.float64, 6)))
        if not len(rows):
            raise PasserbyError(f"{path} holds no boxes: each line needs {FIELDS}.")
        self._rows_by_frame = rows[np.argsort(rows[:, 0], kind="stable")]
        self._frames = self._rows_by_frame[:, 0].copy()
        self.last_frame = int(self._frames[-1])
        self.fingerprint = hashlib.sha256(self._rows_by_frame.tobytes()).hexdigest()[:16]

    def detect(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Detections]]:
        for frame in frames:
            start, end = self._frames.searchsorted([frame.number, frame.number + 1])
            rows = self._rows_by_frame[start:end]
            yield frame, Detections.from_xywh(rows[:, 1:5], rows[:, 5])

    def check(self, footage: Footage) -> None:
        """Raise if these boxes cannot belong to this footage."""

    def _rows(self) -> Iterator[tuple[float, ...]]:
        started = False
        with read_rows(self.path, errors="replace") as lines:
            for number, line in enumerate(lines, start=1):
                cells = _cells(line)
                if not any(cells) or (not started and not re.match(r"[-+]?\d", cells[0])):
                    self._check_header(number, cells)
                    continue  # a blank line, or a title or header above the first box
                started = True
                frame, left, top, width, height, *rest = self._numbers(number, cells)
                if frame < 1 or frame % 1:
                    raise PasserbyError(
                        f"{self.path} line {number} has frame {frame:g}: count from 1."
                    )
                other_class = (
                    len(rest) == 3 and rest[0] == 1 and rest[1] > PEDESTRIAN and rest[1] % 1 == 0
                )
                if not (rest and rest[0] == 0) and not other_class:
                    yield frame, left, top, width, height, 1.0

    def _check_header(self, line: int, cells: list[str]) -> None:
        names = [re.sub(r"[\W_]", "", cell.lower()).removeprefix("bb") for cell in cells]
        # A title may hold one such word by chance.
        known = [(place, name) for place, name in enumerate(names[:6]) if name in PLACES]
        wrong = [place for place, name in known if PLACES[name] != place]
        if wrong and len(known) > 1 and len(cells) >= 6:
            raise PasserbyError(
                f"{self.path} line {line} has '{cells[wrong[0]]}' as column {wrong[0] + 1}: "
                f"the columns must be {FIELDS}."
            )

    def _numbers(self, line: int, cells: list[str]) -> list[float]:
        """Every cell but the id."""
        where, numbers = f"{self.path} line {line}", []
        if len(cells) < 6:
            raise PasserbyError(f"{where} has {len(cells)} values, and needs {FIELDS}.")
        for column, cell in enumerate(cells, start=1):
            try:
                numbers.append(0.0 if column == 2 else float(cell))
            except ValueError:
                numbers.append(math.nan)
            if column <= 7 and not abs(numbers[-1]) < 1e9:  # later ones may hold notes
                raise PasserbyError(f"{where}, column {column}: '{cell[:30]}' must be a number.")
        return numbers[:1] + numbers[2:]


def _cells(line: str) -> list[str]:
    line = line.replace('"', "").strip()
    if ";" in line or ("\t" in line and ",\t" not in line):  # then a comma is a decimal mark
        cells = re.split(r"[;\t]", line.replace(",", "."))
    else:
        cells = line.split(",") if "," in line else line.split()
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


def mot_lines(tracks: Iterable[tuple[int, Sequence[Sequence[float]]]]) -> list[str]:
    """(person, rows of frame and box) to MOT text. Frames that a track skips are filled in."""
    boxes: dict[tuple[int, int], NDArray[np.float64]] = {}
    for person, rows in tracks:
        known = np.array(rows)
        frames = np.arange(known[0, 0], known[-1, 0] + 1, dtype=int)
        filled = np.stack([np.interp(frames, known[:, 0], column) for column in known.T[1:]], 1)
        boxes |= {(frame, person): box for frame, box in zip(frames.tolist(), filled, strict=True)}
    return [
        "{},{},{:.1f},{:.1f},{:.1f},{:.1f},1,-1,-1,-1\n".format(
            frame, person, *boxes[frame, person]
        )
        for frame, person in sorted(boxes)
    ]
