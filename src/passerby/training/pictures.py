"""Training pictures, decoded once."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.images import ImageLike, Pixels, Size, load_crop, open_picture
from passerby.core.parallel import ordered_map, usable_cores
from passerby.core.progress import log, track

Pictures = Pixels | Sequence[Pixels]  # crops of one size, or whole pictures of any

LONGEST_SIDE = 1920  # of a whole picture


def decode_crops(crops: Sequence[ImageLike], size: Size, folder: Path) -> Pixels:
    """N×H×W×3."""
    return _decode_once(crops, lambda crop: load_crop(crop, size), folder)[0].reshape(-1, *size, 3)


def decode_scenes(paths: Sequence[Path], folder: Path) -> list[Pixels]:
    def load(path: ImageLike) -> Pixels:
        picture = open_picture(path)
        picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        return np.asarray(picture)

    values, shapes = _decode_once(paths, load, folder)
    parts = np.split(np.asarray(values), np.prod(shapes, axis=1).cumsum()[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def _decode_once(
    images: Sequence[ImageLike], load: Callable[[ImageLike], Pixels], folder: Path
) -> tuple[Pixels, list[tuple[int, ...]]]:
    """All the values, mapped from a nameless file in `folder`, and each picture's shape.

    The system keeps the file in memory while it fits and streams it when it does not, and no copy
    of the pictures outlives the process.
    """
    failures: list[UnreadableImageError] = []
    shapes = []

    def decode(image: ImageLike) -> Pixels:
        try:
            return load(image)
        except UnreadableImageError as error:
            failures.append(error)
            return np.empty(0, np.uint8)

    with tempfile.TemporaryFile(dir=folder) as file:
        for pixels in track(ordered_map(decode, images, usable_cores()), "Decoding", len(images)):
            file.write(pixels.tobytes())
            shapes.append(pixels.shape)
        if failures:
            for error in failures[1:]:
                log.warning(str(error))
            raise PasserbyError(f"{failures[0]} Mend or remove it, and any named above.")
        file.flush()
        return np.memmap(file, np.uint8, "r"), shapes
