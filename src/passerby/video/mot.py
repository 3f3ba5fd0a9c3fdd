"""MOT text, as a source of boxes and as an output."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passerby.core.boxes import Array, Detections, intersections, overlaps
from passerby.core.errors import PasserbyError
from passerby.video import box_table
from passerby.video.box_columns import people_in
from passerby.video.box_table import FIELDS
from passerby.video.frames import Footage, Frame

FIRST_PIXEL = np.array([1.0, 1, 0, 0])  # MOT counts left and top from 1
SAME_PERSON = 0.4  # an overlap that one person's boxes have from frame to frame
FEW = 5  # boxes; fewer odd ones than this are slips, and say nothing about the file
OUTSIDE = 0.1  # the share of boxes that may lie wholly outside the frame


class MotFile:
    """A user's boxes for one video, in the pixels that the video stores, counted from 1.

    Every box is taken as sure, as scores have no common scale. Confidence 0 means "ignore".
    Classes other than people are left out, and the ids are not used.

    Args:
        boxes: A file or an array of frame, id, left, top, width, height[, confidence, ...].
            A file's header may name other columns, in any order.

    Example:
        >>> boxes = MotFile(Path("gt/gt.txt"))
        >>> boxes.check(video := VideoFile(Path("door.mp4")))
        >>> for frame, people in boxes.detect(video.frames()):
        ...     print(frame.number, people.xyxy)
    """

    threshold: float | None = None

    def __init__(self, boxes: Path | NDArray[Any]) -> None:
        self.path = None if isinstance(boxes, np.ndarray) else boxes
        if isinstance(boxes, np.ndarray):
            table, labels = box_table.from_array(boxes), None
        else:
            table, labels = box_table.from_file(boxes), boxes.with_name("labels.txt")
        self.name = table.name
        rows, self._named = people_in(table, labels)
        rows = _once(rows[np.argsort(rows[:, 0], kind="stable")])
        if not self._named and _piled_up(rows):
            raise PasserbyError(
                f"{self.name} has most of a frame's boxes on top of each other, as if column 1 "
                f"were a camera or an id: give {FIELDS}, or name the columns in a header."
            )
        rows = _once(np.delete(rows, 1, axis=1))
        self._frames, self._boxes = rows[:, 0].copy(), rows[:, 1:] - FIRST_PIXEL
        self.last_frame = int(self._frames[-1])
        # Galleries store this, so it must stay the same for the same file.
        marked = np.column_stack([rows, np.ones(len(rows))])
        self.fingerprint = hashlib.sha256(marked.tobytes()).hexdigest()[:16]

    def detect(self, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Detections]]:
        for frame in frames:
            start, end = self._frames.searchsorted([frame.number, frame.number + 1])
            boxes = self._boxes[start:end] * np.tile(frame.stretch, 2)
            yield frame, Detections.from_xywh(boxes, np.ones(len(boxes)))

    def check(self, footage: Footage) -> None:
        """Raise if these boxes cannot belong to this footage, which may end before they do."""
        first = int(self._frames[0])
        frame = next(footage.numbered([first]), None)
        if frame is None and not footage.damage:
            raise PasserbyError(
                f"{self.name} has its first box in frame {first:,}, but {footage.path} ends "
                "before that: give the boxes of this video."
            )
        if frame is not None and (misfit := self._misfit(frame, footage.path)):
            # A camera may change its resolution in mid-stream.
            last = next(footage.numbered([self.last_frame]), frame)
            if self._misfit(last, footage.path):
                raise PasserbyError(misfit)

    def _misfit(self, frame: Frame, video: Path) -> str | None:
        width, height = np.divide(frame.size[::-1], frame.stretch)
        seen = _share_inside(self._boxes, width, height)
        if not self._named and _are_corners(self._boxes, seen, width, height):
            return (
                f"{self.name} seems to have a second corner where MOT has width and height: give "
                "sizes, or name the columns in a header, such as frame,id,x1,y1,x2,y2."
            )
        for odd, share, where in ((seen == 0, OUTSIDE, "wholly"), (seen < 1 / 3, 0.5, "mostly")):
            if odd.mean() > share and (odd.sum() >= FEW or (seen == 0).all()):
                return (
                    f"{self.name} has {odd.mean():.0%} of its boxes {where} outside the "
                    f"{width:.0f}×{height:.0f} frame of {video}: give the boxes of this video, "
                    "as left, top, width and height (not corners) at its size."
                )
        return None


def _once(rows: Array) -> Array:
    """Without repeated rows, in the same order."""
    return rows[np.sort(np.unique(rows, axis=0, return_index=True)[1])]


def _piled_up(rows: Array) -> bool:
    """Whether most boxes lie on the one with the next id in their frame, as a track's do."""
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    crowded = np.flatnonzero(rows[FEW:, 0] == rows[:-FEW, 0])
    pairs = crowded[rows[crowded + 1, 1] > rows[crowded, 1]]
    with np.errstate(invalid="ignore", divide="ignore"):  # boxes may be empty
        piled = overlaps(rows[pairs, 2:], rows[pairs + 1, 2:]) > SAME_PERSON
    return bool(piled.sum() >= max(FEW, 0.75 * len(pairs)))


def _share_inside(boxes: Array, width: float, height: float) -> Array:
    areas = np.maximum(boxes[:, 2] * boxes[:, 3], 1e-9)
    shares: Array = intersections(boxes, np.array([0, 0, width, height])) / areas
    return shares


def _are_corners(boxes: Array, seen: Array, width: float, height: float) -> bool:
    """Whether the boxes make sense as two corners, and clearly more so than as sizes."""
    other = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    if (other[:, 2:] > 0).all(axis=1).mean() < 0.99:
        return False
    overrun = (seen < 0.95).mean() - (_share_inside(other, width, height) < 0.95).mean()
    lying = (boxes[:, 2] > boxes[:, 3]).mean() - (other[:, 2] > other[:, 3]).mean()
    grow_as_they_move = other[:, 2].std() < boxes[:, 2].std() / 3
    return bool(overrun > 0.25 or lying > 0.25 or (grow_as_they_move and len(boxes) >= FEW))


def mot_lines(
    tracks: Iterable[tuple[int, Sequence[Sequence[float]]]], stretch: Sequence[float] = (1, 1)
) -> list[str]:
    """(person, rows of frame and box) to MOT text. Frames that a track skips are filled in.

    `stretch` is that of the video's frames, as the text is in the pixels that its file stores.
    """
    boxes: dict[tuple[int, int], NDArray[np.float64]] = {}
    for person, rows in tracks:
        known = np.array(rows)
        frames = np.arange(known[0, 0], known[-1, 0] + 1, dtype=int)
        filled = np.stack([np.interp(frames, known[:, 0], column) for column in known.T[1:]], 1)
        filled = filled / np.tile(stretch, 2) + FIRST_PIXEL
        boxes |= {(frame, person): box for frame, box in zip(frames.tolist(), filled, strict=True)}
    return [
        "{},{},{:.1f},{:.1f},{:.1f},{:.1f},1,-1,-1,-1\n".format(
            frame, person, *boxes[frame, person]
        )
        for frame, person in sorted(boxes)
    ]
