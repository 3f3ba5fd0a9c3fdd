"""Saving a picture in the format that its name asks for, marked as passerby's own."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath, write_bytes
from passerby.core.marks import is_sheet, mark_sheet
from passerby.core.outputs import check_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def check_picture(path: Path, overwrite: bool = False, inputs: Iterable[StrPath] = ()) -> None:
    if path.suffix.lower() not in FORMATS:
        raise PasserbyError(f"Cannot write a picture to {path}: end its name with .png or .jpg.")
    check_output(path, overwrite=overwrite, inputs=inputs, ours=is_sheet)


def save_picture(picture: Image.Image, path: Path, overwrite: bool = False) -> None:
    check_picture(path, overwrite)
    encoded = io.BytesIO()
    picture.save(encoded, FORMATS[path.suffix.lower()], quality=92, compress_level=1)
    write_bytes(path, mark_sheet(encoded.getvalue()))


def save_figure(figure: "Figure", path: Path) -> None:
    """As PNG. The command guards the path before it trains, not here, hours later."""
    encoded = io.BytesIO()
    figure.savefig(encoded, format="png", dpi=110)
    write_bytes(path, mark_sheet(encoded.getvalue()))
