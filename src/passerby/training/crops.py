"""Training crops, decoded once."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.images import Pixels, Size, load_crop
from passerby.core.parallel import ordered_map, usable_cores
from passerby.core.progress import log, track


def decode_once(paths: Sequence[Path], size: Size, folder: Path) -> Pixels:
    """N×H×W×3, mapped from a nameless file in `folder`.

    The system keeps it in memory while it fits and streams it when it does not, and no copy of
    the pictures outlives the process.
    """
    failures: list[UnreadableImageError] = []

    def decode(path: Path) -> bytes:
        try:
            return load_crop(path, size).tobytes()
        except UnreadableImageError as error:
            failures.append(error)
            return b""

    with tempfile.TemporaryFile(dir=folder) as file:
        for content in track(ordered_map(decode, paths, usable_cores()), "Decoding", len(paths)):
            file.write(content)
        if failures:
            for error in failures[1:]:
                log.warning(str(error))
            raise PasserbyError(f"{failures[0]} Mend or remove it, and any named above.")
        file.flush()
        return np.memmap(file, np.uint8, "r", shape=(len(paths), *size, 3))
