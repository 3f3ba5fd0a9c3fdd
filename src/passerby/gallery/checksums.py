"""Checksums on what is stored. Each covers the record's id, so a misplaced record fails too."""

import zlib

import numpy as np

PAGE = 4096


class Damage(Exception):
    """Stored bytes are not what was written. The store words this for the user."""


def sealed(number: int, content: bytes, also: bytes | None = None) -> bytes:
    """The content after its checksum, so that erasing the one erases the other."""
    return _checksum(number, content, also) + content


def unsealed(what: str, number: object, stored: object, also: object = None) -> bytes:
    if isinstance(number, int) and isinstance(stored, bytes) and isinstance(also, bytes | None):
        content = stored[4:]
        if stored[:4] == _checksum(number, content, also):
            return content
    raise Damage(f"{what} {number!r} fails its checksum")


def bulk_checksum(content: bytes) -> int:
    """A CRC of each page's sum. A CRC of every byte would slow a large gallery's first search."""
    whole = len(content) // PAGE * PAGE
    sums = np.frombuffer(content, "<u8", whole // 8).reshape(-1, PAGE // 8).sum(axis=1)
    return zlib.crc32(content[whole:], zlib.crc32(sums.astype("<u8").tobytes()))


def _checksum(number: int, content: bytes, also: bytes | None) -> bytes:
    value = zlib.crc32(content, number & 0xFFFFFFFF)
    return (value if also is None else zlib.crc32(also, value)).to_bytes(4)
