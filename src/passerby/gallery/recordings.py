"""What a sighting's source still has of it: its frames, and a hash that others can check."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from passerby.core.errors import PasserbyError
from passerby.core.images import Pixels
from passerby.gallery.arguments import as_ids
from passerby.gallery.content import DIGEST, frame_files
from passerby.gallery.matching import stored_entries
from passerby.gallery.originals import locate, open_footage, whole_frame
from passerby.gallery.stored import Tracked
from passerby.gallery.transactions import Transactions

if TYPE_CHECKING:
    from passerby.video.frame import Frame

HIDDEN_STEPS = 3  # a gap of more than this many usual steps of a track means that they were hidden


class Recording:
    """The source of one sighting."""

    def __init__(self, transactions: Transactions, sighting: int) -> None:
        with transactions.reading() as settings:
            [self._entry] = stored_entries(transactions.store, as_ids(sighting)).values()
        self._secret, self._sighting = settings.secret, sighting
        self.source = self._entry.source.id  # the same for all sightings of one recording
        path = self._entry.names.path
        self.is_stream = "://" in path
        self.name = path if self.is_stream else Path(path).name

    @cached_property
    def path(self) -> Path | None:
        """Where the source is, if it still holds what was indexed."""
        found = locate(self._secret, self._entry)
        return None if found is None else Path(found)

    @property
    def absence(self) -> str | None:
        """Why the source cannot be read, in words that follow its name."""
        if self.is_stream:
            return "was a live stream, which is not recorded"
        if not any(self._entry.names.files.values()):
            return "was not indexed from a file"
        return None if self.path else "has moved or changed since it was indexed"

    def _require(self) -> Path:
        if self.absence or not self.path:
            stored = " Only its stored picture is left." if self._entry.thumbnail else ""
            mend = " If it has moved, index it at its new place."
            raise PasserbyError(
                f"{self.name} {self.absence}.{stored}"
                + mend * any(self._entry.names.files.values())
            )
        return self.path

    def still(self) -> Pixels:
        """The whole frame or picture that the sighting's own picture was cut from."""
        self._require()
        return whole_frame(self._secret, self._entry)

    def frames(self) -> Iterator[tuple["Frame", list[float] | None]]:
        """Each frame of the sighting's span, with its box unless the person is hidden then."""
        if len(self._entry.details.track) < 2:
            raise PasserbyError(f"Sighting {self._sighting} is a still picture, and has no video.")
        track = np.array(self._entry.details.track, float)
        numbers, steps = track[:, 0], np.diff(track[:, 0])
        longest = HIDDEN_STEPS * np.median(steps)

        def box(number: int) -> list[float] | None:
            after = np.searchsorted(numbers, number)
            if numbers[after] != number and steps[after - 1] > longest:
                return None
            return [float(np.interp(number, numbers, column)) for column in track.T[1:]]

        frames = self._between(self._require(), int(numbers[0]), int(numbers[-1]))
        return ((frame, box(frame.number)) for frame in frames)

    def _between(self, path: Path, first: int, last: int) -> Iterator["Frame"]:
        from passerby.video.seeking import SeekingVideo  # PyAV is slow to import

        details, tracked = self._entry.details, self._entry.source.tracked or Tracked()
        fps, damaged = tracked.fps, bool(tracked.damage)
        if details.shots and not path.is_dir() and not damaged:
            frames = SeekingVideo(path, fps).frames_from(first, details.start)
            return takewhile(lambda frame: frame.number <= last, frames)
        if path.is_dir() and not fps and (length := self._entry.end - self._entry.time):
            fps = (last - first) / length  # format 1 did not keep the rate
        return open_footage(path, fps, not details.shots, damaged).numbered(range(first, last + 1))

    def digest(self) -> tuple[str, str] | None:
        """The kind of hash and its value. A source that is gone has only the gallery's own."""
        if self.absence or not self.path:
            content = self._entry.source.content
            return (
                ("The gallery's keyed hash", content.digests[-DIGEST:].hex()) if content else None
            )
        running, is_folder = hashlib.sha256(), self.path.is_dir()
        for path in frame_files(self.path) if is_folder else [self.path]:
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: running)
        return "SHA-256 of its frames in order" if is_folder else "SHA-256", running.hexdigest()
