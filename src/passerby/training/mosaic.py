"""Training scenes for the detector: pieces of pictures, as poor cameras would show them."""

import io
from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
from PIL import Image, ImageOps

from passerby.core.boxes import Array
from passerby.core.images import Pixels, Size
from passerby.training.pictures import Pictures
from passerby.training.settings import Augmentation

EMPTY_SHARE = 0.08  # of the pieces, from pictures with nobody in them
AIMED_SHARE = 0.8  # of the others, placed round a person
SHORTEST, SHORTEST_LEARNT = 18, 13  # pixels of a person's height: as aimed at, and as labelled
UPRIGHT = 2.5  # a box's height over its width, both as shares of the picture
TALLEST, FAR_BIAS = 1.3, 1.4  # times the piece's height; a power that favours the short
LEAST_SIDE, NARROWEST = 64, 28  # pixels: of a shrunken picture, and of a gap that is filled
CROWD = 10  # a picture of more people has far ones of its own, and is not shrunk below its piece
MOST_ZOOM, STRETCH = 2.5, 1.2
LEAST_VISIBLE = 0.3  # of a person cut by an edge. With less, the box is neither right nor wrong
GREY, DARK, SOFT, NOISY, COMPRESSED = 0.12, 0.15, 0.2, 0.15, 0.25  # shares of the scenes


class Mosaics:
    """Boxes are corners in pixels, and a fifth value: 1 for a person, 0 for a place to ignore."""

    def __init__(self, boxes: Sequence[Array], size: Size, settings: Augmentation) -> None:
        self._boxes, self._size, self._settings = boxes, size, settings
        # Crowds teach more, and people who stand or walk are what cameras mostly see.
        self._weights = [
            np.where(b[:, 3] - b[:, 1] > UPRIGHT * (b[:, 2] - b[:, 0]), 1, 0.25) for b in boxes
        ]
        worth = np.sqrt([weights.sum() for weights in self._weights])
        self._empty, self._chances = np.flatnonzero(worth == 0), worth.cumsum() / worth.sum()

    def draw(self, pictures: Pictures, random: np.random.Generator) -> tuple[Pixels, Array]:
        canvas, found = np.empty((*self._size, 3), np.uint8), []
        cuts = [
            [0, *([round(side * random.uniform(0.3, 0.7))] * (random.random() < chance)), side]
            for side, chance in zip(self._size, (0.5, 0.7), strict=True)
        ]
        for (top, bottom), (left, right) in product(*map(pairwise, cuts)):
            boxes = self._fill(canvas[top:bottom, left:right], pictures, random)
            found.append(boxes + np.array([left, top, left, top, 0]))
        boxes = np.concatenate(found)
        for box in boxes[random.random(len(boxes)) < self._settings.erase]:
            self._hide(canvas, box, pictures, random)
        return _degrade(canvas, random), boxes

    def _fill(self, piece: Pixels, pictures: Pictures, random: np.random.Generator) -> Array:
        index = int(self._chances.searchsorted(random.random()))
        if len(self._empty) and random.random() < EMPTY_SHARE:
            index = random.choice(self._empty)
        picture, room = pictures[index], np.array(piece.shape[1::-1])
        whole = np.array(picture.shape[1::-1])
        boxes = self._boxes[index] * np.tile(whole, 2)
        zoom, centre = _log_uniform(random, 0.25, 1.2), random.random(2) * whole
        if len(boxes) and random.random() < AIMED_SHARE:
            person = random.choice(boxes, p=self._weights[index] / self._weights[index].sum())
            wanted = SHORTEST * (TALLEST * room[1] / SHORTEST) ** random.random() ** FAR_BIAS
            zoom = min(wanted / (person[3] - person[1]), MOST_ZOOM)
            centre = (person[:2] + person[2:]) / 2 + random.triangular(
                -0.5, 0, 0.5, 2
            ) * room / zoom
        zooms = zoom * np.array([_log_uniform(random, 1 / STRETCH, STRETCH), 1])
        zooms *= max(1, *((room if len(boxes) > CROWD else LEAST_SIDE) / whole / zooms))
        span = np.minimum(np.ceil(room / zooms), whole).astype(int)
        shown = np.minimum(np.ceil(span * zooms), room).astype(int)
        left, top = corner = np.clip(centre - span / 2, 0, whole - span).astype(int)
        part = Image.fromarray(picture[top : top + span[1], left : left + span[0]])
        part = part.resize(tuple(shown), Image.Resampling.BILINEAR, reducing_gap=1.5)
        boxes = (boxes - np.tile(corner, 2)) * np.tile(shown / span, 2)
        if random.random() < self._settings.flip:
            part = ImageOps.mirror(part)
            boxes[:, [0, 2]] = shown[0] - boxes[:, [2, 0]]
        inside = np.clip(boxes, 0, np.tile(shown, 2))
        sides, full = inside[:, 2:] - inside[:, :2], boxes[:, 2:] - boxes[:, :2]
        learnt = (sides.prod(1) >= LEAST_VISIBLE * full.prod(1)) & (sides[:, 1] >= SHORTEST_LEARNT)
        found = [np.column_stack([inside, learnt])[sides.min(1) >= 2]]
        # Other pictures fill what a shrunken one leaves. Without that, far people would be rare.
        width, height = shown
        piece[:], piece[:height, :width] = random.integers(256), np.asarray(part)
        for rest, x, y in ((piece[:height, width:], width, 0), (piece[height:], 0, height)):
            if min(rest.shape[:2]) >= NARROWEST:
                found.append(self._fill(rest, pictures, random) + np.array([x, y, x, y, 0]))
        return np.concatenate(found)

    def _hide(
        self, canvas: Pixels, box: Array, pictures: Pictures, random: np.random.Generator
    ) -> None:
        """Something stands before part of a person, whose box stays whole."""
        sides = box[2:4] - box[:2]
        shares = random.permutation([random.uniform(0.1, 0.45), random.uniform(0.5, 1.6)])
        start = box[:2] + sides * (random.random(2) - shares / 2)
        (left, top), (right, bottom) = np.maximum([start, start + sides * shares], 0).astype(int)
        covered = canvas[top:bottom, left:right]
        covered[:] = random.integers(226) + random.integers(30, size=3)
        if len(self._empty) and random.random() < 0.7:
            other = pictures[random.choice(self._empty)]
            spare = np.subtract(other.shape[:2], covered.shape[:2])
            if spare.min() >= 0:
                y, x = random.integers(spare + 1)
                covered[:] = other[y : y + len(covered), x : x + covered.shape[1]]


def _degrade(canvas: Pixels, random: np.random.Generator) -> Pixels:
    picture = Image.fromarray(canvas)
    if random.random() < GREY:
        picture = picture.convert("L").convert("RGB")
    if random.random() < SOFT:
        small = [round(side * random.uniform(0.4, 0.8)) for side in picture.size]
        picture = picture.resize(small, Image.Resampling.BOX).resize(
            picture.size, Image.Resampling.BILINEAR
        )
    if random.random() < DARK:
        levels = random.uniform(70, 220) * np.linspace(0, 1, 256) ** random.uniform(1, 1.8)
        picture = picture.point(levels.round().tolist() * 3)
    if random.random() < NOISY:
        most = random.integers(3, 14)
        noise = random.integers(-most, most + 1, (*canvas.shape[:2], 1), np.int16)
        picture = Image.fromarray((np.asarray(picture) + noise).clip(0, 255).astype(np.uint8))
    if random.random() < COMPRESSED:
        picture.save(encoded := io.BytesIO(), "JPEG", quality=int(random.integers(15, 80)))
        picture = Image.open(encoded)
    return np.asarray(picture)


def _log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** random.random())
