"""Whether a still picture is a whole scene or a crop of one person."""

import struct
from pathlib import Path

from PIL import ExifTags, Image

from passerby.core.images import FORMATS
from passerby.datasets.names import parse_name

SMALLEST = (320, 176)  # of a camera's frames
WIDE = 1.2  # CIF, at 352×288, is the squarest frame that is not square
LARGE = (640, 360)  # no crop is this large and also wider than it is tall
FRAME_SHAPES = (16 / 9, 4 / 3)
# Corridor mode turns these on their side. Crops are often resized to other 3:4 sizes.
SMALL_FRAMES = {(640, 360), (640, 480), (704, 480), (704, 576), (720, 480), (720, 576), (960, 540)}
HD = 1280
HALF_WIDTH_FRAMES = {(960, 1080), (944, 1080), (1280, 1440)}  # analogue recorders' "1080N"


def is_scene(path: Path) -> bool:
    """Whether a picture needs the detector, judged by its name and header alone.

    Args:
        path: The picture's file.

    Returns:
        True if it has the size of a camera's frame. An unreadable file counts as a crop,
        and decoding it reports the cause.

    Example:
        >>> is_scene(Path("door/20270104_090000.jpg"))
        True
    """
    if parse_name(path) or not path.is_file():
        return False
    try:
        with Image.open(path, formats=FORMATS) as picture:
            width, height = picture.size
            # Asking a PNG for EXIF that is not in its header would decode it.
            if "exif" in picture.info and picture.getexif().get(ExifTags.Base.Orientation) in (
                5,
                6,
                7,
                8,
            ):
                width, height = height, width
    except (OSError, ValueError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError):
        return False
    return is_frame_size(width, height)


def is_frame_size(width: int, height: int) -> bool:
    """Crops come in any size. Frames come in a few shapes, or in whole blocks of a codec."""
    long, short = max(width, height), min(width, height)
    if long < SMALLEST[0] or short < SMALLEST[1]:
        return False
    in_blocks = width % 8 == height % 8 == 0
    if width >= WIDE * height:
        in_shape = width % 2 == 0 and any(round(width / s) == height for s in FRAME_SHAPES)
        return in_blocks or in_shape or (width >= LARGE[0] and height >= LARGE[1])
    if width >= height:  # a fisheye
        return height >= LARGE[0] and in_blocks
    if (height, width) in SMALL_FRAMES or (width, height) in HALF_WIDTH_FRAMES:
        return True
    return height >= HD and in_blocks and any(abs(long / short - s) < 0.02 for s in FRAME_SHAPES)
