"""Boxes as left, top, width and height, in pixels of the upright picture."""

import math
from collections.abc import Sequence

from passerby.core.errors import PasserbyError
from passerby.core.images import Pixels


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
