"""Saving a picture in the format that its name asks for."""

from pathlib import Path

from PIL import Image

from passerby.core.errors import PasserbyError
from passerby.core.files import replacing

SUFFIXES = (".png", ".jpg", ".jpeg")


def check_picture_name(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise PasserbyError(f"Cannot write a picture to {path}: end its name with .png or .jpg.")


def save_picture(picture: Image.Image, path: Path) -> None:
    check_picture_name(path)
    with replacing(path) as partial:
        picture.save(partial, quality=92, compress_level=1)
