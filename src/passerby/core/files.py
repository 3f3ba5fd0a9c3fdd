"""Writing files so that a crash leaves the old version or the new one, never half."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from passerby.core.errors import PasserbyError

StrPath = str | os.PathLike[str]

MAX_TABLE_BYTES, MAX_ROWS = 1_000_000_000, 10_000_000


@contextmanager
def making(folder: Path) -> Iterator[None]:
    """Create a folder. If the block fails, remove the new folders that are still empty."""
    new = [above for above in (folder, *folder.parents) if not os.path.lexists(above)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for made in new:
            with suppress(OSError):
                made.rmdir()
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block succeeds.

    It replaces whatever is there: for a path that a user names, see `outputs.check_output`.
    """
    partial = path.with_name(f".partial-{path.name}")
    with making(path.parent):
        try:
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def read_limited(path: Path, most_bytes: int) -> bytes:
    """A regular file's content. A larger one is refused unread."""
    if not path.is_file():
        raise PasserbyError(f"{path} is missing, or is not a file: check the path.")
    if path.stat().st_size > most_bytes:
        raise PasserbyError(
            f"{path} is larger than the limit of {most_bytes // 10**6:,} MB: is it the right file?"
        )
    return path.read_bytes()


def read_rows(path: Path, errors: str = "strict") -> TextIO:
    """The lines of a table or a detections file, however they end."""
    content = read_limited(path, MAX_TABLE_BYTES)
    if max(content.count(b"\n"), content.count(b"\r")) > MAX_ROWS:
        raise PasserbyError(f"{path} has more than the limit of {MAX_ROWS:,} lines: split it.")
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", errors)


def content_mark(path: Path) -> str:
    """Tells files apart by what they hold, wherever they are."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]
