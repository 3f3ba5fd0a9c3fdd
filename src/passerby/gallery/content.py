"""Knowing a source by what it holds.

A picture is one part. Footage is many: a video's coded frames, or a folder's files. The container
is left out, as recorders rewrite its header while the file grows. A running hash over the parts
tells the same recording, a longer one and a shorter one from any other.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from enum import IntEnum
from pathlib import Path

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.folders import is_picture
from passerby.core.images import MAX_FILE_BYTES
from passerby.gallery.stored import Content, Kind, Stamp

DIGEST = 12  # bytes
STEPS = 16  # the running hash is kept this many times for each doubling of the parts


class Relation(IntEnum):
    """What a file is to a stored source, nearest first."""

    SAME = 0
    GROWN = 1
    SHORTER = 2
    OTHER = 3


class Parts:
    """The keyed hash of the first part, of the first two, and so on."""

    def __init__(self, secret: bytes, parts: Iterable[bytes]) -> None:
        running, self._digests, self.size = hashlib.sha256(secret), bytearray(), 0
        for part in parts:
            running.update(part)
            self._digests += running.digest()[:DIGEST]
            self.size += len(part)
        self.count = len(self._digests) // DIGEST

    def _after(self, count: int) -> bytes:
        return bytes(self._digests[(count - 1) * DIGEST : count * DIGEST])

    def content(self) -> Content:
        return Content(self.count, self.size, b"".join(map(self._after, _kept(self.count))))

    def relation(self, stored: Content) -> Relation:
        known = {
            count: stored.digests[row * DIGEST : (row + 1) * DIGEST]
            for row, count in enumerate(_kept(stored.parts))
        }
        if self.count == stored.parts and self._after(self.count) == known[self.count]:
            return Relation.SAME
        # The shorter one may end in the middle of its last part.
        shared = max((n for n in known if n < min(self.count, stored.parts)), default=0)
        if self.size == stored.size or not shared or self._after(shared) != known[shared]:
            return Relation.OTHER
        return Relation.GROWN if self.size > stored.size else Relation.SHORTER


def _kept(parts: int) -> list[int]:
    counts, count = [], 1
    while count < parts - 1:
        counts.append(count)
        count += max(1, count // STEPS)
    return [*counts, *range(max(parts - 1, 1), parts + 1)]


def read_parts(secret: bytes, kind: Kind, path: str) -> Parts:
    if kind == "picture":
        return Parts(secret, [_file_part(path)])
    parts = Parts(secret, _footage_parts(Path(path)))
    if not parts.count:
        raise UnreadableImageError(path, "no frame of it can be decoded")
    return parts


def _footage_parts(path: Path) -> Iterator[bytes]:
    from passerby.video.container import coded_pictures, open_video  # PyAV is slow to import

    if path.is_dir():
        for file in frame_files(path):
            with suppress(UnreadableImageError):  # decoding reports it
                yield _file_part(str(file))
    elif is_picture(path):
        yield _file_part(str(path))
    else:
        with open_video(path) as stream:
            yield from coded_pictures(stream)


def _file_part(path: str) -> bytes:
    try:
        if not os.path.isfile(path):  # noqa: PTH113  (pathlib is the slow part)
            raise UnreadableImageError(path, "it is not a file")
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise UnreadableImageError(path, f"it is over {MAX_FILE_BYTES // 10**6} MB")
            return file.readall()
    except OSError as error:
        raise UnreadableImageError(path, error.strerror or str(error)) from error


def frame_files(folder: Path) -> list[Path]:
    from passerby.video.frames import FrameFolder

    return FrameFolder(folder, 1).files


def file_stamp(status: os.stat_result) -> Stamp:
    """A program can set the time of the last write, but not that of the last change."""
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def stamp_of(path: str) -> Stamp:
    """Of a file, or of a folder of frames as a whole."""
    if not Path(path).is_dir():
        return file_stamp(Path(path).stat())
    stamps = [file_stamp(file.stat()) for file in frame_files(Path(path))]
    digest = hashlib.sha256(json.dumps(stamps).encode()).digest()
    return [sum(stamp[0] for stamp in stamps), int.from_bytes(digest[:7]), 0]


def has_stamp(path: str, stamp: Stamp | None) -> bool:
    with suppress(OSError, PasserbyError):
        return stamp is not None and stamp_of(path)[: len(stamp)] == stamp
    return False


def holds(secret: bytes, kind: Kind, content: Content | None, path: str) -> bool:
    """Whether the file has all of this content. It is read through."""
    with suppress(OSError, PasserbyError):
        if content is not None:
            return read_parts(secret, kind, path).relation(content) <= Relation.GROWN
    return False
