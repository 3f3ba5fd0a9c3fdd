"""Following folders, and handing over each picture or video once it is finished.

Folders are polled, because a network share sends no events for another machine's writes. A folder
is listed only if its own time has changed or a file in it is still being written. A slower sweep
lists them all, to find old files that have grown again.
"""

import re
import stat
import struct
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.files import StrPath
from passerby.core.folders import IMAGE_SUFFIXES, RUN_LOCK, VIDEO_SUFFIXES, entries, is_video
from passerby.core.images import open_picture
from passerby.core.marks import is_sheet
from passerby.core.progress import log
from passerby.core.stopping import Stop

SETTLE_SECONDS = 3.0
PATIENCE = 600  # seconds; a file that is incomplete and unchanged for this long will stay so
SWEEP_SHARE = 0.05  # of the time
BATCH = 256
_TEMPORARY = re.compile(r"^~|\.(?:tmp|temp|part|partial)\.\w+$", re.I)

Marks = NDArray[np.int64]  # a hash of each file's name, size and times


def _no_marks() -> Marks:
    return np.empty(0, np.int64)


@dataclass(slots=True)
class _Folder:
    """What is remembered of a folder: 8 bytes for each file that is in it now."""

    modified: int | None = None
    listed: float = -np.inf
    busy: bool = True
    given: Marks = field(default_factory=_no_marks)
    waiting: Marks = field(default_factory=_no_marks)
    below: dict[str, "_Folder"] = field(default_factory=dict)


def watch(
    paths: Iterable[StrPath], stop: Stop, settle: float = SETTLE_SECONDS
) -> Iterator[list[Path]]:
    """Yield finished files until a stop is requested: those already there, then new ones.

    Args:
        paths: Folders, which may be empty, or single files.
        stop: Ends the iteration.
        settle: For how many seconds a file must be unchanged.

    Returns:
        Lists that hold one video, or some pictures of one folder. A file comes again each time
        that it has changed and settled.

    Example:
        >>> with stop_on_signals() as stop:
        ...     for files in watch(["recordings"], stop):
        ...         print(files)
    """
    return Watcher(paths, stop, settle).run()


class Watcher:
    def __init__(self, paths: Iterable[StrPath], stop: Stop, settle: float) -> None:
        self._roots = {Path(path): _Folder() for path in paths}
        self._stop, self._settle = stop, settle
        self._next_sweep = self._listing_seconds = 0.0
        self._failing: set[Path] = set()
        for root in self._roots:
            if not root.exists():
                raise PasserbyError(f"{root} does not exist: check the path.")

    def run(self) -> Iterator[list[Path]]:
        while not self._stop.requested:
            yield from self.poll()
            self._stop.wait(self._settle / 3)

    def poll(self) -> Iterator[list[Path]]:
        sweep, self._listing_seconds = time.monotonic() >= self._next_sweep, 0.0
        for root, state in self._roots.items():
            for files in self._visit(root, state, sweep, frozenset()):
                if self._stop.requested:
                    return
                yield files
        if sweep:
            pause = max(self._settle, self._listing_seconds / SWEEP_SHARE)
            self._next_sweep = time.monotonic() + pause

    def _visit(
        self, path: Path, state: _Folder, sweep: bool, above: frozenset[tuple[int, int]]
    ) -> Iterator[list[Path]]:
        finished: list[Path] = []
        try:
            status = path.stat()
            identity = status.st_dev, status.st_ino
            if self._stop.requested or (status.st_ino and identity in above):  # a link back up
                return
            began = time.monotonic()
            is_due = state.busy or status.st_mtime_ns != state.modified
            if sweep or (is_due and began - state.listed >= self._settle):
                finished = self._list(path, state, stat.S_ISDIR(status.st_mode))
                state.modified = status.st_mtime_ns
                self._listing_seconds += time.monotonic() - began
            self._failing.discard(path)
        except OSError as error:  # what is remembered stays, as a share may come back
            is_deleted = above and isinstance(error, FileNotFoundError)
            if not is_deleted and path not in self._failing:
                self._failing.add(path)
                log.warning(f"Cannot read {path} ({error.strerror}). Still watching it.")
            return
        pictures = [file for file in finished if not (is_video(file) or is_sheet(file))]
        yield from (pictures[first : first + BATCH] for first in range(0, len(pictures), BATCH))
        yield from ([file] for file in finished if is_video(file))
        for name, inner in state.below.items():
            yield from self._visit(path / name, inner, sweep, above | {identity})

    def _list(self, path: Path, state: _Folder, is_folder: bool) -> list[Path]:
        """The files that are as they were at the last listing, and have not been handed over."""
        files = [] if is_folder else [path]
        if is_folder and not (path / RUN_LOCK).exists():
            listing = entries(path)
            state.below = {
                e.name: state.below.get(e.name) or _Folder() for e in listing if e.is_dir()
            }
            files = [path / e.name for e in listing if _is_wanted(e.name)]
        marked = {mark: file for file in files if (mark := _mark(file)) is not None}
        given = marked.keys() & state.given.tolist()
        finished = []
        if time.monotonic() - state.listed >= self._settle or not state.busy:
            waiting = set(state.waiting.tolist())
            finished = [m for m, file in marked.items() if m in waiting and _is_finished(file)]
            given.update(finished)
            state.waiting = np.array([*(marked.keys() - given)], np.int64)
            state.listed, state.busy = time.monotonic(), len(given) < len(marked)
        state.given = np.array([*given], np.int64)
        return [marked[mark] for mark in finished]


def _is_wanted(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES + VIDEO_SUFFIXES) and not _TEMPORARY.search(name)


def _mark(file: Path) -> int | None:
    try:
        status = file.stat()
    except OSError:  # deleted or renamed since the listing
        return None
    if not stat.S_ISREG(status.st_mode):
        return None
    return hash((file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _is_finished(file: Path) -> bool:
    """Tells a writer that has ended from one that has paused, where the format allows."""
    try:
        status = file.stat()
        if time.time() - max(status.st_mtime, status.st_ctime) > PATIENCE:
            return True
        if is_video(file):
            return status.st_size > 0 and not _is_open_mp4(file, status.st_size)
        open_picture(file, at_least=1)
    except (OSError, UnreadableImageError):  # Windows also refuses a file that is being written
        return False
    return True


def _is_open_mp4(file: Path, size: int) -> bool:
    """A whole MP4 or MOV is a row of boxes that ends with the file, and one is the index."""
    position, kinds = 0, set()
    with file.open("rb") as boxes:
        while position + 8 <= size:
            boxes.seek(position)
            length, kind, long_length = struct.unpack(">I4sQ", boxes.read(16).ljust(16, b"\0"))
            if not position and kind != b"ftyp":
                return not any(kind)  # another format, unless it is only reserved space so far
            kinds.add(kind)
            length = {0: size - position, 1: long_length}.get(length, length)
            position += max(length, 8)
    return position != size or not kinds >= {b"moov", b"mdat"}
