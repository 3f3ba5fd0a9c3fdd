"""Checksums on what is stored. They cover a record's kind and id, so a misplaced one fails too."""

import zlib
from typing import Any

import numpy as np

PAGE = 4096
SALTS = {
    what: zlib.crc32(what.encode())
    for what in ("vector", "sighting", "source", "cameras", "person")
}


class Damage(Exception):
    """Stored bytes are not what was written. The store words this for the user."""


def sealed(what: str, number: int, content: bytes, also: bytes | None = None) -> bytes:
    """The content after its checksum, so that erasing the one erases the other."""
    value = zlib.crc32(content, SALTS[what] ^ number & 0xFFFFFFFF)
    return (zlib.crc32(also, value) if also else value).to_bytes(4) + content


def unsealed(what: str, number: Any, stored: Any, also: Any = None) -> bytes:
    try:
        content: bytes = stored[4:]
        value = zlib.crc32(content, SALTS[what] ^ number & 0xFFFFFFFF)
        if stored[:4] == (value if also is None else zlib.crc32(also, value)).to_bytes(4):
            return content
    except TypeError:  # damage can change a value's type
        pass
    raise Damage(f"{what} {number!r} fails its checksum")


def bulk_checksum(content: bytes) -> int:
    """A CRC of each page's sum. A CRC of every byte would slow a large gallery's first search."""
    whole = len(content) // PAGE * PAGE
    sums = np.frombuffer(content, "<u8", whole // 8).reshape(-1, PAGE // 8).sum(axis=1)
    return zlib.crc32(content[whole:], zlib.crc32(sums.astype("<u8").tobytes()))
