"""Finding the pictures in files and folders, as operating systems and archive tools leave them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath

# HEIC is listed so that such a file is reported as unreadable, not passed over in silence.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"),
    *(".gif", ".ppm", ".pgm", ".avif", ".heic", ".heif"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".asf", ".flv", ".ogv", ".3gp", ".h264", ".264", ".h265", ".hevc", ".y4m", ".dav"),
)
RUN_LOCK = ".passerby-run"
SYSTEM_FOLDERS = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}


def is_video(path: Path) -> bool:
    return path.name.lower().endswith(VIDEO_SUFFIXES)


def entries(folder: StrPath) -> list[os.DirEntry[str]]:
    """A folder's entries by name, without hidden and system ones."""
    with os.scandir(folder) as listing:
        visible = [e for e in listing if e.name[0] != "." and e.name not in SYSTEM_FOLDERS]
    return sorted(visible, key=lambda entry: entry.name)


def images_in(
    folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES, _above: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """Every picture below a folder, in a fixed order."""
    real = folder.resolve()
    if real in _above or (folder / RUN_LOCK).exists():  # a link back up, or a run's own plots
        return
    for entry in entries(folder):
        if entry.is_dir():
            yield from images_in(folder / entry.name, suffixes, _above | {real})
        elif entry.name.lower().endswith(suffixes):
            yield folder / entry.name


def find_images(paths: Iterable[StrPath], suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """The given files and the pictures below the given folders, each once."""
    found: list[Path] = []
    for path in map(Path, paths):
        if not path.exists():
            raise PasserbyError(f"{path} does not exist: check the path.")
        inside = list(images_in(path, suffixes)) if path.is_dir() else [path]
        if not inside:
            raise PasserbyError(f"{path} holds no pictures: give a folder of JPEG or PNG crops.")
        found += inside
    return list(dict.fromkeys(found))
