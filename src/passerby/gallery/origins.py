"""A source's camera and start, where the user gives none."""

import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from PIL import ExifTags, Image

from passerby.datasets.names import parse_name
from passerby.gallery.stored import Stamp

if TYPE_CHECKING:
    from passerby.video.frames import Footage


class Origin(NamedTuple):
    camera: str | None
    start: float
    start_from: str  # a phrase for the user


def picture_origin(path: str, stamp: Stamp | None, picture: Image.Image) -> Origin:
    named = parse_name(Path(path))
    camera = named.camera if named else None
    if taken := _exif_time(picture):
        return Origin(camera, taken, "its EXIF time")
    if stamp:
        return Origin(camera, stamp[1] / 1e9, "the file's modification time")
    return Origin(camera, time.time(), "the present time")


def footage_origin(footage: "Footage", camera: str | None = None) -> Origin:
    """`camera` is what the other paths in the same command suggest."""
    return Origin(camera or footage.path.resolve().stem, footage.start, footage.start_from)


def _exif_time(picture: Image.Image) -> float | None:
    tags = picture.getexif().get_ifd(ExifTags.IFD.Exif) if "exif" in picture.info else {}
    if written := tags.get(ExifTags.Base.DateTimeOriginal):
        with suppress(ValueError, OverflowError, AttributeError):  # cameras write zeros if unset
            zone = tags.get(ExifTags.Base.OffsetTimeOriginal, "").strip("\0 :")
            return datetime.fromisoformat(
                written.strip("\0 ").replace(":", "-", 2) + zone
            ).timestamp()
    return None
