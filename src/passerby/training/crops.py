"""Training crops, decoded once."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from passerby.core.images import Pixels, Size, load_crop
from passerby.core.parallel import ordered_map, usable_cores
from passerby.core.progress import track


def decode_once(paths: Sequence[Path], size: Size, folder: Path) -> Pixels:
    """N×H×W×3, mapped from a nameless file in `folder`.

    The system keeps it in memory while it fits and streams it when it does not, and no copy of
    the pictures outlives the process.
    """
    with tempfile.TemporaryFile(dir=folder) as file:
        crops = ordered_map(lambda path: load_crop(path, size), paths, usable_cores())
        for crop in track(crops, "Decoding", len(paths)):
            file.write(crop.tobytes())
        file.flush()
        return np.memmap(file, np.uint8, "r", shape=(len(paths), *size, 3))
