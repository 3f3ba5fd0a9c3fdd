"""Boxes as left, top, width and height, in pixels of the upright picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from passerby.core.arrays import as_array
from passerby.core.errors import PasserbyError
from passerby.core.images import Pixels, Size

Array = NDArray[np.float64]

DUPLICATE_OVERLAP = 0.6
NMS_BLOCK = 64
PERSON_CLASSES = {"person", "persons", "people", "pedestrian", "pedestrians", "human"}
PERSON_CLASSES |= {"man", "woman", "child", "adult"}


@dataclass(frozen=True, eq=False)
class Detections:
    """The people in one picture.

    Attributes:
        xyxy: An (N, 4) array of left, top, right and bottom, in pixels from 0.
        confidence: An (N,) array of scores from 0 to 1.
    """

    xyxy: Array
    confidence: Array

    @classmethod
    def from_xywh(cls, boxes: Array, confidence: Array) -> "Detections":
        return cls(np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:4]]), confidence)

    @classmethod
    def none(cls) -> "Detections":
        return cls(np.empty((0, 4)), np.empty(0))

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        return cls(
            np.vstack([p.xyxy for p in parts]), np.concatenate([p.confidence for p in parts])
        )

    @property
    def xywh(self) -> Array:
        """The boxes as left, top, width and height."""
        boxes = self.xyxy.copy()
        boxes[:, 2:] -= boxes[:, :2]
        return boxes

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.intp] | slice) -> "Detections":
        return Detections(self.xyxy[rows], self.confidence[rows])


def is_person_class(name: object) -> bool:
    """Whether a class of boxes that has this name holds people."""
    return str(name).strip().lower() in PERSON_CLASSES


def intersections(first: Array, second: Array) -> Array:
    """Areas shared by boxes, which broadcast against each other."""
    width, height = (
        np.minimum(first[..., i] + first[..., i + 2], second[..., i] + second[..., i + 2])
        - np.maximum(first[..., i], second[..., i])
        for i in (0, 1)
    )
    areas: Array = np.maximum(width, 0) * np.maximum(height, 0)
    return areas


def overlaps(first: Array, second: Array) -> Array:
    """Intersection over union."""
    shared = intersections(first, second)
    ratios: Array = shared / (
        first[..., 2] * first[..., 3] + second[..., 2] * second[..., 3] - shared
    )
    return ratios


def suppress_duplicates(found: Detections) -> Detections:
    """Standard greedy NMS: only a box that is itself kept removes others."""
    boxes, left, kept = found.xywh, np.argsort(-found.confidence, kind="stable"), []
    while len(left):  # a block at a time, as a crowd has too many pairs
        apart = overlaps(boxes[left[:NMS_BLOCK], None], boxes[None, left]) <= DUPLICATE_OVERLAP
        alive = np.ones(len(left), bool)
        for row in range(len(apart)):
            if alive[row]:
                kept.append(left[row])
                alive &= apart[row]
        left = left[NMS_BLOCK:][alive[NMS_BLOCK:]]
    return found[np.array(kept, np.intp)]


def as_xywh(xyxy: ArrayLike) -> Array:
    """A caller's corners, checked. They may come as `Detections`, or as one box without its row."""
    try:
        corners = np.array(as_array(getattr(xyxy, "xyxy", xyxy)), float, ndmin=2)
    except (TypeError, ValueError, RuntimeError):
        corners = np.full(1, np.nan)
    if not corners.size:
        return np.empty((0, 4))
    if corners.shape[1:] != (4,) or not (np.abs(corners) < 1e9).all():
        raise PasserbyError(
            f"xyxy must be N×4 finite numbers, the corners. Its shape is {corners.shape}."
        )
    if corners.max() < 2 and corners.min() > -1 and (corners % 1).any():
        raise PasserbyError("xyxy holds fractions of the frame: give the boxes in pixels.")
    boxes = Detections(corners, np.ones(len(corners))).xywh
    if (boxes[:, 2:] < 0).any():
        raise PasserbyError(
            f"Box {(boxes[:, 2:] < 0).any(axis=1).argmax()} ends before it starts: "
            "xyxy takes left, top, right and bottom, not a width and a height."
        )
    return boxes


def in_picture(boxes: Array, size: Size) -> NDArray[np.bool_]:
    """Which boxes `cut` would find any pixels for."""
    starts, ends = (
        np.rint(corner).clip(0, size[::-1])
        for corner in (boxes[:, :2], boxes[:, :2] + boxes[:, 2:])
    )
    return np.all(ends > starts, axis=1)


def cut(picture: Pixels, box: Sequence[float]) -> Pixels:
    """The part of the box that lies in the picture. It may be empty."""
    left, top, width, height = box
    rows, columns = (
        (max(round(a), 0), max(round(a + n), 0)) for a, n in ((top, height), (left, width))
    )
    return picture[slice(*rows), slice(*columns)]


def cut_query(picture: Pixels, box: Sequence[float]) -> Pixels:
    if len(box) != 4 or not all(math.isfinite(value) and abs(value) < 1e9 for value in box):
        raise PasserbyError("A box is four numbers, in pixels: left, top, width, height.")
    crop = cut(picture, box)
    if not crop.size:
        height, width, _ = picture.shape
        raise PasserbyError(
            f"The box holds nothing of the {width}×{height} picture: give left, top, width, height."
        )
    return crop
