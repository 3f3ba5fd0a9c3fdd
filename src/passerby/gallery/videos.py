"""Indexing footage: each track becomes one sighting.

Footage is tracked in segments, each stored in one transaction with a note of how far it got. That
bounds memory, and lets an interrupted run go on to exactly what an unbroken one would store.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from passerby.core.errors import PasserbyError, UnreadableImageError
from passerby.core.images import Pixels, open_picture
from passerby.core.progress import log, progress_bar
from passerby.gallery.crops import Options, file_stamp, make_thumbnail
from passerby.gallery.records import Entry, Indexed, is_storable
from passerby.gallery.store import source_key
from passerby.gallery.transactions import Transactions
from passerby.video.detections import BoxSource, GivenBoxes, box_source
from passerby.video.frames import Footage, Frame, FrameFolder, VideoFile
from passerby.video.mot import MotFile
from passerby.video.passages import Passage, follow

SEGMENT_SECONDS = 120
COMPLETE = 2**31 - 1  # as the next segment to index


def index_video(
    transactions: Transactions,
    path: Path,
    boxes: GivenBoxes,
    fps: float | None,
    options: Options,
) -> Indexed:
    if path.is_dir() and fps is None:
        raise PasserbyError(
            f"{path} is a folder: give fps, the rate at which its frames were taken."
        )
    try:
        footage: Footage = (
            FrameFolder(path, fps) if path.is_dir() and fps is not None else VideoFile(path)
        )
        return VideoIndexer(transactions, footage, box_source(boxes, footage), options).run()
    except UnreadableImageError as error:
        return Indexed(unreadable={error.source: error.cause})


class VideoIndexer:
    def __init__(
        self, transactions: Transactions, footage: Footage, boxes: BoxSource, options: Options
    ) -> None:
        self.transactions, self.footage, self.boxes, self.options = (
            transactions,
            footage,
            boxes,
            options,
        )
        self.source = os.path.realpath(footage.path)
        if not is_storable(self.source):
            raise UnreadableImageError(self.source, "its name is not valid Unicode; rename it")
        self.camera = options.camera or Path(self.source).stem
        self.start = footage.start if options.time is None else options.time
        self.files = footage.files if isinstance(footage, FrameFolder) else []
        self.stamp = file_stamp(footage.path.stat())
        self._last_frame = 0
        self._key = _digest(self.source)
        content = [file_stamp(file.stat()) for file in self.files] or self.stamp
        self._version = _digest([content, footage.duration, boxes.fingerprint])
        self._names = _digest([options.camera, options.label, options.time])

    def run(self) -> Indexed:
        report = Indexed()
        with self.transactions.reading() as settings:
            self.transactions.check_model(settings)
            first, cutoff = self._next_segment(), self.transactions.cutoff(settings)
        if first == COMPLETE:
            return Indexed(unchanged=1)
        if (
            cutoff is not None
            and self.footage.duration
            and self.start + self.footage.duration < cutoff
        ):
            return Indexed(expired=1)
        if first:
            log.info(f"Resuming {self.footage.path} at {first * SEGMENT_SECONDS} s.")
        done = first
        frames = self._shown(self.footage.frames())
        for segment, stretch in groupby(frames, lambda f: int(f.seconds // SEGMENT_SECONDS)):
            if segment >= first:
                reports = follow(stretch, self.boxes, self.transactions.embedder)
                passages = [passage for report in reports for passage in report.passages]
                self._commit([*map(self._entry, passages)], done, segment + 1, report)
                done = segment + 1
        if self.footage.damage:  # never complete, so that every run says so
            report.damaged[self.source] = self.footage.damage
            return report
        if isinstance(self.boxes, MotFile) and self.boxes.last_frame > self._last_frame:
            log.warning(
                f"{self.boxes.path} has boxes up to frame {self.boxes.last_frame:,}, but "
                f"{self.footage.path} ends at {self._last_frame:,}: do they belong together?"
            )
        self._commit([], done, COMPLETE, report)
        return report

    def _shown(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        with progress_bar() as show:
            for frame in frames:
                self._last_frame = frame.number
                show(frame.seconds / (self.footage.duration or np.inf), f"Frame {frame.number:,}")
                yield frame

    def _next_segment(self) -> int:
        """0 unless this same footage was begun with the same boxes and no other names."""
        sql = "SELECT names, next FROM passerby_videos WHERE key = ? AND version = ?"
        unnamed = self._names == _digest([None] * 3)
        for names, segment in self.transactions.store.query(sql, [self._key, self._version]):
            if names == self._names or (unnamed and segment == COMPLETE):
                return int(segment)
        return 0

    def _commit(self, entries: list[Entry], done: int, following: int, report: Indexed) -> None:
        transactions, store = self.transactions, self.transactions.store
        with transactions.writing() as settings:
            transactions.check_model(settings)
            if self._next_segment() >= following:  # another process was faster
                return
            if not done:
                earlier = [number for number, _ in store.of_sources([self.source])]
                report.replaced += transactions.erase(earlier, "replace")
            cutoff = transactions.cutoff(settings)
            kept = [entry for entry in entries if cutoff is None or entry.time >= cutoff]
            transactions.insert(kept)
            key = source_key(self.source)
            any_stored = bool(
                store.query("SELECT 1 FROM passerby_sightings WHERE source_key = ? LIMIT 1", [key])
            )
            store.query("DELETE FROM passerby_videos WHERE key = ?", [self._key])
            store.query(
                "INSERT INTO passerby_videos VALUES (?, ?, ?, ?, ?)",
                (self._key, key if any_stored else None, self._version, self._names, following),
            )
        report.added += len(kept)
        report.expired += len(entries) - len(kept)

    def _entry(self, passage: Passage) -> Entry:
        vector, best = passage.vector, passage.best
        details = {
            "stamp": self.stamp,
            "frame": best.frame,
            "box": best.box,
            "offset": best.seconds,
            "end": self.start + passage.end,
            "leaves": passage.leaves,
            "track": passage.boxes,
        }
        if self.files:
            file = self.files[best.frame - 1]
            details |= {
                "file": str(file.relative_to(self.footage.path)),
                "stamp": file_stamp(file.stat()),
            }
        return Entry(
            self.source,
            self.camera,
            self.options.label,
            self.start + passage.start,
            details,
            vector,
            make_thumbnail(best.crop) if self.options.thumbnails else None,
        )


def whole_frame(entry: Entry) -> Pixels:
    """A sighting's frame or picture, if its file is exactly as it was when indexed."""
    path = Path(entry.source, entry.details.get("file", ""))
    if not path.is_file() or file_stamp(path.stat()) != entry.details.get("stamp"):
        raise UnreadableImageError(str(path), "it has moved or changed since it was indexed")
    if "offset" in entry.details and "file" not in entry.details:
        return VideoFile(path).frame_at(entry.details["offset"])
    return np.asarray(open_picture(path))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
