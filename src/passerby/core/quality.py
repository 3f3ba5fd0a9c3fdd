"""Whether a crop shows enough to tell people apart.

Pictures with little in them all get much the same vector, so a high score between two of them
means nothing. `benchmarks/quality.py` measures the limits against real crops.
"""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from PIL import Image

from passerby.core.images import ImageLike, load_crop

# Each completes the sentence "The picture is ...".
Flaw = Literal["too dark", "blown out", "too faint", "too small or blurred", "mostly noise"]

SIZE = (128, 64)
# Contrast is the mean step between neighbours in a grid of 16×8 cells, which average noise away.
LEAST_CONTRAST = 10.0  # in levels of 255
LEAST_CONTRAST_SHARE = 0.03  # of the mean level, on top: haze misleads sooner than dusk does
LARGEST_STEP = 64  # so that a lamp or a time stamp cannot lend contrast to a dark picture
DARK = 64
WHITE, MOST_WHITE = 245, 0.6
# Detail is the curvature across a grid of 64×32 cells, as a share of the step between large cells.
LEAST_DETAIL, MOST_DETAIL = 0.16, 2.5


def flaw_of(image: ImageLike) -> Flaw | None:
    """Why a crop shows too little for a confident match, or None if it shows enough.

    Args:
        image: A crop of any size, or its thumbnail. An array of 128×64 is the cheapest.

    Returns:
        The flaw, in words for the user.

    Example:
        >>> flaw_of(np.zeros((128, 64, 3), np.uint8))
        'too dark'
    """
    is_ready = isinstance(image, np.ndarray) and image.shape == (*SIZE, 3)
    small = Image.fromarray(image if is_ready else load_crop(image, SIZE)).reduce(2)  # type: ignore[arg-type]
    # Colour planes first, as NumPy is slow to reduce an axis of three.
    coarse = np.asarray(small.reduce(4)).transpose(2, 0, 1).astype(np.float32, order="C")
    if np.count_nonzero(coarse.min(axis=0) >= WHITE) > MOST_WHITE * coarse[0].size:
        return "blown out"
    steps = np.abs(coarse[..., 1:] - coarse[..., :-1]).max(axis=0)
    level = coarse.sum() / coarse.size
    contrast = np.minimum(steps, LARGEST_STEP).sum() / steps.size
    if contrast < LEAST_CONTRAST + LEAST_CONTRAST_SHARE * level:
        return "too dark" if level < DARK else "too faint"
    fine = np.asarray(small).astype(np.float32)
    curvature = np.abs(fine[:, 2:] + fine[:, :-2] - 2 * fine[:, 1:-1])
    detail = (curvature.sum() / curvature.size) / (steps.sum() / steps.size)
    if detail < LEAST_DETAIL:
        return "too small or blurred"
    return "mostly noise" if detail > MOST_DETAIL else None


def shared_flaw(flaws: Iterable[Flaw | None]) -> Flaw | None:
    """The flaw of several pictures of one person, such as a track's: none if any shows enough."""
    first = None
    for flaw in flaws:
        if flaw is None:
            return None
        first = first or flaw
    return first


def doubt(query: Flaw | None, match: Flaw | None) -> str | None:
    """Why a pair cannot be a confident match, whatever its score, or None if it can."""
    if query:
        return f"the query is {query}"
    return f"the picture is {match}" if match else None
