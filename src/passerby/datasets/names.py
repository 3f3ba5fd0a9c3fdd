"""Person and camera from a file's own name. Parent folders are never parsed."""

import re
from pathlib import Path

from passerby.datasets.records import Crop

# Market-1501, CUHK03-NP and VeRi-776: 0001_c1s1_001051_00.jpg, 0030_c008_00049745_0.jpg
_PERSON_CAMERA = re.compile(r"(?P<person>-1|\d+)_c(?P<camera>\d+)(?![^s_.])", re.IGNORECASE)
# MSMT17: 0000_000_01_0303morning_0008_0.jpg
_MSMT = re.compile(r"(?P<person>\d+)_\d+_(?P<camera>\d+)_\d{4}(?:morning|noon|afternoon)")


def parse_name(path: Path) -> Crop | None:
    match = _PERSON_CAMERA.match(path.name) or _MSMT.match(path.name)
    return Crop(path, match["person"], str(int(match["camera"]))) if match else None
