"""Finding the pictures in files and folders, as operating systems and archive tools leave them."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from passerby.core.errors import PasserbyError
from passerby.core.files import StrPath
from passerby.core.marks import is_sheet
from passerby.core.progress import log

# HEIC is listed so that such a file is reported as unreadable, not passed over in silence.
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"),
    *(".gif", ".ppm", ".pgm", ".avif", ".heic", ".heif"),
)
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".asf", ".flv", ".ogv", ".3gp", ".y4m", ".dav"),
    # Raw streams, with no container around them.
    *(".h264", ".264", ".avc", ".h26l", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".m2v"),
)
RUN_LOCK = ".passerby-run"
SYSTEM_FOLDERS = {"__MACOSX", "$RECYCLE.BIN", "System Volume Information", "@eaDir"}


def is_picture(path: Path) -> bool:
    return path.name.lower().endswith(IMAGE_SUFFIXES)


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
    """Every picture below a folder, in a fixed order. What cannot be entered is reported."""
    real = folder.resolve()
    if real in _above or (folder / RUN_LOCK).exists():  # a link back up, or a run's own plots
        return
    for entry in entries(folder):
        try:
            if entry.is_dir():
                yield from images_in(folder / entry.name, suffixes, _above | {real})
            elif entry.name.lower().endswith(suffixes):
                yield folder / entry.name
        except OSError as error:
            _report(folder / entry.name, error)


def crops_in(folder: Path) -> Iterator[Path]:
    """The pictures below a folder, without passerby's own sheets. It opens each file."""
    return (path for path in images_in(folder) if not is_sheet(path))


def find_images(paths: Iterable[StrPath], suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """The given files and the pictures below the given folders, each once. No file is opened."""
    return _find(paths, lambda folder: images_in(folder, suffixes))


def find_crops(paths: Iterable[StrPath]) -> list[Path]:
    """As `find_images`, without the sheets in the folders: for a job that decodes every file."""
    return _find(paths, crops_in)


def _find(paths: Iterable[StrPath], walk: Callable[[Path], Iterator[Path]]) -> list[Path]:
    found: list[Path] = []
    closed: dict[Path, OSError] = {}
    for path in map(Path, paths):
        if not path.exists():
            raise PasserbyError(f"{path} does not exist: check the path.")
        try:
            inside = list(walk(path)) if path.is_dir() else [path]
        except OSError as error:  # a shell's * names lost+found too
            closed[path] = error
            continue
        if not inside:
            raise PasserbyError(f"{path} holds no pictures: give a folder of JPEG or PNG crops.")
        found += inside
    for path, cause in closed.items():
        if not found:
            raise PasserbyError(f"Cannot read {path}: {cause.strerror}.") from cause
        _report(path, cause)
    return list(dict.fromkeys(found))


def _report(path: Path, error: OSError) -> None:
    log.warning(f"Skipped {path}: {error.strerror}.")
