"""The one way a picture becomes a network's input, in training and in search alike."""

import io
import os
import stat
import struct
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.files import StrPath
from passerby.core.marks import is_sheet

Pixels = NDArray[np.uint8]
ImageLike = StrPath | bytes | Image.Image | Pixels
Size = tuple[int, int]  # height, width

MAX_PIXELS = 80_000_000
MAX_FILE_BYTES = 500_000_000  # that many pixels at 16 bits, uncompressed
# Named, so that Pillow never hands a file to an outside program such as Ghostscript.
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "GIF", "PPM", "AVIF")
# Shrinking by cheap steps down to this multiple of the target is not visible in the vector.
COARSE_SHRINK = 3
SENSOR_BITS = (8, 10, 12, 14, 16)
BACKDROP = (128, 128, 128, 255)


def load_crop(image: ImageLike, size: Size) -> Pixels:
    """Decode, turn upright and resize to an H×W×3 uint8 sRGB array."""
    return open_crop(image, size)[0]


def open_crop(image: ImageLike, size: Size) -> tuple[Pixels, Image.Image]:
    """`load_crop`'s array, and a picture that still has the file's metadata."""
    height, width = size
    picture = open_input(image, at_least=max(size) * COARSE_SHRINK)
    if picture.size != (width, height):
        picture = picture.resize(
            (width, height), Image.Resampling.BICUBIC, reducing_gap=COARSE_SHRINK
        )
    return np.asarray(picture), picture


def open_input(image: ImageLike, at_least: int | None = None) -> Image.Image:
    """`open_picture`, for a picture to find people in. Our own sheets show people again."""
    picture = open_picture(image, at_least)
    if _is_own_sheet(image, picture):
        raise UnreadableImageError(describe(image), "it is a sheet that passerby drew, not a crop")
    return picture


def open_picture(image: ImageLike, at_least: int | None = None) -> Image.Image:
    """The upright sRGB picture. A JPEG file may be decoded smaller, down to `at_least` a side."""
    try:
        if isinstance(image, np.ndarray):
            return _as_displayed(_from_array(image))
        if isinstance(image, Image.Image):
            return _as_displayed(image)
        if isinstance(image, bytes):
            return _decode(io.BytesIO(image), at_least)
        if not isinstance(image, str | os.PathLike):
            raise ValueError("give a path, a file's bytes, a PIL image or an RGB uint8 array")
        return _from_file(Path(image), at_least)
    except UnidentifiedImageError:
        cause = f"it is not a picture in one of the formats {', '.join(FORMATS)}"
    except Image.DecompressionBombError:
        cause = f"it has more than {MAX_PIXELS:,} pixels"
    except (OSError, ValueError, SyntaxError, EOFError, struct.error) as error:
        cause = getattr(error, "strerror", None) or str(error)
    raise UnreadableImageError(describe(image), cause)


def as_pixels(image: ImageLike, bgr: bool = False) -> Pixels:
    """The whole picture as RGB. An array is not copied."""
    if not isinstance(image, np.ndarray):
        if bgr:
            raise PasserbyError("bgr=True is for arrays: a file or a PIL image is read as it is.")
        return np.asarray(open_picture(image))
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        open_picture(image)  # raises, with the cause
    return image[..., ::-1] if bgr else image


def exif_time(picture: Image.Image) -> float | None:
    tags = picture.getexif().get_ifd(ExifTags.IFD.Exif) if "exif" in picture.info else {}
    if written := tags.get(ExifTags.Base.DateTimeOriginal):
        with suppress(ValueError, OverflowError, AttributeError):  # cameras write zeros if unset
            zone = tags.get(ExifTags.Base.OffsetTimeOriginal, "").strip("\0 :")
            return datetime.fromisoformat(
                written.strip("\0 ").replace(":", "-", 2) + zone
            ).timestamp()
    return None


def describe(image: object) -> str:
    if isinstance(image, str | os.PathLike):
        return str(image)
    return "the given picture"


def _is_own_sheet(image: ImageLike, picture: Image.Image) -> bool:
    """The mark is a comment, so a file without one is not opened again."""
    has_comment = "Comment" in picture.info or "comment" in picture.info
    return has_comment and isinstance(image, str | os.PathLike) and is_sheet(image)


def _from_file(path: Path, at_least: int | None) -> Image.Image:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise ValueError("it is not a file")
    if status.st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
    with path.open("rb") as file:
        return _decode(file, at_least)


def _decode(file: BinaryIO, at_least: int | None) -> Image.Image:
    picture = Image.open(file, formats=FORMATS)
    if picture.width * picture.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    if at_least:
        picture.draft(None, (at_least, at_least))
    return _as_displayed(picture)


def _from_array(array: Pixels) -> Image.Image:
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
        raise ValueError(
            f"it must be uint8 RGB of shape (H, W, 3), not {array.dtype} {array.shape}"
        )
    return Image.fromarray(array)


def _as_displayed(picture: Image.Image) -> Image.Image:
    if not picture.width or not picture.height:
        raise ValueError("it is empty")
    picture.load()
    if picture.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        picture = ImageOps.exif_transpose(picture)
    profile = picture.info.get("icc_profile")
    if picture.mode.startswith(("I", "F")):  # convert() would clip these to white or black
        picture = Image.fromarray(_to_8_bits(np.asarray(picture)))
    if picture.has_transparency_data:
        backdrop = Image.new("RGBA", picture.size, BACKDROP)
        picture = Image.alpha_composite(backdrop, picture.convert("RGBA"))
    if picture.mode not in ("RGB", "CMYK"):
        picture = picture.convert("RGB")
    if profile and (transform := _to_srgb(profile, picture.mode)):
        converted = transform.apply(picture)
        converted.info = picture.info | converted.info
        return converted
    return picture if picture.mode == "RGB" else picture.convert("RGB")


def _to_8_bits(grey: NDArray[Any]) -> Pixels:
    """Cameras keep 10, 12 or 14 bits in a 16-bit file, and do not say which."""
    whites = [2**bits - 1 for bits in SENSOR_BITS if grey.max() < 2**bits]
    if not whites or not grey.min() > -1:
        raise ValueError("its values are not grey levels from 0 to 1 or to 65,535")
    is_share = grey.dtype.kind == "f" and grey.max() < 2  # resampling overshoots 1 a little
    levels = grey * np.float32(255 / (1 if is_share else whites[0]))
    return np.rint(levels).clip(0, 255).astype(np.uint8)


@lru_cache(maxsize=8)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        return ImageCms.buildTransform(
            ImageCms.ImageCmsProfile(io.BytesIO(profile)),
            ImageCms.createProfile("sRGB"),
            mode,
            "RGB",
            flags=ImageCms.Flags.NOCACHE,  # makes the transform safe to share between threads
        )
    except (ImageCms.PyCMSError, OSError):
        return None  # viewers ignore a profile that is damaged or is for another colour space
