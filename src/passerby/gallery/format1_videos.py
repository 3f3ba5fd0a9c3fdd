"""Meeting again the footage that format 1 indexed. It knew a path and a stamp, and no hash."""

from collections.abc import Callable
from pathlib import Path

from passerby.gallery.content import Relation, file_stamp, frame_files
from passerby.gallery.keys import format1_digest
from passerby.gallery.originals import open_footage, track_vectors
from passerby.gallery.sources import File
from passerby.gallery.stored import Source, Tracked
from passerby.gallery.transactions import Transactions

DEFAULT_DETECTOR = "ustc-community/dfine-nano-coco"  # format 1's
WITNESSES = 3  # sightings that are looked for in the file
SAME_TRACK = 0.85  # the cosine between a track's vector and one from other crops of it


class Recogniser:
    """Relates a file to such sources. `fingerprint` names the boxes given with it."""

    def __init__(
        self,
        transactions: Transactions,
        file: File,
        fps: float | None,
        fingerprint: Callable[[], str | None],
    ) -> None:
        self._transactions, self._file, self._fps = transactions, file, fps
        self._fingerprint = fingerprint
        self._known: dict[int, Relation] = {}

    def __call__(self, source: Source) -> Relation:
        if source.id not in self._known:
            self._known[source.id] = self._relation(source)
        return self._known[source.id]

    def settle(self, tracked: Tracked) -> None:
        """Note which boxes were used, if they are the ones given now or the default's."""
        tracked.fps = tracked.fps or self._fps
        if found := self._boxes_used(tracked):
            tracked.format1 = None
            tracked.boxes = found if found == self._fingerprint() else None

    def _boxes_used(self, tracked: Tracked) -> str | None:
        """Format 1 kept one digest of the stamps, the length and the boxes' fingerprint."""
        if not tracked.format1:
            return None
        (digest, stamp), path = tracked.format1, Path(self._file.path)
        stamps: object = stamp or file_stamp(path.stat())[:2]
        if path.is_dir():
            stamps = [file_stamp(file.stat())[:2] for file in frame_files(path)]
        duration = open_footage(path, self._fps, format_1=True).duration
        for fingerprint in (self._fingerprint(), DEFAULT_DETECTOR):
            if format1_digest([stamps, duration, fingerprint]) == digest:
                return fingerprint
        return None

    def _relation(self, source: Source) -> Relation:
        assert source.tracked and self._file.stamp
        stamp = source.names.files[source.names.path] if source.names else None
        if not (source.tracked.format1 or (None, None))[1] and self._boxes_used(source.tracked):
            return Relation.SAME
        if not source.names:
            return Relation.OTHER
        store = self._transactions.store
        entries = store.entries(store.of_source(source.id)[:WITNESSES])
        found = track_vectors(self._transactions.embedder, self._file.path, entries)
        alike = [vector @ entries[number].vector > SAME_TRACK for number, vector in found]
        if not alike or not all(alike):
            return Relation.OTHER
        if stamp is None or self._file.stamp[0] > stamp[0]:  # a folder's size was not kept
            return Relation.GROWN
        return Relation.SAME if self._file.stamp[0] == stamp[0] else Relation.SHORTER
