"""The numbers that sources are looked up by. They are keyed hashes, so no index holds a name."""

import hashlib
import json

from passerby.gallery.content import DIGEST
from passerby.gallery.stored import Content, Source, Stamp


class Keys:
    def __init__(self, secret: bytes) -> None:
        self._secret = secret

    def _key(self, text: str, size: int = 8) -> int:
        digest = hashlib.blake2b(text.encode(), digest_size=size, key=self._secret).digest()
        return int.from_bytes(digest, signed=True)

    def file(self, path: str, stamp: Stamp | None) -> int:
        """A file as it was when last met. It saves reading the file again."""
        return self._key(f"{stamp}{path}")

    def content(self, content: Content) -> int:
        """Of the first part, which stays the same as a recording grows."""
        return int.from_bytes(content.digests[:DIGEST][:8], signed=True)

    def name(self, path: str) -> int:
        """Short, as it may linger in free space and a name can be guessed."""
        return self._key(path, size=4)

    def stamp(self, stamp: Stamp) -> int:
        """All that ties a source from format 1 to its file after a move."""
        return self._key(str(stamp[:2]))

    def format1_video(self, digest: str) -> int:
        return self._key(f"format 1 {digest}")

    def of(self, source: Source, with_names: bool = True) -> list[int]:
        """The keys of a source that has its names, or those that it keeps when it loses them."""
        assert source.names
        files = source.names.files
        keys = [self.file(path, stamp) for path, stamp in files.items() if stamp]
        if source.content:
            keys.append(self.content(source.content))
        elif with_names:
            keys += [*map(self.name, files), *(self.stamp(s) for s in files.values() if s)]
        return keys


def format1_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
