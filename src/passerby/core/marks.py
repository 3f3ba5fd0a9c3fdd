"""The mark inside a sheet or a vectors file, by which passerby knows its own output."""

import os
import re
import struct
import zipfile
import zlib
from pathlib import Path

from passerby.core.files import StrPath

# The length and checksum of what follows. Editors keep a comment, so without these a sheet that
# someone drew on, or a crop cut out of one, would still pass for ours.
SHEET_MARK = re.compile(rb"passerby sheet (\d+) (\d+);")
HEAD_BYTES = 128  # the mark stands within these
PNG_SIGNATURE, PNG_HEADER_BYTES = b"\x89PNG", 33
VECTORS_MARK = b"passerby vectors"
VECTORS_MEMBERS = ["vectors.npy", "paths.npy"]


def mark_sheet(encoded: bytes) -> bytes:
    """A PNG file with the mark as a text chunk, or a JPEG file with it as a comment."""
    is_png = encoded.startswith(PNG_SIGNATURE)
    start = PNG_HEADER_BYTES if is_png else 4 + int.from_bytes(encoded[4:6])  # after JFIF's header
    head, rest = encoded[:start], encoded[start:]
    mark = b"passerby sheet %d %d;" % (len(rest), zlib.crc32(rest))
    if not is_png:
        return head + b"\xff\xfe" + struct.pack(">H", len(mark) + 2) + mark + rest
    chunk = b"tEXtComment\0" + mark
    length, checksum = struct.pack(">I", len(chunk) - 4), struct.pack(">I", zlib.crc32(chunk))
    return head + length + chunk + checksum + rest


def is_sheet(path: StrPath) -> bool:
    """Whether passerby drew this picture, and nobody has changed it since."""
    try:
        # Without blocking, in case the name is a pipe's.
        with open(path, "rb", 0, opener=_open_at_once) as file:
            if not (mark := SHEET_MARK.search(file.read(HEAD_BYTES) or b"")):
                return False
            file.seek(-int(mark[1]), os.SEEK_END)
            checksum = 0
            while block := file.read(2**20):
                checksum = zlib.crc32(block, checksum)
            return checksum == int(mark[2])
    except (OSError, ValueError, OverflowError):
        return False


def _open_at_once(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def mark_vectors(path: Path) -> None:
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = VECTORS_MARK


def is_vectors(path: Path) -> bool:
    """Whether `passerby embed` wrote this file, and nobody has added to it since."""
    try:
        with zipfile.ZipFile(path) as archive:
            return (archive.comment, archive.namelist()) == (VECTORS_MARK, VECTORS_MEMBERS)
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return False
