"""A source's camera and start, where the user gives none."""

import time
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PIL import Image

from passerby.core.images import exif_time
from passerby.core.times import as_datetime
from passerby.datasets.names import camera_of
from passerby.gallery.records import Options
from passerby.gallery.stored import Stamp

if TYPE_CHECKING:
    from passerby.video.frames import Footage


class Origin(NamedTuple):
    camera: str | None
    start: float
    start_from: str  # a phrase for the user
    camera_from: str = ""

    def described(self, options: Options, camera: str | None) -> str:
        """What was inferred for want of these options, and from what."""
        start = f"{as_datetime(self.start):%Y-%m-%d %H:%M:%S %z}"
        whence = self.camera_from if camera == self.camera else f"the renaming of {self.camera}"
        parts = [f"the camera is {camera}, from {whence}"] * (options.camera is None)
        parts += [f"it starts at {start}, from {self.start_from}"] * (options.time is None)
        return "; ".join(parts)


def picture_origin(path: str, stamp: Stamp | None, picture: Image.Image) -> Origin:
    camera = camera_of(Path(path))
    if taken := exif_time(picture):
        return Origin(camera, taken, "its EXIF time")
    if stamp:
        return Origin(camera, stamp[1] / 1e9, "the file's modification time")
    return Origin(camera, time.time(), "the present time")


def footage_origin(footage: "Footage", zone: tzinfo | None) -> Origin:
    """A time in the path beats the file's own, which may be its end or from a reset clock."""
    from passerby.video.origin import infer_origin

    named = infer_origin(footage.path, zone, near=footage.start)
    if named.start is not None:
        return Origin(named.camera, named.start, named.start_from, named.camera_from)
    unused = f" ({named.start_from})" if named.start_from else ""
    return Origin(named.camera, footage.start, footage.start_from + unused, named.camera_from)
